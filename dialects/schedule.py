"""`#ll.schedule`: every decision on how a kernel becomes vector code. See docs/schedules.md."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any

from xdsl.ir import Data, Operation
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.str_enum import StrEnum

from lowerline.support.errors import ModelError

SCHEDULE = "schedule"
"""On an op of a kernel; on the kernel's function too, if its ops run as a group."""
KERNEL = "ll.kernel"
"""On a function of loop nests. No buffer that it writes overlaps another of its arguments."""
CONSTANT, RANGE = "ll.constant", "ll.range"
"""On an argument of a kernel: that every call passes a constant; the bounds of an integer."""


class Strategy(StrEnum):
    SCALAR = "scalar"
    PARALLEL = "parallel"
    REDUCTION = "reduction"
    TRANSPOSE = "transpose"
    WALK = "walk"
    CONTRACTION = "contraction"
    WINOGRAD = "winograd"
    ATTENTION = "attention"
    GROUP = "group"
    BUILTIN = "builtin"


class Dot(StrEnum):
    """The types in which a dot product takes the data and the weights, as `ll.dot` writes them."""

    UNSIGNED_SIGNED = "us"
    SIGNED_UNSIGNED = "su"
    SIGNED = "ss"
    UNSIGNED = "uu"
    HALVES = "hh"


@dataclass(frozen=True)
class Schedule:
    strategy: Strategy
    lanes: int = 0
    tile: tuple[int, ...] = ()
    tails: tuple[int, ...] = ()
    unroll: int = 1
    interleave: int = 0
    settle: int = 0
    task: int = 0
    pack: bool = False
    widen: bool = False
    stage: bool = False
    dot: Dot | None = None
    paired: int = 0
    prefetch: bool = False
    stream_bytes: int = 0
    read_ahead: int = 0
    microkernel: str = ""
    outputs: tuple[int, ...] = ()
    round: bool = False
    rows: int = 0
    block: int = 0
    block_bytes: int = 0
    min_tasks: int = 0
    keys: int = 0
    skip: int = 0
    decode: int = 0
    decode_tile: tuple[int, ...] = ()
    product: Schedule | None = None
    direct: Schedule | None = None

    def settings(self) -> dict[str, Any]:
        """The fields that differ from their defaults."""
        values = ((field, getattr(self, field.name)) for field in fields(self)[1:])
        return {field.name: value for field, value in values if value != field.default}

    def __str__(self) -> str:
        words = [
            name if value is True else f"{name} = {list(value) if type(value) is tuple else value}"
            for name, value in self.settings().items()
        ]
        return f"<{', '.join([self.strategy, *words])}>"


_BLOCKING = "rows block block_bytes min_tasks"
SETTINGS = {
    Strategy.SCALAR: "lanes task",
    Strategy.PARALLEL: "lanes tile unroll task pack widen",
    Strategy.REDUCTION: "lanes unroll task pack widen",
    Strategy.TRANSPOSE: "lanes task pack",
    Strategy.WALK: "lanes tile settle block",
    Strategy.CONTRACTION: (
        "lanes tile tails unroll interleave pack widen stage dot paired prefetch stream_bytes "
        "read_ahead microkernel"
    ),
    Strategy.WINOGRAD: f"lanes outputs round {_BLOCKING} product direct",
    Strategy.ATTENTION: (
        "lanes tile interleave pack block min_tasks keys skip decode decode_tile prefetch"
    ),
    Strategy.GROUP: _BLOCKING,
    Strategy.BUILTIN: "lanes",
}
"""Which fields each strategy reads."""


@irdl_attr_definition
class ScheduleAttr(Data[Schedule]):
    """`#ll.schedule<contraction, lanes = 8, tile = [6, 16], pack>`"""

    name = "ll.schedule"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Schedule:
        return _parse(parser)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(str(self.data))


def _parse(parser: AttrParser, is_nested: bool = False) -> Schedule:
    with parser.in_angle_brackets():
        strategy, settings = parser.parse_str_enum(Strategy), {}
        known = [] if is_nested and strategy in _COMPOUND else SETTINGS[strategy].split()
        while parser.parse_optional_punctuation(","):
            start, name = parser.pos, parser.parse_identifier()
            if name not in known or name in settings:
                problem = "twice" if name in settings else f"here, only {', '.join(known)}"
                parser.raise_error(f"a {strategy} schedule cannot have {name} {problem}", start)
            settings[name] = _parse_setting(parser, name)
    return Schedule(strategy, **settings)


_COMPOUND = Strategy.WINOGRAD, Strategy.ATTENTION, Strategy.GROUP


def _parse_setting(parser: AttrParser, name: str) -> object:
    def number() -> int:
        return parser.parse_integer(allow_boolean=False, allow_negative=False)

    if name in ("pack", "widen", "stage", "prefetch", "round"):
        return not parser.parse_optional_punctuation("=") or parser.parse_boolean()
    parser.parse_punctuation("=")
    if name in ("tile", "tails", "outputs", "decode_tile"):
        return tuple(parser.parse_comma_separated_list(parser.Delimiter.SQUARE, number))
    if name in ("product", "direct"):
        return _parse(parser, is_nested=True)
    if name == "microkernel":
        return parser.parse_identifier()
    return parser.parse_str_enum(Dot) if name == "dot" else number()


def schedule_of(op: Operation) -> Schedule | None:
    attribute = op.attributes.get(SCHEDULE)
    if attribute is not None and not isinstance(attribute, ScheduleAttr):
        raise ModelError(f"the schedule of a {op.name} must be an #ll.schedule")
    return None if attribute is None else attribute.data
