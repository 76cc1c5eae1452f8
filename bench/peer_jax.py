"""Trains a workload in JAX: the whole step under `jit`, with donated parameters.

XLA flushes denormals by itself, and takes its thread count from the cores the process may use.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from peer import serve
from problem import Train, draw, draw_recurrent
from workloads import LEARN_RATE, Recurrent, Workload

Layers = list[tuple[jax.Array, jax.Array]]
Parameters = tuple[Layers, jax.Array | None]  # and the table
Carried = tuple[jax.Array, jax.Array]


def cross_entropy(logits: jax.Array, labels: jax.Array) -> jax.Array:
    chosen = jnp.take_along_axis(logits, labels[:, None], axis=1)[:, 0]
    return jnp.mean(jax.nn.logsumexp(logits, axis=1) - chosen)


def training(step: Callable[..., Any], parameters: object, *batch: jax.Array) -> Train:
    compiled = jax.jit(step, donate_argnums=0)

    def train(steps: int) -> float:
        nonlocal parameters
        for _ in range(steps):
            parameters, loss = compiled(parameters, *batch)
        jax.block_until_ready(parameters)
        return float(loss)

    return train


def lstm(x: jax.Array, parameters: list[jax.Array]) -> jax.Array:
    """The input products of all the frames are one product, outside the scan."""
    by_input, by_past, bias, projection = parameters

    def frame(past: Carried, sums: jax.Array) -> tuple[Carried, jax.Array]:
        i, f, g, o = jnp.split(sums + past[0] @ by_past, 4, axis=1)
        c = jax.nn.sigmoid(f) * past[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
        h = (jax.nn.sigmoid(o) * jnp.tanh(c)) @ projection
        return (h, c), h

    cells, width = projection.shape
    zeros = jnp.zeros((x.shape[1], width)), jnp.zeros((x.shape[1], cells))
    return jax.lax.scan(frame, zeros, x @ by_input + bias)[1]


def prepare_recurrent(workload: Recurrent) -> Train:
    def loss_of(parameters: list[jax.Array], x: jax.Array, labels: jax.Array) -> jax.Array:
        h = lstm(lstm(x, parameters[:4]), parameters[4:8]).reshape(len(labels), -1)
        return cross_entropy(h @ parameters[8] + parameters[9], labels)

    def step(before: list[jax.Array], *batch: jax.Array) -> tuple[list[jax.Array], jax.Array]:
        loss, gradients = jax.value_and_grad(loss_of)(before, *batch)
        return jax.tree.map(lambda p, g: p - LEARN_RATE * g, before, gradients), loss

    parameters, inputs, labels = draw_recurrent(workload)
    transposed = [jnp.array(tensor.T) for tensor in parameters]
    return training(step, transposed, jnp.array(inputs), jnp.array(labels))


def prepare(workload: Workload) -> Train:
    if isinstance(workload, Recurrent):
        return prepare_recurrent(workload)
    problem = draw(workload)
    parameters, inputs, targets = jax.tree.map(
        jnp.array, ((problem.layers, problem.table), problem.inputs, problem.targets)
    )
    activation = getattr(jax.nn, workload.activation)

    def loss_of(layers: Layers, x: jax.Array, targets: jax.Array) -> jax.Array:
        for index, (weights, biases) in enumerate(layers):
            x = (activation(x) if index else x) @ weights + biases
        if workload.loss == "squared error":
            return jnp.mean((x - targets) ** 2)
        return cross_entropy(x, targets)

    def step(before: Parameters, x: jax.Array, targets: jax.Array) -> tuple[Parameters, jax.Array]:
        layers, table = before
        if table is None:
            loss, gradients = jax.value_and_grad(loss_of)(layers, x, targets)
        else:
            # The gradient is taken by the rows that were looked up, so only they are updated.
            rows = table[x].reshape(len(x), -1)
            loss, (gradients, by_rows) = jax.value_and_grad(loss_of, (0, 1))(layers, rows, targets)
            table = table.at[x].add(-LEARN_RATE * by_rows.reshape(*x.shape, -1))
        return (jax.tree.map(lambda p, g: p - LEARN_RATE * g, layers, gradients), table), loss

    return training(step, parameters, inputs, targets)


if __name__ == "__main__":
    serve(jax.__version__, prepare)
