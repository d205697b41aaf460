"""The engines that Rabbet races. Each module has `load`, and only the process that times it imports it."""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]

# Runs a loaded model once on inputs that are already in place, so that Python adds as little as it can.
Run = Callable[[], object]
