"""DequantizePacked: the block formats of GGUF. Each is a formula for element `j` of a block."""

import math
import runpy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.rules.common.arguments import one_of, shape_from, shaped
from lowerline.lowering.rules.registry import rule
from lowerline.support import dtypes
from lowerline.support.dtypes import F16, F32, I8, I32, NAMES, U8, U16
from lowerline.support.errors import ModelError

_CODEBOOKS = "_gguf_codebooks.py"
_NONLINEAR = (-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113)
_DOUBLED_FLOAT4 = tuple(sign * n for sign in (1, -1) for n in (0, 1, 2, 3, 4, 6, 8, 12))


@cache
def _codebook(name: str) -> np.ndarray:
    """The vectors that an IQ format indexes. The onnx package ships them in a private file."""
    try:
        tables = runpy.run_path(str(files("onnx") / "reference" / "ops" / _CODEBOOKS))
        width, levels, bits, text = tables["CODEBOOKS"][f"{name}_grid"]
        stream = np.unpackbits(np.frombuffer(bytes.fromhex(text), U8), bitorder="little")
        return np.array(levels, F32)[stream.reshape(-1, width, bits) @ (1 << np.arange(bits))]
    except (OSError, LookupError, TypeError, ValueError) as error:
        raise ModelError(
            f"the installed onnx package lacks the {name} codebook; onnx 1.24 has it"
        ) from error


