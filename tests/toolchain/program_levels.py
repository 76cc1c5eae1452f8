"""Checks that the nnet program runs a model on old and new processors: `SCRIPT NNET -- CXX`."""

import math
import struct
import sys
from pathlib import Path

from processors import PROCESSORS
from support import SCRATCH, Checks, attempt, write

NNET = Path(sys.argv[1]).resolve()
INPUTS, OUTPUTS = 37, 21
TOLERANCES = {"fp32": 1e-6, "bf16": 5e-3, "int8": 1e-2}

x = [math.cos(i) for i in range(INPUTS)]
weights = [[math.sin(o * INPUTS + i) / 8 for i in range(INPUTS)] for o in range(OUTPUTS)]
expected = [math.tanh(sum(w * v for w, v in zip(row, x, strict=True))) for row in weights]

rows = "\n".join(" ".join(map(str, row)) for row in weights)
model = write(
    "model.nnet",
    f"<Nnet> <AffineTransform> {OUTPUTS} {INPUTS} [\n{rows} ] [ {'0 ' * OUTPUTS}]\n"
    f"<Tanh> {OUTPUTS} {OUTPUTS} </Nnet>\n",
)
header = f"{{'descr': '<f4', 'fortran_order': False, 'shape': (1, {INPUTS}), }}".ljust(117) + "\n"
(SCRATCH / "x.npy").write_bytes(
    b"\x93NUMPY\1\0" + struct.pack(f"<H118s{INPUTS}f", len(header), header.encode(), *x)
)

with Checks() as check:
    for name, (launcher, vectors) in PROCESSORS.items():
        output = attempt(*launcher, NNET, "--vectors").output
        check(f"cpu ({vectors}," in output, f"on {name} it uses {vectors}", output)
        for precision, tolerance in TOLERANCES.items():
            options = ["--input", "input=x.npy", "--output", "y.npy", "--precision", precision]
            outcome = attempt(*launcher, NNET, "run", model, *options)
            error = math.inf
            if outcome.status == 0:
                y = struct.unpack(f"<{OUTPUTS}f", (SCRATCH / "y.npy").read_bytes()[-4 * OUTPUTS :])
                error = max(abs(a - b) for a, b in zip(y, expected, strict=True))
            check(
                error < tolerance, f"on {name}, {precision} is off by {error:.1g}", outcome.output
            )
