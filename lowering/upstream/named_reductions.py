"""Writes a convolution, a pooling or a matrix product as one of linalg's named ops.

A formula has no loops of size 1, so it is matched by what its indices compute, and a batch of one
is like any other. Each function gives None if the formula is not of its kind.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from xdsl.dialects import linalg

from lowerline.dialects.upstream import bodies
from lowerline.dialects.upstream.linalg import named_op
from lowerline.dialects.upstream.structured import NAMED, NamedOpDef
from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.builder.formulas import write_generic
from lowerline.lowering.expr import integers
from lowerline.lowering.expr.access import is_one_to_one
from lowerline.lowering.expr.nodes import TRUE, Var, index_for
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.operands import is_weights
from lowerline.lowering.expr.reductions import Contraction, Reduce, identity
from lowerline.lowering.expr.scalars import Cast
from lowerline.lowering.expr.tensor import Load
from lowerline.lowering.upstream.named_views import extents, rearranged
from lowerline.support import dtypes

_SLIDING = {name: op for name, op in NAMED.items() if op.window and op.is_current}
_CONVOLUTIONS = sorted(  # a depthwise one is also a grouped one
    (name for name, op in _SLIDING.items() if op.formula is bodies.multiply_add),
    key=lambda name: ("g" in NAMED[name].operands[0], not NAMED[name].subscripts.startswith("nc")),
)
_POOLINGS = {Op.ADD: "_sum", Op.MAX: "_max", Op.MIN: "_min"}
_PRODUCTS = {"mn": "matmul", "m": "matvec", "n": "vecmat", "": "dot"}


def _stored(x: Expr) -> Load | None:
    """The load, if a named op would convert it just as the expression does."""
    if isinstance(x, Cast):
        source, target = x.args[0].dtype, x.dtype
        is_widening = source.itemsize < target.itemsize and (
            source.kind == target.kind == "i" or (dtypes.is_float(source) and target.kind == "f")
        )
        x = x.args[0] if is_widening else x
    is_plain = isinstance(x, Load) and x.mask is TRUE and not any(i.has_loads for i in x.args)
    return x if isinstance(x, Load) and is_plain else None


def _factors(total: Expr) -> list[Expr] | None:
    """Loads, or weights that are decoded. Any other cast would not fuse back into the product."""
    if isinstance(total, Contraction):
        factors = total.args
    elif type(total) is Reduce and total.combiner is Op.ADD and total.dtype == dtypes.I64:
        (factors, scale), *rest = integers.terms(total.term).items() or [((), 0)]
        if rest or scale != 1 or len(factors) != 2:
            return None
    else:
        return None
    found = [load if (load := _stored(x)) is not None else x for x in factors]
    fits = (_stored(x) is not None or is_weights(x) for x in found)
    return found if all(fits) else None


def _operand(b: Builder, loops: Sequence[Var], element: Expr) -> Tensor:
    if (made := rearranged(b, loops, element)) is not None:
        return made
    if isinstance(element, Load):
        return b.define(loops, element)
    output = b.allocated(extents(loops), element.dtype)  # `define` would decode the weights
    (decoded,) = write_generic(b, loops, element, output).results
    return Tensor(b, element.dtype, extents(loops), decoded)


def _write(
    b: Builder,
    name: str,
    total: Reduce,
    inputs: Sequence[Tensor],
    shape: Sequence[Dim],
    **properties: Sequence[int],
) -> Tensor:
    values, start = [x.value for x in inputs], b.element(identity(total.combiner, total.dtype))
    fill = b.add(linalg.ops.FillOp([start], [b.allocated(shape, total.dtype)]))
    op = b.add(named_op(name, values, fill.results, **properties))
    return Tensor(b, total.dtype, shape, op.results[0])


@dataclass
class _Windows:
    """How a load is the first operand of a named op."""

    name: str
    loops: dict[str, Var]
    """By the letters of the op's declaration."""
    shape: list[Dim]
    strides: list[int] = field(default_factory=list)
    dilations: list[int] = field(default_factory=list)
    slides: bool = False
    """Whether some window has several taps and several positions."""

    @property
    def declaration(self) -> NamedOpDef:
        return NAMED[self.name]

    def of_operand(self, position: int) -> list[Var]:
        return [self.loops[letter] for letter in self.declaration.operands[position]]

    def write(self, b: Builder, total: Reduce, load: Load, kernel: Tensor) -> Tensor:
        steps = {key: getattr(self, key) for key in self.declaration.properties}
        inputs = [b.view(load.tensor, self.shape), kernel]
        return _write(b, self.name, total, inputs, extents(self.of_operand(-1)), **steps)


