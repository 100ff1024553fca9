"""Every `tf` op but those of control flow, against TensorFlow's own result."""

import inspect
from collections import defaultdict
from itertools import product
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from models import normal
from tensorflow_cases import DRAWS, FAMILIES
from tensorflow_graphs import Model, check, check_refused, node, tf

from lowerline.dialects.tf import OPS
from lowerline.importers import tensorflow_protos as protos
from lowerline.importers.tensorflow_nodes import own_attributes
from lowerline.lowering.rules import registry
from lowerline.tools.generate import tf as generate_tf

CASES, REFUSALS = defaultdict(list), {}
f16, f32, f64, bf16 = np.float16, np.float32, np.float64, ml_dtypes.bfloat16
i8, i32, i64, u8 = np.int8, np.int32, np.int64, np.uint8


def case(ops, *inputs, outputs=None, tolerance=1e-5, **attributes):
    for op in ops.split():
        CASES[op].append((node(op, inputs, attributes, outputs), tolerance))


def refused(op, message, /, *inputs, **attributes):
    REFUSALS[f"{op}: {message}"] = message, node(op, inputs, attributes)


def ints(values, dtype=i32):
    return np.array(values, dtype)


def floats(values, dtype=f32):
    return np.array(values, dtype)


def randint(high, *shape, low=0, dtype=i32):
    return np.random.default_rng([high, *shape]).integers(low, high, shape).astype(dtype)


X, Y, IMAGE, VOLUME = normal(2, 3, 4), normal(3, 1), normal(2, 7, 8, 4), normal(1, 5, 6, 4, 2)
SPECIAL = floats([-np.inf, -30, -2.5, -1, -0.5, 0, 0.5, 1, 1.5, 2.5, 30, np.inf, np.nan])
NUMERATORS, DIVISORS = ints([[7], [-7], [0], [6]]), ints([2, -2, 3])
MASK = X > 0

# Elementwise
REAL = (
    "Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Elu Erf Erfc Exp Expm1 Floor Inv IsFinite "
    "IsInf IsNan LeakyRelu Log Log1p Neg Reciprocal Relu Relu6 Rint Round Rsqrt Selu Sigmoid Sign "
    "Sin Sinh Softplus Softsign Sqrt Square Tan Tanh"
)
case(REAL, SPECIAL)
case(REAL, X.astype(f64) * 3)
case("Abs Exp Relu6 Sigmoid Square Tanh", X.astype(f16))
case("Abs Neg Relu Relu6 Sign Square Invert", randint(9, 5, low=-9))
case("LeakyRelu", X, alpha=1.5)
case("LogicalNot", MASK)
case("CheckNumerics CheckNumericsV2", X, message="x")
refused("CheckNumerics", "watch out", SPECIAL, message="watch out")
for source, target in [(f32, i32), (f32, bool), (i32, u8), (i64, f16), (f32, bf16), (bool, f64)]:
    case("Cast", (X * 90).astype(source), DstT=target)
case("Cast", X, DstT=bf16, Truncate=True)
for source, target in [(f32, i32), (f32, u8), (i8, f32), (np.uint16, i64)]:
    case("Bitcast", (abs(X) * 20).astype(source), type=target)

# Arithmetic
ORDER = "Equal NotEqual Less LessEqual Greater GreaterEqual Maximum Minimum"
case(f"Add AddV2 Sub Mul Div RealDiv SquaredDifference Atan2 Pow {ORDER}", X, Y)
case(f"AddV2 Sub Mul SquaredDifference {ORDER}", NUMERATORS, DIVISORS)
case("Maximum Minimum", SPECIAL, SPECIAL[::-1])
for dtype in (i32, i64, f32):
    operands = NUMERATORS.astype(dtype), DIVISORS.astype(dtype)
    case("Div FloorDiv FloorMod Mod TruncateDiv TruncateMod", *operands)
case("FloorDiv FloorMod Less Maximum", ints([200, 7], u8), ints([3, 130], u8))
refused("FloorDiv", "division by zero", NUMERATORS, ints([1, 0]))
case("Pow", NUMERATORS, ints([0, 1, 3]))
refused("Pow", "negative power", NUMERATORS, DIVISORS)
case("DivNoNan MulNoNan Xdivy Xlogy Xlog1py", floats([[0], [2], [np.inf]]), floats([0, 3, -1]))
case("BitwiseAnd BitwiseOr BitwiseXor", NUMERATORS, DIVISORS)
for dtype in (i32, u8):
    case("LeftShift RightShift", NUMERATORS.astype(dtype), ints([0, 2, 40], dtype))
