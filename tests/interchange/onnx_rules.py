"""Checks each rewrite rule of the importer alone, and a near miss on which it must not act."""

import unittest

import numpy as np
from onnx_files import Importing, attempt, runtime, written

RANDOM = np.random.default_rng(1)
ROW, IMAGE, LINE = "float[N,6]", "float[N,4,3,5]", "float[N,4,T]"
FRAMES = "float[N,T,4]"


def reals(*shape: int) -> np.ndarray:
    return RANDOM.standard_normal(shape, np.float32)


class Rules(Importing):
    def check(self, body: str, expected: str, x: str = ROW, length: int = 9, **weights) -> None:
        """It agrees with ONNX Runtime, and its type has `expected`, or lacks it after a !."""
        for name, value in weights.items():
            is_real = isinstance(value, float)
            weights[name] = np.asarray(value, np.float32 if is_real else None)
        with self.subTest(body, expected=expected):
            path = written(f"({x} x) => (y) {{ {body} }}", **weights)
            shape = [{"N": 3, "T": length}.get(n, n) for n in runtime(path).get_inputs()[0].shape]
            self.agrees(path, {"x": 3 * reals(*shape)})
            found = self.type_of(path)
            self.assertEqual(expected.lstrip("!") in found, expected[0] != "!", found)

    def test_gelu_in_any_order(self) -> None:
        erf = "a = Div(x, root) b = Erf(a) c = Add(b, one) "
        numbers = {"root": 2**0.5, "one": 1.0, "half": 0.5}
        self.check(erf + "d = Mul(x, c) y = Mul(d, half)", "6>,gelu>", **numbers)
        self.check(erf + "d = Mul(half, x) y = Mul(c, d)", "6>,gelu>", **numbers)
        self.check(erf + "d = Mul(x, c) y = Mul(d, half)", "!gelu", **numbers | {"root": 1.414})
        tanh = "a = Pow(x, three) b = Mul(a, cubic) c = Add(x, b) d = Mul(c, steep) e = Tanh(d) "
        numbers |= {"three": 3.0, "cubic": 0.044715, "steep": (2 / np.pi) ** 0.5}
        self.check(
            tanh + "f = Add(e, one) g = Mul(x, half) y = Mul(g, f)", "6>,gelu_tanh>", **numbers
        )

    def test_other_activations(self) -> None:
        self.check("a = Sigmoid(x) y = Mul(a, x)", "6>,silu>")
        self.check("a = Softplus(x) b = Tanh(a) y = Mul(x, b)", "6>,mish>")
        bounds = {"low": 0.0, "high": 6.0, "three": 3.0}
        self.check("y = Clip(x, low, high)", "6>,relu6>", **bounds)
        self.check(
            "a = Add(x, three) b = Clip(a, low, high) c = Mul(x, b) y = Div(c, high)",
            "6>,hard_swish>",
            **bounds,
        )
        self.check("y = Max(x, low)", "at_least<1e-12>", low=1e-12)
        self.check("y = Clip(x, low, high)", "at_most<1e+20>", low=0.0, high=1e20)

    def test_powers_and_factors(self) -> None:
        self.check("a = Exp(x) y = Pow(a, p)", "exp,math::sqrt,math::reciprocal>", p=-0.5)
        self.check("a = Mul(x, p) y = Div(a, q)", "6>,math::times<1.5>>", p=3.0, q=2.0)

    def test_layer_and_rms_norm(self) -> None:
        scaled = (
            "s = Mul(c, c) v = ReduceMean<axes=[-1]>(s) w = Add(v, eps) d = Sqrt(w) n = Div(c, d) "
        )
        centred = "m = ReduceMean<axes=[-1]>(x) c = Sub(x, m) "
        weights = {"eps": 1e-3, "gain": reals(6), "bias": reals(6)}
        self.check(
            centred + scaled + "g = Mul(n, gain) y = Add(g, bias)", "6>,layer_norm>", **weights
        )
        self.check(
            centred + scaled + "y = Identity(n)", "6>,without_weights<layer_norm>>", **weights
        )
        self.check("c = Identity(x) " + scaled + "y = Mul(gain, n)", "6>,rms_norm>", **weights)
        after_root = (
            "s = Mul(c, c) v = ReduceMean<axes=[-1]>(s) d = Sqrt(v) w = Add(d, eps) y = Div(c, w)"
        )
        self.check(centred + after_root, "!norm", **weights)

    def test_group_and_instance_norm(self) -> None:
        groups = "s = Shape(x) a = Reshape(x, to) b = InstanceNormalization(a, one, zero) "
        groups += "c = Reshape(b, s) "
        weights = {"to": [0, 2, -1], "one": np.ones(2, "f"), "zero": np.zeros(2, "f")}
        self.check(
            groups + "y = Mul(c, gain)", "4>,group_norm<2>>", IMAGE, gain=reals(4, 1, 1), **weights
        )
        self.check(
            "y = InstanceNormalization(x, g, b)", "4>,instance_norm>", IMAGE, g=reals(4), b=reals(4)
        )

    def test_biases(self) -> None:
        for width in (1, 2):
            self.check(
                "a = MatMul(x, w) y = Add(b, a)",
                f"6>,affine<{width}>>",
                w=reals(6, width),
                b=reals(width),
            )
        self.check(
            "a = Conv(x, w) y = Add(a, b)",
            "conv2d<2,1>>",
            IMAGE,
            w=reals(2, 4, 1, 1),
            b=reals(2, 1, 1),
        )
        self.check(
            "a = MatMul(x, w) c = Add(a, b) y = Mul(a, c)", "linear<2>", w=reals(6, 2), b=reals(2)
        )

    def test_padded_convolutions(self) -> None:
        weights = {"w": reals(2, 4, 3, 3), "pads": [0, 0, 1, 0, 0, 0, 2, 1]}
        self.check(
            "a = Pad(x, pads) y = Conv(a, w)",
            "4>,conv2d<2,3,conv2d_options{.padding={{1,2},{0,1}}",
            IMAGE,
            **weights,
        )
        self.check(
            'a = Pad<mode="edge">(x, pads) y = Conv(a, w)',
            "4>,pad<1,2,0,1,pad_mode::replicate>,conv",
            IMAGE,
            **weights,
        )
        causal = "a = Conv<pads=[4,4], dilations=[2]>(x, w) y = Slice(a, first, end, axis)"
        ends = {"first": [0], "end": [-4], "axis": [2]}
        self.check(causal, "4>,padded_splice<-4,-2,0>,linear<2>>", LINE, w=reals(2, 4, 3), **ends)
        self.check(
            "y = Conv<pads=[1,1], group=2>(x, w)", "block_affine<6,2>", LINE, w=reals(6, 2, 3)
        )

    def test_transposes_cancel(self) -> None:
        body = "a = Transpose<perm=[0,2,3,1]>(x) b = MatMul(a, w) y = Transpose<perm=[0,3,1,2]>(b)"
        self.check(body, "sequential<image<3,5,4>,linear<2>>", IMAGE, w=reals(4, 2))
        self.check("y = Conv(x, w)", "image<3,5,4>", IMAGE, w=reals(2, 4, 1, 1))
        self.check(
            "a = Transpose<perm=[0,3,1,2]>(x) y = Conv(a, w)",
            "sequential<image<4,3,5>,conv",
            IMAGE,
            w=reals(2, 5, 1, 1),
        )

    def test_flatten_and_unflatten(self) -> None:
        body = "a = Conv(x, k) b = Flatten(a) c = MatMul(b, w) d = Reshape(c, to) y = Conv(d, k)"
        self.check(
            body,
            ",flatten,linear<24>,unflatten<2,3>,",
            IMAGE,
            k=reals(4, 4, 1, 1),
            w=reals(60, 24),
            to=[-1, 4, 2, 3],
        )

    def test_slices_and_joins_cancel(self) -> None:
        self.check("a, b = Split<axis=1>(x) c = Concat<axis=1>(a, b) y = Tanh(c)", "6>,tanh>")
        self.check(
            "a = Tanh(x) c = Concat<axis=1>(x, a) d, e = Split<axis=1>(c) y = Relu(e)",
            "6>,tanh,relu>",
        )
        self.check(
            "a = Tanh(x) b = Concat<axis=1>(x, a) y = Concat<axis=1>(b, x)",
            "concat<sequential<>,tanh,sequential<>>",
        )

    def test_pooling_over_time(self) -> None:
        total = (
            "s = Shape(x) t = Gather(s, one) n = Cast<to=1>(t) a = ReduceSum(x, axes) y = Div(a, n)"
        )
        self.check(total, "4>,mean_over_time>", FRAMES, one=1, axes=[1])
        self.check("y = Gather<axis=1>(x, last)", "4>,last_frame>", FRAMES, last=-1)

    def test_positions(self) -> None:
        body = "s = Shape<start=1, end=2>(x) p = Slice(table, zero, s) y = Add(x, p)"
        self.check(body, "4>,learnt_positions<40>>", FRAMES, 40, table=reals(40, 4), zero=[0])
        angles = np.arange(40)[:, None] * 500 ** -np.array([0, 0.5])
        waves = np.stack([np.sin(angles), np.cos(angles)], -1).reshape(40, 4).astype("f")
        self.check(body, "4>,sinusoidal_positions<500>>", FRAMES, 40, table=waves, zero=[0])

    def attention(self, masking: str, expected: str, length: int = 9, **more) -> None:
        body = """q = MatMul(x, wq) k = MatMul(x, wk) v = MatMul(x, wv)
            kt = Transpose<perm=[0,2,1]>(k)
            shape = Shape(x) frames = Gather(shape, one) keys = Range(zero, frames, one)
            queries = Unsqueeze(keys, last) age = Sub(queries, keys) s = MatMul(q, kt) """
        body += masking + " p = Softmax(m) mixed = MatMul(p, v) y = MatMul(mixed, wo)"
        weights = {name: reals(4, 4) / 4 for name in ("wq", "wk", "wv", "wo")}
        self.check(
            body,
            expected,
            FRAMES,
            length,
            zero=0,
            one=1,
            last=[1],
            never=-np.inf,
            **weights,
            **more,
        )

    def test_attention_with_bands(self) -> None:
        self.attention(
            "m = Mul(s, scale)", "4>,attention<1,attention_options{.bias=false}>>", scale=0.3
        )
        self.attention("later = Less(age, zero) m = Where(later, never, s)", "{.causal=true,.bias")
        window = "far = Abs(age) near = Less(far, reach) m = Where(near, s, never)"
        self.attention(window, "{.window=30,", 50, reach=30)

    def test_a_bias_that_hides_nothing_is_kept(self) -> None:
        body = "t = Transpose<perm=[0,2,1]>(x) s = MatMul(x, t) m = Add(s, bias) "
        body += "p = Softmax(m) y = MatMul(p, x)"
        self.check(body, "batched_product", "float[N,5,4]", bias=reals(5, 5))
        self.check(body, "cross=true", "float[N,5,4]", bias=np.triu(np.full((5, 5), -1e9, "f"), 1))

    def test_an_input_is_a_mask_only_where_it_hides_keys(self) -> None:
        x = reals(2, 1, 5, 4)
        inputs = "(float[2,1,5,4] x, float[5,5] bias) => (y)"
        path = written(inputs + " { y = Attention(x, x, x, bias) }", opset=23)
        self.agrees(path, {"x": x, "bias": reals(5, 5)})

        body = """t = Transpose<perm=[0,2,1]>(x) s = MatMul(x, t) u = Unsqueeze(kept, axis)
            a = Sub(one, u) b = Mul(a, far) m = Add(s, b) p = Softmax(m) y = MatMul(p, x)"""
        for far, kept, is_mask in ((-1e4, np.tri(2, 5, 2, "f"), True), (-2, reals(2, 5), False)):
            numbers = {"axis": [1], "one": np.float32(1), "far": np.float32(far)}
            path = written(f"(float[2,5,4] x, float[2,5] kept) => (y) {{ {body} }}", **numbers)
            self.agrees(path, {"x": x[:, 0], "kept": kept})
            self.assertEqual("masked=true" in self.type_of(path), is_mask)

    def test_a_frame_that_sees_no_key(self) -> None:
        body = """t = Transpose<perm=[0,2,1]>(x) s = MatMul(x, t) padded = Equal(ids, pad)
            u = Unsqueeze(padded, axis) a = Where(u, far, band) m = Add(s, a)
            p = Softmax(m) y = MatMul(p, x)"""
        near = abs(np.arange(5) - np.arange(5)[:, None]) < 2
        # For each band: tokens that leave every frame a key, and ones that leave frame 0 none.
        bands = (
            (np.ones((5, 5), bool), [7, 7, 7, 7, 3], [7, 7, 7, 7, 7]),
            (np.tri(5, dtype=bool), [3, 7, 7, 7, 7], [7, 3, 3, 3, 3]),
            (near, [7, 3, 7, 7, 3], [7, 7, 3, 3, 3]),
        )
        for band, sighted, blind in bands:
            numbers = {"axis": [1], "pad": 7, "far": np.float32(-1e30)}
            numbers["band"] = np.where(band, 0, -1e30).astype("f")
            graph = f"(float[N,5,4] x, int64[N,5] ids) => (y) {{ {body} }}"
            path = written(graph, **numbers)
            self.assertIn("masked=true", self.type_of(path))
            fused, plain = "fused.safetensors", "plain.safetensors"
            self.nnet("convert", path, fused)
            self.nnet("convert", path, plain, "--plain-attention")
            arrays = {"x": reals(2, 5, 4), "ids": np.array([sighted, sighted])}
            self.agrees(fused, arrays, runtime(path).run(None, arrays))
            arrays["ids"][1] = blind
            self.agrees(path, arrays)
            self.agrees(plain, arrays, runtime(path).run(None, arrays))
            found, notes = attempt(fused, arrays, 1)
            self.assertIsNone(found)
            self.assertIn('"ids" leaves frame 0 of example 1 no key', notes)

    def test_a_bound_beyond_the_first_lengths_is_seen(self) -> None:
        path = written(
            f"({FRAMES} x) => (y) {{ a = Slice(x, first, end, axis) y = Tanh(a) }}",
            first=[0],
            end=[100],
            axis=[1],
        )
        self.assertIn('"N", "T" are symbolic', self.refusal("codegen", path))
        self.agrees(path, {"x": reals(2, 120, 4)})

    def test_what_has_no_layer_is_plain_arithmetic(self) -> None:
        volume = "float[N,4,3,5,4]"
        body = "y = Conv<group=2, pads=[1,0,1,0,1,1], strides=[1,2,1]>(x, w, b)"
        self.check(body, "!conv", volume, w=reals(6, 2, 2, 3, 2), b=reals(6))
        window = "kernel_shape=[2,2,3], strides=[2,2,2], pads=[1,0,1,0,0,1], ceil_mode=1"
        self.check(f"y = AveragePool<{window}>(x)", "!pool", volume)
        self.check(
            "y = STFT(x, step, window)", "linear<10>", "float[N,40,1]", step=3, window=reals(8)
        )
        self.check("y = Atan(x)", "choose")
        self.check("y = Mod<fmod=1>(x, period)", "floor", period=-0.75)
        self.check("v, i = TopK(x, k) c = Cast<to=1>(i) y = Add(v, c)", "argmax", k=[3])

    def test_examples_that_are_mixed_make_one_example(self) -> None:
        self.check("m = ReduceMean(x) y = Sub(x, m)", "image<1,6,3>", "float[3,6]")


if __name__ == "__main__":
    unittest.main()
