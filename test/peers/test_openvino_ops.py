"""Every `ov` op, saved by OpenVINO, against OpenVINO's own result."""

import functools
from xml.etree import ElementTree

import numpy as np
import pytest
from models import assert_close, normal

import lowerline
from lowerline.dialects.ov import OPS

ov = pytest.importorskip("openvino")

import openvino.opset1 as v1  # noqa: E402
import openvino.opset16 as v16  # noqa: E402
from openvino.utils.node_factory import NodeFactory  # noqa: E402

CASES = {}


class Fed:
    """An input that is fed, where a plain array or list is a constant."""

    def __init__(self, array, dtype=None):
        self.array = np.asarray(array, dtype)


def fed(*shape, seed=0):
    return Fed(normal(*shape, seed=seed))


def f32(values):
    return np.array(values, np.float32)


def add_case(name, build, *inputs, outputs=None):
    def model(dynamic):
        nodes = [
            v1.parameter([-1] * x.array.ndim if dynamic else x.array.shape, x.array.dtype)
            if isinstance(x, Fed)
            else v1.constant(np.asarray(x))
            for x in inputs
        ]
        parameters = [node for node, x in zip(nodes, inputs) if isinstance(x, Fed)]
        return ov.Model(build(*nodes).outputs()[:outputs], parameters)

    count = sum(key.startswith(f"{name}-") for key in CASES)
    CASES[f"{name}-{count}"] = model, [x.array for x in inputs if isinstance(x, Fed)]


def case(op, *inputs, opset=16, outputs=None, **attributes):
    def build(*nodes):
        return NodeFactory(f"opset{opset}").create(op, list(nodes), attributes)

    add_case(op, build, *inputs, outputs=outputs)


X, Y, IMAGE = fed(2, 3, 4), fed(3, 1, seed=1), fed(2, 4, 7, 6)
UNIT, POSITIVE = Fed(np.tanh(X.array) * 0.9), Fed(np.abs(X.array) + 1)
INTS, DIVISORS = Fed([[-7, 7, 0], [8, -9, 5]], np.int32), Fed([2, -3, 4], np.int32)
FLAGS, OTHER_FLAGS = Fed(X.array > 0), Fed(Y.array > 0)
SPECIAL = Fed([np.nan, np.inf, -np.inf, 1.5], np.float32)
HALVES = Fed([-2.5, -1.5, -0.5, 0.49999997, 0.5, 1.5, 2.5, 2.6], np.float32)

# Elementwise

for op in (
    "Abs Asinh Atan Ceiling Cos Cosh Erf Exp Floor HSigmoid HSwish Identity Mish Negative Relu "
    "Sigmoid Sign Sin Sinh SoftPlus SoftSign Swish Tan Tanh"
).split():
    case(op, Fed(3 * X.array))
for op, x in dict(Acos=UNIT, Asin=UNIT, Atanh=UNIT, Acosh=POSITIVE, Log=POSITIVE).items():
    case(op, x)
case("Sqrt", POSITIVE)
case("LogicalNot", FLAGS)
case("BitwiseNot", INTS)
case("IsNaN", SPECIAL)
case("IsFinite", SPECIAL)
case("IsInf", SPECIAL, detect_negative=False, detect_positive=True)
case("Round", HALVES, mode="half_to_even")
case("Round", Fed([-2.5, -1.5, -0.5, 0.4, 0.5, 2.5, 2.6], np.float32), mode="half_away_from_zero")
case("Clamp", X, min=-0.3, max=0.6)
case("Clamp", INTS, min=-2.5, max=6.5)
case("Elu", X, alpha=0.7)
case("Selu", X, f32([1.5]), f32([0.8]))
case("HardSigmoid", X, f32(0.4), f32(0.3))
case("Swish", X, f32(1.7))
case("Gelu", X, approximation_mode="ERF")
case("Gelu", X, approximation_mode="TANH")
case("Gelu", X, opset=2)
for slope in (normal(3), normal(4), normal(1), normal(3, 1)):
    case("PRelu", X, slope)
