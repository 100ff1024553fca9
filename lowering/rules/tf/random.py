"""Random ops. The stateless ones take their seed, or a key and a counter, as inputs."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lowerline.lowering.builder import Builder, Dim, Tensor
from lowerline.lowering.rules.common.arguments import ranked, shaped
from lowerline.lowering.rules.common.composing import (
    RANK,
    Type,
    as_dtype,
    as_indices,
    integer,
    mixed_seed,
    sizes,
)
from lowerline.lowering.rules.common.tables import bisected
from lowerline.lowering.rules.tf.common import rule
from lowerline.lowering.rules.tf.philox import Philox
from lowerline.support import dtypes
from lowerline.support.dtypes import F32, F64, I32, I64, U64

_PHILOX, _AUTOMATIC = 1, 3
_SEEDING_KEY = 0x02461E293EC8F720


def _seeded(b: Builder, seed: Tensor) -> Philox:
    shaped(b, seed, [2], "the seed")
    words = b.view(as_indices(b, seed), [2]).bitcast(U64).items()
    key, high = Philox(b, b.literal(_SEEDING_KEY, U64), *words).blocks(1)
    return Philox(b, key.item(), b.literal(0, U64), high.item())


def _keyed(b: Builder, key: Tensor, counter: Tensor, algorithm: Tensor) -> Philox:
    chosen = integer(b, algorithm)
    is_known = (chosen == _PHILOX) | (chosen == _AUTOMATIC)
    b.check(is_known, "the algorithm must be Philox, not number {}", chosen)
    b.check(shaped(b, counter, [None], "the counter")[0] >= 2, "the counter must have two words")
    return Philox(b, key.cast(U64).item(), *(b.scalar(counter.get([k]).cast(U64)) for k in (0, 1)))


def _fresh(b: Builder, seed: int, seed2: int) -> Philox:
    """For the ops with a state, which draw other numbers in each run."""
    drawn = b.RandomUniform(shape=[3], dtype=dtypes.to_onnx(F64), seed=mixed_seed(seed, seed2))
    return Philox(b, *drawn.bitcast(U64).items())


def _shape(b: Builder, shape: Tensor) -> list[Dim]:
    return [b.size(size) for size in sizes(b, shape)]


def _with_state(name: str, onnx: str) -> None:
    @rule(name, specializes=RANK, random=True)
    def random(b: Builder, shape: Tensor, *, dtype: Type, seed: int = 0, seed2: int = 0) -> Tensor:
        like = b.full(sizes(b, shape), 0, F32)
        return b.op(onnx, like, dtype=dtypes.to_onnx(as_dtype(dtype)), seed=mixed_seed(seed, seed2))


_with_state("RandomUniform", "RandomUniformLike")
_with_state("RandomStandardNormal", "RandomNormalLike")


@rule("StatelessRandomGetKeyCounter", "StatelessRandomGetKeyCounterAlg")
def key_and_counter(b: Builder, seed: Tensor) -> list[Tensor]:
    stream = _seeded(b, seed)
    return [b.constant([stream.key]), b.constant([stream.low, stream.high]), algorithm(b)]


@rule("StatelessRandomGetAlg")
def algorithm(b: Builder) -> Tensor:
    return b.constant(_PHILOX, I32)


def _stateless(name: str, draw: Callable[..., Tensor], default: np.dtype = F32) -> None:
    @rule(f"Stateless{name}", specializes=RANK)
    def seeded(b: Builder, shape: Tensor, seed: Tensor, *, dtype: Type = default) -> Tensor:
        return draw(_seeded(b, seed), _shape(b, shape), as_dtype(dtype))

    @rule(f"Stateless{name}V2", specializes=RANK)
    def keyed(
        b: Builder,
        shape: Tensor,
        key: Tensor,
        counter: Tensor,
        alg: Tensor,
        *,
        dtype: Type = default,
    ) -> Tensor:
        return draw(_keyed(b, key, counter, alg), _shape(b, shape), as_dtype(dtype))


_stateless("RandomUniform", Philox.uniform)
_stateless("RandomNormal", Philox.normal)
_stateless("TruncatedNormal", Philox.truncated_normal)
_stateless("RandomUniformFullInt", lambda x, shape, t: x.bits(shape, t.itemsize > 4).cast(t), U64)


@rule("TruncatedNormal", specializes=RANK, random=True)
def truncated(b: Builder, shape: Tensor, *, dtype: Type, seed: int = 0, seed2: int = 0) -> Tensor:
    return _fresh(b, seed, seed2).truncated_normal(_shape(b, shape), as_dtype(dtype))


def _integers(stream: Philox, shape: Tensor, low: Tensor, high: Tensor) -> Tensor:
    b = stream.b
    first, end = (as_indices(b, x).item() for x in (low, high))
    bits = stream.bits(_shape(b, shape), low.dtype.itemsize > 4)
    b.check((first < end) | (bits.size == 0), "minval {} must be less than maxval {}", first, end)
    first, end = (b.cast(x, U64) for x in (first, end))
    return (bits % (end - first) + first).cast(low.dtype)


@rule("RandomUniformInt", specializes=RANK, random=True)
def integers(
    b: Builder, shape: Tensor, low: Tensor, high: Tensor, *, seed: int = 0, seed2: int = 0
) -> Tensor:
    return _integers(_fresh(b, seed, seed2), shape, low, high)


@rule("StatelessRandomUniformInt", specializes=RANK)
def seeded_integers(b: Builder, shape: Tensor, seed: Tensor, low: Tensor, high: Tensor) -> Tensor:
    return _integers(_seeded(b, seed), shape, low, high)


@rule("StatelessRandomUniformIntV2", specializes=RANK)
def keyed_integers(
    b: Builder, shape: Tensor, key: Tensor, counter: Tensor, alg: Tensor, low: Tensor, high: Tensor
) -> Tensor:
    return _integers(_keyed(b, key, counter, alg), shape, low, high)


def _classes(stream: Philox, logits: Tensor, count: Tensor, type: Type) -> Tensor:
    """A logit that is not finite has no chance."""
    b = stream.b
    rows, classes = shaped(b, logits, [None, None], "the logits")
    b.check(classes > 0, "there must be at least one class")
    logs = b.select(abs(logits) < math.inf, logits.cast(F64), -math.inf)
    weights = b.select(logs > -math.inf, (logs - b.max(logs, 1, keepdims=True)).exp(), 0)
    running = b.scan("add", weights, 1)
    targets = stream.uniform([rows, b.size(integer(b, count))]) * b.slice(
        running, 1, classes - 1, 1
    )
    return bisected(b, running, targets, True).cast(as_dtype(type))


@rule("Multinomial", random=True)
def multinomial(
    b: Builder,
    logits: Tensor,
    count: Tensor,
    *,
    output_dtype: Type = I64,
    seed: int = 0,
    seed2: int = 0,
) -> Tensor:
    return _classes(_fresh(b, seed, seed2), logits, count, output_dtype)


@rule("StatelessMultinomial")
def seeded_multinomial(
    b: Builder, logits: Tensor, count: Tensor, seed: Tensor, *, output_dtype: Type = I64
) -> Tensor:
    return _classes(_seeded(b, seed), logits, count, output_dtype)


def _shuffled(stream: Philox, x: Tensor) -> Tensor:
    b = stream.b
    return b.Gather(x, b.argsort(stream.bits(ranked(x, 1)[:1], True))) if x.rank else x


@rule("RandomShuffle", random=True)
def shuffle(b: Builder, x: Tensor, *, seed: int = 0, seed2: int = 0) -> Tensor:
    return _shuffled(_fresh(b, seed, seed2), x)


@rule("StatelessShuffle")
def keyed_shuffle(b: Builder, x: Tensor, key: Tensor, counter: Tensor, alg: Tensor) -> Tensor:
    return _shuffled(_keyed(b, key, counter, alg), x)


def _each(b: Builder, shape: Tensor, *parameters: Tensor) -> Any:
    """The parameters of each number to draw."""
    return (b.broadcast_to(x.cast(F64), _shape(b, shape)) for x in parameters)


def _repeated(b: Builder, shape: Tensor, parameters: Tensor) -> Tensor:
    return b.broadcast_to(parameters.cast(F64), [*_shape(b, shape), *parameters.shape])


@rule("RandomGamma", specializes=RANK, random=True)
def gamma(b: Builder, shape: Tensor, alpha: Tensor, *, seed: int = 0, seed2: int = 0) -> Tensor:
    return _fresh(b, seed, seed2).gamma(_repeated(b, shape, alpha)).cast(alpha.dtype)


@rule("StatelessRandomGammaV2", specializes=RANK)
def seeded_gamma(b: Builder, shape: Tensor, seed: Tensor, alpha: Tensor) -> Tensor:
    return _seeded(b, seed).gamma(*_each(b, shape, alpha)).cast(alpha.dtype)


@rule("StatelessRandomGammaV3", specializes=RANK)
def keyed_gamma(
    b: Builder, shape: Tensor, key: Tensor, counter: Tensor, alg: Tensor, alpha: Tensor
) -> Tensor:
    return _keyed(b, key, counter, alg).gamma(*_each(b, shape, alpha)).cast(alpha.dtype)


@rule("RandomPoissonV2", specializes=RANK, random=True)
def poisson(
    b: Builder, shape: Tensor, rate: Tensor, *, dtype: Type = I64, seed: int = 0, seed2: int = 0
) -> Tensor:
    return _fresh(b, seed, seed2).poisson(_repeated(b, shape, rate)).cast(as_dtype(dtype))


@rule("StatelessRandomPoisson", specializes=RANK)
def seeded_poisson(b: Builder, shape: Tensor, seed: Tensor, rate: Tensor, *, dtype: Type) -> Tensor:
    return _seeded(b, seed).poisson(*_each(b, shape, rate)).cast(as_dtype(dtype))


@rule("StatelessRandomBinomial", specializes=RANK)
def seeded_binomial(
    b: Builder, shape: Tensor, seed: Tensor, trials: Tensor, chance: Tensor, *, dtype: Type = I64
) -> Tensor:
    return _seeded(b, seed).binomial(*_each(b, shape, trials, chance)).cast(as_dtype(dtype))
