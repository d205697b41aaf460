"""TensorFlow's variables: constants if they are only read, and otherwise state."""

import numpy as np
import pytest
from binding import Program, RabbetError
from oracle import assert_outputs, floats
from tensorflow.python.framework import op_def_library
from tensorflow.python.ops import control_flow_util
from tensorflow_oracle import check_function, make_graph, tf

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

v1 = tf.compat.v1
raw = tf.raw_ops
X = floats(4, 3)


def check_stream(module, *chunks):
    """Saves the module, and calls it with each chunk in turn."""
    function = tf.function(lambda x: {"y": module(x)}, autograph=False)
    tf.saved_model.save(module, "model", function.get_concrete_function(tf.TensorSpec(chunks[0].shape)))
    program = Program("model")
    for chunk in chunks:
        assert_outputs(program.run({"x": chunk}), {"y": function(chunk)["y"].numpy()}, 1e-4, 1e-5, "cpu")
    return program


class Streaming(tf.Module):
    def __init__(self):
        self.axis = tf.Variable(1)
        self.weights = tf.Variable(floats(3, 3))
        self.total = tf.Variable(floats(4, 3))
        self.count = tf.Variable(0)
        self.label = tf.Variable("never read")

    @tf.function(autograph=False)
    def add(self, x):
        self.total.assign_add(tf.matmul(x, self.weights))

    def __call__(self, x):
        def trip(i):
            self.add(x)
            return (i + 1,)

        before = self.total.read_value()
        tf.while_loop(lambda i: i < self.count, trip, (0,))
        tf.cond(self.count < 2, lambda: self.count.assign_add(1), lambda: self.count.assign_sub(2))
        after = tf.cond(self.count > 1, self.total.read_value, lambda: -self.total)
        return tf.concat([before, after], self.axis)


def test_state_passes_through_calls_branches_and_loops():
    check_stream(Streaming(), *(X * scale for scale in range(1, 6)))


def test_references_keep_state_from_a_checkpoint(monkeypatch):
    monkeypatch.setattr(control_flow_util, "ENABLE_CONTROL_FLOW_V2", False)
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, X.shape)
        scale = v1.Variable(2.0, use_resource=False)
        total = v1.Variable(X, use_resource=False)
        added = tf.cond(x[0, 0] > 0, lambda: v1.assign_add(total, x * scale), lambda: v1.assign_sub(total, x))
        y = tf.identity(added)
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, "references", {"x": x}, {"y": y})
        program = Program("references")
        for chunk in X, -X, X:
            assert_outputs(program.run({"x": chunk}), {"y": session.run(y, {x: chunk})}, 1e-4, 1e-5, "cpu")


def in_turn(*steps):
    results = []
    for step in steps:
        with tf.control_dependencies(results[-1:]):
            results.append(step())
    return [result for result in results if isinstance(result, tf.Tensor)]


def test_resource_ops():
    def function(x, rows):
        handle = raw.VarHandleOp(dtype=tf.float32, shape=X.shape, shared_name="v")
        on = {"resource": handle}
        steps = [lambda: raw.AssignVariableOp(**on, value=x)]
        for op in "Update", "Add", "Sub", "Mul", "Min", "Max":
            scatter = getattr(raw, f"ResourceScatter{op}")
            steps.append(lambda scatter=scatter: scatter(**on, indices=rows, updates=x[:2] * 0.7))
            steps.append(lambda: raw.ReadVariableOp(**on, dtype=tf.float32))
        return in_turn(
            *steps,
            lambda: raw.ResourceScatterAdd(**on, indices=[1, 1], updates=1.0),
            lambda: raw.ResourceScatterNdUpdate(ref=handle, indices=[[0, 2]], updates=[9.0]),
            lambda: raw.ResourceGather(**on, indices=[[1, 0]], dtype=tf.float32),
            lambda: raw.ResourceGather(**on, indices=[[2], [0], [1], [1]], dtype=tf.float32, batch_dims=1),
            lambda: raw.ResourceGatherNd(**on, indices=[[1, 2]], dtype=tf.float32),
            lambda: raw.VariableShape(input=handle),
            lambda: raw.VarIsInitializedOp(**on),
        )

    check_function(function, X, np.int32([3, 1]))


