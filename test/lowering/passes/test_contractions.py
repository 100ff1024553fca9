"""A product with narrow weights is a contraction that decodes them itself."""

import ml_dtypes
import numpy as np
import pytest
from compiling import kernel_ops
from models import assert_close, integers, normal, parse

import lowerline
from lowerline.dialects import ll

ROWS, DEPTH, COLUMNS, BLOCK = 6, 64, 48, 32
W, BYTES = normal(DEPTH, COLUMNS), integers(np.int8, DEPTH, COLUMNS)
NIBBLES = (BYTES >> 4).astype(ml_dtypes.int4)
TYPES = {"float": np.float32, "float16": np.float16, "uint8": np.uint8}
TYPES["bfloat16"] = ml_dtypes.bfloat16
SCALE, SCALES, BLOCK_SCALES = np.float32(0.5), normal(COLUMNS), normal(DEPTH // BLOCK, COLUMNS)

# The type of the data; what makes `w` of `stored`; and what it should be.
WEIGHTS = {
    "bfloat16": ("bfloat16", "Identity(stored)", W.astype(ml_dtypes.bfloat16), {}, 1),
    "float16": ("float16", "Identity(stored)", W.astype(np.float16), {}, 1),
    "cast float16": ("float", "Cast<to = 1>(stored)", W.astype(np.float16), {}, 1),
    "int8": ("float", "DequantizeLinear(stored, s)", BYTES, {"s": SCALE}, SCALE),
    "int8 by channel": ("float", "DequantizeLinear(stored, s)", BYTES, {"s": SCALES}, SCALES),
    "int4 by block": (
        "float",
        f"DequantizeLinear<axis = 0, block_size = {BLOCK}>(stored, s)",
        NIBBLES,
        {"s": BLOCK_SCALES},
        BLOCK_SCALES.repeat(BLOCK, 0),
    ),
}
PRODUCTS = {
    "plain": "y = MatMul(x, w)",
    "transposed": "t = Transpose(w) y = Gemm<transB = 1>(x, t)",
    "reshaped": f"""split = Constant<value_ints = [{DEPTH}, 3, -1]>() v = Reshape(w, split)
        whole = Constant<value_ints = [{DEPTH}, -1]>() u = Reshape(v, whole) y = MatMul(x, u)""",
}
sizes = pytest.mark.parametrize("rows", [ROWS, "n"], ids=["static", "dynamic"])


def check(model, x, expected, tolerance=1e-5):
    ops = kernel_ops(model)
    constants = [op.value.data for op in ops if isinstance(op, ll.ConstantOp)]
    assert [op.name for op in ops].count("ll.contraction") == 1
    assert max(constants, key=np.size).itemsize < 4
    (y,) = lowerline.InferenceSession(model).run(None, {"x": x})
    assert_close([y.astype(np.float64)], [expected.astype(np.float64)], tolerance)


@sizes
@pytest.mark.parametrize("product", PRODUCTS)
@pytest.mark.parametrize("weights", WEIGHTS)
def test_decoded_weights(weights, product, rows):
    type, decode, stored, others, scale = WEIGHTS[weights]
    graph = f"g ({type}[{rows}, {DEPTH}] x) => (y) {{ w = {decode} {PRODUCTS[product]} }}"
    x = normal(ROWS, DEPTH).astype(TYPES[type])
    expected = x.astype(np.float64) @ (stored.astype(np.float64) * scale)
    rounding = max(1e-5, float(ml_dtypes.finfo(x.dtype).eps))
    check(parse(graph, stored=stored, **others), x, expected, rounding)


@sizes
def test_weights_stored_by_column(rows):
    graph = f"""g (float[{rows}, {DEPTH}] x) => (y) {{
        w = DequantizeLinear<axis = 0>(stored, s, zero) y = Gemm<transB = 1>(x, w) }}"""
    x, zero = normal(ROWS, DEPTH), integers(np.int8, COLUMNS)
    model = parse(graph, stored=BYTES.T, s=SCALES, zero=zero)
    check(model, x, x @ ((BYTES.astype(np.float64) - zero) * SCALES))


@sizes
@pytest.mark.parametrize("zero", ["", ", zero"], ids=["symmetric", "zero point"])
def test_integer_products(zero, rows):
    graph = f"g (uint8[{rows}, {DEPTH}] x) => (y) {{ y = MatMulInteger(x, w{zero}) }}"
    x = integers(np.uint8, ROWS, DEPTH)
    check(parse(graph, w=BYTES, zero=np.uint8(3)), x, (x.astype(int) - 3 * bool(zero)) @ BYTES, 0)


@sizes
def test_packed_nibbles(rows):
    graph = f"""g (float[{rows}, {DEPTH}] x) => (y) {{ y = com.microsoft.MatMulNBits
        <K = {DEPTH}, N = {COLUMNS}, bits = 4, block_size = {BLOCK}>(x, w, s) }}"""
    x, codes = normal(ROWS, DEPTH), (NIBBLES.astype(int) + 8).T.astype(np.uint8)
    stored = (codes[:, ::2] | codes[:, 1::2] << 4).reshape(COLUMNS, -1, BLOCK // 2)
    model = parse(graph, w=stored, s=BLOCK_SCALES.T.ravel())
    check(model, x, x @ (NIBBLES.astype(np.float64) * BLOCK_SCALES.repeat(BLOCK, 0)))
