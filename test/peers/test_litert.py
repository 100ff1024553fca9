"""Every op of the tfl dialect against LiteRT's reference kernels, with static and dynamic sizes."""

from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest
from flatbuffers import flexbuffers
from models import assert_close
from tflite_files import (
    Op,
    Subgraph,
    Tensor,
    const,
    file_and_feeds,
    litert_results,
    litert_runs,
    one_op,
    options,
    result,
    state,
    strings,
    table,
    table_lookups,
)

import lowerline
from lowerline.dialects.tfl import OPS

litert = pytest.importorskip("ai_edge_litert.interpreter")

REFERENCE = litert.OpResolverType.BUILTIN_REF
OPTIMIZED = litert.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
RANDOM = np.random.default_rng(0)
SAME, VALID = 0, 1
RELU, RELU_N1_TO_1, RELU6, TANH = 1, 2, 3, 4
I8, U8, I16, I32, I64 = np.int8, np.uint8, np.int16, np.int32, np.int64
CASES = []


def case(name, inputs, outputs=None, given=None, *, steps=0, subgraphs=(), kernels=REFERENCE):
    """By default there is one output, like the first input. Integers may be `steps` off."""
    inputs = [x if x is None or isinstance(x, Tensor) else const(x) for x in inputs]
    outputs = outputs or like(inputs[0])
    graph = one_op(name, inputs, outputs if isinstance(outputs, list) else [outputs], given)
    types = "-".join(dict.fromkeys(x.array.dtype.name for x in inputs if x))
    CASES.append(pytest.param([graph, *subgraphs], steps, kernels, id=f"{name}-{types}-"))


def like(x):
    return result(x.array.dtype, scale=x.scale, zero_point=x.zero_point)


def f(*shape, low=-3.0, high=3.0):
    return Tensor(RANDOM.uniform(low, high, shape).astype(np.float32))


def ints(*shape, low=-9, high=10, dtype=I32):
    return Tensor(RANDOM.integers(low, high, shape).astype(dtype))


def fed(x, dtype=I32):
    return Tensor(np.array(x, dtype))


def flags(*shape):
    return ints(*shape, low=0, high=2, dtype=bool)


def encoding(dtype, span, zero_point):
    """Codes that cover about `span`. Those of int16 are symmetric."""
    zero_point = {I8: zero_point, U8: zero_point + 128, I16: 0}[dtype]
    return {"scale": span / (65535 if dtype == I16 else 255), "zero_point": zero_point}


def q(*shape, dtype=I8, span=6.1, zero_point=-7):
    info = np.iinfo(dtype)
    array = RANDOM.integers(info.min, info.max + 1, shape).astype(dtype)
    return Tensor(array, **encoding(dtype, span, zero_point))


def q_out(dtype=I8, span=9.7, zero_point=11):
    return result(dtype, **encoding(dtype, span, zero_point))


def weights(*shape, axis=None, most=127, dtype=I8):
    """Symmetric, with a scale for each channel along `axis`."""
    scale = RANDOM.uniform(0.1, 0.5, 1 if axis is None else shape[axis]) / most
    array = RANDOM.integers(-most, most + 1, shape).astype(dtype)
    return Tensor(array, constant=True, scale=scale, axis=axis or 0)


def int4_weights(*shape, axis):
    w = weights(*shape, axis=axis, most=7, dtype=ml_dtypes.int4)
    low, high = (w.array.astype(I8).reshape(-1, 2) & 15).astype(U8).T
    w.data = (low | high << 4).tobytes()
    return w


def bias(x, w, count, dtype=I32):
    scale = np.float32(x.scale) * np.float32(w.scale)
    return const(RANDOM.integers(-3000, 3000, count).astype(dtype), scale=scale)