case("LogicalAnd LogicalOr Equal", MASK, Y > 0)
CASES["ApproximateEqual"].append(
    (node("ApproximateEqual", (X, X + normal(4) / 10), {"tolerance": 0.1}), 0)
)
for count, dtype in [(1, f32), (2, i32), (9, f64)]:
    case("AddN", tuple((normal(2, 3, seed=k) * 9).astype(dtype) for k in range(count)))
refused("AddN", "each input must have the shape", (X, X[:1]))
case("BiasAdd BiasAddV1", X, normal(4))
case("BiasAdd", IMAGE, normal(7), data_format="NCHW")
refused("BiasAdd", "the bias must have the shape 4", X, normal(1))
for condition in (MASK, MASK[:, 0, 1], np.array(True)):
    case("Select", condition, X, -X)
case("SelectV2", MASK[0, 0], X, Y)
case("ClipByValue", X, -0.5, floats(0.25))

# Complex numbers
c64, c128 = np.complex64, np.complex128
Z, W = X + 1j * normal(2, 3, 4, seed=1), Y + 1j * normal(3, 1, seed=1)
AXES = np.array([0, 1.5, -1.5, 1.5j, -1.5j, 30 + 1j, 1e-4 + 1e-4j], c64)
ANALYTIC = "Cos Cosh Exp Expm1 Log Log1p Neg Sigmoid Sign Sin Sinh Sqrt Square Tan Tanh"
case(f"{ANALYTIC} Real Imag Angle ComplexAbs Conj", np.append(Z, AXES))
case("Acos Acosh Asin Asinh Atan Atanh Reciprocal Rsqrt ZerosLike OnesLike", Z.astype(c128))
case("Real Imag Angle ComplexAbs", Z.astype(c128) * 1e200, Tout=f64)
case("Complex", X, Y)
case("Complex", X.astype(f64), floats(2, f64), Tout=c128)
case("AddV2 Sub Mul RealDiv Pow SquaredDifference Equal NotEqual", Z, W)
case("DivNoNan MulNoNan Xlogy", AXES[:, None], AXES)
case("Xdivy", AXES, np.append(AXES[:1], -AXES[1:]))
for source, target in [(Z, c128), (Z, f32), (Z, i32), (X, c64), (MASK, c128), (DIVISORS, c64)]:
    case("Cast", source, DstT=target)
for source, target in [(Z, f32), (Z, i64), (X[..., :2], c64), (X, c128), (Z.astype(c128), f32)]:
    case("Bitcast", source, type=target)
case("Sum Mean Prod EuclideanNorm", Z, [1])
case("Cumsum Cumprod", Z, 1, exclusive=True)
case("BatchMatMulV2", Z, Z[0], adj_y=True)
case("MatMul", Z[0], [[1j], [2], [3 - 1j]], transpose_a=True)
case("Einsum", (Z, W), equation="abc,bd->adc")
case("Transpose ConjugateTranspose", Z, [2, 0, 1])
case("ConcatV2", (Z, Z[:, :1]), 1)
case("Pack AddN", (Z, -2 * Z))
case("Split", -1, Z, num_split=2)
case("Pad", Z, [[0, 1], [2, 1], [3, 0]])
case("Reshape", Z, ints([4, -1]))
case("Tile", Z, [1, 2, 1])
case("Roll", Z, [1], [2])
case("ReverseV2", Z, [2])
case("StridedSlice", Z, [0, 2], [2, 0], [1, -1])
case("GatherV2", Z, ints([2, 0]), 1)
case("SelectV2", MASK, Z, W)
case("Fill", ints([2, 3]), np.array(1 - 2j, c64))
case("Where", AXES)
case("TensorScatterAdd TensorScatterUpdate", Z, ints([[1, 2], [0, 0]]), Z[0, :2])
case("UnsortedSegmentSum", Z, ints([1, 1]), 3)
case("Diag MatrixDiag MatrixDiagPart", Z[0])

# Fourier transforms
SIGNAL = normal(2, 3, 6, 20)
SPECTRUM = SIGNAL + 1j * normal(2, 3, 6, 20, seed=1)
case("FFT IFFT FFT2D IFFT2D IFFT3D", SPECTRUM)
case("FFT3D", SPECTRUM.astype(c128), tolerance=1e-12)
case("FFT IFFT2D", SPECTRUM[..., :0])
for lengths in ([20], [15], ints([16]), [1], [5, 20], [3, 4, 7]):
    suffix = f"{len(lengths)}D" * (len(lengths) > 1)
    case(f"RFFT{suffix}", SIGNAL, lengths)
    case(f"IRFFT{suffix}", SPECTRUM, lengths)
