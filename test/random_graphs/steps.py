"""The ways in which a random graph grows: each takes a value and gives a new one."""

import numpy as np
from onnx import helper
from random_graphs.graphs import DTYPES
from random_graphs.oracle import require

STEPS = []


def step(weight):
    return lambda function: STEPS.extend([function] * weight) or function


def axis_of(g, x):
    require(x.ndim)
    return g.random.randrange(x.ndim)


def resized(shape, axis, size):
    return [*shape[:axis], size, *shape[axis + 1 :]]


def broadcastable(g, x):
    shape = [n if g.random.random() < 0.7 else g.size() if n == 1 else 1 for n in x.shape]
    return g.operand(shape[g.random.choice([0, 0, 0, 1, 2]) :], x.dtype)


def with_rank(g, x, rank):
    require(x.ndim <= rank)
    return x if x.ndim == rank else g.op("Unsqueeze", x, list(range(rank - x.ndim)))


def cast_to(g, x, dtype):
    return g.op("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


@step(3)
def unary(g, x):
    ops = {"f": "Relu Relu Neg Abs Floor Ceil Round Sign", "i": "Relu Neg Abs Sign BitwiseNot"}
    ops |= {"u": "Abs Sign BitwiseNot", "b": "Not"}
    return g.op(g.random.choice(ops[x.dtype.kind].split()), x)


@step(3)
def curve(g, x):
    ops = (
        "Tanh Sigmoid Erf Exp Softplus Sin Cos Gelu Elu LeakyRelu HardSigmoid HardSwish Reciprocal"
    )
    op = g.random.choice([*ops.split(), "Sqrt", "Log", "Pow", "Pow"])
    if op == "Pow":
        exponent = g.random.choice(
            [2, 2, 3, 1, 0, 0.5, -1] if x.dtype.kind == "f" else [0, 1, 2, 3]
        )
        return g.op(op, x, g.source(np.array(exponent, x.dtype)), rounds=x.dtype.kind == "f")
    return g.op(op, g.op("Abs", x) if op in ("Sqrt", "Log") else x, rounds=True)


@step(7)
def binary(g, x):
    ops = {"f": "Add Add Sub Mul Mul Max Min Sum", "b": "And Or Xor"}.get(x.dtype.kind)
    op = g.random.choice((ops or "Add Sub Mul Max Min BitwiseAnd BitwiseOr BitwiseXor").split())
    count = g.random.randint(1, 2) if op in ("Max", "Min", "Sum") else 1
    operands = [x, *(broadcastable(g, x) for _ in range(count))]
    return g.op(op, *g.random.sample(operands, len(operands)))


@step(2)
def divide(g, x):
    shape = g.random.choice([(), x.shape[-1:]])
    if x.dtype.kind == "u" and g.random.random() < 0.4:
        places = g.source(np.array(g.numpy.integers(0, 8 * x.itemsize, shape), x.dtype))
        return g.op("BitShift", x, places, direction=g.random.choice(["LEFT", "RIGHT"]))
    divisors = [1, 2, 3, 7, 16, -3, *[0] * (g.is_extreme and x.dtype.kind == "f")]
    divisor = g.source(np.array(g.numpy.choice(divisors, shape)).astype(x.dtype))
    if g.random.random() < 0.6:
        return g.op("Div", x, divisor)
    return g.op("Mod", x, divisor, fmod=int(x.dtype.kind == "f" or g.random.random() < 0.3))


@step(1)
def clip(g, x):
    require(x.dtype != bool)
    low, high = (g.source(np.array(g.random.choice(n), x.dtype)) for n in ([0, 1], [1, 6, 100]))
    return g.op("Clip", x, *g.random.choice([[low], [None, high], [low, high], [high, low]]))


def compared(g, x):
    if x.dtype == bool:
        return x
    if x.dtype.kind == "f" and g.is_extreme and g.random.random() < 0.3:
        return g.op(g.random.choice(["IsNaN", "IsInf"]), x)
    op = g.random.choice(["Less", "Equal", "Greater", "LessOrEqual", "GreaterOrEqual"])
    return g.op(op, x, broadcastable(g, x))


@step(2)
def where(g, x):
    condition = g.random.choice([compared, lambda g, x: g.fresh(x.shape[-1:], bool)])(g, x)
    if g.random.random() < 0.2:
        return condition
    return g.op("Where", condition, *g.random.sample([x, broadcastable(g, x)], 2))


@step(3)
def cast(g, x):
    return cast_to(g, x, g.random.choice(["float32", *dict.fromkeys(DTYPES)]))


@step(3)
def transpose(g, x):
    require(x.ndim > 1)
    return g.op("Transpose", x, perm=g.random.sample(range(x.ndim), x.ndim))


@step(3)
def reshape(g, x):
    k, kind = axis_of(g, x), g.random.randrange(4)
    if kind == 0:
        return g.op("Flatten", x, axis=k)
    if kind == 1:
        return g.op("Unsqueeze", x, [k])
    if kind == 2:
        order = g.random.sample(range(x.ndim), x.ndim)
        return g.op("Reshape", x, g.op("Gather", g.op("Shape", x), order), allowzero=1)
    require(x.size)
    factor = g.random.choice([n for n in range(1, 17) if x.shape[k] % n == 0])
    return g.op("Reshape", x, [*[0] * k, *g.random.sample([-1, factor], 2), *x.shape[k + 1 :]])


@step(3)
def slice(g, x):
    k, stride = axis_of(g, x), g.random.choice([1, 1, 1, 2, 3, -1, -2])
    ends = [g.random.choice([0, 1, 2, -3]), g.random.choice([-1, 5, 2**40, 2**63 - 2])]
    start, end = (
        g.source(np.array([n]), g.random.random() < 0.9, static=True)
        for n in ends[:: np.sign(stride)]
    )
    return g.op("Slice", x, start, end, [k], [stride])


@step(3)
def concat(g, x):
    k = axis_of(g, x)
    sizes = [g.random.choice([x.shape[k], g.size()]) for _ in range(g.random.randint(1, 2))]
    pieces = [x, *(g.operand(resized(x.shape, k, n), x.dtype) for n in sizes)]
    return g.op("Concat", *g.random.sample(pieces, len(pieces)), axis=k)


@step(2)
def split(g, x):
    k, count = axis_of(g, x), g.random.randint(2, 3)
    if g.random.random() < 0.5:
        pieces = g.op("Split", x, axis=k, outputs=count, num_outputs=count)
    else:
        sizes = np.diff([0, *sorted(g.numpy.integers(0, x.shape[k] + 1, count - 1)), x.shape[k]])
        pieces = g.op("Split", x, g.source(sizes, static=True), axis=k, outputs=count)
    first, second = g.random.sample(pieces, 2)
    if first.shape == second.shape and g.random.random() < 0.5:
        return g.op("Mul", first, second)
    return g.op("Concat", first, second, axis=k) if g.random.random() < 0.5 else first


@step(2)
def pad(g, x):
    require(x.ndim and x.size)
    mode = g.random.choice(["constant", "constant", "edge", "reflect", "wrap"])
    pads = [min(g.random.choice([0, 0, 1, 2]), n - 1) for n in x.shape * 2]
    if mode == "constant" and x.shape[-1] > 1 and g.random.random() < 0.2:
        pads[-1] = -1
    pads = g.source(np.array(pads), g.random.random() < 0.9, static=True)
    return g.op("Pad", x, pads, g.constant(g.random.choice([0, 3]), x.dtype), mode=mode)


@step(1)
def repeat(g, x):
    if g.random.random() < 0.5:
        return g.op("Expand", x, [g.size() if n == 1 else 1 for n in (1, *x.shape)])
    require(x.ndim)
    return g.op("Tile", x, [g.random.choice([1, 1, 2, 3]) for _ in x.shape])


def indices_into(g, size, shape):
    require(size)
    return g.source(np.asarray(g.numpy.integers(-size, size, shape)))


@step(3)
def gather(g, x):
    k = axis_of(g, x)
    if g.random.random() < 0.5:
        shape = [g.size() for _ in range(g.random.randint(0, 2))]
        return g.op("Gather", x, indices_into(g, x.shape[k], shape), axis=k)
    indices = indices_into(g, x.shape[k], resized(x.shape, k, g.size()))
    return g.op("GatherElements", x, indices, axis=k)


@step(1)
def scatter(g, x):
    k = axis_of(g, x)
    shape = resized(x.shape, k, g.random.choice([x.shape[k], 2]))
    operands = indices_into(g, x.shape[k], shape), g.operand(shape, x.dtype)
    return g.op("ScatterElements", x, *operands, axis=k, reduction=g.random.choice(["add", "max"]))


@step(2)
def index_by_rows(g, x):
    depth = axis_of(g, x) + 1
    require(x.size)
    count = np.prod(x.shape[:depth])
    reduction = g.random.choice(["gather", "gather", "none", "add", "min"])
    places = g.numpy.choice(count, min(count, g.size()), replace=reduction != "none")
    rows = np.stack(np.unravel_index(places, x.shape[:depth]), -1)
    rows -= g.numpy.integers(0, 2, rows.shape) * x.shape[:depth] * (reduction != "none")
    indices = g.source(rows, static=reduction == "none")
    if indices in g.inputs:
        g.inputs[indices][-1] = depth
    if reduction == "gather":
        return g.op("GatherND", x, indices)
    updates = g.operand([len(rows), *x.shape[depth:]], x.dtype)
    return g.op("ScatterND", x, indices, updates, reduction=reduction)


@step(3)
def size_from_data(g, x):
    k, op = axis_of(g, x), g.random.choice(["NonZero", "Compress", "Unique", "Range"])
    if op == "NonZero":
        found = g.op(op, g.random.choice([x, compared(g, x)]))
        return g.op("GatherND", x, g.op("Transpose", found)) if g.random.random() < 0.5 else found
    if op == "Compress":
        return g.op(op, x, g.operand(x.shape[k : k + 1], bool), axis=k)
    if op == "Unique":
        require(x.size)
        return g.random.choice(g.op(op, x, outputs=4, sorted=g.random.randint(0, 1)))
    limit = g.op("Gather", g.op("Shape", x), k)
    start, stride = (g.source(np.array(g.random.choice(n))) for n in ([0, 0, 1, 9], [1, 1, 2, 3]))
    return g.op("Gather", x, g.op("Range", start, limit, stride), axis=k)


@step(2)
def along_an_axis(g, x):
    k, flag = axis_of(g, x), g.random.randint(0, 1)
    op = g.random.choice(["CumSum", "CumSum", "TopK", "TopK", "ArgMax", "ArgMin", "Trilu"])
    require(x.shape[k] or op == "CumSum")
    if op == "TopK":
        count = g.source(np.array([g.random.randint(1, x.shape[k])]), static=True)
        return g.random.choice(g.op(op, x, count, axis=k, largest=flag, outputs=2))
    if op == "CumSum":
        return g.op(op, x, k, reverse=flag, exclusive=g.random.randint(0, 1))
    if op == "Trilu":
        return g.op(op, x, k - 1, upper=flag)
    return g.op(op, x, axis=k, select_last_index=flag, keepdims=g.random.randint(0, 1))


@step(4)
def reduce(g, x):
    axes = sorted({axis_of(g, x) for _ in range(g.random.randint(1, 3))})
    kinds = "Sum Sum Sum Max Max Min Mean Mean SumSquare L1 L2 LogSumExp".split()
    kind, keep = g.random.choice(kinds), g.random.randint(0, 1)
    require(x.size or kind in ("Sum", "Max", "Min"))
    y = g.op(f"Reduce{kind}", x, axes, keepdims=keep, rounds=kind in ("Mean", "L2", "LogSumExp"))
    return g.op("Sub", x, y) if keep and g.random.random() < 0.5 else y


@step(3)
def normalize(g, x):
    require(x.size and x.dtype.kind == "f")
    k = g.random.choice([-1, axis_of(g, x)])
    op = g.random.choice(
        ["Softmax", "Softmax", "LogSoftmax", "Layer", "Layer", "Instance", "Batch"]
    )
    if op.endswith("Softmax"):
        return g.op(op, x, axis=k, rounds=True)
    require(op == "Layer" or x.ndim > 2)
    shape, attributes = (x.shape[k:], {"axis": k}) if op == "Layer" else (x.shape[1:2], {})
    operands = [g.fresh(shape, x.dtype) for _ in range(3 if op == "Batch" else 2)]
    operands += [g.source(np.full(shape, 1.5, x.dtype))] if op == "Batch" else []
    return g.op(f"{op}Normalization", x, *operands, epsilon=0.5, rounds=True, **attributes)


@step(3)
def dense(g, x):
    """Weights such as training gives, which are no multiples of anything."""
    require(x.ndim and x.dtype.kind == "f")
    depth, width = x.shape[-1], g.size()
    w = g.numpy.normal(0, (depth + 1) ** -0.5, (depth, width)).astype(x.dtype)
    if x.ndim != 2 or g.random.random() < 0.3:
        return g.op("MatMul", x, g.constant(w), rounds=True)
    flags = {"transA": g.random.randint(0, 1), "transB": g.random.randint(0, 1)}
    a, b = (
        g.op("Transpose", x) if flags["transA"] else x,
        g.source(w.T.copy() if flags["transB"] else w),
    )
    bias = g.fresh(g.random.choice([[], [width], [x.shape[0], 1], [x.shape[0], width]]), x.dtype)
    return g.op(
        "Gemm", a, b, bias, alpha=g.random.choice([1.0, 0.5]), beta=2.0, rounds=True, **flags
    )


@step(5)
def matmul(g, x):
    require(x.ndim)
    batch = g.random.choice([(), x.shape[:-2]])
    if g.random.random() < 0.7 or x.ndim < 2:
        operands = x, g.operand([*batch, x.shape[-1], g.size()], x.dtype)
    elif g.random.random() < 0.5:
        operands = g.operand([*batch, g.size(), x.shape[-2]], x.dtype), x
    else:
        order = [*range(x.ndim - 2), x.ndim - 1, x.ndim - 2]
        operands = x, g.op("Transpose", g.operand(x.shape, x.dtype), perm=order)
    if x.dtype.itemsize > 1:
        return g.op("MatMul", *operands)
    zeros = [g.fresh([], y.dtype) for y in operands if x.dtype != bool] * g.random.randint(0, 1)
    return g.op("MatMulInteger", *operands, *zeros)


def window(g, x):
    """Attributes of a window that fits the spatial axes, and never holds only padding."""
    pick = g.random.choice
    kernel = [pick([1, 2, 3, 3, 3, 5]) for _ in x.shape[2:]]
    strides, dilations = ([pick([1, 1, 1, 2]) for _ in kernel] for _ in range(2))
    pads = [pick([0, k // 2, k // 2]) for k in kernel * 2]
    spans = zip(x.shape[2:], kernel, dilations, pads, pads[len(kernel) :])
    require(x.size and all(n + p + q > (k - 1) * d and n >= d for n, k, d, p, q in spans))
    attributes = {"kernel_shape": kernel, "strides": strides}
    if g.random.random() < 0.2 and all(k >= s for k, s in zip(kernel, strides)):
        return attributes | {"auto_pad": pick(["SAME_UPPER", "SAME_LOWER"])}
    return attributes | {"dilations": dilations, "pads": pads}


@step(6)
def convolve(g, x):
    x = with_rank(g, x, g.random.choice([3, 4, 4]))
    attributes, channels = window(g, x), x.shape[1]
    group = g.random.choice([1, 1, 1, channels, 2 - channels % 2])
    filters = group * g.random.choice([1, 2] if group > 2 else [1, 3, 16, 20, 32])
    shape = [filters, channels // group, *attributes["kernel_shape"]]
    w = g.fresh(shape, x.dtype, g.random.random() < 0.85)
    if x.dtype.itemsize == 1:
        return g.op("ConvInteger", x, w, g.fresh([], x.dtype), group=group, **attributes)
    if g.random.random() > 0.85 and "pads" in attributes:
        w = g.fresh([channels, 3, *shape[2:]], x.dtype)
        return g.op("ConvTranspose", x, w, rounds=True, **attributes)
    return g.op("Conv", x, w, g.fresh([filters], x.dtype), group=group, rounds=True, **attributes)


@step(2)
def pool(g, x):
    x, pick = with_rank(g, x, g.random.choice([3, 4])), g.random.choice
    op = pick(["MaxPool", "MaxPool", "AveragePool", "AveragePool", "GlobalAveragePool"])
    attributes = window(g, x)
    attributes |= {"ceil_mode": pick([0, 1])} if "pads" in attributes else {}
    attributes |= {"count_include_pad": pick([0, 1])} if op == "AveragePool" else {}
    return g.op(op, x, rounds=op != "MaxPool", **{} if "Global" in op else attributes)


@step(2)
def resample(g, x):
    x, pick = with_rank(g, x, 4), g.random.choice
    require(x.size)
    op = pick(["Resize", "Resize", "DepthToSpace", "SpaceToDepth"])
    if op != "Resize":
        return g.op(op, x, blocksize=2)
    mode = pick(["nearest", "linear"] if x.dtype == np.float32 else ["nearest"])
    scales = np.float32([1, 1, pick([1, 2, 3]), pick([2, 4])])
    return g.op(op, x, np.float32([]), scales, mode=mode, rounds=mode == "linear")


@step(2)
def einsum(g, x):
    require(x.ndim > 1 and x.size)
    if g.random.random() < 0.3:
        return g.op(
            "Einsum", g.op("Einsum", x, x, equation="...ik,...jk->...ij"), equation="...ii->...i"
        )
    own = "abcde"[: x.ndim]
    sizes = dict(zip(own, x.shape), z=g.size() or 1)
    other = "".join(g.random.sample([*sizes], g.random.randint(1, 3)))
    letters = sorted({*own, *other})
    kept = "".join(g.random.sample(letters, g.random.randint(1, len(letters) - 1)))
    y = g.operand([sizes[letter] for letter in other], x.dtype)
    return g.op("Einsum", x, y, equation=f"{own},{other}->{kept}")


@step(1)
def quantize(g, x):
    zero = g.fresh([], g.random.choice(["int8", "uint8"]), constant=True)
    y = g.op("QuantizeLinear", x, np.float32(0.25), zero)
    return y if g.random.random() < 0.6 else g.op("DequantizeLinear", y, np.float32(0.5), zero)
