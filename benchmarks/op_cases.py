"""The one-node models that ops.py times: for each family of ops, at a small and a large size."""

from dataclasses import dataclass

import numpy as np
from onnx import ValueInfoProto, helper, numpy_helper


class Weight:
    """An input that is stored in the model. So are plain numbers and lists."""

    def __init__(self, value):
        self.value = value


@dataclass
class Case:
    op: str
    inputs: tuple
    attributes: dict
    outputs: int
    note: str

    @property
    def label(self):
        shape = "x".join(map(str, self.inputs[0].shape))
        return f"{self.op}{f', {self.note}' if self.note else ''} | {shape}"

    def model(self):
        """The model and its feeds."""
        names = ["" if x is None else f"x{i}" for i, x in enumerate(self.inputs)]
        given = {name: x for name, x in zip(names, self.inputs) if name}
        feeds = {name: x for name, x in given.items() if isinstance(x, np.ndarray)}
        weights = [
            numpy_helper.from_array(np.asarray(getattr(x, "value", x)), name)
            for name, x in given.items()
            if name not in feeds
        ]
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ]
        results = [f"y{i}" for i in range(self.outputs)]
        nodes = [helper.make_node(self.op, names, results, **self.attributes)]
        outputs = [ValueInfoProto(name=name) for name in results]
        graph = helper.make_graph(nodes, self.op, inputs, outputs, weights)
        imports = [helper.make_opsetid("", 23 if self.op == "Attention" else 21)]
        return helper.make_model(graph, opset_imports=imports, ir_version=11), feeds


def case(op, *inputs, outputs=1, note="", **attributes):
    return Case(op, inputs, attributes, outputs, note)


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, dtype=np.float32)


def integers(limit, *shape, dtype=np.int64):
    return np.random.default_rng(shape).integers(0, limit, shape).astype(dtype)


def weight(*shape):
    return Weight(normal(*shape, seed=1) / np.float32(np.prod(shape[1:]) ** 0.5))


def matrix(large, seed=0):
    return normal(1024, 1024, seed=seed) if large else normal(8, 64, seed=seed)


def image(large):
    return normal(1, 64, 112, 112) if large else normal(1, 8, 12, 12)


def arithmetic(large):
    x = matrix(large)
    yield case("Add", x, matrix(large, 1))
    yield case("Div", x, normal(len(x), 1), note="broadcast")
    yield case("Where", x > 0, x, matrix(large, 1))


def functions(large):
    x = matrix(large)
    yield from (case(op, x) for op in ("Exp", "Tanh", "Sin"))
    yield case("Log", np.abs(x) + 1)
    yield case("Pow", np.abs(x), np.float32(1.7))


def activation(large):
    yield from (case(op, matrix(large)) for op in ("Relu", "Sigmoid", "Gelu"))


def cast(large):
    yield case("Cast", matrix(large), to=10, note="to float16")
    yield case("Cast", integers(255, *matrix(large).shape, dtype=np.uint8), to=1, note="from uint8")


def reduction(large):
    x = matrix(large)
    yield case("ReduceSum", x, [1], note="rows")
    yield case("ReduceMax", x, [0], note="columns")
    yield case("ArgMax", x, axis=1)
    yield case("CumSum", x, 1)


def normalization(large):
    x, y = matrix(large), image(large)
    row, channel = Weight(normal(x.shape[1])), Weight(normal(y.shape[1]) ** 2 + 1)
    yield case("Softmax", x)
    yield case("LayerNormalization", x, row, row)
    yield case("InstanceNormalization", y, channel, channel)
    yield case("BatchNormalization", y, *[channel] * 4)


