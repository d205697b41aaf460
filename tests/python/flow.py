"""Formulas with control flow. A body is a Python function of its inputs, and may read any outer term."""

import numpy as np
import onnx
from binding import Program
from formula import Formula, Term
from onnx import helper
from oracle import assert_outputs, check_model, expected_outputs

COUNTERS = [
    helper.make_tensor_type_proto(onnx.TensorProto.INT64, []),
    helper.make_tensor_type_proto(onnx.TensorProto.BOOL, []),
]
FLOATS = helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, None)


class Flow(Formula):
    def graph(self, body, types=()):
        """`types` has a TypeProto or None for each input."""
        outer, self.nodes = self.nodes, []
        inputs = [onnx.ValueInfoProto(name=f"parameter{next(self.numbers)}", type=kind) for kind in types]
        results = body(*(Term(self, info.name) for info in inputs))
        results = [results] if isinstance(results, Term) else results
        outputs = [onnx.ValueInfoProto(name=self.Identity(result).name) for result in results]
        nodes, self.nodes = self.nodes, outer
        return helper.make_graph(nodes, "body", inputs, outputs)

    def branch(self, condition, then, otherwise):
        one, other = self.graph(then), self.graph(otherwise)
        return self.If(condition, then_branch=one, else_branch=other, outputs=len(one.output))

    def loop(self, count, condition, initial, body):
        """The body takes the trip and the carried values, and gives the condition and the results."""
        graph = self.graph(lambda trip, _, *carried: body(trip, *carried), COUNTERS + [None] * len(initial))
        return self.Loop(count, condition, *initial, body=graph, outputs=len(graph.output) - 1)

    def scan(self, states, inputs, body, lengths=(), **attributes):
        graph = self.graph(body, [None] * (len(states) + len(inputs)))
        operands = [*lengths, *states, *inputs]
        return self.Scan(
            *operands, body=graph, num_scan_inputs=len(inputs), outputs=len(graph.output), **attributes
        )

    def given(self, value):
        """An input with this value and its shape."""
        return self.input(*np.shape(value), data=np.asarray(value))

    def typed_input(self, kind, value):
        name = f"input{len(self.inputs)}"
        self.inputs.append(onnx.ValueInfoProto(name=name, type=kind))
        self.feeds[name] = value
        return Term(self, name)

    def sequence_input(self, *items):
        return self.typed_input(helper.make_sequence_type_proto(FLOATS), list(items))

    def check(self, *outputs, opset=21, others=()):
        """Compares with ONNX Runtime, and again for each of `others`, which changes some terms' feeds."""
        model = self.model(*outputs)
        model.opset_import[0].version = opset
        program = check_model(model, self.feeds)
        for changes in others:
            feeds = self.feeds | {term.name: value for term, value in changes.items()}
            assert_outputs(program.run(feeds), expected_outputs(model, feeds))
        return program

    def run(self, *outputs, backend="cpu"):
        return list(Program(self.model(*outputs), backend).run(self.feeds).values())

    def backends(self, program):
        return {timing.backend for timing in program.profile(self.feeds)}
