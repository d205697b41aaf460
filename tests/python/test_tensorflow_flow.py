"""TensorFlow's calls, branches, loops and lists, as functions and as Switch, Merge and frames."""

from pathlib import Path

import numpy as np
import pytest
from binding import Program, RabbetError
from command_line import report
from oracle import assert_outputs, floats
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2
from tensorflow.python.ops import control_flow_util, list_ops
from tensorflow_oracle import backdate, check_function, expected_outputs, make_graph, tf

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

v1 = tf.compat.v1
raw = tf.raw_ops
X = floats(2, 3)


@pytest.fixture
def frames(monkeypatch):
    monkeypatch.setattr(control_flow_util, "ENABLE_CONTROL_FLOW_V2", False)


@pytest.fixture(params=["frames", "functions"])
def either_form(request, monkeypatch):
    monkeypatch.setattr(control_flow_util, "ENABLE_CONTROL_FLOW_V2", request.param == "functions")


def compile_graph(graph, feeds, names):
    return Program(graph.as_graph_def().SerializeToString(), inputs=feeds, outputs=names)


def check_cases(function, *cases):
    """Builds for the first tuple of operands, with open dimensions, and checks each."""
    graph, feeds, names = make_graph(function, *cases[0], open_dims=True)
    program = compile_graph(graph, feeds, names)
    for case in cases:
        feeds = dict(zip(feeds, map(np.asarray, case), strict=True))
        assert_outputs(program.run(feeds), expected_outputs(graph, feeds, names), 1e-4, 1e-5, "cpu")
    return program


def unsupported(x):
    return tf.strings.to_number(tf.strings.regex_replace(tf.as_string(x), "1", "2"))


BOTH = (X, True), (X, False)
ALL_FOUR = [(X, p, q) for p in (True, False) for q in (True, False)]

# ---- Calls ----


def test_a_function_serves_two_shapes_and_only_its_wanted_results_matter():
    @tf.function(input_signature=[tf.TensorSpec(None)], autograph=False)
    def inner(x):
        return unsupported(x), tf.while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, y + x), (0, x))[1]

    check_function(lambda x, y: (inner(x)[1], inner(y)[1]), X, floats(4))


def test_a_function_is_an_op():
    graph, feeds, names = make_graph(tf.function(lambda x: x * x, autograph=False), X)
    proto = graph.as_graph_def()
    call = next(node for node in proto.node if node.op == "PartitionedCall")
    call.op = call.attr["f"].func.name
    call.ClearField("attr")
    assert_outputs(Program(proto.SerializeToString(), outputs=names).run(feeds), {"y0": X * X}, 0, 0, "cpu")


def test_calls_that_double_at_each_level_are_refused():
    text = """node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
              node { name: "y" op: "f24" input: "x" } library {"""
    for level in range(25):
        op = f"f{level - 1}" if level else "Neg"
        text += f"""function {{
            signature {{ name: "f{level}" input_arg {{ name: "x" type: DT_FLOAT }}
                         output_arg {{ name: "y" type: DT_FLOAT }} }}
            node_def {{ name: "a" op: "{op}" input: "x" }} node_def {{ name: "b" op: "{op}" input: "a:y:0" }}
            ret {{ key: "y" value: "b:y:0" }} }}"""
    with pytest.raises(RabbetError, match="more than .* nodes"):
        Program((text + "}").encode())


def test_logs_and_assertions_are_left_out(either_form):
    def function(x, p):
        label = tf.constant("x is")

        def logged():
            with tf.control_dependencies([tf.print(label, x, output_stream="file:///dev/null")]):
                return v1.Print(x, [label], first_n=0) * 2

        with tf.control_dependencies([tf.debugging.assert_less(x, 100.0, message="too large")]):
            return tf.cond(p, logged, lambda: x) + 1

    check_cases(function, *BOTH)


