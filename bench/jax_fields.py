"""Trains the hash grid and the solver of Poisson's equation in JAX.

Each point is a column, because XLA's products are faster that way.
"""

from collections.abc import Callable
from functools import partial, reduce
from itertools import accumulate, product
from operator import add, mul, xor

import jax
import jax.numpy as jnp
import numpy as np

from jax_training import State, Tensors, decayed, first_state, training, updated
from problem import Problem, Train, draw_field, draw_poisson
from workloads import PRIMES, Field, Poisson


def layers_of(problem: Problem) -> Tensors:
    return [jnp.array(array) for layer in problem.layers for array in layer]


def network(layers: Tensors, activation: Callable[..., jax.Array], x: jax.Array) -> jax.Array:
    for index in range(0, len(layers), 2):
        x = layers[index].T @ (activation(x) if index else x) + layers[index + 1][:, None]
    return x


def interpolated(table: jax.Array, cells: int, points: jax.Array) -> jax.Array:
    """One level's features, as points x features. A table that hashes has 2^n entries."""
    hashed = len(table) < (cells + 1) ** len(points)
    ends = []
    for axis, position in enumerate(points * cells):
        low = jnp.floor(position)
        cell, fraction = low.astype(jnp.uint32), position - low
        factor = np.uint32(PRIMES[axis] if hashed else (cells + 1) ** axis)
        ends.append([(cell * factor, 1 - fraction), ((cell + 1) * factor, fraction)])
    indices, weights = [], []
    for corner in product(*ends):
        terms, shares = zip(*corner, strict=True)
        indices.append(reduce(xor, terms) & (len(table) - 1) if hashed else reduce(add, terms))
        weights.append(reduce(mul, shares))
    rows = table.at[jnp.stack(indices)].get(mode="promise_in_bounds")
    return (rows * jnp.stack(weights)[..., None]).sum(0)


def prepare_field(workload: Field) -> Train:
    """With a table for each level."""

    def loss_of(
        layers: Tensors, tables: Tensors, points: jax.Array, targets: jax.Array
    ) -> jax.Array:
        levels = zip(tables, workload.cells, strict=True)
        x = jnp.concatenate([interpolated(table, cells, points).T for table, cells in levels])
        return jnp.mean((network(layers, jax.nn.relu, x) - targets) ** 2)

    def step(before: tuple[State, State], *batch: jax.Array) -> tuple[object, jax.Array]:
        layers, grid = before
        loss, gradients = jax.value_and_grad(loss_of, (0, 1))(layers[0], grid[0], *batch)
        return (updated(decayed(layers), gradients[0]), updated(grid, gradients[1])), loss

    problem = draw_field(workload)
    tables = jnp.split(jnp.array(problem.table), list(accumulate(workload.entries[:-1])))
    state = tuple(first_state(own, workload.optimiser) for own in (layers_of(problem), tables))
    return training(step, state, jnp.array(problem.inputs.T), jnp.array(problem.targets.T))


def laplacian(function: Callable[[jax.Array], jax.Array], points: jax.Array) -> jax.Array:
    """Forward mode over one gradient, axis by axis: `vmap` over the axes is far slower."""
    _, hessian_times = jax.linearize(jax.grad(lambda x: function(x).sum()), points)
    zeros = jnp.zeros_like(points)
    return sum(hessian_times(zeros.at[axis].set(1))[axis] for axis in range(len(points)))


def prepare_poisson(workload: Poisson) -> Train:
    def loss_of(layers: Tensors, points: jax.Array, targets: jax.Array) -> jax.Array:
        return jnp.mean((laplacian(partial(network, layers, jnp.tanh), points) - targets) ** 2)

    def step(before: State, *batch: jax.Array) -> tuple[State, jax.Array]:
        loss, gradients = jax.value_and_grad(loss_of)(before[0], *batch)
        return updated(decayed(before), gradients), loss

    problem = draw_poisson(workload)
    state = first_state(layers_of(problem), workload.optimiser)
    return training(step, state, jnp.array(problem.inputs.T), jnp.array(problem.targets[:, 0]))
