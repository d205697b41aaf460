"""Builds small TFLite models, and checks Rabbet's answers against LiteRT's."""

from dataclasses import dataclass, field

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from binding import Program
from oracle import BACKENDS, assert_outputs

SAME, VALID = 0, 1
NONE, RELU, RELU_N1_TO_1, RELU6, TANH = range(5)
EXTENDED_CODE = 127


def tensor_type(dtype):
    """Takes a NumPy type, or a name from the schema such as "RESOURCE"."""
    return getattr(schema.TensorType, dtype if isinstance(dtype, str) else np.dtype(dtype).name.upper())


@dataclass
class Tensor:
    """An operand or a result. An operand with `data` is fed, unless it is a constant."""

    dtype: object = np.float32
    shape: tuple = ()
    data: np.ndarray | None = None
    is_constant: bool = False
    is_variable: bool = False
    scale: object = None
    zero_point: object = 0
    axis: int = 0
    name: str | None = None
    extras: dict = field(default_factory=dict)  # other fields of the schema's TensorT


def fed(array, **keywords):
    array = np.asarray(array)
    return Tensor(array.dtype, array.shape, array, **keywords)


def fixed(array, dtype=None, **keywords):
    return fed(np.asarray(array, dtype), is_constant=True, **keywords)


def ints(*values):
    return fixed(values, np.int32)


def options(table, **fields):
    """options("Conv2D", stride_w=2) is a Conv2DOptionsT."""
    result = getattr(schema, f"{table}OptionsT")()
    for name, value in fields.items():
        first, *rest = name.split("_")
        attribute = first + "".join(word.capitalize() for word in rest)
        assert hasattr(result, attribute), name
        setattr(result, attribute, value)
    return result


class Subgraph:
    """Its methods take and give tensor indices. An operand may also be a Tensor, an array or None."""

    def __init__(self, net):
        self.net = net
        self.index = len(net.model.subgraphs)
        self.feeds = {}
        self.table = schema.SubGraphT()
        self.table.tensors, self.table.operators, self.table.inputs, self.table.outputs = [], [], [], []
        net.model.subgraphs.append(self.table)

    def tensor(self, tensor):
        if tensor is None or isinstance(tensor, int):
            return -1 if tensor is None else tensor
        tensor = tensor if isinstance(tensor, Tensor) else fed(tensor)
        index = len(self.table.tensors)
        table = schema.TensorT()
        table.name = tensor.name or f"t{self.index}_{index}"
        table.type, table.shape = tensor_type(tensor.dtype), list(tensor.shape)
        table.isVariable = tensor.is_variable
        if tensor.scale is not None:
            table.quantization = schema.QuantizationParametersT()
            table.quantization.scale = np.float32(tensor.scale).ravel()
            table.quantization.zeroPoint = np.resize(np.int64(tensor.zero_point), np.size(tensor.scale))
            table.quantization.quantizedDimension = tensor.axis
        if tensor.is_constant:
            table.buffer = self.net.add_buffer(tensor.data.tobytes())
        elif tensor.data is not None:
            self.table.inputs.append(index)
            self.feeds[table.name] = tensor.data
        vars(table).update(tensor.extras)
        self.table.tensors.append(table)
        return index

    def op(self, name, *operands, results=None, table=None, custom=None, intermediates=()):
        """`results` is a Tensor or a list, and so is what comes back. `custom` is a custom op's options."""
        results = Tensor() if results is None else results
        operator = schema.OperatorT()
        operator.opcodeIndex = self.net.code_index(name, is_custom=custom is not None)
        operator.inputs = [self.tensor(operand) for operand in operands]
        operator.outputs = [self.tensor(r) for r in (results if isinstance(results, list) else [results])]
        operator.intermediates = [self.tensor(tensor) for tensor in intermediates]
        operator.customOptions = list(custom) if custom else None
        kind = type(table).__name__[:-1]
        if hasattr(schema.BuiltinOptions, kind):
            operator.builtinOptionsType, operator.builtinOptions = getattr(schema.BuiltinOptions, kind), table
        elif table is not None:
            operator.builtinOptions2Type = getattr(schema.BuiltinOptions2, kind)
            operator.builtinOptions2 = table
        self.table.operators.append(operator)
        return operator.outputs if isinstance(results, list) else operator.outputs[0]

    def give(self, *indices):
        self.table.outputs += indices
        return self.index