case("PRelu", fed(2, 3, 3), normal(3))
case("Convert", Fed(5 * X.array), destination_type="i32")
case("Convert", INTS, destination_type="f32")
case("Convert", INTS, destination_type="boolean")
case("ConvertLike", INTS, f32(0))
case("FakeQuantize", X, f32(-1), f32(1.2), normal(3, 1), normal(3, 1) + 2, levels=16)
case("FakeQuantize", X, f32(0), f32(1.7), f32(0), f32(1.7), levels=256)
case("FakeQuantize", X, *[f32([[1], [0.3], [2]]) * end for end in (-128 / 127, 1)] * 2, levels=256)
case(
    "FakeQuantize", X, f32(-1), f32(1.2), f32([[-3], [0], [-1]]), f32([[0], [2], [2]]), levels=1000
)

for op in "Add Subtract Multiply Divide Maximum Minimum SquaredDifference Mod FloorMod".split():
    case(op, X, Y)
    case(op, INTS, DIVISORS)
for op in "Equal NotEqual Less LessEqual Greater GreaterEqual".split():
    case(op, INTS, Fed([8, 7, 1], np.int32))
for op in ("And", "Or", "Xor"):
    case(f"Logical{op}", FLAGS, OTHER_FLAGS)
    case(f"Bitwise{op}", INTS, DIVISORS)
for op in ("BitwiseLeftShift", "BitwiseRightShift"):
    case(op, INTS, Fed([0, 1, 3], np.int32))
case("Add", X, fed(2, 3, 4, seed=1), auto_broadcast="none")
case("Divide", INTS, DIVISORS, m_pythondiv=False)
case("Power", POSITIVE, Y)
case("Select", FLAGS, Y, X)

# Products

case("MatMul", X, normal(4, 5), transpose_a=False, transpose_b=False)
case("MatMul", X, fed(5, 3), transpose_a=True, transpose_b=True)
case("MatMul", fed(4), X, transpose_a=True, transpose_b=True)
case("Einsum", X, fed(2, 4, 5), equation="bij,bjK->bKi")
QKV = fed(2, 2, 3, 8), fed(2, 2, 5, 8), fed(2, 2, 5, 8, seed=1)
case("ScaledDotProductAttention", *QKV, causal=False)
case("ScaledDotProductAttention", QKV[1], *QKV[1:], causal=True)
case("ScaledDotProductAttention", *QKV, fed(2, 1, 3, 5), f32(0.2), causal=False)
case("ScaledDotProductAttention", *QKV, np.tri(3, 5, 1, bool), causal=False)
case("ScaledDotProductAttention", *QKV, normal(3, 5), f32(0.2), normal(1, 2, 1, 1), causal=False)

# Reductions and normalizations

for op in "L1 L2 Max Mean Min Prod Sum".split():
    case(f"Reduce{op}", X, [0, -1], keep_dims=op[0] == "M")
case("ReduceSum", INTS, 1, keep_dims=False)
case("ReduceLogicalAnd", FLAGS, [0], keep_dims=False)
case("ReduceLogicalOr", FLAGS, [1], keep_dims=True)
case("CumSum", X, -1, exclusive=True, reverse=True)
case("CumSum", X, 0)
case("TopK", X, 2, axis=1, mode="max", sort="value", index_element_type="i32")
case("TopK", X, 3, axis=-1, mode="min", sort="index", index_element_type="i64")
case("TopK", X, 3, axis=1, mode="max", sort="value", opset=1)
case("Softmax", X, axis=-1)
case("Softmax", X, axis=1, opset=1)
case("LogSoftmax", X, axis=1)
case("MVN", X, [-1], eps=0.1, normalize_variance=True, eps_mode="INSIDE_SQRT")
case("MVN", IMAGE, [2, 3], eps=0.1, normalize_variance=True, eps_mode="OUTSIDE_SQRT")
case("MVN", IMAGE, [1, 2, 3], eps=0.1, normalize_variance=False, eps_mode="INSIDE_SQRT")
case("MVN", IMAGE, eps=1e-9, normalize_variance=True, across_channels=True, opset=2)
case("NormalizeL2", IMAGE, [1], eps=0.5, eps_mode="add")
case("NormalizeL2", IMAGE, [1], eps=2.0, eps_mode="max")
STATISTICS = normal(4), normal(4, seed=1), normal(4, seed=2), normal(4) ** 2
case("BatchNormInference", IMAGE, *STATISTICS, epsilon=0.01)
case("BatchNormInference", *STATISTICS[:2], IMAGE, *STATISTICS[2:], epsilon=0.01, opset=1)
case("GroupNormalization", IMAGE, *STATISTICS[:2], num_groups=2, epsilon=0.01)
case("LRN", IMAGE, [1], alpha=0.5, beta=0.75, bias=2.0, size=3)
case("LRN", IMAGE, [2, 3], alpha=0.5, beta=0.75, bias=2.0, size=3)

