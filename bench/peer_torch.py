"""Trains a workload in PyTorch.

It runs eagerly or, given --compile, with the whole step compiled. Given --cuda it runs on the GPU,
and given --graph too, it replays the step as a CUDA graph.
"""

import sys
from collections.abc import Callable

import torch
from torch.nn import functional

from peer import serve
from problem import Train, draw
from workloads import LEARN_RATE, Perceptron

LOSSES = {"squared error": functional.mse_loss, "cross-entropy": functional.cross_entropy}


Step = Callable[[], torch.Tensor]


def captured(step: Step) -> Step:
    # The first steps compile and allocate, which a capture forbids.
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            step()
    torch.cuda.current_stream().wait_stream(stream)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        loss = step()

    # The graph holds only the addresses of the step's tensors, so the step must stay alive.
    def replay(_step: Step = step) -> torch.Tensor:
        graph.replay()
        return loss

    return replay


def prepare(workload: Perceptron) -> Train:
    compiling = "--compile" in sys.argv
    device = "cuda" if "--cuda" in sys.argv else "cpu"
    torch.set_float32_matmul_precision("high" if workload.precision == "tf32" else "highest")
    problem = draw(workload)
    # Weights and biases alternate. Weights are outputs x inputs, as in torch.nn.Linear.
    parameters = [
        torch.tensor(array.T.copy(), device=device, requires_grad=not compiling)
        for layer in problem.layers
        for array in layer
    ]
    table = None if problem.table is None else torch.tensor(problem.table, device=device)
    inputs = torch.tensor(problem.inputs, device=device)
    targets = torch.tensor(problem.targets, device=device)
    activation, criterion = getattr(torch, workload.activation), LOSSES[workload.loss]

    def plain_loss(parameters: list[torch.Tensor]) -> torch.Tensor:
        x = inputs if table is None else parameters[-1].flatten(1)
        for index in range(0, len(parameters) - 1, 2):
            x = functional.linear(activation(x) if index else x, *parameters[index : index + 2])
        return criterion(x, targets)

    def bf16_loss(parameters: list[torch.Tensor]) -> torch.Tensor:
        with torch.autocast(device, torch.bfloat16, cache_enabled=False):
            return plain_loss(parameters)

    loss_of = bf16_loss if workload.precision == "bf16" else plain_loss

    def step() -> torch.Tensor:
        # The rows that are looked up stand in for the table, so only they are updated.
        rows = [] if table is None else [functional.embedding(inputs, table)]
        if compiling:
            gradients, loss = torch.func.grad_and_value(loss_of)(parameters + rows)
        else:
            variables = parameters + [tensor.requires_grad_() for tensor in rows]
            loss = loss_of(variables)
            gradients = torch.autograd.grad(loss, variables)
        # torch.optim.SGD's update, without its bookkeeping.
        with torch.no_grad():
            torch._foreach_add_(parameters, gradients[: len(parameters)], alpha=-LEARN_RATE)
            if table is not None:
                table.index_add_(0, inputs.flatten(), -LEARN_RATE * gradients[-1].flatten(0, 1))
        return loss

    torch.compiler.reset()
    run = torch.compile(step, fullgraph=True, dynamic=False) if compiling else step
    if "--graph" in sys.argv:
        run = captured(run)

    def train(steps: int) -> float:
        for _ in range(steps):
            loss = run()
        return float(loss.detach())

    return train


if __name__ == "__main__":
    # Before any worker thread starts, so that they inherit it.
    torch.set_flush_denormal(True)
    serve(torch.__version__, prepare, turn_seconds=0.1 if "--cuda" in sys.argv else 1)
