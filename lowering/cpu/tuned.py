"""The file of schedules that `opt-tool --tune` writes: one MLIR dictionary.

{cpu = "avx2", kernels = [
  {name = "matmul_Nx32x64", digest = "9c1f6e02b7a4d355", ops = [
    #ll.schedule<contraction, lanes = 8, tile = [4, 24], pack>]}]}
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, StringAttr
from xdsl.ir import Attribute
from xdsl.parser import Parser
from xdsl.utils.exceptions import ParseError, VerifyException
from xdsl.utils.mlir_lexer import MLIRTokenKind

from lowerline.dialects.context import new_context
from lowerline.dialects.schedule import Schedule, ScheduleAttr
from lowerline.lowering.cpu.kernels.schedules import KernelSchedule
from lowerline.support.errors import InputError, shortened

_FILE = "the file of schedules"


@dataclass(frozen=True)
class TunedKernel:
    name: str
    """For people: a kernel is found by its digest."""
    digest: str
    schedule: KernelSchedule

    def __str__(self) -> str:
        group = self.schedule.group
        head = f'  {{name = {json.dumps(self.name)}, digest = "{self.digest}",'
        head += f"\n   group = #ll.schedule{group}," if group else ""
        ops = ",".join(f"\n    #ll.schedule{x}" for x in self.schedule.ops)
        return f"{head} ops = [{ops}]}}"


@dataclass(frozen=True)
class Tuned:
    family: str
    """Of the CPU on which they were measured."""
    kernels: Sequence[TunedKernel]

    def __str__(self) -> str:
        kernels = ",".join(f"\n{x}" for x in self.kernels)
        return f'{{cpu = "{self.family}", kernels = [{kernels}\n]}}\n'


class _PlainParser(Parser):
    def parse_optional_attribute(self) -> Attribute | None:
        """Other attributes, such as a dense one, may take any amount of memory."""
        text = self._current_token.text
        is_plain = text in ("{", "[", "#ll.schedule") or text.startswith('"')
        return super().parse_optional_attribute() if is_plain else None

    def parse_file(self) -> Attribute:
        whole = self.parse_attribute()
        self._parse_token(MLIRTokenKind.EOF, "expected the end of the file")
        return whole


@lru_cache(8)
def parse_tuned(text: str) -> Tuned:
    try:
        whole = _PlainParser(new_context(), text).parse_file()
    except ParseError as error:
        line = text.count("\n", 0, error.span.start) + 1
        raise InputError(f"{_FILE}, line {line}: {shortened(error.msg, 200)}") from error
    except (VerifyException, ValueError, RecursionError) as error:
        raise InputError(f"{_FILE} is no dictionary of schedules") from error
    family, kernels = _fields(whole, cpu=StringAttr, kernels=ArrayAttr)
    return Tuned(family, [*map(_kernel, kernels)])


def _kernel(entry: Attribute) -> TunedKernel:
    kinds = {"name": StringAttr, "digest": StringAttr, "ops": ArrayAttr, "group": ScheduleAttr}
    if isinstance(entry, DictionaryAttr) and "group" not in entry.data:
        del kinds["group"]
    name, digest, ops, *group = _fields(entry, **kinds)
    schedules: list[Schedule] = [x.data for x in ops if isinstance(x, ScheduleAttr)]
    if len(schedules) < len(ops):
        raise InputError(f'{_FILE}: each of the ops of "{shortened(name, 60)}" is an #ll.schedule')
    return TunedKernel(name, digest, KernelSchedule(tuple(schedules), *group))


def _fields(dictionary: Attribute, **kinds: type[Any]) -> list[Any]:
    given = dictionary.data if isinstance(dictionary, DictionaryAttr) else dict[str, Any]()
    if given.keys() != kinds.keys() or not all(isinstance(given[x], kinds[x]) for x in kinds):
        found = shortened(str(dictionary), 80)
        raise InputError(f"{_FILE}: expected a dictionary of {', '.join(kinds)}, not {found}")
    return [getattr(given[name], "data") for name in kinds]  # noqa: B009
