"""Sets up a build with the tests in it, and runs them: `run.py FOLDER OPTION... -- COMPILER...`."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

divide = sys.argv.index("--")
folder, *options = sys.argv[1:divide]
os.environ["CXX"] = shlex.join(sys.argv[divide + 1 :])
if Path(folder, "build.ninja").exists():
    options.append("--reconfigure")
source = Path(__file__).resolve().parents[2]
sys.exit(
    subprocess.call(["meson", "setup", folder, source, "-Dheaders_only=false", *options])
    or subprocess.call(["meson", "test", "-C", folder, "--print-errorlogs"])
)
