"""Searches and rewrites expressions. Nothing here recurses, so a formula may have any height."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from operator import and_, attrgetter
from typing import Any, TypeVar

from lowerline.lowering.expr.nodes import TRUE, Expr, const, memoized
from lowerline.lowering.expr.opcodes import Op

_Node = TypeVar("_Node", bound=Expr)
HAS_LOADS: Callable[[Expr], bool] = attrgetter("has_loads")


def walk(roots: Iterable[Expr], enters: Callable[[Expr], bool] | None = None) -> list[Expr]:
    """Each node once, parents first; only those that it `enters`, and reaches through such."""
    seen: dict[Expr, None] = {}
    pending = list(roots)[::-1]
    while pending:
        if (current := pending.pop()) not in seen and (enters is None or enters(current)):
            seen[current] = None
            pending += current.args[::-1]
    return list(seen)


def bottom_up(root: Expr, is_due: Callable[[Expr], bool]) -> Iterator[Expr]:
    """The nodes that are due and reached through such, each after its arguments.

    A node that was given must no longer be due.
    """
    pending: list[Any] = [root]
    while pending:
        if (current := pending.pop()) is None:
            yield pending.pop()
        elif is_due(current):
            pending += (current, None, *current.args[::-1])


@memoized
def _reading_memory(root: Expr) -> Sequence[Expr]:
    return [part for part in walk([root], HAS_LOADS) if part.reads_memory]


@memoized
def find(root: Expr, kind: type[_Node]) -> Sequence[_Node]:
    parts = _reading_memory(root) if kind.reads_memory else walk([root])
    return [part for part in parts if isinstance(part, kind)]


def conjuncts(condition: Expr) -> list[Expr]:
    found, pending = [], [condition]
    while pending:
        if (current := pending.pop()).op is Op.AND:
            pending += reversed(current.args)
        else:
            found.append(current)
    return found


def conjunction(conditions: Iterable[Expr]) -> Expr:
    return reduce(and_, conditions, TRUE)


def transform(
    x: Expr,
    change: Callable[[Expr], Expr] | None,
    affects: Callable[[Expr], object] | None = None,
    done: dict[Expr, Expr] | None = None,
) -> Expr:
    """Rewrite bottom-up with `change`, skipping the parts that `affects` rules out.

    `done` has the parts whose results are known, and gains the rest.
    """
    done = {} if done is None else done
    if x in done or (affects is not None and not affects(x)):
        return done.get(x, x)
    pending = [x]
    while pending:
        part, args, is_new, waiting = pending[-1], [], False, len(pending)
        for arg in part.args:
            if (new := done.get(arg)) is None:
                if affects is None or affects(arg):
                    pending.append(arg)
                new = arg
            args.append(new)
            is_new = is_new or new is not arg
        if len(pending) == waiting:
            pending.pop()
            if part not in done:  # as it may be by now, if it was an argument twice
                new = part.rebuilt(args) if is_new else part
                done[part] = new if change is None else change(new)
        elif len(pending) > waiting + 1:
            pending[waiting:] = pending[: waiting - 1 : -1]  # so that they go from left to right
    return done[x]


def substitute(x: Expr, values: Mapping[Any, Any]) -> Expr:
    """Put `values` in place of loop indices and run-time values."""
    return x if x.leaves.isdisjoint(values) else substitute_all([x], values)[0]


def substitute_all(expressions: Sequence[Expr], values: Mapping[Any, Any]) -> list[Expr]:
    done = {k: new if isinstance(new, Expr) else const(new, k.dtype) for k, new in values.items()}
    is_free = frozenset(values).isdisjoint
    return [transform(x, None, lambda part: not is_free(part.leaves), done) for x in expressions]


def replace(x: Expr, parts: Mapping[Any, Expr]) -> Expr:
    """Put other expressions in place of any parts."""
    if not parts:
        return x
    return transform(x, None, HAS_LOADS if all(map(HAS_LOADS, parts)) else None, dict(parts))