# Windows

PLAIN = dict(strides=[2, 1], pads_begin=[1, 0], pads_end=[2, 1], auto_pad="explicit")
for auto_pad in ("explicit", "valid", "same_upper", "same_lower"):
    window = PLAIN | dict(auto_pad=auto_pad, dilations=[1, 2])
    case("Convolution", IMAGE, normal(5, 4, 2, 2), **window)
    case("GroupConvolution", IMAGE, normal(2, 3, 2, 2, 3), **window)
    case("ConvolutionBackpropData", IMAGE, normal(4, 3, 3, 2), output_padding=[1, 0], **window)
    case("ConvolutionBackpropData", IMAGE, normal(4, 3, 3, 2), [12, 7], **window)
    case("GroupConvolutionBackpropData", IMAGE, normal(2, 2, 3, 3, 2), **window)
    case("MaxPool", IMAGE, kernel=[3, 2], **window, opset=8)
    for exclude in (True, False):
        pooling = PLAIN | {"auto_pad": auto_pad, "exclude-pad": exclude}
        case("AvgPool", IMAGE, kernel=[3, 2], **pooling, opset=1)
LINE = dict(strides=[2], pads_begin=[1], pads_end=[0], dilations=[1])
case("Convolution", X, normal(2, 3, 2), **LINE)
case("MaxPool", IMAGE, kernel=[3, 2], **PLAIN, opset=1)
case("MaxPool", IMAGE, kernel=[3, 2], dilations=[1, 1], axis=2, index_element_type="i32", **PLAIN)
for rounding in ("ceil", "ceil_torch"):
    window = dict(kernel=[3, 3], strides=[3, 2], pads_begin=[0, 1], pads_end=[1, 1])
    window |= dict(dilations=[1, 1], rounding_type=rounding)
    case("MaxPool", IMAGE, **window, outputs=1)
    case("AvgPool", IMAGE, **window, **{"exclude-pad": True})
    case("AvgPool", IMAGE, **window, **{"exclude-pad": False})
for sizes in ([1, 1], [3, 4], [7, 2], [9, 8]):
    case("AdaptiveAvgPool", IMAGE, sizes)

# Sampling

for mode in ("nearest", "linear", "linear_onnx", "cubic"):
    case("Interpolate", IMAGE, [11, 4], [2, 3], mode=mode, shape_calculation_mode="sizes")
for mode in ("bilinear_pillow", "bicubic_pillow"):
    options = dict(mode=mode, shape_calculation_mode="sizes", cube_coeff=-0.5)
    case("Interpolate", IMAGE, [3, 4], [2, 3], **options)
for nearest in ("round_prefer_ceil", "floor", "ceil", "simple"):
    options = dict(nearest_mode=nearest, coordinate_transformation_mode="asymmetric")
    options |= dict(mode="nearest", shape_calculation_mode="scales")
    case("Interpolate", IMAGE, f32([2, 0.8]), [2, 3], **options)
for transform in ("pytorch_half_pixel", "align_corners", "tf_half_pixel_for_nn"):
    options = dict(coordinate_transformation_mode=transform, shape_calculation_mode="sizes")
    options |= dict(pads_begin=[0, 0, 1, 0], pads_end=[0, 0, 0, 2], nearest_mode="floor")
    options |= dict(mode="nearest" if transform.endswith("nn") else "linear_onnx")
    case("Interpolate", IMAGE, [2, 4, 5, 13], f32([1, 1, 1, 1]), **options, opset=4)
case("Interpolate", IMAGE, [14, 12], mode="nearest", axes=[2, 3], align_corners=False, opset=1)
case("Interpolate", IMAGE, [10, 9], mode="linear", axes=[2, 3], align_corners=True, opset=1)
for mode, padding in dict(bilinear="zeros", bicubic="border", nearest="reflection").items():
    case("GridSample", IMAGE, fed(2, 3, 5, 2), mode=mode, padding_mode=padding, align_corners=True)
CORNERS = normal(2, 9, 2)
BOXES, SCORES = Fed(np.concatenate([CORNERS, CORNERS + 2], -1)), fed(2, 3, 9)
for descending in (True, False):
    options = dict(box_encoding="corner", sort_result_descending=descending, output_type="i32")
    case("NonMaxSuppression", BOXES, SCORES, 4, f32(0.3), f32(0.1), **options)