class Net:
    def __init__(self):
        self.model = schema.ModelT()
        self.model.version = 3
        self.model.subgraphs, self.model.operatorCodes, self.model.buffers = [], [], [schema.BufferT()]
        self.main = Subgraph(self)

    def add_buffer(self, data):
        self.model.buffers.append(schema.BufferT())
        self.model.buffers[-1].data = np.frombuffer(data, np.uint8)
        return len(self.model.buffers) - 1

    def code_index(self, name, is_custom=False):
        code = schema.OperatorCodeT()
        code.builtinCode = getattr(schema.BuiltinOperator, "CUSTOM" if is_custom else name)
        code.deprecatedBuiltinCode = min(code.builtinCode, EXTENDED_CODE)
        code.customCode = name if is_custom else None
        self.model.operatorCodes.append(code)
        return len(self.model.operatorCodes) - 1

    def serialize(self):
        return serialize(self.model)


def serialize(model):
    builder = flatbuffers.Builder(1024)
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def parse(content):
    return schema.ModelT.InitFromPackedBuf(content, 0)


class LiteRT:
    """An interpreter, which keeps its state from run to run. No delegate takes part."""

    def __init__(self, content, reference=True):
        kernels = (
            OpResolverType.BUILTIN_REF if reference else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        )
        self.interpreter = Interpreter(model_content=content, experimental_op_resolver_type=kernels)
        self.is_allocated = False

    def run(self, feeds):
        interpreter = self.interpreter
        inputs = interpreter.get_input_details()
        resized = [i for i in inputs if tuple(i["shape"]) != np.shape(feeds[i["name"]])]
        for details in resized:
            interpreter.resize_tensor_input(details["index"], np.shape(feeds[details["name"]]))
        if resized or not self.is_allocated:
            interpreter.allocate_tensors()
        self.is_allocated = True
        for details in inputs:
            interpreter.set_tensor(details["index"], feeds[details["name"]])
        interpreter.invoke()
        return {o["name"]: interpreter.get_tensor(o["index"]) for o in interpreter.get_output_details()}


def assert_within_steps(got, expected, steps, rtol, atol, context):
    """Integer outputs may differ by so many steps, since LiteRT's fixed-point kernels round on the way."""
    for name, want in expected.items():
        if steps and want.dtype.kind in "iu" and got[name].shape == want.shape:
            is_near = np.abs(got[name].astype(np.int64) - want) <= steps
            got[name] = np.where(is_near, want, got[name]).astype(got[name].dtype)
    assert_outputs(got, expected, rtol, atol, context)


def check_net(net, runs=1, expected=None, steps=0, rtol=1e-4, atol=1e-5, reference=True):
    """Runs both back ends beside LiteRT, `runs` times. `expected` is a list that replaces its answers."""
    content, feeds = net.serialize(), net.main.feeds
    if expected is None:
        oracle = LiteRT(content, reference)
        answers = [oracle.run(feeds) for _ in range(runs)]
    else:
        names = [net.main.table.tensors[index].name for index in net.main.table.outputs]
        answers = [dict(zip(names, expected, strict=True))]
    for backend in BACKENDS:
        program = Program(content, backend)
        for run, answer in enumerate(answers):
            assert_within_steps(program.run(feeds), answer, steps, rtol, atol, f"{backend}, run {run}")
    return program


def op_net(name, *operands, **keywords):
    net = Net()
    outputs = net.main.op(name, *operands, **keywords)
    net.main.give(*(outputs if isinstance(outputs, list) else [outputs]))
    return net


def check_op(name, *operands, results=None, table=None, custom=None, intermediates=(), **keywords):
    """Checks one op. The other keywords are those of check_net."""
    net = op_net(name, *operands, results=results, table=table, custom=custom, intermediates=intermediates)
    return check_net(net, **keywords)