def test_summaries_are_left_out():
    def function(x):
        writer = raw.SummaryWriter(shared_name="writer")
        on = {"writer": writer, "step": 0}
        waits = [
            raw.WriteAudioSummary(**on, tag="a", tensor=x, sample_rate=8000.0),
            raw.WriteHistogramSummary(**on, tag="b", values=x),
            raw.WriteImageSummary(**on, tag="c", tensor=x[None, ..., None], bad_color=[0, 0, 0, 0]),
            raw.WriteRawProtoSummary(**on, tensor=raw.ScalarSummary(tags="d", values=x[0, 0])),
            raw.WriteScalarSummary(**on, tag="e", value=x[0, 0]),
            raw.WriteSummary(**on, tag="f", tensor=x, summary_metadata=""),
            raw.FlushSummaryWriter(writer=writer),
        ]
        with tf.control_dependencies(waits):
            return -x

    assert check_function(function, X, expected=[-X]).ops() == ["Neg"]


def test_a_trigger_may_wait_for_anything_but_a_branch():
    def triggered(x, awaited):
        with tf.control_dependencies([-awaited]):
            trigger = raw.ControlTrigger()
        with tf.control_dependencies([trigger]):
            return x + 1

    check_function(lambda x: triggered(x, x), X)
    with pytest.raises(RabbetError, match="outside its branch"):
        compile_graph(*make_graph(lambda x, p: triggered(x, raw.Switch(data=x, pred=p)[1]), X, True))


def test_an_unknown_op_that_is_awaited_is_refused():
    def function(x):
        with tf.control_dependencies([tf.numpy_function(print, [x], [])]):
            return x + 1

    with pytest.raises(RabbetError, match="PyFunc"):
        compile_graph(*make_graph(function, X))


# ---- Branches ----


def test_nested_conditions(either_form):
    def function(x, p, q):
        def inner():
            shared = tf.tanh(x)
            first = tf.cond(q, lambda: shared * 2, lambda: tf.constant(X * 3))
            return tf.cond(q, lambda: first + 1, lambda: tf.cond(p, lambda: first, lambda: x)), shared

        a, b = tf.cond(p, inner, lambda: (x, -x))
        return tf.cond(p, lambda: a * b, lambda: a - b), tf.cond(q, lambda: 1, lambda: 2)

    check_cases(function, *ALL_FOUR)


def test_the_results_of_one_condition_share_its_work(either_form):
    def function(x, p):
        def branch():
            noise = tf.random.uniform([2, 3])
            return noise, noise + x

        a, b = tf.cond(p, branch, lambda: (x, x + x))
        return b - a

    check_cases(function, *BOTH)


def test_a_default_rules_a_branch_out(either_form):
    def function(x):
        training = v1.placeholder_with_default(False, [], name="training")
        return tf.cond(tf.logical_not(training), lambda: x * 2, lambda: unsupported(x))

    assert "If" not in check_function(function, X).ops()
    graph, _, names = make_graph(function, X)
    with pytest.raises(RabbetError, match="StringToNumber"):
        compile_graph(graph, ["x0", "training"], names)


def test_a_merge_of_three_tells_which_it_took():
    def function(x, p, q):
        no, yes = raw.Switch(data=x, pred=p)
        neither, other = raw.Switch(data=no, pred=q)
        return raw.Merge(inputs=[neither * 2, yes * 3, other * 4])

    check_cases(function, *ALL_FOUR)


def test_conditions_that_share_a_node_across_a_merge():
    def function(x, p):
        no, yes = raw.Switch(data=x, pred=p)
        shared = tf.tanh(yes)
        no, yes = raw.Switch(data=raw.Merge(inputs=[no, shared])[0] * 2, pred=p)
        return raw.Merge(inputs=[no, yes + shared])[0]

    check_cases(function, *BOTH)


def test_a_value_outside_its_branch_is_refused():
    with pytest.raises(RabbetError, match="outside its branch"):
        compile_graph(*make_graph(lambda x, p: raw.Switch(data=x, pred=p)[1], X, True))


def test_a_long_chain_of_conditions():
    def function(x, p):
        for _ in range(200):
            no, yes = raw.Switch(data=x, pred=p)
            x = raw.Merge(inputs=[no, -yes])[0]
        return x

    check_cases(function, *BOTH)


