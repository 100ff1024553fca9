"""The tables of implementations: each op's definition, and the accelerations of some."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, TypeVar

import numpy as np
from xdsl.interpreter import Interpreter, InterpreterFunctions
from xdsl.ir import Operation, SSAValue

from lowerline.dialects.source import SourceOp
from lowerline.support.errors import RunError
from lowerline.support.objects import Objects
from lowerline.support.ports import Port

Run = Callable[[Any, Sequence[Any]], Sequence[Any]]
"""From an interpreter and an op's operands to its results, or to where a terminator leads."""
Prepare = Callable[[Any], Run]
"""Inspects an op once, for all its runs."""
_Function = Callable[[Any, Any, Sequence[Any]], Sequence[Any]]
_Prepare = TypeVar("_Prepare", bound=Prepare)

DIALECTS = {
    **{x: [x] for x in "affine arith cf complex func index scf tm_tensor vector".split()},
    **dict.fromkeys(("math", "ub", "builtin"), ["arith"]),
    **dict.fromkeys(("memref", "bufferization", "ml_program"), ["tensor", "memref", "atomics"]),
    "linalg": ["linalg", "named"],
    "tensor": ["tensor", "named"],
    "ll": ["ll", "arith", "fused", "vector"],
}
"""The files of `ops/` for each dialect. They are imported in turn, until one defines the op."""


class Implementations(dict[str, Prepare]):
    """By the op's name. `linalg.*` stands for the other ops of that dialect."""

    def prepares(self, *names: str) -> Callable[[_Prepare], _Prepare]:
        def register(prepare: _Prepare) -> _Prepare:
            self.update(dict.fromkeys(names, prepare))
            return prepare

        return register

    def implements(self, *names: str) -> Callable[[_Function], _Function]:
        """Register a function of the interpreter, the op and its operands."""

        def register(function: _Function) -> _Function:
            self.prepares(*names)(lambda op: lambda m, args: function(m, op, args))
            return function

        return register


DEFINITIONS, ACCELERATIONS = Implementations(), Implementations()
prepares, implements = DEFINITIONS.prepares, DEFINITIONS.implements


def definition_of(op_class: type[Operation]) -> Prepare | None:
    if issubclass(op_class, SourceOp):  # its definition is its rule, which takes the compiler
        return import_module("lowerline.source_ops").prepare
    name, dialect = op_class.name, op_class.dialect_name()
    for file in DIALECTS.get(dialect, ()):
        import_module(f"lowerline.interp.ops.{file}")
        if name in DEFINITIONS:
            return DEFINITIONS[name]
    return DEFINITIONS.get(f"{dialect}.*")


def defined(op: Operation) -> Run:
    if (prepare := definition_of(type(op))) is None:
        raise RunError(f"the interpreter cannot run {op.name}")
    return prepare(op)


class State:
    """What an interpreter holds beside the SSA values."""

    def __init__(self) -> None:
        self.objects = Objects()
        self.loop_indices: Sequence[Any] = ()
        """Those of the innermost structured op that is running."""
        self.globals: dict[Operation, np.ndarray] = {}
        self.ports: dict[SSAValue, Port] = {}
        """The types of the results of source ops, which an empty sequence does not tell."""


def state_of(interpreter: Interpreter) -> State:
    return interpreter.get_data(InterpreterFunctions, "lowerline", State)
