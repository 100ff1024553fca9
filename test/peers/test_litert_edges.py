"""Where LiteRT's reference kernels differ from TensorFlow's and ONNX's ops of the same names."""

import itertools

import numpy as np
import pytest
from tflite_files import (
    Op,
    Tensor,
    const,
    file_and_feeds,
    litert_results,
    options,
    result,
    side_by_side,
)

import lowerline

pytest.importorskip("ai_edge_litert.interpreter")

I8, U8, I16, I32, I64 = np.int8, np.uint8, np.int16, np.int32, np.int64
F16, F32, F64 = np.float16, np.float32, np.float64
NAN, INF = np.nan, np.inf
WILD = [NAN, -INF, -3e38, -1, 0, 2, 3e38, INF]
ROWS = list(itertools.product([NAN, -INF, 1, INF], repeat=3))
STEPS = {"strideH": 1, "strideW": 1}


def fed(x, dtype=F32, **encoding):
    return Tensor(np.array(x, dtype), **encoding)


def op(name, inputs, outputs=F32, given=None):
    inputs = [x if isinstance(x, Tensor) else const(x) for x in inputs]
    types = outputs if isinstance(outputs, list) else [outputs]
    return Op(name, inputs, [result(dtype) for dtype in types], given)


def casts():
    numbers = [NAN, -INF, -1e19, -3e9, -300, -1.5, 0.9, 255.5, 300, 7e4, 2**31, 5e9, 1e19, INF]
    for source in (F16, F32, F64):
        with np.errstate(over="ignore"):
            x = fed(numbers, source)
        for target in (I8, U8, I16, np.uint16, I32, np.uint32, I64, bool):
            yield op("CAST", [x], target)
    yield op("CAST", [fed([1 + 2**-11 + 2**-30], F64)], F16)
    yield op("CAST", [fed([-129, 300], I32)], U8)


def arithmetic():
    x, y = fed(np.reshape(WILD, (-1, 1))), fed(WILD)
    for name in ("ADD", "SUB", "MUL", "DIV"):
        yield op(name, [x, y], given=options(name.title()))
    for activation in (1, 4):  # RELU, and TANH, which does nothing here
        yield op("ADD", [x, y], given=options("Add", fusedActivationFunction=activation))
    yield op("ADD_N", [y, y, fed([-3e38] * 8)])
    yield op("MAXIMUM", [x, y])
    yield op("MINIMUM", [x, y])
    yield op("DIV", [fed([-(2**31), 7], I32), fed([-1], I32)], I32, options("Div"))
    codes, divisors = fed([-128, -7, 9], I8, scale=0.5, zero_point=3), fed([2], I8, scale=0.1)
    for name, inputs in (("NEG", []), ("FLOOR_DIV", [divisors]), ("FLOOR_MOD", [divisors])):
        yield Op(name, [codes, *inputs], [result(I8, scale=0.25)])
    halves = fed([NAN, *np.arange(-32, 4) / 15])
    yield op("FAKE_QUANT", [halves], given=options("FakeQuant", min=-5.1, max=-3.1, numBits=4))


def half_floats():
    """Each op rounds its result, and clips it."""
    x = fed([300, 1 + 2**-10, 3 + 2**-9], F16)
    square = op("MUL", [x, x], F16, options("Mul"))
    yield square
    yield op("ADD", [*square.outputs, fed([-60000, -1, -9], F16)], F16, options("Add"))


def windows():
    image = fed(np.reshape(ROWS, (1, 64, 3, 1)))
    given = options("Pool2D", filterHeight=1, filterWidth=2, **STEPS)
    for name in ("MAX_POOL_2D", "AVERAGE_POOL_2D", "L2_POOL_2D"):
        yield op(name, [image], given=given)
    yield op("AVERAGE_POOL_2D", [fed([[[[127], [126], [-3]]]], I8)], I8, given)
    w = np.ones((1, 1, 2, 1), F32)
    yield op("CONV_2D", [image, w, [0.0]], given=options("Conv2D", **STEPS))
    yield op("DEPTHWISE_CONV_2D", [image, w, [0.0]], given=options("DepthwiseConv2D", **STEPS))
    yield op("FULLY_CONNECTED", [image, [[1.0] * 3], [0.0]], given=options("FullyConnected"))
    yield op("BATCH_MATMUL", [fed(ROWS), [[1.0]] * 3], given=options("BatchMatMul"))


def resizing():
    yield op("RESIZE_BILINEAR", [fed(np.reshape(ROWS, (1, 64, 3, 1))), [64, 6]])
    noise = fed(np.random.default_rng(0).uniform(1, 9, (1, 3, 3001, 1)))
    for fields in ({}, {"alignCorners": True}, {"halfPixelCenters": True}):
        yield op("RESIZE_BILINEAR", [noise, [2, 7000]], given=options("ResizeBilinear", **fields))
    both = options("ResizeNearestNeighbor", alignCorners=True, halfPixelCenters=True)
    yield op("RESIZE_NEAREST_NEIGHBOR", [noise, [5, 57]], given=both)


def extremes():
    x, given = fed(ROWS), options("Reducer")
    for kind in ("Max", "Min"):
        name = kind.upper()
        yield op(f"REDUCE_{name}", [x, [1]], given=given)
        yield op(f"REDUCE_{name}", [x, const([], I32)], given=given)
        for row in ([NAN, 1], [1, NAN, 2], [-INF], [INF]):
            yield op(f"REDUCE_{name}", [fed(row), [0]], given=given)
        yield op(f"ARG_{name}", [x, 1], I32, options(f"Arg{kind}", outputType=2))
        yield op(f"UNSORTED_SEGMENT_{name}", [fed(np.transpose(ROWS)), [0, 0, 2], 4])
    for row in ([2, NAN, 1, 3, NAN, 2], [NAN, 1, NAN]):
        yield op("UNIQUE", [fed(row)], [F32, I32], options("Unique"))
    for k in (1, 2, 3):
        yield op("TOPK_V2", [x, k], [F32, I32])
    yield op("TOPK_V2", [fed([0.0, -0.0, 0.0, 1.0, -0.0]), 4], [F32, I32])


