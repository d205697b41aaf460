"""The calls that ONNX Runtime's users know: `import rabbet.onnxruntime as ort`."""

import enum
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ._errors import InvalidError, warn
from ._metadata import ModelMetadata, read_metadata
from ._program import Program, Source, Value

__all__ = [
    "ExecutionMode",
    "GraphOptimizationLevel",
    "InferenceSession",
    "SessionOptions",
    "get_available_providers",
]

_Providers = Sequence[str | tuple[str, Mapping[str, Any]]]

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_BACKENDS = {_CPU: "cpu", _CUDA: "cuda", "TensorrtExecutionProvider": "cuda"}
_TYPE_NAMES = {"float32": "float", "float64": "double"}


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


@dataclass
class SessionOptions:
    """Any setting is accepted. Those that count are `intra_op_num_threads` and the fixed dimensions."""

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    log_severity_level: int = -1
    _dims: dict[str, int] = field(default_factory=dict)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._dims[name] = size

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Such entries tune ONNX Runtime's insides, so they have no meaning here."""


@dataclass(frozen=True)
class _NodeArg:
    name: str
    type: str
    shape: list[int | str | None]

    @classmethod
    def of(cls, value: Value) -> "_NodeArg":
        if value.dtype is None:
            return cls(value.name, "seq(tensor)", [])
        name = _TYPE_NAMES.get(value.dtype.name, value.dtype.name.replace("_", ""))
        return cls(value.name, f"tensor({name})", list(value.shape or ()))


def get_available_providers() -> list[str]:
    has_cuda = os.path.exists(os.path.join(os.path.dirname(__file__), "librabbet_cuda.so"))
    return [_CUDA, _CPU] if has_cuda else [_CPU]


def _choose_providers(providers: _Providers | None) -> list[str]:
    """As in ONNX Runtime, the CPU comes last, and takes over from a provider that is missing."""
    available = [_BACKENDS[name] for name in get_available_providers()]
    chosen = []
    for provider in [providers] if isinstance(providers, str) else providers or ():
        name = provider if isinstance(provider, str) else provider[0]
        if _BACKENDS.get(name) in available:
            chosen.append(name)
        else:
            warn(f"{name} is not available; there is {', '.join(get_available_providers())}")
    return list(dict.fromkeys([*chosen, _CPU]))


class InferenceSession:
    """Stands in for ONNX Runtime's. `sess_options` may be this module's or ONNX Runtime's own."""

    def __init__(
        self,
        path_or_bytes: Source,
        sess_options: Any = None,
        providers: _Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **ignored: object,
    ) -> None:
        self._providers = _choose_providers(providers)
        self._program = Program(
            path_or_bytes,
            threads=getattr(sess_options, "intra_op_num_threads", None),
            dims=getattr(sess_options, "_dims", None),
            backend=list(dict.fromkeys(_BACKENDS[name] for name in self._providers)),
        )
        self._metadata = read_metadata(path_or_bytes)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, object],
        run_options: object = None,
    ) -> list[Any]:
        outputs = self._program.run(input_feed)
        try:
            return [outputs[name] for name in output_names or (value.name for value in self._program.outputs)]
        except KeyError as error:
            known = ", ".join(map(repr, outputs))
            raise InvalidError(f"the model has no output {error}; it has {known}") from None

    def get_inputs(self) -> list[_NodeArg]:
        return [_NodeArg.of(value) for value in self._program.inputs]

    def get_outputs(self) -> list[_NodeArg]:
        return [_NodeArg.of(value) for value in self._program.outputs]

    def get_providers(self) -> list[str]:
        return list(self._providers)

    def get_modelmeta(self) -> ModelMetadata:
        return self._metadata
