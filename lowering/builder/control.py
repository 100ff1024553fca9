"""Branches and loops. They carry tensors, whose sizes may change, and scalars.

`lowering/builder/subgraphs.py` builds on them for subgraphs, sequences and optionals.
"""

from collections.abc import Callable, Sequence
from typing import Any

from xdsl.dialects import scf
from xdsl.ir import Attribute, SSAValue

from lowerline.lowering.builder.precision import ExcessPrecision
from lowerline.lowering.expr import scalars
from lowerline.lowering.expr.nodes import Const, Dim, Expr, as_index
from lowerline.lowering.expr.tensor import Tensor
from lowerline.support.dtypes import F32, I64, NAMES
from lowerline.support.errors import ModelError
from lowerline.support.types import storage_type

Carried = Tensor | Expr
Shape = tuple[Dim | None, ...] | None
"""The sizes that all paths agree on; None for a scalar."""


class Mismatch(ModelError):
    """Control-flow paths that join differ in the number, types or ranks of their values."""


class Control(ExcessPrecision):
    def cond(
        self,
        condition: Any,
        then: Callable[[], Sequence[Any]],
        otherwise: Callable[[], Sequence[Any]],
        flatten: Callable[[Sequence[Any]], Sequence[Any]] = list,
    ) -> list[Any]:
        """The values of `then()` if the scalar `condition` holds, and else those of `otherwise()`.

        Once both are built, `flatten` turns the values of each into tensors and scalars.
        """
        condition = self.scalar(scalars.literal(condition))
        if isinstance(condition, Const):
            return list(flatten(then() if condition else otherwise()))
        scopes, arms = [self.new_scope(guarded=True) for _ in range(2)], []
        try:
            for scope, arm in zip(scopes, (then, otherwise)):
                with self.inside(scope):
                    arms.append(arm())
            for position, scope in enumerate(scopes):
                with self.inside(scope):
                    arms[position] = self._carried(flatten(arms[position]))
            _match(arms[0], arms[1], "the branches")
        except BaseException:
            for scope in scopes:
                scope.block.drop_all_references()
            raise
        shapes = [self._common(_shape(a), _shape(b)) for a, b in zip(*arms)]
        like = [b if _is_wide(b) else a for a, b in zip(*arms)]
        for scope, values in zip(scopes, arms):
            with self.inside(scope):
                self.create(scf.YieldOp, self._values(values, like, shapes))
        blocks = [scope.block for scope in scopes]
        op = self.create(scf.IfOp, [self.emit(condition)], self._types(like, shapes), {}, blocks)
        return self._received(op.results, like, shapes)

    def loop(
        self,
        condition: Callable[..., Any],
        body: Callable[..., Sequence[Any]],
        state: Sequence[Any],
        shapes: Sequence[Shape] | None = None,
    ) -> list[Any]:
        """`while condition(*state): state = body(*state)`, giving the last state.

        The body is built again if a size turns out to vary or a value to have excess precision, so
        it must have no side effect. `shapes` says up front which sizes vary, which saves a rebuild.
        """
        state = self._carried(state)
        shapes = shapes or [_shape(x) for x in state]
        while True:
            types = self._types(state, shapes)
            with self.inside(self.new_scope(types, guarded=True)) as after:
                given = self._received(after.block.args, state, shapes)
                after.counters = [x for x in given if isinstance(x, Expr) and x.dtype == I64]
                results = self._carried(body(*given))
                _match(state, results, "the iterations")
            common = [self._common(shape, _shape(x)) for shape, x in zip(shapes, results)]
            start = [self._unrounded_like(x, y) for x, y in zip(state, results)]
            is_same = all(a is b for a, b in zip(start, state))
            if is_same and all(a is b or a == b for a, b in zip(common, shapes)):
                break
            after.block.drop_all_references()
            state, shapes = start, common
        with self.inside(after):
            self.create(scf.YieldOp, self._values(results, state, shapes))
        with self.inside(self.new_scope(types, guarded=True)) as before:
            again = condition(*self._received(before.block.args, state, shapes))
            again = self.emit(self.scalar(scalars.literal(again)))
            self.create(scf.ConditionOp, [again, *before.block.args])
        initial = self._values(state, state, shapes)
        op = self.create(scf.WhileOp, initial, types, {}, [before.block, after.block])
        return self._received(op.results, state, shapes)

    def repeat(
        self, count: Dim, body: Callable[..., Sequence[Any]], state: Sequence[Any]
    ) -> list[Any]:
        """`for i in range(count): state = body(i, *state)`, giving the last state."""
        return self.loop(
            lambda i, *_: i < count, lambda i, *rest: [i + 1, *body(i, *rest)], [0, *state]
        )[1:]

    def _carried(self, values: Sequence[Any]) -> list[Carried]:
        return [
            x if isinstance(x, Tensor) else scalars.literal(self.scalar(scalars.literal(x)))
            for x in values
        ]

    def _unrounded_like(self, x: Any, other: Carried) -> Any:
        """A value that has excess precision on one path is carried in float32 on all."""
        return self.defer(self.widened(x), x.dtype) if _is_wide(other) and not _is_wide(x) else x

    def _common(self, first: Shape, second: Shape) -> Shape:
        if first is None or second is None:
            return None
        return tuple(
            a if a is not None and a == b and self.depth(as_index(a)) < len(self.scopes) else None
            for a, b in zip(first, second)
        )

    def _types(self, values: Sequence[Carried], shapes: Sequence[Shape]) -> list[Attribute]:
        return [
            storage_type(x.dtype)
            if shape is None
            else self.type_for(F32 if _is_wide(x) else x.dtype, shape)
            for x, shape in zip(values, shapes)
        ]

    def _values(
        self, values: Sequence[Carried], like: Sequence[Carried], shapes: Sequence[Shape]
    ) -> list[SSAValue]:
        return [
            self.shaped(self.widened(x) if _is_wide(other) else x, shape or ())
            if isinstance(x, Tensor)
            else self.element(x)
            for x, other, shape in zip(values, like, shapes)
        ]

    def _received(
        self, values: Sequence[SSAValue], like: Sequence[Carried], shapes: Sequence[Shape]
    ) -> list[Any]:
        def received(value: SSAValue, x: Carried, shape: Shape) -> Carried:
            if shape is None:
                return self.pinned(value, x.dtype)
            if _is_wide(x):
                return self.defer(self.wrap(value, F32, shape), x.dtype)
            return self.wrap(value, x.dtype, shape)

        return [*map(received, values, like, shapes)]


def _is_wide(x: Carried) -> bool:
    return isinstance(x, Tensor) and x.wide is not None


def _shape(x: Carried) -> Shape:
    return x.shape if isinstance(x, Tensor) else None


def _match(first: Sequence[Carried], second: Sequence[Carried], paths: str) -> None:
    def describe(values: Sequence[Carried]) -> str:
        ranks = [f" of rank {x.rank}" if isinstance(x, Tensor) else "" for x in values]
        return ", ".join(NAMES[x.dtype] + rank for x, rank in zip(values, ranks))

    if describe(first) != describe(second):
        raise Mismatch(f"{paths} give different values: ({describe(first)}), ({describe(second)})")