case("RFFT", normal(3, 1200).astype(f64), [1200], Tcomplex=c128, tolerance=1e-12)
case("IRFFT", SPECTRUM.astype(c128), [38], Treal=f64, tolerance=1e-12)
case("RFFT", SIGNAL[:0], [8])
refused("RFFT", "must have at least 21 elements", SIGNAL, [21])
refused("IRFFT", "must have at least 21 elements", SPECTRUM, [40])
case("AudioSpectrogram", normal(700, 2), window_size=300, stride=130)
case("AudioSpectrogram", normal(3, 1), window_size=8, stride=1, magnitude_squared=True)
case("Mfcc", normal(2, 3, 129) ** 2, ints(16000))
MELS = {"filterbank_channel_count": 30, "dct_coefficient_count": 30}
case("Mfcc", normal(1, 2, 33) ** 2, 8000, lower_frequency_limit=300, **MELS)

# Reductions
for axes, keep in [([0, -1], False), (1, True), (ints([]), False), (ints([2]), True)]:
    case("Sum Mean Max Min Prod EuclideanNorm", X, axes, keep_dims=keep)
    case("All Any", MASK, axes, keep_dims=keep)
case("Sum Mean Max Min Prod", randint(9, 3, 4, low=-9), [1])
case("Mean", randint(255, 40, dtype=u8), [0])
case("Sum Mean Max Min Prod", normal(0, 2), [0])
case("ArgMax ArgMin", randint(3, 4, 6), -1)
case("ArgMax ArgMin", X, 1, output_type=i32)
for exclusive, reverse in product((False, True), repeat=2):
    case("Cumsum Cumprod CumulativeLogsumexp", X, -2, exclusive=exclusive, reverse=reverse)
case("Cumsum Cumprod", DIVISORS, 0)
case("L2Loss", X)

# Creation and shapes
case("Shape Size Rank ZerosLike OnesLike", X)
case("Shape Size", X, out_type=i64)
case("ShapeN IdentityN", (X, Y))
case("Identity Snapshot StopGradient PreventGradient DeepCopy GuaranteeConst", X)
case("EnsureShape PlaceholderWithDefault", X, shape=[2, None, 4])
refused("EnsureShape", "expected a shape of", X, shape=[3, None, 4])
case("Fill", ints([2, 0, 3]), 1.5)
case("Fill", [2, 3], ints(7, i64))
case("Empty", ints([2, 3]), dtype=f32, init=True)
for bounds in [ints([2, 11, 3]), ints([5, -3, -2], i64), floats([0, 1, 0.3]), ints([4, 4, 1])]:
    case("Range", *map(np.array, bounds))
refused("Range", "leads away", ints(3), ints(1), 1)
case("LinSpace", floats(1), 4.0, ints(7))
case("LinSpace", floats(1), 4.0, 1)
for axis in (-1, 0, 1):
    case("OneHot", ints([[0, -1], [2, 5]]), ints(3), 2.0, -1.0, axis=axis)
for shape in ([4, -1], ints([-1, 2, 2], i64), [24]):
    case("Reshape", X, shape)
case("Reshape", normal(3, 0), [0, 5])
refused("Reshape", "cannot reshape", X, ints([5, -1]))
case("ExpandDims", X, -1)
case("ExpandDims", X, ints([1]))
case("Squeeze", normal(1, 3, 1))
case("Squeeze", normal(1, 3, 1), axis=[-1])
case("Transpose ConjugateTranspose", X, [2, 0, 1])
case("InvertPermutation", ints([2, 0, 3, 1]))
case("BroadcastTo", Y, ints([2, 3, 4]))
refused("BroadcastTo", "cannot broadcast", Y, ints([1, 4]))
case("BroadcastArgs", ints([2, 1, 4]), ints([3, 1]))
case("Tile", X, ints([2, 1, 3]))
case("ConcatV2", (X, X[:, :1], X[:, :0]), -2)
case("Concat", 0, (NUMERATORS, NUMERATORS))
case("Pack", (X, -X, X), axis=-2)
case("Pack", (ints(1), 2))
case("Unpack", X, num=3, axis=-2)
case("Unpack", X[:1], num=1)
case("Split", -1, X, num_split=2)
case("Split", 0, X, num_split=1)
refused("Split", "equal parts", 1, X, num_split=2)
case("SplitV", X, ints([1, -1, 0], i64), 2, num_split=3)
case("ReverseV2", X, [0, -1])
case("Reverse", X, [False, True, False])
case("ReverseSequence", X, ints([2, 0, 1], i64), seq_dim=2, batch_dim=1)
case("Roll", X, ints([1, -6, 2]), [1, 2, 1])

