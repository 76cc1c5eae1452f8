"""Trains the hash grid and the solver of Poisson's equation in PyTorch."""

import sys
from collections.abc import Callable
from functools import partial
from itertools import accumulate

import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional

from problem import Problem, Train, draw_field, draw_poisson
from torch_training import Tensors, training, updater
from workloads import PRIMES, Field, Poisson

Function = Callable[[torch.Tensor], torch.Tensor]


def layers_of(problem: Problem) -> list[torch.Tensor]:
    return [torch.tensor(array.T.copy()) for layer in problem.layers for array in layer]


def network(layers: Tensors, activation: Function, x: torch.Tensor) -> torch.Tensor:
    for index in range(0, len(layers), 2):
        x = functional.linear(activation(x) if index else x, *layers[index : index + 2])
    return x


class Grid:
    """Has the points along the last axis, so that every operator's inner loop is long."""

    def __init__(self, workload: Field) -> None:
        self.mask = (1 << workload.bits) - 1
        sides = [cells + 1 for cells in workload.cells]
        self.unhashed = sum(side**workload.axes <= 1 << workload.bits for side in sides)
        # Only a prime's low bits count, so the products fit in 32 bits.
        factors = [
            [side**axis for side in sides[: self.unhashed]]
            + [prime & self.mask for _ in sides[self.unhashed :]]
            for axis, prime in enumerate(PRIMES[: workload.axes])
        ]
        self.factors = torch.tensor(factors, dtype=torch.int32)[..., None]
        self.cells = torch.tensor(workload.cells, dtype=torch.float32)[:, None]
        self.starts = torch.tensor([0, *accumulate(workload.entries[:-1])])[:, None]

    def corners(self, points: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The indices and the weights, as corners x levels x points, for axes x points."""
        positions = points[:, None] * self.cells
        cells = positions.int()
        fractions, low = positions - cells, cells * self.factors
        terms = torch.stack([low, low + self.factors], 1)
        shares = torch.stack([1 - fractions, fractions], 1)
        indices, weights, n = terms[0], shares[0], self.unhashed
        for term, share in zip(terms[1:], shares[1:], strict=True):
            joined = [indices[:, None, :n] + term[:, :n], indices[:, None, n:] ^ term[:, n:]]
            indices = torch.cat(joined, 2).flatten(0, 1)
            weights = (weights[:, None] * share).flatten(0, 1)
        return indices & self.mask, weights

    def read_levels(self, tables: Tensors, points: torch.Tensor) -> torch.Tensor:
        """From a table of entries x features for each level: the faster form if compiled."""
        indices, weights = self.corners(points)
        levels = zip(tables, indices.long().unbind(1), weights[..., None].unbind(1), strict=True)
        return torch.cat([(table[rows] * shares).sum(0) for table, rows, shares in levels], 1)

    def read_joint(self, tables: Tensors, points: torch.Tensor) -> torch.Tensor:
        """From one table of features x entries: the faster form if eager."""
        (table,) = tables
        indices, weights = self.corners(points)
        found = table.gather(1, (indices + self.starts).flatten().expand(len(table), -1))
        return (found.view(-1, *indices.shape) * weights).sum(1).transpose(0, 1).flatten(0, 1).T


def prepare_field(workload: Field) -> Train:
    compiling = "--compile" in sys.argv
    problem, grid = draw_field(workload), Grid(workload)
    layers, table = layers_of(problem), torch.tensor(problem.table)
    if compiling:
        read, tables = grid.read_levels, [part.clone() for part in table.split(workload.entries)]
    else:
        read, tables = grid.read_joint, [table.T.contiguous()]
    parameters = [tensor.requires_grad_(not compiling) for tensor in layers + tables]
    points, targets = torch.tensor(problem.inputs.T.copy()), torch.tensor(problem.targets)
    update_layers, update_tables = updater(layers, workload.optimiser), updater(tables, "adam")

    def loss_of(parameters: Tensors) -> torch.Tensor:
        x = read(parameters[len(layers) :], points)
        return functional.mse_loss(network(parameters[: len(layers)], torch.relu, x), targets)

    def step() -> torch.Tensor:
        if compiling:
            gradients, loss = torch.func.grad_and_value(loss_of)(parameters)
        else:
            loss = loss_of(parameters)
            gradients = torch.autograd.grad(loss, parameters)
        with torch.no_grad():
            update_layers(gradients[: len(layers)])
            update_tables(gradients[len(layers) :])
        return loss

    return training(step)


def laplacian(function: Function, points: torch.Tensor) -> torch.Tensor:
    """Reverse mode twice, axis by axis: forward mode is slower, compiled or not."""
    x = points.detach().requires_grad_()
    (slopes,) = torch.autograd.grad(function(x).sum(), x, create_graph=True)
    return sum(
        torch.autograd.grad(slope.sum(), x, create_graph=True)[0][:, axis]
        for axis, slope in enumerate(slopes.unbind(1))
    )


def prepare_poisson(workload: Poisson) -> Train:
    problem = draw_poisson(workload)
    layers = [tensor.requires_grad_() for tensor in layers_of(problem)]
    batch = torch.tensor(problem.inputs), torch.tensor(problem.targets[:, 0])
    update = updater(layers, workload.optimiser)

    def differentiate(
        layers: Tensors, points: torch.Tensor, targets: torch.Tensor
    ) -> tuple[Tensors, torch.Tensor]:
        loss = functional.mse_loss(laplacian(partial(network, layers, torch.tanh), points), targets)
        # The Laplacian does not depend on the last bias.
        return torch.autograd.grad(loss, layers, materialize_grads=True), loss.detach()

    # torch.compile cannot differentiate twice, so it is given a trace of autograd's operators.
    compiling = "--compile" in sys.argv
    run = make_fx(differentiate)(layers, *batch) if compiling else differentiate

    def step() -> torch.Tensor:
        with torch.set_grad_enabled(not compiling):
            gradients, loss = run(layers, *batch)
        with torch.no_grad():
            update(gradients)
        return loss

    return training(step)
