"""Trains a workload in JAX: the whole step under `jit`, with donated parameters.

XLA flushes denormals by itself, and takes its thread count from the cores the process may use.
"""

import jax
import jax.numpy as jnp

from jax_fields import prepare_field, prepare_poisson
from jax_training import State, Tensors, decayed, first_state, training, updated
from peer import serve
from problem import Train, draw, draw_convolutional, draw_recurrent, draw_transformer
from workloads import LEARN_RATE, Convolutional, Field, Poisson, Recurrent, Transformer, Workload

WithTable = tuple[State, jax.Array | None]
Carried = tuple[jax.Array, jax.Array]


def cross_entropy(logits: jax.Array, labels: jax.Array) -> jax.Array:
    chosen = jnp.take_along_axis(logits, labels[:, None], axis=1)[:, 0]
    return jnp.mean(jax.nn.logsumexp(logits, axis=1) - chosen)


def product(x: jax.Array, weights: jax.Array, precision: str) -> jax.Array:
    if precision == "bf16":
        x, weights = x.astype(jnp.bfloat16), weights.astype(jnp.bfloat16)
    return jnp.matmul(x, weights, preferred_element_type=jnp.float32)


def lstm(x: jax.Array, parameters: Tensors, precision: str) -> jax.Array:
    """The input products of all the frames are one product, outside the scan."""
    by_input, by_past, bias, projection = parameters

    def frame(past: Carried, sums: jax.Array) -> tuple[Carried, jax.Array]:
        i, f, g, o = jnp.split(sums + product(past[0], by_past, precision), 4, axis=1)
        c = jax.nn.sigmoid(f) * past[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
        h = product(jax.nn.sigmoid(o) * jnp.tanh(c), projection, precision)
        return (h, c), h

    cells, width = projection.shape
    zeros = jnp.zeros((x.shape[1], width)), jnp.zeros((x.shape[1], cells))
    return jax.lax.scan(frame, zeros, product(x, by_input, precision) + bias)[1]


def prepare_recurrent(workload: Recurrent) -> Train:
    def loss_of(parameters: Tensors, x: jax.Array, labels: jax.Array) -> jax.Array:
        for own in (parameters[:4], parameters[4:8]):
            x = lstm(x, own, workload.precision)
        logits = product(x.reshape(len(labels), -1), parameters[8], workload.precision)
        return cross_entropy(logits + parameters[9], labels)

    def step(before: State, *batch: jax.Array) -> tuple[State, jax.Array]:
        loss, gradients = jax.value_and_grad(loss_of)(before[0], *batch)
        return updated(before, gradients), loss

    parameters, inputs, labels = draw_recurrent(workload)
    state = first_state([jnp.array(tensor.T) for tensor in parameters], workload.optimiser)
    return training(step, state, jnp.array(inputs), jnp.array(labels))


def prepare_convolutional(workload: Convolutional) -> Train:
    def loss_of(tensors: Tensors, x: jax.Array, labels: jax.Array) -> tuple[jax.Array, Tensors]:
        moments = []
        for unit in range(4):
            filters, gain, bias = tensors[3 * unit : 3 * unit + 3]
            x = jax.lax.conv_general_dilated(
                x, filters, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
            )
            mean, variance = x.mean((0, 1, 2)), x.var((0, 1, 2))
            moments += [mean, variance]
            x = jax.nn.relu((x - mean) * (gain * jax.lax.rsqrt(variance + 1e-5)) + bias)
            if unit % 2:
                x = jax.lax.reduce_window(
                    x, -jnp.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID"
                )
        x = jax.nn.relu(x.reshape(len(x), -1) @ tensors[12] + tensors[13])
        return cross_entropy(x @ tensors[14] + tensors[15], labels), moments

    def step(before: tuple[State, Tensors], *batch: jax.Array) -> tuple[object, jax.Array]:
        tensors, running = before[0][0], before[1]
        (loss, moments), gradients = jax.value_and_grad(loss_of, has_aux=True)(tensors, *batch)
        running = jax.tree.map(lambda old, new: 0.9 * old + 0.1 * new, running, moments)
        return (updated(decayed(before[0]), gradients), running), loss

    arrays, images, labels = draw_convolutional(workload)
    tensors = [jnp.array(array.T) for array in arrays]
    running = [jnp.ones_like(gain) for gain in tensors[1:12:3] for _ in range(2)]
    state = first_state(tensors, workload.optimiser), running
    return training(step, state, jnp.array(images.transpose(0, 2, 3, 1)), jnp.array(labels))


def prepare_transformer(workload: Transformer) -> Train:
    def loss_of(tensors: Tensors, tokens: jax.Array, labels: jax.Array) -> jax.Array:
        pairs = zip(tensors[2::2], tensors[3::2], strict=True)

        def norm(x: jax.Array) -> jax.Array:
            gain, bias = next(pairs)
            return jax.nn.standardize(x, epsilon=1e-5) * gain + bias

        def affine(x: jax.Array) -> jax.Array:
            weights, bias = next(pairs)
            return x @ weights + bias

        x = (tensors[0][tokens] + tensors[1]).reshape(-1, workload.width)
        for _ in range(4):
            joined = affine(norm(x)).reshape(*tokens.shape, 3 * workload.heads, -1)
            mixed = jax.nn.dot_product_attention(*jnp.split(joined, 3, 2), is_causal=True)
            x += affine(mixed.reshape(x.shape))
            x += affine(jax.nn.gelu(affine(norm(x)), approximate=False))
        return cross_entropy(affine(norm(x)), labels.ravel())

    def step(before: State, *batch: jax.Array) -> tuple[State, jax.Array]:
        loss, gradients = jax.value_and_grad(loss_of)(before[0], *batch)
        return updated(decayed(before), gradients), loss

    arrays, tokens, labels = draw_transformer(workload)
    tensors = [jnp.array(array if index < 2 else array.T) for index, array in enumerate(arrays)]
    state = first_state(tensors, workload.optimiser)
    return training(step, state, jnp.array(tokens), jnp.array(labels))


def prepare(workload: Workload) -> Train:
    if isinstance(workload, Convolutional):
        return prepare_convolutional(workload)
    if isinstance(workload, Transformer):
        return prepare_transformer(workload)
    if isinstance(workload, Recurrent):
        return prepare_recurrent(workload)
    if isinstance(workload, Field):
        return prepare_field(workload)
    if isinstance(workload, Poisson):
        return prepare_poisson(workload)
    problem = draw(workload)
    layers, table, inputs, targets = jax.tree.map(
        jnp.array, (problem.layers, problem.table, problem.inputs, problem.targets)
    )
    activation = getattr(jax.nn, workload.activation)

    def loss_of(tensors: Tensors, x: jax.Array, targets: jax.Array) -> jax.Array:
        for index in range(0, len(tensors), 2):
            x = product(activation(x) if index else x, tensors[index], workload.precision)
            x += tensors[index + 1]
        if workload.loss == "squared error":
            return jnp.mean((x - targets) ** 2)
        return cross_entropy(x, targets)

    def step(before: WithTable, x: jax.Array, targets: jax.Array) -> tuple[WithTable, jax.Array]:
        state, table = before
        if table is None:
            loss, gradients = jax.value_and_grad(loss_of)(state[0], x, targets)
        else:
            # The gradient is taken by the rows that were looked up, and SGD updates only those.
            rows = table[x].reshape(len(x), -1)
            loss, (gradients, by_rows) = jax.value_and_grad(loss_of, (0, 1))(
                state[0], rows, targets
            )
            table = table.at[x].add(-LEARN_RATE * by_rows.reshape(*x.shape, -1))
        return (updated(state, gradients), table), loss

    state = first_state(jax.tree.leaves(layers), workload.optimiser)
    return training(step, (state, table), inputs, targets)


if __name__ == "__main__":
    serve(jax.__version__, prepare)
