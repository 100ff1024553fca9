"""Random ops. An element is a hash of a key and of its position, so all are drawn in parallel."""

import math
import struct
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from lowerline.interp.host import entropy
from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.rules.common.arguments import shape_from, widen
from lowerline.lowering.rules.registry import rule
from lowerline.support import dtypes
from lowerline.support.dtypes import BOOL, F64, I64, NAMES, U64
from lowerline.support.errors import ModelError


def _draw(b: Builder, key: Expr, counter: Dim) -> Expr:
    """Number `counter` of the SplitMix64 sequence that starts from `key`."""
    x = key + b.cast(counter + 1, U64) * 0x9E3779B97F4A7C15
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9
    x = (x ^ x >> 27) * 0x94D049BB133111EB
    return x ^ x >> 31


def _key(b: Builder, seed: float | None) -> Expr:
    """With a seed, it depends on that, the run, the node's name and the iteration of each loop."""
    if seed is None:
        return b.host(entropy, [], [(U64, [])])[0].item()
    key = b.literal(int.from_bytes(struct.pack("<d", seed), "little"), U64)
    if b.runs is not None:
        key += b.cast(b.runs.item(), U64) * 0xD1342543DE82EF95
    counters = [counter for scope in b.scopes for counter in scope.counters]
    for counter in (zlib.crc32(b.subject.encode()), *counters):
        key = _draw(b, key, counter)
    return key


def _uniform(b: Builder, key: Expr, shape: Sequence[Dim], dtype: np.dtype) -> Tensor:
    """Values in [0, 1) that `dtype` holds exactly, as the type that it is computed in."""
    if not dtypes.is_float(dtype):
        raise ModelError(f"random numbers must be floats, not {NAMES[dtype]}")
    digits = dtypes.info(dtype).nmant + 1

    def element(*i: Expr) -> Expr:
        whole = _draw(b, key, b.linearize(i, shape)) >> (64 - digits)
        return whole.cast(I64 if dtype == F64 else dtypes.I32).cast(dtypes.widened(dtype))

    return b.compute(shape, element) * 0.5**digits


@rule("RandomUniform", random=True)
def random_uniform(
    b: Builder,
    *,
    shape: Sequence[Dim],
    dtype: int = 1,
    low: float = 0.0,
    high: float = 1.0,
    seed: float | None = None,
) -> Tensor:
    type, shape = dtypes.from_onnx(dtype), shape_from(b, shape)
    return b.rounded((low + (high - low) * _uniform(b, _key(b, seed), shape, type)).cast(type))


@rule("RandomNormal", random=True)
def random_normal(
    b: Builder,
    *,
    shape: Sequence[Dim],
    dtype: int = 1,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
) -> Tensor:
    """By the Box-Muller transform."""
    type, key, shape = dtypes.from_onnx(dtype), _key(b, seed), shape_from(b, shape)
    u, v = (_uniform(b, _draw(b, key, k), shape, dtypes.widened(type)) for k in range(2))
    drawn = mean + scale * (-2 * (1 - u).log()).sqrt() * (2 * math.pi * v).cos()
    return b.rounded(drawn.cast(type))


def _like(name: str) -> None:
    @rule(f"{name}Like", random=True)
    def like(b: Builder, x: Tensor, *, dtype: int | None = None, **attributes: Any) -> Tensor:
        return b.op(name, shape=x.shape, dtype=dtype or dtypes.to_onnx(x.dtype), **attributes)


_like("RandomUniform")
_like("RandomNormal")


@rule("Bernoulli", random=True)
def bernoulli(
    b: Builder, x: Tensor, *, dtype: int | None = None, seed: float | None = None
) -> Tensor:
    chance = widen(x)
    drawn = _uniform(b, _key(b, seed), x.shape, chance.dtype) < chance
    return drawn.cast(dtypes.from_onnx(dtype) if dtype else x.dtype)


@rule("Multinomial", random=True)
def multinomial(
    b: Builder, x: Tensor, *, dtype: int = 6, sample_size: int = 1, seed: float | None = None
) -> Tensor:
    """Each sample is found in the running sum of the probabilities, by bisection."""
    b.check(x.rank == 2 and x.shape[1] > 0, "expected rows of log-probabilities, not {}", x.shape)
    (batch, classes), logs = x.shape, x.cast(F64)
    running = b.scan("add", (logs - b.max(logs, 1, keepdims=True)).exp(), 1)
    shape = [batch, sample_size]
    target = _uniform(b, _key(b, seed), shape, F64) * b.slice(running, 1, classes - 1, 1)

    def halve(left: Expr, first: Tensor) -> list[Any]:
        half = left // 2
        below = b.compute(shape, lambda n, k: running[n, first[n, k] + half - 1])
        return [left - half, b.select(below <= target, first + half, first)]

    _, found = b.loop(lambda left, _: left > 1, halve, [classes, b.full(shape, 0, I64)])
    return found.cast(dtypes.from_onnx(dtype))


@rule("Dropout")
def dropout_for_inference(
    b: Builder, x: Tensor, *, ratio: float = 0.5, is_test: int = 0
) -> list[Tensor]:
    """Exporters left `is_test` at its default in models for inference, so it is not believed."""
    return [x, b.full(x.shape, 1, BOOL if b.opset >= 10 else x.dtype)]


@rule("Dropout", since=12, random=True)
def dropout(
    b: Builder,
    x: Tensor,
    ratio: Tensor | None = None,
    training: Tensor | None = None,
    *,
    seed: int | None = None,
) -> list[Tensor]:
    def drop() -> list[Tensor]:
        wide = widen(x)
        share = b.cast(0.5 if ratio is None else ratio.item(), wide.dtype)
        b.check((share >= 0) & (share < 1), "the ratio must be at least 0 and less than 1")
        kept = _uniform(b, _key(b, seed), x.shape, wide.dtype) >= share
        return [b.select(kept, wide * (1 / (1 - share)), 0).cast(x.dtype), kept]

    trains = training is not None and training.cast(BOOL).item()
    return b.cond(trains, drop, lambda: dropout_for_inference(b, x))