# Shapes

case("ShapeOf", X, output_type="i32")
case("ShapeOf", X, opset=1)
case("Range", Fed(9), Fed(-2), -3, output_type="i32")
case("Range", Fed(f32(0.5)), f32(3), f32(0.75), opset=1)
case("Eye", Fed([3]), [4], [1], [2], output_type="f32")
case("Reshape", X, [0, -1, 2], special_zero=True)
case("Reshape", X, Fed([4, -1]), special_zero=False)
case("Squeeze", fed(2, 1, 3, 1), [-1])
case("Squeeze", fed(2, 1, 3, 1), [0, 1], allow_axis_skip=True)
case("Squeeze", fed(2, 1, 3, 1))
case("Unsqueeze", X, [0, -1])
case("Unsqueeze", X, 1)
case("Transpose", X, [1, 2, 0])
case("Broadcast", Y, [2, 3, 4], mode="numpy")
case("Broadcast", Y, [2, 1, 4], mode="bidirectional")
case("Broadcast", fed(3), [2, 3, 4], [1], mode="explicit")
case("Broadcast", Y, [2, 3, 4], mode="numpy", opset=1)
case("Tile", X, [2, 1])
case("Tile", Y, [2, 1, 3])
case("Concat", X, fed(2, 1, 4), X, axis=-2)
case("Split", X, -1, num_splits=2)
case("VariadicSplit", X, 2, [1, -1, 1])
case("VariadicSplit", X, [1], [3])
for mode in ("constant", "edge", "reflect", "symmetric"):
    case("Pad", X, [0, 1, 3], [1, 2, 0], pad_mode=mode)
    case("Pad", IMAGE, [0, 0, -1, 2], [0, -1, 1, -2], pad_mode=mode)
case("Pad", X, [0, 1, 3], [1, 2, 0], f32(2.5), pad_mode="constant", opset=1)
case("SpaceToBatch", IMAGE, [1, 1, 2, 3], [0, 0, 1, 2], [0, 0, 0, 1])
case("BatchToSpace", fed(12, 2, 3, 2), [1, 1, 2, 3], [0, 0, 1, 2], [0, 0, 0, 1])
for mode in ("blocks_first", "depth_first"):
    for shape in ([2, 8, 4], [1, 8, 2, 4], [1, 16, 2, 4, 2]):
        case("DepthToSpace", fed(*shape), mode=mode, block_size=2)
        case("SpaceToDepth", fed(*shape), mode=mode, block_size=2)
case("ShuffleChannels", IMAGE, axis=-1, group=2)
case("Roll", X, [1, -5], [1, 2])
case("Roll", X, 1, -1)
case("Reverse", X, [0, 2], mode="index", opset=1)
case("Reverse", X, [False, True, True], mode="mask", opset=1)
case("ReverseSequence", X, Fed([3, 4], np.int32), batch_axis=0, seq_axis=-1)

# Indexing

case("Gather", X, Fed([[0, -1], [3, -4]]), 1, batch_dims=0)
case("Gather", X, Fed(2), [-1], opset=1)
case("Gather", X, Fed([[0, 3, 1], [2, 2, -1]]), 2, batch_dims=1)
case("Gather", X, Fed([[0, 2], [1, 1]]), 1, batch_dims=-1, opset=7)
case("GatherElements", X, Fed(np.arange(16).reshape(2, 2, 4) % 3), axis=1)
case("GatherND", X, [[1, 2], [0, -1]], batch_dims=0)
for opset in (5, 8):
    case("GatherND", X, np.arange(6).reshape(2, 3, 1) % 4, batch_dims=2, opset=opset)
case("Slice", X, [1, -1], [2**62, -(2**62)], [1, -2], [1, 2])
case("Slice", X, Fed([0, 1]), Fed([1, 3]), [1, 1])
MASKS = {f"{name}_mask": [0, 0, 0] for name in "begin end new_axis shrink_axis ellipsis".split()}
for masks in (
    dict(begin_mask=[1, 0, 0], end_mask=[0, 0, 1]),
    dict(ellipsis_mask=[1, 0, 0]),
):
    case("StridedSlice", IMAGE, [1, 1, 5], [2, 3, 1], [1, 1, -2], **MASKS | masks)