def elementwise():
    for name in "ABS CEIL COS ELU EXP FLOOR GELU HARD_SWISH LOGISTIC NEG ROUND SIGN SIN".split():
        case(name, [f(3, 7)])
    for name in "LOG_SOFTMAX RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 SQUARE TANH ZEROS_LIKE".split():
        case(name, [f(2, 3, 7, low=-8, high=8)])
    for name in ("LOG", "RSQRT", "SQRT"):
        case(name, [f(3, 7, low=0.1)])
    case("ROUND", [fed([0.5, 1.5, -2.5], np.float32)])
    case("GELU", [f(3, 7)], given=options("Gelu", approximate=True))
    case("LEAKY_RELU", [f(3, 7)], given=options("LeakyRelu", alpha=0.3))
    case("SOFTMAX", [f(2, 3, 7)], given=options("Softmax", beta=0.7))
    case("PRELU", [f(2, 3, 4, 5), f(1, 1, 5)])
    case("L2_NORMALIZATION", [f(2, 3, 5)], given=options("L2Norm"))
    case("L2_NORMALIZATION", [f(2, 5, low=0, high=0)], given=options("L2Norm"))
    lrn = options("LocalResponseNormalization", radius=2, bias=1.5, alpha=0.3, beta=0.6)
    # The reference kernel leaves the last channel out of each window; the usual one does not.
    case("LOCAL_RESPONSE_NORMALIZATION", [f(1, 2, 3, 7)], given=lrn, kernels=OPTIMIZED)
    case("FAKE_QUANT", [f(40)], given=options("FakeQuant", min=-1.3, max=2.1, numBits=5))
    case("BUCKETIZE", [f(4, 5)], result(I32), options("Bucketize", boundaries=[-1.0, 0.5, 2.0]))
    for name in ("ADD", "SUB", "MUL", "DIV"):
        case(
            name, [f(2, 1, 5), f(3, 1)], given=options(name.title(), fusedActivationFunction=RELU6)
        )
        given = options(name.title(), fusedActivationFunction=RELU_N1_TO_1 * (name == "SUB"))
        case(name, [ints(4, 5), ints(5, low=1)], given=given)
    for name in "FLOOR_DIV FLOOR_MOD MAXIMUM MINIMUM SQUARED_DIFFERENCE".split():
        case(name, [f(4, 5), f(5)])
        case(name, [ints(4, 4), fed([-4, -1, 2, 3])])
    case("POW", [f(4, 5, low=0.1), f(5)])
    case("POW", [ints(4, 5), ints(5, low=0, high=5)])
    case("ATAN2", [f(4, 5), f(4, 5)])
    case("ADD_N", [f(4, 5), f(4, 5), f(4, 5)])
    case("BITWISE_XOR", [ints(4, 5), ints(5)])
    case("RIGHT_SHIFT", [ints(4, 5, low=-999, high=999), ints(5, low=0)])
    for name in "EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL".split():
        case(name, [ints(4, 5, low=6), ints(5, low=6)], result(bool))
    case("LESS", [q(4, 5), q(5, span=3, zero_point=20)], result(bool))
    case("LOGICAL_AND", [flags(4, 5), flags(5)])
    case("LOGICAL_OR", [flags(4, 5), flags(5)])
    case("LOGICAL_NOT", [flags(4, 5)])
    for x, dtype in [(f(9), I32), (ints(9), np.float32), (ints(9), bool), (flags(9), I64)]:
        case("CAST", [x], result(dtype))
    case("BITCAST", [f(2, 3)], result(I32))
    case("BITCAST", [ints(2, 3)], result(U8))


def quantized_elementwise():
    for dtype in (I8, U8, I16):
        x, y = q(20, 30, dtype=dtype), q(30, dtype=dtype, span=3.3, zero_point=25)
        case("ADD", [x, y], q_out(dtype), options("Add", fusedActivationFunction=RELU))
        case("SUB", [x, y], q_out(dtype), options("Sub"))
        case("MUL", [x, y], q_out(dtype), options("Mul"))
        case("LEAKY_RELU", [x], q_out(dtype), options("LeakyRelu", alpha=0.3))
        case("RELU", [x], q_out(dtype))
        case("DEQUANTIZE", [x], result())
        case("QUANTIZE", [f(20, 30, low=-6, high=6)], q_out(dtype))
        case("QUANTIZE", [x], q_out(I8, span=4.3))
        case("MEAN", [q(2, 7, 7, 9, dtype=dtype), [1, 2]], q_out(dtype, 2.3), options("Reducer"))
    x, unit = q(20, 30), {"scale": 1 / 256, "zero_point": -128}
    case("QUANTIZE", [fed([0.25, 0.75, -0.25, -1.25, 99], np.float32)], result(I8, scale=0.5))
    case("QUANTIZE", [f(3, 4)], result(I8, (3, 4), scale=[0.1, 0.2, 0.03], zero_point=[1, 2, 3]))
    case("DEQUANTIZE", [weights(3, 4, 5, axis=1)], result())
    case("DEQUANTIZE", [const(f(3, 4).array, np.float16)], result())
    for name in ("ABS", "RELU_0_TO_1", "RELU_N1_TO_1"):
        case(name, [x], q_out())
    case("RELU6", [q(20, 30, span=20)], q_out(span=14))
    case("SQUARED_DIFFERENCE", [x, q(30, span=3.3)], q_out(span=30))
    case("PRELU", [x, const(q(30, span=1))], q_out())
    case("MAXIMUM", [x, q(30)])
    case("SUM", [q(4, 5, 6), [1]], q_out(span=20), options("Reducer", keepDims=True))
    case("REDUCE_MAX", [x, [1]], given=options("Reducer"))
    case("ARG_MAX", [x, 1], result(I32), options("ArgMax", outputType=2))
    case("LOGISTIC", [x], result(I8, **unit))
    case("TANH", [x], result(I8, scale=1 / 128))
    case("SOFTMAX", [x], result(I8, **unit), options("Softmax", beta=1.0), steps=1)
    case("LOG_SOFTMAX", [x], result(I8, scale=1 / 16, zero_point=127), steps=1)
    case("L2_NORMALIZATION", [x], result(I8, scale=1 / 128), options("L2Norm"), steps=1)
    for name in ("LOGISTIC", "SOFTMAX", "TANH"):  # LiteRT interpolates in tables
        given, steps = (options("Softmax", beta=1.0), 0) if name == "SOFTMAX" else (None, 2)
        case(name, [q(20, 30, dtype=I16)], result(I16, scale=2**-15), given, steps=steps)
    for name in ("ELU", "EXP", "GELU"):
        case(name, [x], q_out())
    for dtype, span in ((I8, 9), (U8, 1), (I8, 90)):
        x = q(40, 30, dtype=dtype, span=span)
        case("HARD_SWISH", [x], q_out(dtype, span=span / 1.7, zero_point=-100))
    case("RSQRT", [q(20, 30, zero_point=-128)], q_out(span=3, zero_point=-128), steps=1)


