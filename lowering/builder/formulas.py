"""Writes a formula as one op: a `linalg.generic`, or a contraction or the like with an epilogue."""

from collections.abc import Mapping, Sequence
from functools import cache, lru_cache

from xdsl.dialects import linalg
from xdsl.dialects.builtin import AffineMapAttr, ArrayAttr, IntegerAttr, StringAttr, i64
from xdsl.dialects.linalg.attrs import IteratorTypeAttr
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineExpr, AffineMap

from lowerline.dialects import fused, ll
from lowerline.lowering.builder.emitter import segments
from lowerline.lowering.builder.storage import Storage
from lowerline.lowering.expr import integers
from lowerline.lowering.expr.attention import Attention, placeholder
from lowerline.lowering.expr.nodes import TRUE, Expr, Var
from lowerline.lowering.expr.opcodes import OPCODES, kind
from lowerline.lowering.expr.reductions import Contraction, Reduce, identity
from lowerline.lowering.expr.tensor import Load, Scope
from lowerline.lowering.expr.traversal import find, walk
from lowerline.support.dtypes import BOOL
from lowerline.support.types import INDEX, storage_type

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


@lru_cache(4096)
def _generic_properties(maps: tuple[_Map, ...], axes: int, reduced: int) -> dict[str, Attribute]:
    kinds = [IteratorTypeAttr.parallel()] * axes + [IteratorTypeAttr.reduction()] * reduced
    return {
        "indexing_maps": ArrayAttr([_map_attribute(axes + reduced, map) for map in maps]),
        "iterator_types": ArrayAttr(kinds),
        **segments(len(maps) - 1, 1),
    }


@cache
def _dim(position: int) -> dict[str, Attribute]:
    return {"dim": IntegerAttr(position, i64)}


def _plain(positions: Sequence[int]) -> _Map:
    return tuple(((loop, 1),) for loop in positions)


def _affine_map(load: Load, loops: Mapping[Expr, int]) -> _Map | None:
    """The load as an operand's map. An axis that one loop indexes alone gives it its size."""
    if load.mask is not TRUE:
        return None
    map = []
    for index, size in zip(load.indices, load.tensor.shape):
        if isinstance(index, Var) and index in loops:
            if index.extent is not size and index.extent != size:
                return None
            map.append(((loops[index], 1),))
            continue
        pairs = []
        for factors, factor in integers.terms(index).items():
            if factor < 0 or len(factors) > 1 or (factors and factors[0] not in loops):
                return None
            pairs.append((loops[factors[0]] if factors else -1, factor))
        map.append(tuple(sorted(pairs, key=lambda pair: (pair[0] < 0, pair))))
    return tuple(map)


class _RegionBody:
    """A region that computes `results`. Loads at affine indices become operands of its op."""

    def __init__(
        self, loops: Sequence[Var], results: Sequence[Expr], given: Sequence[Expr] = ()
    ) -> None:
        """The `given` expressions are the region's first arguments."""
        self.loops: dict[Expr, int] = {loop: position for position, loop in enumerate(loops)}
        self.results, self.given = results, given
        self.maps: dict[Load, _Map] = {}
        known = set(given)
        parts = walk(results, lambda x: x.has_loads and x not in known)
        in_loops = set(walk(x.term for x in parts if isinstance(x, Reduce)))
        for part in parts:
            if isinstance(part, Load):
                _ = part.tensor.value  # a deferred tensor is made outside the op
                if part not in in_loops and (map := _affine_map(part, self.loops)) is not None:
                    self.maps[part] = map

    def operands(self) -> list[SSAValue]:
        return [load.tensor.value for load in self.maps]

    def scope(self, b: Storage, index_op: type[Operation], *more: Attribute) -> Scope:
        """With the arguments and the loops' indices bound. `more` are types of further ones."""
        arguments = [*self.given, *self.maps]
        scope = b.new_scope([*(storage_type(x.dtype) for x in arguments), *more], guarded=True)
        scope.emitted.update(zip(arguments, scope.block.args))
        used = set(walk(self.results, lambda x: x not in scope.emitted))
        with b.inside(scope):
            for loop, position in self.loops.items():
                index = b.result(index_op, (), INDEX, _dim(position)) if loop in used else None
                b.bind(loop, index)  # pyright: ignore[reportArgumentType]
        return scope


