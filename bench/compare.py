"""Times nnet and its peers in turns on the same cores, and prints them side by side."""

import argparse
import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import repeat
from pathlib import Path
from statistics import median

import kaldi
import pretrained
from chart import chart
from turns import MIN_ROUNDS, Peer, comparison, output_of, print_row
from workloads import CLASSIFIERS, CONVOLUTIONAL, FIELDS, TRANSFORMERS, WITH_ADAMW, WORKLOADS

HERE = Path(__file__).parent
PEERS = {
    "JAX": ["peer_jax.py"],
    "PyTorch eager": ["peer_torch.py"],
    "torch.compile": ["peer_torch.py", "--compile"],
}
RUNTIMES = ["ncnn", "onnxruntime", "openvino"]
COLUMNS = ["nnet", *PEERS, "speed-up", "by round", "FMA peak", "nnet's share"]
# OpenMP workers spin for up to 0.2 s after their last job, which would tax the next turn.
SETTLE_SECONDS = 0.25
CORES = sorted(os.sched_getaffinity(0))


def processor() -> str:
    fields = dict(line.partition(":")[::2] for line in output_of("env", "LC_ALL=C", "lscpu"))
    keys = ("Model name", "CPU family", "Model")
    return ", ".join(f"{key.lower()} {fields[key].strip()}" for key in keys if key in fields)


def use_cores(count: int) -> None:
    """Every process that is timed from now on inherits the pinning and the thread count."""
    os.sched_setaffinity(0, CORES[:count])
    for library in ("OMP", "MKL", "OPENBLAS"):
        os.environ[f"{library}_NUM_THREADS"] = str(count)


@dataclass
class Race:
    """One way to train, with peers of its own, so that each keeps its compiled step."""

    peers: list[Peer]
    precision: str = "fp32"
    optimiser: str = "sgd"
    ours: list[float] = field(default_factory=list)
    theirs: list[list[float]] = field(default_factory=lambda: [[] for _ in PEERS])

    def run_round(self, step: Path, workload: str, threads: int) -> None:
        self.ours.append(
            float(output_of(step, workload, threads, self.precision, self.optimiser)[-1])
        )
        name = f"{workload} {self.precision} {self.optimiser}"
        for peer, times in zip(self.peers, self.theirs, strict=True):
            times.append(peer.take_turn(name, SETTLE_SECONDS if threads > 1 else 0))


def share_of_peak(
    workload: str, times: list[float], peaks: list[float], threads: int = 1
) -> list[str]:
    gigaflops = {**WORKLOADS, **WITH_ADAMW}[workload].flops / median(times) / 1e3
    return [f"{max(peaks):.0f}", f"{gigaflops / (max(peaks) * threads):.0%}"]


def compare_steps(
    options: argparse.Namespace,
    precisions: tuple[str, ...] = ("fp32",),
    optimiser: str = "sgd",
    threads: int = 1,
    awkward: bool = False,
    workloads: Iterable[str] = (),
) -> dict[str, dict[str, float]]:
    """Gives the speed-ups. That of a later precision is over the peers in the earlier ones too."""
    use_cores(threads)
    speed_ups: dict[str, dict[str, float]] = {}
    with ExitStack() as stack:
        peers = [[Peer(*peer, options.python, stack) for peer in PEERS.items()] for _ in precisions]
        print(", ".join(f"{peer.name} {peer.version}" for peer in peers[0]))
        print_row("workload", COLUMNS, COLUMNS)
        for workload in workloads or (
            name for name in options.workloads if name.endswith("-awkward") == awkward
        ):
            races = [
                Race(own, kind, optimiser) for own, kind in zip(peers, precisions, strict=True)
            ]
            peaks = []
            for _ in range(options.rounds):
                peaks.append(float(output_of(options.build / "bench/peak")[-1]))
                for race in races:
                    race.run_round(options.build / "bench/step", workload, threads)
            best = races[0].theirs
            for race in races:
                best = [min(pair, key=median) for pair in zip(best, race.theirs, strict=True)]
                cells = comparison(race.ours, best) + share_of_peak(
                    workload, race.ours, peaks, threads
                )
                print_row(f"{workload} {race.precision}", cells, COLUMNS)
                ratio = min(map(median, best)) / median(race.ours)
                speed_ups.setdefault(workload, {})[race.precision] = ratio
    return speed_ups


def steps(options: argparse.Namespace) -> None:
    """SGD on one thread. In a bf16 row, each peer has the faster of its two precisions."""
    speed_ups = compare_steps(options, ("fp32", "bf16"))
    if options.rounds >= MIN_ROUNDS and options.workloads == list(WORKLOADS):
        (HERE.parent / "docs/speed.svg").write_text(chart(speed_ups, processor()))
        print("The chart is in docs/speed.svg.")


