"""The x86-64 processors that dispatched programs are run on, and the vectors that each must get."""

import platform
from pathlib import Path

from support import skip

if platform.machine() != "x86_64":
    skip("vectors are chosen at run time only on x86-64")

FEATURES = Path("/proc/cpuinfo").read_text().split()
UP_TO_AVX2 = "AVX2" if "avx2" in FEATURES else "SSE"
WIDEST = "AVX-512" if "avx512vl" in FEATURES else UP_TO_AVX2

# For each: what goes before the program, and its vectors. The Opteron has nothing beyond SSE2.
PROCESSORS = {
    "this processor": ([], WIDEST),
    "an Opteron": (["qemu-x86_64", "-cpu", "Opteron_G1"], "SSE"),
    "a Sandy Bridge": (["qemu-x86_64", "-cpu", "SandyBridge"], "SSE"),
    "a Haswell": (["qemu-x86_64", "-cpu", "Haswell"], "AVX2"),
    "at most x86-64": (["env", "NNET_MAX_CPU_LEVEL=x86-64"], "SSE"),
    "at most x86-64-v3": (["env", "NNET_MAX_CPU_LEVEL=x86-64-v3"], UP_TO_AVX2),
    "at most x86-64-v4": (["env", "NNET_MAX_CPU_LEVEL=x86-64-v4"], WIDEST),
}
