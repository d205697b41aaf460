"""The library's errors as exceptions, and its warnings as Python's."""

import errno
import os
import sys
import warnings
from types import FrameType


class Error(Exception):
    """The base of every error that Rabbet reports."""


class InvalidError(Error, ValueError):
    """The model, an input or an option is wrong."""


class UnsupportedError(Error, NotImplementedError):
    """The model is right, but Rabbet cannot run it."""


class FileError(Error, OSError):
    pass


class MissingFileError(FileError, FileNotFoundError):
    pass


class OutOfMemoryError(Error, MemoryError):
    pass


CLASSES = {1: InvalidError, 2: UnsupportedError, 3: FileError, 4: OutOfMemoryError}  # by rabbet_status


def create_error(status: int, message: str) -> Error:
    kind = CLASSES.get(status, Error)
    is_missing = kind is FileError and message.endswith(os.strerror(errno.ENOENT))
    return MissingFileError(message) if is_missing else kind(message)


def warn(message: str) -> None:
    """Blames the first caller outside this package."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
        level += 1
    warnings.warn(message, RuntimeWarning, stacklevel=level)
