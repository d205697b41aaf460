"""If, Loop and Scan."""

import threading

import numpy as np
import pytest
from binding import CANCELLED, INVALID, Program, RabbetError, api
from flow import Flow
from onnx import TensorProto, helper
from oracle import BACKENDS, check_model, floats
from test_devices import TOY
from test_runtime import count_allocations


@pytest.fixture
def f():
    return Flow()


def test_branches_may_differ_in_rank(f):
    x, condition = f.input("batch", 3), f.given(True)
    y = f.branch(condition, lambda: f.Relu(x), lambda: f.ReduceSum(x, [0], keepdims=0))
    f.check(f.Softmax(y) * 2.0, f.Shape(y), others=[{condition: False}])


def test_a_condition_known_from_shapes_leaves_no_if(f):
    x = f.input("batch", 3)
    y = f.branch(f.Equal(x.dim(1), [1]), lambda: f.Squeeze(x, [1]), lambda: f.Relu(x))
    assert Program(f.model(y)).ops() == ["Relu"]


def test_a_condition_that_only_folding_finds_leaves_no_if(f):
    x = f.input(4)
    total = f.ReduceSum(f.Abs(f.weights(100, 100)), keepdims=0)
    assert f.check(f.branch(f.Greater(total, 0.0), lambda: f.Relu(x), lambda: f.Neg(x))).ops() == ["Relu"]


@pytest.mark.parametrize("is_found_late", [False, True])
def test_an_invalid_branch_fails_only_if_it_is_taken(f, is_found_late):
    x, condition = f.input(2, 3), f.given(False)
    if is_found_late:
        x = f.branch(f.Greater(f.ReduceSum(f.Abs(f.weights(100, 100))), 0.0), lambda: x, lambda: f.Relu(1.0))
    y = f.branch(condition, lambda: f.Squeeze(x, [1], name="drop"), lambda: f.Relu(x)) @ f.weights(3, 5)
    program = Program(f.model(y))
    assert program.run(f.feeds)[y.name].shape == (2, 5)
    assert "portable" not in f.backends(program)
    with pytest.raises(RabbetError, match=r"'drop' \(Squeeze\): axis 1 of \[2, 3\]") as caught:
        program.run({condition.name: True})
    assert caught.value.status == INVALID


def test_two_invalid_branches_fail_the_model(f):
    x = f.input(2, 3)
    y = f.branch(f.given(True), lambda: f.Squeeze(x, [0]), lambda: f.Squeeze(x, [1]))
    with pytest.raises(RabbetError, match="is not of size 1"):
        Program(f.model(y))


@pytest.mark.parametrize("has_count", [False, True])
@pytest.mark.parametrize("has_condition", [False, True])
def test_a_loop_ends_by_its_count_or_its_condition(f, has_count, has_condition):
    x, count, condition = f.input(3), f.given(9), f.given(True)
    results = f.loop(
        count if has_count else None,
        condition if has_condition else None,
        [x],
        lambda trip, state: (f.Less(trip, 4), state + x, x * x, trip),
    )
    f.check(*results, others=[{count: 2}, {count: 0}, {count: -1}, {condition: False}])


def test_a_loop_may_carry_nothing(f):
    x = f.input("length", 3)
    f.check(f.loop(f.Squeeze(x.dim(0)), True, [], lambda trip: (True, f.Neg(f.Gather(x, trip)))))


def test_a_body_that_never_runs_need_not_be_valid(f):
    x = f.input(3)
    [y] = f.run(f.loop(0, None, [x], lambda _, state: (True, state.reshape(2, 2))))
    np.testing.assert_array_equal(y, f.feeds[x.name])


def test_state_may_grow_and_change_rank(f):
    x = f.input(1, 4)
    results = f.loop(
        f.given(4),
        None,
        [x, x, x],
        lambda _, rows, late, deep: (True, f.Concat(rows, x, axis=0), f.Relu(rows), f.Unsqueeze(deep, [0])),
    )
    f.check(*results, f.Shape(results[1]))


def test_a_long_chain_of_carried_values_settles(f):
    x = f.input(1)
    f.check(*f.loop(20, None, [x] * 16, lambda _, *row: (True, f.Concat(row[0], x, axis=0), *row[:-1])))


def test_deep_nesting_takes_no_exponential_time(f):
    x = f.input(1)

    def nest(depth):
        def body(_, state):
            return True, f.Concat(state, nest(depth - 1) if depth else x, axis=0)

        return f.Slice(f.loop(1, None, [x], body), [-1], [9])

    np.testing.assert_array_equal(f.run(nest(28))[0], f.feeds[x.name])