def _filled(b: Storage, output: SSAValue, value: SSAValue) -> SSAValue:
    with b.inside(b.new_scope([value.type] * 2)) as body:
        b.create(linalg.ops.YieldOp, body.block.args[:1])
    fill = b.create(linalg.ops.FillOp, [value, output], [output.type], segments(1, 1), [body.block])
    return fill.results[0]


def write_generic(b: Storage, axes: Sequence[Var], element: Expr, output: SSAValue) -> Operation:
    """A reduction at the root becomes reduction loops; any other, an `scf.parallel` in the body."""
    root = element if isinstance(element, Reduce) and not b.buffers else None
    reduced, term = ((), element) if root is None else (root.loops, root.term)
    if root is not None:
        output = _filled(b, output, b.element(identity(root.combiner, term.dtype)))
    body = _RegionBody([*axes, *reduced], [term])
    operands, maps, type = body.operands(), list(body.maps.values()), storage_type(term.dtype)
    sized = {pairs[0][0] for map in maps for pairs in map if len(pairs) == 1 and pairs[0][1] == 1}
    if unsized := [loop for loop in reduced if body.loops[loop] not in sized]:
        operands.append(b.empty([loop.extent for loop in unsized], term.dtype).value)
        maps.append(_plain([body.loops[loop] for loop in unsized]))
    with b.inside(body.scope(b, linalg.ops.IndexOp, *[type] * (1 + bool(unsized)))) as scope:
        result = b.element(term)
        if root is not None:
            mnemonic = OPCODES[root.combiner, kind(term.dtype)]
            result = b.scalar_op(mnemonic, [scope.block.args[-1], result], type)
        b.create(linalg.ops.YieldOp, [result])
    properties = _generic_properties((*maps, _plain(range(len(axes)))), len(axes), len(reduced))
    types = [] if b.buffers else [output.type]
    return b.create(linalg.ops.GenericOp, [*operands, output], types, properties, [scope.block])


def write_fused(b: Storage, axes: Sequence[Var], element: Expr, output: SSAValue) -> Operation:
    """As the op for its kind of reduction; as a generic if it has none, or several kinds."""
    totals, properties = find(element, Reduce), {}
    match totals:
        case [Contraction() as total]:
            op_class, parts = fused.ContractionOp, [([x], []) for x in total.args]
        case [Attention() as total]:
            query, key, score, weight, value = total.parts
            given = [], [], [placeholder(key.dtype)], [*map(placeholder, (score.dtype, BOOL))], []
            op_class = fused.AttentionOp
            parts = [([x], each) for x, each in zip((query, key, score, weight, value), given)]
        case [total, *_] if all(_shares_loops(x, total) for x in totals):
            op_class, parts = fused.ReductionOp, [([x.term for x in totals], [])]
            properties["combiners"] = ArrayAttr([StringAttr(x.combiner.value) for x in totals])
        case _:
            return write_generic(b, axes, element, output)
    loops, blocks = [*axes, *total.loops], []
    bodies = [_RegionBody(loops, *part) for part in (*parts, ([element], totals))]
    for body in bodies:
        with b.inside(body.scope(b, fused.IndexOp)) as scope:
            b.create(ll.YieldOp, [*map(b.element, body.results)])
        blocks.append(scope.block)
    extents = [loop.extent for loop in total.loops]
    maps = [_map_attribute(len(loops), map) for body in bodies for map in body.maps.values()]
    properties |= fused.loop_properties(maps, [len(body.maps) for body in bodies], extents)
    operands = [*(x for body in bodies for x in body.operands()), *b.dynamic_sizes(extents), output]
    return b.create(op_class, operands, [] if b.buffers else [output.type], properties, blocks)


def _shares_loops(x: Reduce, first: Reduce) -> bool:
    is_plain = type(x) is Reduce and not find(x.term, Reduce)
    return is_plain and [loop.serial for loop in x.loops] == [loop.serial for loop in first.loops]