ROWS = np.int32([3, 1, 3])
PLACES = np.int64([[3, 0], [1, 2], [3, 0]])


def check_scatters(prefix, reductions, indices, updates):
    """Each op has a variable of its own, and meets one place twice unless it overwrites."""

    def scatter(op, x, indices, updates):
        if op.startswith("Resource"):
            variable = raw.VarHandleOp(dtype=x.dtype, shape=X.shape, shared_name=op)
            assign, read = raw.AssignVariableOp, lambda: raw.ReadVariableOp(resource=variable, dtype=x.dtype)
        else:
            variable = raw.Variable(dtype=x.dtype, shape=X.shape, shared_name=op)
            assign, read = raw.Assign, lambda: raw.RefIdentity(input=variable) * 2
        count = 2 if op.endswith("Update") else 3
        return in_turn(
            lambda: assign.__wrapped__(variable, x * 2),
            lambda: getattr(raw, op).__wrapped__(variable, indices[:count], updates[:count]),
            read,
        )[-1]

    def function(*operands):
        return [scatter(prefix + reduction, *operands) for reduction in reductions.split()]

    check_function(function, X, indices, updates)
    check_function(function, np.int32(X * 9), indices, np.int32(updates * 9))


def test_scatters_of_rows():
    check_scatters("Scatter", "Update Add Sub Mul Min Max", ROWS, floats(3, 3, seed=1))


@pytest.mark.parametrize("prefix", ["ScatterNd", "ResourceScatterNd"])
def test_scatters_of_elements(prefix):
    check_scatters(prefix, "Update Add Sub Min Max", PLACES, floats(3, seed=1))


def test_a_reference_is_initialized_by_its_assignment():
    def function(x):
        assigned, untouched = (raw.VariableV2(dtype=tf.float32, shape=X.shape) for _ in range(2))
        with tf.control_dependencies([raw.Assign(ref=assigned, value=x)]):
            return [raw.IsVariableInitialized(ref=variable) for variable in (assigned, untouched)]

    check_function(function, X)


def test_one_op_reads_several_variables():
    def function(x):
        handles = [raw.VarHandleOp(dtype=tf.float32, shape=X.shape, shared_name=name) for name in "ab"]
        steps = [raw.AssignVariableOp(resource=each, value=x + i) for i, each in enumerate(handles)]
        with tf.control_dependencies(steps):
            return op_def_library.apply_op(
                "_ReadVariablesOp", "read", resources=handles, dtypes=[tf.float32] * 2
            )

    check_function(function, X)


@pytest.mark.parametrize("is_carried", [False, True])
def test_a_loop_assigns_through_a_reference(monkeypatch, is_carried):
    monkeypatch.setattr(control_flow_util, "ENABLE_CONTROL_FLOW_V2", False)

    def function(x):
        total = raw.Assign(ref=raw.VariableV2(dtype=tf.float32, shape=X.shape), value=x * 2)

        def trip(i, *carried):
            added = raw.AssignAdd(ref=carried[0] if is_carried else total, value=x)
            with tf.control_dependencies([added]):
                return [i + 1, added][: 1 + is_carried]

        results = tf.while_loop(lambda i, *_: i < 3, trip, [0, total][: 1 + is_carried])
        with tf.control_dependencies(tf.nest.flatten(results)):
            return total + 1, tf.nest.flatten(results)[-1] * 2

    check_function(function, X)


def test_a_variable_without_a_value_is_named():
    graph, feeds, names = make_graph(lambda x: x + v1.Variable(X, name="bias", use_resource=False), X)
    with pytest.raises(RabbetError, match="'bias' has no value; give a frozen graph"):
        Program(graph.as_graph_def().SerializeToString(), inputs=feeds, outputs=names)
