"""Trains a workload in JAX: the whole step under `jit`, with donated parameters.

XLA flushes denormals by itself, and takes its thread count from the cores the process may use.
"""

import jax
import jax.numpy as jnp

from peer import serve
from problem import Train, draw
from workloads import LEARN_RATE, Perceptron

Layers = list[tuple[jax.Array, jax.Array]]
Parameters = tuple[Layers, jax.Array | None]  # and the table


def prepare(workload: Perceptron) -> Train:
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
        chosen = jnp.take_along_axis(x, targets[:, None], axis=1)[:, 0]
        return jnp.mean(jax.nn.logsumexp(x, axis=1) - chosen)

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

    compiled = jax.jit(step, donate_argnums=0)

    def train(steps: int) -> float:
        nonlocal parameters
        for _ in range(steps):
            parameters, loss = compiled(parameters, inputs, targets)
        jax.block_until_ready(parameters)
        return float(loss)

    return train


if __name__ == "__main__":
    serve(jax.__version__, prepare)
