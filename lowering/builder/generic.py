"""Writes a formula as a `linalg.generic`."""

from collections.abc import Mapping, Sequence
from functools import cache, lru_cache

from xdsl.dialects import linalg
from xdsl.dialects.builtin import AffineMapAttr, ArrayAttr
from xdsl.dialects.linalg.attrs import IteratorTypeAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.ir.affine import AffineExpr, AffineMap

from lowerline.lowering.builder.emitter import segments
from lowerline.lowering.builder.storage import Storage
from lowerline.lowering.expr import integers
from lowerline.lowering.expr.nodes import TRUE, Expr, Var
from lowerline.lowering.expr.opcodes import OPCODES, kind
from lowerline.lowering.expr.reductions import Reduce, identity
from lowerline.lowering.expr.tensor import Load
from lowerline.lowering.expr.traversal import find, walk
from lowerline.support.types import storage_type

_Map = tuple[tuple[tuple[int, int], ...], ...]
"""For each axis, (loop, factor) pairs; the loop -1 stands for the constant."""


@lru_cache(4096)
def _map_attribute(loops: int, map: _Map) -> Attribute:
    results = []
    for pairs in map:
        result = AffineExpr.constant(0)
        for position, (loop, factor) in enumerate(pairs):
            term = AffineExpr.constant(factor) if loop < 0 else AffineExpr.dimension(loop)
            term = term * factor if loop >= 0 and factor != 1 else term
            result = result + term if position else term
        results.append(result)
    return AffineMapAttr(AffineMap(loops, 0, tuple(results)))


@cache
def _iterators(parallel: int, reduced: int) -> Attribute:
    kinds = [IteratorTypeAttr.parallel()] * parallel + [IteratorTypeAttr.reduction()] * reduced
    return ArrayAttr(kinds)


def _plain(positions: Sequence[int]) -> _Map:
    return tuple(((loop, 1),) for loop in positions)


def _affine_map(load: Load, loops: Mapping[Expr, int]) -> _Map | None:
    """The load as an operand's map. An axis that one loop indexes alone gives it its size."""
    if load.mask is not TRUE:
        return None
    map = []
    for index, size in zip(load.indices, load.tensor.shape):
        if index in loops and index.extent != size:
            return None
        pairs = []
        for factors, factor in integers.terms(index).items():
            if factor < 0 or len(factors) > 1 or (factors and factors[0] not in loops):
                return None
            pairs.append((loops[factors[0]] if factors else -1, factor))
        map.append(tuple(sorted(pairs, key=lambda pair: (pair[0] < 0, pair))))
    return tuple(map)


def emit_generic(b: Storage, axes: Sequence[Var], body: Expr, nested: bool) -> SSAValue:
    """A reduction at the root becomes reduction loops, unless it stays `nested` in the body."""
    result = b.empty([axis.extent for axis in axes], body.dtype).value
    root = body if isinstance(body, Reduce) and not nested else None
    combiner, reduced = (None, ()) if root is None else (root.combiner, root.loops)
    if combiner:
        start = b.element(identity(combiner, body.dtype))
        result, body = b.add(linalg.ops.FillOp([start], [result])).results[0], body.args[0]
    loops: dict[Expr, int] = {loop: position for position, loop in enumerate((*axes, *reduced))}
    in_reductions = set(walk(x.args[0] for x in find(body, Reduce)))
    loads, operands, maps = [], [], []
    for load in find(body, Load):
        source = load.tensor.value
        if load not in in_reductions and (map := _affine_map(load, loops)) is not None:
            loads.append(load)
            operands.append(source)
            maps.append(map)
    sized = {pairs[0][0] for map in maps for pairs in map if len(pairs) == 1 and pairs[0][1] == 1}
    if unsized := [loop for loop in reduced if loops[loop] not in sized]:
        operands.append(b.empty([loop.extent for loop in unsized], body.dtype).value)
        maps.append(_plain([loops[loop] for loop in unsized]))
    element = storage_type(body.dtype)
    types = [storage_type(load.dtype) for load in loads] + [element] * (1 + bool(unsized))
    with b.inside(b.new_scope(types, guarded=True)) as scope:
        scope.emitted.update(zip(loads, scope.block.args))
        used = _used_directly(body, set(loads))
        for loop, position in loops.items():
            index = b.add(linalg.ops.IndexOp(position)).results[0] if loop in used else None
            b.bind(loop, index)  # pyright: ignore[reportArgumentType]
        term = b.element(body)
        if combiner:
            mnemonic = OPCODES[combiner, kind(body.dtype)]
            term = b.scalar_op(mnemonic, [scope.block.args[-1], term], element)
        b.create(linalg.ops.YieldOp, [term])
    maps.append(_plain(range(len(axes))))
    properties = {
        "indexing_maps": ArrayAttr([_map_attribute(len(loops), map) for map in maps]),
        "iterator_types": _iterators(len(axes), len(reduced)),
        **segments(len(operands), 1),
    }
    op = b.create(
        linalg.ops.GenericOp, [*operands, result], [result.type], properties, [scope.block]
    )
    return op.results[0]


def _used_directly(body: Expr, operands: set[Expr]) -> set[Expr]:
    """The parts of the body that need ops: all but those that only index an operand."""
    seen, pending = set(operands), [body]
    while pending:
        if (part := pending.pop()) not in seen:
            seen.add(part)
            pending += part.args
    return seen
