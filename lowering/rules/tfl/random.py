"""Random ops, with LiteRT's distributions and the numbers of our own generator."""

from typing import Any

from lowerline.lowering.builder import Builder, Tensor
from lowerline.lowering.rules.common.composing import RANK, mixed_seed, tf
from lowerline.lowering.rules.registry import rule
from lowerline.support.dtypes import F32, I64
from lowerline.support.types import dtype_of


@rule("RANDOM_UNIFORM", domain="tfl", specializes=RANK, random=True)
def uniform(b: Builder, shape: Tensor, **seeds: int) -> Tensor:
    return tf(b, "RandomUniform", shape, dtype=F32, **seeds)


@rule("RANDOM_STANDARD_NORMAL", domain="tfl", specializes=RANK, random=True)
def normal(b: Builder, shape: Tensor, **seeds: int) -> Tensor:
    return tf(b, "RandomStandardNormal", shape, dtype=F32, **seeds)


@rule("MULTINOMIAL", domain="tfl", specializes="the number of samples", random=True)
def multinomial(
    b: Builder, logits: Tensor, count: Tensor, *, out_type: Any = None, **seeds: int
) -> Tensor:
    size = int(b.value(b.size(count.item())))
    drawn = b.Multinomial(logits, dtype=7, sample_size=size, seed=mixed_seed(**seeds))
    return drawn.cast(I64 if out_type is None else dtype_of(out_type))