# Padding
MARGINS = ints([[0, 1], [2, 1], [3, 0]])
case("Pad", X, MARGINS)
case("PadV2", NUMERATORS, [[1, 0], [0, 2]], ints(-4))
refused("Pad", "negative", X, -MARGINS)
case("MirrorPad", X, MARGINS, mode="REFLECT")
case("MirrorPad", X, [[2, 0], [1, 3], [0, 0]], mode="SYMMETRIC")
refused("MirrorPad", "cannot mirror", X, MARGINS + 1, mode="REFLECT")
case("SpaceToBatchND", IMAGE, [2, 3], ints([[1, 0], [2, 2]]))
case("SpaceToBatchND", X, ints([2]), [[0, 1]])
case("BatchToSpaceND", normal(12, 2, 3, 2), [2, 3], ints([[1, 0], [2, 2]]))
case("SpaceToBatch", IMAGE, [[0, 1], [0, 0]], block_size=2)
case("BatchToSpace", normal(4, 2, 3, 1), [[0, 1], [1, 0]], block_size=2)
case("DepthToSpace SpaceToDepth", normal(2, 4, 6, 8), block_size=2)

# Indexing
case("Slice", X, ints([1, 0, 2]), ints([1, -1, 2]))
refused("Slice", "does not fit", X, ints([0, 0, 2]), [1, 1, 3])
for *bounds, masks in [
    ([0, 1], [9, -1], [1, 1], {}),
    ([1, -1, 3], [0, -9, 0], [1, -1, -2], {"begin_mask": 1, "end_mask": 5}),
    ([0, -9], [0, 0], [1, -1], {"end_mask": 3}),
    (
        [0, 0, -1],
        [0, 0, 0],
        [1, 1, 1],
        {"ellipsis_mask": 2, "new_axis_mask": 1, "shrink_axis_mask": 4},
    ),
    (
        [1, 0, 0, 0],
        [2, 0, 0, 0],
        [1, 1, -1, 1],
        {"shrink_axis_mask": 1, "new_axis_mask": 10, "begin_mask": 4, "end_mask": 4},
    ),
    ([0, 0, 0], [0, 0, 2], [1, 1, 1], {"ellipsis_mask": 1, "new_axis_mask": 2}),
]:
    case("StridedSlice", X, *bounds, **masks)
    case("StridedSlice", X, *map(ints, bounds), **masks)
    case("TensorStridedSliceUpdate", X, *bounds, floats(7), **masks)
refused("StridedSlice", "out of range", X, ints([2]), [3], [1], shrink_axis_mask=1)
case("Gather", X, ints([[1, 0, 1]]))
case("GatherV2", X, ints(3, i64), -1)
case("GatherV2", X, randint(3, 2, 5), 1, batch_dims=1)
case("GatherV2", X, randint(4, 2, 5, 2), 2, batch_dims=1)
case("GatherV2", X, randint(4, 2, 3, 2), 2, batch_dims=-1)
refused("GatherV2", "index -1", X, ints([-1]), 0)
for indices in (ints([1, 2]), ints([[[1, 2, 3]], [[0, 0, 0]]]), ints([[], []])):
    case("GatherNd", X, indices)
case("GatherNd", X, ints([[1, 3], [-1, 0], [1, 1]]), bad_indices_policy="IGNORE")
refused("GatherNd", "out of range", X, ints([[0, -1]]))
for condition in (MASK, randint(2, 5), floats([0, np.nan])):
    case("Where", condition)
case("UnravelIndex", ints([5, 23]), [2, 3, 4])
for band in [(0, -1), (1, 0), (-1, 1)]:
    case("MatrixBandPart", X, *band)

# Scatters and segments
SCATTERS = " ".join(f"TensorScatter{name}" for name in ("Add", "Sub", "Max", "Min"))
case(SCATTERS, X, ints([[1, 2], [0, 0], [1, 2]]), normal(3, 4))
case("TensorScatterUpdate", X, ints([[[1]], [[0]]], i64), normal(2, 1, 3, 4))
case("TensorScatterUpdate", X, ints([[2], [0]]), -X, bad_indices_policy="IGNORE")
case("ScatterNd", ints([[1, 2], [0, 0], [1, 2]]), DIVISORS, ints([2, 3]))
refused("ScatterNd", "out of range", ints([[4]]), floats([1]), [4])
case("SparseToDense", ints([[0, 1], [2, 0]]), [3, 2], floats([5, 6]), -1.0)
case("SparseToDense", ints([1, 3]), ints([5]), 2, 0)
for data in (normal(5, 2), randint(9, 5, low=-9)):
    for name in ("Sum", "Prod", "Max", "Min"):
        case(f"UnsortedSegment{name}", data, ints([2, 0, -1, 2, 0]), ints(4))
    case("SegmentSum SegmentProd SegmentMax SegmentMin SegmentMean", data, ints([0, 0, 2, 2, 3]))
case("UnsortedSegmentSum", X, randint(3, 2, 3), 3)
refused("UnsortedSegmentSum", "segment 3", Y, ints([0, 3, 1]), 3)
refused("SegmentSum", "must be sorted", Y, ints([1, 0, 1]))
for name in ("Sum", "Mean", "SqrtN"):
    case(f"SparseSegment{name}", X[0], ints([2, 0, 2]), ints([0, 0, 2]))
    case(f"SparseSegment{name}WithNumSegments", X[0], ints([2, 0, 2]), ints([0, 0, 2]), 5)