# One at a time: with both, OpenVINO's CPU plug-in gives values that are not in the input.
for name in ("new_axis_mask", "shrink_axis_mask"):
    case("StridedSlice", IMAGE, [1, 2, 1], [2, 3, 3], [1, 1, 1], **MASKS | {name: [0, 1, 0]})
case("ScatterUpdate", X, Fed([[3], [0]]), fed(2, 3, 2, 1), 2)
case("ScatterNDUpdate", X, [[1, 2], [0, -1]], fed(2, 4), opset=4)
for reduction in ("sum", "sub", "prod", "min", "max"):
    case("ScatterNDUpdate", X, [[1, 2], [0, 1], [1, 2]], fed(3, 4), reduction=reduction)
case("ScatterElementsUpdate", fed(2, 4), Fed([[3, 0], [1, 2]]), fed(2, 2), 1, opset=3)
for reduction in ("sum", "prod", "min", "max", "mean"):
    for initial in (True, False):
        inputs = fed(2, 4), Fed([[3, 0, 3], [1, -3, 1]]), fed(2, 3), 1
        case("ScatterElementsUpdate", *inputs, reduction=reduction, use_init_val=initial)
case("OneHot", Fed([[0, 2], [5, -1]]), 3, f32(2), f32(-1), axis=1, opset=1)
case("OneHot", Fed([0, -1]), 3, f32(2), f32(-1), axis=-2, negative_indices_mode="normalize")
case("NonZero", INTS, output_type="i32")

# Edges at which OpenVINO differs from ONNX and TensorFlow

case("Sqrt", Fed([0, 3, 8], np.int32))
case("Sigmoid", INTS)
case("LogicalNot", INTS)
case("Mod", Fed(f32([1, 6, -5.5, 2])), Fed(f32([0.1, 0.2, 2, np.inf])))
case("FloorMod", Fed(f32([-5.5, 2])), Fed(f32([2, np.inf])))
SCALES = Fed(f32([-2, 0, 0.75, 1.49, 1.5, 3, 12, 3e38, np.inf, np.nan]))
add_case("Convert", lambda x: v1.convert(v1.convert(x, ov.Type.f8e8m0), np.float32), SCALES)
BYTES = Fed([[[100, 100, 3, -100, -100]]], np.int8)
case("MatMul", BYTES, np.int8([[2, 0], [0, 0], [0, 1], [0, 2], [0, 0]]))
case("Convolution", Fed([[[9, 200, 100]]], np.uint8), np.ones((1, 1, 2), np.uint8), **LINE)
case("ReduceSum", Fed([[200, 100], [3, 4]], np.uint8), [1])
case("ReduceMax", Fed(f32([[-np.inf, -np.inf], [1, np.inf]])), [1])
case("ReduceMin", fed(2, 0), [1])
case("ReduceMean", fed(2, 0), [1])
case("LRN", IMAGE, [1], alpha=0.5, beta=0.75, bias=1.0, size=4)
case("LRN", IMAGE, [2, 3], alpha=0.5, beta=0.75, bias=1.0, size=2)
for stop in (f32(0.3), Fed(f32(0.3))):
    add_case(
        "Range",
        lambda x, *bounds: v1.concat([x, v1.range(*bounds)], 0),
        fed(1),
        f32(0),
        stop,
        f32(0.1),
    )

UNPADDED = dict(kernel=[2, 1], strides=[2, 3], pads_begin=[0, 0], pads_end=[0, 0], dilations=[1, 1])
for options in (
    dict(rounding_type="ceil_torch"),
    dict(rounding_type="ceil"),
    dict(rounding_type="ceil", auto_pad="same_upper"),
):
    case("AvgPool", IMAGE, **UNPADDED | options, **{"exclude-pad": False})
case("MaxPool", IMAGE, **UNPADDED, rounding_type="ceil", auto_pad="same_lower")
case("MaxPool", Fed(f32([[[1, np.nan, 2, -np.inf, -np.inf, 3, np.nan]]])), kernel=[2], **LINE)
case("AdaptiveAvgPool", BYTES, [2])


def beyond_float16(x):
    low = v1.max_pool(v1.multiply(x, v1.negative(x)), [1], [0], [0], [2])
    return v1.sqrt(v1.negative(v1.reduce_max(low, [2])))


add_case("MaxPool", beyond_float16, Fed([[[300, 400, 500]]], np.float16))


def resize(x, amounts, mode, transform="half_pixel", **options):
    by = "scales" if isinstance(amounts, np.ndarray) else "sizes"
    options |= dict(shape_calculation_mode=by, coordinate_transformation_mode=transform)
    case("Interpolate", x, amounts, [*range(2, x.array.ndim)], mode=mode, **options)


