"""OpenVINO, in latency mode and compiled for the inputs' exact shapes."""

import openvino

from bench.peers import Arrays, Run


def load(model: str, inputs: Arrays, threads: int, precision: str = "f32") -> Run:
    core = openvino.Core()
    if precision == "bf16" and "BF16" not in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
        raise SystemExit("this processor has no bf16")
    network = core.read_model(model)
    if network.is_dynamic():
        network.reshape({name: openvino.PartialShape(list(array.shape)) for name, array in inputs.items()})
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": precision,  # The default is bf16 or f16 on processors that have them.
    }
    request = core.compile_model(network, "CPU", settings).create_infer_request()
    for name, array in inputs.items():
        request.set_tensor(name, openvino.Tensor(array))
    return lambda: request.infer(share_outputs=True)
