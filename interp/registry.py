"""Registers the implementation of each op, both for xDSL's interpreter and for `Plans`."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from xdsl.interpreter import PythonValues, ReturnedValues, impl, impl_terminator
from xdsl.ir import Operation
from xdsl.traits import IsTerminator

from lowerline.interp.machine import Machine
from lowerline.interp.plans import Run

_Function = Callable[[Machine, Any, Sequence[Any]], Sequence[Any]]
_Prepare = TypeVar("_Prepare", bound=Callable[[Any], Run])
IMPLEMENTATIONS: dict[str, Any] = {}


def prepares(*op_classes: type[Operation]) -> Callable[[_Prepare], _Prepare]:
    """Register a function that inspects an op once, and returns a closure that runs it."""

    def register(prepare: _Prepare) -> _Prepare:
        def run(_: object, machine: Any, op: Operation, args: PythonValues) -> Any:
            return tuple(prepare(op)(machine, args))

        def terminate(_: object, machine: Any, op: Operation, args: PythonValues) -> Any:
            return ReturnedValues(run(_, machine, op, args)), ()

        for op_class in op_classes:
            is_terminator = op_class.has_trait(IsTerminator)
            method: Any = (
                impl_terminator(op_class)(terminate) if is_terminator else impl(op_class)(run)
            )
            method.prepare = prepare
            IMPLEMENTATIONS[op_class.name] = method
        return prepare

    return register


def implements(*op_classes: type[Operation]) -> Callable[[_Function], _Function]:
    """Register a function that runs an op, and needs no preparation."""

    def register(function: _Function) -> _Function:
        prepares(*op_classes)(lambda op: lambda m, args: function(m, op, args))
        return function

    return register
