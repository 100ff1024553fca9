"""The linalg stage has upstream's named ops, reads back, and then compiles as the model does."""

import re

import numpy as np
import pytest
from models import normal, parse

import lowerline
from lowerline.tools.replay import saved_text

WEIGHTS = {
    "filters": normal(6, 4, 3, 3),
    "points": normal(6, 4, 1, 1),
    "planes": normal(4, 1, 3, 3),
    "halves": normal(6, 2, 3, 3),
    "pairs": normal(2, 2, 3, 3),
    "rods": normal(6, 4, 3),
    "cubes": normal(2, 4, 2, 2, 2),
    "bias": normal(6),
    "matrix": normal(8, 6),
    "turned": normal(6, 8),
    "octets": np.arange(48, dtype=np.int8).reshape(8, 6),
    "scale": np.float32(0.5),
    "vector": normal(8),
    "heads": np.int64([0, 0, 2, 4]),
    "merged": np.int64([0, 0, 8]),
    "margins": np.int64([0, 1, 2, 0, 0, 3]),
    "trimmed": np.int64([0, 1, -2, 0, 0, 3]),
    "wide": np.int64([3, 1, 5, 8]),
    "end": np.int64([8]),
    **{name: np.int64([k]) for k, name in enumerate(["zero", "one", "two", "three"])},
}
IMAGE, TOKENS = "n, 4, 7, 7", "n, 5, 8"
CASES = {
    "conv": (IMAGE, "y = Conv<pads = [1, 1, 1, 1]>(x, filters, bias)", "pad conv_2d_nchw_fchw"),
    "strided": (
        IMAGE,
        "y = Conv<strides = [2, 1], dilations = [1, 2]>(x, filters)",
        "conv_2d_nchw_fchw",
    ),
    "pointwise": (IMAGE, "y = Conv<strides = [2, 2]>(x, points)", "conv_2d_nchw_fchw"),
    "whole": ("n, 4, 3, 3", "y = Conv(x, filters)", "conv_2d_nchw_fchw"),
    "any size": (
        "n, 4, h, w",
        'y = Conv<auto_pad = "SAME_UPPER", strides = [2, 2]>(x, filters)',
        "pad conv_2d_nchw_fchw",
    ),
    "depthwise": (IMAGE, "y = Conv<group = 4>(x, planes)", "depthwise_conv_2d_nchw_chw"),
    "grouped": (IMAGE, "y = Conv<group = 2>(x, halves)", "conv_2d_ngchw_gfchw"),
    "one filter each": (IMAGE, "y = Conv<group = 2>(x, pairs)", "conv_2d_ngchw_gfchw"),
    "1d": ("n, 4, 7", "y = Conv(x, rods)", "conv_1d_ncw_fcw"),
    "3d": ("n, 4, 3, 3, 3", "y = Conv(x, cubes)", "conv_3d_ncdhw_fcdhw"),
    "max": (
        IMAGE,
        "r = Relu(x) y = MaxPool<kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1>(r)",
        "pad pooling_nchw_max",
    ),
    "average": (IMAGE, "y = AveragePool<kernel_shape = [3, 2]>(x)", "pooling_nchw_sum"),
    "global": (IMAGE, "r = Relu(x) y = GlobalAveragePool(r)", "pooling_nchw_sum"),
    "softmax": (IMAGE, "y = Softmax(x)", ""),
    "gemm": ("n, 8", "y = Gemm<transB = 1>(x, turned)", "matmul"),
    "matvec": ("n, 8", "y = MatMul(x, vector)", "matvec"),
    "linear": (TOKENS, "p = MatMul(x, matrix) y = Add(p, bias)", "matmul"),
    "decoded": (TOKENS, "w = DequantizeLinear(octets, scale) y = MatMul(x, w)", "matmul"),
    "shared lhs": ("n, 8, 5", "y = MatMul(turned, x)", "batch_matmul"),
    "gram": (
        TOKENS,
        "t = Transpose<perm = [0, 2, 1]>(x) y = MatMul(x, t)",
        "transpose batch_matmul",
    ),
    "attention": (
        "n, s, 8",
        """h = Reshape(x, heads)
        q = Transpose<perm = [0, 2, 1, 3]>(h)
        k = Transpose<perm = [0, 2, 3, 1]>(h)
        scores = MatMul(q, k)
        p = Softmax(scores)
        a = MatMul(p, q)
        t = Transpose<perm = [0, 2, 1, 3]>(a)
        y = Reshape(t, merged)""",
        "transpose transpose batch_matmul batch_matmul transpose",
    ),
    "pad": (TOKENS, "y = Pad(x, margins, scale)", "pad"),
    "flat": ("n, h, w", "t = Transpose<perm = [0, 2, 1]>(x) y = Flatten(t)", "transpose"),
    "split": ("n, 4, h, w", "y = DepthToSpace<blocksize = 2>(x)", "transpose"),
    "crop": (TOKENS, "y = Pad(x, trimmed)", ""),
    "expand": (TOKENS, "y = Expand(x, wide)", "broadcast"),
    "slice": (TOKENS, "y = Slice(x, one, end, two, three)", "extract_slice"),
}
PLAIN = "generic fill empty dim index extract yield cast collapse_shape expand_shape".split()


def named_ops(module):
    names = (op.name.partition(".") for op in module.walk())
    return [
        name for dialect, _, name in names if dialect in ("linalg", "tensor") and name not in PLAIN
    ]


def schedules(module):
    return sorted(re.findall(r"#ll.schedule<.*", str(lowerline.lower(module, "kernels"))))


def imported(case, batch):
    shape, nodes, _ = CASES[case]
    used = {name: x for name, x in WEIGHTS.items() if re.search(rf"\b{name}\b", nodes)}
    graph = f"g (float[{shape.replace('n', batch)}] x) => (y) {{ {nodes} }}"
    return lowerline.import_model(parse(graph, **used))


def read_back(module, folder):
    (path := folder / "named.mlir").write_text(saved_text(module))
    return lowerline.import_model(path)


def run(module, backend, x):
    return lowerline.InferenceSession(module, backend=backend).run(None, {"x": x})[0]


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("batch", ["1", "3", "n"])
def test_named_ops_mean_the_same(case, batch, tmp_path):
    module = imported(case, batch)
    named = read_back(lowerline.lower(module, "linalg"), tmp_path)
    found = [name for name in named_ops(named) if (name, case) != ("broadcast", "shared lhs")]
    assert found == CASES[case][2].split()
    sizes = CASES[case][0].replace("n", batch).split(", ")
    x = normal(*(int(size) if size.isdigit() else 6 - (size == "w") for size in sizes))
    backends = ["interp", "interp-loops", "native"] if batch == "n" else ["interp"]
    for backend in backends:
        np.testing.assert_allclose(run(named, backend, x), run(module, "interp", x), 1e-5, 1e-5)
    if batch != "3":
        assert schedules(named) == schedules(module)
