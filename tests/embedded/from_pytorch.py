"""Embeds models that PyTorch exports to ONNX, and compares them with PyTorch.

`from_pytorch.py NNET -- CXX`. Where there is a cross compiler and QEMU, they also run on a board.
"""

import shutil
import sys
import warnings
from pathlib import Path

import torch
from targets import SCRATCH, Checks, on_board, on_desktop, run
from torch import nn

NNET = Path(sys.argv[1]).resolve()
FRAMES = 12


def unit(inputs, outputs, kernel, activation=nn.ReLU, **options):
    convolution = nn.Conv2d(inputs, outputs, kernel, bias=False, **options)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), activation())


class Inverted(nn.Module):
    """MobileNetV3's block, with squeeze and excitation."""

    def __init__(self, width):
        super().__init__()
        wide = 3 * width
        self.expand = nn.Sequential(
            unit(width, wide, 1, nn.Hardswish), unit(wide, wide, 3, padding=1, groups=wide)
        )
        self.gate = nn.Sequential(
            nn.AdaptiveAvgPool2d(1), unit(wide, 4, 1), nn.Conv2d(4, wide, 1), nn.Hardsigmoid()
        )
        self.shrink = unit(wide, width, 1, nn.Identity)

    def forward(self, x):
        wide = self.expand(x)
        return x + self.shrink(wide * self.gate(wide))


class Stream(nn.Module):
    """A causal convolution and two recurrent layers, with an output for each frame."""

    def __init__(self):
        super().__init__()
        self.convolution = nn.Conv1d(6, 10, 3, dilation=2)
        self.lstm = nn.LSTM(10, 9, batch_first=True)
        self.gru = nn.GRU(9, 7, batch_first=True)
        self.head = nn.Linear(7, 2)

    def forward(self, x):
        x = self.convolution(nn.functional.pad(x.transpose(1, 2), (4, 0))).relu()
        return self.head(self.gru(self.lstm(x.transpose(1, 2))[0])[0])


class Clip(nn.Module):
    """A whole clip of a fixed length, read both ways."""

    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(5, 6, batch_first=True, bidirectional=True)
        self.head = nn.Linear(12, 4)

    def forward(self, x):
        frames = self.gru(x)[0]
        return self.head(frames[:, -1] + frames.mean(1)).log_softmax(-1)


def samples():
    """Each model, with the shape of an example or, for a stream, of a frame."""
    yield (
        "mobile",
        (3, 16, 12),
        nn.Sequential(
            unit(3, 6, 3, nn.ReLU6, stride=2, padding=1),
            Inverted(6),
            nn.MaxPool2d(3, 2, ceil_mode=True),
            Inverted(6),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(6, 5),
        ),
    )
    yield (
        "spotter",
        (1, 25, 10),
        nn.Sequential(
            unit(1, 8, (10, 4), stride=2, padding=(5, 1)),
            unit(8, 8, 3, padding=1, groups=8),
            unit(8, 8, 1),
            nn.AvgPool2d(2),
            nn.Flatten(),
            nn.Dropout(),
            nn.Linear(96, 4),
            nn.Softmax(-1),
        ),
    )
    yield (
        "detector",
        (20,),
        nn.Sequential(
            nn.Linear(20, 16),
            nn.BatchNorm1d(16),
            nn.GELU(),
            nn.Linear(16, 3),
            nn.LayerNorm(3),
            nn.PReLU(),
            nn.Linear(3, 20),
        ),
    )
    yield "stream", (6,), Stream()
    yield "clip", (9, 5), Clip()


def write_case(name, shape, module):
    for layer in module.modules():
        if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
            layer.running_mean.uniform_(-0.3, 0.3)
            layer.running_var.uniform_(0.2, 0.6)
    case = SCRATCH / name
    case.mkdir()
    x = torch.randn(FRAMES, *shape)
    streams = isinstance(module, Stream)
    given = x[None] if streams else x
    axes = {0: "batch", 1: "frames"} if streams else {0: "batch"}
    torch.onnx.export(
        module.eval(),
        (given[:1],),
        case / "model.onnx",
        input_names=["x"],
        dynamic_axes={"x": axes},
        dynamo=False,
    )
    header = run(NNET, "codegen", "--embed", "--name", "example", case / "model.onnx").output
    (case / "model.hpp").write_text(header)
    (x.permute(0, 2, 3, 1) if x.dim() == 4 else x).numpy().tofile(case / "input.f32")
    module(given).detach().numpy().tofile(case / "expected.f32")
    return case


warnings.simplefilter("ignore")
torch.manual_seed(1)
with Checks() as check:
    cases = [write_case(*sample) for sample in samples()]
    on_desktop(check, cases, "-O0", "-march=native")
    if shutil.which("arm-none-eabi-g++") and shutil.which("qemu-system-arm"):
        for case in cases:
            on_board(check, case, "m4")
    else:
        print("skipped: the board, which `./dev test cortex-m` installs")
