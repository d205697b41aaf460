"""Runs the parts of TensorFlow's graphs that Rabbet can, and leaves the rest to TensorFlow.

import rabbet.tensorflow               # enough to load a SavedModel from `convert`
rabbet.tensorflow.enable()             # later tf.functions and Sessions run through Rabbet
rabbet.tensorflow.report()
"""

import ctypes
import functools
import json
import os
import shutil
import tempfile
import threading
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow as tf
from tensorflow.python.framework import convert_to_constants, load_library
from tensorflow.python.grappler import tf_optimizer

from . import _core
from ._errors import InvalidError, UnsupportedError
from ._options import PRECISIONS, Names, split
from ._program import open_model

__all__ = ["convert", "disable", "enable", "report"]

_PATH = str(Path(_core.__file__).with_name("librabbet_tensorflow.so"))
_plugin = ctypes.CDLL(_PATH)
_plugin.rabbet_plugin_register.restype = ctypes.c_char_p
_plugin.rabbet_plugin_configure.restype = ctypes.c_bool
_TakeReport = ctypes.CFUNCTYPE(None, ctypes.c_char_p, *[ctypes.c_longlong] * 3)
if _failure := _plugin.rabbet_plugin_register():
    raise ImportError(f"Rabbet's plug-in cannot be loaded: {_failure.decode()}")


class _Settings(NamedTuple):
    is_enabled: bool = False
    minimum_segment_size: int = 3
    precision: int = 0
    backends: bytes = b""
    excluded_ops: bytes = b""


_lock = threading.RLock()
_settings = _Settings()
_users_remapping = True


def _make_settings(
    size: int, precision: str, backend: Names | os.PathLike[str] | None, exclude_ops: Names | None
) -> _Settings:
    if not isinstance(size, int) or not 0 < size < 2**31:
        raise InvalidError(f"minimum_segment_size must be a whole number above 0, not {size!r}")
    if str(precision).lower() not in PRECISIONS:
        raise InvalidError(f"the precision must be 'fp32', 'fp16' or 'bf16', not {precision!r}")
    backends = split(backend)
    for name in backends:
        if name not in ("cpu", "cuda", "portable") and not os.path.isfile(name):
            raise InvalidError(f"a back end is 'cpu', 'cuda', 'portable' or a module's path, not {name!r}")
    lines = (os.fsencode("\n".join(names)) for names in (backends, split(exclude_ops)))
    return _Settings(True, size, PRECISIONS.index(precision.lower()), *lines)


@functools.cache
def _register_optimizer() -> None:
    """Not on import, since TensorFlow allows one such optimizer for the CPU, and aborts at a second."""
    load_library.load_pluggable_device_library(_PATH)


def _apply(settings: _Settings) -> None:
    global _settings
    if settings.is_enabled:
        _register_optimizer()
    if not _plugin.rabbet_plugin_configure(*settings):
        raise MemoryError
    _settings = settings


def enable(
    minimum_segment_size: int = 3,
    precision: str = "fp32",
    backend: Names | os.PathLike[str] | None = None,
    exclude_ops: Names | None = None,
) -> None:
    """Has Rabbet take over what it can of every graph that TensorFlow prepares from now on."""
    global _users_remapping
    settings = _make_settings(minimum_segment_size, precision, backend, exclude_ops)
    with _lock:
        if not _settings.is_enabled:
            _users_remapping = tf.config.optimizer.get_experimental_options().get("remapping", True)
        _apply(settings)
        # The remapper fuses ops into forms that only TensorFlow's kernels know, and hides the excluded ones.
        tf.config.optimizer.set_experimental_options({"remapping": False})


def disable() -> None:
    """Leaves later graphs to TensorFlow. Engine nodes that exist go on working."""
    with _lock:
        if _settings.is_enabled:
            _apply(_Settings())
            tf.config.optimizer.set_experimental_options({"remapping": _users_remapping})


def report() -> dict[str, Any]:
    """The last graph's `engines`, its `native` nodes with their reasons, and the process's `totals`."""
    result: dict[str, Any] = {"engines": [], "native": []}

    def take(text: bytes | None, compilations: int, runs: int, native_runs: int) -> None:
        result.update(json.loads(text or "{}"))
        result["totals"] = {"compilations": compilations, "runs": runs, "native_runs": native_runs}

    _plugin.rabbet_plugin_report(_TakeReport(take))
    return result


# ---- Converting ----

_WRITING_OPS = ("Assign", "ResourceApply", "ResourceScatter", "ResourceSparseApply", "ResourceStridedSlice")


def _all_nodes(graph_def: Any) -> list[Any]:
    return [*graph_def.node, *(node for function in graph_def.library.function for node in function.node_def)]