def few_elements():
    nothing, given = const(np.zeros((2, 0), F32)), options("Reducer")
    for axes in ([1], [0, 1]):
        yield op("REDUCE_MAX", [nothing, axes], given=given)
    codes = const(np.zeros((2, 0), I8), scale=0.5, zero_point=5)
    yield Op("MEAN", [codes, const([1])], [result(I8, scale=0.5, zero_point=5)], given)
    for name in ("SUM", "MEAN", "REDUCE_MIN"):
        yield op(name, [fed(3), [0]], given=given)
    yield Op("SELECT", [fed([False], bool), fed(1), fed([2])], [result(shape=[1])])


def ranges():
    for bounds in ((2.2, 2.45, 0.01), (0, 0.3, 0.1), (0, 300, 0.1), (2**24 - 3, 2**24 + 8, 1)):
        yield op("RANGE", [fed(bound) for bound in bounds])
    yield op("RANGE", [1.0, -0.4, -0.7])


def slices():
    x = fed(np.arange(20).reshape(4, 5))
    for begin, end, strides, masks in [
        ([-2, -5], [2, 5], [1, 2], {}),
        ([-9, 9], [2, -3], [1, -1], {}),
        ([3, 1], [2, -2], [1, -1], {"beginMask": 3}),
        ([-1, -3], [1, 3], [1, 1], {"shrinkAxisMask": 1}),
    ]:
        given = options("StridedSlice", offset=True, **masks)
        yield op("STRIDED_SLICE", [x, fed(begin, I32), end, strides], given=given)
    for begin, mask in ((-9, 0), (2, 2)):
        given = options("StridedSlice", ellipsisMask=1, shrinkAxisMask=2, beginMask=mask)
        yield op("STRIDED_SLICE", [x, [0, begin], [0, 0], [1, 1]], given=given)
    yield op("RESHAPE", [x, const([2, 10], I64)], given=options("Reshape", newShape=[10, 2]))
    yield op("ONE_HOT", [fed([2**32 + 1], I64), 3, 1.0, 0.0], given=options("OneHot", axis=-1))


def result_types():
    rows = fed([1, 0], I32)
    for dtype, scale in ((U8, 0.5), (U8, [0.5, 2.0]), (I8, 0.5)):
        table = const(np.array([[1, 200], [128, 7]]).astype(dtype), scale=scale)
        for wanted in (F32, F16, dtype)[: 4 - np.size(scale)]:
            yield op("EMBEDDING_LOOKUP", [rows, table], wanted)
    for encoding in ({}, {"scale": 0.5}):
        x = fed([[127, -128], [100, 3]], I8, **encoding)
        yield op("BATCH_MATMUL", [x, x], I32, options("BatchMatMul"))


def ignored_zero_points():
    x = fed([[[[3, -4]]]], I8, scale=1.0)
    for name, shape, axis, given in (
        ("DEPTHWISE_CONV_2D", (1, 1, 2, 2), 3, options("DepthwiseConv2D", **STEPS)),
        ("FULLY_CONNECTED", (2, 2), 0, options("FullyConnected")),
    ):
        for scale in (1.0, [1.0, 2.0]):
            w = const(np.arange(4, dtype=I8).reshape(shape), scale=scale, zero_point=5, axis=axis)
            yield Op(name, [x, w, const([0, 0], scale=scale)], [result(I8, scale=1.0)], given)


def boxes_without_area():
    boxes = fed([[0, 0, 1, 1], [2, 2, 2, 3], [4, 4, 5, 5], [6, 6, 7, 7], [8, 8, 9, 9]])
    inputs = [boxes, fed([0.9, 0.8, 0.7, 0.6, 0.1]), 6, fed(0.5), 0.2, 0.0]
    yield op("NON_MAX_SUPPRESSION_V5", inputs, [I32, F32, I32])


FAMILIES = [casts, arithmetic, half_floats, windows, resizing, extremes, few_elements, ranges]
FAMILIES += [slices, result_types, ignored_zero_points, boxes_without_area]


@pytest.mark.parametrize("family", FAMILIES)
def test_edges(backend, family):
    ops = list(family())
    file, feeds = file_and_feeds([side_by_side(*ops)])
    names = [f"{op.name}, op {k}" for k, op in enumerate(ops) for _ in op.outputs]
    expected = litert_results(file, feeds)
    session = lowerline.InferenceSession(file, backend=backend, threads=1)
    for dynamic in (False, True)[: 1 + (backend == "interp")]:
        for name, x in feeds.items() if dynamic else ():
            session.set_input_shape(name, [None] * x.ndim)
        for name, ours, theirs in zip(names, session.run(None, feeds), expected, strict=True):
            np.testing.assert_array_equal(ours, theirs, name, strict=True)


def test_a_product_of_codes_ignores_zero_points(backend):
    """As it did in LiteRT until 2.5, which refuses them."""
    codes = np.array([[127, -128], [100, 3]])
    x = fed(codes, I8, scale=0.5, zero_point=9)
    file, feeds = file_and_feeds(
        [side_by_side(op("BATCH_MATMUL", [x, x], I32, options("BatchMatMul")))]
    )
    (product,) = lowerline.InferenceSession(file, backend=backend).run(None, feeds)
    np.testing.assert_array_equal(product, codes @ codes)
