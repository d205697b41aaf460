"""LiteRT: with XNNPACK as a peer, and on its own kernels as the reference."""

from ai_edge_litert.interpreter import Interpreter, OpResolverType

from bench.peers import Arrays, Run


def open_interpreter(model: str, inputs: Arrays, kernels: OpResolverType, threads: int) -> Interpreter:
    interpreter = Interpreter(model, num_threads=threads, experimental_op_resolver_type=kernels)
    slots = interpreter.get_input_details()
    for slot in slots:
        if tuple(slot["shape"]) != inputs[slot["name"]].shape:
            interpreter.resize_tensor_input(slot["index"], inputs[slot["name"]].shape)
    interpreter.allocate_tensors()
    for slot in slots:
        interpreter.set_tensor(slot["index"], inputs[slot["name"]])
    return interpreter


def load(model: str, inputs: Arrays, threads: int) -> Run:
    # These kernels come with the XNNPACK delegate.
    run: Run = open_interpreter(model, inputs, OpResolverType.BUILTIN, threads).invoke
    return run


def reference(model: str, inputs: Arrays) -> Arrays:
    interpreter = open_interpreter(model, inputs, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES, 1)
    interpreter.invoke()
    return {slot["name"]: interpreter.get_tensor(slot["index"]) for slot in interpreter.get_output_details()}
