"""Checks that `nnet codegen` prints types that their files load into: `codegen.py NNET -- CXX`."""

import os
import re
import sys
from pathlib import Path

from sealing import sealed
from support import BASE_FLAGS, COMPILER, ROOT, SCRATCH, Checks, attempt, run, write

NNET = Path(sys.argv[1]).resolve()
INFO = NNET.parent / "kaldi/nnet-info"
KALDI = sorted(ROOT.glob("tests/kaldi/cases/component-*/model.txt"))
CSLM = [
    ROOT / "tests/io/cslm/cases" / case / "model.mach" for case in ("ngram_aux", "split_shared")
]

# Every built-in layer and combinator, as codegen spells it.
ALL_LAYERS = """nnet::sequential<nnet::input<5>,
    nnet::parallel<nnet::sequential<nnet::input<2>, nnet::embedding<9, 2>>, nnet::input<3>>,
    nnet::shared<4, nnet::affine<7>>, nnet::residual<nnet::shared<4, nnet::affine<7>>, nnet::gelu>,
    nnet::average<
        nnet::parallel<nnet::sequential<nnet::input<3>, nnet::linear<4>>, nnet::input<4>>>,
    nnet::average<nnet::silu, nnet::identity>, nnet::concat<nnet::sequential<>, nnet::relu>,
    nnet::leaky_relu<0.125>, nnet::dropout<0.1>, nnet::dropout<0.25, nnet::scaling::at_evaluation>,
    nnet::layer_norm, nnet::splice<-2, 0, 1>, nnet::padded_splice<-1>, nnet::lstm<3>,
    nnet::lstm<3, 2>, nnet::lstm<3, 0, nnet::peepholes::yes>, nnet::reversed<nnet::gru<2>>,
    nnet::rnn<4, nnet::relu>, nnet::rnn<4, nnet::sigmoid>, nnet::rms_norm, nnet::prelu, nnet::elu,
    nnet::relu6, nnet::hard_sigmoid, nnet::hard_swish, nnet::gelu_tanh, nnet::mish,
    nnet::remember<"skip">, nnet::product<nnet::tanh, nnet::sigmoid>, nnet::slice_columns<0, 4>,
    nnet::sum<nnet::sequential<>, nnet::recall<"skip">>,
    nnet::standardise, nnet::hash_grid<4, nnet::grid_options{.levels = 2, .features = 1,
        .entries = 64, .cells = 1, .growth = 2.5, .smooth = true}>, nnet::frequency_encoding<1>,
    nnet::sine<2.5>, nnet::unstandardise, nnet::sum<nnet::free_parameter<4>, nnet::identity>,
    nnet::learnt_positions<6>, nnet::sinusoidal_positions<100>, nnet::attention<2>,
    nnet::concat<nnet::sequential<>, nnet::recall<"skip">, nnet::linear<1>>,
    nnet::attention<4, nnet::attention_options{.causal = true, .window = 3, .key_value_heads = 2,
        .head_width = 6, .rotary = 50, .bias = false, .dropout = 0.1, .cross = true,
        .masked = true}>,
    nnet::split<nnet::log_softmax,
        nnet::concat<nnet::mean_over_time, nnet::max_over_time, nnet::first_frame,
            nnet::last_frame>,
        nnet::split<nnet::block_softmax<1, 3>, nnet::class_softmax<2, 3>>>>"""

IMAGE_LAYERS = """nnet::sequential<nnet::image<9, 8, 4>,
    nnet::conv2d<4, nnet::sides{3, 2},
        nnet::conv2d_options{.stride = {1, 2}, .padding = {{0, 1}, nnet::same}, .groups = 2}>,
    nnet::conv1d<4, 2,
        nnet::conv1d_options{.padding = {1, 0}, .dilation = 2, .groups = nnet::depthwise}>,
    nnet::transposed_conv2d<2, 3,
        nnet::conv2d_options{.stride = 2, .padding = 1, .output_padding = 1, .bias = false}>,
    nnet::transposed_conv1d<2, 2>, nnet::batch_norm, nnet::without_weights<nnet::group_norm<2>>,
    nnet::max_pool<2>,
    nnet::average_pool<3, nnet::pool_options{.stride = 1, .padding = 1, .counts_padding = false}>,
    nnet::upsample<nnet::sides{2, 1}, nnet::interpolation::bilinear>,
    nnet::adaptive_average_pool<2, 3>,
    nnet::resize<5, 4, nnet::interpolation::nearest>, nnet::instance_norm, nnet::scalar_prelu,
    nnet::reshape<4, 5, 2>, nnet::pad<0, 1, 2, 0, nnet::pad_mode::reflect>, nnet::crop<0, 1, 5, 4>,
    nnet::flatten, nnet::unflatten<2, 2>, nnet::global_max_pool, nnet::global_average_pool>"""

MATH_LAYERS = """nnet::sequential<nnet::input<6>,
    nnet::math::exp, nnet::math::log, nnet::math::sqrt, nnet::math::abs, nnet::math::square,
    nnet::math::reciprocal, nnet::math::sin, nnet::math::cos, nnet::math::erf, nnet::math::softplus,
    nnet::math::sign, nnet::math::floor, nnet::math::times<0.5>, nnet::math::plus<-1>,
    nnet::math::power<3>, nnet::math::at_least<0>, nnet::math::at_most<1e+30>,
    nnet::math::greater<1>, nnet::math::less<2>, nnet::math::equal<0>, nnet::gain, nnet::shift,
    nnet::as_strided<0, 2, 0, 6, 1>, nnet::batched_product<1, 3, 2, 3>, nnet::choose,
    nnet::take<2, 1, 0>, nnet::argmax<2>, nnet::sum_over_time>"""

