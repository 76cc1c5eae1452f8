"""Checks image layers against PyTorch and ONNX Runtime, over a seeded sweep of their shapes."""

import json
import math
import random
import unittest
import warnings
from pathlib import Path

import onnx
import torch
from harness import PROGRAMS, Case
from onnx_files import BothRuntimes
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional

# Over the largest value of a tensor, or over 1 if that is less.
TOLERANCE = 2e-5


class Around(nn.Module):
    """A module between two functions."""

    def __init__(self, inner=None, before=lambda x: x, after=lambda x: x):
        super().__init__()
        self.inner, self.before, self.after = inner or nn.Identity(), before, after

    def forward(self, x):
        return self.after(self.inner(self.before(x)))


class Joined(nn.ModuleList):
    def __init__(self, join, branches):
        super().__init__(branches)
        self.join = join

    def forward(self, x):
        return self.join(*(branch(x) for branch in self))


def chain(*layers):
    """Each layer is a pair: what the bridge reads, and the module that does the same."""
    return [ours for ours, _ in layers], nn.Sequential(*(theirs for _, theirs in layers))


def plain(name, module, *widths):
    return {"name": name, "widths": widths}, module


def joined(name, join, *branches):
    ours, theirs = zip(*(chain(*branch) for branch in branches), strict=True)
    return {"name": name, "branches": ours}, Joined(join, theirs)


def by_pixel(module):
    return Around(module, lambda x: x.movedim(1, -1), lambda x: x.movedim(-1, 1))


class OverPixels(nn.Module):
    """Calls `run(inner, streams)` with the pixels of each image as one stream, batch first."""

    def __init__(self, inner, run):
        super().__init__()
        self.inner, self.run = inner, run

    def forward(self, x):
        return self.run(self.inner, x.flatten(2).mT).mT.unflatten(2, x.shape[2:])


def ends(padding, size, kernel, stride, dilation):
    if padding != "same":
        return padding
    total = max((math.ceil(size / stride) - 1) * stride + (kernel - 1) * dilation + 1 - size, 0)
    return total // 2, total - total // 2


def convolution(size, inputs, channels, kernel, name="conv2d", **given):
    """PyTorch's layers pad both ends alike, so these pad or crop by themselves."""
    ours = {"name": name, "channels": channels, "kernel": kernel, "stride": (1, 1), "bias": True}
    ours |= {"padding": [(0, 0)] * 2, "output_padding": (0, 0), "dilation": (1, 1), "groups": 1}
    ours |= given
    transposed, rank = name.startswith("transposed"), int(name[-2])
    wide = [n * s for n, s in zip(size, ours["stride"], strict=True)] if transposed else size
    axes = zip(ours["padding"], wide, kernel, ours["stride"], ours["dilation"], strict=True)
    (top, bottom), (left, right) = (ends(*axis) for axis in axes)
    kind = getattr(nn, f"Conv{'Transpose' * transposed}{rank}d")
    options = {key: ours[key][-rank:] for key in ("stride", "dilation")}
    inner = kind(
        inputs,
        channels,
        kernel[-rank:],
        groups=ours["groups"] or inputs,
        bias=ours["bias"],
        **options,
    )

    def before(x):
        x = x if transposed else functional.pad(x, (left, right, top, bottom))
        return x.squeeze(2) if rank == 1 else x

    def after(y):
        y = y.unsqueeze(2) if rank == 1 else y
        if not transposed:
            return y
        down, across = ours["output_padding"]
        height, width = y.shape[2] + down - top - bottom, y.shape[3] + across - left - right
        height, width = (
            whole if padding == "same" else own
            for whole, padding, own in zip(wide, ours["padding"], (height, width), strict=True)
        )
        bias = 0 if inner.bias is None else inner.bias.view(-1, 1, 1)
        y = functional.pad(y - bias, (0, 16, 0, 16)) + bias
        return y[:, :, top : top + height, left : left + width]

    return ours, Around(inner, before, after)


