"""Trains a workload in PyTorch: eagerly, or given --compile, with the whole step as one graph."""

import sys

import torch
from torch.nn import functional

from peer import serve
from problem import Train, draw
from workloads import LEARN_RATE, Perceptron

LOSSES = {"squared error": functional.mse_loss, "cross-entropy": functional.cross_entropy}


def prepare(workload: Perceptron) -> Train:
    compiling = "--compile" in sys.argv
    problem = draw(workload)
    # Weights and biases alternate. Weights are outputs x inputs, as in torch.nn.Linear.
    parameters = [
        torch.tensor(array.T.copy(), requires_grad=not compiling)
        for layer in problem.layers
        for array in layer
    ]
    inputs, targets = torch.tensor(problem.inputs), torch.tensor(problem.targets)
    activation, criterion = getattr(torch, workload.activation), LOSSES[workload.loss]

    def loss_of(parameters: list[torch.Tensor]) -> torch.Tensor:
        x = inputs
        for index in range(0, len(parameters), 2):
            x = functional.linear(activation(x) if index else x, *parameters[index : index + 2])
        return criterion(x, targets)

    def step() -> torch.Tensor:
        if compiling:
            gradients, loss = torch.func.grad_and_value(loss_of)(parameters)
        else:
            loss = loss_of(parameters)
            gradients = torch.autograd.grad(loss, parameters)
        # torch.optim.SGD's update, without its bookkeeping.
        with torch.no_grad():
            torch._foreach_add_(parameters, gradients, alpha=-LEARN_RATE)
        return loss

    torch.compiler.reset()
    run = torch.compile(step, fullgraph=True, dynamic=False) if compiling else step

    def train(steps: int) -> float:
        for _ in range(steps):
            loss = run()
        return float(loss.detach())

    return train


if __name__ == "__main__":
    # Before any worker thread starts, so that they inherit it.
    torch.set_flush_denormal(True)
    serve(torch.__version__, prepare)
