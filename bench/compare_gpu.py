"""Times nnet and PyTorch in turns on one GPU, and prints them side by side."""

import argparse
from contextlib import ExitStack
from pathlib import Path

from turns import MIN_ROUNDS, Peer, comparison, output_of, print_row
from workloads import GPU_WORKLOADS

PEERS = {
    "PyTorch eager": ["peer_torch.py", "--cuda"],
    "CUDA graph": ["peer_torch.py", "--cuda", "--graph"],
    "compile + graph": ["peer_torch.py", "--cuda", "--compile", "--graph"],
}
COLUMNS = ["nnet", *PEERS, "speed-up", "by round"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, required=True, help="nnet's gpu_step")
    parser.add_argument("--python", type=Path, required=True, help="a Python with PyTorch")
    options = parser.parse_args()

    with ExitStack() as stack:
        peers = [Peer(name, words, options.python, stack) for name, words in PEERS.items()]
        print(f"PyTorch {peers[0].version}; rounds: {MIN_ROUNDS}; the batch is on the device.")
        print("Times are median microseconds per step. The speed-up is over the fastest peer.")
        print_row("workload", COLUMNS, COLUMNS)
        for workload in GPU_WORKLOADS:
            ours: list[float] = []
            theirs: list[list[float]] = [[] for _ in peers]
            for _ in range(MIN_ROUNDS):
                ours.append(float(output_of(options.program, *workload.split())[-1]))
                for peer, times in zip(peers, theirs, strict=True):
                    times.append(peer.take_turn(workload))
            print_row(workload, comparison(ours, theirs), COLUMNS)


if __name__ == "__main__":
    main()
