"""Checks attention and positions against PyTorch and ONNX Runtime, over a seeded sweep."""

import json
import random
import unittest

import numpy as np
import onnx
import torch
from harness import PROGRAMS, Case
from onnx_files import BothRuntimes
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional

# Over the largest value of a tensor, or over 1 if that is less.
TOLERANCE = 2e-5


def layer(name, *widths):
    return {"name": name, "widths": widths}


def attention(heads, **options):
    return {"name": "attention", "heads": heads, **options}


def residual(*layers):
    return {"name": "sum", "branches": [[], layers]}


def side_by_side(*widths):
    firsts = np.cumsum([0, *widths]).tolist()
    cuts = [[layer("slice_columns", *cut)] for cut in zip(firsts, widths, strict=False) if cut[1]]
    return {"name": "concat", "branches": cuts}


class Positions(nn.Embedding):
    """A learnt table, and then sinusoids of the base 100."""

    def forward(self, x):
        places, columns = torch.arange(len(x))[:, None, None], torch.arange(x.shape[2])
        angles = places / 100 ** (columns // 2 * 2 / len(columns))
        return x + self.weight[places[..., 0]] + angles.sin().where(columns % 2 == 0, angles.cos())


class Attention(nn.Module):
    """With a Linear for each projection, as in Llama. It reads frames x batch x columns."""

    def __init__(self, width, memory, options):
        super().__init__()
        self.width, self.memory, self.options = width, memory, options
        head, bias = options["head_width"], options["bias"]
        self.q = nn.Linear(width, options["heads"] * head, bias)
        self.k = nn.Linear(memory or width, options["key_value_heads"] * head, bias)
        self.v = nn.Linear(memory or width, options["key_value_heads"] * head, bias)
        self.o = nn.Linear(options["heads"] * head, width, bias)

    def heads(self, rows, turns):
        rows = rows.unflatten(2, (-1, self.options["head_width"])).permute(1, 2, 0, 3)
        if not turns or not self.options["rotary"]:
            return rows
        x, y = rows.chunk(2, 3)
        steps = self.options["rotary"] ** -(torch.arange(x.shape[3]) / x.shape[3])
        points = torch.complex(x, y) * (1j * torch.arange(x.shape[2])[:, None] * steps).exp()
        return torch.cat([points.real, points.imag], 3)

    def forward(self, rows, live):
        x = rows[..., : self.width]
        memory = rows[..., self.width : self.width + self.memory] if self.memory else x
        age = torch.arange(len(x))[:, None] - torch.arange(len(x))
        seen = (live & (rows[..., -1] != 0) if self.options["masked"] else live).T[:, None, None]
        seen = seen & (age.abs() < (self.options["window"] or len(x)))
        seen = seen & (age >= 0) if self.options["causal"] else seen
        sides = (
            self.heads(self.q(x), 1),
            self.heads(self.k(memory), 1),
            self.heads(self.v(memory), 0),
        )
        mixed = functional.scaled_dot_product_attention(*sides, seen, enable_gqa=True)
        return self.o(mixed.permute(2, 0, 1, 3).flatten(2)) * seen.any(3).permute(2, 0, 1)


class Transformers(Case):
    def check_close(self, found, expected, what):
        found = torch.as_tensor(found).reshape(expected.shape)
        error = (found - expected).abs().max() / expected.abs().max().clamp(min=1)
        self.assertLess(error.item(), TOLERANCE, what)

    def check(self, layers, modules, network, forward, x, lengths):
        """`forward(x, live)` runs the network. Gives its outputs."""
        for tensor in network.parameters():
            tensor.data += torch.randn_like(tensor) / 10
        save_file(network.state_dict(), "given.safetensors")
        live = torch.arange(len(x))[:, None] < torch.tensor(lengths)
        expected = forward(x.requires_grad_(), live) * live[..., None]
        slopes = torch.randn_like(expected)
        expected.backward(slopes)
        job = {"layers": layers, "modules": modules, "width": x.shape[2], "lengths": lengths}
        job |= {"input": x.flatten().tolist(), "slopes": slopes.flatten().tolist()}
        found = json.loads(self.output_of(PROGRAMS[1], given=json.dumps(job)))

        onnx.checker.check_model("ragged.onnx", full_check=True)
        given = {"input": x.detach().numpy(), "lengths": np.array(lengths)}
        found["onnx"] = BothRuntimes("ragged.onnx").run(None, given)[0]
        for name in ("output", "frozen", "onnx"):
            ours = torch.tensor(found[name]).view_as(expected)
            self.check_close(ours * live[..., None], expected, name)
        self.check_close(found["input_gradient"], x.grad, "input gradient")
        saved, gradient = load_file("state_dict.safetensors"), load_file("gradient.safetensors")
        self.assertEqual(saved.keys(), network.state_dict().keys())
        for name, tensor in network.named_parameters():
            self.assertTrue(saved[name].equal(tensor), name)
            self.check_close(gradient[name], tensor.grad, name)
        return expected.detach()

    def test_multihead_attention(self):
        for memory, bias in ((0, True), (0, False), (12, True), (5, True), (5, False)):
            with self.subTest(memory=memory, bias=bias):
                network = nn.MultiheadAttention(
                    12, 3, 0, bias, kdim=memory or 12, vdim=memory or 12
                )

                def forward(x, live, network=network, memory=memory):
                    return network(x[..., :12], *[x[..., -memory:]] * 2, ~live.T)[0]

                layers = [side_by_side(12, memory), attention(3, bias=bias, cross=memory > 0)]
                self.check(layers, [""], network, forward, torch.randn(9, 2, 12 + memory), [9, 4])

    def test_transformer_encoder(self):
        norm, hidden = layer("layer_norm"), [layer("affine", 20), layer("relu"), layer("affine", 8)]
        blocks = {
            False: (
                [residual(attention(2)), norm, residual(*hidden), norm],
                ["self_attn", "norm1", "linear1", "linear2", "norm2"],
            ),
            True: (
                [residual(norm, attention(2)), residual(norm, *hidden)],
                ["norm1", "self_attn", "norm2", "linear1", "linear2"],
            ),
        }
        for first, (layers, names) in blocks.items():
            block = nn.TransformerEncoderLayer(8, 2, 20, dropout=0, norm_first=first)
            network = nn.TransformerEncoder(block, 3, enable_nested_tensor=False)
            modules = [{"name": "layers.{}", "repeated": 3, "of": names}]

            def forward(x, live, network=network):
                return network(x, src_key_padding_mask=~live.T)

            self.check(layers * 3, modules, network, forward, torch.randn(7, 3, 8), [3, 7, 1])

    def test_joined_and_transposed_projections(self):
        shapes = {"qkv": (6, 18), "out": (6, 6)}
        network = nn.ModuleDict(
            {
                name: nn.ParameterDict({"weight": torch.zeros(size), "bias": torch.zeros(size[1])})
                for name, size in shapes.items()
            }
        )

        def forward(x, _live):
            joined = (x @ network.qkv.weight + network.qkv.bias).permute(1, 0, 2)
            mixed = functional.scaled_dot_product_attention(*joined.chunk(3, 2))
            return mixed.permute(1, 0, 2) @ network.out.weight + network.out.bias

        modules = [{"name": "", "of": [{"name": name} for name in shapes]}]
        self.check([attention(1)], modules, network, forward, torch.randn(5, 2, 6), [5, 5])

    def in_chunks(self, x, draw):
        self.nnet("convert", "model.safetensors", "chunks.onnx", "--sequences", "chunks")
        onnx.checker.check_model("chunks.onnx", full_check=True)
        session = BothRuntimes("chunks.onnx")
        states = {each.name: np.zeros((2, 1), "f") for each in session.get_inputs()[1:]}
        outputs = []
        while len(x):
            count = draw.choice([1, 1, 4, 9])
            output, *after = session.run(None, {"input": x[:count], **states})
            x, states = x[count:], dict(zip(states, after, strict=True))
            outputs.append(output)
        return np.concatenate(outputs)

    def test_sweep(self):
        draw = random.Random(1)
        for _ in range(24):
            groups, width, memory = draw.randint(1, 3), draw.randint(1, 9), draw.choice([0, 0, 3])
            options = {"key_value_heads": groups, "heads": groups * draw.randint(1, 3)}
            options |= {"head_width": draw.choice([2, 6, 34]), "rotary": draw.choice([0, 500])}
            options |= {name: draw.random() < 0.5 for name in ("causal", "bias", "masked")}
            options |= {"window": draw.choice([0, 0, 1, 5]), "cross": memory > 0}
            with self.subTest(width=width, **options):
                self.check_one(width, memory, options, draw)

    def check_one(self, width, memory, options, draw):
        frames = draw.choice([1, 6, 70])
        network = nn.ModuleList([Positions(70, width), Attention(width, memory, options)])
        cuts = side_by_side(width, memory, int(options["masked"]))
        cuts["branches"][0] += [layer("learnt_positions", 70), layer("sinusoidal_positions", 100)]
        x = torch.randn(frames, 2, width + memory + options["masked"])
        if options["masked"]:
            x[..., -1] = torch.rand(frames, 2) < 0.6

        def forward(x, live):
            return network[1](torch.cat([network[0](x[..., :width]), x[..., width:]], 2), live)

        modules = ["0", {"name": "1", "of": list("qkvo")}]
        lengths = [frames, draw.randint(0, frames)]
        expected = self.check([cuts, attention(**options)], modules, network, forward, x, lengths)
        self.nnet("convert", "model.safetensors", "whole.onnx")
        x = x.detach().numpy()
        whole = BothRuntimes("whole.onnx").run(None, {"input": x})[0]
        self.check_close(whole[:, 0], expected[:, 0], "whole sequences")
        if options["causal"]:
            self.check_close(self.in_chunks(x, draw), torch.tensor(whole), "chunks")


if __name__ == "__main__":
    torch.manual_seed(1)
    unittest.main()
