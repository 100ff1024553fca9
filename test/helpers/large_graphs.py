"""ONNX models of any number of nodes, in the shapes that make compilers slow."""

from itertools import count

import numpy as np
import onnx
from onnx import helper, numpy_helper

WIDTH = 16
KINDS = {}


class Graph:
    def __init__(self):
        self.nodes, self.inputs, self.weights, self.feeds = [], [], [], {}
        self.names, self.random = (f"v{k}" for k in count()), np.random.default_rng(0)

    def normal(self, *shape):
        return self.random.standard_normal(shape, np.float32)

    def input(self, array, shape=None):
        type = helper.np_dtype_to_tensor_dtype(array.dtype)
        self.feeds[name := next(self.names)] = array
        self.inputs.append(helper.make_tensor_value_info(name, type, shape or array.shape))
        return name

    def rows(self):
        return self.input(self.normal(3, WIDTH), [None, WIDTH])

    def constant(self, array):
        self.weights.append(numpy_helper.from_array(np.asarray(array), next(self.names)))
        return self.weights[-1].name

    def op(self, op, *inputs, **attributes):
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        self.nodes.append(helper.make_node(op, names, [next(self.names)], **attributes))
        return self.nodes[-1].output[0]

    def branch(self, op, *inputs):
        self.op(op, *inputs)
        node = self.nodes.pop()
        return helper.make_graph([node], op, [], [onnx.ValueInfoProto(name=node.output[0])])

    def grown(self, x, step, nodes):
        while len(self.nodes) < nodes:
            x = step(x)
        return x

    def model(self, results):
        outputs = [onnx.ValueInfoProto(name=name) for name in results]
        graph = helper.make_graph(self.nodes, "large", self.inputs, outputs, self.weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


def large_model(kind, nodes):
    """A model of about so many nodes, and its feeds."""
    g = Graph()
    return g.model(KINDS[kind](g, nodes)), g.feeds


def kind(function):
    KINDS[function.__name__] = function


@kind
def layers(g, nodes):
    """Residual blocks with a spelled-out normalization, each with weights of its own."""

    def block(x):
        y = g.op(
            "Relu", g.op("Add", g.op("MatMul", x, g.normal(WIDTH, WIDTH) / 64), g.normal(WIDTH))
        )
        y = g.op("Add", x, g.op("MatMul", y, g.normal(WIDTH, WIDTH) / 64))
        mean = g.op("ReduceMean", g.op("Mul", y, y), [-1])
        return g.op("Div", y, g.op("Sqrt", g.op("Add", mean, np.float32(1e-3))))

    return [g.grown(g.rows(), block, nodes)]


@kind
def elementwise(g, nodes):
    return [g.grown(g.rows(), lambda x: g.op("Abs", g.op("Sub", x, g.normal(WIDTH))), nodes)]


@kind
def views(g, nodes):
    def step(x):
        x = g.op("Reshape", g.op("Transpose", g.op("Identity", x)), [-1, WIDTH])
        return g.op("Slice", x, [-1], [-99], [1], [-1])

    return [g.grown(g.rows(), step, nodes)]


@kind
def rotations(g, nodes):
    """Views whose indices do not simplify."""
    return [g.grown(g.rows(), lambda x: g.op("Pad", x, [0, 3, 0, -3], mode="edge"), nodes)]


@kind
def skips(g, nodes):
    """Half of all tensors are alive at once, as in a backward pass."""
    w, stack = g.constant(g.normal(WIDTH, WIDTH) / 8), [g.rows()]
    while len(g.nodes) < nodes * 2 // 3:
        stack.append(g.op("Tanh", g.op("MatMul", stack[-1], w)))
    x = stack.pop()
    while stack:
        x = g.op("Max", x, stack.pop())
    return [x]


@kind
def pieces(g, nodes):
    """A size that is the sum of many."""
    return [g.op("Concat", *(g.op("Neg", g.rows()) for _ in range(nodes)), axis=0)]


@kind
def reshapes(g, nodes):
    def step(x):
        return g.op("Flatten", g.op("Unsqueeze", x, [1]))

    return [g.grown(g.rows(), step, nodes)]


@kind
def sizes(g, nodes):
    """Arithmetic on a dynamic size."""

    def step(n):
        return g.op("Mod", g.op("Add", g.op("Mul", n, [3]), [len(g.nodes)]), [1009])

    return [g.grown(g.op("Shape", g.rows()), step, nodes)]


@kind
def crops(g, nodes):
    """Each tensor's size is a function of the last one's."""

    def step(x):
        return g.op("Slice", g.op("Pad", g.op("Neg", x), [1, 0, 0, 0]), [1], [99], [0])

    return [g.grown(g.rows(), step, nodes)]


@kind
def constants(g, nodes):
    folded = g.grown(g.constant(g.normal(3, WIDTH)), lambda x: g.op("Neg", x), nodes)
    return [g.op("Add", g.rows(), folded)]


@kind
def checks(g, nodes):
    """Each node has indices to check."""
    order = g.input(g.random.permutation(WIDTH * 4))
    return [g.grown(order, lambda x: g.op("Gather", order, x), nodes)]


@kind
def branches(g, nodes):
    condition = g.input(np.array(True))

    def step(x):
        arms = {"then_branch": g.branch("Neg", x), "else_branch": g.branch("Relu", x)}
        return g.op("If", condition, **arms)

    return [g.grown(g.rows(), step, nodes // 3)]


@kind
def concatenation(g, nodes):
    x = g.rows()
    return [g.op("Concat", *(g.op("Add", x, g.normal(WIDTH)) for _ in range(nodes)), axis=1)]


@kind
def total(g, nodes):
    """One node with many operands, which are all alive at once."""
    x = g.rows()
    return [g.op("Sum", *(g.op("Mul", x, g.normal(WIDTH)) for _ in range(nodes)))]


@kind
def ports(g, nodes):
    """An input and an output for each node, with sizes that turn out to be equal."""
    x = g.rows()
    return [g.op("Add", x, g.rows()) for _ in range(nodes)]