for weights in (floats([]), normal(2, 6)):
    case("Bincount DenseBincount", randint(6, 2, 6), ints(4), weights)
case("DenseBincount", randint(6, 9), 7, ints([]), binary_output=True)
case("DynamicPartition", X, randint(3, 2, 3), num_partitions=4)
case("DynamicStitch", (ints([[2, 0]]), ints(1), ints([0])), (X[:1, :2], X[1, 0], X[1, 1:2]))
case("ParallelDynamicStitch", (ints([2, 0]), ints([1])), (X[0, :2], X[1, :1]))

# Sorting and searching
case("TopKV2", randint(4, 3, 9), ints(4))
case("TopKV2", X, 4, index_type=i64)
case("InTopKV2", randint(4, 5, 4, dtype=f32), ints([0, 3, 4, 1, -1]), ints(2))
case("Unique UniqueWithCounts", randint(6, 12))
case("UniqueV2 UniqueWithCountsV2", randint(2, 2, 9), [1], out_idx=i64)
case("ListDiff", randint(6, 12), ints([4, 1, 9]))
case("LowerBound UpperBound", np.sort(randint(9, 2, 11)), randint(11, 2, 7, low=-1))
case("LowerBound UpperBound", randint(9, 2, 0), randint(9, 2, 3))
case("Bucketize", SPECIAL[:-1], boundaries=[-1, 0, 0, 2.5])

# Products and diagonals
for first, second in product((False, True), repeat=2):
    a, c = (normal(3, 5), normal(5, 3))[first], (normal(5, 2), normal(2, 5))[second]
    case("MatMul", a, c, transpose_a=first, transpose_b=second)
    case("BatchMatMulV2", a + normal(2, 1, 1, 1), c + normal(3, 1, 1), adj_x=first, adj_y=second)
case("BatchMatMul", X, normal(2, 4, 2))
case("MatMul", NUMERATORS, DIVISORS[None])
case("BatchMatMulV3", randint(127, 2, 9, dtype=i8), randint(127, 9, 3, dtype=i8), Tout=i32)
case("Einsum", (X, normal(4, 2, 5)), equation="abc,cde->abde")
case("Einsum", (X, X), equation="...ik,...jk->...ji")
case("Einsum", (normal(3, 3, 2),), equation="iij->ji")
case("Diag MatrixDiag MatrixDiagPart", X[0])
case("DiagPart", normal(2, 3, 2, 3))
case("MatrixSetDiag", X, normal(2, 3))
case("MatrixDiagV3", X, 1, -1, -1, 9.0)
case("MatrixDiagPartV3", X, ints(-1), 9.0)
refused("MatrixDiagPartV3", "has no diagonal 4", X, ints([0, 4]), 9.0)
for align in ("RIGHT_LEFT", "LEFT_RIGHT", "LEFT_LEFT"):
    case("MatrixDiagV3", X, [-1, 1], 4, -1, 9.0, align=align)
    case("MatrixDiagPartV3", X, [-2, 2], 9.0, align=align)
    case("MatrixSetDiagV3", X, normal(2, 4, 3), [-1, 2], align=align)

# Convolutions and pooling
EXPLICIT = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 1, 0, 0, 1, 0, 0]}
for geometry, counts in [
    ({"strides": [1, 2, 2, 1], "padding": "SAME"}, (4, 4)),
    ({"strides": [1, 3, 3, 1], "padding": "VALID"}, (2, 3)),
    ({"strides": [1, 1, 1, 1], **EXPLICIT}, (6, 8)),
]:
    case("Conv2D DepthwiseConv2dNative", IMAGE, normal(3, 2, 4, 2), **geometry)
    case("Conv2DBackpropInput", [2, 7, 8, 4], normal(3, 2, 4, 5), normal(2, *counts, 5), **geometry)
    transposed = ints([2, 7, 8, 4]), normal(3, 2, 4, 2), normal(2, *counts, 8)
    case("DepthwiseConv2dNativeBackpropInput", *transposed, **geometry)
    case("MaxPool", IMAGE, ksize=[1, 3, 2, 1], **geometry)