resize(fed(1, 1, 14, 6), [9, 22], "nearest", nearest_mode="round_prefer_ceil")
resize(fed(1, 1, 2, 14), [14, 4], "nearest", "asymmetric", nearest_mode="floor")
resize(IMAGE, f32([1.1, 0.833333]), "linear_onnx")
resize(IMAGE, f32([0.5, 1.7]), "bilinear_pillow")
resize(
    Fed(np.arange(35).reshape(1, 1, 5, 7) ** 2, np.uint8), [4, 3], "bicubic_pillow", cube_coeff=-0.5
)
resize(fed(1, 1, 6, 2, 3), [2, 5, 3], "linear", antialias=True)
case(
    "Interpolate",
    IMAGE,
    [2, 4, 9, 4],
    mode="linear",
    axes=[0, 1, 2, 3],
    align_corners=False,
    opset=1,
)
case("GridSample", Fed([[[[9, -50], [70, 3]]]], np.int32), fed(1, 3, 5, 2))
NESTED = f32([[[0, 0, 1, 1], [0, 0, 1, 2], [4, 4, 5, 5]]]), Fed(f32([[[0.9, 0.8, 0.7]]]))
for threshold in (0, 0.5):
    case("NonMaxSuppression", *NESTED, 3, f32(threshold), f32(0))
case("NonMaxSuppression", NESTED[0].astype("f2"), Fed([[[1, 0.5, 2]]], "f2"), 3, f32(0.6), f32(0))

case("Reshape", fed(0, 3, 4), [0, -1, 2], special_zero=True)
case("Squeeze", Fed(f32(1)), [0])
case("Unsqueeze", X, [0, 0])
case("Tile", Y, [-1, 2])
case("Reverse", X, [1, 1], mode="index", opset=1)
case("StridedSlice", X, [0, -9], [0, -20], [1, -1], **MASKS | dict(ellipsis_mask=[1, 0, 0]))
case("ScatterNDUpdate", Fed([True, False]), [[0], [1]], Fed([True, True]), reduction="sub")
case("NonZero", Fed(f32(2)))

# Recurrent layers


def recurrent(op, gates, states, biases=None, **attributes):
    shapes = [(5 * gates, 4), (5 * gates, 5), (5 * (biases or gates),)]
    initial = [fed(2, 5, seed=k) for k in range(states)]
    weights = [normal(*shape) / 2 for shape in shapes]
    case(f"{op}Cell", fed(2, 4), *initial, *weights, hidden_size=5, **attributes)
    for direction, count in dict(reverse=1, bidirectional=2).items():
        initial = [fed(2, count, 5, seed=k) for k in range(states)]
        weights = [normal(count, *shape) / 2 for shape in shapes]
        inputs = X, *initial, Fed([3, 2], np.int32), *weights
        case(f"{op}Sequence", *inputs, hidden_size=5, direction=direction, **attributes)


recurrent("LSTM", 4, 2, activations=["sigmoid", "tanh", "tanh"])
recurrent("GRU", 3, 1, activations=["sigmoid", "tanh"])
recurrent("GRU", 3, 1, 4, activations=["sigmoid", "tanh"], linear_before_reset=True)
recurrent("RNN", 1, 1, activations=["relu"], clip=0.8)

# Control flow


def body_of(function, *shapes):
    parameters = [v1.parameter(shape, dtype) for shape, dtype in shapes]
    results = [v1.result(node) for node in function(*parameters)]
    return ov.Model(results, parameters), parameters, results


def branch(condition, x, y):
    node = v16.if_op(condition)
    matrix = ([-1, -1], np.float32)
    then, (a,), (first,) = body_of(lambda a: [v1.relu(a)], matrix)
    otherwise, (c, b), (second,) = body_of(lambda c, b: [v1.concat([b, c], 0)], matrix, matrix)
    node.set_then_body(then)
    node.set_else_body(otherwise)
    node.set_input(x.output(0), a, b)
    node.set_input(y.output(0), None, c)
    node.set_output(first, second)
    return node


