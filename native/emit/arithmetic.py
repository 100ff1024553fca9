"""Scalar and vector arithmetic as LLVM text. Where LLVM leaves a result undefined, the
interpreter's holds: division by zero gives zero, and a long shift shifts everything out."""

import struct
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache

from xdsl.dialects.builtin import MemRefType, NoneAttr, VectorType
from xdsl.ir import Attribute

from lowerline.support.errors import ModelError
from lowerline.support.target import Target

MOST_LANES = 256
_MOST_TYPES = 4096
_ELEMENTS = {"f16": "half", "f32": "float", "f64": "double", "index": "i64"}
_ELEMENTS |= {
    f"{sign}i{bits}": f"i{bits}" for sign in ("", "s", "u") for bits in (1, 8, 16, 32, 64)
}
_NARROW = "i2 i4 f4E2M1FN f6E2M3FN f6E3M2FN f8E4M3FN f8E4M3FNUZ f8E5M2 f8E5M2FNUZ f8E8M0FNU"
_ELEMENTS |= {"bf16": "i16"} | dict.fromkeys(_NARROW.split(), "i8")
_BITS = {"half": 16, "float": 32, "double": 64}


class Type(str):
    """An LLVM type. It is a string, which is quick to format and to compare."""

    element: str
    lanes: int
    """0 for a scalar."""

    @staticmethod
    @cache
    def __new__(cls: "type[Type]", element: str, lanes: int = 0) -> "Type":
        self = str.__new__(cls, f"<{lanes} x {element}>" if lanes else element)
        self.element, self.lanes = element, lanes
        return self

    def of(self, element: str) -> "Type":
        return Type(element, self.lanes)

    @cached_property
    def bits(self) -> int:
        return _BITS.get(self.element) or int(self.element[1:])

    @cached_property
    def suffix(self) -> str:
        """As in the names of intrinsics."""
        return f"v{self.lanes}" * bool(self.lanes) + "if"[self.element in _BITS] + str(self.bits)

    def constant(self, number: float) -> "Value":
        if self.element in _BITS:
            text = f"0x{struct.unpack('Q', struct.pack('d', number))[0]:016X}"
        else:
            text = str(int(number) & 1 if self.element == "i1" else int(number))
        return Value(self, f"splat ({self.element} {text})" if self.lanes else text, number)


I1, I8, I32, I64, POINTER = (Type(name) for name in ("i1", "i8", "i32", "i64", "ptr"))


_types: dict[int, tuple[Attribute, Type]] = {}
"""Keyed by identity, since hashing an attribute takes longer than translating an op."""


def type_of(type: Attribute) -> Type:
    if (known := _types.get(id(type))) is None:
        if len(_types) > _MOST_TYPES:
            _types.clear()
        known = _types[id(type)] = type, _translated(type)
    return known[1]


@lru_cache(_MOST_TYPES)
def _translated(type: Attribute) -> Type:
    if isinstance(type, VectorType) and type.get_num_dims() == 1:
        if 0 < (lanes := type.get_shape()[0]) <= MOST_LANES and not type.get_num_scalable_dims():
            return Type(type_of(type.element_type).element, lanes)
    elif isinstance(type, MemRefType):
        if isinstance(type.layout, NoneAttr) and str(type.element_type) in _ELEMENTS:
            return POINTER
    elif (element := _ELEMENTS.get(str(type))) is not None:
        return Type(element)
    raise ModelError(f"the native backend has no type {type}")


@dataclass(slots=True, unsafe_hash=True)
class Value:
    type: Type
    name: str
    number: float | None = None
    """Its value, if it is a constant or a constant splat."""

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


_PLAIN = {
    **{f"arith.{op}f": f"f{op}" for op in ("add", "sub", "mul", "div")},
    **{f"arith.{op}i": op for op in ("add", "sub", "mul", "and", "or", "xor")},
    "ll.remf": "frem",
}
_INTRINSICS = {
    **{f"math.{op}": op for op in "sqrt floor ceil trunc roundeven copysign".split()},
    **{f"arith.{op}{sign}i": f"{sign}{op}" for op in ("min", "max") for sign in "su"},
    **dict.fromkeys(("math.fma", "vector.fma"), "fmuladd"),
    "math.absf": "fabs",
}
_CASTS = {"extf": "fpext", "truncf": "fptrunc", "extsi": "sext", "extui": "zext", "trunci": "trunc"}
_CASTS |= {name: name for name in ("sitofp", "uitofp", "fptosi", "fptoui", "bitcast")}
_EIGHT_BYTES = Type("i32", 8), Type("i8", 8)
_SHIFTS = {"arith.shli": "shl", "arith.shrui": "lshr", "arith.shrsi": "ashr"}


