"""Small models written as formulas, for testing what the passes make of them."""

from collections import Counter
from itertools import count

import numpy as np
import onnx
from binding import Program
from onnx import helper, numpy_helper
from oracle import check_model

# The sizes that open dimensions have when a model is run.
SIZES = {"batch": 2, "length": 5, "height": 8, "width": 6}
VIEWS = {"Reshape", "Flatten", "Squeeze", "Unsqueeze"}


class Term:
    def __init__(self, formula, name):
        self.formula = formula
        self.name = name

    def __add__(self, other):
        return self.formula.Add(self, other)

    def __radd__(self, other):
        return self.formula.Add(other, self)

    def __sub__(self, other):
        return self.formula.Sub(self, other)

    def __rsub__(self, other):
        return self.formula.Sub(other, self)

    def __mul__(self, other):
        return self.formula.Mul(self, other)

    def __rmul__(self, other):
        return self.formula.Mul(other, self)

    def __truediv__(self, other):
        return self.formula.Div(self, other)

    def __rtruediv__(self, other):
        return self.formula.Div(other, self)

    def __matmul__(self, other):
        return self.formula.MatMul(self, other)

    def transpose(self, *perm):
        return self.formula.Transpose(self, perm=perm)

    def reshape(self, *dims):
        """A dimension is a number, or a term from `dim`."""
        if any(isinstance(dim, Term) for dim in dims):
            parts = [dim if isinstance(dim, Term) else [dim] for dim in dims]
            return self.formula.Reshape(self, self.formula.Concat(*parts, axis=0))
        return self.formula.Reshape(self, list(dims))

    def dim(self, axis):
        return self.formula.Gather(self.formula.Shape(self), [axis])


class Formula:
    """Each ONNX op is a method. Floats, lists of integers and arrays become constants."""

    def __init__(self, dtype=np.float32):
        self.dtype = dtype
        self.random = np.random.default_rng(0)
        self.nodes = []
        self.numbers = count()
        self.inputs = []
        self.constants = []
        self.feeds = {}

    def __getattr__(self, op):
        def add_node(*inputs, outputs=1, **attributes):
            number = next(self.numbers)
            names = [f"{op}{number}_{port}" for port in range(outputs)]
            operands = ["" if value is None else self.term(value).name for value in inputs]
            self.nodes.append(helper.make_node(op, operands, names, **attributes))
            terms = [Term(self, name) for name in names]
            return terms[0] if outputs == 1 else terms

        return add_node

    def term(self, value):
        if isinstance(value, Term):
            return value
        name = f"constant{len(self.constants)}"
        array = np.asarray(value, self.dtype if isinstance(value, float) else None)
        self.constants.append(numpy_helper.from_array(array, name))
        return Term(self, name)

    def weights(self, *shape, low=-0.5, high=0.5):
        return self.term(self.random.uniform(low, high, shape).astype(self.dtype))

    def input(self, *shape, data=None):
        if data is None:
            data = self.random.normal(size=[SIZES.get(dim, dim) for dim in shape]).astype(self.dtype)
        name = f"input{len(self.inputs)}"
        self.inputs.append(
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(data.dtype), shape)
        )
        self.feeds[name] = data
        return Term(self, name)

    def convolve(self, x, channels, filters, size=3):
        return self.Conv(
            x, self.weights(filters, channels, size, size, low=-0.2, high=0.2), pads=[size // 2] * 4
        )

    def model(self, *outputs):
        results = [onnx.ValueInfoProto(name=output.name) for output in outputs]
        graph = helper.make_graph(self.nodes, "formula", self.inputs, results, self.constants)
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])

    def optimized(self, *outputs):
        """Checks the answers against ONNX Runtime, and lists the ops that the passes leave."""
        model = self.model(*outputs)
        check_model(model, self.feeds)
        return Program(model).ops()

    def work(self, *outputs):
        """The same, counted, without the views."""
        return Counter(op for op in self.optimized(*outputs) if op not in VIEWS)
