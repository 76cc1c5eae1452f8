"""PyTorch models as users write them, with example inputs, and their export by both exporters."""

import math
import warnings
from dataclasses import dataclass, field

import torch
from torch import nn
from torch.nn import functional as F  # noqa: N812


class Policy(nn.Module):
    """Clipped observations, squashed actions and a value."""

    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.randn(11))
        self.register_buffer("variance", torch.rand(11) + 0.5)
        self.trunk = nn.Sequential(nn.Linear(14, 32), nn.ELU(), nn.Linear(32, 32), nn.Mish())
        self.action = nn.Linear(32, 6)
        self.value = nn.Linear(32, 1)
        self.log_deviation = nn.Parameter(torch.randn(3))

    def forward(self, state, goal):
        state = ((state - self.mean) / torch.sqrt(self.variance + 1e-8)).clamp(-1.5, 1.5)
        hidden = self.trunk(torch.cat([state, goal], dim=1))
        mean, spread = self.action(hidden).chunk(2, dim=1)
        deviation = F.softplus(spread) * self.log_deviation.exp().expand_as(spread)
        return 2 * torch.tanh(mean) + 0.5, deviation, self.value(hidden).squeeze(-1)


class Duelling(nn.Module):
    """Frames in bytes with their channels last, and the best action."""

    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(4, 8, 5, 2), nn.ReLU(), nn.Conv2d(8, 8, 3), nn.LeakyReLU(0.2), nn.Flatten()
        )
        self.value = nn.Linear(8 * 6 * 6, 1)
        self.advantage = nn.Linear(8 * 6 * 6, 5)

    def forward(self, frames):
        features = self.features(frames.permute(0, 3, 1, 2).float() / 255)
        advantage = self.advantage(features)
        q = self.value(features) + advantage - advantage.mean(dim=1, keepdim=True)
        return q, q.argmax(dim=1)


class Tabular(nn.Module):
    def __init__(self):
        super().__init__()
        self.tables = nn.ModuleList([nn.Embedding(7, 4), nn.Embedding(9, 3)])
        self.norm = nn.BatchNorm1d(5)
        self.layers = nn.Sequential(
            nn.Linear(12, 32),
            nn.GLU(),
            nn.Dropout(),
            nn.Linear(16, 16),
            nn.PReLU(),
            nn.Linear(16, 4),
        )

    def forward(self, categories, numbers):
        parts = [table(categories[:, i]) for i, table in enumerate(self.tables)]
        return F.log_softmax(self.layers(torch.cat([*parts, self.norm(numbers)], 1)), -1)


class Residual(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(channels, channels, 3, padding=1, bias=False),
            nn.BatchNorm2d(channels),
            nn.SiLU(),
            nn.Conv2d(channels, channels, 3, padding="same", groups=channels),
            nn.Hardswish(),
        )
        self.excite = nn.Sequential(nn.Linear(channels, 4), nn.ReLU6(), nn.Linear(4, channels))

    def forward(self, x):
        y = self.body(x)
        return F.relu(x + y * F.hardsigmoid(self.excite(y.mean((2, 3))))[:, :, None, None])


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 16, 3, stride=2)
        self.blocks = nn.Sequential(*[Residual(16) for _ in range(3)])
        self.head = nn.Linear(16, 10)

    def forward(self, x):
        mean = torch.tensor([0.485, 0.456, 0.406]).view(1, 3, 1, 1)
        x = self.stem(F.pad((x - mean) / 0.25, (0, 1, 0, 1)))
        x = self.blocks(F.max_pool2d(x, 3, 2, 1, ceil_mode=True))
        return self.head(F.adaptive_avg_pool2d(x, 1).view(x.size(0), -1)).softmax(1)


class UNet(nn.Module):
    def __init__(self):
        super().__init__()

        def block(inputs, outputs):
            convolution = nn.Conv2d(inputs, outputs, 3, padding=1)
            return nn.Sequential(convolution, nn.GroupNorm(2, outputs), nn.GELU())

        self.down = nn.ModuleList([block(1, 4), block(4, 8), block(8, 16)])
        self.grow = nn.ConvTranspose2d(16, 8, 2, stride=2)
        self.up = nn.ModuleList([block(16, 8), block(12, 4)])
        self.last = nn.Conv2d(4, 3, 1)

    def forward(self, x):
        first = self.down[0](x)
        second = self.down[1](F.avg_pool2d(first, 2))
        x = self.up[0](torch.cat([second, self.grow(self.down[2](F.max_pool2d(second, 2)))], 1))
        x = F.interpolate(x, size=first.shape[2:], mode="bilinear", align_corners=False)
        return self.last(self.up[1](torch.cat([x, first], 1))).softmax(1)