def products():
    def formats(shape, weight_shape, axis):
        """The input, weights, bias and output, in each number format."""
        count, x = weight_shape[axis], q(*shape)
        yield f(*shape), f(*weight_shape), f(count), result()
        for w in (weights(*weight_shape, axis=axis), weights(*weight_shape)):
            yield x, w, bias(x, w, count), q_out()
        x, w = q(*shape, dtype=U8), const(q(*weight_shape, dtype=U8, span=0.8))
        yield x, w, bias(x, w, count), q_out(U8)
        x, w = q(*shape, dtype=I16), weights(*weight_shape, axis=axis)
        yield x, w, bias(x, w, count, I64), q_out(I16)
        yield f(*shape), weights(*weight_shape, axis=axis), const(f(count)), result()

    strided = {"strideH": 2, "strideW": 3, "fusedActivationFunction": RELU6}
    dilated = {"strideH": 1, "strideW": 1, "dilationHFactor": 2, "padding": VALID}
    for fields in (strided, dilated):
        for *inputs, y in formats((2, 8, 7, 4), (6, 3, 2, 4), 0):
            case("CONV_2D", inputs, y, options("Conv2D", **fields))
        for *inputs, y in formats((2, 8, 7, 3), (1, 3, 2, 6), 3):
            case("DEPTHWISE_CONV_2D", inputs, y, options("DepthwiseConv2D", **fields))
    given = options("Conv2D", **strided)
    case("CONV_2D", [f(1, 5, 5, 6), f(4, 3, 3, 3), f(4)], given=given)
    case("CONV_2D", [f(2, 5, 5, 4), weights(4, 3, 3, 4), const(f(4))], given=given)
    x, w = q(1, 5, 5, 4), int4_weights(4, 3, 3, 4, axis=0)
    case("CONV_2D", [x, w, bias(x, w, 4)], q_out(), given)
    for padding, shape in ((SAME, [2, 8, 9, 5]), (VALID, [2, 9, 9, 5])):
        given = options("TransposeConv", strideH=2, strideW=3, padding=padding)
        for x, w, offsets, y in formats((2, 4, 3, 4), (5, 3, 3, 4), 0):
            case("TRANSPOSE_CONV", [shape, w, x, offsets], y, given)
    given = options("Conv3D", strideD=2, strideH=1, strideW=3, fusedActivationFunction=RELU)
    case("CONV_3D", [f(2, 5, 4, 6, 3), f(3, 2, 3, 3, 4), f(4)], given=given)
    inputs = [[2, 6, 4, 6, 3], f(3, 2, 3, 3, 4), f(2, 3, 4, 2, 4), f(3)]
    case("CONV_3D_TRANSPOSE", inputs, result(), given)
    for *inputs, y in formats((25, 4, 16), (30, 16), 0):
        case("FULLY_CONNECTED", inputs, y, options("FullyConnected"))
    given = options("FullyConnected", keepNumDims=True, asymmetricQuantizeInputs=True)
    case("FULLY_CONNECTED", [f(2, 3, 16, low=-1), weights(5, 16), None], given=given)
    case("FULLY_CONNECTED", [f(2, 16, low=0, high=0), weights(5, 16), const(f(5))], given=given)
    given = options("FullyConnected", fusedActivationFunction=RELU)
    case("FULLY_CONNECTED", [f(2, 2, 4), f(5, 8), None], given=given)
    given = options("BatchMatMul", adjointLhs=True, adjointRhs=True)
    case("BATCH_MATMUL", [f(2, 1, 4, 3), f(3, 5, 4)], given=given)
    given = options("BatchMatMul")
    case("BATCH_MATMUL", [q(2, 43, 4), q(2, 4, 45, zero_point=9)], q_out(span=40), given)
    case("BATCH_MATMUL", [q(2, 13, 4, dtype=I16), q(4, 15, dtype=I16)], q_out(I16, 40), given)
    case("BATCH_MATMUL", [f(2, 3, 8), weights(8, 5)], given=given)