@pytest.mark.parametrize("known_rank", [True, False])
def test_any_tensor_is_a_condition(known_rank):
    with tf.Graph().as_default():
        yes, no = (tf.function(lambda n=n: tf.constant(n), autograph=False) for n in (1, 2))
        yes, no = yes.get_concrete_function(), no.get_concrete_function()
    for condition, truth in (0.0, 2), (0.5, 1), (np.zeros(1), 1), (np.zeros((2, 0)), 2):
        array = np.asarray(condition, np.float32)
        with tf.Graph().as_default() as graph:
            x = v1.placeholder(tf.float32, array.shape if known_rank else None, "x")
            for branch in yes, no:
                branch.add_to_graph(graph)
            raw.If(cond=x, input=[], Tout=[tf.int32], then_branch=yes, else_branch=no, name="y")
        assert compile_graph(graph, ["x"], ["y"]).run({"x": array})["y"] == truth


def test_any_tensor_has_a_truth():
    conditions = [np.float32(0), np.int32(-2), np.False_, np.zeros(1), np.zeros((2, 0))]
    check_function(lambda *tensors: [raw.ToBool(input=x) for x in tensors], *conditions)


def cases(x, index):
    return tf.switch_case(index, [lambda n=n: tf.tanh(x * n) * x for n in (1.0, 2.0, 3.0, 4.0, 5.0)])


def test_cases():
    check_cases(cases, *[(X, np.int32(index)) for index in range(-1, 7)])


def test_cases_with_state():
    def function(x, index):
        handle = raw.VarHandleOp(dtype=tf.float32, shape=X.shape, shared_name="v")
        with tf.control_dependencies([raw.AssignVariableOp(resource=handle, value=x * 2)]):
            branches = [lambda: raw.ReadVariableOp(resource=handle, dtype=tf.float32), lambda: -x]
            return tf.switch_case(index, branches)

    check_cases(function, *[(X, np.int32(index)) for index in (0, 1, 2)])


def test_an_optional_tells_whether_it_has_a_value():
    def function(x):
        optionals = raw.OptionalFromValue(components=[x]), raw.OptionalNone()
        return [raw.OptionalHasValue(optional=optional) for optional in optionals]

    check_function(function, X)


def test_optionals_carry_values_to_a_gradient():
    def function(x, index):
        def inner():
            return tf.switch_case(index, [lambda: tf.exp(tf.exp(x)), lambda: tf.sin(tf.sin(x)), lambda: -x])

        y = tf.cond(index > 0, inner, lambda: tf.cos(tf.sin(x)))
        return tf.gradients(y, x)

    check_cases(function, *[(X, np.int32(index)) for index in (0, 1, 4)])


# ---- Loops ----


def nested_loops(x, n, p):
    def outer(i, total):
        def inner(j, y):
            return j + 1, tf.cond(j < 1, lambda: y + x, lambda: y * 0.5)

        total = tf.while_loop(lambda j, _: j < i, inner, (0, total))[1]
        return i + 1, tf.cond(p, lambda: total + 1, lambda: total)

    def loop():
        return tf.while_loop(lambda i, _: i < n, outer, (0, x))

    count, total = tf.cond(n < 9, loop, lambda: (n, x))
    return count, tf.while_loop(lambda i, _: i < count, lambda i, y: (i + 2, y - total), (0, x))[1]


NESTED_CASES = [(X, np.int32(n), p) for n in (4, 0, 9) for p in (True, False)]


def test_nested_loops(either_form):
    check_cases(nested_loops, *NESTED_CASES)


def test_a_loop_carries_only_what_is_needed(either_form):
    def function(x):
        return tf.while_loop(lambda i, *_: i < 3, lambda i, y, z: (i + 1, y + x, unsupported(z)), (0, x, x))[
            1
        ]

    check_function(function, X)