for padding in ("SAME", "VALID"):
    plane = {"strides": [1, 2, 3, 1], "padding": padding}
    space = {"strides": [1, 2, 1, 2, 1], "padding": padding}
    case("AvgPool MaxPool MaxPoolWithArgmax", IMAGE, ksize=[1, 3, 4, 1], **plane)
    case("MaxPoolWithArgmax", IMAGE, ksize=[1, 2, 2, 1], include_batch_in_index=True, **plane)
    case("MaxPoolV2", randint(99, 1, 5, 5, 2), [1, 2, 2, 1], [1, 2, 2, 1], padding=padding)
    case("AvgPool3D MaxPool3D", VOLUME, ksize=[1, 2, 3, 2, 1], **space)
    case("Conv3D Conv", VOLUME, normal(2, 3, 2, 2, 3), **space)
    case("ExtractImagePatches", IMAGE, ksizes=[1, 2, 3, 1], rates=[1, 2, 1, 1], **plane)
    case("ExtractVolumePatches", VOLUME, ksizes=[1, 2, 3, 2, 1], **space)
    case("Dilation2D", IMAGE, normal(3, 2, 4), rates=[1, 1, 2, 1], **plane)
SAME = {"strides": [1, 1, 1, 1], "padding": "SAME"}
case("Conv2D", IMAGE, normal(3, 3, 4, 2), dilations=[1, 2, 3, 1], **SAME)
case("Conv2D", IMAGE, normal(3, 3, 2, 6), **SAME)
case("Dilation2D", IMAGE[:, :, :1], normal(3, 2, 4), rates=[1, 1, 2, 1], **SAME)  # only padding
case("Conv2D", IMAGE.astype(f64), normal(1, 1, 4, 3).astype(f64), **SAME)
refused("Conv2D", "do not fit 4 channels", IMAGE, normal(1, 1, 3, 3), **SAME)
case("Conv2DBackpropInput", [7, 8], normal(3, 2, 3, 4), IMAGE, **SAME)
case(
    "Conv3DBackpropInputV2",
    [1, 9, 6, 8, 3],
    normal(3, 2, 2, 3, 2),
    VOLUME,
    **space | {"padding": "SAME"},
)
case("MaxPool", IMAGE, ksize=[1, 1, 1, 2], strides=[1, 1, 1, 2], padding="VALID")

# Normalization
case("Softmax LogSoftmax", X * 50)
case("SoftmaxCrossEntropyWithLogits", X[0], abs(X[1]))
case("SparseSoftmaxCrossEntropyWithLogits", X[0], ints([3, 0, 1]))
for layout, channels in (("NHWC", 4), ("NCHW", 7)):
    operands = IMAGE, *(abs(normal(channels, seed=k)) for k in range(4))
    for training, factor in [(False, 1.0), (True, 1.0), (True, 0.25)]:
        options = {"data_format": layout, "is_training": training, "exponential_avg_factor": factor}
        case("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3", *operands, outputs=3, **options)
case("FusedBatchNormV3", IMAGE.astype(f16), *[abs(normal(4))] * 4, outputs=1, is_training=False)
case("LRN", IMAGE)
case("LRN", IMAGE, depth_radius=1, bias=2, alpha=0.3, beta=0.75)

# Images
RESIZES = "ResizeBilinear ResizeNearestNeighbor ResizeBicubic"
for size in ([14, 3], ints([1, 19]), [4, 12]):
    case(f"{RESIZES} ResizeArea", IMAGE, size, tolerance=1e-4)
    case(f"{RESIZES} ResizeArea", IMAGE, size, align_corners=True, tolerance=1e-4)
    case(RESIZES, IMAGE, size, half_pixel_centers=True, tolerance=1e-4)
case(RESIZES, randint(255, 1, 3, 3, 1, dtype=u8), [5, 6])
for method, size in [("bilinear", [3, 4]), ("nearest", [3, 4]), ("bilinear", ints([1, 2]))]:
    regions = floats([[0, 0, 1, 1], [0.9, 0.1, 0.2, 0.7], [-0.3, 0.4, 0.6, 1.2]])
    case(
        "CropAndResize", IMAGE, regions, ints([1, 0, 1]), size, method=method, extrapolation_value=9
    )
case("CropAndResize", IMAGE, [[2.0, 2.0, 3.0, 3.0]], [0], [1, 1], extrapolation_value=9)
BOXES, SCORES = np.tile(normal(30, 2) / 3, 2) + floats([0, 0, 0.6, 0.6]), abs(normal(30))
case("NonMaxSuppression", BOXES, SCORES, 20, iou_threshold=0.3)
case("NonMaxSuppressionV2", BOXES, -SCORES, ints(5), floats(0.3))
case("NonMaxSuppressionV3", BOXES[:, [2, 1, 0, 3]], SCORES, 20, 0.2, 0.4)
for pad in (False, True):
    case("NonMaxSuppressionV4", BOXES, SCORES, 20, 0.2, 0.4, pad_to_max_output_size=pad)
    for sigma in (0.0, floats(0), 0.25):
        case("NonMaxSuppressionV5", BOXES, SCORES, 20, 0.2, 0.4, sigma, pad_to_max_output_size=pad)
    for boxes in (BOXES.reshape(2, 15, 1, 4), BOXES.reshape(2, 5, 3, 4)):
        scores = normal(*boxes.shape[:2], 3)
        options = {"pad_per_class": pad, "clip_boxes": not pad}
        case("CombinedNonMaxSuppression", boxes, scores, 3, 11, 0.3, 0.1, **options)
