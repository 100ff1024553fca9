"""A random ONNX graph as it grows. Each node is run when it is added, for shapes and results."""

from contextlib import suppress

import numpy as np
from onnx import helper
from random_graphs.oracle import MOST_ELEMENTS, Node, Rejected, Value, model_of, require

SIZES = [1, 1, 2, 2, 3, 3, 4, 4, 5, 7, 8, 13, 16, 17, 32, 33, 48, 70]
DTYPES = [*["float32"] * 14, *["float16", "int64", "int32", "int8", "uint8"] * 2]
DTYPES += ["float64", "int64", "bool", "int16", "uint16", "uint32", "uint64"]


def _names_read(nodes):
    for node in nodes:
        yield from node.input
        for attribute in node.attribute:
            yield from _names_read(attribute.g.node)


def _extremes(dtype):
    if dtype.kind == "f":
        return [np.nan, np.inf, -np.inf]
    limits = np.iinfo(dtype)
    return [limits.min, limits.min + 1, limits.max // 2 + 1, limits.max - 1, limits.max]


class Graph:
    def __init__(self, random):
        self.random, self.numpy = random, np.random.default_rng(random.getrandbits(64))
        self.nodes, self.inputs, self.constants, self.outputs = [], {}, [], []
        self.named = {}
        """Every value; `values` has those that steps may build on."""
        self.values = []
        self.is_extreme = random.random() < 0.2
        self.sizes = SIZES + random.choice([[], [], [], [], [0, 0], [64, 131, 300]])
        self._dynamic_share = random.choice([0, 0, 0.4, 1, 1])
        self._size_name = random.choice([None, None, "n{}", "n{}", "n"])

    def value(self, array, precision=0):
        array = np.asarray(array)
        x = self.named[name] = Value(name := f"v{len(self.named)}", array, array.dtype, precision)
        return x

    def size(self):
        return self.random.choice(self.sizes)

    def constant(self, array, dtype=None):
        self.constants.append(x := self.value(np.asarray(array, dtype)))
        return x

    def source(self, array, constant=None, static=False):
        """A new input or constant."""
        if self.random.random() > 0.6 if constant is None else constant:
            return self.constant(array)
        x, name = self.value(array), self._size_name
        self.inputs[x] = [
            n if static or self.random.random() >= self._dynamic_share else name and name.format(n)
            for n in x.shape
        ]
        return x

    def fresh(self, shape, dtype, constant=None):
        """Floats are multiples of a half, so that their sums and products are exact."""
        require(np.prod(shape) <= MOST_ELEMENTS)
        if (dtype := np.dtype(dtype)).kind == "f":
            array = self.numpy.integers(-4, 5, shape) / 2
        else:
            bounds = {"b": (0, 2), "u": (0, 256), "i": (-128, 128)}[dtype.kind]
            array = self.numpy.integers(*bounds, shape)
        array = np.array(array).astype(dtype)
        if self.is_extreme and array.size and dtype.kind != "b" and self.random.random() < 0.7:
            count = self.random.randint(1, 3) if dtype.kind == "f" else array.size // 3 + 1
            extremes = self.numpy.choice(np.array(_extremes(dtype), dtype), count)
            array.flat[self.numpy.integers(array.size, size=count)] = extremes
        return self.source(array, constant)

    def operand(self, shape, dtype):
        """An earlier value of this type, or a new one."""
        known = [x for x in self.values if x.shape == tuple(shape) and x.dtype == dtype]
        if known and self.random.random() < 0.6:
            return self.random.choice(known)
        return self.fresh(shape, dtype)

    def op(self, op, *inputs, outputs=1, rounds=False, inner=(), holds=None, **attributes):
        """Operands that are lists or numbers become constants."""
        inputs = [x if x is None or isinstance(x, Value) else self.constant(x) for x in inputs]
        names = [x.name if x else "" for x in inputs]
        proto = helper.make_node(
            op, names, [self.value(0).name for _ in range(outputs)], **attributes
        )
        bodies = [x.g for x in proto.attribute]
        own = {x for body in bodies for x in _names_defined(body)}
        captured = {x for body in bodies for x in _names_read(body.node)} - own
        node = Node(proto, [x for x in (*names, *sorted(captured)) if x], rounds, list(inner))
        results = node.evaluate(self.named, holds)
        require(self.is_extreme or all(np.isfinite(x.numbers).all() for x in results))
        self.nodes.append(node)
        self.named |= {x.name: x for x in results}
        return results[0] if outputs == 1 else results

    def subgraph(self, arguments, build):
        """The graph of `build()`, and its results."""
        outer, self.nodes = self.nodes, []
        try:
            results = [self.op("Identity", x) for x in build()]
        finally:
            nodes, self.nodes = [x.proto for x in self.nodes], outer
        infos = [x.info([None] * getattr(x, "ndim", 0)) for x in arguments]
        return helper.make_graph(nodes, "body", infos, [x.info() for x in results]), results

    def attempt(self, steps, x):
        """The result of one of the steps, unless that does not suit `x`."""
        kept = len(self.nodes), len(self.outputs)
        with suppress(Rejected):
            return self.random.choice(steps)(self, x)
        del self.nodes[kept[0] :], self.outputs[kept[1] :]

    def grow(self, steps, count):
        random, unused = self.random, []
        while not self.values:
            shape = [self.size() for _ in range(random.choice([0, 1, 1, *[2, 3, 4] * 4]))]
            with suppress(Rejected):
                self.values.append(self.fresh(shape, random.choice(DTYPES), constant=False))
        for _ in range(5 * count):
            x = self.values[-1] if random.random() < 0.75 else random.choice(self.values)
            if len(self.values) <= count and (y := self.attempt(steps, x)):
                self.values.append(y)
                unused = [z for z in unused if z is not x or random.random() > 0.9] + [y]
        self.outputs += dict.fromkeys(unused or self.values)
        if random.random() < 0.15:
            self.outputs.append(random.choice([*self.outputs, self.values[0], *self.constants[:1]]))
        used = {*_names_read(x.proto for x in self.nodes), *(x.name for x in self.outputs)}
        self.inputs = {x: shape for x, shape in self.inputs.items() if x.name in used}
        self.constants = [x for x in self.constants if x.name in used]
        return self

    def model(self):
        inputs = [x.info(shape) for x, shape in self.inputs.items()]
        outputs = [x.info() for x in self.outputs]
        return model_of([x.proto for x in self.nodes], inputs, outputs, self.constants)

    def calls(self):
        """Feeds with their outputs: those it grew with, and others of another size if any fit."""
        yield {x.name: x.array for x in self.inputs}, self.outputs
        sizes = {n for x, shape in self.inputs.items() for n, m in zip(x.shape, shape) if n != m}
        for size in self.random.sample(sorted(sizes), min(3, len(sizes))):
            with suppress(Rejected):
                yield self._with_size(size, size + self.random.choice([1, 1, 2, 5, 16, 31]))
                return

    def _with_size(self, old, new):
        values = {x.name: x for x in self.constants}
        for x, declared in self.inputs.items():
            shape = [new if old == n != m else n for n, m in zip(x.shape, declared)]
            require(np.prod(shape) <= MOST_ELEMENTS)
            values[x.name] = Value(x.name, np.resize(x.array, shape), x.dtype)
        for node in self.nodes:
            results = node.evaluate(values, self.named[node.proto.output[0]].dtype)
            values |= {x.name: x for x in results}
        feeds = {x.name: values[x.name].array for x in self.inputs}
        return feeds, [values[x.name] for x in self.outputs]


def _names_defined(graph):
    yield from (x.name for x in graph.input)
    for node in graph.node:
        yield from node.output
        for attribute in node.attribute:
            yield from _names_defined(attribute.g)