def test_captured_weights_reach_engines_at_any_depth(f):
    x, weights, condition = f.input("batch", 8), f.Transpose(f.weights(8, 8)), f.given(True)

    def step(_, state):
        return True, f.branch(condition, lambda: f.Tanh(state @ weights + x), lambda: state)

    y = f.loop(2, None, [x], lambda _, state: (True, f.loop(3, None, [state], step)))
    program = f.check(y @ weights, others=[{condition: False}])
    assert f.backends(program) == {"cpu"}
    assert "Transpose" not in program.ops()


def test_the_counters_may_be_declared_as_lists_of_one(f):
    types = [helper.make_tensor_type_proto(kind, [1]) for kind in (TensorProto.INT64, TensorProto.BOOL)]
    f.check(f.Loop(f.given([3]), [True], body=f.graph(lambda trip, going: (going, trip), types)))


def test_items_of_different_shapes_cannot_be_stacked(f):
    stack = f.loop(3, None, [], lambda trip: (True, f.Range(0, trip, 1)))
    with pytest.raises(RabbetError, match=r"trip 1: a result of the shape \[1\] cannot join"):
        f.run(stack)


@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"scan_input_directions": [1, 0], "scan_output_directions": [0, 1]},
        {"scan_input_axes": [1, -2], "scan_output_axes": [-1, 1]},
    ],
)
@pytest.mark.parametrize("size", [5, "length"])
def test_scan(f, attributes, size):
    def body(state, a, b):
        return f.Tanh(state + a), state * b, a - b

    f.check(*f.scan([f.input(5, 2)], [f.input(size, size, 2), f.input(size, 5, 2)], body, **attributes))


def test_scan_of_unknown_rank(f):
    x = f.typed_input(helper.make_tensor_type_proto(TensorProto.FLOAT, None), floats(2, 3, 4))
    [y] = f.run(f.scan([], [x], f.Neg, scan_input_axes=[-1], scan_output_axes=[1]))
    np.testing.assert_array_equal(y, -floats(2, 3, 4).transpose(0, 2, 1))


@pytest.mark.parametrize("lengths", [(2, 5), (5, 2)])
def test_scanned_inputs_must_be_equally_long(f, lengths):
    with pytest.raises(RabbetError, match="out of range"):
        f.run(f.scan([], [f.input("length", data=floats(length)) for length in lengths], f.Add))


@pytest.mark.parametrize("has_lengths", [False, True])
def test_scan_with_a_batch_axis(f, has_lengths):
    lengths = [f.given([4, 2]) if has_lengths else None]
    inputs = [f.input(2, 4, 3), f.input(2, 4, 3)]
    results = f.scan([f.input(2, 3)], inputs, lambda s, a, b: (s * a + b, s - b), lengths, directions=[0, 1])
    f.check(*results, opset=8)


def busy_loop():
    """Its state grows, and it stacks, branches and fills a sequence."""
    f = Flow()
    x, weights = f.input(1, 8), f.weights(8, 8)

    def body(trip, rows, items):
        row = f.branch(f.Less(trip, 3), lambda: f.Tanh(x @ weights), lambda: f.ReduceMean(rows, [0]))
        return True, f.Concat(rows, row, axis=0), f.SequenceInsert(items, row), row

    return f.model(*f.loop(9, None, [x, f.SequenceEmpty()], body))


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_second_run_of_a_loop_allocates_nothing(backend, tmp_path):
    assert count_allocations(busy_loop(), backend, tmp_path)[1] == 0


def test_an_endless_loop_can_be_cancelled(f):
    going = f.given(True)
    program = Program(f.model(f.loop(None, None, [f.input(3)], lambda _, state: (going, state))))
    has_ended = threading.Event()

    def cancel():
        while not has_ended.wait(0.01):
            api.session_cancel(program.session)

    canceller = threading.Thread(target=cancel)
    canceller.start()
    try:
        with pytest.raises(RabbetError) as caught:
            program.run(f.feeds)
    finally:
        has_ended.set()
        canceller.join()
    assert caught.value.status == CANCELLED
    assert len(program.run({going.name: False})) == 1


def test_values_cross_control_flow_on_a_device(f):
    def work(a, b):
        return f.Relu(a + b) * a

    def body(trip, state, items):
        item = f.branch(f.Less(trip, 2), lambda: work(state, outer), lambda: state)
        return True, work(item, x), f.SequenceInsert(items, item), work(outer, item)

    x = f.input("batch", 3)
    outer = work(x, x)
    state, items, stack = f.loop(3, None, [outer, f.SequenceEmpty()], body)
    model = f.model(work(state, outer), items, work(stack, stack))
    program = check_model(model, f.feeds, backends=[f"{TOY},cpu"])
    engines = [timing.backend for timing in program.profile(f.feeds) if timing.kernel == "engine"]
    assert engines.count("toy") >= 10


def test_an_endless_loop_meets_the_limit(f):
    going = f.given(True)
    program = Program(f.model(f.loop(None, None, [f.input(3)], lambda _, state: (going, state))))
    with pytest.raises(RabbetError, match="not ended after 8388608 trips"):
        program.run(f.feeds)
