"""Updates parameters in PyTorch, and repeats a step as peer_torch.py's options ask."""

import sys
from collections.abc import Callable, Sequence

import torch

from problem import Train
from workloads import ADAM_RATE, BETAS, EPSILON, LEARN_RATE, WEIGHT_DECAY

Step = Callable[[], torch.Tensor]
Tensors = Sequence[torch.Tensor]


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


def training(step: Step) -> Train:
    torch.compiler.reset()
    run = torch.compile(step, fullgraph=True, dynamic=False) if "--compile" in sys.argv else step
    if "--graph" in sys.argv:
        run = captured(run)

    def train(steps: int) -> float:
        for _ in range(steps):
            loss = run()
        return float(loss.detach())

    return train


def updater(parameters: list[torch.Tensor], optimiser: str) -> Callable[[Tensors], None]:
    """torch.optim's update, without its bookkeeping. Eager Adam is the fused operator."""
    if optimiser == "sgd":
        return lambda gradients: torch._foreach_add_(parameters, gradients, alpha=-LEARN_RATE)
    means, squares = ([torch.zeros_like(tensor) for tensor in parameters] for _ in BETAS)
    count, power1, power2 = torch.zeros(()), torch.ones(()), torch.ones(())
    beta1, beta2 = BETAS
    decay = WEIGHT_DECAY if optimiser == "adamw" else 0

    def fused(gradients: Tensors) -> None:
        counts = [count.add_(1)] * len(parameters)
        options = {"lr": ADAM_RATE, "beta1": beta1, "beta2": beta2, "eps": EPSILON}
        options |= {"weight_decay": decay, "amsgrad": False, "maximize": False}
        operator = torch._fused_adamw_ if decay else torch._fused_adam_
        operator(parameters, gradients, means, squares, [], counts, **options)

    def spelled_out(gradients: Tensors) -> None:
        # Running products, because the compiler would call pow in the innermost loop.
        rate, scale = ADAM_RATE / (1 - power1.mul_(beta1)), 1 / (1 - power2.mul_(beta2))
        for tensor, gradient, mean, square in zip(
            parameters, gradients, means, squares, strict=True
        ):
            mean.lerp_(gradient, 1 - beta1)
            square.lerp_(gradient * gradient, 1 - beta2)
            if decay:
                tensor.mul_(1 - ADAM_RATE * decay)
            tensor.sub_(rate * mean / ((square * scale).sqrt() + EPSILON))

    return spelled_out if "--compile" in sys.argv else fused


def training_in_parts(loss_of: Step, parameters: list[torch.Tensor], optimiser: str) -> Train:
    """Forward and the update are compiled apart."""
    update = updater(parameters, optimiser)
    torch.compiler.reset()
    if "--compile" in sys.argv:
        loss_of, update = torch.compile(loss_of, fullgraph=True), torch.compile(update)

    def train(steps: int) -> float:
        for _ in range(steps):
            loss = loss_of()
            gradients = torch.autograd.grad(loss, parameters)
            with torch.no_grad():
                update(gradients)
        return float(loss.detach())

    return train