def _with_engines(frozen: Any) -> Any:
    """The function's GraphDef after Grappler, which runs the plug-in on graphs that have nodes on the CPU."""
    graph_def = frozen.graph.as_graph_def()
    for node in graph_def.node:
        node.device = node.device or "/device:CPU:0"
        node.attr.pop("_class", None)
    meta_graph = tf.compat.v1.MetaGraphDef(graph_def=graph_def)
    kept = [tensor.op.name for tensor in (*frozen.inputs, *frozen.outputs)]
    meta_graph.collection_def["train_op"].node_list.value.extend(kept)
    config = tf.compat.v1.ConfigProto()
    config.graph_options.rewrite_options.optimizers.extend(["constfold", "dependency"])
    config.graph_options.rewrite_options.min_graph_nodes = -1
    graph_def = tf_optimizer.OptimizeGraph(config, meta_graph)
    # TensorFlow has these functions by now, and refuses others of the same names.
    graph_def.library.CopyFrom(meta_graph.graph_def.library)
    for node in graph_def.node:
        node.device = ""
    return graph_def


def _convert_signature(key: str, signature: Any) -> Any:
    for node in _all_nodes(signature.graph.as_graph_def()):
        if node.op.startswith(_WRITING_OPS):
            raise UnsupportedError(
                f"signature '{key}' assigns a variable in '{node.name}', so it cannot be frozen; "
                "rabbet.tensorflow.enable() runs it as it is"
            )
    frozen = convert_to_constants.convert_variables_to_constants_v2(signature, lower_control_flow=False)
    graph_def = _with_engines(frozen)
    arguments = dict(zip(signature._arg_keywords, signature.inputs, strict=False))  # captures come last
    specs = {name: tf.TensorSpec(tensor.shape, tensor.dtype, name) for name, tensor in arguments.items()}
    # What is captured and is no variable, such as a table, is still an input.
    left = {tensor.name for tensor in frozen.inputs}
    captures = {inner.name: outer for outer, inner in signature.graph.captures if inner.name in left}

    def run(**inputs: Any) -> Any:
        feeds = {tensor.name: inputs[name] for name, tensor in arguments.items()}
        feeds |= {name: tf.identity(capture) for name, capture in captures.items()}
        results = tf.graph_util.import_graph_def(
            graph_def, feeds, [tensor.name for tensor in frozen.outputs], name="converted"
        )
        for result, original in zip(results, signature.outputs, strict=True):
            result.set_shape(original.shape)
        return tf.nest.pack_sequence_as(signature.structured_outputs, results)

    return tf.function(run, autograph=False).get_concrete_function(**specs)


def _save_whole(root: Any, signatures: dict[str, Any], folder: Path) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{folder.name}.", dir=folder.parent) as drafts:
        tf.saved_model.save(root, os.path.join(drafts, "new"), signatures)
        if folder.exists():
            shutil.move(folder, os.path.join(drafts, "old"))
        os.rename(os.path.join(drafts, "new"), folder)


def _load(folder: str | os.PathLike[str]) -> Any:
    try:
        return tf.saved_model.load(os.fspath(folder))
    except OSError:
        # Rabbet's own reader raises an error that says what the file is instead.
        open_model(folder, _core.create_options([]))
        raise


def convert(
    saved_model_dir: str | os.PathLike[str],
    output_dir: str | os.PathLike[str],
    precision_mode: str = "FP32",
    minimum_segment_size: int = 3,
    exclude_ops: Names | None = None,
) -> None:
    """Writes a SavedModel with the same signatures, with its variables frozen and its segments as engines."""
    settings = _make_settings(minimum_segment_size, precision_mode, None, exclude_ops)
    folder = Path(output_dir).resolve()
    is_replaceable = folder.is_dir() and ((folder / "saved_model.pb").exists() or not any(folder.iterdir()))
    if folder.exists() and not is_replaceable:
        raise InvalidError(f"{output_dir} exists, and is neither a SavedModel nor an empty folder")
    loaded = _load(saved_model_dir)
    if not loaded.signatures:
        raise InvalidError(f"{saved_model_dir} has no signatures to convert")
    with _lock:
        former = _settings
        _apply(settings._replace(backends=former.backends))
        try:
            signatures = {key: _convert_signature(key, value) for key, value in loaded.signatures.items()}
        finally:
            _apply(former)
    root = tf.Module()
    kinds = (tf.saved_model.experimental.TrackableResource, tf.saved_model.Asset)
    root.resources = [
        item for item in tf.train.TrackableView(loaded).descendants() if isinstance(item, kinds)
    ]
    _save_whole(root, signatures, folder)