def images():
    for padding in (SAME, VALID):
        window = {"filterHeight": 3, "filterWidth": 2, "strideH": 2, "strideW": 1}
        given = options("Pool2D", padding=padding, fusedActivationFunction=2 * padding, **window)
        case("L2_POOL_2D", [f(2, 6, 5, 3)], given=given)
        for x in (f(2, 6, 5, 3), q(2, 6, 5, 3), q(2, 6, 5, 3, dtype=U8)):
            case("AVERAGE_POOL_2D", [x], given=given)
            case("MAX_POOL_2D", [x], given=given)
    for fields in ({}, {"alignCorners": True}, {"halfPixelCenters": True}):
        for x in (f(2, 4, 7, 3), q(2, 4, 7, 3)):
            case("RESIZE_BILINEAR", [x, [9, 5]], given=options("ResizeBilinear", **fields))
            given = options("ResizeNearestNeighbor", **fields)
            case("RESIZE_NEAREST_NEIGHBOR", [x, fed([9, 5])], given=given)
    case("RESIZE_BILINEAR", [q(1, 4, 4, 3, dtype=U8), [8, 8]], given=options("ResizeBilinear"))
    case("DEPTH_TO_SPACE", [f(1, 2, 3, 8)], given=options("DepthToSpace", blockSize=2))
    case("SPACE_TO_DEPTH", [f(1, 4, 6, 2)], given=options("SpaceToDepth", blockSize=2))
    case("BATCH_TO_SPACE_ND", [f(12, 2, 3, 2), [2, 3], [[1, 0], [0, 2]]])
    for x in (f(2, 3, 4, 2), q(2, 3, 4, 2)):
        case("SPACE_TO_BATCH_ND", [x, [2, 3], [[1, 0], [0, 2]]])
        case("PAD", [x, [[0, 0], [1, 2], [3, 0], [0, 1]]])
    corners = f(12, 2, low=0, high=1).array
    boxes = [Tensor(np.hstack([corners, corners + 0.9])), f(12, low=0, high=1), 8, 0.4, 0.2]
    case("NON_MAX_SUPPRESSION_V4", boxes, [result(I32), result(I32)])
    for sigma in (0.0, 0.5):
        case("NON_MAX_SUPPRESSION_V5", [*boxes, sigma], [result(I32), result(), result(I32)])


def reductions():
    for name in "MEAN REDUCE_MAX REDUCE_MIN REDUCE_PROD SUM".split():
        case(name, [f(2, 3, 4), [0, -1, 2]], given=options("Reducer"))
        case(name, [ints(2, 3, 4), fed(1)], given=options("Reducer", keepDims=True))
    case("SUM", [f(2, 3), const([], I32)], given=options("Reducer"))
    for name in ("REDUCE_ALL", "REDUCE_ANY"):
        case(name, [flags(6, 2), [1]], given=options("Reducer"))
    case("ARG_MAX", [ints(4, 9, low=7), [-1]], result(I64), options("ArgMax", outputType=4))
    case("ARG_MIN", [f(4, 9), 0], result(I32), options("ArgMin", outputType=2))
    case("CUMSUM", [f(3, 5), 1], given=options("Cumsum"))
    case("CUMSUM", [ints(3, 5), -2], given=options("Cumsum", exclusive=True, reverse=True))
    case("SEGMENT_SUM", [f(5, 2), fed([0, 0, 1, 2, 2])])
    for kind in ("MAX", "MIN", "PROD", "SUM"):
        case(f"UNSORTED_SEGMENT_{kind}", [f(5, 2), fed([2, 0, -1, 2, 1]), [3]])
    case("UNSORTED_SEGMENT_MAX", [ints(3), fed([2, 0, 2]), 4])
    case("TOPK_V2", [ints(3, 9, low=4), 4], [result(I32), result(I32)])
    case("TOPK_V2", [f(9), fed(2)], [result(), result(I16)])
    case("UNIQUE", [ints(12, low=4)], [result(I32), result(I64)], options("Unique", idxOutType=4))