def recurrence(x, lengths):
    """As dynamic_rnn does it."""
    steps = tf.shape(x)[0]
    inputs = tf.TensorArray(tf.float32, steps, element_shape=[None, 3]).unstack(x)

    def step(t, state, outputs):
        new = tf.tanh(tf.matmul(state, floats(3, 3)) + inputs.read(t))
        state = tf.where((t < lengths)[:, None], new, state)
        return t + 1, state, outputs.write(t, state)

    start = 0, tf.zeros_like(x[0]), tf.TensorArray(tf.float32, steps, element_shape=[None, 3])
    _, state, outputs = tf.while_loop(lambda t, *_: t < steps, step, start)
    return state, outputs.stack()


def test_a_recurrence_stacks_its_results_without_copying(either_form):
    operands = floats(5, 2, 3), np.int32([5, 2])
    program = check_function(recurrence, *operands)
    kernels = {timing.kernel for timing in program.profile(dict(zip(["x0", "x1"], operands, strict=True)))}
    assert not any("Scatter" in kernel for kernel in kernels)


@pytest.mark.parametrize(
    ("function", "operands"),
    [
        (nested_loops, NESTED_CASES),
        (cases, [(X, np.int32(index)) for index in (0, 3, -1)]),
        (recurrence, [(floats(5, 2, 3), np.int32([5, 2]))]),
    ],
)
def test_what_freezing_makes_of_functions(function, operands):
    specs = [tf.TensorSpec.from_tensor(tf.constant(operand)) for operand in operands[0]]
    traced = tf.function(function, autograph=False).get_concrete_function(*specs)
    frozen = convert_variables_to_constants_v2(traced)
    inputs, outputs = ([tensor.op.name for tensor in ends] for ends in (frozen.inputs, frozen.outputs))
    program = compile_graph(frozen.graph, inputs, outputs)
    for case in operands:
        answers = dict(zip(outputs, map(np.asarray, tf.nest.flatten(traced(*case))), strict=True))
        feeds = dict(zip(inputs, map(np.asarray, case), strict=True))
        assert_outputs(program.run(feeds), answers, 1e-4, 1e-5, "cpu")


# ---- Lists ----


def test_tensor_arrays(either_form):
    def function(x):
        def array(size, **options):
            return tf.TensorArray(tf.float32, size, clear_after_read=False, **options)

        grown = array(0, dynamic_size=True).write(0, x[0]).write(1, x[1] * 2)
        scattered = array(4).scatter([3, 1, 0, 2], x)
        halves = array(2).split(x, [2, 2])
        return grown.size(), grown.stack(), scattered.gather([1, 3]), halves.read(1), halves.concat()

    check_function(function, floats(4, 3))


@pytest.mark.parametrize("grows", [True, False])
def test_items_of_different_lengths_are_joined(either_form, grows):
    def function(x):
        def trip(i, items):
            return i + 1, items.write(items.size() if grows else 2 - i, x[i:])

        items = tf.TensorArray(tf.float32, 0 if grows else 3, dynamic_size=grows, infer_shape=False)
        items = tf.while_loop(lambda i, _: i < 3, trip, (0, items))[1]
        return items.concat()

    check_function(function, floats(4, 3))


def test_tensor_lists():
    def function(x):
        items = list_ops.tensor_list_from_tensor(x, [3])
        pushed = list_ops.tensor_list_push_back(list_ops.empty_tensor_list([3], tf.float32), x[1])
        rest, last = list_ops.tensor_list_pop_back(items, tf.float32)
        longer = list_ops.tensor_list_set_item(items, 3, x[0], resize_if_index_out_of_bounds=True)
        lists = pushed, rest, longer, list_ops.tensor_list_resize(items, 4)
        shape = list_ops.tensor_list_element_shape(items, tf.int64)
        return last, shape, [list_ops.tensor_list_stack(each, tf.float32) for each in lists]

    check_function(function, X)


def test_scattering_into_new_lists_and_joining_them():
    def function(x, indices):
        scatter = {"tensor": x, "indices": indices, "element_shape": [2, 3]}
        lists = raw.TensorListScatter(**scatter), raw.TensorListScatterV2(**scatter, num_elements=5)
        joined = raw.TensorListConcat(input_handle=lists[0], element_dtype=tf.float32, element_shape=[2, 3])
        return joined, list_ops.tensor_list_stack(lists[1], tf.float32)

    check_function(function, floats(3, 2, 3), np.int32([2, 0, 1]))


