"""Rules that turn an op into a `linalg.generic`, whatever its elements are."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects import linalg, memref, tensor
from xdsl.dialects.builtin import ComplexType, MemRefType, TensorType
from xdsl.dialects.linalg.abstract_ops import LinalgStructuredOperation
from xdsl.ir import Operation, SSAValue

from lowerline.dialects.upstream.linalg import generalized
from lowerline.lowering.upstream.site import Rule, Rules, Site, element_of
from lowerline.support.types import memref_type, shape_of, tensor_type, with_dynamic

RULES = rule = Rules()
_ELEMENTWISE = ("arith", "math", "complex")


def find(op: Operation) -> Rule | None:
    if isinstance(op, linalg.ops.GenericOp):
        return None
    if isinstance(op, linalg.ops.FillOp) and op.inputs[0].type == element_of(op.outputs[0]):
        return None
    if isinstance(op, LinalgStructuredOperation):
        return lambda b, op: b.add(generalized(op)).results
    if op.operands and isinstance(op.operands[0].type, TensorType):
        if op.dialect_name() in _ELEMENTWISE:
            return _elementwise
    return RULES.get(op.name)


def _elementwise(b: Site, op: Operation) -> Sequence[Any]:
    shape, types = b.shape_of(op.operands[0]), [*map(element_of, op.results)]
    outputs = [b.allocate(type, shape) for type in op.result_types]

    def body(*elements: SSAValue) -> Sequence[SSAValue]:
        return b.create(type(op), elements[: len(op.operands)], types, op.properties).results

    return b.generic([*op.operands, *outputs], len(outputs), body)


def _blank(b: Site, type: Any, sizes: Sequence[SSAValue]) -> SSAValue:
    return b.allocate(type, with_dynamic(type, map(b.__getitem__, sizes)))


@rule("tensor.splat")
def _splat(b: Site, op: Operation) -> Sequence[Any]:
    value, *sizes = op.operands
    return [b.fill(value, _blank(b, op.result_types[0], sizes))]


@rule("tensor.generate")
def _generate(b: Site, op: Operation) -> Sequence[Any]:
    target = _blank(b, op.result_types[0], op.operands)
    return b.generate(target, lambda indices: b.inline(op.regions[0].block, indices)[0])


@rule("tensor.pad")
def _pad(b: Site, op: tensor.PadOp) -> Sequence[Any]:
    """With one number for all of the padding, it is written as our own rules write theirs."""
    block, (low, high) = op.region.block, b.mixed(op, op.operands[1:], "static_low", "static_high")
    element = element_of(op.source)
    is_plain = not isinstance(element, ComplexType) and element.name != "index"
    if is_plain and not any(x.first_use for x in block.args):
        (value,) = b.inline(block, block.args)
        return [b.pad(b[op.source], low, high, b[value])]
    sizes = b.shape_of(op.source)
    shape = [a + size + z for a, size, z in zip(low, sizes, high, strict=True)]
    (whole,) = b.generate(b.allocate(op.result.type, shape), lambda i: b.inline(block, i)[0])
    dynamic, properties = b.window(low, [b.resolve(size) for size in sizes], 2)
    return [b.result(tensor.InsertSliceOp, [op.source, whole, *dynamic], whole.type, properties)]


# Between tensors and memrefs. Each of these copies, so that the two never share memory.


def _copy(b: Site, source: SSAValue, target: SSAValue) -> Sequence[SSAValue]:
    load = memref.LoadOp if isinstance(source.type, MemRefType) else tensor.ExtractOp
    return b.generate(target, lambda i: b.result(load, [source, *i], element_of(source)))


@rule("bufferization.to_tensor to_buffer to_memref clone")
def _converted(b: Site, op: Operation) -> Sequence[Any]:
    target = b.allocate(op.result_types[0], b.shape_of(op.operands[0]))
    return _copy(b, op.operands[0], target) or [target]


@rule("bufferization.materialize_in_destination")
def _materialize(b: Site, op: Operation) -> Sequence[Any]:
    source, target = op.operands
    return [source] if op.results else _copy(b, source, target)


@rule("ml_program.global_load global_store")
def _global(b: Site, op: Any) -> Sequence[Any]:
    """As if it were a `memref.global`."""
    (value,) = (*op.operands, *op.results)
    type = memref_type(element_of(value), shape_of(value.type))
    buffer = b.result(memref.GetGlobalOp, (), type, {"name": op.global_attr})
    if op.operands:
        return _copy(b, value, buffer)
    return _copy(b, buffer, b.allocate(value.type, with_dynamic(type, ())))


@rule("linalg.softmax pack unpack")
def _on_tensors(b: Site, op: Operation) -> Sequence[Any] | None:
    if op.results:
        return None
    source, target, *rest = op.operands
    given, blank = (
        b.allocate(tensor_type(element_of(x), shape_of(x.type)), b.shape_of(x))
        for x in (source, target)
    )
    operands = [*_copy(b, source, given), blank, *rest]
    return _copy(b, b.result(type(op), operands, blank.type, op.properties), target)


@rule("bufferization.alloc_tensor")
def _alloc_tensor(b: Site, op: Any) -> Sequence[Any]:
    return [op.copy or _blank(b, op.result_types[0], op.dynamic_sizes)]


@rule("bufferization.dealloc_tensor")
@rule("memref.prefetch")
@rule("affine.prefetch")
def _hint(b: Site, op: Operation) -> Sequence[Any]:
    return []
