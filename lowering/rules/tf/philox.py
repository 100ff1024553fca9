"""TensorFlow's generator of random numbers, Philox 4x32-10, and the distributions on it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.support import dtypes
from lowerline.support.dtypes import F32, F64, I32, I64, NAMES, U64
from lowerline.support.errors import ModelError

_WORD = 0xFFFFFFFF
_FACTORS, _KEY_STEPS = (0xD2511F53, 0xCD9E8D57), (0x9E3779B9, 0xBB67AE85)
_LEAST_UNIFORM = 1e-7
_Shape = Sequence[Dim]


@dataclass(frozen=True)
class Philox:
    """A stream of blocks of 128 bits. Its key and both halves of its counter are uint64."""

    b: Builder
    key: Expr
    low: Expr
    high: Expr

    def blocks(self, count: Dim) -> list[Tensor]:
        """The low and the high half of each."""
        b = self.b

        def scramble(round: Expr, low: Tensor, high: Tensor) -> list[Tensor]:
            def half(k: int, own: Expr, other: Expr) -> Expr:
                key = (self.key >> 32 * k) + round.cast(U64) * _KEY_STEPS[k]
                product = (other & _WORD) * _FACTORS[1 - k]
                return (product >> 32 ^ own >> 32 ^ key) & _WORD | product << 32

            return [b.map(half, 0, low, high), b.map(half, 1, high, low)]

        low = b.compute([count], lambda i: self.low + i.cast(U64))
        return b.repeat(
            10, scramble, [low, b.map(lambda x: self.high + (x < self.low).cast(U64), low)]
        )

    def fork(self, number: Any) -> "Philox":
        """Another stream for each number."""
        low, high = replace(self, high=~self.high + self.b.cast(number, U64)).blocks(1)
        return Philox(self.b, low.item(), self.b.literal(0, U64), high.item())

    def _words(self, count: Dim, is_wide: bool) -> Callable[[Expr], Expr]:
        """Gives a word of 32 or of 64 bits by its position."""
        each = 2 if is_wide else 4
        low, high = self.blocks(self.b.size((count + each - 1) // each))

        def word(i: Expr) -> Expr:
            half = self.b.select(i % each < each // 2, low[i // each], high[i // each])
            return half if is_wide else self.b.select(i % 2 == 0, half & _WORD, half >> 32)

        return word

    def _count(self, shape: _Shape) -> Dim:
        self.b.check_shape(shape)
        return self.b.product(shape)

    def bits(self, shape: _Shape, is_wide: bool) -> Tensor:
        count = self._count(shape)
        return self.b.view(self.b.compute([count], self._words(count, is_wide)), shape)

    def uniform(self, shape: _Shape, dtype: np.dtype = F64) -> Tensor:
        bits = self.bits(shape, _float(dtype) == F64)
        return self.b.map(lambda word: _fraction(word, dtype), bits).cast(dtype)

    def normal(self, shape: _Shape, dtype: np.dtype = F64) -> Tensor:
        """By the Box-Muller transform, which makes two from two words."""
        b, count, wide = self.b, self._count(shape), F64 if _float(dtype) == F64 else F32
        word = self._words(count, wide == F64)

        def element(i: Expr) -> Expr:
            u, v = (_fraction(word(i // 2 * 2 + k), wide) for k in range(2))
            angle = (v.cast(F64) * (2 * math.pi)).cast(wide)
            radius = (-2 * b.maximum(u, _LEAST_UNIFORM).log()).sqrt()
            return b.select(i % 2 == 0, angle.sin(), angle.cos()) * radius

        return b.view(b.compute([count], element, dtype), shape)

    def _accepted(self, like: Tensor, attempt: Callable[["Philox"], Sequence[Tensor]]) -> Tensor:
        """For each element, the first candidate that `attempt` does not reject."""
        b = self.b

        def again(round: Expr, drawn: Tensor, is_open: Tensor) -> list[Any]:
            candidates, is_rejected = attempt(self.fork(round))
            return [round + 1, b.select(is_open, candidates, drawn), is_open & is_rejected]

        state = [0, like, b.full(like.shape, True)]
        return b.loop(lambda _, __, is_open: b.max(is_open).item(), again, state)[1]

    def truncated_normal(self, shape: _Shape, dtype: np.dtype) -> Tensor:
        def attempt(stream: Philox) -> list[Tensor]:
            return [drawn := stream.normal(shape, dtype), abs(drawn) >= 2]

        return self._accepted(self.b.full(shape, 0, _float(dtype)), attempt)

    def gamma(self, alpha: Tensor) -> Tensor:
        """By Marsaglia and Tsang's method. This and the following take and give float64."""
        b, is_small = self.b, alpha < 1
        d = b.select(is_small, alpha + 1, alpha) - 1 / 3

        def attempt(stream: Philox) -> list[Tensor]:
            x = stream.normal(alpha.shape)
            u = stream.fork(0).uniform([2, *alpha.shape])
            root = 1 + x / (9 * d).sqrt()

            def candidate(*i: Expr) -> Expr:
                boost = b.select(is_small[i], (u[1, *i].log() / alpha[i]).exp(), 1)
                return d[i] * v[i] * boost

            v = root * root * root
            bound = x * x / 2 + d * (1 - v + v.log())
            is_rejected = b.compute(x.shape, lambda *i: (v[i] <= 0) | (u[0, *i].log() >= bound[i]))
            return [b.compute(x.shape, candidate), is_rejected]

        return self._accepted(alpha, attempt)

    def binomial(self, trials: Tensor, chance: Tensor) -> Tensor:
        """The median of the trials' uniform numbers has a beta distribution, and settles half."""
        b = self.b

        def halve(round: Expr, total: Tensor, n: Tensor, p: Tensor) -> list[Any]:
            rank = b.maximum(((n + 1) / 2).floor(), 1)
            both = b.concat([b.view(x, [1, *n.shape]) for x in (rank, n + 1 - rank)], 0)
            gammas = self.fork(round).gamma(b.maximum(both, 1))
            median = b.compute(n.shape, lambda *i: gammas[0, *i] / (gammas[0, *i] + gammas[1, *i]))
            succeeds = (n >= 1) & (median < p)
            return [
                round + 1,
                b.select(succeeds, total + rank, total),
                b.select(succeeds, n - rank, rank - 1),
                b.select(succeeds, (p - median) / (1 - median), p / median),
            ]

        state = [0, trials * 0, b.select(trials < math.inf, trials.floor(), 0), chance]
        return b.loop(lambda _, __, n, ___: b.max(n >= 1).item(), halve, state)[1]

    def poisson(self, rate: Tensor) -> Tensor:
        """Arrivals are taken many at a time. In the step that overshoots, some are in time."""
        b = self.b

        def advance(round: Expr, total: Tensor, left: Tensor, n: Tensor, p: Tensor) -> list[Any]:
            count = b.maximum((left * 0.875).floor(), 1)
            wait = self.fork(round).gamma(count)
            fits, overshoots = wait < left, (wait >= left) & (left > 0)
            return [
                round + 1,
                b.select(fits, total + count, total),
                b.select(fits, left - wait, 0),
                b.select(overshoots, count - 1, n),
                b.select(overshoots, left / wait, p),
            ]

        zeros = b.full(rate.shape, 0, F64)
        state = [
            1,
            b.select(rate < math.inf, 0, rate),
            b.select(rate < math.inf, rate, 0),
            zeros,
            zeros,
        ]
        _, total, _, n, p = b.loop(lambda *x: b.max(x[2] > 0).item(), advance, state)
        return total + self.fork(0).binomial(n, p)


def _float(dtype: np.dtype) -> np.dtype:
    if not dtypes.is_float(dtype):
        raise ModelError(f"these random numbers must be floats, not {NAMES[dtype]}")
    return dtype


def _fraction(word: Expr, dtype: np.dtype) -> Expr:
    """In [0, 1), from as many low bits as the type's mantissa has."""
    digits = dtypes.info(dtype).nmant
    if dtype == F64:
        return ((word << 32 | word >> 32) & (1 << digits) - 1).cast(I64).cast(F64) * 0.5**digits
    return (word & (1 << digits) - 1).cast(I32).cast(F32) * 0.5**digits