def awkward(options: argparse.Namespace) -> None:
    """SGD on one thread, at awkward sizes."""
    compare_steps(options, awkward=True)


def adam(options: argparse.Namespace) -> None:
    """Adam on one thread."""
    compare_steps(options, optimiser="adam")


def threads(options: argparse.Namespace) -> None:
    """SGD on several threads."""
    compare_steps(options, threads=options.threads)


def images(options: argparse.Namespace) -> None:
    """AdamW on a convolutional network, on one thread and then on several."""
    for count in sorted({1, options.threads}):
        compare_steps(options, optimiser="adamw", threads=count, workloads=CONVOLUTIONAL)


def gpt(options: argparse.Namespace) -> None:
    """AdamW on a small transformer, on one thread and then on several."""
    for count in sorted({1, options.threads}):
        compare_steps(options, optimiser="adamw", threads=count, workloads=TRANSFORMERS)


def fields(options: argparse.Namespace) -> None:
    """AdamW on a hash grid and on Poisson's equation, on one thread and then on several."""
    for count in sorted({1, options.threads}):
        compare_steps(options, optimiser="adamw", threads=count, workloads=FIELDS)


def minilm(options: argparse.Namespace) -> None:
    """A frozen all-MiniLM-L6-v2 on one text of 128 tokens, and one thread."""
    use_cores(1)
    pretrained.compare_minilm(options)


def decode(options: argparse.Namespace) -> None:
    """A frozen SmolLM2-135M on one thread, in tokens a second."""
    use_cores(1)
    pretrained.compare_decoding(options)


def classifiers(options: argparse.Namespace) -> None:
    """A frozen model on one picture and one thread, with its logits' distance from PyTorch's."""
    use_cores(1)
    folder = options.build.resolve() / "bench/classifiers"
    output_of(options.python, HERE / "peer_classify.py", folder)
    columns = ["nnet", *RUNTIMES, "speed-up", "by round", "error"]
    with ExitStack() as stack:
        peers = [
            Peer(name, ["peer_classify.py", str(folder), name], options.python, stack)
            for name in RUNTIMES
        ]
        print(", ".join(f"{peer.name} {peer.version}" for peer in peers))
        print_row("workload", columns, columns)
        for workload in CLASSIFIERS:
            ours, theirs = [], []
            for _ in range(options.rounds):
                logits, time = output_of(
                    options.build / "bench/classify", workload, folder / f"{workload}.safetensors"
                )
                ours.append(float(time))
                theirs.append([peer.take_turn(workload) for peer in peers])
            pairs = zip(
                logits.split(), (folder / f"{workload}.logits").read_text().split(), strict=True
            )
            error = max(abs(float(found) - float(expected)) for found, expected in pairs)
            by_peer = [list(times) for times in zip(*theirs, strict=True)]
            print_row(workload, [*comparison(ours, by_peer), f"{error:.1e}"], columns)


def cores(options: argparse.Namespace) -> None:
    """nnet on several threads, and as so many unrelated processes, over one thread."""
    use_cores(options.threads)

    def time_step(workload: str, threads: int) -> float:
        return float(output_of(options.build / "bench/step", workload, threads, "fp32")[-1])

    columns = ["one thread", "speed-up", "by round".rjust(14), "processes"]
    print_row("workload", columns, columns)
    for workload in options.workloads:
        alone, shared, apart = [], [], []
        for _ in range(options.rounds):
            alone.append(time_step(workload, 1))
            shared.append(alone[-1] / time_step(workload, options.threads))
            with ThreadPoolExecutor(options.threads) as pool:
                times = pool.map(time_step, [workload] * options.threads, repeat(1))
                apart.append(sum(alone[-1] / time for time in times))
        ratios = [f"{median(shared):.2f}x", f"{min(shared):.2f} to {max(shared):.2f}"]
        print_row(workload, [f"{median(alone):,.0f}", *ratios, f"{median(apart):.2f}x"], columns)


def avx2(options: argparse.Namespace) -> None:
    """SGD on one thread, built for AVX2 only."""
    use_cores(1)
    if not (options.build / "bench/step_avx2").exists():
        print("Skipped: this is no x86-64 processor.")
        return
    columns = [COLUMNS[0], *COLUMNS[-2:]]
    print_row("workload", columns, columns)
    for workload in (name for name in options.workloads if not name.endswith("-awkward")):
        peaks, times = [], []
        for _ in range(options.rounds):
            peaks.append(float(output_of(options.build / "bench/peak_avx2")[-1]))
            times.append(
                float(output_of(options.build / "bench/step_avx2", workload, 1, "fp32")[-1])
            )
        print_row(
            workload, [f"{median(times):,.0f}", *share_of_peak(workload, times, peaks)], columns
        )