case("NonMaxSuppressionWithOverlaps", abs(normal(30, 30)), SCORES, 9, 1.5, 0.2)
case("NonMaxSuppressionV5", BOXES[:0], SCORES[:0], 20, 0.2, 0.4, 0.25)

# Quantization
for grid in ({}, {"num_bits": 4, "narrow_range": True}):
    case("FakeQuantWithMinMaxArgs", IMAGE, min=-0.73, max=1.9, **grid)
    case("FakeQuantWithMinMaxVars", IMAGE, floats(0.2), floats(1.3), **grid)
    lows, highs = floats([-1, -3, 0.5, -2]), floats([1, -1, 2, 0.1])
    case("FakeQuantWithMinMaxVarsPerChannel", IMAGE, lows, highs, **grid)
    case("QuantizeAndDequantizeV2 QuantizeAndDequantizeV4", IMAGE, 0.0, 0.0, **grid)
    case("QuantizeAndDequantizeV3", IMAGE, lows, highs + 2, 6, axis=3)
case("FakeQuantWithMinMaxVars", X, 0.0, 0.0)
case(
    "QuantizeAndDequantizeV2",
    X,
    0.0,
    1.5,
    range_given=True,
    signed_input=False,
    round_mode="HALF_UP",
)
case("QuantizeAndDequantizeV3", X, -1.0, 1.5, 5)

# Edges at which ONNX's op means something else
nan, inf = np.nan, np.inf
ROWS = floats([[1, nan, 3, 2], [nan, 1, 3, 2], [nan] * 4, [nan, inf, -inf, nan], [-inf, -1e38] * 2])
HOLES = np.where(IMAGE > 0.3, nan, np.where(IMAGE < -0.5, -inf, IMAGE)).astype(f32)
case("ArgMax ArgMin", ROWS, 1)
case("Unique UniqueWithCounts", floats([nan, 1, -0.0, nan, 0, 1]))
case("UniqueWithCountsV2", floats([[nan, 1], [0, 1], [nan, 1], [0, 1]]), [0])
case("ListDiff", ROWS[0], floats([nan, 3]))
case("UpperBound", floats([[0, 1, 2, 3, nan, nan, nan]]), floats([[nan, 0, 2.5, 3, inf]]))
case("ClipByValue", floats([1, 5, nan]), floats([nan, 0, 0]), floats([0, nan, 1]))
case("SegmentMax SegmentMin", floats([-inf, inf]), ints([0, 2]))
case("TensorScatterMax TensorScatterMin", floats([nan, 1]), ints([[0], [1]]), floats([1, nan]))
case("MaxPool MaxPoolWithArgmax", HOLES, ksize=[1, 2, 2, 1], **SAME)
case("MaxPool3D", floats([nan, 1]).reshape(1, 1, 1, 2, 1), ksize=[1, 1, 1, 2, 1], **space)
case("Dilation2D", HOLES, normal(2, 2, 4), rates=[1] * 4, **SAME)
case("Selu", X.astype(f64), tolerance=1e-12)
case("EuclideanNorm", ints([20, 20], u8), 0)
case("SoftmaxCrossEntropyWithLogits", Y, abs(X[0]))
case("Einsum", (X,), equation="...i->i...i")
case("Reshape", normal(0, 2, 3), [0, -1])
case("Reshape", normal(2, 0, 3), ints([-1, 0]))
for bounds in (floats([0, 0.3, 0.1]), floats([-1, 1, 0.1], f16), floats([0, 30, 0.1], bf16)):
    case("Range", *map(np.array, bounds))
refused("Range", "too many elements", floats(-3e38), 3e38, 1e38)
case("FakeQuantWithMinMaxVars", floats([2]), -6.0, 6.0)
case("ResizeBilinear", normal(1, 1, 3000, 1), [1, 2999], half_pixel_centers=True)
case("ResizeBilinear ResizeBicubic", ROWS[None, :2, :, None], [3, 8])
case("ResizeBilinear", HOLES, ints([7, 8]))
case("ResizeArea", IMAGE[:, :1], [2, 3], align_corners=True)


@pytest.mark.parametrize(
    ("op", "number"), [(op, k) for op, cases in CASES.items() for k in range(len(cases))]
)
def test_op(backend, op, number):
    graph, tolerance = CASES[op][number]
    check(backend, *graph, tolerance=tolerance)


@pytest.mark.parametrize("name", REFUSALS)
def test_what_tensorflow_refuses_is_refused(backend, name):
    message, graph = REFUSALS[name]
    check_refused(backend, message, *graph)


