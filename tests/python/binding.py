"""The public C API through ctypes, so that tests can run models without starting a process."""

import ctypes as c
import os
import weakref
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx

BUILD = Path(__file__).resolve().parents[2] / os.environ.get("RABBET_BUILD", "build")
INVALID, UNSUPPORTED, IO_FAILED, OUT_OF_MEMORY, CANCELLED, DEVICE_FAILED, INTERNAL = range(1, 8)
LIST, ABSENT = 63, -1
USED_CAPSULE = b"used_dltensor"  # a capsule keeps the pointer to its name

Handle = c.c_void_p
Out = c.POINTER(Handle)
Dims = c.POINTER(c.c_int64)


class Timing(c.Structure):
    _fields_ = [
        ("backend", c.c_char_p),
        ("kernel", c.c_char_p),
        ("nodes", c.POINTER(Handle)),
        ("node_count", c.c_int),
        ("start_seconds", c.c_double),
        ("seconds", c.c_double),
        ("flops", c.c_double),
    ]


Profiler = c.CFUNCTYPE(None, Handle, c.POINTER(Timing))
WarningHandler = c.CFUNCTYPE(None, Handle, c.c_char_p)


class RabbetError(Exception):
    def __init__(self, status, message):
        super().__init__(message)
        self.status = status


# Each function's result, and then its parameters.
SIGNATURES = {
    "isa": (c.c_char_p,),
    "error_status": (c.c_int, Handle),
    "error_message": (c.c_char_p, Handle),
    "error_free": (None, Handle),
    "tensor_wrap": (RabbetError, c.c_int, c.c_int, Dims, Handle, Out),
    "tensor_from_dlpack": (RabbetError, Handle, Out),
    "tensor_free": (None, Handle),
    "tensor_dtype": (c.c_int, Handle),
    "tensor_rank": (c.c_int, Handle),
    "tensor_dims": (Dims, Handle),
    "tensor_bytes": (c.c_size_t, Handle),
    "tensor_data": (Handle, Handle),
    "list_create": (RabbetError, Out, c.c_int64, Out),
    "list_length": (c.c_int64, Handle),
    "list_item": (RabbetError, Handle, c.c_int64, Out),
    "options_create": (RabbetError, Out),
    "options_free": (None, Handle),
    "options_add_input": (RabbetError, Handle, c.c_char_p, c.c_int),
    "options_add_output": (RabbetError, Handle, c.c_char_p),
    "options_set_shape": (RabbetError, Handle, c.c_char_p, c.c_int, Dims),
    "options_set_dim": (RabbetError, Handle, c.c_char_p, c.c_int64),
    "options_set_signature": (RabbetError, Handle, c.c_char_p),
    "options_add_backend": (RabbetError, Handle, c.c_char_p),
    "options_set_precision": (None, Handle, c.c_int),
    "options_set_workspace_limit": (None, Handle, c.c_size_t),
    "options_set_memory_limit": (None, Handle, c.c_size_t),
    "options_set_copy_files": (None, Handle, c.c_bool),
    "options_add_kernel": (RabbetError, Handle, c.c_char_p, c.c_char_p, Handle, Handle, Handle),
    "options_assign": (RabbetError, Handle, c.c_int, c.c_char_p, c.c_char_p),
    "options_set_threads": (None, Handle, c.c_int),
    "options_set_warning_handler": (None, Handle, WarningHandler, Handle),
    "model_open": (RabbetError, c.c_char_p, Handle, Out),
    "model_open_bytes": (RabbetError, c.c_char_p, c.c_size_t, Handle, Out),
    "model_save": (RabbetError, Handle, c.c_char_p, Handle),
    "model_free": (None, Handle),
    "graph_output_count": (c.c_int, Handle),
    "graph_output_name": (c.c_char_p, Handle, c.c_int),
    "graph_first_node": (Handle, Handle),
    "node_next": (Handle, Handle),
    "node_name": (c.c_char_p, Handle),
    "node_op": (c.c_char_p, Handle),
    "node_floats": (c.POINTER(c.c_float), Handle, c.c_char_p, Handle),
    "program_compile": (RabbetError, Handle, Handle, Out),
    "program_free": (None, Handle),
    "program_graph": (Handle, Handle),
    "session_create": (RabbetError, Handle, Out),
    "session_free": (None, Handle),
    "session_set_input": (RabbetError, Handle, c.c_char_p, Handle),
    "session_set_output": (RabbetError, Handle, c.c_char_p, Handle),
    "session_run": (RabbetError, Handle),
    "session_output": (Handle, Handle, c.c_int),
    "session_carry": (RabbetError, Handle, c.c_char_p, c.c_char_p),
    "session_reset": (None, Handle),
    "session_cancel": (None, Handle),
    "session_set_profiler": (None, Handle, Profiler, Handle),
}


def raise_error(error, *_):
    if error:
        status, message = api.error_status(error), api.error_message(error).decode(errors="replace")
        api.error_free(error)
        raise RabbetError(status, message)


def load_api(path="librabbet.so"):
    library = c.CDLL(str(BUILD / path))
    functions = {name: getattr(library, f"rabbet_{name}") for name in SIGNATURES}
    for name, (result, *parameters) in SIGNATURES.items():
        functions[name].argtypes = parameters
        functions[name].restype = Handle if result is RabbetError else result
        if result is RabbetError:
            functions[name].errcheck = raise_error
    return SimpleNamespace(**functions)


api = load_api()


def create(function, *arguments):
    handle = Handle()
    function(*arguments, c.byref(handle))
    return handle


def dims_of(shape):
    return len(shape), (c.c_int64 * len(shape))(*shape)


