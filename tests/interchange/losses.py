"""Checks loss formulas and encodings against PyTorch in doubles, and their export to ONNX."""

import itertools
import json
import math
import unittest

import onnxruntime
import torch
from harness import PROGRAMS, Case
from torch import nn

# Over the largest value of a tensor.
TOLERANCE = 1e-5
ROWS = 150
PRIMES = (1, 2654435761, 805459861, 3674653429)


class Grid(nn.Module):
    def __init__(self, dimensions, cells, entries, features, smooth):
        super().__init__()
        self.cells, self.smooth = cells, smooth
        rows = (min(entries, (side + 1) ** dimensions) for side in cells)
        self.tables = nn.ParameterList(torch.rand(count, features) - 0.5 for count in rows)

    def level(self, x, cells, table):
        below = (x * cells).floor().long()
        f = x * cells - below
        f = f * f * (3 - 2 * f) if self.smooth else f
        total = 0
        for corner in itertools.product((0, 1), repeat=x.shape[1]):
            row = 0
            for axis, place in enumerate((below + torch.tensor(corner)).T):
                if (cells + 1) ** x.shape[1] > len(table):
                    row ^= place * PRIMES[axis]
                else:
                    row += place * (cells + 1) ** axis
            weight = f.where(torch.tensor(corner) == 1, 1 - f).prod(1, keepdim=True)
            total += weight * table[row % len(table)]
        return total

    def forward(self, x):
        return torch.cat(
            [self.level(x, *own) for own in zip(self.cells, self.tables, strict=True)], 1
        )


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


def frequencies(x):
    angles = torch.cat([math.pi * x, 2 * math.pi * x], 1)
    return torch.cat([angles.sin(), angles.cos()], 1)


def slopes(y, x):
    return torch.autograd.grad(y.sum(), x, create_graph=True)[0]


class Losses(Case):
    def setUp(self):
        super().setUp()
        torch.manual_seed(1)

    def compare(self, case, model, widths, loss):
        """`widths` are those of the input, and of the columns a and b. Returns the input."""
        x, a, b = (torch.rand(ROWS, width).double() for width in widths)
        a, b = 2 * a - 1, 2 * b - 1
        parameters = list(model.double().parameters())
        job = {"case": case, "x": x.tolist(), "a": a.tolist(), "b": b.tolist()}
        job["parameters"] = nn.utils.parameters_to_vector(parameters).tolist()
        found = json.loads(self.output_of(PROGRAMS[1], given=json.dumps(job)))
        total = loss(x.requires_grad_(), a, b).mean(1).sum()
        self.assertLess(abs(found["loss"] / total.item() - 1), TOLERANCE)
        expected = torch.autograd.grad(total, parameters, materialize_grads=True)
        ours = torch.tensor(found["gradient"]).split([tensor.numel() for tensor in parameters])
        worst = max(
            float((own - theirs.flatten()).abs().max() / theirs.abs().max().clamp(min=1e-30))
            for own, theirs in zip(ours, expected, strict=True)
        )
        print(f"{case}: {worst:.1e}")
        self.assertLess(worst, TOLERANCE)
        return x.detach()

    def exported(self, x):
        self.nnet("convert", "model.safetensors", "model.onnx")
        outputs = onnxruntime.InferenceSession("model.onnx").run(None, {"input": x.float().numpy()})
        return [torch.tensor(output).double() for output in outputs]

    def test_ppo(self):
        log_deviation = nn.ParameterList([torch.tensor([0.2, -0.3])])
        trunk, mean, _, value = model = nn.ModuleList(
            [nn.Linear(3, 16), nn.Linear(16, 2), log_deviation, nn.Linear(16, 1)]
        )

        def loss(x, action, b):
            old, advantage, returns = b.split(1, 1)
            h = trunk(x).tanh()
            policy = torch.distributions.Normal(mean(h), log_deviation[0].exp())
            now = policy.log_prob(action).sum(1, keepdim=True) + math.log(2 * math.pi)
            ratio = (now - old).exp()
            gain = torch.min(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage)
            return 0.5 * (value(h) - returns) ** 2 - gain - 0.01 * log_deviation[0].sum()

        x = self.compare("ppo", model, (3, 2, 3), loss)
        torch.testing.assert_close(self.exported(x)[1], log_deviation[0].expand(ROWS, 2))

    def test_eikonal(self):
        grid = Grid(3, (2, 3, 5), 128, 2, smooth=False)
        model = nn.Sequential(grid, nn.Linear(6, 16), nn.SiLU(), nn.Linear(16, 1))

        def loss(x, _, distance):
            y = model(x)
            return (y - distance) ** 2 + 0.1 * (slopes(y, x).norm(dim=1, keepdim=True) - 1) ** 2

        self.compare("eikonal", model, (3, 1, 1), loss)
        self.assertIn("layer 0 (hash_grid)", self.refusal("convert", "model.safetensors", "a.onnx"))

    def test_poisson(self):
        model = nn.Sequential(
            Function(frequencies),
            nn.Linear(12, 16),
            nn.Tanh(),
            nn.RMSNorm(16, eps=2**-23),
            nn.Linear(16, 16),
            Function(lambda x: (2 * x).sin()),
            nn.Linear(16, 1),
        )

        def loss(x, _, source):
            first = slopes(model(x), x)
            return (sum(slopes(first[:, i], x)[:, i : i + 1] for i in range(3)) - source) ** 2

        x = self.compare("poisson", model, (3, 1, 1), loss)
        torch.testing.assert_close(self.exported(x)[0], model(x), atol=TOLERANCE, rtol=0)

    def test_transport(self):
        model = nn.Sequential(Grid(4, (1, 2), 32, 3, smooth=True), nn.Linear(6, 2))

        def loss(x, velocity, rate):
            along = [(slopes(y, x) * velocity).sum(1) for y in model(x).T]
            return (torch.stack(along, 1) - rate) ** 2

        self.compare("transport", model, (4, 4, 1), loss)


unittest.main()
