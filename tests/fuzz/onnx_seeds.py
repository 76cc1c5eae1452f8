"""Small ONNX files for the fuzzer to start from. The numbers are onnx.proto's field tags."""

import math
import struct


def varint(number):
    number &= 2**64 - 1
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def message(*fields):
    made = b""
    for tag, value in fields:
        if isinstance(value, int):
            made += varint(tag << 3) + varint(value)
        else:
            data = value.encode() if isinstance(value, str) else value
            made += varint(tag << 3 | 2) + varint(len(data)) + data
    return made


def tensor(name, value):
    """A tuple is the shape of some floats, a list has integers, and a number is a scalar."""
    if isinstance(value, tuple):
        data = b"".join(struct.pack("<f", math.sin(i + 1)) for i in range(math.prod(value)))
        return message(*[(1, n) for n in value], (2, 1), (8, name), (9, data))
    if isinstance(value, float):
        return message((2, 1), (8, name), (4, struct.pack("<f", value)))
    shape, numbers = ([(1, len(value))], value) if isinstance(value, list) else ([], [value])
    return message(*shape, (2, 7), (8, name), *[(7, n) for n in numbers])


def attribute(name, value):
    if isinstance(value, (str, bytes)):
        return message((1, name), (4 if isinstance(value, str) else 6, value))
    return message((1, name), *[(8, n) for n in (value if isinstance(value, list) else [value])])


def port(name, shape=(), kind=1):
    extents = message(*[(1, message((1 if isinstance(n, int) else 2, n))) for n in shape])
    return message((1, name), (2, message((1, message((1, kind), (2, extents))))))


def graph(shape, *nodes, kind=1):
    """A node reads the one before it unless it names its first input. Input "0" is the graph's."""
    fields = [(11, port("0", shape, kind))]
    for number, (operation, *rest) in enumerate(nodes, 1):
        settings = rest.pop() if rest and isinstance(rest[-1], dict) else {}
        names = [] if settings.pop("explicit", False) else [str(number - 1)]
        for value in rest:
            names.append(value if isinstance(value, str) else f"{number}.{len(names)}")
            fields += [] if isinstance(value, str) else [(5, tensor(names[-1], value))]
        node = [(1, name) for name in names] + [(2, str(number)), (4, operation)]
        fields.append((1, message(*node, *[(5, attribute(*one)) for one in settings.items()])))
    return message(*fields, (12, port(str(len(nodes)))))


def graphs():
    image, frames = ("n", 2, 4, 4), ("n", "t", 4)
    yield graph(("n", 3), ("Gemm", (3, 2), (2,)), ("Sigmoid",), ("Mul", "1"), ("Softmax",))
    yield graph(
        image, ("Pad", [0, 0, 1, 0] * 2), ("Conv", (2, 1, 3, 3), {"group": 2}), ("Flatten",)
    )
    yield graph(image, ("MaxPool", {"kernel_shape": [2, 2]}), ("ConvTranspose", (2, 1, 2, 2)))
    yield graph(
        image, ("Resize", "", "", [2, 2, 3, 8], {"mode": "linear"}), ("ArgMax", {"axis": 1})
    )
    yield graph(image, ("InstanceNormalization", (2,), (2,)), ("SpaceToDepth", {"blocksize": 2}))
    yield graph(
        image, ("Slice", [3], [0], [2], [-1]), ("Concat", "0", {"axis": 2}), ("ReduceSum", [2])
    )
    yield graph(frames, ("LayerNormalization", (4,), (4,)), ("Gather", -1, {"axis": 1}))
    yield graph(
        frames,
        ("Transpose", {"perm": [0, 2, 1]}),
        ("MatMul", "0", "1", {"explicit": True}),
        ("Div", 2.0),
        ("Softmax",),
        ("MatMul", "0"),
        ("MatMul", (4, 4)),
    )
    yield graph(
        ("n", "t"),
        ("Gather", (5, 2), "0", {"explicit": True}),
        ("ReduceMean", {"axes": [1]}),
        kind=7,
    )
    yield graph(("t", "n", 1), ("LSTM", (1, 8, 1), (1, 8, 2), (1, 16)), ("Squeeze", [1]))
    yield graph((3, 2, 1), ("GRU", (2, 3, 1), (2, 3, 1), {"direction": "bidirectional"}))
    yield graph((2, 3), ("Einsum", "0", {"equation": "ab,cb->ac"}), ("Trilu", 1), ("CumSum", 0))
    yield graph(
        (2, 3),
        ("Shape",),
        ("Expand", "0", "1", {"explicit": True}),
        ("Tile", [1, 2]),
        ("Less", 0.5),
        ("Where", 1.0, "3"),
    )
    yield graph((2, 3), ("GatherND", [1]), ("ScatterElements", [2], (1,)), ("Reshape", [-1, 1]))
    yield graph((3, 2), ("Scan", {"num_scan_inputs": 1, "body": graph((2,), ("Tanh",))}))


def files():
    return [message((1, 8), (7, each), (8, message((2, 17)))) for each in graphs()]
