"""The ways in which a random graph grows: each takes a value and gives a new one."""

import numpy as np
from onnx import helper
from random_graphs.graphs import DTYPES, Graph, require

STEPS = []


def step(weight):
    return lambda function: STEPS.extend([function] * weight) or function


def random_graph(random):
    """Most graphs use only a few kinds of steps, so that rare pairs of them meet."""
    steps = random.sample(STEPS, random.choice([4, 6, 10, len(STEPS)]))
    return Graph(random).grow(steps, random.randint(2, 9))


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


@step(4)
def unary(g, x):
    op = g.random.choice("Relu Neg Abs Floor Sign Tanh Sigmoid Erf Exp Softplus".split())
    require(x.exact or op not in ("Floor", "Sign"))
    return g.op(op, x, rounds=op in ("Tanh", "Sigmoid", "Erf", "Exp", "Softplus"))


@step(6)
def binary(g, x):
    operands = g.random.sample([x, broadcastable(g, x)], 2)
    return g.op(g.random.choice("Add Add Sub Mul Max Min".split()), *operands)


@step(1)
def divide(g, x):
    require(x.dtype.kind in "iu")
    divisor = g.source(np.array(g.random.choice([1, 2, 3, 7, 16, -3])).astype(x.dtype))
    return g.op(g.random.choice(["Div", "Mod"]), x, divisor)


@step(1)
def where(g, x):
    condition = g.op(g.random.choice(["Less", "Equal"]), x, broadcastable(g, x))
    return g.op("Where", condition, x, broadcastable(g, x))


@step(2)
def cast(g, x):
    dtype = g.random.choice([*DTYPES, "bool"])
    require(x.dtype.kind != "f" or "int8" not in dtype)
    return cast_to(g, x, dtype)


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
    ends = [g.random.choice([0, 1, 2, -3]), g.random.choice([-1, 5, 2**40, 2**40])]
    start, end = (
        g.source(np.array([n]), g.random.random() < 0.9) for n in ends[:: np.sign(stride)]
    )
    g.declared[start] = g.declared[end] = [1]
    return g.op("Slice", x, start, end, [k], [stride])


@step(3)
def concat(g, x):
    k = axis_of(g, x)
    sizes = [g.random.choice([x.shape[k], g.size()]) for _ in range(g.random.randint(1, 2))]
    pieces = [x, *(g.operand(resized(x.shape, k, n), x.dtype) for n in sizes)]
    return g.op("Concat", *g.random.sample(pieces, len(pieces)), axis=k)


@step(2)
def pad(g, x):
    require(x.ndim and x.size)
    mode = g.random.choice(["constant", "constant", "edge", "reflect", "wrap"])
    pads = [min(g.random.choice([0, 0, 1, 2]), n - 1) for n in x.shape * 2]
    return g.op("Pad", x, pads, g.constant(g.random.choice([0, 3]), x.dtype), mode=mode)


@step(1)
def repeat(g, x):
    if g.random.random() < 0.5:
        return g.op("Expand", x, [g.size() if n == 1 else 1 for n in (1, *x.shape)])
    require(x.ndim)
    return g.op("Tile", x, [g.random.choice([1, 1, 2, 3]) for _ in x.shape])


def indices_into(g, size, shape):
    require(size)
    return g.source(np.asarray(np.random.default_rng(g.count).integers(-size, size, shape)))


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


@step(1)
def along_an_axis(g, x):
    k, op = axis_of(g, x), g.random.choice(["CumSum", "TopK", "ArgMax", "Trilu"])
    require(x.size)
    if op == "TopK":
        count = g.random.randint(1, x.shape[k])
        return g.random.choice(g.op(op, x, [count], axis=k, outputs=2))
    if op == "ArgMax":
        return g.op(op, x, axis=k)
    return g.op(op, x, k, **{"reverse" if op == "CumSum" else "upper": g.random.randint(0, 1)})


@step(4)
def reduce(g, x):
    axes = sorted({axis_of(g, x) for _ in range(g.random.randint(1, 3))})
    op = "Reduce" + g.random.choice(["Sum", "Sum", "Max", "Min", "Mean", "SumSquare"])
    require(x.size or op == "ReduceSum")
    keep = g.random.randint(0, 1)
    y = g.op(op, x, axes, keepdims=keep, rounds=op == "ReduceMean")
    return g.op("Sub", x, y) if keep and g.random.random() < 0.5 else y


