"""Rabbet, a neural-network compiler and inference engine.

program = rabbet.compile("model.onnx", threads=2)
outputs = program.run({"x": array})
"""

import importlib
from types import ModuleType

from . import _core
from ._errors import Error, InvalidError, UnsupportedError
from ._program import Program, Session, Value, build, compile, convert
from ._quantize import Quantization, quantize
from .onnxruntime import InferenceSession, SessionOptions

__version__ = _core.VERSION
__all__ = [
    "Error",
    "InferenceSession",
    "InvalidError",
    "Program",
    "Quantization",
    "Session",
    "SessionOptions",
    "UnsupportedError",
    "Value",
    "build",
    "compile",
    "convert",
    "quantize",
]


def __getattr__(name: str) -> ModuleType:
    """These modules import other packages, so they wait until they are used."""
    if name in ("backend", "ray"):
        return importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
