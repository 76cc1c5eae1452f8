"""Runs an ONNX file on one thread. Each runtime gives its version and a call."""

import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

Call = Callable[[], Any]
Arrays = dict[str, np.ndarray]


def in_onnxruntime(name: str, given: np.ndarray | Arrays) -> tuple[str, Call]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    session = onnxruntime.InferenceSession(f"{name}.onnx", options)
    inputs = given if isinstance(given, dict) else {"input": given}
    return onnxruntime.__version__, lambda: session.run(None, inputs)[0]


def in_openvino(name: str, given: np.ndarray | Arrays) -> tuple[str, Call]:
    # The package's own import would bring in its converter, which reports its use to its makers.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    import openvino

    options = {
        "INFERENCE_NUM_THREADS": 1,
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
    }
    core = openvino.Core()
    model = core.read_model(f"{name}.onnx")
    inputs = given if isinstance(given, dict) else {model.input().any_name: given}
    model.reshape({port: list(x.shape) for port, x in inputs.items()})
    request = core.compile_model(model, "CPU", options).create_infer_request()
    for port, x in inputs.items():
        request.set_tensor(port, openvino.Tensor(x))
    return openvino.__version__.partition("-")[0], lambda: request.infer(share_outputs=True)[0]


def median_microseconds(call: Call) -> float:
    times: list[float] = []
    deadline = time.perf_counter() + 0.5
    while len(times) < 9 or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e6 * statistics.median(times)
