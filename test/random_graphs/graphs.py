"""Random ONNX graphs. ONNX Runtime runs each node as it is added, for shapes and results."""

from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

SIZES = [1, 1, 2, 2, 3, 3, 4, 4, 5, 7, 8, 13, 16, 17, 32, 33, 48, 70]
DTYPES = [*["float32"] * 8, "float64", "float16", "int64", "int64", "int32", "int8", "uint8"]
MOST_ELEMENTS = 40_000


class Rejected(Exception):
    """The step does not suit its operands, and another is drawn."""


def require(condition):
    if not condition:
        raise Rejected


@dataclass(eq=False)
class Value:
    name: str
    array: np.ndarray
    exact: bool = True
    """Whether no rounding went into it, so that comparing or truncating it has one right answer."""

    def __getattr__(self, name):
        return getattr(self.array, name)

    def info(self, shape=None):
        type = helper.np_dtype_to_tensor_dtype(self.dtype)
        return helper.make_tensor_value_info(self.name, type, shape)


def _model(nodes, inputs, outputs, constants=()):
    weights = [numpy_helper.from_array(x.array, x.name) for x in constants]
    graph = helper.make_graph(nodes, "random", inputs, outputs, weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


def _evaluate(node, values):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    outputs = [onnx.ValueInfoProto(name=name) for name in node.output]
    model = _model([node], [x.info(x.shape) for x in values], outputs)
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        return session.run(None, {x.name: x.array for x in values})
    except Exception as error:
        raise Rejected from error


class Graph:
    def __init__(self, random):
        self.random, self.count = random, 0
        self.nodes, self.inputs, self.constants, self.values, self.outputs = [], [], [], [], []
        self.declared = {}
        self.dynamic_share = random.choice([0, 0, 0.4, 1])
        self.sizes = SIZES + [0, 0] * (random.random() > 0.85)

    def __repr__(self):
        return onnx.printer.to_text(self.model()) + repr({x.name: x.shape for x in self.inputs})

    def value(self, array, exact=True):
        self.count += 1
        return Value(f"v{self.count}", np.asarray(array), exact)

    def size(self):
        return self.random.choice(self.sizes)

    def constant(self, array, dtype=None):
        self.constants.append(x := self.value(np.asarray(array, dtype)))
        return x

    def source(self, array, constant=None):
        """A new input or constant."""
        if self.random.random() > 0.6 if constant is None else constant:
            return self.constant(array)
        self.inputs.append(x := self.value(array))
        self.declared[x] = [
            None if self.random.random() < self.dynamic_share else n for n in x.shape
        ]
        return x

    def fresh(self, shape, dtype, constant=None):
        """Floats are multiples of a half, so that their sums and products are exact."""
        require(np.prod(shape) <= MOST_ELEMENTS)
        rng, dtype = np.random.default_rng(self.count), np.dtype(dtype)
        if dtype.kind == "f":
            array = rng.integers(-4, 5, shape) / 2
        else:
            array = rng.integers(*{"b": (0, 2), "u": (0, 256), "i": (-128, 128)}[dtype.kind], shape)
        return self.source(np.asarray(array).astype(dtype), constant)

    def operand(self, shape, dtype):
        """An earlier value of this type, or a new one."""
        known = [x for x in self.values if x.shape == tuple(shape) and x.dtype == dtype]
        if known and self.random.random() < 0.6:
            return self.random.choice(known)
        return self.fresh(shape, dtype)

    def op(self, op, *inputs, outputs=1, rounds=False, captured=(), **attributes):
        """Operands that are lists or numbers become constants."""
        inputs = [x if isinstance(x, Value) else self.constant(x) for x in inputs]
        results = [self.value(0) for _ in range(outputs)]
        names = ([x.name for x in values] for values in (inputs, results))
        node = helper.make_node(op, *names, **attributes)
        read = list(dict.fromkeys([*inputs, *captured]))
        for result, array in zip(results, _evaluate(node, read)):
            result.array, result.exact = array, not rounds and all(x.exact for x in read)
            require(array.size <= MOST_ELEMENTS and array.ndim <= 5)
            if array.dtype.kind == "f":
                require((abs(array) < 2000).all())
                result.exact &= bool((array * 16 % 1 == 0).all())
                require(array.dtype != np.float16 or result.exact and (abs(array) < 64).all())
            else:
                require(result.exact and (abs(array.astype(float)) < 2**30).all())
        self.nodes.append(node)
        return results[0] if outputs == 1 else results

    def subgraph(self, arguments, build):
        """The graph of `build()`, and the outer values that it reads."""
        outer, self.nodes = self.nodes, []
        try:
            results = [self.op("Identity", x) for x in build()]
        finally:
            nodes, self.nodes = self.nodes, outer
        infos = [x.info([None] * x.ndim) for x in arguments]
        return helper.make_graph(nodes, "body", infos, [x.info() for x in results]), results

    def visible(self):
        return [*self.inputs, *self.constants, *self.values]

    def grow(self, steps, count):
        random = self.random
        while not self.values:
            shape = [self.size() for _ in range(random.choice([1, 2, 2, 3, 3, 4, 4]))]
            if np.prod(shape) <= MOST_ELEMENTS:
                self.values.append(self.fresh(shape, random.choice(DTYPES), constant=False))
        unused = []
        for _ in range(4 * count):
            x = self.values[-1] if random.random() < 0.75 else random.choice(self.values)
            kept = len(self.nodes)
            try:
                self.values.append(random.choice(steps)(self, x))
            except Rejected:
                del self.nodes[kept:]
                continue
            unused = [y for y in unused if y is not x or random.random() > 0.9] + self.values[-1:]
            if len(self.values) > count:
                break
        self.outputs = list(dict.fromkeys(unused or self.values))
        return self

    def model(self):
        inputs = [x.info(self.declared[x]) for x in self.inputs]
        return _model(self.nodes, inputs, [x.info() for x in self.outputs], self.constants)

    def feeds(self):
        return {x.name: x.array for x in self.inputs}

    def assert_results(self, results):
        floats = [x.array for x in self.values if x.dtype.kind == "f"]
        scale = max([1, *(float(abs(x).max(initial=0)) for x in floats)])
        for actual, x in zip(results, self.outputs, strict=True):
            if x.dtype.kind == "f":
                np.testing.assert_allclose(actual, x.array, 0, 1e-4 * scale, strict=True)
            else:
                np.testing.assert_array_equal(actual, x.array, strict=True)
