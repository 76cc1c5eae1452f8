"""Checks seeded random graphs that move, join and reduce tensors along any axes.

Their first axes are symbolic, and are run at other sizes than the importer traces. So a size that
it wrongly keeps symbolic gives a wrong result.
"""

import os
import random
import unittest

import numpy as np
from onnx_files import Importing, written


class Graph:
    def __init__(self, seed: int) -> None:
        self.draw, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.lines, self.weights = [], {}
        symbolic = self.draw.randrange(3)
        fixed = [self.draw.randint(1, 4) for _ in range(self.draw.randint(1, 4 - symbolic))]
        self.declared = ",".join(map(str, ["N", "T"][:symbolic] + fixed))
        self.shapes = {"x": [4, 9][:symbolic] + fixed}
        for _ in range(self.draw.randint(2, 8)):
            x = self.draw.choice(list(self.shapes)[-2:])
            shape = list(self.shapes[x])
            axis = max(self.draw.randrange(len(shape)), self.draw.randrange(len(shape)))
            self.draw.choice(self.STEPS)(self, x, shape, axis)

    def add(self, call: str, shape: list[int]) -> None:
        name = f"v{len(self.shapes)}"
        self.lines.append(f"{name} = {call}")
        self.shapes[name] = shape

    def constant(self, values: object) -> str:
        self.weights[f"c{len(self.weights)}"] = values
        return list(self.weights)[-1]

    def reals(self, shape: list[int]) -> np.ndarray:
        return self.numbers.uniform(-1, 1, shape).astype("f")

    def transpose(self, x, shape, _axis):
        order = self.draw.sample(range(len(shape)), len(shape))
        self.add(f"Transpose<perm={order}>({x})", [shape[axis] for axis in order])

    def reshape(self, x, shape, axis):
        rest = int(np.prod(shape[axis:]))
        part = self.draw.choice([n for n in range(1, 7) if rest % n == 0])
        wanted = [0] * min(axis, 4) + shape[4:axis] + ([-1, part] if axis < 4 else [-1])
        made = shape[:axis] + ([rest // part, part] if axis < 4 else [rest])
        self.add(f"Reshape({x}, {self.constant(wanted)})", made)

    def slice(self, x, shape, axis):
        first, step = self.draw.randrange(shape[axis]), self.draw.choice([1, 1, 2, -1])
        end = self.draw.choice([first + 1, 8, 1 << 40]) if step > 0 else -(1 << 40)
        shape[axis] = len(range(shape[axis])[first:end:step])
        if shape[axis] > 0:
            lists = ", ".join(self.constant([n]) for n in (first, end, axis, step))
            self.add(f"Slice({x}, {lists})", shape)

    def gather(self, x, shape, axis):
        places = [self.draw.randrange(-shape[axis], shape[axis]) for _ in range(3)]
        shape[axis] = 3
        self.add(f"Gather<axis={axis}>({x}, {self.constant(places)})", shape)

    def pad(self, x, shape, axis):
        pads = [0] * 2 * len(shape)
        pads[axis], pads[axis + len(shape)] = self.draw.randint(0, 2), 1
        shape[axis] += sum(pads)
        mode = self.draw.choice(["constant", "edge"])
        self.add(f'Pad<mode="{mode}">({x}, {self.constant(pads)})', shape)

    def concat(self, x, shape, axis):
        def others(each):
            return [len(each), *each[:axis], *each[axis + 1 :]]

        y = self.draw.choice(
            [n for n, each in self.shapes.items() if others(each) == others(shape)]
        )
        shape[axis] += self.shapes[y][axis]
        self.add(f"Concat<axis={axis}>({y}, {x})", shape)

    def reduce(self, x, shape, axis):
        axes = sorted({axis, self.draw.choice([axis, self.draw.randrange(len(shape))])})
        kind = self.draw.choice(["Mean", "Max", "Min", "L1"])
        made = [1 if own in axes else extent for own, extent in enumerate(shape)]
        self.add(f"Reduce{kind}<axes={axes}>({x})", made)

    def unary(self, x, shape, axis):
        self.add(f"{self.draw.choice(['Tanh', 'Sigmoid', f'Softmax<axis={axis}>'])}({x})", shape)

    def binary(self, x, shape, _axis):
        def fits(each):
            return all(
                1 in pair or pair[0] == pair[1]
                for pair in zip(each[::-1], shape[::-1], strict=False)
            )

        y = self.draw.choice([name for name, each in self.shapes.items() if fits(each)])
        made = list(np.broadcast_shapes(shape, self.shapes[y]))
        self.add(f"{self.draw.choice(['Add', 'Mul', 'Max'])}({y}, {x})", made)

    def scale(self, x, shape, axis):
        values = self.reals([self.draw.choice([1, extent]) for extent in shape[axis:]])
        self.add(f"{self.draw.choice(['Sub', 'Mul', 'Min'])}({self.constant(values)}, {x})", shape)

    def product(self, x, shape, _axis):
        self.add(f"MatMul({x}, {self.constant(self.reals([shape[-1], 3]))})", [*shape[:-1], 3])

    STEPS = (transpose, reshape, slice, gather, pad, concat, reduce, unary, binary, scale, product)


class Random(Importing):
    def test_each_graph_agrees(self) -> None:
        for seed in range(int(os.environ.get("NNET_GRAPHS", "400"))):
            graph = Graph(seed)
            outputs, body = ", ".join(list(graph.shapes)[1:][-2:]), " ".join(graph.lines)
            with self.subTest(seed, x=graph.declared, body=body):
                text = f"(float[{graph.declared}] x) => ({outputs or 'x'}) {{ {body} }}"
                self.agrees(written(text, **graph.weights), {"x": graph.reals(graph.shapes["x"])})


if __name__ == "__main__":
    unittest.main()
