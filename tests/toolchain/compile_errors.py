"""Checks that a wrong network gives a short error, whose first line says what is wrong."""

import re
import shutil

from support import BASE_FLAGS, COMPILER, ROOT, Checks, attempt, run, write

MOST_LINES = 25
MOST_CHARACTERS = 5000

MODEL = "model<sequential<{}>> net{{seed{{1}}}};"
TWO_HEADS = "input<4>, split<affine<2>, affine<3>>"
TRAINING = """
    trainer teacher{net, cross_entropy{}, sgd{}};
    teacher.epoch(matrix<float>(1, 4), std::vector<int>{0});"""

# The body of main, and a pattern for the first error.
MISTAKES = {
    "a width mismatch": (
        MODEL.format("input<4>, affine<30>, relu, input<31>, affine<2>"),
        r"layer<2>::expects_width<31>::but_is_given<30>",
    ),
    "a loss formula without its header": (
        MODEL.format("input<4>, affine<2>")
        + "trainer teacher{net, [](auto& pass) { return pass.output; }, sgd{}};",
        r"needs #include <nnet/losses.hpp>",
    ),
    "a slice beyond its input": (
        MODEL.format("input<4>, relu, slice_columns<2, 3>"),
        r"layer<1>::needs_columns<5>::but_is_given<4>",
    ),
    "a kernel larger than its image": (
        MODEL.format("image<8, 6, 1>, max_pool<2>, conv2d<4, 5>"),
        r"layer<1>::has_kernel<5, 5>::but_its_padded_image_is<4, 3>",
    ),
    "groups that do not divide the channels": (
        MODEL.format("image<8, 8, 6>, conv2d<8, 3, {.groups = 4}>"),
        r"layer<0>::has_channels<6>::which_do_not_divide_into_groups<4>",
    ),
    "heads that do not divide the width": (
        MODEL.format("input<10>, relu, causal_attention<4>"),
        r"layer<1>::has_heads<4>::which_do_not_divide_the_width<10>",
    ),
    "a mask of two columns": (
        MODEL.format("input<4>, masked<attention<2>, linear<2>>"),
        r"and a mask of one column",
    ),
    "a residual of another size": (
        MODEL.format("image<8, 8, 2>, residual<conv2d<2, 3>>"),
        r"layer<1>::expects_image<8, 8>::but_is_given<6, 6>",
    ),
    "a misspelt name": (
        MODEL.format('input<4>, remember<"skip">, relu, sum<identity, recall<"skips">>'),
        r"a recall names a value that no remember before it has kept",
    ),
    "a misspelt declaration": (
        "struct wide { std::size_t output_widht; void forward() {} };"
        + MODEL.format("input<4>, wide"),
        r"this layer declares `output_widht`, but the name is `output_width`",
    ),
    "gradients without parameters": (
        "struct gain { void forward() {} void weights() {} void parameter_gradients() {} };"
        + MODEL.format("input<4>, gain"),
        r"this layer has `parameter_gradients`, but declares no `parameters`",
    ),
    "no input": (
        MODEL.format("affine<3>, relu"),
        r"a network starts with nnet::input<width>",
    ),
    "no dynamic widths": (
        MODEL.format("input<4>, affine<dynamic>"),
        r"this network has dynamic widths: pass nnet::widths",
    ),
    "cross-entropy on logits": (
        MODEL.format("input<4>, affine<3>") + TRAINING,
        r"this network gives logits: end it with nnet::softmax",
    ),
    "inputs in double": (
        MODEL.format("input<4>, affine<3>")
        + "workspace work{net, max_rows{1}}; net.forward(matrix<double>(1, 4), work);",
        r"inputs are of the backend's scalar type",
    ),
    "a vector of doubles to train on": (
        MODEL.format("input<4>, affine<3>, softmax")
        + TRAINING.replace("matrix<float>(1, 4)", "std::vector<double>(4)"),
        r"inputs are of the backend's scalar type",
    ),
    "a layer after a split": (
        MODEL.format(TWO_HEADS + ", relu"),
        r"the heads of a split have no joint buffer",
    ),
    "one matrix from a split": (
        MODEL.format(TWO_HEADS)
        + "workspace work{net, max_rows{1}}; matrix_view<const float> y = net.forward({}, work);"
        + "return int(y.rows());",
        r"the heads of a split have no joint buffer",
    ),
    "one loss for two heads": (
        MODEL.format(TWO_HEADS) + "trainer teacher{net, squared_error{}, sgd{}};",
        r"give one loss for each head",
    ),
}


def size_of(output: str) -> tuple[int, int]:
    """Its lines, less quoted source, and its characters, less the checkout's path."""
    lines = [line for line in output.splitlines() if not re.match(r" *\d* \|", line)]
    return len(lines), len(output.replace(str(ROOT), ""))


compilers = [COMPILER]
if shutil.which("clang++-19") and "clang++-19" not in COMPILER[-1]:
    compilers.append(["clang++-19"])


def with_precompiled_header(number: int, compiler: list[str]) -> list[str]:
    """The command for a program, which then need not parse the headers."""
    header = write(
        f"all_{number}.hpp", "#include <nnet/images.hpp>\n#include <nnet/transformers.hpp>\n"
    )
    run(*compiler, *BASE_FLAGS, "-x", "c++-header", header, "-o", f"{header}.gch")
    return [*compiler, *BASE_FLAGS, "-include", str(header), "-fsyntax-only"]


commands = {each[-1]: with_precompiled_header(n, each) for n, each in enumerate(compilers)}

with Checks() as check:
    for mistake, (body, pattern) in MISTAKES.items():
        program = f"using namespace nnet;\nint main() {{\n{body}\n}}\n"
        for compiler, command in commands.items():
            outcome = attempt(*command, write("wrong.cpp", program))
            errors = re.findall(r"error: (.*)", outcome.output)
            lines, characters = size_of(outcome.output)
            case = f"{compiler}, {mistake}"
            check(
                len(errors) == 1 and re.search(pattern, errors[0]) is not None,
                f"{case}: one error, which names it",
                outcome.output,
            )
            check(
                lines <= MOST_LINES and characters <= MOST_CHARACTERS,
                f"{case}: short, with {lines} lines and {characters} characters",
                outcome.output,
            )