def latency(options: argparse.Namespace) -> None:
    """One call on one row, and one sample of a sound, in nanoseconds."""
    use_cores(1)
    # By workload and runner, for each round. Of a peer's forms, the fastest counts.
    calls: dict[str, dict[str, list[list[float]]]] = defaultdict(lambda: defaultdict(list))
    sounds: dict[str, dict[str, list[list[float]]]] = defaultdict(lambda: defaultdict(list))
    for _ in range(options.rounds):
        best: dict[tuple[str, ...], list[float]] = {}
        lines = output_of(options.build / "bench/latency")
        for words in map(str.split, lines + output_of(options.python, HERE / "peer_onnx.py")):
            names = 3 if words[0] == "audio" else 2
            key, times = tuple(words[:names]), [float(word) for word in words[names:]]
            best[key] = min(best.get(key, times), times)
        for (*audio, workload, name), times in best.items():
            (sounds if audio else calls)[workload][name].append(times)

    columns = ["run by".rjust(14), "median", "99.9 %"]
    print_row("workload", columns, columns)
    for workload, runners in calls.items():
        for name, rounds in runners.items():
            cells = (f"{median(times):,.0f}" for times in zip(*rounds, strict=True))
            print_row(workload, [name, *cells], columns)

    blocks = [name for name in sounds["wavenet"] if name.startswith("block-")]
    columns = [*blocks, "peer", "singly", "in 64s"]
    print_row("workload", columns, columns)
    for workload, runners in sounds.items():
        *ours, peer = (median(time for (time,) in rounds) for rounds in runners.values())
        ratios = [f"{peer / ours[blocks.index(name)]:.2f}x" for name in ("block-1", "block-64")]
        if "Eigen" not in runners:
            ratios[0] = ""  # ONNX Runtime is timed only in blocks
        print_row(workload, [*(f"{time:,.0f}" for time in (*ours, peer)), *ratios], columns)


def products(options: argparse.Namespace) -> None:
    """Plain products beside OpenBLAS on one thread, in GFLOP/s."""
    use_cores(1)
    print(*output_of(options.build / "bench/products", options.openblas), sep="\n")


def nnet1(options: argparse.Namespace) -> None:
    """nnet-train-frmshuff on one thread, as a whole process."""
    use_cores(1)
    ours, theirs = kaldi.step_times([options.build / "tools/kaldi", options.kaldi], options.rounds)
    columns = ["nnet", "Kaldi", "speed-up", "by round"]
    print_row("workload", columns, columns)
    print_row("speech", comparison(ours, [theirs]), columns)


def growth(options: argparse.Namespace) -> None:
    """Larger jobs."""
    use_cores(1)
    print(*output_of(options.build / "bench/growth"), sep="\n")


TABLES: dict[str, Callable[[argparse.Namespace], None]] = {
    table.__name__: table
    for tables in (
        (steps, awkward, adam, threads, cores, avx2, images, classifiers),
        (gpt, minilm, decode, fields),
        (products, latency, nnet1, growth),
    )
    for table in tables
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    for flag, names in (("--tables", list(TABLES)), ("--workloads", list(WORKLOADS))):
        about = "any of %(choices)s (default: all)"
        parser.add_argument(
            flag, nargs="+", choices=names, default=names, metavar="NAME", help=about
        )
    about = "of the tables threads and cores, one per core (default: %(default)s)"
    parser.add_argument("--threads", type=int, default=min(2, len(CORES)), help=about)
    parser.add_argument("--rounds", type=int, default=MIN_ROUNDS, help="(default: %(default)s)")
    for flag in ("--build", "--python", "--kaldi", "--openblas", "--llama"):
        parser.add_argument(flag, type=Path, required=True, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not 1 <= options.threads <= len(CORES):
        parser.error(f"--threads must be from 1 to {len(CORES)}, the cores at hand")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    return options


def main() -> None:
    options = parse_options()
    # These would hold OpenBLAS, and Kaldi with it, to the kernels of an older processor.
    for setting in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(setting, None)
    print(f"Processor: {processor()}. Rounds: {options.rounds}.")
    print("Times are median microseconds per step. The speed-up is over the fastest peer.")
    print("The FMA peak is the best of the rounds, in fp32 GFLOP/s per core.")
    if options.rounds < MIN_ROUNDS:
        print(f"Fewer than {MIN_ROUNDS} rounds: do not quote these figures.")
    for name in options.tables:
        print(f"\n== {name}: {TABLES[name].__doc__}")
        TABLES[name](options)


if __name__ == "__main__":
    main()