def _windows(name: str, axes: Sequence[Var], total: Reduce, load: Load) -> _Windows | None:
    declaration = NAMED[name]
    source, _, output = declaration.operands
    axes, indices, shape = list(axes), list(load.indices), list(load.tensor.shape)
    if (group := source.find("g")) >= 0 and len(indices) == len(source) - 1:
        if len(axes) == len(indices):  # each group has one filter
            axes.insert(output.index("f"), Var(1))
        if len(axes) == len(output):
            split = [axes[group].extent, shape[group] // axes[group].extent]
            if integers.product(split) != shape[group]:
                return None
            indices[group : group + 1] = integers.delinearize(indices[group], split)
            shape[group : group + 1] = split
    if (len(indices), len(axes)) != (len(source), len(output)):
        return None
    found, pending = _Windows(name, dict(zip(output, axes)), shape), set(total.loops)
    for letter, index, size in zip(source, indices, shape):
        inner = next(iter(pending & index.leaves), Var(1))
        if letter.upper() in declaration.window:
            outer, found.loops[letter.upper()] = found.loops[letter], inner
            stride, dilation = (
                integers.stride(index, x) if x in index.leaves else 1 for x in (outer, inner)
            )
            if not (isinstance(stride, int) and isinstance(dilation, int)):
                return None
            expected = index_for(outer) * stride + index_for(inner) * dilation
            fits = min(stride, dilation) > 0
            found.strides.append(stride)
            found.dilations.append(dilation)
            found.slides |= outer in index.leaves and inner in index.leaves
        else:
            loop = found.loops.setdefault(letter, inner)
            expected, fits = index_for(loop), bool(loop.extent == size)
        if index is not expected or not fits:
            return None
        pending.discard(inner)
    has_steps = bool(declaration.properties) or {*found.strides, *found.dilations} == {1}
    # Without a window that slides, any layout fits. The rules of all formats put channels first.
    is_certain = found.slides or source.startswith(("nc", "ngc"))
    return found if not pending and has_steps and is_certain else None


def convolved(b: Builder, axes: Sequence[Var], total: Expr) -> Tensor | None:
    if not isinstance(total, Reduce) or (factors := _factors(total)) is None:
        return None
    for x, w in (factors, factors[::-1]):
        if (load := _stored(x)) is None:
            continue
        is_conv_weights = w is factors[1] and (
            not isinstance(w, Load) or w.tensor.rank == load.tensor.rank
        )
        for name in _CONVOLUTIONS:
            if (found := _windows(name, axes, total, load)) and (found.slides or is_conv_weights):
                kernel = found.of_operand(1)
                used = w.leaves.intersection([*axes, *total.loops])
                if used == {loop for loop in kernel if loop.extent != 1}:
                    made = found.write(b, total, load, _operand(b, kernel, w))
                    return b.view(made, extents(axes))
    return None


def pooled(b: Builder, axes: Sequence[Var], total: Expr) -> Tensor | None:
    """A global pooling too, but no reduction along just one axis."""
    if type(total) is not Reduce or total.combiner not in _POOLINGS:
        return None
    if (load := _stored(total.term)) is None:
        return None
    for name in (name for name in _SLIDING if name.endswith(_POOLINGS[total.combiner])):
        found = _windows(name, axes, total, load)
        if found and (found.slides or len(total.loops) > 1):
            return found.write(b, total, load, b.empty(extents(found.of_operand(1)), total.dtype))
    return None


def multiplied(b: Builder, axes: Sequence[Var], total: Expr) -> Tensor | None:
    """Several axes of the batch, the rows or the columns are collapsed into one."""
    if not isinstance(total, Reduce) or (factors := _factors(total)) is None:
        return None
    if len(total.loops) > 1 or not all(x.leaves.issuperset(total.loops) for x in factors):
        return None
    if not all(is_one_to_one(x, [*axes, *total.loops]) for x in factors if isinstance(x, Load)):
        return None
    for lhs, rhs in (factors, factors[::-1]):
        if (groups := _matrix_axes(axes, lhs, rhs)) is None:
            continue
        kind = _PRODUCTS["".join(letter for letter in "mn" if groups[letter])]
        if (name := f"linalg.{'batch_' * bool(groups['b'])}{kind}") not in NAMED:
            continue
        groups["k"], (*operands, output) = list(total.loops), NAMED[name].operands
        sizes = {letter: integers.product(extents(loops)) for letter, loops in groups.items()}
        inputs = [
            b.view(
                _operand(b, [loop for letter in letters for loop in groups[letter]], factor),
                [sizes[letter] for letter in letters],
            )
            for letters, factor in zip(operands, (lhs, rhs))
        ]
        made = _write(b, name, total, inputs, [sizes[letter] for letter in output])
        return b.view(made, extents(axes))
    return None


def _matrix_axes(axes: Sequence[Var], lhs: Expr, rhs: Expr) -> dict[str, list[Var]] | None:
    """The batch, the rows and the columns, in that order. One factor may lack axes of the batch."""
    # Each axis is of size 1, or of the lhs (m), of the rhs (n) or of both.
    kinds = "".join("1mnb"[(x in lhs.leaves) + 2 * (x in rhs.leaves)] for x in axes)
    if "b" in kinds and "m" not in kinds and "n" not in kinds:
        return None  # a dot product for each element
    rank = rhs.tensor.rank if isinstance(rhs, Load) else 2
    has_columns = kinds.endswith("n") or (kinds.endswith("1") and rank > 1)
    columns = len(kinds[:-1].rstrip("n")) if has_columns else len(kinds)
    rows = len(kinds[:columns].rstrip("m1"))
    if rank > 2 and rows < columns:  # a batch of 1 stays one
        rows = len(kinds[: columns - 1].rstrip("m"))
    if "n" in kinds[:rows] and ("m" in kinds[:rows] or "n" not in kinds[columns:]):
        return None
    return {"b": [*axes[:rows]], "m": [*axes[rows:columns]], "n": [*axes[columns:]]}
