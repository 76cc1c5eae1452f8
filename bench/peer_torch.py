"""Trains a workload in PyTorch.

It runs eagerly or, given --compile, with the whole step compiled. Given --cuda it runs on the GPU,
and given --graph too, it replays the step as a CUDA graph.
"""

import sys

import torch
from torch.nn import functional

from peer import serve
from problem import Train, draw, draw_convolutional, draw_recurrent, draw_transformer
from torch_fields import prepare_field, prepare_poisson
from torch_training import training, training_in_parts, updater
from workloads import LEARN_RATE, Convolutional, Field, Poisson, Recurrent, Transformer, Workload

LOSSES = {"squared error": functional.mse_loss, "cross-entropy": functional.cross_entropy}


def unrolled_lstm(x: torch.Tensor, parameters: list[torch.Tensor]) -> torch.Tensor:
    """What torch.nn.LSTM computes, in a form that torch.compile can take whole."""
    by_input, by_past, bias, projection = parameters
    h, c = (x.new_zeros(x.shape[1], width) for width in projection.shape)
    outputs = []
    for sums in functional.linear(x, by_input, bias).unbind():
        i, f, g, o = (sums + functional.linear(h, by_past)).chunk(4, dim=1)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        h = functional.linear(o.sigmoid() * c.tanh(), projection)
        outputs.append(h)
    return torch.stack(outputs)


def own_lstm(x: torch.Tensor, parameters: list[torch.Tensor]) -> torch.Tensor:
    """The operator behind torch.nn.LSTM, with zeros for its second bias."""
    by_input, by_past, bias, projection = parameters
    zeros = [x.new_zeros(1, x.shape[1], width) for width in projection.shape]
    weights = [by_input, by_past, bias, torch.zeros_like(bias), projection]
    options = {"dropout": 0.0, "train": True, "bidirectional": False, "batch_first": False}
    return torch.lstm(x, zeros, weights, has_biases=True, num_layers=1, **options)[0]


def prepare_recurrent(workload: Recurrent) -> Train:
    compiling = "--compile" in sys.argv
    arrays, *batch = draw_recurrent(workload)
    parameters = [torch.tensor(array, requires_grad=not compiling) for array in arrays]
    inputs, labels = map(torch.tensor, batch)
    lstm = unrolled_lstm if compiling else own_lstm

    update = updater(parameters, workload.optimiser)

    def loss_of(parameters: list[torch.Tensor]) -> torch.Tensor:
        rounds = workload.precision == "bf16"
        with torch.autocast("cpu", torch.bfloat16, enabled=rounds):
            h = lstm(lstm(inputs, parameters[:4]), parameters[4:8]).flatten(0, 1)
            return functional.cross_entropy(functional.linear(h, *parameters[8:]), labels)

    def step() -> torch.Tensor:
        if compiling:
            gradients, loss = torch.func.grad_and_value(loss_of)(parameters)
        else:
            loss = loss_of(parameters)
            gradients = torch.autograd.grad(loss, parameters)
        with torch.no_grad():
            update(gradients)
        return loss

    return training(step)


def prepare_convolutional(workload: Convolutional) -> Train:
    """With its channels last."""

    def tensor_of(array: object) -> torch.Tensor:
        tensor = torch.tensor(array)
        return tensor.to(memory_format=torch.channels_last) if tensor.dim() == 4 else tensor

    arrays, *batch = draw_convolutional(workload)
    parameters = [tensor_of(array).requires_grad_() for array in arrays]
    images, labels = map(tensor_of, batch)
    running = [(torch.zeros_like(gain), torch.ones_like(gain)) for gain in parameters[1:12:3]]

    def loss_of() -> torch.Tensor:
        x = images
        for unit, statistics in enumerate(running):
            filters, *norm = parameters[3 * unit : 3 * unit + 3]
            x = functional.conv2d(x, filters, padding=1)
            x = functional.batch_norm(x, *statistics, *norm, training=True).relu_()
            x = functional.max_pool2d(x, 2) if unit % 2 else x
        x = functional.linear(x.flatten(1), *parameters[12:14]).relu_()
        return functional.cross_entropy(functional.linear(x, *parameters[14:]), labels)

    return training_in_parts(loss_of, parameters, workload.optimiser)


def prepare_transformer(workload: Transformer) -> Train:
    arrays, *batch = draw_transformer(workload)
    parameters = [torch.tensor(array, requires_grad=True) for array in arrays]
    tokens, labels = map(torch.tensor, batch)

    def loss_of() -> torch.Tensor:
        pairs = iter(zip(parameters[2::2], parameters[3::2], strict=True))

        def norm(x: torch.Tensor) -> torch.Tensor:
            return functional.layer_norm(x, (workload.width,), *next(pairs))

        def affine(x: torch.Tensor) -> torch.Tensor:
            return functional.linear(x, *next(pairs))

        x = functional.embedding(tokens, parameters[0]) + parameters[1]
        for _ in range(4):
            joined = affine(norm(x)).unflatten(2, (3, workload.heads, -1))
            q, k, v = joined.permute(2, 0, 3, 1, 4)
            mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
            x = x + affine(mixed.transpose(1, 2).flatten(2))
            x = x + affine(functional.gelu(affine(norm(x))))
        return functional.cross_entropy(affine(norm(x)).flatten(0, 1), labels.flatten())

    return training_in_parts(loss_of, parameters, workload.optimiser)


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
    update = updater(parameters, workload.optimiser)

    def step() -> torch.Tensor:
        # The rows that are looked up stand in for the table, so only they are updated, by SGD.
        rows = [] if table is None else [functional.embedding(inputs, table)]
        if compiling:
            gradients, loss = torch.func.grad_and_value(loss_of)(parameters + rows)
        else:
            variables = parameters + [tensor.requires_grad_() for tensor in rows]
            loss = loss_of(variables)
            gradients = torch.autograd.grad(loss, variables)
        with torch.no_grad():
            update(gradients[: len(parameters)])
            if table is not None:
                table.index_add_(0, inputs.flatten(), -LEARN_RATE * gradients[-1].flatten(0, 1))
        return loss

    return training(step)


if __name__ == "__main__":
    # Before any worker thread starts, so that they inherit it.
    torch.set_flush_denormal(True)
    serve(torch.__version__, prepare, turn_seconds=0.1 if "--cuda" in sys.argv else 1)
