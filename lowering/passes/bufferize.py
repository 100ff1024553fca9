"""Tensors to memrefs.

A block owns the buffers that it allocates or receives from a loop or branch. It frees each after
its last use, overwrites it if that use is a write, and hands it over if that use is a yield.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects import arith, func, linalg, memref, scf, tensor
from xdsl.dialects.builtin import (
    FunctionType,
    IntegerAttr,
    ModuleOp,
    TensorType,
)
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
from xdsl.utils.type import get_element_type_or_self

from lowerline.dialects import ll
from lowerline.dialects.fused import FusedOp
from lowerline.dialects.nests import overwrites
from lowerline.dialects.signature import in_place_results, public_functions, returned
from lowerline.lowering.builder.emitter import segments
from lowerline.lowering.rewriting.dead_code import remove_dead_code
from lowerline.support.arrays import ArrayData, to_array
from lowerline.support.errors import ModelError
from lowerline.support.stack import recursive
from lowerline.support.types import INDEX, memref_type, shape_of, window_type


def _buffer_type(type: Attribute) -> Attribute:
    return memref_type(type.element_type, shape_of(type)) if isinstance(type, TensorType) else type


def _is_tensor(value: SSAValue) -> bool:
    return type(value.type) is TensorType


def _root(value: SSAValue) -> SSAValue:
    """The tensor whose memory this one shares."""
    while isinstance(value.owner, tensor.ReshapeOp | tensor.CastOp):
        value = value.owner.operands[0]
    return value


def _writes_in_place(op: Operation) -> Operation | None:
    """The generic whose only use is this insertion, so that it can write straight to its place."""
    if isinstance(op, tensor.InsertSliceOp) and op.source.get_unique_use():
        source = op.source.owner
        if isinstance(source, linalg.ops.GenericOp | FusedOp) and source.parent is op.parent:
            if len(source.results) == 1 and not _keeps_outputs(source):
                return None if any(type(x) is memref.LoadOp for x in source.walk()) else source
    return None


class _BlockBufferizer:
    def __init__(
        self,
        block: Block,
        buffers: dict[SSAValue, SSAValue],
        reuse: bool,
        in_place: Collection[tuple[Operation, SSAValue]] = (),
    ) -> None:
        self.block, self.buffers, self.reuse = block, buffers, reuse
        self.in_place, self.lent = in_place, {value for _, value in in_place}
        """The uses that write to an argument or return it, and the tensors that lie in one."""
        self.owned: dict[SSAValue, None] = {}
        """Root tensors."""
        self.freed: dict[object, memref.DeallocOp] = {}
        self.sunk = {op: source for op in block.ops if (source := _writes_in_place(op))}
        skipped = set(self.sunk.values())
        self.reads = {op: self._reads(op) for op in block.ops if op not in skipped}
        self.last = {root: op for op, roots in self.reads.items() for root in roots}
        self.op = next(iter(self.reads))

    def _reads(self, op: Operation) -> list[SSAValue]:
        ops = [*op.walk(), *(self.sunk[op].walk() if op in self.sunk else ())]
        return [_root(x) for inner in ops for x in inner.operands if _is_tensor(x)]

    @recursive
    def run(self, received: Iterable[SSAValue]) -> None:
        self._receive(self.block.args)
        self.owned = dict.fromkeys(received)
        self._free(list(self.owned), None)
        obsolete = [*self.sunk.values()]
        for op, reads in self.reads.items():
            self.op, results = op, [x for x in op.results if _is_tensor(x)]
            if (reads or results or op.regions) and self._convert(op):
                obsolete.append(op)
            if (following := op.next_op) is not None:
                self.op = following
                self._free(reads, op)
                self._free(results, None)
        for op in obsolete:
            self.block.detach_op(op)
            op.drop_all_references()

    def _receive(self, values: Iterable[SSAValue]) -> None:
        """Let values of ops and blocks that stay be buffers, once their tensor uses are known."""
        for value in filter(_is_tensor, values):
            self.buffers[value] = value

    def _add(
        self,
        op_class: type[Operation],
        operands: Sequence[SSAValue] = (),
        types: Sequence[Attribute] = (),
        properties: Mapping[str, Attribute] | None = None,
    ) -> Operation:
        op = op_class.create(
            operands=operands,
            result_types=types,
            properties=properties or {},
            location=self.op.location,
        )
        self.block.insert_op_before(op, self.op)
        return op

    def _index(self, number: int) -> SSAValue:
        value = {"value": IntegerAttr(number, INDEX)}
        return self._add(arith.ConstantOp, (), [INDEX], value).results[0]

    def _free(self, roots: Sequence[SSAValue], last_user: Operation | None) -> None:
        for root in roots:
            if root in self.owned and self.last.get(root) is last_user:
                del self.owned[root]
                buffer = self.buffers[root]
                dealloc = self._add(memref.DeallocOp, [buffer])
                if self.reuse and isinstance(buffer.owner, memref.AllocOp):
                    self.freed[buffer.type, *buffer.owner.operands] = dealloc  # type: ignore

    def _alloc(self, type: Attribute, sizes: Sequence[SSAValue]) -> SSAValue:
        type = _buffer_type(type)
        if (dealloc := self.freed.pop((type, *sizes), None)) is not None:
            buffer = dealloc.memref
            self.block.erase_op(dealloc)
            return buffer
        return self._add(memref.AllocOp, sizes, [type], segments(len(sizes), 0)).results[0]

    def _read(self, value: SSAValue) -> SSAValue:
        if not _is_tensor(value):
            return value
        if value not in self.buffers:  # an empty tensor, of which only the shape matters
            buffer = self._writable(value)
            self.block.insert_op_after(memref.DeallocOp.get(buffer), self.op)
            return buffer
        return self.buffers[value]

    def _writable(self, value: SSAValue, keep: bool = True) -> SSAValue:
        """A buffer that is ours to change or hand over; with the tensor's contents, if `keep`."""
        if value not in self.buffers:
            assert isinstance(value.owner, tensor.EmptyOp)
            return self._alloc(value.type, value.owner.operands)
        root, buffer = _root(value), self.buffers[value]
        if (self.op, value) in self.in_place:
            return buffer
        ends_here = root in self.owned and self.last[root] is self.op
        if ends_here and (self.op.next_op is None or self.reads[self.op].count(root) == 1):
            del self.owned[root]
            return buffer
        axes = [axis for axis, size in enumerate(shape_of(value.type)) if size is None]
        sizes = [
            self._add(memref.DimOp, [buffer, self._index(k)], [INDEX]).results[0] for k in axes
        ]
        copy = self._alloc(value.type, sizes)
        if keep:
            self._add(memref.CopyOp, [buffer, copy])
        return copy

    def _own(self, values: Sequence[SSAValue], buffers: Sequence[SSAValue]) -> None:
        for value, buffer in zip(values, buffers):
            if _is_tensor(value):
                buffer.name_hint = value.name_hint or buffer.name_hint  # outputs come last
                self.buffers[value] = buffer
                if value not in self.lent:
                    self.owned[value] = None

    def _convert(self, op: Operation) -> bool:
        """Write the op on buffers. True if that leaves the op itself without a purpose."""
        types = [_buffer_type(type) for type in op.result_types]
        match op:
            case tensor.EmptyOp():
                if any(isinstance(use.operation, _ALIASES) for use in op.results[0].uses):
                    self._own(op.results, [self._alloc(types[0], op.operands)])
            case ll.ConstantOp() | arith.ConstantOp():
                value = {"value": ArrayData(to_array(op.value))}
                self.buffers[op.result] = self._add(ll.ConstantOp, (), types, value).results[0]
                self.buffers[op.result].name_hint = op.result.name_hint
            case tensor.CastOp():
                cast = self._add(memref.CastOp, [self._read(op.source)], types)
                self.buffers[op.results[0]] = cast.results[0]
            case tensor.ReshapeOp():
                operands = [self._read(op.source), self._index(0), *self._sizes(op)]
                self.buffers[op.result] = self._add(ll.ViewOp, operands, types).results[0]
            case tensor.DimOp() | tensor.ExtractOp():
                self.block.insert_op_before(new := self._on_buffer(op), op)
                op.results[0].replace_all_uses_with(new.results[0])
            case tensor.FromElementsOp():
                if any(not _is_shape_use(use.operation, use.index) for use in op.result.uses):
                    buffer = self._alloc(types[0], ())
                    for index, element in zip(np.ndindex(*op.result.type.get_shape()), op.operands):
                        self._add(memref.StoreOp, [element, buffer, *map(self._index, index)])
                    self._own(op.results, [buffer])
            case tensor.InsertSliceOp():
                self._insert(op)
            case linalg.ops.GenericOp() | linalg.ops.FillOp() | ll.StructuredOp() | FusedOp():
                first = len(op.operands) - len(op.results)
                inputs = [*map(self._read, op.operands[:first])]
                kept = _keeps_outputs(op)
                targets = [self._writable(value, kept) for value in op.operands[first:]]
                self._move(op, [*inputs, *targets])
                self._own(op.results, targets)
            case _:
                self._keep(op)
                return False
        return True

    def _on_buffer(self, op: tensor.DimOp | tensor.ExtractOp) -> Operation:
        op_class = memref.DimOp if isinstance(op, tensor.DimOp) else memref.LoadOp
        operands = [*map(self._read, op.operands)]
        return op_class.create(
            operands=operands, result_types=op.result_types, location=op.location
        )

    def _sizes(self, op: tensor.ReshapeOp) -> list[SSAValue]:
        shape, sizes = op.shape.owner, []
        for axis in (k for k, size in enumerate(shape_of(op.result.type)) if size is None):
            if isinstance(shape, ll.ConstantOp | arith.ConstantOp):  # a check has fixed the sizes
                size = self._index(int(to_array(shape.value)[axis]))
            elif isinstance(shape, tensor.FromElementsOp):
                size = shape.operands[axis]
            else:
                raise ModelError("the shape of a tensor.reshape must come from its elements")
            if size.type != INDEX:
                size = self._add(arith.IndexCastOp, [size], [INDEX]).results[0]
            sizes.append(size)
        return sizes

    def _move(self, op: Operation, operands: Sequence[SSAValue]) -> None:
        """The same op on buffers, with the same body."""
        new = self._add(type(op), operands, (), op.properties)
        new.location, new.attributes = op.location, op.attributes
        for region in op.regions:
            for inner in list(region.walk()):
                if isinstance(inner, tensor.DimOp | tensor.ExtractOp):
                    Rewriter.replace_op(inner, self._on_buffer(inner))
                elif any(map(_is_tensor, (*inner.operands, *inner.results))):
                    raise ModelError(f"{inner.name} on tensors cannot be bufferized in a generic")
            new.add_region(op.detach_region(region))

    def _insert(self, op: tensor.InsertSliceOp) -> None:
        target = self._writable(op.dest)
        type = window_type(get_element_type_or_self(op.source.type), shape_of(op.source.type))
        properties = op.properties | segments(1, len(op.offsets), len(op.sizes), len(op.strides))
        window = self._add(memref.SubviewOp, [target, *op.operands[2:]], [type], properties)
        if source := self.sunk.get(op):
            self._move(source, [*map(self._read, source.operands[:-1]), window.results[0]])
        else:
            self._add(memref.CopyOp, [self._read(op.source), window.results[0]])
        self._own(op.results, [target])

    def _keep(self, op: Operation) -> None:
        """Control flow and host calls stay; only their types change, once all blocks are done."""
        if isinstance(op, scf.YieldOp | func.ReturnOp | scf.WhileOp | scf.ForOp):
            op.operands = [self._writable(x) if _is_tensor(x) else x for x in op.operands]
        elif isinstance(op, ll.HostOp | scf.ConditionOp | scf.IfOp | scf.ParallelOp | scf.ReduceOp):
            op.operands = [*map(self._read, op.operands)]
        else:
            raise ModelError(f"{op.name} cannot be bufferized")
        if op.next_op is None:
            self._free(list(self.owned), op)
        given = []
        if isinstance(op, scf.IfOp):  # what dies here is each branch's to use up
            given = [
                x for x in dict.fromkeys(self.reads[op]) if x in self.owned and self.last[x] is op
            ]
            given = given if all(region.blocks for region in op.regions) else []
            for root in given:
                del self.owned[root]
        for region in op.regions:
            for block in region.blocks:
                is_test = isinstance(block.last_op, scf.ConditionOp)
                received = [] if is_test else [*filter(_is_tensor, block.args)]
                _BlockBufferizer(block, self.buffers, self.reuse).run([*given, *received])
        self._own(op.results, op.results)


