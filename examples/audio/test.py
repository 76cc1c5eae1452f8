"""Trains the pedal, and compares the streamed sound with PyTorch's: `test.py PROGRAM`."""

import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from safetensors.torch import load_file
from train import make_model, notes, pedal, play, train

with tempfile.TemporaryDirectory() as folder:
    path = str(Path(folder) / "pedal.safetensors")
    train(path)
    model = make_model().requires_grad_(False)
    model.load_state_dict(load_file(path))
    dry = notes(10_000, 2)
    output = subprocess.check_output([sys.argv[1], path], input=dry.numpy().tobytes())

wet = torch.frombuffer(bytearray(output), dtype=torch.float32).reshape(dry.shape)
difference = (wet - play(model, dry)).abs().max().item()
error_share = ((wet - pedal(dry)).square().sum() / pedal(dry).square().sum()).item()
print(f"off PyTorch by {difference:.1e}; the error has {error_share:.1e} of the pedal's energy")
sys.exit(0 if difference <= 1e-5 and error_share <= 0.01 else 1)
