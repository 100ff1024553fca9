"""GroupQueryAttention's cache: where each row's tokens lie in it, and how they are stored."""

from dataclasses import dataclass

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.builder.growing import Growing
from lowerline.lowering.rules.common.arguments import one_of, shaped
from lowerline.lowering.rules.onnx.microsoft.blockwise import less_zero, packed_code
from lowerline.lowering.rules.onnx.quantization import to_codes
from lowerline.support.dtypes import F32, I8, I32, NAMES, U8, is_float
from lowerline.support.errors import ModelError


@dataclass(frozen=True, eq=False)
class Caches:
    """The keys and values of one step, as batch x heads x tokens x features."""

    seen: list[Tensor]
    """All that the queries may see."""
    present: list[Tensor]
    first: Tensor | None = None
    """Each row's first token among those seen, unless that is always token 0."""


def _appended(b: Builder, old: Tensor, kept: Tensor, new: Tensor, length: Dim) -> Tensor:
    """In each row, so many old tokens, the new ones, and then zeros."""
    batch, heads, added, width = new.shape

    def element(n: Expr, h: Expr, j: Expr, d: Expr) -> Expr:
        token = b.minimum(b.maximum(j - kept[n], 0), added - 1)
        rest = b.select(j < kept[n] + added, new.load([n, h, token, d], b.literal(added) > 0), 0)
        return b.select(j < kept[n], old.get([n, h, j, d]), rest)

    return b.compute([batch, heads, length, width], element)


def updated(
    b: Builder,
    past: list[Tensor],
    new: list[Tensor],
    starts: Tensor,
    ends: Tensor,
    longest: Dim,
    window: int | None,
) -> Caches:
    """Row `n` gets the tokens from `starts[n]` to `ends[n]`, unless there are no new ones at all.

    With a `window`, the caches drop tokens that have left it.
    """
    (batch, heads, added, width), room = new[0].shape, past[0].shape[2]
    for old, x in zip(past, new):
        shaped(b, x, [batch, heads, added, width], "the new keys and values")
        shaped(b, old, [batch, heads, room, width], "the cache")
        one_of("the type of the cache", NAMES[old.dtype], NAMES[x.dtype])
    if b.knows(added == 0):
        b.check(longest <= room, "a cache of {} does not hold {} keys", past[0].shape, longest)
        return Caches([b.slice(x, 2, 0, longest) for x in past], past)
    kept = b.once(("kept", starts, added), lambda: b.select(b.literal(added) == 0, ends, starts))
    if all(isinstance(x, Growing) for x in past):  # dropping tokens would mean moving the others
        gaps = b.once(("gaps", kept, room), lambda: b.sum(abs(kept - room)).item())
        is_full = (gaps == 0) & (longest == room + added)
        if b.assume(is_full, "all rows' new keys follow the cache"):
            present = [b.concat(pair, 2) for pair in zip(past, new)]
            return Caches([b.slice(x, 2, 0, longest) for x in present], present)
    if window is not None:
        return _slid(b, past, new, kept, ends, longest, window)
    b.check_range(kept, 0, room + 1, "amount of cached keys")
    present = [_appended(b, old, kept, x, b.maximum(longest, room)) for old, x in zip(past, new)]
    return Caches([b.slice(x, 2, 0, longest) for x in present], present)


def _slid(
    b: Builder,
    past: list[Tensor],
    new: list[Tensor],
    starts: Tensor,
    ends: Tensor,
    longest: Dim,
    window: int,
) -> Caches:
    """A full cache drops all tokens before the window. One that is smaller than that grows."""

    def dropped(count: Expr, room: Dim) -> Expr:
        step = b.maximum(room - window + 1, 1)
        return (b.maximum(count - room, 0) + step - 1) // step * step

    batch, heads, room, width = past[0].shape
    most = b.select(b.literal(room) < window, room, longest)
    b.check_range(starts, 0, most + 1, "amount of cached keys")
    first = b.map(dropped, starts, room)
    length, room = (
        b.minimum(longest, room + new[0].shape[2]),
        b.maximum(room, b.minimum(longest, window)),
    )
    seen = [_appended(b, old, starts - first, x, length) for old, x in zip(past, new)]
    shifts = b.map(dropped, ends, room) - first

    def rest(x: Tensor) -> Tensor:
        def element(n: Expr, h: Expr, j: Expr, d: Expr) -> Expr:
            return b.select(first[n] + shifts[n] + j < ends[n], x.get([n, h, shifts[n] + j, d]), 0)

        return b.compute([batch, heads, room, width], element)

    return Caches(seen, [*map(rest, seen)], first)


@dataclass(frozen=True, eq=False)
class Coding:
    """Of a quantized cache: int8, float8, or bytes that hold two codes with a zero point of 8."""

    b: Builder
    scale: Tensor
    """Heads x 1 x features."""
    like: Tensor | None
    """The past."""
    bits: int

    @staticmethod
    def of(
        b: Builder, kind: str, bits: int, scale: Tensor | None, past: Tensor | None, new: Tensor
    ) -> "Coding | None":
        if one_of("the cache's quantization", kind, "NONE", "PER_TENSOR", "PER_CHANNEL") == "NONE":
            return None
        if scale is None:
            raise ModelError("a quantized cache needs k_scale and v_scale")
        shape = [new.shape[1], 1, new.shape[3]]
        scale = b.reshape(scale.cast(F32), shape if kind == "PER_CHANNEL" else [])
        return Coding(
            b, b.broadcast_to(scale, shape), past, one_of("kv_cache_bit_width", bits, 4, 8)
        )

    def encoded(self, x: Tensor) -> Tensor:
        b, scaled, (*outer, width) = self.b, x.cast(F32) / self.scale, x.shape
        if self.bits == 8:
            is_float8 = self.like is not None and is_float(self.like.dtype)
            return to_codes(b, scaled, None, self.like.dtype if is_float8 else I8)  # pyright: ignore
        b.check(width % 2 == 0, "{} features do not fill bytes", width)
        codes = (b.clamp(to_codes(b, scaled, None, I8), -8, 7).cast(I32) + 8).cast(U8)
        return b.compute(
            [*outer, width // 2],
            lambda *i: codes[*i[:-1], 2 * i[-1]] | codes[*i[:-1], 2 * i[-1] + 1] << 4,
        )

    def steps(self, codes: Tensor) -> Tensor:
        """The values without their scales, which are cheaper to apply to a query and a result."""
        b, (*outer, width) = self.b, codes.shape
        if self.bits == 8:
            return codes.cast(F32)
        return b.compute(
            [*outer, 2 * width], lambda *i: less_zero(b, packed_code(b, codes, 4, *i), None, 4), F32
        )

    def scaled(self, x: Tensor) -> Tensor:
        """Of batch x heads x tokens x features, where several heads may share one of the cache."""
        group = x.shape[1] // self.scale.shape[0]
        return self.b.compute(
            x.shape, lambda n, h, t, d: x[n, h, t, d].cast(F32) * self.scale[h // group, 0, d]
        )
