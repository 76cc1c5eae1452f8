"""Writes made-up images in the format of Fashion-MNIST, for the tests of examples/distributed."""

import gzip
import random
import struct
from pathlib import Path


def write_images(folder: Path, part: str, count: int) -> None:
    """Noise, with a brighter line for each class. One label in ten is wrong."""
    draw = random.Random(count)
    pixels, labels = bytearray(), bytearray()
    for _ in range(count):
        label = draw.randrange(10)
        image = bytearray(byte // 4 for byte in draw.randbytes(28 * 28))
        image[label * 56 : label * 56 + 28] = b"\xff" * 28
        pixels += image
        labels.append(label if draw.random() < 0.9 else draw.randrange(10))
    for name, header, values in (
        ("images-idx3", struct.pack(">4I", 0x803, count, 28, 28), pixels),
        ("labels-idx1", struct.pack(">2I", 0x801, count), labels),
    ):
        (folder / f"{part}-{name}-ubyte.gz").write_bytes(gzip.compress(header + values, 1))
