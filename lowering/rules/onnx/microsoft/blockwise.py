"""Products and gathers with weights that are quantized in blocks."""

from collections.abc import Sequence

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.rules.common.arguments import bounded, one_of, ranked, shaped, widen
from lowerline.lowering.rules.common.indexing import from_front
from lowerline.lowering.rules.onnx.matmul import Weight
from lowerline.lowering.rules.onnx.microsoft.fused import MICROSOFT, biased
from lowerline.lowering.rules.onnx.quantization import to_codes
from lowerline.lowering.rules.registry import rule
from lowerline.support.dtypes import F32, I8, I32, NAMES, U8, is_float, is_integer
from lowerline.support.elements import NF4

INT8_LEVEL = 4  # the `accuracy_level` that allows it
_TINY = 1e-36  # 127 over less might overflow
_FP4 = [sign * n / 12 for sign in (1, -1) for n in (0, 1 / 16, 8, 12, 4, 6, 2, 3)]


def packed_code(b: Builder, packed: Tensor, bits: int, *at: Dim) -> Expr:
    """Of bytes that hold several codes along the last axis, the lowest bits first."""
    (*row, k), per_byte = at, 8 // bits
    if 8 % bits:  # a code may lie in two bytes
        low, high = (packed.get([*row, k * bits // 8 + n]).cast(I32) for n in (0, 1))
        return ((low | high << 8) >> b.cast(k * bits % 8, I32)).cast(U8) & (2**bits - 1)
    return (packed[*row, k // per_byte] >> b.cast(k % per_byte * bits, U8)) & (2**bits - 1)


@rule("GatherBlockQuantized", domain=MICROSOFT)
def gather_block_quantized(
    b: Builder,
    table: Tensor,
    indices: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Tensor:
    """Only the gathered codes are decoded. An index that is out of range gives zeros."""
    axis, blocked = table.axis(gather_axis), table.axis(quantize_axis)
    is_packed, has_floats = table.dtype == U8, is_float(table.dtype)
    b.check(is_integer(indices.dtype), "an index must be an integer, not {}", NAMES[indices.dtype])
    b.check(is_float(scales.dtype), "a scale must be a float, not {}", NAMES[scales.dtype])
    shape, per_byte = list(table.shape), 8 // one_of("bits", bits, 2, 4, 8) if is_packed else 1
    if is_packed:
        b.check(axis < blocked == table.rank - 1, "bytes have their blocks along the last axis")
        shape[-1] *= per_byte
    size = bounded("block_size", block_size, 0 if has_floats else 1) or b.maximum(shape[blocked], 1)
    blocks = [(n + size - 1) // size if k == blocked else n for k, n in enumerate(shape)]
    shaped(b, scales, [None] * table.rank if has_floats else blocks, "the scales")
    b.same(scales.shape[blocked], blocks[blocked], "scales of {} do not fit", scales.shape)
    b.broadcast_to(scales, blocks)  # only to check that it can be
    if zeros is not None:
        b.check(not has_floats, "floats have no zero points")
        one_of("the type of the zero points", NAMES[zeros.dtype], NAMES[table.dtype])
        shaped(b, zeros, [*blocks[:-1], (blocks[-1] + per_byte - 1) // per_byte], "the zero points")

    def code(x: Tensor, at: Sequence[Dim]) -> Expr:
        return (packed_code(b, x, bits, *at) if is_packed else x[at]).cast(F32)

    def decoded(*i: Expr) -> Expr:
        end = axis + indices.rank
        index = from_front(b, indices[i[axis:end]], shape[axis])
        at = [*i[:axis], b.clamp(index, 0, shape[axis] - 1), *i[end:]]
        block = [*at[:blocked], at[blocked] // size, *at[blocked + 1 :]]
        zero = code(zeros, block) if zeros is not None else 2 ** (bits - 1) if is_packed else 0
        scale = scales[b.broadcast_indices(scales.shape, block, blocks)].cast(F32)
        return b.select(at[axis] == index, (code(table, at) - zero) * scale, 0).cast(scales.dtype)

    b.check((shape[axis] > 0) | (indices.size == 0), "the table is empty")
    return b.compute([*shape[:axis], *indices.shape, *shape[axis + 1 :]], decoded)


@rule("MatMulNBits", domain=MICROSOFT)
def matmul_n_bits(
    b: Builder,
    x: Tensor,
    packed: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    groups: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
    weight_prepacked: int = 0,
) -> Tensor:
    """Level 4 quantizes the input. The lower levels only permit a coarser product than ours.

    Empty weights stand for zeros, as those of an adapter that is not in use do.
    """
    one_of("bits", bits, 2, 4, 8)
    one_of("weight_prepacked", weight_prepacked, 0)
    one_of("the type of the weights", NAMES[packed.dtype], "uint8")
    b.check(block_size > 0 and block_size % 8 == 0, "blocks cannot have {} elements", block_size)
    b.same(ranked(x, 1)[-1], K, "an input of {} does not have K = {} columns", x.shape, K)
    blocks, wide = -(-K // block_size), widen(x)
    has_real_zeros = zeros is not None and zeros.dtype != U8

    def projected() -> list[Tensor]:
        codes = b.reshape(packed, [N, blocks * block_size * bits // 8])
        steps, points = b.reshape(scales, [N, blocks]), zeros
        if points is not None:
            points = b.reshape(points, [N, blocks if has_real_zeros else -(-blocks * bits // 8)])
        if groups is not None:
            (covered,) = shaped(b, groups, [None], "g_idx")
            b.check(covered >= K, "g_idx of {} does not cover {} rows", covered, K)
            b.check_range(groups, 0, blocks, "index of a block")

        def weight(k: Expr, n: Expr) -> Expr:
            block = k // block_size if groups is None else groups[k]
            code = packed_code(b, codes, bits, n, k)
            if points is not None and has_real_zeros:
                value = code.cast(wide.dtype) - points[n, block].cast(wide.dtype)
            else:
                value = less_zero(b, code, points, bits, n, block).cast(wide.dtype)
            return value * steps[n, block].cast(wide.dtype)

        if accuracy_level != INT8_LEVEL or groups is not None or has_real_zeros:
            return [b.MatMul(wide, b.compute([K, N], weight))]
        data = b.once(("blocks of int8", x, block_size), lambda: in_int8(b, wide, block_size))
        matrix = b.compute([blocks * block_size, N], weight)
        return [times_blocks(b, data, N, lambda k, n: matrix[k, n])]

    def omitted() -> list[Tensor]:
        return [b.full([*x.shape[:-1], N], 0, wide.dtype)]

    return biased(b, b.cond(packed.size == 0, omitted, projected)[0], bias).cast(x.dtype)


def less_zero(b: Builder, code: Expr, zeros: Tensor | None, bits: int, *at: Dim) -> Expr:
    """The zero points are packed as the codes are, and by default lie in the middle."""
    zero = 2 ** (bits - 1) if zeros is None else packed_code(b, zeros, bits, *at).cast(I32)
    return code.cast(I32) - zero


def times_blocks(b: Builder, x: Tensor, width: Dim, weight: Weight) -> Tensor:
    """`times_weights` for rows that are split into blocks."""
    *rows, blocks, size = x.shape

    def element(*i: Expr) -> Expr:
        return b.fold(
            "add", [blocks, size], lambda g, k: x[*i[:-1], g, k] * weight(g * size + k, i[-1])
        )

    return b.compute([*rows, width], element)


def in_int8(b: Builder, x: Tensor, size: int) -> Tensor:
    """The rows in blocks, each rounded to 127 steps on either side of zero.

    A block with NaN or an infinity has that as its scale, and so passes it on.
    """
    *rows, depth = x.shape
    blocks = (depth + size - 1) // size
    x = b.view(
        b.pad(x, [0] * x.rank, [0] * len(rows) + [blocks * size - depth]), [*rows, blocks, size]
    )
    largest = b.max(abs(x), -1, keepdims=True)
    scaled = x * b.map(lambda v: b.select(v > _TINY, 127 / v, 0), largest)
    codes = to_codes(b, scaled, None, I8)
    return b.map(lambda code, scale: code.cast(x.dtype) * scale, codes, largest / 127)


@rule("MatMulBnb4", domain=MICROSOFT)
def matmul_bnb4(
    b: Builder,
    x: Tensor,
    packed: Tensor,
    scales: Tensor,
    *,
    K: int,
    N: int,
    block_size: int,
    quant_type: int,
    transB: int = 1,
    training_mode: int = 0,
) -> Tensor:
    """The weights of bitsandbytes: indices into a table, the first of a byte in its high half."""
    levels = b.constant(NF4 if one_of("quant_type", quant_type, 0, 1) else _FP4, F32)
    count = bounded("K", K, 0) * bounded("N", N, 0)
    one_of("the type of the weights", NAMES[packed.dtype], "uint8")
    packed = b.reshape(packed, [-(-count // 2)])
    scales = b.reshape(scales, [-(-count // bounded("block_size", block_size))])

    def weight(n: Expr, k: Expr) -> Expr:
        at = n * K + k
        code = packed[at // 2] >> b.cast((1 - at % 2) * 4, U8) & 15
        return levels[code] * scales[at // block_size].cast(F32)

    matrix = b.compute([K, N], lambda k, n: weight(n, k)) if transB else b.compute([N, K], weight)
    return b.MatMul(x.cast(F32), matrix).cast(x.dtype)
