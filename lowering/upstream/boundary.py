"""Makes a function one that backends can call: it takes and gives arrays, and writes to none.

What it would write to an argument or a global, it writes to a copy, and returns that too.
"""

from typing import Any

from xdsl.dialects import func, linalg, memref, tensor
from xdsl.dialects.builtin import ArrayAttr, MemRefType
from xdsl.ir import Operation, SSAValue, Use

from lowerline.dialects import ll, signature
from lowerline.dialects.aliases import base
from lowerline.dialects.fused import FusedOp
from lowerline.lowering.upstream import constants, site
from lowerline.lowering.upstream.site import Site, element_of
from lowerline.support.arrays import ArrayData
from lowerline.support.attributes import to_attribute
from lowerline.support.errors import ModelError
from lowerline.support.locations import at_op
from lowerline.support.types import memref_type, shape_of, tensor_type


class Boundary:
    """Remembers the names and the exact types of the ports, while the signature changes."""

    def __init__(self, function: func.FuncOp) -> None:
        self.function = function
        self.inputs, self.outputs = signature.inputs_of(function), signature.outputs_of(function)

    def _first(self) -> Site:
        return Site(next(iter(self.function.body.ops)))

    def _last(self) -> Operation:
        return list(self.function.body.ops)[-1]

    def box_scalars(self, on_memrefs: bool) -> None:
        """A scalar argument or result becomes an array of rank 0."""
        shaped = memref_type if on_memrefs else tensor_type
        b = self._first()
        for argument in (x for x in self.function.args if signature.is_scalar(x.type)):
            type, argument._type = argument.type, shaped(argument.type, ())
            element = b.result(memref.LoadOp if on_memrefs else tensor.ExtractOp, [argument], type)
            argument.replace_uses_with_if(element, lambda use: use.operation is not element.owner)
        b.finish(None)
        b = Site(self._last())
        for k, value in enumerate(b.anchor.operands):
            if signature.is_scalar(value.type):
                b.anchor.operands[k] = b.fill(value, b.allocate(shaped(value.type, ()), ()))
        b.finish(None)

    def return_written_arguments(self) -> None:
        if any(port.containers for port in self.inputs):
            return  # those cannot be updated, so the bounds checks refuse a write
        written = [(x, port) for x, port in zip(self.function.args, self.inputs) if _is_written(x)]
        for argument, port in written:
            self._return_copy(argument)
            self.outputs.append(port)
        if written:
            self.function.attributes[signature.UPDATES] = to_attribute([x.name for _, x in written])

    def pass_globals(self) -> None:
        """One that is never written to is a constant. Another is also an argument and a result."""
        users: dict[Any, list[Operation]] = {}
        for op in (x for x in self.function.walk() if isinstance(x, memref.GetGlobalOp)):
            with at_op(op):
                users.setdefault(constants.global_of(op, op.name_), []).append(op)
        initial = []
        for found, ops in users.items():
            with at_op(found):
                type, is_memref = ops[0].result_types[0], isinstance(found, memref.GlobalOp)
                array = constants.array_of(found.initial_value if is_memref else found.value, type)
                if not any(_is_written(op.results[0]) for op in ops):
                    value = constants.constant(b := self._first(), array, type)
                    b.finish(None)
                elif not constants.is_mutable_global(found):
                    raise ModelError("it is constant, but the function writes to it")
                else:
                    value = self.function.body.block.insert_arg(type, len(self.function.args))
                    initial.append(ArrayData(array))
            for op in ops:
                site.replace(op, [value])
            if value in self.function.args:
                self._return_copy(value)
                self.inputs.append(port := signature.port_of(f"@{found.sym_name.data}", type))
                self.outputs.append(port)
        if initial:
            self.function.attributes[signature.VARIABLES] = ArrayAttr(initial)

    def _return_copy(self, argument: SSAValue) -> None:
        b, uses = self._first(), list(argument.uses)
        type = memref_type(element_of(argument), shape_of(argument.type))
        copy = b.allocate(type, b.shape_of(argument))
        b.create(memref.CopyOp, [argument, copy])
        copy.name_hint = argument.name_hint
        b.finish(None)
        for use in uses:
            use.operation.operands[use.index] = copy
        self._last().operands = [*self._last().operands, copy]

    def record(self, always: bool) -> None:
        """As attributes, if the new signature does not tell the same."""
        function = self.function
        function.update_function_type()
        if always or signature.inputs_of(function) != self.inputs:
            signature.set_ports(function, signature.INPUTS, self.inputs)
        if always or signature.outputs_of(function) != self.outputs:
            signature.set_ports(function, signature.OUTPUTS, self.outputs)


def write_back(function: func.FuncOp) -> None:
    """The inverse of `return_written_arguments`: it copies to them, and returns only the rest."""
    if not (names := signature.updates_of(function)):
        return
    arguments = dict(zip((x.name for x in signature.inputs_of(function)), function.args))
    b, outputs = Site(list(function.body.ops)[-1]), signature.outputs_of(function)
    results, end = list(b.anchor.operands), len(signature.fetched_outputs(function))
    copies = results[updated := slice(end - len(names), end)]
    del results[updated], outputs[updated]
    for name, copy in zip(names, copies):
        b.create(memref.CopyOp, [copy, arguments[name]])
        if all(base(x) is not base(copy) for x in results):
            b.create(memref.DeallocOp, [copy])
    b.finish(None)
    b.anchor.operands = results
    signature.set_ports(function, signature.OUTPUTS, outputs)
    function.update_function_type()


def _writes(use: Use) -> bool:
    match op := use.operation:
        case memref.StoreOp() | memref.CopyOp():
            return use.index == 1
        case linalg.ops.GenericOp() | linalg.ops.FillOp():
            return use.index >= len(op.inputs)
        case _:
            return isinstance(op, ll.StructuredOp | FusedOp) and use.index == len(op.operands) - 1


def _is_written(buffer: SSAValue) -> bool:
    """Directly, through a view, or through any memref of a loop or a branch that it enters."""
    pending, seen = [buffer], set[SSAValue]()
    while pending:
        if isinstance((value := pending.pop()).type, MemRefType) and value not in seen:
            seen.add(value)
            for use in value.uses:
                if _writes(use):
                    return True
                op: Any = use.operation
                op = op.parent_op() if op.name in ("scf.yield", "scf.condition") else op
                pending += op.results
                pending += (x for each in op.regions for block in each.blocks for x in block.args)
    return False
