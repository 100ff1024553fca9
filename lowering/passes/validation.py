"""Validates a module from outside, and tells whether it can be trusted.

Rules check their operands, so the code that they build from source ops is safe. A module that
already holds lowered ops is *untrusted*: it runs with bounds checks, and if a pass or a backend
fails on it, that is reported as malformed IR rather than as an internal error. It is also
normalized first, since it may have any of upstream MLIR's ops.
"""

from collections.abc import Generator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from operator import eq

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import MemRefType, ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from lowerline.dialects import ll, signature, verifier
from lowerline.dialects.source import SourceOp
from lowerline.lowering.builder.flattening import parts_of
from lowerline.lowering.passes.bufferize import bufferize
from lowerline.lowering.rewriting.rebuilder import is_core
from lowerline.support.dtypes import raw
from lowerline.support.errors import Error, ModelError
from lowerline.support.locations import at_line
from lowerline.support.ports import Port, format_shape

_TRUSTED = SourceOp | ll.ConstantOp | ll.NoneOp | ll.YieldOp | func.ReturnOp | func.FuncOp


def is_untrusted(module: ModuleOp) -> bool:
    """Whether it holds anything but the ops that importers make."""
    classes = set(map(type, module.body.walk()))
    functions = (op for op in module.ops if isinstance(op, func.FuncOp))
    is_source = all(issubclass(x, _TRUSTED) for x in classes)
    return not is_source or any(map(_is_lowered, functions))


def has_foreign_ops(module: ModuleOp) -> bool:
    """Whether it has ops that only `normalize` reads, as after one of xDSL's passes."""
    if signature.TARGET in module.attributes:
        return any(len(x.blocks) > 1 for op in module.walk() for x in op.regions)
    classes = {type(op) for x in signature.public_functions(module) for op in x.walk()}
    return not all(issubclass(x, SourceOp) or is_core(x) for x in classes)


def _is_lowered(function: func.FuncOp) -> bool:
    types = (*function.function_type.inputs, *function.function_type.outputs)
    module = function.parent_op()
    return (
        signature.LOWERED in function.attributes
        or any(isinstance(type, MemRefType) for type in types)
        or (module is not None and signature.TARGET in module.attributes)
    )


@contextmanager
def reporting_malformed_ir(is_untrusted: bool = True) -> Generator[None]:
    """Passes and backends assume valid IR, so they crash on whatever the verifiers have missed."""
    try:
        yield
    except (Error, MemoryError, OSError, RecursionError):
        raise
    except Exception as error:
        if not is_untrusted:
            raise
        raise ModelError(f"the IR is malformed ({error!r})") from error


def validate(module: ModuleOp) -> None:
    """Refuse what cannot be lowered or run. The module has passed xDSL's `verify`."""
    with reporting_malformed_ir():
        is_scheduled = signature.TARGET in module.attributes
        verifier.verify(module, is_core=is_scheduled and not has_foreign_ops(module))
        signature.verify(module)
        for function in signature.public_functions(module):
            with at_line(function):
                _check_signature(function)


def _check_signature(function: func.FuncOp) -> None:
    inputs, outputs = signature.inputs_of(function), signature.outputs_of(function)
    sides = (
        (signature.INPUTS, inputs, function.args),
        (signature.OUTPUTS, outputs, signature.returned(function)),
    )
    for key, ports, values in sides:
        _check_ports(key, ports, values, _is_lowered(function))
    _check_state(function, inputs, outputs)


def _check_state(function: func.FuncOp, inputs: Sequence[Port], outputs: Sequence[Port]) -> None:
    """An input that is updated has the type of its output. A run checks the variables' types."""
    updates, count = signature.updates_of(function), len(signature.variables_of(function))
    for ports in (inputs, outputs) if count else ():
        names, others = [x.name for x in ports[-count:]], {x.name for x in ports[:-count]}
        is_paired = names == [x.name for x in inputs[-count:] if not x.containers]
        if not is_paired or len(set(names) - others) != count:
            raise ModelError(f"{signature.VARIABLES} does not fit the signature")
    wanted = [x for name in updates for x in inputs if x.name == name and not x.containers]
    given = outputs[: len(outputs) - count][-len(updates) :]
    types = [[(x.dtype, x.shape) for x in ports] for ports in (wanted, given)]
    if updates and not (len(wanted) == len(updates) and eq(*types) and _is_lowered(function)):
        raise ModelError(f"{signature.UPDATES} does not fit the signature")


def _check_ports(
    key: str, ports: Sequence[Port], values: Sequence[SSAValue], is_lowered: bool
) -> None:
    """Feeds are checked against the ports, and code relies on the types of its arguments."""
    parts = [part for port in ports for part in parts_of(port)] if is_lowered else ports
    if len(parts) != len(values):
        raise ModelError(f"{key} describes {len(parts)} values, but the function has {len(values)}")
    for part, value in zip(parts, values) if is_lowered else ():
        actual = signature.port_of(part.name, value.type)
        if not _matches_type(
            part, actual.parts if actual.is_complex else actual, key == signature.INPUTS
        ):
            shape = "any shape" if part.shape is None else format_shape(part.shape)
            raise ModelError(
                f'{key} says that "{part.name}" is a {part.type} of {shape}, '
                f"but the function has a {value.type}"
            )


def _matches_type(part: Port, actual: Port, is_input: bool) -> bool:
    if part.dtype is None or part.shape is None or actual.dtype is None or actual.shape is None:
        return False
    sizes = zip(actual.shape, part.shape) if is_input else ()
    return (
        (raw(part.dtype), len(part.shape), ())
        == (raw(actual.dtype), len(actual.shape), actual.containers)
    ) and all(size in (None, promised) for size, promised in sizes)


@dataclass(frozen=True)
class Normalize(ModulePass):
    """Rewrite upstream MLIR in the few ops that the other passes and the backends take.

        %y = linalg.matmul ins(%a, %b) outs(%c)   ->   %y = linalg.generic ins(%a, %b) outs(%c)
        %y = math.rsqrt %x : f32                  ->   %r = math.sqrt %x;  %y = arith.divf %one, %r

    It runs first on all IR that is more than a source model. docs/mlir.md lists what it accepts.
    """

    name = "normalize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        # A model from an importer never needs these.
        from lowerline.lowering.upstream.branches import structure
        from lowerline.lowering.upstream.expansion import expand_products
        from lowerline.lowering.upstream.normalize import normalize
        from lowerline.lowering.upstream.vector_stage import restore

        if had_branches := structure(op):
            verifier.verify(op, is_core=False)
        if signature.EXPORTED_FOR in op.attributes:
            restore(op)
        elif signature.TARGET not in op.attributes:
            for function in normalize(op):
                bufferize(function, reuse=False)
        elif not had_branches:
            return
        op.verify()
        verifier.verify(op, is_core=True)
        for function in signature.public_functions(op):
            expand_products(function)