def matmul(large):
    n = 768 if large else 32
    yield case("MatMul", normal(n // 2, n), weight(n, n), note="weights")
    yield case("MatMul", normal(1, 2 * n), weight(2 * n, 2 * n), note="vector")
    yield case("Einsum", normal(8, n // 4, 64), normal(8, n // 3, 64), equation="bik,bjk->bij")


def attention(large):
    shape = (1, 12, 256, 64) if large else (1, 2, 8, 16)
    yield case("Attention", *(normal(*shape, seed=seed) for seed in range(3)))


def convolution(large):
    x = normal(1, 64, 56, 56) if large else image(large)
    c = x.shape[1]
    yield case("Conv", x, weight(c, c, 3, 3), pads=[1] * 4, note="3x3")
    yield case("Conv", x, weight(2 * c, c, 1, 1), note="1x1")
    yield case("Conv", x, weight(c, 1, 3, 3), pads=[1] * 4, group=c, note="depthwise")
    yield case("Conv", x.reshape(1, c, -1), weight(c, c, 5), dilations=[3], note="1-D")
    yield case("ConvTranspose", x, weight(c, c // 2, 4, 4), strides=[2, 2], pads=[1] * 4)


def pooling(large):
    window = dict(kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    yield case("MaxPool", image(large), **window)
    yield case("AveragePool", image(large), **window)
    yield case("GlobalAveragePool", image(large))


def sampling(large):
    x = image(large)[:, :16].copy()
    for mode in ("nearest", "linear"):
        yield case("Resize", x, None, Weight(np.float32([1, 1, 2, 2])), mode=mode, note=mode)
    yield case("GridSample", x, np.tanh(normal(1, *x.shape[2:], 2)))


def layout(large):
    x = image(large)
    yield case("Transpose", x, perm=[0, 2, 3, 1])
    yield case("Concat", x, -x, axis=1)
    yield case("Slice", x, [1, 1], [-1, -1], [2, 3], [1, 2])
    yield case("Pad", x, [0, 0, 2, 2, 0, 0, 2, 2], mode="reflect")


def indexing(large):
    x = matrix(large)
    rows, columns = x.shape
    yield case("Gather", x, integers(rows, rows))
    yield case("GatherElements", x, integers(columns, rows, columns), axis=1)
    yield case("ScatterND", x, np.arange(0, rows, 2)[:, None], x[::2] + 1)


def selection(large):
    x = matrix(large)
    yield case("TopK", x, [5], outputs=2)
    yield case("NonZero", x > 1)
    yield case("Unique", integers(1000, x.size // 8))


def quantization(large):
    x, n, scale = matrix(large), 768 if large else 32, np.float32(0.05)
    yield case("QuantizeLinear", x, scale, np.uint8(128))
    yield case("DequantizeLinear", integers(255, *x.shape, dtype=np.uint8), scale, np.uint8(128))
    # Seven bits, since ONNX Runtime's products saturate on AVX2 with eight.
    left, right = integers(128, n // 2, n, dtype=np.uint8), integers(128, n, n, dtype=np.int8)
    yield case("MatMulInteger", left, Weight(right))


def recurrent(large):
    steps, batch, n = (64, 8, 256) if large else (8, 1, 16)
    for op, gates in dict(LSTM=4, GRU=3).items():
        w = Weight(weight(gates * n, n).value[None])
        yield case(op, normal(steps, batch, n), w, w, hidden_size=n)


def control(large):
    x = matrix(large)
    total, row, new, out = (
        helper.make_tensor_value_info(name, 1, x.shape[1:]) for name in "total row new out".split()
    )
    nodes = [
        helper.make_node("Add", ["total", "row"], ["new"]),
        helper.make_node("Relu", ["new"], ["out"]),
    ]
    body = helper.make_graph(nodes, "body", [total, row], [new, out])
    yield case("Scan", x[0].copy(), x, body=body, num_scan_inputs=1, outputs=2)


def signal(large):
    yield case("DFT", normal(64, 1024, 2) if large else normal(2, 64, 2))


def detection(large):
    count = 4000 if large else 40
    corners = 10 * normal(1, count, 2)
    boxes = np.concatenate([corners, corners + 4], -1)
    yield case("NonMaxSuppression", boxes, normal(1, 2, count), [100], Weight(np.float32([0.4])))
    x = image(large)
    starts = np.abs(normal(count // 40, 2))
    regions = np.concatenate([starts, starts + x.shape[-1] / 2], -1)
    size = dict(output_height=7, output_width=7, sampling_ratio=2)
    yield case("RoiAlign", x, regions, np.zeros(len(regions), np.int64), **size)


FAMILIES = {
    family.__name__: family
    for family in (
        *(arithmetic, functions, activation, cast, reduction, normalization, matmul, attention),
        *(convolution, pooling, sampling, layout, indexing, selection, quantization, recurrent),
        *(control, signal, detection),
    )
}
