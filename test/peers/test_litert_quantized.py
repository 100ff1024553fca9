"""The quantized ops that must equal LiteRT's reference kernels, on many scales and zero points.

The last bits of a factor show only where a result is nearly a tie. So every other draw has short
decimal scales, whose ratio is a simple fraction but for their rounding to float32.
"""

import os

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
DRAWS = int(os.environ.get("LITERT_DRAWS", 6))


class Draw:
    def __init__(self, dtype, seed):
        self.dtype, self.random, self.has_ties = dtype, np.random.default_rng(seed), seed % 2 == 0
        self.low, self.high = np.iinfo(dtype).min, np.iinfo(dtype).max

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def scale(self):
        scale = 10 ** self.random.uniform(-3, -0.5) * 127 / max(self.high, 255)
        return float(f"{scale:.1g}") if self.has_ties else scale

    def zero(self, dtype):
        info = np.iinfo(dtype)
        inside = self.random.integers(info.min, info.max, 4).tolist()
        return 0 if info.bits > 8 else self.pick(info.min, info.max, *inside)

    def codes(self, *shape, dtype=None):
        """Every code, in random order, if no shape is given."""
        info = np.iinfo(dtype := dtype or self.dtype)
        every = self.random.permutation(np.arange(info.min, info.max + 1))
        array = self.random.choice(every, shape) if shape else every
        return Tensor(array.astype(dtype), scale=self.scale(), zero_point=self.zero(dtype))

    def pair(self):
        """To broadcast. Bytes meet in every combination; of int16, many are small."""
        x, y = self.codes(), self.codes()
        if self.dtype == I16:
            for z in (x, y):
                some = z.array[:254] >> self.random.integers(0, 12, 254)
                z.array = np.array([self.low, self.high, *some], I16)
        x.array = x.array[:, None]
        return x, y

    def out(self, step, spread=1, dtype=None):
        """For exact results that are multiples of `step`, and `spread` times as many as codes."""
        ties = self.pick(0.5, 0.75, 1.5, 0.25, 2.5)
        factor = ties if self.has_ties else 10 ** self.random.uniform(-0.7, 0.7) / spread
        return result(
            dtype or self.dtype, scale=step / factor, zero_point=self.zero(dtype or self.dtype)
        )

    def fused(self, kind, **fields):
        """LiteRT refuses bounds that are more steps than an int32 has, as those of int16 may be."""
        activation = self.pick(0, 0, 0, 1, 2, 3)
        is_fine = self.dtype == I16 and kind not in ("Add", "Sub", "Pool2D")
        return options(kind, fusedActivationFunction=min(activation, 3 - 2 * is_fine), **fields)

    def weights(self, x, shape, axis, dtype=None):
        """With a bias and an output. For ties the weights are sparse, so few sums saturate."""
        dtype = dtype or (U8 if self.dtype == U8 else I8)
        zero, most = (self.pick(99, 128, 131) if dtype == U8 else 0), np.iinfo(dtype).max // 3
        steps = self.random.integers(-most, most + 1, shape)
        if self.has_ties:
            steps = np.sign(steps) * (self.random.random(shape) < 0.2)
        each = [1] if dtype == U8 or self.pick(False, True) else [1, 2, 0.6, 3] * (shape[axis] // 4)
        scale = np.float32(each) * np.float32(self.scale())
        w = Tensor((steps + zero).astype(dtype), True, scale, zero, axis)
        offsets = self.random.integers(-self.high, self.high, shape[axis])
        wide = I64 if self.dtype == I16 else I32
        bias = const(offsets.astype(wide), scale=np.float32(x.scale) * scale)
        return w, bias, self.out(x.scale * scale[0].item(), 4 * most)


def like(x):
    return result(x.array.dtype, scale=x.scale, zero_point=x.zero_point)


def unary(d):
    x = d.codes()
    names = {I8: "ABS RELU_0_TO_1 RELU_N1_TO_1", U8: "RELU_0_TO_1 RELU_N1_TO_1", I16: "ABS"}
    for name in ("RELU", "RELU6", *names[d.dtype].split()):
        yield Op(name, [x], [d.out(x.scale)])
    alpha = d.pick(0.1, 0.2, 0.6, -0.5, 1.7)
    yield Op("LEAKY_RELU", [x], [d.out(x.scale)], options("LeakyRelu", alpha=alpha))
    if d.dtype != I16:
        yield Op("HARD_SWISH", [x], [d.out(x.scale)])


def conversions(d):
    x = d.codes()
    for dtype in {I8: [I8, U8, I16], U8: [I8, U8, I16], I16: [I8, I16, I32]}[d.dtype]:
        yield Op("QUANTIZE", [x], [d.out(x.scale, max(d.high / np.iinfo(dtype).max, 1), dtype)])
    halves = np.arange(2 * d.low - 600, 2 * d.high + 600) / 2 * x.scale
    yield Op("QUANTIZE", [Tensor(halves.astype(np.float32))], [like(x)])
    yield Op("DEQUANTIZE", [x], [result()])
    if d.dtype != U8:
        wide = Tensor(d.random.integers(-4 * d.high, 4 * d.high, 999, I32), scale=d.scale())
        yield Op("QUANTIZE", [wide], [d.out(wide.scale, 4)])


def binary(d):
    x, y = d.pair()
    larger = max(x.scale, y.scale)
    for name in ("ADD", "SUB"):
        yield Op(name, [x, y], [d.out(larger)], d.fused(name.title(), potScaleInt16=False))
    yield Op("MUL", [x, y], [d.out(x.scale * y.scale, d.high)], d.fused("Mul"))
    if d.dtype == I8:
        yield Op("SQUARED_DIFFERENCE", [x, y], [d.out(larger**2, d.high)])
    slopes = d.codes(dtype=I8 if d.dtype == I16 else None)
    slopes.scale *= 4
    x = Tensor(np.tile(x.array, 256), scale=x.scale, zero_point=x.zero_point)
    yield Op("PRELU", [x, slopes], [d.out(x.scale)])


def comparisons(d):
    x, y = d.pair()
    for name in "EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL".split():
        yield Op(name, [x, y], [result(bool)])


def powers_of_two(d):
    """The int16 kernels of old recurrent models."""
    x, y = (Tensor(np.broadcast_to(z.array, (256, 256)).copy(), scale=2**-15) for z in d.pair())
    yield Op("MUL", [x, y], [result(I8, scale=2**-7)], options("Mul"))
    finer = Tensor(y.array, scale=2.0 ** -d.pick(16, 17, 20))
    for name in ("ADD", "SUB"):
        for is_asked in (False, True):
            given = d.fused(name.title(), potScaleInt16=is_asked)
            yield Op(name, d.pick([x, finer], [finer, x]), [like(x)], given)


def products(d):
    x, steps = d.codes(2, 9, 10, 4), {"strideH": d.pick(1, 2), "strideW": 1}
    *rest, y = d.weights(x, (8, 3, 2, d.pick(2, 4)), 0)
    yield Op("CONV_2D", [x, *rest], [y], d.fused("Conv2D", **steps))
    *rest, y = d.weights(x, (1, 3, 3, 8), 3)
    yield Op("DEPTHWISE_CONV_2D", [x, *rest], [y], d.fused("DepthwiseConv2D", **steps))
    w, bias, y = d.weights(x, (8, 3, 3, 4), 0)
    inputs = [const([2, 9 * steps["strideH"], 10, 8]), w, x]
    yield Op("TRANSPOSE_CONV", [*inputs, bias], [y], d.fused("TransposeConv", **steps))
    *rest, y = d.weights(x, (16, 12), 0)
    yield Op("FULLY_CONNECTED", [x, *rest], [y], d.fused("FullyConnected"))
    if d.dtype == I16:
        y = d.out(x.scale * w.scale[0].item(), 99)
        given = options("TransposeConv", quantizedBiasType=2, **steps)
        yield Op("TRANSPOSE_CONV", inputs, [y], given)
        *rest, y = d.weights(x, (16, 12), 0, I16)
        yield Op("FULLY_CONNECTED", [x, *rest], [y], options("FullyConnected"))
    if d.dtype != U8:
        w = d.codes(4, 30)
        if d.has_ties:
            w.array, w.zero_point = np.sign(w.array), 0
        yield Op("BATCH_MATMUL", [x, w], [d.out(x.scale * w.scale, d.high)], options("BatchMatMul"))


def images(d):
    x = d.codes(2, d.pick(5, 6, 11), d.pick(4, 9), 17)
    axes = const(d.pick([1, 2], [3], [2], [0, 1]))
    for name, spread in (("MEAN", 0.3), ("SUM", 4)):
        yield Op(name, [x, axes], [d.out(x.scale, spread)], options("Reducer"))
    window = {"filterHeight": d.pick(2, 3), "filterWidth": d.pick(1, 4), "padding": d.pick(0, 1)}
    for name in ("AVERAGE_POOL_2D", "MAX_POOL_2D"):
        yield Op(name, [x], [like(x)], d.fused("Pool2D", strideH=2, strideW=1, **window))
    fields = d.pick({}, {"alignCorners": True}, {"halfPixelCenters": True})
    size = const([d.pick(3, 9, 25), d.pick(6, 24)])
    yield Op("RESIZE_BILINEAR", [x, size], [like(x)], options("ResizeBilinear", **fields))
    yield Op("PAD", [x, const([[0, 0], [1, 0], [0, 0], [0, 0]])], [d.out(x.scale)])
    if d.dtype != I8:
        yield Op("CONCATENATION", [x, d.codes(*x.array.shape)], [like(x)], options("Concatenation"))
    if d.dtype == I16:
        given = options("Softmax", beta=d.pick(1.0, 0.3))
        yield Op("SOFTMAX", [x], [result(I16, scale=2**-15)], given)


def tables(d):
    """The last bit of a float function may move an entry of a table, so these get one step."""
    x = d.codes()
    positive = Tensor(x.array[x.array >= x.zero_point], scale=x.scale, zero_point=x.zero_point)
    for name in ("EXP", "GELU", "LOG"):
        yield Op(name, [x], [d.out(8 / d.high)])
    for name in ("SQRT", "RSQRT"):
        yield Op(name, [positive], [d.out(8 / d.high)])
    if d.dtype == I8:
        rows = Tensor(x.array.reshape(16, 16), scale=d.pick(0.125, 0.07, 0.25))
        yield Op("LOG_SOFTMAX", [rows], [result(I8, scale=1 / 16, zero_point=127)])


FAMILIES = (unary, conversions, binary, comparisons, products, images)
CASES = [(family, dtype) for family in FAMILIES for dtype in (I8, U8, I16)]
CASES += [(powers_of_two, I16), (tables, I8), (tables, I16)]


@pytest.mark.parametrize("family, dtype", CASES)
@pytest.mark.parametrize("engine, draws", [("interp", DRAWS), ("native", DRAWS // 6)])
def test_codes_are_equal(engine, draws, family, dtype):
    for seed in range(draws):
        ops = list(family(Draw(dtype, seed)))
        file, feeds = file_and_feeds([side_by_side(*ops)])
        actual = lowerline.InferenceSession(file, backend=engine, threads=1).run(None, feeds)
        for op, ours, theirs in zip(ops, actual, litert_results(file, feeds), strict=True):
            assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
            steps = np.abs(ours.astype(float) - theirs).max()
            assert steps <= (family is tables), f"{op.name} with the seed {seed}"
