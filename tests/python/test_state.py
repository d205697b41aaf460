"""State that lasts from run to run: TFLite's variables, through control flow too, and carried outputs."""

import numpy as np
import onnx
import pytest
from binding import Program, RabbetError
from command_line import rabbet
from litert import Net, Subgraph, Tensor, check_net, fed, fixed, ints, options
from onnx import helper
from oracle import expected_outputs, floats, make_model

INT, BOOL = np.int32, np.bool_


def handle(graph, name):
    return graph.op("VAR_HANDLE", results=Tensor("RESOURCE"), table=options("VarHandle", shared_name=name))


def read(graph, name, shape=(3,)):
    return graph.op("READ_VARIABLE", handle(graph, name), results=Tensor(shape=shape))


def assign(graph, name, value):
    graph.op("ASSIGN_VARIABLE", handle(graph, name), value, results=[])


def add_to(graph, name, value):
    assign(graph, name, graph.op("ADD", read(graph, name), value))


def net_with(**initial):
    """`initial` maps each variable to an array, or to a function that builds it."""
    net = Net()
    start = Subgraph(net)
    for name, value in initial.items():
        assign(start, name, value(start) if callable(value) else fixed(value, np.float32))
    net.main.op("CALL_ONCE", results=[], table=options("CallOnce", init_subgraph_index=start.index))
    return net


def running_sum():
    net = net_with(total=[1, 2, 3], unchanged=[5, 5, 5])
    main = net.main
    before = read(main, "total")
    assign(main, "total", main.op("ADD", before, fed(floats(3), name="x")))
    main.give(main.op("MUL", before, read(main, "unchanged"), results=Tensor(shape=(3,), name="y")))
    return net


def test_a_variable_lasts_until_the_session_is_reset():
    net = running_sum()
    program = check_net(net, runs=3)
    program.reset()
    np.testing.assert_array_equal(program.run(net.main.feeds)["y"], [5, 10, 15])


def test_a_cut_keeps_the_assignments_that_it_reads():
    net = running_sum()
    program = Program(net.serialize(), outputs=["y"], inputs=["x"])
    program.run(net.main.feeds)
    np.testing.assert_allclose(program.run(net.main.feeds)["y"], (floats(3) + [1, 2, 3]) * 5, rtol=1e-6)


def test_state_is_hidden_from_the_user():
    with pytest.raises(RabbetError, match="no input 'total'; it has 'x'$"):
        Program(running_sum().serialize()).run({"total": floats(3)})


def test_variables_may_swap():
    net = net_with(a=[1, 2, 3], b=[4, 5, 6])
    main = net.main
    a, b = read(main, "a"), read(main, "b")
    assign(main, "a", b)
    assign(main, "b", a)
    main.give(main.op("ADD", a, floats(3)))
    check_net(net, runs=3)


def test_a_variable_may_begin_with_a_large_computed_value():
    net = net_with(v=lambda start: start.op("FILL", ints(100, 1000), fixed(2, np.float32)))
    total = net.main.op("ADD", read(net.main, "v", (100, 1000)), floats(1000))
    assign(net.main, "v", total)
    net.main.give(total)
    check_net(net, runs=2)


def test_a_variable_may_grow():
    net = net_with(history=[0])
    longer = net.main.op(
        "CONCATENATION", read(net.main, "history"), floats(2), table=options("Concatenation")
    )
    assign(net.main, "history", longer)
    net.main.give(longer)
    program = Program(net.serialize())
    assert [len(*program.run(net.main.feeds).values()) for _ in range(3)] == [3, 5, 7]


def test_a_loop_assigns_variables():
    net = net_with(total=[1, 2, 3])
    condition, body = Subgraph(net), Subgraph(net)
    count, _ = condition.tensor(INT(0)), condition.tensor(floats(3))
    condition.give(condition.op("LESS", count, fixed(4, INT), results=Tensor(BOOL)))
    count, step = body.tensor(INT(0)), body.tensor(floats(3))
    add_to(body, "total", step)
    body.give(body.op("ADD", count, fixed(1, INT), results=Tensor(INT)), step)
    table = options("While", cond_subgraph_index=condition.index, body_subgraph_index=body.index)
    net.main.op("WHILE", INT(1), floats(3), results=[Tensor(INT), Tensor(shape=(3,))], table=table)
    net.main.give(read(net.main, "total"))
    check_net(net, runs=2)


@pytest.mark.parametrize("is_taken", [False, True])
def test_a_branch_assigns_variables(is_taken):
    net = net_with(total=[1, 2, 3])
    then, otherwise = Subgraph(net), Subgraph(net)
    step = then.tensor(floats(3))
    add_to(then, "total", step)
    then.give(then.op("NEG", step))
    otherwise.give(otherwise.op("ABS", otherwise.tensor(floats(3))))
    table = options("If", then_subgraph_index=then.index, else_subgraph_index=otherwise.index)
    result = net.main.op("IF", BOOL([is_taken]), floats(3), table=table)
    net.main.give(result, read(net.main, "total"))
    check_net(net, runs=2)


def test_a_variable_without_a_value_is_refused():
    net = Net()
    net.main.give(read(net.main, "v"))
    with pytest.raises(RabbetError, match="'v' is read before it has a value"):
        Program(net.serialize())


def test_state_becomes_inputs_and_outputs_in_onnx(tmp_path):
    net = running_sum()
    (tmp_path / "m.tflite").write_bytes(net.serialize())
    rabbet("convert", tmp_path / "m.tflite", tmp_path / "m.onnx")
    model = onnx.load(tmp_path / "m.onnx")
    onnx.checker.check_model(model, full_check=True)
    first = expected_outputs(model, net.main.feeds)
    second = expected_outputs(model, {**net.main.feeds, "total": first["total_next"]})
    np.testing.assert_array_equal(first["y"], [5, 10, 15])
    np.testing.assert_allclose(second["y"], (floats(3) + [1, 2, 3]) * 5, rtol=1e-6)


def accumulator(op="Add", open_dims=False, **attributes):
    inputs = {"x": floats(2), "sum": floats(2)}
    node = helper.make_node(op, ["sum", "x"], ["next"], **attributes)
    return Program(make_model([node], inputs, ["next"], open_dims=open_dims))


def test_a_carried_input_begins_at_zero_and_follows_its_output():
    program, x = accumulator(), np.float32([1, 2])
    program.carry("next", "sum")
    assert [program.run({"x": x})["next"].tolist() for _ in range(3)] == [[1, 2], [2, 4], [3, 6]]
    assert program.run({"sum": x * 10})["next"].tolist() == [11, 22]
    program.reset()
    assert program.run({})["next"].tolist() == [1, 2]


def test_a_carried_input_may_grow():
    program = accumulator("Concat", open_dims=True, axis=0)
    program.carry("next", "sum")
    program.run({"x": floats(2), "sum": floats(0)})
    assert program.run({})["next"].shape == (4,)


def test_a_failed_run_leaves_what_is_carried():
    program = accumulator(open_dims=True)
    program.carry("next", "sum")
    program.run({"x": np.float32([1, 2])})
    with pytest.raises(RabbetError):
        program.run({"x": floats(3)})
    assert program.run({"x": np.float32([1, 2])})["next"].tolist() == [2, 4]


def test_an_output_that_cannot_fit_is_not_carried():
    with pytest.raises(RabbetError, match=r"carrying 'next' to 'sum': the shape must be \[2\], but is \[4\]"):
        accumulator("Concat", axis=0).carry("next", "sum")