def shapes():
    x = f(2, 3, 4)
    case("SHAPE", [x], result(I64), options("Shape", outType=4))
    case("RANK", [x], result(I32))
    case("RESHAPE", [x, fed([4, -1])])
    case("RESHAPE", [x], given=options("Reshape", newShape=[-1, 2]))
    case("RESHAPE", [f(1, 1)], given=options("Reshape", newShape=[0]))
    case("SQUEEZE", [f(1, 3, 1)], given=options("Squeeze"))
    case("SQUEEZE", [f(1, 3, 1)], given=options("Squeeze", squeezeDims=[-1]))
    case("EXPAND_DIMS", [x, -2])
    case("TRANSPOSE", [x, [2, 0, 1]])
    case("TILE", [x, fed([2, 1, 3])])
    case("BROADCAST_TO", [f(3, 1), [2, 3, 4]])
    case("BROADCAST_ARGS", [fed([3, 1]), fed([2, 1, 4])])
    case("FILL", [fed([2, 3]), f()], result())
    case("RANGE", [fed(9), fed(-2), fed(-3)])
    case("RANGE", [0.5, 3.0, 0.75])
    case("CONCATENATION", [x, f(2, 1, 4)], given=options("Concatenation", axis=-2))
    case("CONCATENATION", [q(2, 3), q(1, 3)], given=options("Concatenation"))
    case("CONCATENATION", [q(9, dtype=U8), q(9, dtype=U8, span=2)], given=options("Concatenation"))
    case("PACK", [x, f(2, 3, 4)], given=options("Pack", valuesCount=2, axis=-1))
    case("UNPACK", [x], [result() for _ in range(3)], options("Unpack", num=3, axis=1))
    case("UNPACK", [f(1, 3)], given=options("Unpack", num=1))
    case("SPLIT", [-1, x], [result(), result()], options("Split", numSplits=2))
    case("SPLIT_V", [x, [1, -1], 2], [result(), result()], options("SplitV", numSplits=2))
    case("SLICE", [x, fed([1, 0, 1]), fed([1, -1, 2])])
    given = options("StridedSlice", beginMask=4, endMask=4, shrinkAxisMask=1)
    case("STRIDED_SLICE", [x, [1, -2, 0], [2, 9, 0], [1, 1, -2]], given=given)
    given = options("StridedSlice", ellipsisMask=1, newAxisMask=2)
    case("STRIDED_SLICE", [x, [0, 0, 1], [0, 0, 3], [1, 1, 1]], given=given)
    given = options("StridedSlice", offset=True)
    case("STRIDED_SLICE", [x, fed([1, 1, 1]), [1, 2, 2], [1, 1, 1]], given=given)
    case("PADV2", [f(2, 3), fed([[1, 0], [2, 1]]), [1.5]])
    for mode in (0, 1):
        case("MIRROR_PAD", [f(3, 4), [[1, 2], [3, 0]]], given=options("MirrorPad", mode=mode))
    case("DILATE", [f(3, 4), fed([2, 3]), 1.5])
    case("REVERSE_V2", [x, [1]])
    given = options("ReverseSequence", seqDim=2, batchDim=1)
    case("REVERSE_SEQUENCE", [x, fed([4, 1, 2])], given=given)


def indexing():
    x = f(3, 4, 5)
    case("GATHER", [x, fed([[3, 0]], I64)], given=options("Gather", axis=-2))
    case("GATHER", [x, ints(3, 2, low=0, high=5)], given=options("Gather", axis=2, batchDims=1))
    case("GATHER_ND", [x, fed([[2, 3], [0, 1]])])
    case("SCATTER_ND", [fed([[2], [0], [2]]), f(3, 2), [4, 2]], result())
    case(
        "SPARSE_TO_DENSE",
        [fed([[0, 1], [2, 0]]), [3, 2], f(2), 0.5],
        result(),
        options("SparseToDense"),
    )
    case("ONE_HOT", [fed([[0, 3, -1, 9]]), 4, 2.0, -1.0], result(), options("OneHot", axis=1))
    for given in (f(5, 4), weights(5, 4), weights(5, 4, axis=0)):
        case("EMBEDDING_LOOKUP", [fed([4, 0, 4]), given], result())
    inputs = [fed([8, -11, 5, 99, -12, 13]), fed([-11, 0, 8, 9, 13]), f(5, 2)]
    case("HASHTABLE_LOOKUP", inputs, [result(), result(U8)])
    case("SELECT", [flags(3), x, f(3, 4, 5)], result())
    case("SELECT_V2", [flags(4, 1), x, f(5)], result())
    case("WHERE", [flags(3, 4)], result(I64))
    case("MATRIX_DIAG", [f(2, 3)])
    case("MATRIX_SET_DIAG", [x, f(3, 4)])
    case("DYNAMIC_UPDATE_SLICE", [x, f(1, 2, 3), fed([-1, 1, 4])])