def loop(count, condition, x, step):
    def iteration(step, total, i):
        total = v1.add(v1.multiply(total, step), v1.convert(i, np.float32))
        return total, v1.less(i, np.int64(3)), v1.negative(total)

    shapes = ([-1], np.float32), ([1, 3], np.float32), ([], np.int64)
    body, (factor, total, _), (updated, _, negated) = body_of(iteration, *shapes)
    node = v16.loop(count, condition)
    node.set_function(body)
    node.set_special_body_ports([2, 1])
    node.set_invariant_input(factor, step.output(0))
    node.set_merged_input(total, x.output(0), updated.output(0))
    node.get_concatenated_slices(negated.output(0), 0, 1, 1, -1, 0)
    node.get_iter_value(updated.output(0), -1)
    node.validate_and_infer_types()
    return node


def iterator(x, initial, *, backwards):
    def iteration(piece, total):
        return v1.add(v1.tanh(total), piece), v1.multiply(piece, total)

    shapes = [([2, 1, 4], np.float32)] * 2
    body, (piece, total), (updated, product) = body_of(iteration, *shapes)
    start, stride, end = (-1, -1, 0) if backwards else (0, 1, -1)
    node = v16.tensor_iterator()
    node.set_body(body)
    node.set_sliced_input(piece, x.output(0), start, stride, 1, end, 1)
    node.set_merged_input(total, initial.output(0), updated.output(0))
    node.get_iter_value(updated.output(0), -1)
    node.get_concatenated_slices(product.output(0), start, stride, 1, end, 1)
    node.validate_and_infer_types()
    return node


for flag in (True, False):
    add_case("If", branch, Fed(flag), fed(2, 3), fed(1, 3))
    add_case("TensorIterator", functools.partial(iterator, backwards=flag), X, fed(2, 1, 4))
for count in (2, 9, -1):
    add_case("Loop", loop, Fed(count), True, fed(1, 3), fed(3))


# Fourier transforms

PAIRS, HANN = fed(2, 5, 6, 2), f32(np.hanning(9)[1:-1])
for op in ("DFT", "IDFT", "IRDFT"):
    case(op, PAIRS, [-1])
    case(op, PAIRS, [1, 2], [5, 7])
case("DFT", PAIRS, [1, 2], [8, -1])
case("IDFT", PAIRS, [2, 0, 1], [4, 3, 7])
case("RDFT", X, [1])
case("RDFT", X, [-1, 1], [3, 2])
case("STFT", fed(2, 40), HANN, 10, 3, transpose_frames=True)
case("STFT", fed(40), HANN, Fed(7), Fed(4), transpose_frames=False)
case("ISTFT", fed(2, 5, 6, 2), HANN, 8, 3, center=True, normalized=False)
case("ISTFT", fed(5, 6, 2), HANN, 9, 4, center=True, normalized=True)
case("ISTFT", fed(5, 6, 2), HANN, 9, 2, Fed([30]), center=False, normalized=True)

# Regions and patches

REGIONS = Fed([[0, 0, 11, 13], [2.3, 1.1, 3.1, 9], [-5, 6, 20, 7.5], [4, 4, 4.5, 4.2]], np.float32)
for mode, ratio, aligned in [
    ("avg", 0, "asymmetric"),
    ("avg", 2, "half_pixel_for_nn"),
    ("max", 0, "half_pixel"),
    ("max", 3, "asymmetric"),
]:
    given = dict(pooled_h=2, pooled_w=3, spatial_scale=0.5, sampling_ratio=ratio, mode=mode)
    case("ROIAlign", IMAGE, REGIONS, Fed([1, 0, 0, 1], np.int32), aligned_mode=aligned, **given)
case("ROIAlign", IMAGE, REGIONS, [1, 0, 0, 1], opset=3, **given)
PATCHES = dict(strides=[2, 1], dilations=[1, 2], pads_begin=[1, 0], pads_end=[1, 1])
OFFSETS, MASK = Fed(2 * normal(2, 24, 4, 5, seed=1)), fed(2, 12, 4, 5, seed=2)
for pad in (False, True):
    given = dict(PATCHES, group=2, deformable_group=2, bilinear_interpolation_pad=pad)
    case("DeformableConvolution", IMAGE, OFFSETS, normal(6, 2, 3, 2), MASK, **given)
