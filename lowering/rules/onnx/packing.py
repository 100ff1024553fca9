"""Small codes packed into words."""

from dataclasses import dataclass
from typing import Any

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.rules.common.arguments import one_of
from lowerline.lowering.rules.registry import rule
from lowerline.support import dtypes
from lowerline.support.dtypes import NAMES, U8, U64
from lowerline.support.errors import ModelError


@dataclass(frozen=True)
class _RadixCode:
    """`digits` codes in base `radix` make one number, lowest first."""

    radix: int
    digits: int

    @property
    def width(self) -> int:
        return (self.radix**self.digits - 1).bit_length()

    def powers(self, b: Builder) -> Tensor:
        return b.constant([self.radix**digit for digit in range(self.digits)], U64)

    def numbers(self, codes: Dim) -> Dim:
        return (codes + self.digits - 1) // self.digits

    def words(self, codes: Dim, word: int) -> Dim:
        return (self.numbers(codes) * self.width + word - 1) // word


def _code(
    *, bits: int | None = None, radix: int | None = None, group_size: int | None = None
) -> _RadixCode:
    if bits is not None and radix is None and group_size is None:
        one_of("bits", bits, *range(1, 9))
        return _RadixCode(1 << bits, 1)
    if bits is not None or radix is None or group_size is None:
        raise ModelError("give either bits, or both radix and group_size")
    if not (2 <= radix <= 256 and 0 < group_size < 63 and radix**group_size < 1 << 63):
        raise ModelError(f"cannot pack groups of {group_size} codes in base {radix}")
    return _RadixCode(radix, group_size)


def _recut(b: Builder, x: Tensor, old: int, new: int, count: Dim) -> Tensor:
    """Read the last axis as a stream of `old` bits to an element, and cut it every `new` bits."""

    def element(*i: Expr) -> Expr:
        def part(k: Expr) -> Expr:
            source = i[-1] * new // old + k
            field, shift = x.get([*i[:-1], source]).cast(U64), source * old - i[-1] * new
            up, down = (b.cast(b.clamp(n, 0, 63), U64) for n in (shift, -shift))
            return (field >> down << up) & ((1 << new) - 1)

        return b.fold("add", [(new + old - 2) // old + 1], part)

    return b.compute([*x.shape[:-1], count], element)


@rule("Pack")
def pack(b: Builder, x: Tensor, *, axis: int = -1, output_type: int = 2, **layout: Any) -> Tensor:
    code, rows, dtype = _code(**layout), b.move_axis(x, axis, -1), dtypes.from_onnx(output_type)
    one_of("the type of the words", NAMES[dtype], "uint8", "uint32")
    *outer, count = rows.shape
    powers, word = code.powers(b), 8 * dtype.itemsize
    digits = b.compute(
        [*outer, code.numbers(count), code.digits],
        lambda *i: rows.get([*i[:-2], i[-2] * code.digits + i[-1]]).cast(U64) * powers[i[-1]],
    )
    words = _recut(b, b.sum(digits, -1), code.width, word, code.words(count, word))
    return b.move_axis(words.cast(dtype), -1, axis)


@rule("Unpack")
def unpack(b: Builder, x: Tensor, given: Tensor, *, axis: int = -1, **layout: Any) -> Tensor:
    one_of("the type of the words", NAMES[x.dtype], "uint8", "uint32")
    code, rows, count = _code(**layout), b.move_axis(x, axis, -1), b.size(given.item())
    *outer, words = rows.shape
    powers, word = code.powers(b), 8 * x.dtype.itemsize
    needed = code.words(count, word)
    b.check(words == needed, "{} codes take {} words, not {}", count, needed, words)
    numbers = _recut(b, rows, word, code.width, code.numbers(count))

    def digit(*i: Expr) -> Expr:
        return numbers[*i[:-1], i[-1] // code.digits] // powers[i[-1] % code.digits] % code.radix

    return b.move_axis(b.compute([*outer, count], digit, U8), -1, axis)
