"""What a node must give: ONNX Runtime's result, where there is one right answer and it has it."""

from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

MOST_ELEMENTS = 40_000

# A small error in an operand would make a large one in the result. So it is with integer results.
_SHARP = "Ceil Floor Log Mod Pow Reciprocal Round Sign Sqrt TopK Unique".split()
# An infinity times a number that is nearly zero could be anything.
_PRODUCTS = "Conv Div Gemm Loop MatMul Mul PRelu Scan".split()
# The specification does not order NaN.
_ORDERING = """ArgMax ArgMin MaxPool ReduceMax ReduceMin ScatterElements ScatterND Sign TopK
Unique""".split()
# It does not say in which order, or how wide, these compute; that matters for extreme operands.
_ONLY_TAME = """BatchNormalization ConvTranspose Einsum Gelu InstanceNormalization
LayerNormalization Pow QuantizeLinear ReduceL2 ReduceLogSumExp Resize""".split()


class Rejected(Exception):
    """The step does not suit its operands, and another is drawn."""


def require(condition):
    if not condition:
        raise Rejected


@dataclass(eq=False)
class Value:
    name: str
    array: np.ndarray | list[np.ndarray]
    dtype: np.dtype
    precision: float = 0
    """How far right answers may differ, as a share of `scale`."""
    scale: float = 1
    """The largest number that went into it."""

    def __getattr__(self, name):
        return getattr(self.array, name)

    @property
    def tensors(self):
        return self.array if isinstance(self.array, list) else [self.array]

    @property
    def numbers(self):
        return np.concatenate([np.empty(0), *(x.ravel() for x in self.tensors)], dtype=float)

    @property
    def finite(self):
        return self.numbers[np.isfinite(self.numbers)]

    @property
    def is_exact(self):
        """Whether no rounding went into it, and sums and products of it need none."""
        if self.dtype.kind != "f" or self.precision:
            return not self.precision
        limit = 64 if self.dtype == np.float16 else np.inf
        return bool(((self.finite * 16 % 1 == 0) & (abs(self.finite) < limit)).all())

    @property
    def is_tame(self):
        return bool((abs(self.numbers) < 2**30).all())

    def info(self, shape=None):
        type = helper.np_dtype_to_tensor_dtype(self.dtype)
        if isinstance(self.array, list):
            return helper.make_tensor_sequence_value_info(self.name, type, None)
        return helper.make_tensor_value_info(self.name, type, shape)

    def assert_matches(self, actual, expected):
        if not isinstance(self.array, list):
            actual, expected = [actual], [expected]
        for a, b in zip(actual, expected, strict=True):
            if self.precision:
                atol = self.precision * self.scale
                np.testing.assert_allclose(a, b, 0, atol, err_msg=self.name, strict=True)
            else:
                np.testing.assert_array_equal(a, b, self.name, strict=True)


def model_of(nodes, inputs, outputs, constants=()):
    weights = [numpy_helper.from_array(x.array, x.name) for x in constants]
    graph = helper.make_graph(nodes, "random", inputs, outputs, weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


@dataclass
class Node:
    proto: onnx.NodeProto
    read: list[str]
    """Its operands, and then what its subgraphs read from outside."""
    rounds: bool
    inner: list[Value]
    """The results of its subgraphs."""

    def evaluate(self, values, dtype=None):
        """`dtype` is that of an empty sequence."""
        read = [values[name] for name in self.read]
        require(_is_specified(self.proto, *read) and not _is_a_known_fault(self.proto, *read))
        results = [
            Value(name, array, getattr(array, "dtype", dtype or read and read[0].dtype))
            for name, array in zip(self.proto.output, _run(self.proto, set(read)))
        ]
        self._judge([*read, *self.inner], results)
        return results

    def _judge(self, read, results):
        op, is_exact = self.proto.op_type, all(x.is_exact for x in read)
        if not all(x.is_tame for x in (*read, *results)):
            require(op not in _ONLY_TAME)
            require(op not in _PRODUCTS or not any(x.precision for x in read))
            require(op not in _ORDERING or not any(np.isnan(x.numbers).any() for x in read))
        require(is_exact or op not in _SHARP)
        for y in results:
            require(all(x.ndim <= 5 for x in y.tensors) and y.numbers.size <= MOST_ELEMENTS)
            if y.dtype.kind != "f":
                require(is_exact and not self.rounds or op in ("Shape", "Size", "SequenceLength"))
                continue
            y.scale = max([abs(y.finite).max(initial=1), *(x.scale for x in read)])
            require(y.scale < 2000)
            if self.rounds or not is_exact or not y.is_exact:
                own = 4e-3 if y.dtype == np.float16 else 1e-4
                y.precision = max([own, *(x.precision for x in read)])


def _run(node, values):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    inputs = [x.info(getattr(x, "shape", None)) for x in values]
    model = model_of([node], inputs, [onnx.ValueInfoProto(name=name) for name in node.output])
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        return session.run(None, {x.name: x.array for x in values})
    except Exception as error:
        raise Rejected from error


def _attributes(node):
    return {x.name: helper.get_attribute_value(x) for x in node.attribute}


def _largest_sum(node, x):
    return (abs(x.numbers) ** (2 if node.op_type == "ReduceSumSquare" else 1)).sum()


def _is_specified(node, x=None, y=None, *_):
    """Whether the specification gives an answer for operands that ONNX Runtime accepts."""
    match node.op_type:
        case "Cast" if x.dtype.kind == "f":
            to = helper.tensor_dtype_to_np_dtype(_attributes(node)["to"])
            return to.kind in "fb" or all(
                (np.iinfo(to).min <= x.numbers) & (x.numbers <= np.iinfo(to).max)
            )
        case "Reciprocal" | "Pow":  # it does not say which zero Max, Relu or a sum gives
            return x.numbers.all() or y is not None and (y.numbers >= 0).all()
        case "Conv":  # nor whether padding is multiplied
            return y.is_tame
        case "ReduceSum" | "ReduceSumSquare" | "ReduceL1" if x.dtype.kind in "iu":
            return _largest_sum(node, x) <= np.iinfo(x.dtype).max  # to wrap or to saturate
        case "Compress":
            return y.size <= x.shape[_attributes(node)["axis"]]
    return True


def _is_a_known_fault(node, x=None, y=None, *_):
    """Where ONNX Runtime departs from the specification; test_onnxruntime_faults.py shows how."""
    match node.op_type:
        case "MatMulInteger":
            return not x.shape[-1]
        case "MaxPool":
            return -np.inf in x.numbers
        case "ReduceSum" | "ReduceSumSquare" | "ReduceL1":
            return x.dtype.kind != "f" and _largest_sum(node, x) >= 2**53
        case "ConcatFromSequence":
            axis = _attributes(node)["axis"]
            return len({tuple(np.delete(item.shape, axis)) for item in x.tensors}) > 1
    return False