given = dict(PATCHES, auto_pad="same_lower", group=1, deformable_group=1)
case("DeformableConvolution", IMAGE, fed(2, 12, 4, 6), normal(3, 4, 3, 2), opset=1, **given)
case("Col2Im", fed(2, 12, 20), [7, 6], [3, 2], **PATCHES)
case("Col2Im", fed(12, 20), [7, 6], [3, 2], **PATCHES)
EDGES = Fed([0.0009, 0.0012, 0.0031, 1.0626, 1.1251, -1.1874, 3.3, 470, -9e4], np.float32)
for type in ("f8e4m3", "f8e5m2"):
    case("FakeConvert", EDGES, f32(1), destination_type=type)
    case("FakeConvert", X, f32([[2], [30], [0.1]]), normal(3, 1), destination_type=type)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ir")

    @functools.cache
    def save(name, dynamic):
        path = folder / f"{name}-{dynamic}.xml"
        ov.serialize(CASES[name][0](dynamic), path)
        return path

    return save


@functools.cache
def expected(path, name):
    config = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    return list(ov.Core().compile_model(path, "CPU", config)(CASES[name][1]).values())


def check(saved, name, backend, dynamic, prepare=lambda path: path):
    session = lowerline.InferenceSession(prepare(saved(name, dynamic)), backend=backend)
    feeds = {port.name: x for port, x in zip(session.get_inputs(), CASES[name][1], strict=True)}
    for ours, theirs in zip(
        session.run(None, feeds), expected(saved(name, False), name), strict=True
    ):
        assert ours.shape == theirs.shape
        huge = np.abs(theirs.astype(float)) > 1e30  # these must not widen the others' tolerance
        assert_close([ours[huge], ours[~huge]], [theirs[huge], theirs[~huge]])


@pytest.mark.parametrize("name", CASES)
def test_static_sizes(saved, name, backend):
    check(saved, name, backend, dynamic=False)


@pytest.mark.parametrize("name", CASES)
def test_dynamic_sizes(saved, name, backend):
    check(saved, name, backend, dynamic=True)


@pytest.mark.parametrize("name", CASES)
def test_legalized_to_onnx(saved, name):
    def legalized(path):
        return lowerline.lower(lowerline.import_model(path), "onnx")

    check(saved, name, "interp", dynamic=True, prepare=legalized)


def test_every_op_has_a_case(saved):
    files = (ElementTree.parse(saved(name, False)) for name in CASES)
    covered = {layer.get("type") for file in files for layer in file.iter("layer")}
    assert {name for _, name in OPS} - covered == {"LegacyGather", "RandomUniform"}


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_random_uniform_has_the_range_and_the_mean(tmp_path, backend, dtype):
    shape = v1.parameter([1], np.int64, name="shape")
    node = v16.random_uniform(shape, dtype(-2), dtype(3), ov.Type(dtype).get_type_name(), 1, 2)
    ov.serialize(ov.Model([node], [shape]), path := tmp_path / "random.xml")
    (ours,) = lowerline.InferenceSession(path, backend=backend).run(None, {"shape": [20000]})
    theirs = ov.Core().compile_model(path, "CPU")([np.array([20000])])[0]
    assert ours.dtype == theirs.dtype
    for statistic in (np.min, np.max, np.mean, np.std):
        assert statistic(ours) == pytest.approx(statistic(theirs), abs=0.06)


@pytest.mark.parametrize("type", ["f16", "bf16", "f8e4m3", "f4e2m1", "i8", "u8", "i4", "u4", "u2"])
def test_compressed_weights(tmp_path, backend, type):
    values = [0, 1, 2, 3, 1, 0, 3] if type[0] == "u" else [0, 1, -2, 3, -4, 6, -1]
    x = v1.parameter([7], np.float32, name="x")
    weights = ov.op.Constant(getattr(ov.Type, type), ov.Shape([7]), values)
    model = ov.Model([v1.add(x, v1.convert(weights, np.float32))], [x])
    ov.serialize(model, path := tmp_path / "weights.xml")
    results = lowerline.InferenceSession(path, backend=backend).run(None, {"x": normal(7)})
    assert_close(results, [normal(7) + f32(values)])


def test_nf4_weights(tmp_path, backend):
    x = v1.parameter([17], np.float32, name="x")
    weights = ov.op.Constant(ov.Type.nf4, ov.Shape([17]), [*np.linspace(-1, 1, 17) ** 3])
    model = ov.Model([v1.add(x, v1.convert(weights, np.float32))], [x])
    ov.serialize(model, path := tmp_path / "weights.xml")
    results = lowerline.InferenceSession(path, backend=backend).run(None, {"x": normal(17)})
    assert_close(results, list(ov.Core().compile_model(path, "CPU")([normal(17)]).values()))
