"""Updates parameters in JAX, and repeats a step under `jit` with donated parameters."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from problem import Train
from workloads import ADAM_RATE, BETAS, EPSILON, LEARN_RATE, WEIGHT_DECAY

Tensors = list[jax.Array]
State = tuple[Tensors, Tensors, Tensors, jax.Array]


def first_state(tensors: Tensors, optimiser: str) -> State:
    """The parameters, Adam's two moments if it is the optimiser, and the count of steps."""
    kept = tensors if optimiser != "sgd" else []
    return (
        tensors,
        [jnp.zeros_like(t) for t in kept],
        [jnp.zeros_like(t) for t in kept],
        jnp.zeros(()),
    )


def updated(state: State, gradients: Tensors) -> State:
    tensors, means, squares, count = state
    if not means:
        return jax.tree.map(lambda p, g: p - LEARN_RATE * g, tensors, gradients), [], [], count
    (beta1, beta2), count = BETAS, count + 1
    rate, scale = ADAM_RATE / (1 - beta1**count), 1 / (1 - beta2**count)
    means = jax.tree.map(lambda m, g: beta1 * m + (1 - beta1) * g, means, gradients)
    squares = jax.tree.map(lambda v, g: beta2 * v + (1 - beta2) * g * g, squares, gradients)
    tensors = jax.tree.map(
        lambda p, m, v: p - rate * m / (jnp.sqrt(scale * v) + EPSILON), tensors, means, squares
    )
    return tensors, means, squares, count


def decayed(state: State) -> State:
    """The half of AdamW that Adam lacks."""
    return [tensor * (1 - ADAM_RATE * WEIGHT_DECAY) for tensor in state[0]], *state[1:]


def training(step: Callable[..., Any], parameters: object, *batch: jax.Array) -> Train:
    compiled = jax.jit(step, donate_argnums=0)

    def train(steps: int) -> float:
        nonlocal parameters
        for _ in range(steps):
            parameters, loss = compiled(parameters, *batch)
        jax.block_until_ready(parameters)
        return float(loss)

    return train