# Every layer that only nnet2's files bring.
NNET2_CONFIG = """SpliceComponent input-dim=5 context=-1:0:2 const-component-dim=2
BlockAffineComponent input-dim=11 output-dim=44 num-blocks=11
PnormComponent input-dim=44 output-dim=22 p=1.5
MaxoutComponent input-dim=22 output-dim=11
SoftHingeComponent dim=11
PowerComponent dim=11 power=0.3
ScaleComponent dim=11 scale=-1e-05
SpliceMaxComponent dim=11 context=-2:0
NormalizeComponent dim=11
DropoutComponent dim=11 dropout-proportion=0.2 dropout-scale=0.5
AdditiveNoiseComponent dim=11
PermuteComponent dim=11
SumGroupComponent sizes=4:7
"""


def build_and_run(name: str, code: str) -> str:
    run(*COMPILER, *BASE_FLAGS, write(f"{name}.cpp", code), "-o", name)
    return run(SCRATCH / name).output


def loader(number: int, path: Path, *flags: str) -> tuple[list[str], str]:
    """The includes of a file's code, and a statement that loads it as the code says."""
    lines = run(NNET, "codegen", path, *flags).output.splitlines()
    call = next(line for line in lines if line.startswith("// auto")).removeprefix("// ")
    body = "\n".join(line for line in lines if not line.startswith("#"))
    return (
        [line for line in lines if line.startswith("#")],
        f'{{ {body}\nconst char* path = "{path}"; {call} std::cout << {number} << " "; }}',
    )


with Checks() as check:
    build_and_run(
        "writer",
        "#include <nnet/io/safetensors.hpp>\n#include <nnet/images.hpp>\n"
        "#include <nnet/encodings.hpp>\n#include <nnet/tables.hpp>\n"
        "#include <nnet/layer/mish.hpp>\n#include <nnet/transformers.hpp>\n"
        "#include <nnet/math.hpp>\n"
        f'int main() {{ nnet::save(nnet::model<{ALL_LAYERS}>{{nnet::seed{{1}}}}, "all");'
        f'nnet::save(nnet::model<{MATH_LAYERS}>{{nnet::seed{{1}}}}, "math");'
        f'nnet::save(nnet::model<{IMAGE_LAYERS}>{{nnet::seed{{1}}}}, "images"); }}',
    )
    for name, written in {"all": ALL_LAYERS, "images": IMAGE_LAYERS, "math": MATH_LAYERS}.items():
        code = "".join(run(NNET, "codegen", name).output.split())
        check("".join(written.split()) + ";" in code, f"{name}: the type comes back", code)

    # One model with every Kaldi component keeps the compiler's work small.
    models = [path.read_text().strip() for path in KALDI]
    widths = [
        re.findall(r"^(?:in|out)put-dim (\d+)", run(INFO, path).output, re.MULTILINE)
        for path in KALDI
    ]
    inputs, outputs = (sum(int(pair[side]) for pair in widths) for side in (0, 1))
    nested = "".join(f"<NestedNnet> {i + 1}\n{text}\n" for i, text in enumerate(models))
    everything = write(
        "everything.nnet",
        f"<Nnet>\n<ParallelComponent> {outputs} {inputs}\n<NestedNnetCount> {len(models)}\n"
        f"{nested}</ParallelComponent>\n<!EndOfComponent>\n</Nnet>\n",
    )
    run(INFO.with_name("nnet-init"), write("config", NNET2_CONFIG), "raw")
    files = [[everything], *([path] for path in CSLM), [SCRATCH / "raw", "--windowed"]]
    includes, loads = zip(*(loader(n, *words) for n, words in enumerate(files)), strict=True)
    program = "\n".join(
        [*sorted({line for lines in includes for line in lines}), "#include <iostream>"]
    )
    output = build_and_run("reader", f"{program}\nint main() {{ {' '.join(loads)} }}")
    check(
        output.split() == [str(n) for n in range(len(files))],
        "each file loads into its type",
        output,
    )

    odd = sealed(
        SCRATCH / "odd", {"input": 2, "seed": 0, "layers": [{"name": "x*/;\n#evil", "output": 2}]}
    )
    code = run(NNET, "codegen", odd).output
    check("x_evil /* 2 outputs */" in code, "an unknown name stays one identifier", code)

    os.mkfifo(SCRATCH / "pipe")
    tanh = {"name": "tanh", "output": 2}
    leaky = {"name": "leaky_relu", "output": 2, "settings": {"slope": "inf"}}
    for path, words in {
        sealed(
            SCRATCH / "open", {"input": 2, "seed": 0, "layers": [tanh], "structure": "(.;"}
        ): "do not nest",
        sealed(
            SCRATCH / "deep",
            {"input": 2, "seed": 0, "layers": [tanh], "structure": "(" * 9999 + "."},
        ): "too deep",
        sealed(SCRATCH / "endless", {"input": 2, "seed": 0, "layers": [leaky]}): "finite",
        write("empty", ""): "empty",
        SCRATCH / "missing": "cannot open it",
        SCRATCH / "pipe": "is a pipe",
    }.items():
        outcome = attempt(NNET, "codegen", path)
        named = words in outcome.output and path.name in outcome.output
        check(outcome.status == 1 and named, f"{path.name} is refused", outcome.output)