def test_an_array_is_closed(frames):
    def function(x):
        array = tf.TensorArray(tf.float32, 2).unstack(x)
        with tf.control_dependencies([item := array.read(1)]), tf.control_dependencies([array.close()]):
            return -item

    check_function(function, X)


def early_array(size, **options):
    """As TensorFlow 0.12 makes one: its handle, a function that calls an op on it, and its first flow."""
    handle = raw.TensorArrayV2(size=size, dtype=tf.float32, clear_after_read=False, **options)

    def call(op, flow, **arguments):
        return getattr(raw, f"TensorArray{op}V2")(handle=handle, flow_in=flow, **arguments)

    return handle, call, tf.constant(0.0)


def test_arrays_of_the_second_version(frames):
    def function(x):
        backdate(25)
        handle, inputs, flow = early_array(4)
        flow = inputs("Scatter", flow, indices=[3, 1, 0, 2], value=x)
        _, outputs, empty = early_array(0, dynamic_size=True)

        def trip(i, written):
            item = inputs("Read", flow, index=i, dtype=tf.float32)
            return i + 1, outputs("Write", written, index=i, value=tf.tanh(item))

        written = tf.while_loop(lambda i, _: i < 3, trip, (0, empty))[1]
        gathered = outputs("Gather", written, indices=[2, 0], dtype=tf.float32)
        _, halves, whole = early_array(2)
        joined = halves("Concat", halves("Split", whole, value=x, lengths=[2, 2]), dtype=tf.float32)
        with (
            tf.control_dependencies([gathered]),
            tf.control_dependencies([raw.TensorArrayCloseV2(handle=handle)]),
        ):
            return gathered, joined, outputs("Size", written)

    check_function(function, floats(4, 3))


@pytest.mark.parametrize(
    ("flow", "message"), [("shared", "anything else"), ("added", "anything else"), ("fed", "from a Const")]
)
def test_an_early_array_needs_a_flow_of_its_own(flow, message):
    def function(x):
        backdate(25)
        zero = x if flow == "fed" else tf.constant(0.0)
        size = early_array(1)[1]("Size", zero)
        return size, early_array(2)[1]("Size", zero) if flow == "shared" else x + zero

    with pytest.raises(RabbetError, match=message):
        compile_graph(*make_graph(function, np.float32(0)))


# ---- Partitions ----


def engines_of(function, *operands):
    """Each engine's nodes, without the constants and Identities, when the selection takes all but Sin."""
    graph, _, names = make_graph(function, *operands)
    Path("model.pb").write_bytes(graph.as_graph_def().SerializeToString())
    words = "--outputs", ",".join(names), "--exclude-ops", "Sin", "--min-segment-size", "1"
    engines = [
        {graph.get_operation_by_name(name).type for name in engine["nodes"]} - {"Const", "Identity"}
        for engine in report("partition", "model.pb", *words)["engines"]
    ]
    return sorted(sorted(ops) for ops in engines if ops)


def test_engines_keep_to_one_condition_even_if_the_model_cannot_run():
    def function(x, p):
        always = tf.exp(x)
        no, yes = raw.Switch(data=x, pred=p)
        return tf.tanh(raw.Merge(inputs=[tf.abs(no) * always, tf.cos(yes)])[0]), raw.Bucketize(
            input=raw.EagerPyFunc(input=[x], token="", Tout=[tf.float32])[0], boundaries=[0.0]
        )

    assert engines_of(function, X, True) == [
        ["Abs", "Mul"],
        ["Bucketize", "EagerPyFunc"],
        ["Cos"],
        ["Exp"],
        ["Tanh"],
    ]


def test_no_engine_lies_on_both_sides_of_a_loop(frames):
    def function(x):
        before = tf.exp(x)
        return tf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, y * before), (0, x))[1] - before

    assert engines_of(function, X) == [["AddV2"], ["Exp"], ["Less"], ["Mul"], ["Sub"]]
