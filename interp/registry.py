"""Registers what runs each op, for xDSL's interpreter and for our plans alike."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from xdsl.interpreter import PythonValues, ReturnedValues, impl, impl_terminator
from xdsl.ir import Operation
from xdsl.traits import IsTerminator

from lowerline.interp.machine import Machine
from lowerline.interp.program import Run

_Function = Callable[[Machine, Any, Sequence[Any]], Sequence[Any]]
_Prepare = TypeVar("_Prepare", bound=Callable[[Any], Run])
IMPLEMENTATIONS: dict[str, Any] = {}


def prepares(*op_classes: type[Operation]) -> Callable[[_Prepare], _Prepare]:
    """Register a function that reads an op once, and gives what runs it."""

    def register(prepare: _Prepare) -> _Prepare:
        def run(_: object, machine: Any, op: Operation, args: PythonValues) -> Any:
            return tuple(prepare(op)(machine, args))

        def leave(_: object, machine: Any, op: Operation, args: PythonValues) -> Any:
            return ReturnedValues(run(_, machine, op, args)), ()

        for op_class in op_classes:
            ends = op_class.has_trait(IsTerminator)
            made: Any = impl_terminator(op_class)(leave) if ends else impl(op_class)(run)
            made.prepare = prepare
            IMPLEMENTATIONS[op_class.name] = made
        return prepare

    return register


def runs(*op_classes: type[Operation]) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        prepares(*op_classes)(lambda op: lambda m, args: function(m, op, args))
        return function

    return register
