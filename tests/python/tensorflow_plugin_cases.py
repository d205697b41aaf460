"""Run by test_tensorflow_plugin.py. Eager TensorFlow, which never reaches the plug-in, is the oracle."""

from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.grappler import tf_optimizer

import rabbet
import rabbet.tensorflow as plugin

v1 = tf.compat.v1
random = np.random.default_rng(0)


def floats(*shape):
    return random.standard_normal(shape, dtype=np.float32)


def total(name):
    return plugin.report()["totals"][name]


def engines():
    return plugin.report()["engines"]


def reasons():
    return {row["op"]: row["reason"] for row in plugin.report()["native"]}


@pytest.fixture(autouse=True)
def enabled():
    plugin.enable()
    yield
    plugin.disable()


def check(function, *inputs, oracle=None):
    """Also checks that Rabbet did run, and handed nothing back."""
    runs, native_runs = total("runs"), total("native_runs")
    result = function(*inputs)
    expected = (oracle or function.python_function)(*map(tf.constant, inputs))
    for got, wanted in zip(tf.nest.flatten(result), tf.nest.flatten(expected), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5, strict=True)
    assert total("runs") > runs and total("native_runs") == native_runs


def dense(weights, **options):
    return tf.function(lambda x: tf.tanh(x @ weights + 1) * x, autograph=False, **options)


def test_keras_around_a_numpy_function():
    def middle(x):
        return tf.ensure_shape(tf.numpy_function(np.cos, [x], tf.float32), x.shape)

    layers = keras.layers
    first = [layers.Conv2D(4, 3), layers.BatchNormalization(), layers.ReLU()]
    second = [layers.Flatten(), layers.Dense(5, "softmax")]
    model = keras.Sequential([keras.Input((6, 6, 3)), *first, layers.Lambda(middle, (4, 4, 4)), *second])
    function = tf.function(lambda x: model(x), autograph=False)
    check(function, floats(2, 6, 6, 3))
    assert len(engines()) == 2 and "PyFunc" in reasons()
    model.set_weights([np.abs(floats(*weight.shape)) for weight in model.get_weights()])
    check(function, floats(2, 6, 6, 3))


UPDATES = {
    "assign": lambda v: v.assign(floats(9, 9)),
    "in place": lambda v: v.assign_add(floats(9, 9)),
    "scatter": lambda v: v.scatter_nd_add([[3, 4]], [1.0]),
    "slice": lambda v: v[2, 1].assign(v[2, 1] + 1),
    "optimizer": lambda v: tf.raw_ops.ResourceApplyGradientDescent(
        var=v.handle, alpha=1.0, delta=floats(9, 9)
    ),
    "xla": lambda v: tf.function(lambda: v.assign_add(v), jit_compile=True, autograph=False)(),
}


@pytest.mark.parametrize("update", UPDATES)
def test_no_stale_weights(update):
    weights = tf.Variable(floats(9, 9))
    function = dense(weights)
    for _ in range(4):
        check(function, floats(2, 9) / 4)
        UPDATES[update](weights)


def test_a_variable_that_is_copied_on_each_read_is_compiled_once():
    weights = tf.Variable(floats(9, 9))
    weights.sparse_read([0])
    function, before = dense(weights), total("compilations")
    for _ in range(4):
        check(function, floats(2, 9))
    assert total("compilations") == before + 1


def test_a_variable_over_numpy_memory_that_is_filled_again():
    memory = np.zeros(81 + 16, np.float32)
    start = -memory.ctypes.data % 64 // 4  # TensorFlow borrows a feed that is aligned
    values, x = memory[start : start + 81].reshape(9, 9), floats(2, 9)
    with tf.Graph().as_default(), v1.Session() as session:
        weights, fed, operand = tf.Variable(tf.zeros([9, 9])), *(v1.placeholder(tf.float32) for _ in "ab")
        assign, y = weights.assign(fed).op, dense(weights).python_function(operand)
        for _ in range(3):
            values[:] = floats(9, 9)
            session.run(assign, {fed: values})
            np.testing.assert_allclose(session.run(y, {operand: x}), np.tanh(x @ values + 1) * x, atol=1e-5)


def test_training_works_and_stops_compiling():
    weights = tf.Variable(floats(4, 4))
    function, before = dense(weights), total("compilations")
    for _ in range(20):
        x = tf.constant(floats(3, 4))
        with tf.GradientTape(persistent=True) as tape:
            ours, theirs = function(x), function.python_function(x)
        gradient = tape.gradient(ours, weights)
        np.testing.assert_allclose(gradient, tape.gradient(theirs, weights), atol=1e-5)
        weights.assign_sub(0.1 * gradient)
    assert 0 < total("compilations") - before <= 5


def test_new_shapes_and_ranks_from_many_threads():
    function = tf.function(
        lambda x: tf.tanh(x + 1) * x, input_signature=[tf.TensorSpec(None)], autograph=False
    )
    shapes = [(), (0,), (3,), (5,), (2, 3), (4, 3), (4, 700), (2, 1, 3)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda x: check(function, x), [floats(*shape) for shape in shapes * 10]))


def test_a_wrong_input_gets_tensorflows_error():
    function = dense(tf.constant(floats(4, 4)), input_signature=[tf.TensorSpec([None, None])])
    with pytest.raises(tf.errors.InvalidArgumentError, match="Matrix size-incompatible"):
        function(floats(2, 5))
    check(function, floats(2, 4))