@pytest.mark.parametrize(
    "op",
    [
        "Conv2D",
        "DepthwiseConv2dNative",
        "Conv2DBackpropInput",
        "MaxPool",
        "AvgPool",
        "DepthToSpace",
    ],
)
def test_channels_first(op):
    """TensorFlow's CPU kernels lack this layout, so they get the data transposed."""

    def build(x, layout):
        def ordered(values):
            return [values[k] for k in (0, 3, 1, 2)] if layout == "NCHW" else values

        inputs, attributes = (
            (x, normal(3, 2, 4, 4).tolist()),
            {"strides": ordered([1, 2, 2, 1]), "padding": "SAME"},
        )
        if op == "Conv2DBackpropInput":
            inputs = ordered([2, 13, 16, 4]), inputs[1], x
        elif op.endswith("Pool"):
            inputs, attributes = (x,), attributes | {"ksize": ordered([1, 3, 2, 1])}
        elif op == "DepthToSpace":
            inputs, attributes = (x,), {"block_size": 2}
        function, *feeds = node(op, inputs, attributes | {"data_format": layout})
        return Model(function, feeds, dynamic=False)

    (actual,) = build(IMAGE.transpose(0, 3, 1, 2), "NCHW").actual("interp")
    (expected,) = build(IMAGE, "NHWC").expected()
    np.testing.assert_allclose(actual.transpose(0, 2, 3, 1), expected, atol=1e-5)


def test_signs_of_zeros_and_roundings_are_exact(backend):
    def results(zeros, halfway, whole, thirds):
        narrowed = [tf.cast(x, type) for x in (halfway, whole) for type in (f16, bf16)]
        truncated = tf.raw_ops.Cast(x=thirds, DstT=bf16, Truncate=True)
        steps = tf.raw_ops.Range(start=narrowed[0][0] - 2, limit=f16(1), delta=f16(0.1))
        return tf.sign(zeros), tf.nn.leaky_relu(zeros, -1.0), narrowed, truncated, steps

    halfway = 1 + floats([2**-11, 2**-8], f64) + 2**-30
    feeds = floats([0, -0.0]), halfway, ints([2**24 + 2**16 + 1]), floats([1 / 3], f64)
    model = Model(results, feeds, dynamic=False)
    for actual, expected in zip(model.actual(backend), model.expected(), strict=True):
        assert actual.tobytes() == expected.tobytes()


def test_an_empty_batch_is_flattened(backend):
    check(backend, lambda x: tf.reshape(x, [tf.shape(x)[0], -1]), normal(0, 2, 3))


def test_erfc_keeps_its_precision_in_the_tail(backend):
    for x, tolerance in ((np.linspace(1, 9, 99, dtype=f32), 3e-5), (np.linspace(1, 25, 99), 1e-11)):
        model = Model(tf.math.erfc, [x], dynamic=False)
        np.testing.assert_allclose(model.actual(backend), model.expected(), rtol=tolerance)


def test_every_op_has_a_case():
    elsewhere = (
        "TensorList",
        "TensorArray",
        "While",
        "If",
        "Case",
        "Variable",
        "Resource",
        "Assign",
        "LookupTable",
    )
    covered = {*CASES, *(op for cases in (DRAWS, *FAMILIES.values()) for op, _ in cases)}
    missing = {op for _, op in OPS if op not in covered and not any(x in op for x in elsewhere)}
    missing = {op for op in missing if not op.startswith("Scatter")}  # these write to variables
    assert missing == {"Assert", "Const", "Print", "TopK"}  # TensorFlow 2 refuses to build TopK


@pytest.mark.parametrize("op", [op for _, op in OPS])
def test_rules_have_tensorflows_defaults(op):
    """SavedModels leave out each attribute that has its default value."""
    parameters = inspect.signature(registry.find("tf", op, 1).function).parameters
    takes_any = any(x.kind == x.VAR_KEYWORD for x in parameters.values())
    for attribute in own_attributes(protos.signatures()[op]):
        if attribute.name not in parameters:
            assert takes_any, attribute.name
        elif attribute.HasField("default_value"):
            ours, theirs = parameters[attribute.name].default, protos.value(attribute.default_value)
            if attribute.name == "data_format":
                assert theirs in (ours, "NDHWC")
            else:
                assert (list(ours) if ours == () else ours) == (
                    pytest.approx(theirs) if isinstance(theirs, float) else theirs
                )


def test_generated_files_are_current():
    root = Path(__file__).parents[2]
    assert (root / "dialects/tf.py").read_text() == generate_tf.generate()
    if tf.__version__.startswith("2.22."):  # later versions have more ops and fields
        assert (root / "importers/tensorflow_schemas.py").read_text() == generate_tf.schemas()