@step(2)
def normalize(g, x):
    require(x.size and x.ndim)
    if g.random.random() < 0.6:
        op = g.random.choice(["Softmax", "LogSoftmax"])
        return g.op(op, x, axis=g.random.choice([-1, axis_of(g, x)]), rounds=True)
    return g.op("LayerNormalization", x, g.fresh(x.shape[-1:], x.dtype), epsilon=0.5, rounds=True)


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
    require(all(y.size for y in operands))  # ONNX Runtime leaves an empty sum uninitialized
    if x.dtype.itemsize > 1:
        return g.op("MatMul", *operands)
    zeros = [g.fresh([], y.dtype) for y in operands if x.dtype != bool] * g.random.randint(0, 1)
    return g.op("MatMulInteger", *operands, *zeros)


def window(g, x):
    """Attributes of a window that fits the spatial axes."""
    pick = g.random.choice
    kernel = [pick([1, 2, 3, 3, 3, 5]) for _ in x.shape[2:]]
    strides, dilations = ([pick([1, 1, 1, 2]) for _ in kernel] for _ in range(2))
    pads = [pick([0, k // 2, k // 2]) for k in kernel * 2]
    spans = zip(x.shape[2:], kernel, dilations, pads, pads[len(kernel) :])
    require(x.size and all(n + p + q > (k - 1) * d and n >= d for n, k, d, p, q in spans))
    return {"kernel_shape": kernel, "strides": strides, "dilations": dilations, "pads": pads}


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
    if g.random.random() > 0.85:
        return g.op("ConvTranspose", x, g.fresh([channels, 3, *shape[2:]], x.dtype), **attributes)
    return g.op("Conv", x, w, g.fresh([filters], x.dtype), group=group, rounds=True, **attributes)


@step(2)
def pool(g, x):
    x, op = with_rank(g, x, g.random.choice([3, 4])), g.random.choice(["MaxPool", "AveragePool"])
    return g.op(op, x, rounds=op == "AveragePool", **window(g, x))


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


def _chain(g, x, steps):
    for _ in range(g.random.randint(0, 2)):
        x = g.random.choice(steps)(g, x)
    return x


@step(1)
def branch(g, x):
    steps = [unary, binary, concat, slice, scatter, pad, matmul, gather]
    (then, a), (otherwise, b) = (g.subgraph([], lambda: [_chain(g, x, steps)]) for _ in range(2))
    require(a[0].ndim == b[0].ndim and a[0].dtype == b[0].dtype)
    condition = g.source(np.array(g.random.random() < 0.5), constant=False)
    rounds = not (a[0].exact and b[0].exact)
    branches = {"then_branch": then, "else_branch": otherwise}
    return g.op("If", condition, captured=g.visible(), rounds=rounds, **branches)


@step(1)
def loop(g, x):
    """Two carried values that trade places, and a scan output."""
    trips, other = g.random.randint(0, 3), g.operand(x.shape, x.dtype)
    arguments = [g.value(y) for y in (np.int64(0), True, x.array, other.array)]
    _, going, first, second = arguments

    def body():
        y = g.op("Add", first, g.random.choice([x, second, first]))
        if x.size and g.random.random() < 0.5:
            y = scatter(g, y)
        return [going, g.random.choice([second, x]), y, g.random.choice([first, y])]

    graph, _ = g.subgraph(arguments, body)
    count = g.source(np.array(trips))
    results = g.op("Loop", count, True, x, other, outputs=3, captured=g.visible(), body=graph)
    return g.random.choice(results[: 3 if trips else 2])


@step(1)
def growing_loop(g, x):
    k, arguments = axis_of(g, x), [g.value(y) for y in (np.int64(0), True, x.array)]

    def body():
        pieces = [arguments[2], g.op("Neg", g.random.choice([x, arguments[2]]))]
        return [arguments[1], g.op("Concat", *g.random.sample(pieces, 2), axis=k)]

    graph, _ = g.subgraph(arguments, body)
    count = g.source(np.array(g.random.randint(0, 3)))
    return g.op("Loop", count, True, x, captured=g.visible(), body=graph)