def random_convolution(draw, name):
    def axis():
        kernel, stride, dilation = draw.randint(1, 5), draw.randint(1, 3), draw.choice([1, 1, 2])
        span = (kernel - 1) * dilation + 1
        padding = draw.choice(["same", (draw.randint(0, span // 2), draw.randint(0, span // 2))])
        adds = name.startswith("transposed") and padding != "same"
        extra = draw.randrange(max(stride, dilation)) if adds else 0
        return span + draw.randint(1, 14), kernel, stride, dilation, padding, extra

    down = axis() if name.endswith("2d") else (1, 1, 1, 1, (0, 0), 0)
    size, kernel, stride, dilation, padding, extra = zip(down, axis(), strict=True)
    groups, inputs, outputs = draw.choice(
        [
            (1, draw.randint(1, 4), draw.randint(1, 70)),
            (1, draw.randint(5, 40), draw.randint(1, 20)),
            (draw.randint(2, 4), draw.randint(1, 9), draw.randint(1, 19)),
            (draw.randint(2, 70), 1, 1),
        ]
    )
    options = {"stride": stride, "dilation": dilation, "padding": padding, "output_padding": extra}
    options |= {"groups": 0 if inputs == 1 and groups > 1 else groups, "bias": draw.random() < 0.5}
    layer = convolution(size, groups * inputs, groups * outputs, kernel, name, **options)
    return (draw.randint(1, 3), groups * inputs, *size), layer


def pooling(name, kernel, stride, padding, rounds_up=False, counts_padding=True):
    ours = {"name": name, "kernel": kernel, "stride": stride, "padding": [(n, n) for n in padding]}
    ours |= {"rounds_up": rounds_up, "counts_padding": counts_padding}
    if name == "max_pool":
        return ours, nn.MaxPool2d(kernel, stride, padding, ceil_mode=rounds_up)
    return ours, nn.AvgPool2d(kernel, stride, padding, rounds_up, counts_padding)


def last(tensor):
    """As nnet's rows."""
    return (tensor.movedim(1, -1) if tensor.dim() == 4 else tensor).flatten()


class Images(Case):
    def setUp(self):
        super().setUp()
        torch.manual_seed(1)
        self.draw = random.Random(1)

    def agree(self, what, found, expected, scale=0):
        found = torch.as_tensor(found).double().view_as(expected)
        scale = max(1, scale, float(expected.abs().max()))
        self.assertLess(float((found - expected).abs().max()) / scale, TOLERANCE, what)

    def given(self, network, forms):
        """Draws the tensors and saves them. Gives the names of their modules."""
        names = []
        for name, module in network.named_modules():
            is_inner = ".parametrizations" in name or name.endswith(".out_proj")
            if not is_inner and (list(module.parameters(False)) or list(module.buffers(False))):
                names.append((name, forms.get(module, 0)))
        for name, tensor in network.state_dict().items():
            if tensor.dim() == 1:
                tensor.uniform_(0.5 if name.endswith("running_var") else -1, 1)
        save_file(network.state_dict(), "given.safetensors")
        return names

    def check(self, shape, *layers, forms=None, offset=0):
        ours, network = chain(*layers)
        with self.subTest(shape=shape, layers=ours):
            job = {"shape": shape, "layers": ours, "modules": self.given(network, forms or {})}
            x = (torch.randn(shape) + offset).double().requires_grad_()
            inferred = network.double().eval()(x).detach()
            slopes = torch.randn(inferred.shape).double()
            job |= {"input": x.flatten().tolist(), "slopes": last(slopes).tolist()}
            found = json.loads(self.output_of(PROGRAMS[1], given=json.dumps(job)))
            self.agree("frozen", found["frozen"], last(inferred))
            self.check_files(network, x, inferred)
            y = network.train()(x)
            y.backward(slopes)
            self.agree("output", found["output"], last(y.detach()))
            self.agree("input gradient", found["input_gradient"], last(x.grad))
            if not forms:
                self.check_step(network)

    def check_files(self, network, x, inferred):
        network.load_state_dict(load_file("state_dict.safetensors"))
        self.agree("state_dict", network(x).detach(), inferred)
        self.nnet("convert", "model.safetensors", "converted.onnx")
        for path in ("model.onnx", "converted.onnx"):
            onnx.checker.check_model(path, full_check=True)
            (output,) = BothRuntimes(path).run(None, {"input": x.detach().float().numpy()})
            self.assertEqual(output.shape, inferred.shape)
            self.agree(path, output, inferred)
        Path("converted.onnx").unlink()

    def check_step(self, network):
        """A step at a rate of 1 shows the gradients, and moves the running statistics."""
        stepped = load_file("stepped.safetensors")
        self.assertEqual(stepped.keys(), network.state_dict().keys())
        scale = max((float(tensor.grad.abs().max()) for tensor in network.parameters()), default=0)
        for name, tensor in network.named_parameters():
            self.agree(name, stepped[name], (tensor - tensor.grad).detach(), scale)
        for name, tensor in network.named_buffers():
            if tensor.dim() > 0:
                self.agree(name, stepped[name], tensor)

    def test_convolutions(self):
        for name, count in {
            "conv2d": 48,
            "transposed_conv2d": 32,
            "conv1d": 8,
            "transposed_conv1d": 8,
        }.items():
            for _ in range(count):
                self.check(*random_convolution(self.draw, name))

    def test_winograd_at_both_tile_sizes(self):
        for name in ("conv2d", "transposed_conv2d") * 6:
            size = self.draw.choice([(6, 7), (self.draw.randint(9, 19), self.draw.randint(9, 30))])
            inputs, outputs = self.draw.randint(16, 70), self.draw.randint(16, 70)
            padding = [(self.draw.randint(0, 3), self.draw.randint(0, 1)) for _ in size]
            self.check(
                (2, inputs, *size),
                convolution(size, inputs, outputs, (3, 3), name, padding=padding),
            )

    def test_pooling(self):
        for name in ("max_pool", "average_pool") * 12:
            kernel = [self.draw.randint(1, 5) for _ in range(2)]
            stride = [self.draw.randint(1, 4) for _ in kernel]
            padding = [self.draw.randint(0, size // 2) for size in kernel]
            flags = [self.draw.random() < 0.5 for _ in range(2)]
            shape = (
                2,
                self.draw.randint(1, 20),
                *(size + self.draw.randint(0, 9) for size in kernel),
            )
            self.check(shape, pooling(name, kernel, stride, padding, *flags))
        self.check((2, 5, 7, 9), plain("global_average_pool", nn.AdaptiveAvgPool2d(1)))
        self.check((2, 5, 7, 9), plain("global_max_pool", nn.AdaptiveMaxPool2d(1)))
        self.check(
            (2, 5, 7, 9), plain("adaptive_average_pool", nn.AdaptiveAvgPool2d((3, 11)), 3, 11)
        )

    def test_resizing(self):
        ways = [{}, {"mode": "bilinear"}, {"mode": "bilinear", "align_corners": True}]
        for how, options in list(enumerate(ways)) * 4:
            shape = (2, 3, self.draw.randint(1, 12), self.draw.randint(1, 12))
            size = self.draw.randint(1, 25), self.draw.randint(1, 25)
            self.check(shape, plain("resize", nn.Upsample(size, **options), *size, how))
            self.check(
                shape, plain("upsample", nn.Upsample(scale_factor=(2, 3), **options), 2, 3, how)
            )

    def test_norms(self):
        for prefix, weights in (("", True), ("unweighted_", False)):
            for shape in ((3, 6, 5, 7), (2, 18, 13, 11)):
                channels = shape[1]
                self.check(
                    shape,
                    plain(prefix + "batch_norm", nn.BatchNorm2d(channels, affine=weights)),
                    offset=30,
                )
                self.check(
                    shape,
                    plain(prefix + "group_norm", nn.GroupNorm(3, channels, affine=weights), 3),
                    offset=30,
                )
                self.check(
                    shape,
                    plain(prefix + "instance_norm", nn.InstanceNorm2d(channels, affine=weights)),
                )
            rows = plain("flatten", nn.Flatten())
            self.check(
                (70, 2, 3, 4),
                rows,
                plain(prefix + "batch_norm", nn.BatchNorm1d(24, affine=weights)),
            )
            self.check(
                (5, 2, 3, 4),
                rows,
                plain(prefix + "group_norm", nn.GroupNorm(2, 24, affine=weights), 2),
            )
        self.check(
            (2, 6, 3, 4),
            plain("unweighted_layer_norm", by_pixel(nn.LayerNorm(6, elementwise_affine=False))),
        )
        self.check(
            (2, 6, 3, 4),
            plain("unweighted_rms_norm", by_pixel(nn.RMSNorm(6, elementwise_affine=False))),
        )

    def test_batch_norm_folds_into_each_kind_of_product(self):
        for name in ("conv2d", "transposed_conv2d"):
            for groups, kernel, bias in ((1, 3, False), (2, 2, True), (6, 3, False), (1, 1, False)):
                layer = convolution((5, 6), 6, 12, (kernel, kernel), name, groups=groups, bias=bias)
                norm = plain("batch_norm", nn.BatchNorm2d(12))
                self.check((2, 6, 5, 6), layer, norm, plain("sigmoid", nn.Sigmoid()))
                bare = plain("unweighted_batch_norm", nn.BatchNorm2d(12, affine=False))
                layer[1].zero_grad()
                self.check((2, 6, 5, 6), (layer[0], layer[1].float()), bare)

    def test_linear_layers_around_flatten(self):
        self.check(
            (3, 4, 5, 6),
            plain("prelu", nn.PReLU(4)),
            plain("affine", by_pixel(nn.Linear(4, 3)), 3),
            plain("flatten", nn.Flatten()),
            plain("affine", nn.Linear(90, 42), 42),
            plain("unflatten", nn.Unflatten(1, (7, 2, 3)), 2, 3),
            plain("scalar_prelu", nn.PReLU()),
        )

    def test_joins(self):
        def one_pixel():
            pool = plain("global_average_pool", nn.AdaptiveAvgPool2d(1))
            return [pool, convolution((1, 1), 5, 5, (1, 1)), plain("sigmoid", nn.Sigmoid())]

        wider = convolution((6, 7), 5, 4, (3, 3), padding=["same"] * 2)
        self.check(
            (3, 5, 6, 7),
            joined("product", torch.mul, [], one_pixel()),
            joined("sum", torch.add, one_pixel(), []),
            joined("concat", lambda *all: torch.cat(all, 1), [wider], []),
        )

    def test_sequence_layers_over_pixels(self):
        positions = OverPixels(nn.Embedding(12, 6), lambda table, x: x + table.weight)
        attention = OverPixels(
            nn.MultiheadAttention(6, 2, batch_first=True), lambda heads, x: heads(x, x, x)[0]
        )
        both_ways = OverPixels(
            nn.GRU(6, 5, batch_first=True, bidirectional=True), lambda cells, x: cells(x)[0]
        )
        halves = [[{"name": name, "widths": [5]}] for name in ("gru", "reversed_gru")]
        self.check(
            (3, 2, 6, 8),
            convolution((6, 8), 2, 6, (2, 2), stride=(2, 2)),
            plain("learnt_positions", positions, 12),
            joined("sum", torch.add, [], [plain("attention", attention)]),
            ({"name": "concat", "branches": halves}, both_ways),
        )

    def test_weight_norm(self):
        warnings.simplefilter("ignore", FutureWarning)
        for form, wrap in ((1, nn.utils.parametrizations.weight_norm), (2, nn.utils.weight_norm)):
            layers = [
                convolution((5, 6), 3, 4, (2, 3)),
                convolution((4, 4), 4, 2, (2, 2), "transposed_conv2d"),
                plain("flatten", nn.Flatten()),
                plain("affine", Around(nn.Linear(50, 3)), 3),
            ]
            wrapped = [wrap(module.inner) for _, module in layers if isinstance(module, Around)]
            self.check((2, 3, 5, 6), *layers, forms=dict.fromkeys(wrapped, form))


if __name__ == "__main__":
    unittest.main()
