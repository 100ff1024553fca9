"""Products with weights that are quantized in blocks."""

from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.rules.common.arguments import one_of, ranked, shaped, widen
from lowerline.lowering.rules.onnx.microsoft.fused import MICROSOFT, biased
from lowerline.lowering.rules.onnx.quantization import to_codes
from lowerline.lowering.rules.registry import rule
from lowerline.support.dtypes import I8, I32, NAMES, U8

_INT8 = 4  # the `accuracy_level` that allows it
_TINY = 1e-36  # 127 over less might overflow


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
    """Level 4 quantizes the input. The lower levels only permit a coarser product than ours."""
    one_of("bits", bits, 2, 4, 8)
    one_of("weight_prepacked", weight_prepacked, 0)
    one_of("the type of the weights", NAMES[packed.dtype], "uint8")
    b.check(block_size > 0 and block_size % 8 == 0, "blocks cannot have {} elements", block_size)
    blocks, per_byte = -(-K // block_size), 8 // bits
    packed = b.reshape(packed, [N, blocks * block_size // per_byte])
    scales = b.reshape(scales, [N, blocks])
    if zeros is not None:
        zeros = b.reshape(zeros, [N, -(-blocks // per_byte) if zeros.dtype == U8 else blocks])
    if groups is not None:
        (covered,) = shaped(b, groups, [None], "g_idx")
        b.check(covered >= K, "g_idx of {} does not cover {} rows", covered, K)
        b.check_range(groups, 0, blocks, "index of a block")

    def code(row_bytes: Tensor, n: Expr, k: Expr) -> Expr:
        return (row_bytes[n, k // per_byte] >> b.cast(k % per_byte * bits, U8)) & (2**bits - 1)

    def weight(k: Expr, n: Expr) -> Expr:
        block, real = k // block_size if groups is None else groups[k], wide.dtype
        if zeros is None or zeros.dtype == U8:
            zero = 2 ** (bits - 1) if zeros is None else code(zeros, n, block).cast(I32)
            steps = (code(packed, n, k).cast(I32) - zero).cast(real)
        else:
            steps = code(packed, n, k).cast(real) - zeros[n, block].cast(real)
        return steps * scales[n, block].cast(real)

    wide = widen(x)
    if accuracy_level != _INT8 or groups is not None or (zeros is not None and zeros.dtype != U8):
        return biased(b, b.MatMul(wide, b.compute([K, N], weight)), bias).cast(x.dtype)
    b.same(ranked(x, 1)[-1], K, "an input of {} does not have K = {} columns", x.shape, K)
    data = b.once(("blocks of int8", x, block_size), lambda: _in_int8(b, wide, blocks, block_size))
    weights = b.compute([blocks, block_size, N], lambda g, k, n: weight(g * block_size + k, n))

    def element(*i: Expr) -> Expr:
        return b.fold(
            "add", [blocks, block_size], lambda g, k: data[*i[:-1], g, k] * weights[g, k, i[-1]]
        )

    return biased(b, b.compute([*x.shape[:-1], N], element), bias).cast(x.dtype)


def _in_int8(b: Builder, x: Tensor, blocks: int, size: int) -> Tensor:
    """The rows in blocks, each rounded to 127 steps on either side of zero.

    A block with NaN or an infinity has that as its scale, and so passes it on.
    """
    *rows, depth = x.shape
    x = b.view(
        b.pad(x, [0] * x.rank, [0] * len(rows) + [blocks * size - depth]), [*rows, blocks, size]
    )
    largest = b.max(abs(x), -1, keepdims=True)
    scaled = x * b.map(lambda v: b.select(v > _TINY, 127 / v, 0), largest)
    codes = to_codes(b, scaled, None, I8)
    return b.map(lambda code, scale: code.cast(x.dtype) * scale, codes, largest / 127)
