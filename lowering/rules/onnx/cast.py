"""Conversions between element types."""

from lowerline.lowering.builder import Builder, Tensor
from lowerline.lowering.registry import rule
from lowerline.support import dtypes


@rule("Cast")
def cast(b: Builder, x: Tensor, *, to: int | str, saturate: int = 1) -> Tensor:
    return x.cast(dtypes.from_onnx(to), saturate=bool(saturate))