def wrap(value):
    """A tensor for an array, a list of arrays or None, and the memory that it borrows."""
    if value is None:
        return create(api.list_create, None, ABSENT), None
    if isinstance(value, list):
        items = [wrap(item) for item in value]
        try:
            handles = (Handle * len(items))(*(tensor for tensor, _ in items))
            return create(api.list_create, handles, len(items)), None
        finally:
            for tensor, _ in items:
                api.tensor_free(tensor)
    proto = onnx.numpy_helper.from_array(np.asarray(value))
    memory = np.frombuffer(proto.raw_data, np.uint8).copy()
    return create(api.tensor_wrap, proto.data_type, *dims_of(proto.dims), memory.ctypes.data), memory


def read_item(tensor, index):
    item = create(api.list_item, tensor, index)
    array = read_tensor(item)
    api.tensor_free(item)
    return array


def read_tensor(tensor):
    """ONNX's raw layout is Rabbet's, packed types included."""
    if api.tensor_dtype(tensor) == LIST:
        length = api.list_length(tensor)
        return None if length == ABSENT else [read_item(tensor, index) for index in range(length)]
    proto = onnx.TensorProto(
        data_type=api.tensor_dtype(tensor),
        dims=api.tensor_dims(tensor)[: api.tensor_rank(tensor)],
        raw_data=c.string_at(api.tensor_data(tensor), api.tensor_bytes(tensor)),
    )
    return onnx.numpy_helper.to_array(proto)


class Program:
    """A compiled model with one session. The keywords are the options of the same names.

    `configure` is given the options, to set any others.
    """

    def __init__(
        self,
        model,
        backend="cpu",
        threads=0,
        inputs=(),
        outputs=(),
        shapes=None,
        dims=None,
        precision="fp32",
        workspace_limit=0,
        signature=None,
        configure=None,
    ):
        self.program = self.session = None
        self.warnings = warnings = []
        self.borrowed = {}
        self.handler = handler = WarningHandler(lambda _, message: warnings.append(message.decode()))
        options = create(api.options_create)
        try:
            api.options_set_warning_handler(options, handler, None)
            api.options_set_threads(options, threads)
            api.options_set_precision(options, ["fp32", "fp16", "bf16"].index(precision))
            api.options_set_workspace_limit(options, workspace_limit)
            for name in str(backend).split(","):
                api.options_add_backend(options, name.encode())
            if signature:
                api.options_set_signature(options, signature.encode())
            for name in inputs:
                api.options_add_input(options, name.encode(), 0)
            for name in outputs:
                api.options_add_output(options, name.encode())
            for name, shape in (shapes or {}).items():
                api.options_set_shape(options, name.encode(), *dims_of(shape))
            for name, size in (dims or {}).items():
                api.options_set_dim(options, name.encode(), size)
            if configure:
                configure(options)
            self.compile(model, options)
        finally:
            api.options_free(options)

    def compile(self, model, options):
        if isinstance(model, onnx.ModelProto):
            model = model.SerializeToString()
        if isinstance(model, bytes):
            opened = create(api.model_open_bytes, model, len(model), options)
        else:
            opened = create(api.model_open, os.fsencode(model), options)
        try:
            self.program = create(api.program_compile, opened, options)
        finally:
            api.model_free(opened)
        self.session = create(api.session_create, self.program)
        self.graph = api.program_graph(self.program)

    def __del__(self):
        api.session_free(self.session)
        api.program_free(self.program)

    def set_input(self, name, value):
        tensor, memory = wrap(value)
        weakref.finalize(tensor, api.tensor_free, tensor.value)
        api.session_set_input(self.session, name.encode(), tensor)
        self.borrowed[name] = tensor, memory

    def bind_dlpack(self, name, exporter, is_output=False):
        """Binds the memory of anything that has __dlpack__, on the host or on a device."""
        tensor = self.tensor_from_dlpack(exporter.__dlpack__())
        try:
            (api.session_set_output if is_output else api.session_set_input)(
                self.session, name.encode(), tensor
            )
            self.borrowed[name, is_output] = exporter
        finally:
            api.tensor_free(tensor)

    @staticmethod
    def tensor_from_dlpack(capsule):
        get_pointer = c.PYFUNCTYPE(Handle, c.py_object, c.c_char_p)(("PyCapsule_GetPointer", c.pythonapi))
        set_name = c.PYFUNCTYPE(c.c_int, c.py_object, c.c_char_p)(("PyCapsule_SetName", c.pythonapi))
        tensor = create(api.tensor_from_dlpack, get_pointer(capsule, b"dltensor"))
        set_name(capsule, USED_CAPSULE)
        return tensor

    def run(self, feeds):
        for name, array in feeds.items():
            self.set_input(name, array)
        api.session_run(self.session)
        return {
            api.graph_output_name(self.graph, i).decode(): read_tensor(api.session_output(self.session, i))
            for i in range(api.graph_output_count(self.graph))
        }

    def carry(self, output, name):
        api.session_carry(self.session, output.encode(), name.encode())

    def reset(self):
        api.session_reset(self.session)

    def ops(self):
        """The ops of the optimized graph, in order."""
        names = []
        node = api.graph_first_node(self.graph)
        while node:
            names.append(api.node_op(node).decode())
            node = api.node_next(node)
        return names

    def profile(self, feeds):
        timings = []

        def record(_, pointer):
            timing = pointer.contents
            nodes = [api.node_name(node).decode() for node in timing.nodes[: timing.node_count]]
            backend, kernel = timing.backend.decode(), timing.kernel.decode()
            timings.append(SimpleNamespace(backend=backend, kernel=kernel, nodes=nodes, flops=timing.flops))

        profiler = Profiler(record)
        api.session_set_profiler(self.session, profiler, None)
        try:
            self.run(feeds)
        finally:
            api.session_set_profiler(self.session, Profiler(), None)
        return timings