def recurrent():
    def dense(*shape):
        return const(f(*shape, low=-0.6, high=0.6))

    def gates(make, *shape, coupled=False):
        return [None if coupled else make(*shape), *(make(*shape) for _ in range(3))]

    def lstm(make, fancy):
        """Fancy: coupled gates, peepholes and a projection from 5 cells to 3."""
        size = 3 if fancy else 5
        return [
            *gates(make, 5, 4, coupled=fancy),
            *gates(make, 5, size, coupled=fancy),
            *([None, make(5), make(5)] if fancy else [None] * 3),
            *gates(dense, 5, coupled=fancy),
            *([make(3, 5), dense(3)] if fancy else [None] * 2),
        ], [state(2, size), state(2, 5)]

    def rnn(make):
        return [make(5, 4), make(5, 5), dense(5), state(2, 5)]

    tanh, clips = {"fusedActivationFunction": TANH}, {"cellClip": 0.7, "projClip": 0.6}
    for make in (dense, weights):
        case("RNN", [f(2, 4), *rnn(make)], given=options("RNN", fusedActivationFunction=RELU))
        given = options("SequenceRNN", asymmetricQuantizeInputs=True, **tanh)
        case("UNIDIRECTIONAL_SEQUENCE_RNN", [f(2, 3, 4), *rnn(make)], given=given)
        inputs = [f(2, 4), make(6, 4), make(6, 5), dense(3), state(2, 30)]
        case("SVDF", inputs, given=options("SVDF", rank=2, fusedActivationFunction=RELU))
        given = options("UnidirectionalSequenceLSTM", timeMajor=True, **tanh, **clips)
        case("UNIDIRECTIONAL_SEQUENCE_LSTM", [f(3, 2, 4), *sum(lstm(make, True), [])], given=given)
    inputs = [*sum(lstm(dense, False), []), *gates(dense, 5)]
    case("LSTM", [f(2, 4), *inputs], given=options("LSTM", **tanh))
    given = options("UnidirectionalSequenceLSTM", **tanh)
    case("UNIDIRECTIONAL_SEQUENCE_LSTM", [f(2, 3, 4), *inputs], given=given)
    for merge in (False, True):
        x, outputs = f(2, 2, 4), [result() for _ in range(2 - merge)]
        extra = [f(2, 2, 4), *([None] * 2 if merge else [dense(5, 4), dense(5, 4)])]
        given = options("BidirectionalSequenceRNN", mergeOutputs=merge, timeMajor=merge, **tanh)
        case("BIDIRECTIONAL_SEQUENCE_RNN", [x, *rnn(dense), *rnn(dense), *extra], outputs, given)
        (first, first_state), (second, second_state) = lstm(dense, merge), lstm(dense, merge)
        extra = [None] * 9 if merge else [f(3, 2, 4), *gates(dense, 5, 4), *gates(dense, 5, 4)]
        inputs = [f(3, 2, 4), *first, *second, *first_state, *second_state, *extra]
        given = options("BidirectionalSequenceLSTM", mergeOutputs=merge, **tanh)
        case("BIDIRECTIONAL_SEQUENCE_LSTM", inputs, outputs, given)