class Enlarger(nn.Module):
    """Mirrored edges, instance norm and a pixel shuffle."""

    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(3, 8, 3, padding=1, padding_mode="reflect"),
            nn.InstanceNorm2d(8, affine=True),
            nn.PReLU(8),
            nn.Conv2d(8, 12, 3, padding=1),
            nn.PixelShuffle(2),
        )

    def forward(self, x):
        return (self.body(x) + F.interpolate(x, scale_factor=2)).clamp(0, 1)[:, :, 1:-1, 2:]


class NextBlock(nn.Module):
    """ConvNeXt's block, which moves its channels last and back."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 8, 2, 2)
        self.mix = nn.Conv2d(8, 8, 5, padding=2, groups=8)
        self.mlp = nn.Sequential(
            nn.LayerNorm(8, eps=1e-6), nn.Linear(8, 32), nn.GELU("tanh"), nn.Linear(32, 8)
        )
        self.gain = nn.Parameter(torch.randn(8))

    def forward(self, x):
        x = self.stem(x)
        x = x + (self.gain * self.mlp(self.mix(x).permute(0, 2, 3, 1))).permute(0, 3, 1, 2)
        centred = x - x.mean(1, keepdim=True)
        x = centred / torch.sqrt(centred.pow(2).mean(1, keepdim=True) + 1e-6)
        return F.normalize(x.amax((2, 3)), dim=-1)


class WaveNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Conv1d(1, 8, 1)
        self.gates = nn.ModuleList(nn.Conv1d(8, 16, 2, dilation=2**i) for i in range(4))
        self.mixes = nn.ModuleList(nn.Conv1d(8, 8, 1) for _ in range(4))
        self.last = nn.Conv1d(8, 1, 1)

    def forward(self, x):
        x = self.first(x)
        skips = 0
        for gate, mix in zip(self.gates, self.mixes, strict=True):
            a, b = gate(F.pad(x, (gate.dilation[0], 0))).chunk(2, 1)
            z = torch.tanh(a) * torch.sigmoid(b)
            skips = skips + z
            x = x + mix(z)
        return self.last(F.relu(skips))


class Codec(nn.Module):
    """Strides over time, Snake activations, and a bidirectional LSTM between them."""

    def __init__(self):
        super().__init__()
        self.encode = nn.utils.parametrizations.weight_norm(nn.Conv1d(1, 8, 8, stride=4, padding=2))
        self.alpha = nn.Parameter(torch.rand(1, 8, 1) + 0.5)
        self.lstm = nn.LSTM(8, 6, batch_first=True, bidirectional=True)
        self.decode = nn.ConvTranspose1d(12, 1, 16, stride=8, padding=4)

    def forward(self, x):
        x = self.encode(x.unsqueeze(1))
        x = F.max_pool1d(x + torch.sin(self.alpha * x) ** 2 / self.alpha, 2)
        return self.decode(self.lstm(x.transpose(1, 2))[0].transpose(1, 2)).squeeze(1)


class Forecaster(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(5, 12, num_layers=2, batch_first=True)
        self.head = nn.Linear(12, 2)

    def forward(self, x):
        return self.head(self.lstm(x)[0][:, -1])


class Sentiment(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(50, 8)
        self.gru = nn.GRU(8, 6, num_layers=2, bidirectional=True)
        self.head = nn.Linear(12, 1)

    def forward(self, tokens):
        _, last = self.gru(self.table(tokens))
        return torch.sigmoid(self.head(torch.cat([last[-2], last[-1]], dim=1)))


class Amplifier(nn.Module):
    """The caller carries the state from block to block."""

    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(1, 8, batch_first=True)
        self.head = nn.Linear(8, 1)

    def forward(self, x, h, c):
        y, (h, c) = self.lstm(x, (h, c))
        return self.head(y) + x, h, c


class Unrolled(nn.Module):
    """Cells in a Python loop."""

    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTMCell(4, 8)
        self.gru = nn.GRUCell(8, 6)
        self.head = nn.Linear(6, 3)

    def forward(self, x):
        state, hidden, outputs = None, None, []
        for frame in x.unbind(1):
            state = self.lstm(frame, state)
            hidden = self.gru(state[0], hidden)
            outputs.append(hidden)
        return self.head(torch.stack(outputs, 1))


class Encoder(nn.Module):
    """The tutorial's transformer, whose padding is the token 0."""

    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(50, 16)
        angles = torch.arange(64)[:, None] * torch.exp(torch.arange(0, 16, 2) * -math.log(1e4) / 16)
        self.register_buffer("waves", torch.stack([angles.sin(), angles.cos()], -1).flatten(1))
        layer = nn.TransformerEncoderLayer(16, 4, 32, batch_first=True)
        self.layers = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
        self.head = nn.Linear(16, 3)

    def forward(self, tokens):
        x = self.table(tokens) * 4 + self.waves[: tokens.size(1)]
        kept = (tokens != 0).unsqueeze(-1).float()
        x = self.layers(x, src_key_padding_mask=tokens == 0)
        return self.head((x * kept).sum(1) / kept.sum(1).clamp(min=1e-9))