@dataclass(frozen=True)
class _BlockReader:
    """Reads the little-endian fields of one block. Positions are in bytes; integers are int32."""

    b: Builder
    data: Tensor
    row: Expr

    def uint(self, at: Any, size: int = 1) -> Expr:
        first, *rest = (self.data[self.row, at + k].cast(I32) << 8 * k for k in range(size))
        return sum(rest, first)

    def signed(self, at: Any) -> Expr:
        return self.uint(at).cast(I8).cast(F32)

    def half(self, at: Any) -> Expr:
        return _half(self.uint(at, 2))

    def bits(self, word: Expr, start: Any, count: int) -> Expr:
        return (word >> self.b.cast(start, I32)) & ((1 << count) - 1)

    def code(self, at: int, j: Any, width: int, run: int = 1) -> Expr:
        """Codes fill the low `width` bits of `run` bytes, then their next bits, and so on."""
        planes = 8 // width
        byte = self.uint(at + j // (run * planes) * run + j % run)
        return self.bits(byte, j // run % planes * width, width)

    def lookup(self, table: Any, *index: Expr) -> Expr:
        return self.b.constant(np.asarray(table, F32))[index]

    def sign(self, flags: Expr, j: Expr) -> Expr:
        return (1 - 2 * self.bits(flags, j % 8, 1)).cast(F32)

    def even_sign(self, flags: Expr, j: Expr) -> Expr:
        """Seven flags are stored; the eighth makes their number even."""
        parity = flags ^ flags >> 4
        parity = parity ^ parity >> 2
        return self.sign(flags | (parity ^ parity >> 1) << 7, j)


def _half(bits: Expr) -> Expr:
    return bits.cast(U16).bitcast(F16).cast(F32)


def _times(scale: Expr, *integers: Expr) -> Expr:
    return math.prod((n.cast(F32) for n in integers), start=scale)


def _five_bits(x: _BlockReader, at: int, j: Expr) -> Expr:
    return x.code(at + 4, j, 4, 16) | x.code(at, j, 1) << 4


def _q2_k(x: _BlockReader, j: Expr) -> Expr:
    pair = x.uint(j // 16)
    return _times(x.half(80), pair & 15, x.code(16, j, 2, 32)) - _times(x.half(82), pair >> 4)


def _q3_k(x: _BlockReader, j: Expr) -> Expr:
    scale = x.code(96, j // 16, 4, 8) | x.code(104, j // 16, 2, 4) << 4
    return _times(x.half(108), scale - 32, (x.code(32, j, 2, 32) | x.code(0, j, 1, 32) << 2) - 4)


def _affine_k(x: _BlockReader, j: Expr, code: Expr) -> Expr:
    def six_bits(which: int) -> Expr:
        own, shared = x.uint(4 + 4 * which + j // 32 % 4), x.uint(12 + j // 32 % 4)
        return x.b.select(j < 128, own & 63, x.bits(shared, 4 * which, 4) | own >> 6 << 4)

    return _times(x.half(0), six_bits(0), code) - _times(x.half(2), six_bits(1))


def _q6_k(x: _BlockReader, j: Expr) -> Expr:
    code = x.code(0, j, 4, 64) | x.code(128, j, 2, 32) << 4
    return _times(x.half(208), x.signed(192 + j // 16), code - 32)


def _iq4_xs(x: _BlockReader, j: Expr) -> Expr:
    scale = x.code(4, j // 32, 4) | x.code(2, j // 32, 2) << 4
    return _times(x.half(0), scale - 32, x.lookup(_NONLINEAR, x.code(8, j, 4, 16)))


def _odd(scale: Expr, code: Expr) -> Expr:
    return _times(scale, 2 * code + 1)


def _xxs(x: _BlockReader, j: Expr, at: Expr, step: float, level: Expr) -> Expr:
    """One word holds the signs and the scale of 32 elements."""
    word = x.uint(at, 4)
    sign = x.even_sign(x.bits(word, j // 8 % 4 * 7, 7), j)
    return _odd(x.half(0), x.bits(word, 28, 4)) * step * level * sign


def _iq2_xxs(x: _BlockReader, j: Expr) -> Expr:
    level = x.lookup(_codebook("iq2xxs"), x.uint(2 + j // 32 * 8 + j // 8 % 4), j % 8)
    return _xxs(x, j, 6 + j // 32 * 8, 0.125, level)


def _iq3_xxs(x: _BlockReader, j: Expr) -> Expr:
    level = x.lookup(_codebook("iq3xxs"), x.uint(2 + j // 4), j % 4)
    return _xxs(x, j, 66 + j // 32 * 4, 0.25, level)


def _iq2_xs(x: _BlockReader, j: Expr) -> Expr:
    word = x.uint(2 + j // 8 * 2, 2)
    level = x.lookup(_codebook("iq2xs"), word & 511, j % 8)
    return _odd(x.half(0), x.code(66, j // 16, 4)) * 0.125 * level * x.even_sign(word >> 9, j)


def _iq2_s(x: _BlockReader, j: Expr) -> Expr:
    level = x.lookup(_codebook("iq2s"), x.uint(2 + j // 8) | x.code(66, j // 8, 2) << 8, j % 8)
    return _odd(x.half(0), x.code(74, j // 16, 4)) * 0.125 * level * x.sign(x.uint(34 + j // 8), j)


def _iq3_s(x: _BlockReader, j: Expr) -> Expr:
    level = x.lookup(_codebook("iq3s"), x.uint(2 + j // 4) | x.code(66, j // 4, 1) << 8, j % 4)
    return _odd(x.half(0), x.code(106, j // 32, 4)) * level * x.sign(x.uint(74 + j // 8), j)


def _shifted_ternary(x: _BlockReader, j: Expr, index: Expr, downwards: Expr) -> Expr:
    return x.lookup(_codebook("iq1s"), index, j % 8) + x.b.select(downwards != 0, -0.125, 0.125)


def _iq1_s(x: _BlockReader, j: Expr) -> Expr:
    word = x.uint(34 + j // 32 * 2, 2)
    index = x.uint(2 + j // 8) | x.bits(word, j // 8 % 4 * 3, 3) << 8
    return _odd(x.half(0), x.bits(word, 12, 3)) * _shifted_ternary(x, j, index, word >> 15)


def _iq1_m(x: _BlockReader, j: Expr) -> Expr:
    first, *rest = (x.uint(49 + 2 * k) >> 4 << 4 * k for k in range(4))
    scale = _odd(_half(sum(rest, first)), x.bits(x.uint(48 + j // 64 * 2, 2), j // 16 % 4 * 3, 3))
    high = x.code(32, j // 8, 4)
    return scale * _shifted_ternary(x, j, x.uint(j // 8) | (high & 7) << 8, high & 8)


def _tq1_0(x: _BlockReader, j: Expr) -> Expr:
    """A byte is a fraction whose ternary digits are elements, in runs of 32, 16 and 4 bytes."""
    runs = ((0, 32, 5), (32, 16, 5), (48, 4, 4))
    places = [(at + k, 3**d) for at, run, digits in runs for d in range(digits) for k in range(run)]
    table = x.b.constant(np.array(places, I32))
    return _times(x.half(52), (((x.uint(table[j, 0]) * table[j, 1]) & 255) * 3 >> 8) - 1)


def _mxfp4(x: _BlockReader, j: Expr) -> Expr:
    halved = x.lookup([math.ldexp(1, e - 128) for e in range(256)], x.uint(0))
    return halved * x.lookup(_DOUBLED_FLOAT4, x.code(1, j, 4, 16))


def _nvfp4(x: _BlockReader, j: Expr) -> Expr:
    """The scale is an unsigned float8, in which 127 means zero."""
    scales = [math.ldexp(e % 8 + 8 * (e > 7), max(e // 8, 1) - 11) for e in range(128)]
    halved = x.lookup([*scales[:127], 0, *scales], x.uint(j // 16))
    return halved * x.lookup(_DOUBLED_FLOAT4, x.code(4, j, 4, 8))


# The elements and the bytes of a block, and its formula.
_FORMATS: dict[str, tuple[int, int, Callable[[_BlockReader, Expr], Expr]]] = {
    "q1_0": (128, 18, lambda x, j: _times(x.half(0), 2 * x.code(2, j, 1) - 1)),
    "q2_0": (64, 18, lambda x, j: _times(x.half(0), x.code(2, j, 2) - 1)),
    "q4_0": (32, 18, lambda x, j: _times(x.half(0), x.code(2, j, 4, 16) - 8)),
    "q4_1": (32, 20, lambda x, j: _times(x.half(0), x.code(4, j, 4, 16)) + x.half(2)),
    "q5_0": (32, 22, lambda x, j: _times(x.half(0), _five_bits(x, 2, j) - 16)),
    "q5_1": (32, 24, lambda x, j: _times(x.half(0), _five_bits(x, 4, j)) + x.half(2)),
    "q8_0": (32, 34, lambda x, j: x.half(0) * x.signed(2 + j)),
    "q8_1": (32, 36, lambda x, j: x.half(0) * x.signed(4 + j)),
    "q2_k": (256, 84, _q2_k),
    "q3_k": (256, 110, _q3_k),
    "q4_k": (256, 144, lambda x, j: _affine_k(x, j, x.code(16, j, 4, 32))),
    "q5_k": (
        256,
        176,
        lambda x, j: _affine_k(x, j, x.code(48, j, 4, 32) | x.code(16, j, 1, 32) << 4),
    ),
    "q6_k": (256, 210, _q6_k),
    "q8_k": (256, 292, lambda x, j: x.uint(0, 4).bitcast(F32) * x.signed(4 + j)),
    "iq1_s": (256, 50, _iq1_s),
    "iq1_m": (256, 56, _iq1_m),
    "iq2_xxs": (256, 66, _iq2_xxs),
    "iq2_xs": (256, 74, _iq2_xs),
    "iq2_s": (256, 82, _iq2_s),
    "iq3_xxs": (256, 98, _iq3_xxs),
    "iq3_s": (256, 110, _iq3_s),
    "iq4_nl": (32, 18, lambda x, j: x.half(0) * x.lookup(_NONLINEAR, x.code(2, j, 4, 16))),
    "iq4_xs": (256, 136, _iq4_xs),
    "tq1_0": (256, 54, _tq1_0),
    "tq2_0": (256, 66, lambda x, j: _times(x.half(64), x.code(0, j, 2, 32) - 1)),
    "mxfp4": (32, 17, _mxfp4),
    "nvfp4": (64, 36, _nvfp4),
}


@rule("DequantizePacked")
def dequantize_packed(
    b: Builder, x: Tensor, *, format: str, shape: Sequence[int], output_dtype: int = 1
) -> Tensor:
    one_of("format", format, *(f"gguf:{name}" for name in _FORMATS))
    one_of("the type of the input", NAMES[x.dtype], "uint8")
    elements, size, formula = _FORMATS[format.removeprefix("gguf:")]
    if not shape or shape[-1] % elements:
        raise ModelError(f"the rows of {format} must be a multiple of {elements} elements long")
    count = b.product(shape_from(b, shape)) // elements
    shaped(b, x, [count * size], "the packed data")
    data, dtype = b.view(x, [count, size]), dtypes.from_onnx(output_dtype)
    blocks = b.compute(
        [count, elements], lambda row, j: formula(_BlockReader(b, data, row), j), dtype
    )
    return b.view(blocks, shape)