def quantized_recurrent():
    x, y = q(2, 6, 4), q_out(span=1.6)
    direct, back = ([weights(5, size) for _ in range(4)] for size in (4, 5))
    states = state(2, 5, dtype=I8, **encoding(I8, 1.6, 11)), state(2, 5, dtype=I16, scale=2**-11)
    inputs = [x, *direct, *back, *[None] * 3, *(bias(x, w, 5) for w in direct), None, None, *states]
    given = options("UnidirectionalSequenceLSTM", fusedActivationFunction=TANH)
    case("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, y, given, steps=1)
    CASES[-1].values[0][0].ops[0].intermediates = [like(y) for _ in range(5)]
    times, memory = weights(6, 5, most=32767, dtype=I16), state(2, 30, dtype=I16, scale=2**-12)
    inputs = [q(2, 4), weights(6, 4), times, bias(memory, times, 3), memory]
    given = options("SVDF", rank=2, fusedActivationFunction=RELU)
    case("SVDF", inputs, q_out(span=1, zero_point=-128), given, steps=1)


def control_flow():
    def unary(name):
        return one_op(name, [f(3)], [result(shape=[3])])

    given = options("If", thenSubgraphIndex=1, elseSubgraphIndex=2)
    for flag in (True, False):
        case(
            "IF", [fed([flag], bool), f(3)], result(), given, subgraphs=[unary("SIN"), unary("NEG")]
        )
    given = options("StableHLOComposite", name="sine", decompositionSubgraphIndex=1)
    given.compositeAttributes = list(flexbuffers.Dumps({}))
    case("STABLEHLO_COMPOSITE", [f(3)], given=given, subgraphs=[unary("SIN")])
    i, x, again, j, y = fed(0), f(2), result(bool), result(I32), result()
    condition = Subgraph([i, x], [again], [Op("LESS", [i, const(3)], [again])])
    doubled = Op("CONCATENATION", [x, x], [y], options("Concatenation"))
    body = Subgraph([i, x], [j, y], [Op("ADD", [i, const(1)], [j]), doubled])
    given = options("While", condSubgraphIndex=1, bodySubgraphIndex=2)
    for start in (0, 5):
        case("WHILE", [fed(start), x], [j, y], given, subgraphs=[condition, body])


def sparse():
    def level(size=0, segments=None, indices=None):
        if size:
            return table("DimensionMetadata", denseSize=size)
        made = table("DimensionMetadata", format=1, arraySegmentsType=1, arrayIndicesType=3)
        made.arraySegments = table("Int32Vector", values=segments)
        made.arrayIndices = table("Uint8Vector", values=indices)
        return made

    by_column = {
        "traversalOrder": [1, 0],
        "dimMetadata": [level(6), level(0, [0, 1, 1, 3, 3, 3, 4], [2, 0, 3, 1])],
    }
    blocks = [level(2), level(0, [0, 1, 3], [1, 0, 1]), level(2), level(3)]
    blocked = {"traversalOrder": [0, 1, 2, 3], "blockMap": [0, 1], "dimMetadata": blocks}
    for count, fields in ((4, by_column), (18, blocked)):
        sparsity = {"sparsity": table("SparsityParameters", **fields)}
        case("DENSIFY", [const(f(4, 6).array, data=f(count).array.tobytes(), fields=sparsity)])


def spectra():
    z = Tensor(f(2, 3).array + 1j * f(2, 3).array)
    for lengths in ([4, 8], [1, 16], [8, 2]):
        case("RFFT2D", [f(2, 3, 10), lengths], like(z))
    for name in ("REAL", "IMAG", "COMPLEX_ABS", "CAST"):
        case(name, [z], result())
    case("CAST", [f(3)], like(z))
    case("MUL", [z, const(z.array[0])], given=options("Mul"))
    given = flexible(window_size=10, stride=3, magnitude_squared=False)
    case("AudioSpectrogram", [f(25, 2)], given=given)
    limits = {"lower_frequency_limit": 20, "upper_frequency_limit": 4000}
    given = flexible(**limits, filterbank_channel_count=10, dct_coefficient_count=6)
    case("Mfcc", [f(1, 3, 65, low=0), [16000]], given=given)


def flexible(**entries):
    return bytes(flexbuffers.Dumps(entries))


def detection():
    """Each case fills all places, since LiteRT may leave the others as they were."""
    anchors = np.hstack([RANDOM.uniform(0.3, 0.7, (40, 2)), RANDOM.uniform(0.2, 0.4, (40, 2))])
    floats = f(1, 40, 6), f(1, 40, 4, low=0, high=1), const(anchors, np.float32)
    codes = q(1, 40, 4, dtype=U8), q(1, 40, 4, dtype=U8), const(anchors * 255, U8, scale=1 / 255)
    fixed = {"y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0}
    fixed |= {"nms_iou_threshold": 0.3, "nms_score_threshold": 0.5, "max_detections": 5}
    regular = {"use_regular_nms": True, "detections_per_class": 3}
    for inputs, classes, each, more in [
        (floats, 3, 2, {"_output_quantized": True}),
        (floats, 4, 1, regular | {"max_detections": 30}),
        (codes, 4, 1, {}),
        (codes, 3, 1, regular),
    ]:
        given = flexible(**fixed | more, num_classes=classes, max_classes_per_detection=each)
        case("TFLite_Detection_PostProcess", inputs, [result() for _ in range(4)], given)


def blockwise():
    w = int4_weights(6, 64, axis=None)
    w = replace(w, scale=None, blocks=(const(f(6, 2).array, np.float16), None, 32))
    for given in (options("FullyConnected", fusedActivationFunction=k) for k in (0, RELU)):
        case("FULLY_CONNECTED", [f(3, 64), w, f(6).array], given=given, kernels=OPTIMIZED)
    case("EMBEDDING_LOOKUP", [fed([5, 0, 2]), w], result())


for family in (spectra, detection, blockwise):
    family()
for family in (elementwise, quantized_elementwise, products, images, reductions, shapes):
    family()
for family in (indexing, recurrent, quantized_recurrent, control_flow, sparse):
    family()


@pytest.mark.parametrize("subgraphs, steps, kernels", CASES)
def test_op(backend, subgraphs, steps, kernels):
    file, feeds = file_and_feeds(subgraphs)
    runs = litert_runs(file, [feeds] * 2, kernels)  # the second starts from any state of the first
    session = lowerline.InferenceSession(file, backend=backend, threads=1)
    for dynamic, expected in zip((False, True), runs):
        for name, x in feeds.items() if dynamic else ():
            session.set_input_shape(name, [None] * x.ndim)
        actual = session.run(None, feeds)
        if steps:
            assert actual[0].dtype == expected[0].dtype
            np.testing.assert_allclose(*(y[0].astype(int) for y in (actual, expected)), 0, steps)
        else:
            assert_close(actual, expected)


RANDOM_OPS = {
    "RANDOM_UNIFORM": [const([100, 100])],
    "RANDOM_STANDARD_NORMAL": [const([100, 100])],
    "MULTINOMIAL": [const([[0.0, 1.0, -1.0]]), const(10_000)],
}


@pytest.mark.parametrize("name", RANDOM_OPS)
def test_random_ops_have_litert_s_distribution_and_go_on(backend, name):
    y = result(I32 if name == "MULTINOMIAL" else np.float32)
    file, _ = file_and_feeds([one_op(name, RANDOM_OPS[name], [y], options("Random", seed=1))])
    session, (expected,) = (
        lowerline.InferenceSession(file, backend=backend),
        litert_results(file, {}),
    )
    (first,), (second,) = session.run(None, {}), session.run(None, {})
    assert (first.dtype, first.shape) == (expected.dtype, expected.shape)
    assert (first != second).mean() > 0.3
    shares = [0.05, 0.2, 0.5, 0.75, 0.95]
    np.testing.assert_allclose(np.quantile(second, shares), np.quantile(expected, shares), atol=0.1)


def test_hash_tables(backend):
    words, numbers = strings("a", "été", "", "a"), const([5, -1, 5, 9], I64)
    for keys, values, x, default in [
        (words, numbers, Tensor(np.array([["a", "b"], ["", "été"]], object)), const([7], I64)),
        (numbers, words, fed([9, 5, 0], I64), strings("none")),
    ]:
        file, feeds = file_and_feeds(table_lookups(keys, values, x, default))
        actual = lowerline.InferenceSession(file, backend=backend).run(None, feeds)
        for ours, theirs in zip(actual, litert_results(file, feeds), strict=True):
            np.testing.assert_array_equal(ours.astype(str), np.char.decode(theirs.astype(bytes)))


@pytest.mark.parametrize(
    "padding, strides, kernel, image",
    [(1, (2, 2), (2, 2), (8, 12)), (1, (2, 3), (4, 3), (8, 18)), (2, (1, 2), (3, 3), (6, 13))],
)
def test_mediapipes_transposed_convolution(backend, padding, strides, kernel, image):
    """LiteRT has it only in XNNPACK, which takes the output's shape from the file."""
    inputs = [f(2, 4, 6, 3), const(f(5, *kernel, 3)), const(f(5))]
    given, y = np.int32([padding, *strides[::-1]]).tobytes(), result(shape=[2, *image, 5])
    file, feeds = file_and_feeds([one_op("Convolution2DTransposeBias", inputs, [y], given)])
    session = lowerline.InferenceSession(file, backend=backend)
    session.set_input_shape("t0", [None, None, None, 3])
    assert_close(session.run(None, feeds), litert_results(file, feeds, litert.OpResolverType.AUTO))


def test_every_op_has_a_case():
    tested = {subgraphs[0].ops[0].name for subgraphs, *_ in (case.values for case in CASES)}
    tested |= {*RANDOM_OPS, "HASHTABLE_FIND", "HASHTABLE_SIZE"}
    assert {name for _, name in OPS} - tested == {"INSTANCE_NORM", "RMS_NORM"}  # Circle's own