class GptBlock(nn.Module):
    def __init__(self):
        super().__init__()
        self.norms = nn.ModuleList([nn.LayerNorm(16), nn.LayerNorm(16)])
        self.qkv = nn.Linear(16, 48)
        self.out = nn.Linear(16, 16)
        self.mlp = nn.Sequential(nn.Linear(16, 64), nn.GELU(), nn.Linear(64, 16))
        self.register_buffer("seen", torch.tril(torch.ones(32, 32)).view(1, 1, 32, 32))

    def forward(self, x):
        batch, frames, width = x.size()
        parts = self.qkv(self.norms[0](x)).split(width, dim=2)
        q, k, v = (part.view(batch, frames, 2, 8).transpose(1, 2) for part in parts)
        scores = (q @ k.transpose(-2, -1)) * (1 / math.sqrt(8))
        scores = scores.masked_fill(self.seen[:, :, :frames, :frames] == 0, float("-inf"))
        mixed = (F.softmax(scores, dim=-1) @ v).transpose(1, 2).reshape(batch, frames, width)
        x = x + self.out(mixed)
        return x + self.mlp(self.norms[1](x))


class Gpt(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(50, 16)
        self.positions = nn.Embedding(32, 16)
        self.blocks = nn.Sequential(GptBlock(), GptBlock(), GptBlock(), nn.LayerNorm(16))

    def forward(self, tokens):
        x = self.table(tokens) + self.positions(torch.arange(tokens.size(1)))
        return F.linear(self.blocks(x), self.table.weight)


class Llama(nn.Module):
    """Rotary positions, shared heads of keys and values, RMS norm and SwiGLU."""

    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(50, 16)
        self.gain = nn.Parameter(torch.randn(16))
        self.q, self.k, self.v = (nn.Linear(16, n, bias=False) for n in (32, 16, 16))
        self.out = nn.Linear(32, 16, bias=False)
        self.gate, self.up = nn.Linear(16, 24, bias=False), nn.Linear(16, 24, bias=False)
        self.down = nn.Linear(24, 16, bias=False)
        self.register_buffer("speeds", 10000 ** (-torch.arange(0, 8, 2) / 8))

    def forward(self, tokens):
        batch, frames = tokens.shape
        x = self.table(tokens)
        y = self.gain * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-5))
        q, k, v = (
            f(y).view(batch, frames, -1, 8).transpose(1, 2) for f in (self.q, self.k, self.v)
        )
        angles = (torch.arange(frames)[:, None] * self.speeds).repeat(1, 2)
        q, k = (
            t * angles.cos() + torch.cat([-t[..., 4:], t[..., :4]], -1) * angles.sin()
            for t in (q, k)
        )
        k, v = (t.repeat_interleave(2, dim=1) for t in (k, v))
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.down(F.silu(self.gate(x)) * self.up(x))


class VisionTransformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.patches = nn.Conv2d(3, 16, 4, 4)
        self.token = nn.Parameter(torch.randn(1, 1, 16))
        self.positions = nn.Parameter(torch.randn(1, 17, 16))
        layer = nn.TransformerEncoderLayer(
            16, 2, 32, activation="gelu", batch_first=True, norm_first=True
        )
        self.layers = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
        self.head = nn.Sequential(nn.LayerNorm(16), nn.Linear(16, 10))

    def forward(self, x):
        x = self.patches(x).flatten(2).transpose(1, 2)
        x = torch.cat([self.token.expand(x.size(0), -1, -1), x], 1) + self.positions
        return self.head(self.layers(x)[:, 0])


class Mixer(nn.Module):
    """Products across the patches, and a pooling whose query is learnt."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Linear(12, 8)
        self.across = nn.Linear(9, 9)
        self.query = nn.Parameter(torch.randn(1, 2, 8))
        self.pool = nn.MultiheadAttention(8, 2, batch_first=True)

    def forward(self, x):
        x = x.view(-1, 3, 3, 2, 3, 2).permute(0, 2, 4, 3, 5, 1).reshape(-1, 9, 12)
        x = self.embed(x)
        x = x + F.selu(self.across(x.transpose(1, 2))).transpose(1, 2)
        return self.pool(self.query.expand(x.size(0), -1, -1), x, x)[0].flatten(1)


@dataclass
class Sample:
    """A model, and for each input its shape, in which "batch" and "frames" are symbolic."""

    make: type
    shapes: dict
    tokens: dict = field(default_factory=dict)  # For an input of integers, its limit and type.

    def build(self):
        torch.manual_seed(1)
        model = self.make().eval()
        for name, tensor in model.state_dict().items():
            if "norm" in name.lower() and tensor.is_floating_point():
                tensor += torch.rand_like(tensor)
        return model

    def inputs(self, batch, frames):
        arrays = {}
        for name, shape in self.shapes.items():
            sizes = [{"batch": batch, "frames": frames}.get(size, size) for size in shape]
            limit, kind = self.tokens.get(name, (None, None))
            arrays[name] = torch.randint(limit, sizes, dtype=kind) if limit else torch.randn(sizes)
        return arrays

    def export(self, path, dynamo, opset=None):
        model, example = self.build(), self.inputs(2, 6)
        axes = {
            name: {axis: size for axis, size in enumerate(shape) if isinstance(size, str)}
            for name, shape in self.shapes.items()
        }
        options = {"dynamic_shapes": tuple(axes.values())} if dynamo else {"dynamic_axes": axes}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.onnx.export(
                model,
                tuple(example.values()),
                path,
                input_names=list(example),
                dynamo=dynamo,
                opset_version=opset,
                verbose=False,
                **options,
            )


TEXT = {"shapes": {"tokens": ("batch", "frames")}, "tokens": {"tokens": (50, torch.int64)}}
SAMPLES = {
    "policy": Sample(Policy, {"state": ("batch", 11), "goal": ("batch", 3)}),
    "duelling": Sample(Duelling, {"frames": (1, 20, 20, 4)}, {"frames": (256, torch.uint8)}),
    "tabular": Sample(
        Tabular,
        {"categories": ("batch", 2), "numbers": ("batch", 5)},
        {"categories": (7, torch.int64)},
    ),
    "classifier": Sample(Classifier, {"x": ("batch", 3, 24, 24)}),
    "u_net": Sample(UNet, {"x": ("batch", 1, 16, 12)}),
    "enlarger": Sample(Enlarger, {"x": (1, 3, 7, 9)}),
    "next_block": Sample(NextBlock, {"x": (2, 3, 12, 12)}),
    "wavenet": Sample(WaveNet, {"x": ("batch", 1, "frames")}),
    "codec": Sample(Codec, {"x": ("batch", 64)}),
    "forecaster": Sample(Forecaster, {"x": ("batch", 9, 5)}),
    "sentiment": Sample(Sentiment, {"tokens": ("frames", "batch")}, TEXT["tokens"]),
    "amplifier": Sample(Amplifier, {"x": (1, 16, 1), "h": (1, 1, 8), "c": (1, 1, 8)}),
    "unrolled": Sample(Unrolled, {"x": ("batch", 5, 4)}),
    "encoder": Sample(Encoder, **TEXT),
    "gpt": Sample(Gpt, **TEXT),
    "llama": Sample(Llama, **TEXT),
    "vision_transformer": Sample(VisionTransformer, {"x": ("batch", 3, 16, 16)}),
    "mixer": Sample(Mixer, {"x": ("batch", 3, 6, 6)}),
}
