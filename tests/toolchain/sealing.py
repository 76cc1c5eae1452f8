"""Writes nnet's safetensors files from their description in docs/files.md."""

import json
import math
import struct
import zlib
from pathlib import Path


def sealed(path: Path, architecture: dict, shapes: dict[str, list[int]] | None = None) -> Path:
    """Writes a file of nnet's with that architecture, and tensors of zeros."""
    metadata = {"nnet.architecture": json.dumps(architecture), "nnet.version": "1"}
    fields = [field.encode() for entry in metadata.items() for field in entry]
    header, data = {"__metadata__": metadata}, b""
    for name, shape in sorted((shapes or {}).items()):
        zeros = bytes(4 * math.prod(shape))
        fields += [name.encode(), b"F32", *(b"%d" % extent for extent in shape), zeros]
        offsets = [len(data), len(data := data + zeros)]
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": offsets}
    checksum = zlib.crc32(b"".join(field + b"\0" for field in fields))
    metadata["nnet.checksum"] = f"crc32:{checksum:08x}"
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)
    return path