@dataclass(frozen=True)
class Unit:
    """What the functions of one LLVM module share."""

    target: Target
    declarations: dict[str, str] = field(default_factory=dict)


class Code:
    """The instructions of one function."""

    def __init__(self, unit: Unit) -> None:
        self.lines: list[str] = []
        self.unit = unit
        self._count = 0
        self._unrounded: dict[Value, Value] = {}

    def fresh(self, stem: str = "%v") -> str:
        self._count += 1
        return f"{stem}{self._count}"

    def do(self, instruction: str) -> None:
        self.lines.append(f"  {instruction}")

    def let(self, type: Type, instruction: str) -> Value:
        self._count += 1
        self.lines.append(f"  {(name := f'%v{self._count}')} = {instruction}")
        return Value(type, name)

    def call(self, type: Type | None, function: str, *arguments: Value) -> Value:
        types = ", ".join([x.type for x in arguments])
        self.unit.declarations[function] = f"declare {type or 'void'} @{function}({types})"
        text = f"call {type or 'void'} @{function}({', '.join(map(str, arguments))})"
        if type is None:
            self.do(text)
            return I1.constant(0)
        return self.let(type, text)

    def binary(self, instruction: str, a: Value, b: Value | int) -> Value:
        b = a.type.constant(b) if isinstance(b, int) else b
        result = a.type.of("i1") if "cmp" in instruction else a.type
        return self.let(result, f"{instruction} {a.type} {a.name}, {b.name}")

    def select(self, condition: Value, a: Value, b: Value) -> Value:
        return self.let(a.type, f"select {condition}, {a}, {b}")

    def convert(self, instruction: str, x: Value, type: Type) -> Value:
        return self.let(type, f"{instruction} {x} to {type}")

    def shuffle(self, a: Value, b: Value, lanes: list[int]) -> Value:
        mask = ", ".join(f"i32 {lane}" for lane in lanes)
        type = Type(a.type.element, len(lanes))
        return self.let(type, f"shufflevector {a}, {b}, {type.of('i32')} <{mask}>")

    def broadcast(self, x: Value, lanes: int) -> Value:
        type = Type(x.type.element, lanes)
        if x.number is not None:
            return type.constant(x.number)
        first = self.let(type, f"insertelement {type} poison, {x}, i32 0")
        return self.let(type, f"shufflevector {first}, {first}, {type.of('i32')} zeroinitializer")

    def compute(self, mnemonic: str, operands: list[Value], type: Type) -> Value:
        """An arith or math op."""
        if mnemonic in _PLAIN:
            return self.binary(_PLAIN[mnemonic], *operands)
        if mnemonic in _INTRINSICS:
            result = self.call(type, f"llvm.{_INTRINSICS[mnemonic]}.{type.suffix}", *operands)
            if mnemonic == "math.roundeven":
                self._unrounded[result] = operands[0]
            return result
        if mnemonic in _SHIFTS:
            return self._shift(_SHIFTS[mnemonic], *operands)
        name, _, predicate = mnemonic.partition(" ")
        op, (a, *others) = name.partition(".")[2], operands
        match op:
            case "cmpi" | "cmpf":
                return self.binary(f"{op[3]}cmp {predicate}", *operands)
            case "select":
                return self.select(*operands)
            case "negf":
                return self.let(type, f"fneg {a}")
            case "absi":
                return self.call(type, f"llvm.abs.{type.suffix}", a, I1.constant(0))
            case "maximumf" | "minimumf":
                return self._extreme("ogt" if op == "maximumf" else "olt", *operands)
            case "divsi" | "divui" | "remsi" | "remui" | "floordivsi":
                return self._divide(op, *operands)
            case "index_cast":
                grows = type.bits > a.type.bits
                return a if a.type == type else self.convert("sext" if grows else "trunc", a, type)
            case "fptosi" if a in self._unrounded and self._is_x86_vector(a.type, type):
                a = self._unrounded[a]  # one instruction rounds and converts
                return self.call(type, f"llvm.lrint.{type.suffix}.{a.type.suffix}", a)
            case "trunci" if (a.type, type) == _EIGHT_BYTES and self.unit.target.lanes == 8:
                return self._low_bytes(a)
            case _ if op in _CASTS:
                result = self.convert(_CASTS[op], a, type)
                return self.let(type, f"freeze {result}") if op.startswith("fpto") else result
        is_in_c = name.startswith("math.") and op not in ("fpowi", "rsqrt")
        if not is_in_c or type.element not in ("float", "double"):
            raise ModelError(f"the native backend cannot compile {name} of {type}")
        return self._library(op.replace("powf", "pow"), [a, *others], type)

    def _is_x86_vector(self, source: Type, result: Type) -> bool:
        is_whole = self.unit.target.is_x86 and source.lanes == self.unit.target.lanes
        return is_whole and (source.element, result.element) == ("float", "i32")

    def _low_bytes(self, x: Value) -> Value:
        """On AVX2, LLVM would shuffle each half of the vector on its own."""
        whole, picks = Type("i8", 32), ", ".join(f"i8 {4 * k % 16}" for k in range(32))
        operands = self.convert("bitcast", x, whole), Value(whole, f"<{picks}>")
        words = self.convert(
            "bitcast", self.call(whole, "llvm.x86.avx2.pshuf.b", *operands), x.type
        )
        return self.convert("bitcast", self.shuffle(words, words, [0, 4]), Type("i8", 8))

    def _extreme(self, predicate: str, a: Value, b: Value) -> Value:
        """Minimum or maximum. The first select is one instruction, and propagates a NaN in `b`."""
        if b.number is not None and b.number == b.number:
            return self.select(self.binary(f"fcmp {predicate}", b, a), b, a)
        picked = self.select(self.binary(f"fcmp {predicate}", a, b), a, b)
        return self.select(self.binary("fcmp uno", a, a), a, picked)

    def _shift(self, instruction: str, a: Value, b: Value) -> Value:
        if b.number is not None and 0 <= b.number < a.type.bits:
            return self.binary(instruction, a, b)
        if instruction == "ashr":
            most = b.type.constant(a.type.bits - 1)
            return self.binary(instruction, a, self.compute("arith.minui", [b, most], b.type))
        is_short = self.binary("icmp ult", b, a.type.bits)
        return self.select(is_short, self.binary(instruction, a, b), a.type.constant(0))

    def _divide(self, op: str, a: Value, b: Value) -> Value:
        sign, zero, is_safe = op[-2], a.type.constant(0), b.number not in (None, 0, -1)
        traps = None if is_safe else self.binary("icmp eq", b, 0)
        if traps and sign == "s":
            traps = self.binary("or", traps, self.binary("icmp eq", b, -1))
        divisor = self.select(traps, a.type.constant(1), b) if traps else b
        result = self.binary(sign + ("rem" if op.startswith("rem") else "div"), a, divisor)
        if op == "floordivsi":
            rest = self.binary("srem", a, divisor)
            differs = self.binary("icmp slt", self.binary("xor", rest, divisor), 0)
            below = self.binary("and", differs, self.binary("icmp ne", rest, 0))
            result = self.binary("add", result, self.convert("sext", below, a.type))
        if traps:  # a times 0 or -1 is the quotient in both cases
            result = self.select(
                traps, zero if op.startswith("rem") else self.binary("mul", a, b), result
            )
        return result

    def _library(self, function: str, operands: list[Value], type: Type) -> Value:
        """A function of the C math library, lane by lane."""
        scalar, name = Type(type.element), function + "f" * (type.element == "float")
        if not type.lanes:
            return self.call(scalar, name, *operands)
        result = Value(type, "poison")
        for lane in range(type.lanes):
            parts = [self.let(scalar, f"extractelement {x}, i32 {lane}") for x in operands]
            result = self.let(
                type, f"insertelement {result}, {self.call(scalar, name, *parts)}, i32 {lane}"
            )
        return result