def test_loops_and_branches():
    weights = tf.Variable(floats(4, 4))
    step = dense(weights).python_function

    @tf.function(autograph=False)
    def function(x, trips):
        start = step(x)
        _, end = tf.while_loop(lambda i, y: i < trips, lambda i, y: (i + 1, step(y) + start), (0, x))
        return step(tf.cond(trips > 1, lambda: step(end), lambda: tf.exp(start) * 2 + end) + start)

    for trips in 0, 3:
        check(function, floats(2, 4), np.int32(trips))
    assert len(engines()) >= 4


def test_what_stays_with_tensorflow():
    plugin.enable(exclude_ops="Sin,Unheard")
    step = dense(tf.constant(floats(4, 4))).python_function

    @tf.function(autograph=False)
    def function(x):
        noise = tf.random.stateless_uniform([2, 4], [1, 2])
        text = tf.strings.to_number(tf.strings.as_string(step(x) + noise, precision=8))
        return step(tf.sin(tf.math.real(tf.exp(tf.complex(text, x))))), tf.linalg.svd(x, compute_uv=False)

    check(function, floats(2, 4))
    assert "excluded" in reasons()["Sin"] and "real numbers" in reasons()["AsString"]
    assert "real numbers" in reasons()["Exp"] and "not supported" in reasons()["Svd"]


def test_disable_and_the_least_size():
    runs = total("runs")
    plugin.enable(minimum_segment_size=50)
    dense(floats(4, 4))(floats(2, 4))
    assert not engines() and "too small" in reasons()["Tanh"]
    plugin.enable()
    plugin.disable()
    dense(floats(4, 4))(floats(2, 4))
    assert total("runs") == runs
    with pytest.raises(rabbet.InvalidError, match="precision"):
        plugin.enable(precision="int3")


def optimized(graph_def):
    meta_graph = v1.MetaGraphDef(graph_def=graph_def)
    meta_graph.collection_def["train_op"].node_list.value.extend(["x", "output"])
    config = v1.ConfigProto()
    config.graph_options.rewrite_options.optimizers.append("debug_stripper")
    return tf_optimizer.OptimizeGraph(config, meta_graph)


def test_control_edges_move_to_the_engines_once_each():
    plugin.enable(minimum_segment_size=2, exclude_ops=["Sin"])
    with tf.Graph().as_default() as graph, tf.device("/cpu:0"):
        x = v1.placeholder(tf.float32, [2], "x")
        shared, first, second = tf.constant(2.0, name="shared"), tf.sin(x, "first"), tf.sin(x, "second")
        with tf.control_dependencies([first, second]):
            a = tf.multiply(tf.add(x, shared, "add"), x, "mul")
        between = tf.sin(a, "sin")
        with tf.control_dependencies([a, graph.get_operation_by_name("add"), first]):
            b = tf.multiply(tf.add(between, shared, "add2"), x, "mul2")
        tf.identity(b, "output")
    result = optimized(graph.as_graph_def())
    nodes = {node.name: node for node in result.node}
    assert [engine["nodes"] for engine in engines()] == [["add", "mul"], ["add2", "mul2"]]
    assert sorted(engines()[0]["control_inputs"]) == ["first", "second"]
    assert sorted(nodes["RabbetEngine_1"].input) == ["^first", "^second", "x"]
    assert sorted(nodes["RabbetEngine_2"].input) == ["^RabbetEngine_1", "^first", "sin", "x"]
    assert nodes["RabbetEngine_1"].device == nodes["sin"].device
    assert {node.name: node for node in optimized(result).node} == nodes


def test_a_session_feeds_and_fetches_inner_nodes():
    x = floats(3)
    with tf.Graph().as_default(), v1.Session() as session:
        fed, scale = v1.placeholder(tf.float32, [3]), tf.constant(2.0)
        inner = tf.tanh(fed * scale + 1) * fed
        last = tf.exp(tf.tanh(inner * scale) + fed) * inner
        got = session.run([inner, last], {fed: x, scale: 3.0})
    expected = np.tanh(x * 3 + 1) * x
    np.testing.assert_allclose(got, [expected, np.exp(np.tanh(expected * 3) + x) * expected], atol=1e-5)
    assert engines() and reasons()["Const"]


def test_convert_says_what_a_wrong_file_is(tmp_path):
    (tmp_path / "saved_model.pb").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(ValueError, match="Git LFS pointer"):
        plugin.convert(tmp_path, tmp_path / "out")


def test_convert(tmp_path):
    plugin.disable()
    module = tf.Module()
    module.weights = tf.Variable(floats(4, 4))
    module.table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([1], [0.5]), 0.0)

    @tf.function(input_signature=[tf.TensorSpec([None, 4], name="x"), tf.TensorSpec([], tf.int32, "Key")])
    def serve(x, key):
        y = dense(module.weights).python_function(x)
        return {"y": y + module.table.lookup(key), "a": -y}

    tf.saved_model.save(module, tmp_path / "in", {"serving_default": serve, "other": serve})
    plugin.convert(tmp_path / "in", tmp_path / "out")
    before, after = (tf.saved_model.load(tmp_path / name) for name in ("in", "out"))
    assert b"RabbetEngine" in (tmp_path / "out/saved_model.pb").read_bytes()
    assert set(after.signatures) == {"serving_default", "other"}
    ours, theirs = after.signatures["other"], before.signatures["other"]
    assert ours.structured_input_signature == theirs.structured_input_signature
    assert ours.structured_outputs == theirs.structured_outputs and not ours.variables
    check(lambda x, key: ours(x=tf.constant(x), Key=key), floats(3, 4), np.int32(1), oracle=serve)
