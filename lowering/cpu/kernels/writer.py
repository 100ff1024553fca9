"""Writes a kernel's function, with a name that says what it computes."""

import re
from collections.abc import Container, Mapping, Sequence

from xdsl.dialects import func, memref
from xdsl.dialects.builtin import LocationAttr, UnitAttr
from xdsl.ir import Attribute, Block, Region, SSAValue

from lowerline.dialects.schedule import CONSTANT, KERNEL, RANGE
from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.builder.emitter import is_index
from lowerline.lowering.builder.formulas import write_fused
from lowerline.lowering.cpu.kernels.signature import Parameter
from lowerline.lowering.expr.attention import Attention
from lowerline.lowering.expr.nodes import Opaque, Var, as_dim
from lowerline.lowering.expr.reductions import Contraction, Reduce
from lowerline.lowering.expr.traversal import find
from lowerline.lowering.rewriting.dead_code import remove_dead_code
from lowerline.lowering.rewriting.nest import Nest
from lowerline.support.attributes import to_attribute
from lowerline.support.locations import origins_of
from lowerline.support.types import INDEX, storage_type

_KINDS = {Reduce: "reduction", Contraction: "contraction", Attention: "attention"}
_MOST_WORDS = 5  # in a name


class KernelBody:
    """A function that takes the buffers which are no temporaries, and then the scalars."""

    def __init__(
        self,
        scalars: Sequence[Expr],
        buffers: Sequence[Parameter],
        targets: Container[Tensor],
        temporaries: Container[Tensor],
        location: LocationAttr,
    ) -> None:
        self.b = b = Builder(Block(), buffers=True, fuses=True)
        self._location = b.location = location
        self._notes: list[dict[str, object]] = []
        given = [x for x in buffers if x not in temporaries]
        for x in given:
            role = "output" if x in targets else "constant" if x.is_constant else "input"
            notes = {CONSTANT: UnitAttr()} if x.is_constant else {}
            self._argument(b.type_for(x.dtype, x.shape), role, notes)
        for x in scalars:
            usual = Opaque(x.dtype, is_size=is_index(x))
            notes = {} if (x.low, x.high) == (usual.low, usual.high) else {RANGE: [x.low, x.high]}
            b.bind(x, self._argument(scalar_type(x), "size" if is_index(x) else "scalar", notes))
        for x, argument in zip(given, b.scopes[0].block.args):
            is_static = all(isinstance(size, int) for size in x.shape)
            x.bind(b, argument if is_static else b.reinterpreted(argument, x.dtype, x.shape))
            x.value.name_hint = argument.name_hint
        self._temporaries = [x for x in buffers if x in temporaries]
        for x in self._temporaries:
            x.bind(b, b.allocated(x.shape, x.dtype))
            x.value.name_hint = "temporary"

    def _argument(self, type: Attribute, name: str, notes: Mapping[str, object]) -> SSAValue:
        argument = self.b.scopes[0].block.insert_arg(type, len(self._notes))
        argument.name_hint = name
        self._notes.append(dict(notes))
        return argument

    def function(self, name: str) -> func.FuncOp:
        for x in self._temporaries:
            self.b.create(memref.DeallocOp, [x.value])
        self.b.create(func.ReturnOp)
        remove_dead_code(block := self.b.scopes[0].block)
        function = func.FuncOp(name, (block.arg_types, ()), Region(block), "private")
        function.properties["arg_attrs"] = to_attribute(self._notes)
        function.attributes[KERNEL], function.location = UnitAttr(), self._location
        return function


def scalar_type(x: Expr) -> Attribute:
    return INDEX if is_index(x) else storage_type(x.dtype)


def write_nest(b: Builder, nest: Nest) -> None:
    """As one op on a box of its target where there is such a box, and else as `scf.parallel`."""
    axes: list[Var] = []
    offsets: list[Dim] = []
    for index in nest.indices:
        axes.append(next((loop for loop in nest.loops if loop in index.leaves), Var(1)))
        offsets.append(as_dim(index - axes[-1] if axes[-1] in index.leaves else index))
    moves = any(isinstance(x, Expr) and not x.leaves.isdisjoint(nest.loops) for x in offsets)
    is_box = not moves and len(set(axes)) == len(axes) and set(nest.loops) <= set(axes)
    sizes = [axis.extent for axis in axes]
    is_whole = all(x == 0 for x in offsets) and tuple(sizes) == nest.target.shape
    if not is_box or (not is_whole and nest.target in set(nest.sources)):
        return nest.write(b)
    output = nest.target.value if is_whole else b.subview(nest.target, offsets, sizes)
    write_fused(b, axes, nest.value, output)


def name_for(locations: Sequence[LocationAttr], nests: Sequence[Nest]) -> str:
    """The source ops that a kernel does the work of, and the extents of its first nest's loops."""
    ops = (op.rpartition(".")[2] for location in locations for _, op in origins_of(location))
    words = [word for op in ops if (word := re.sub(r"^[^a-z]+|[^a-z0-9]", "", op.lower()))]
    totals = [total for nest in nests for total in find(nest.value, Reduce)]
    kinds = [_KINDS[type(total)] for total in totals] or ["elementwise"]
    words = list(dict.fromkeys(kinds if "attention" in kinds else words or kinds))
    reduced = [loop for total in find(nests[0].value, Reduce)[:1] for loop in total.loops]
    extents = (loop.extent for loop in (*nests[0].loops, *reduced))
    sizes = "x".join(str(n) if isinstance(n, int) else "N" for n in extents)
    return "_".join([*words[:_MOST_WORDS], sizes or "scalar"])
