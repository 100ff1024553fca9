"""Matrix products."""

from typing import Any

from lowerline.lowering.builder import Builder, Tensor
from lowerline.lowering.rules.common.arguments import one_of, ranked, shaped
from lowerline.lowering.rules.common.composing import move_axis, reshape
from lowerline.lowering.rules.tfl.builtin import builtin
from lowerline.lowering.rules.tfl.quantization import (
    Operand,
    Output,
    Quantized,
    codes,
    decoded,
    real,
    with_codes,
)
from lowerline.lowering.rules.tfl.weighted import WeightedSum, asymmetric_codes, weighted
from lowerline.support.dtypes import I8, I32
from lowerline.support.types import dtype_of


def _transposed(b: Builder, x: Operand) -> Operand:
    ranked(codes(x), 2, "a matrix")
    return with_codes(x, move_axis(b, codes(x), -1, -2))


def project(
    b: Builder,
    x: Operand,
    w: Operand,
    bias: Operand | None = None,
    out: Output | None = None,
    asymmetric: bool = False,
) -> Tensor:
    """`x @ w.T + bias`. Of fully connected layers, those with a dynamic range do not clip."""
    clips = out is not None and not isinstance(w, Quantized)
    product = WeightedSum(
        b.MatMul, b.MatMulInteger, filters=-1, by_row=True, rounds_once=True, clips=clips
    )
    out = out or Output(b, "NONE", None)
    return weighted(b, product, x, _transposed(b, w), bias, out, asymmetric)


def _by_blocks(b: Builder, x: Tensor, w: Quantized, bias: Tensor | None) -> Tensor:
    """Each row is quantized with a zero point, whatever the options say."""
    product = WeightedSum(b.MatMul)
    rows = decoded(b, *asymmetric_codes(b, x, [-1]))
    return product.biased(b, b.MatMul(rows, b.transpose(real(b, w), [1, 0])), bias)


@builtin("FULLY_CONNECTED")
def fully_connected(
    b: Builder,
    x: Operand,
    w: Operand,
    bias: Operand | None = None,
    *,
    out: Output,
    keep_num_dims: bool = False,
    asymmetric_quantize_inputs: bool = False,
    weights_format: str = "DEFAULT",
    quantized_bias_type: str = "",
) -> Tensor:
    one_of("weights_format", weights_format, "DEFAULT")
    _, depth = shaped(b, codes(w), [None, None], "the weights")
    if not keep_num_dims:
        x = with_codes(x, reshape(b, codes(x), [-1, depth]))
    if isinstance(w, Quantized) and w.encoding.block_size and isinstance(x, Tensor):
        return out.from_real(_by_blocks(b, x, w, codes(bias)))
    return project(b, x, w, bias, out, asymmetric_quantize_inputs)


@builtin("BATCH_MATMUL")
def batch_matmul(
    b: Builder,
    x: Operand,
    y: Operand,
    *,
    out: Output,
    adjoint_lhs: bool = False,
    adjoint_rhs: bool = False,
    asymmetric_quantize_inputs: bool = False,
    out_type: Any = None,
) -> Tensor:
    """An int32 result holds the products of the codes themselves, without their zero points."""
    x, y = (_transposed(b, z) if flip else z for z, flip in ((x, adjoint_lhs), (y, adjoint_rhs)))
    if out_type is not None and dtype_of(out_type) == I32 and codes(x).dtype == I8:
        return b.MatMulInteger(codes(x), codes(y))
    product = WeightedSum(b.MatMul, b.MatMulInteger, filters=-1, by_row=True, clips=False)
    return weighted(b, product, x, y, None, out, asymmetric_quantize_inputs)
