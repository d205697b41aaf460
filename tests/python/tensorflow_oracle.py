"""Builds small TensorFlow graphs, and checks Rabbet's answers against TensorFlow's."""

import os

import numpy as np
from binding import Program
from oracle import BACKENDS, Constant, assert_outputs, constant, floats

os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"

import tensorflow as tf  # noqa: E402


def make_graph(function, *operands, open_dims=False):
    """The graph of a function of tensors, its feeds, and its outputs' names: y0, y1 and so on.

    An operand is an array, which is fed, an oracle.constant(), or a list of operands.
    """
    feeds = {}

    def declare(operand):
        if isinstance(operand, list):
            return [declare(item) for item in operand]
        if isinstance(operand, Constant):
            return tf.constant(operand.array)
        name = f"x{len(feeds)}"
        array = feeds[name] = np.asarray(operand)
        return tf.compat.v1.placeholder(array.dtype, [None] * array.ndim if open_dims else array.shape, name)

    with tf.Graph().as_default() as graph:
        results = tf.nest.flatten(function(*map(declare, operands)))
        names = [tf.identity(result, name=f"y{port}").op.name for port, result in enumerate(results)]
    return graph, feeds, names


def expected_outputs(graph, feeds, names):
    config = tf.compat.v1.ConfigProto(inter_op_parallelism_threads=1, intra_op_parallelism_threads=1)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.compat.v1.Session(graph=graph, config=config) as session:
        return session.run({name: f"{name}:0" for name in names}, {f"{k}:0": v for k, v in feeds.items()})


def check_function(function, *operands, expected=None, rtol=1e-4, atol=1e-5):
    """Checks with static and open dimensions. `expected` is a list that replaces TensorFlow's answers."""
    graph, feeds, names = make_graph(function, *operands)
    answers = dict(zip(names, expected, strict=True)) if expected else expected_outputs(graph, feeds, names)
    for form in make_graph(function, *operands, open_dims=True)[0], graph:
        for backend in BACKENDS:
            program = Program(form.as_graph_def().SerializeToString(), backend, inputs=feeds, outputs=names)
            assert_outputs(program.run(feeds), answers, rtol, atol, backend)
    return program


def backdate(version):
    """Gives the graph that is being built an early version, in which TensorFlow still runs retired ops."""
    tf.import_graph_def(tf.compat.v1.GraphDef(versions={"producer": version}))


def check_op(op, expected=None, rtol=1e-4, atol=1e-5, graph_version=None, **arguments):
    """Checks one of tf.raw_ops. NumPy values, constant()s and lists of them are its operands."""

    def is_operand(value):
        if isinstance(value, list):
            return bool(value) and is_operand(value[0])
        return isinstance(value, np.ndarray | np.generic | Constant)

    operands = {name: value for name, value in arguments.items() if is_operand(value)}

    def function(*tensors):
        if graph_version:
            backdate(graph_version)
        return getattr(tf.raw_ops, op)(**{**arguments, **dict(zip(operands, tensors, strict=True))})

    return check_function(function, *operands.values(), expected=expected, rtol=rtol, atol=atol)


def check_complex(function, *shapes):
    """Checks a function of complex tensors of these shapes, which go in and out as their parts."""

    def on_parts(*pairs):
        results = tf.nest.flatten(function(*(tf.complex(pair[0], pair[1]) for pair in pairs)))
        return [[tf.math.real(z), tf.math.imag(z)] if z.dtype.is_complex else z for z in results]

    return check_function(on_parts, *(floats(2, *shape, seed=seed) for seed, shape in enumerate(shapes)))


def int32s(integers):
    return constant(integers, np.int32)
