"""Rabbet, a neural-network compiler and inference engine.

program = rabbet.compile("model.onnx", threads=2)
outputs = program.run({"x": array})
"""

from . import _core
from ._errors import Error, InvalidError, UnsupportedError
from ._program import Program, Session, Value, build, compile, convert

__version__ = _core.VERSION
__all__ = [
    "Error",
    "InvalidError",
    "Program",
    "Session",
    "UnsupportedError",
    "Value",
    "build",
    "compile",
    "convert",
]
