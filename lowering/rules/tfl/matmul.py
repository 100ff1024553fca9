"""Matrix products."""

from lowerline.lowering.builder import Builder, Tensor
from lowerline.lowering.rules.tfl.builtin import builtin
from lowerline.lowering.rules.tfl.quantization import Operand, Output, codes, with_codes
from lowerline.lowering.rules.tfl.weighted import Product, weighted
from lowerline.support.errors import ModelError


def _transposed(b: Builder, x: Operand) -> Operand:
    if (rank := codes(x).rank) < 2:
        raise ModelError(f"expected a matrix, not {codes(x)}")
    return with_codes(x, b.Transpose(codes(x), perm=[*range(rank - 2), rank - 1, rank - 2]))


def project(
    b: Builder,
    x: Operand,
    w: Operand,
    bias: Operand | None = None,
    out: Output | None = None,
    asymmetric: bool = False,
) -> Tensor:
    """`x @ w.T + bias`."""
    out = out or Output(b, "NONE", None)
    product = Product(b.MatMul, b.MatMulInteger, by_row=True, rounds_once=True)
    return weighted(b, product, x, _transposed(b, w), bias, out, asymmetric)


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
) -> Tensor:
    if weights_format != "DEFAULT":
        raise ModelError(f"the weights format {weights_format} is not supported")
    if codes(w).rank != 2:
        raise ModelError(f"the weights must be a matrix, not {codes(w)}")
    if not keep_num_dims:
        x = with_codes(x, b.Reshape(codes(x), [-1, codes(w).shape[1]]))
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
) -> Tensor:
    x, y = (_transposed(b, z) if flip else z for z, flip in ((x, adjoint_lhs), (y, adjoint_rhs)))
    product = Product(b.MatMul, b.MatMulInteger, by_row=True)
    return weighted(b, product, x, y, None, out, asymmetric_quantize_inputs)
