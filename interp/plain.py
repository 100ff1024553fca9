"""Puts the ops' definitions on a plain xDSL `Interpreter`, which runs them in its own loop."""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import MemRefType, ShapedType, TensorType
from xdsl.interpreter import (
    Interpreter,
    InterpreterFunctions,
    PythonValues,
    ReturnedValues,
    Successor,
    impl,
    impl_callable,
    impl_terminator,
    register_impls,
)
from xdsl.ir import BlockArgument, Operation
from xdsl.traits import IsTerminator

from lowerline.dialects import ll, signature
from lowerline.dialects.context import new_context
from lowerline.dialects.source import SourceOp
from lowerline.interp import buffers
from lowerline.interp.registry import DIALECTS, Run, defined, definition_of, state_of
from lowerline.support import dtypes, plugins
from lowerline.support.errors import Error, InputError, RunError
from lowerline.support.locations import blame
from lowerline.support.objects import Objects
from lowerline.support.stack import recursive
from lowerline.support.types import dtype_of, shape_of

_CALLS = ("func.call", "func.call_indirect", "ll.launch")


def register_implementations(interpreter: Interpreter, /, override: bool = False) -> None:
    """Let it run our ops and upstream's on numpy arrays. `override` is as in xDSL."""
    in_module = {*map(type, interpreter.module.walk())}  # source ops, or those of another context
    ours = _functions(_known_ops() | in_module)()
    interpreter.register_implementations(ours, override=override)
    for functions in (*plugins.added("functions"), ours):  # plug-ins only add, as in a session
        interpreter.register_implementations(functions, override=True)


class _Definitions(InterpreterFunctions):
    def __init__(self) -> None:
        self.prepared: dict[Operation, Run] = {}

    @np.errstate(all="ignore")
    def run(self, interpreter: Interpreter, op: Operation, args: PythonValues) -> Sequence[Any]:
        try:
            if (run := self.prepared.get(op)) is None:
                run = self.prepared[op] = _prepare(op)
            return run(interpreter, args)
        except Error as error:
            error.names_op |= isinstance(op, ll.CheckOp | ll.HostOp | SourceOp)
            blame(op, error)
            raise
        except (ArithmeticError, IndexError, ValueError) as error:
            if op.regions or op.name in _CALLS:  # it may be a listener's
                raise
            raise blame(op, RunError(str(error))) from error

    def run_op(self, interpreter: Interpreter, op: Operation, args: PythonValues) -> PythonValues:
        return tuple(self.run(interpreter, op, args))

    def run_terminator(self, interpreter: Interpreter, op: Operation, args: PythonValues) -> Any:
        end = self.run(interpreter, op, args)
        return end if isinstance(end, Successor) else ReturnedValues(tuple(end)), ()

    @impl_callable(func.FuncOp)
    def call(self, interpreter: Interpreter, op: func.FuncOp, args: PythonValues) -> PythonValues:
        self.prepared.clear()  # the IR may have changed since the last call
        return _call(interpreter, op, args)


def _prepare(op: Operation) -> Run:
    return recursive(defined(op)) if op.regions or op.name in _CALLS else defined(op)


@cache
def _known_ops() -> frozenset[type[Operation]]:
    dialects = map(new_context().get_dialect, DIALECTS)
    return frozenset(op for dialect in dialects for op in dialect.operations)


@lru_cache(16)
def _functions(op_classes: frozenset[type[Operation]]) -> type[_Definitions]:
    methods = {
        str(position): impl_terminator(op)(_Definitions.run_terminator)
        if op.has_trait(IsTerminator)
        else impl(op)(_Definitions.run_op)
        for position, op in enumerate(filter(definition_of, op_classes))
    }
    return register_impls(type("NumpyFunctions", (_Definitions,), methods))


def _call(interpreter: Interpreter, function: func.FuncOp, args: PythonValues) -> PythonValues:
    """A call from Python, whose values are checked and converted."""
    name, objects = function.sym_name.data, state_of(interpreter).objects
    if not function.body.blocks:
        return interpreter.call_external(name, function, args)
    if len(args) != len(function.args):
        raise InputError(f"@{name} takes {len(function.args)} arguments, not {len(args)}")
    values = tuple(_argument(x, parameter, objects) for x, parameter in zip(args, function.args))
    results = interpreter.run_ssacfg_region(function.body, values, name)
    for given, value, parameter in zip(args, values, function.args):
        if isinstance(parameter.type, MemRefType) and _was_copied(given):
            given[...] = value.view(given.dtype)
    types = zip(results, function.function_type.outputs)
    # A tensor may be a view of an input or of a weight.
    results = [np.array(x, order="C") if isinstance(y, TensorType) else x for x, y in types]
    ports = signature.outputs_of(function) if signature.OUTPUTS in function.attributes else []
    for k, port in enumerate(() if any(port.containers for port in ports) else ports):
        if port.dtype is not None and results[k].dtype == dtypes.storage(port.dtype):
            results[k] = objects.from_storage(results[k], port.dtype)
    return tuple(results)


def _was_copied(x: Any) -> bool:
    is_numbers = isinstance(x, np.ndarray) and x.dtype.kind not in "UO"
    return is_numbers and x.flags.writeable and not x.flags.c_contiguous


def _argument(given: Any, parameter: BlockArgument, objects: Objects) -> Any:
    type = parameter.type
    if type.name.startswith("ll."):  # a sequence or the like, for source ops
        return given
    dtype, is_unranked = dtype_of(type), type.name.startswith("unranked")
    try:
        x = np.asarray(given, None if hasattr(given, "dtype") else dtype, order="C")
    except (OverflowError, TypeError, ValueError) as error:
        raise InputError(f"argument {parameter.index} is not a {type}: {error}") from None
    if x.dtype.kind in "UO":
        x = objects.to_storage(x.astype(object)) if dtype == dtypes.I64 else x.astype(object)
    shape = shape_of(type) if isinstance(type, ShapedType) else ()
    is_unsigned = x.dtype.name == f"u{dtype.name}"
    if not (x.dtype == dtype or is_unsigned) or not (is_unranked or buffers.fits(x.shape, shape)):
        problem = f"it has {x.dtype} elements, and the shape {x.shape}"
        raise InputError(f"argument {parameter.index} is not a {type}: {problem}")
    x = x.view(dtype) if is_unsigned else x
    if isinstance(type, MemRefType) and x.size:  # so that `allocation` finds no more than this
        return np.frombuffer(x.reshape(-1).view(np.uint8).data, dtype).reshape(x.shape)
    return x if is_unranked else buffers.as_value(x, type)