_ALIASES = tensor.ReshapeOp | tensor.CastOp


def _is_shape_use(op: Operation, position: int) -> bool:
    return isinstance(op, tensor.ReshapeOp) and position == 1


def _keeps_outputs(op: Operation) -> bool:
    """Whether what its outputs hold before it has a part in its results."""
    if isinstance(op, linalg.ops.GenericOp):
        return not overwrites(op)
    return isinstance(op, ll.ScatterOp)


def _in_place_uses(function: func.FuncOp) -> set[tuple[Operation, SSAValue]]:
    """Those on the way from an argument to a result that `ll.in_place` lists."""
    uses, results = set(), returned(function)
    for position in in_place_results(function):
        chain = [(list(function.body.block.ops)[-1], value := results[position])]
        while isinstance(op := value.owner, tensor.InsertSliceOp | ll.ScatterOp | _ALIASES):
            target = (
                0 if isinstance(op, _ALIASES) else 1 if op.name == "tensor.insert_slice" else -1
            )
            chain.append((op, value := op.operands[target]))
        if op is function.body.block and results.count(results[position]) == 1:
            uses.update(chain)
    return uses


def bufferize(function: func.FuncOp, reuse: bool) -> None:
    block, buffers = function.body.block, {}
    _BlockBufferizer(block, buffers, reuse, _in_place_uses(function)).run([])
    for value in buffers.values():
        value._type = _buffer_type(value.type)
    remove_dead_code(block)
    results = list(block.ops)[-1].operand_types
    function.function_type = FunctionType.from_lists(block.arg_types, results)


@dataclass(frozen=True)
class Bufferize(ModulePass):
    """Turn tensors into memrefs that are freed after their last use, and updated in place.

        %y = linalg.generic ins(%x) outs(%empty)   ->   %y = memref.alloc()
                                                        linalg.generic ins(%x) outs(%y)
                                                        memref.dealloc %x

    With `reuse`, a freed buffer serves again in place of the next allocation of its size.
    """

    name = "bufferize"
    reuse: bool = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in public_functions(op):
            bufferize(function, self.reuse)
