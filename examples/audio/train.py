"""Trains a GRU to sound like an overdrive pedal, and saves it: `train.py MODEL_TO_WRITE`."""

import sys

import torch
from safetensors.torch import save_file
from torch import nn


def pedal(dry: torch.Tensor) -> torch.Tensor:
    """Stands in for a recording of the real thing: it clips, and then takes off some treble."""
    wet = torch.tanh(4 * dry)
    for t in range(len(wet)):
        wet[t] = 0.3 * wet[t] + (0.7 * wet[t - 1] if t else 0)
    return wet


def notes(samples: int, channels: int) -> torch.Tensor:
    """Chords of any pitch and loudness, as samples x channels x 1."""
    pitch, phase, loudness = torch.rand(3, channels, 3)
    time = torch.arange(samples)[:, None, None]
    return (0.3 * loudness * torch.sin(0.4 * pitch * time + 6.3 * phase)).sum(2, keepdim=True)


def make_model() -> nn.ModuleDict:
    return nn.ModuleDict({"gru": nn.GRU(1, 16), "mix": nn.Linear(16, 1)})


def play(model: nn.ModuleDict, dry: torch.Tensor) -> torch.Tensor:
    return model["mix"](model["gru"](dry)[0])


def train(path: str, steps: int = 400) -> None:
    torch.manual_seed(1)
    torch.set_num_threads(1)
    model = make_model()
    optimiser = torch.optim.Adam(model.parameters(), 0.03)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for _ in range(steps):
        dry = notes(32, 32)
        loss = nn.functional.mse_loss(play(model, dry), pedal(dry))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    save_file(model.state_dict(), path)
    print(f"mean squared error {loss.item():.1e}")


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1].startswith("-"):
        sys.exit("Usage: train.py MODEL_TO_WRITE")
    train(sys.argv[1])
