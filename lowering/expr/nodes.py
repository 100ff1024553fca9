"""Scalar expressions: sizes, indices and the bodies of kernels.

Expressions are immutable and interned, so equal ones are one object. `scalars` and `integers` build
them in a normal form; nothing else should call `node`.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, reduce
from itertools import count
from operator import and_
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import numpy as np

from lowerline.lowering.expr.operators import Arithmetic
from lowerline.support.dtypes import BOOL, I64, STRING
from lowerline.support.errors import ModelError

MAX_SIZE = 1 << 40
"""No dimension is larger."""
INT64_RANGE = (-(1 << 63), (1 << 63) - 1)

_REMEMBERED = 1 << 12  # results of one function; more would only give the collector work

_Function = TypeVar("_Function", bound=Callable[..., Any])
_caches: list[Any] = []
_serials = count()
_interned: WeakValueDictionary[object, "Expr"] = WeakValueDictionary()
_NOTHING: frozenset["Expr"] = frozenset()


class Expr(Arithmetic):
    """One scalar. What `payload` holds depends on `op`:

    - `const`: the number.
    - `var`: a loop index; its extent.
    - `value`: a scalar that only the running program knows; nothing.
    - `load`: the tensor. The arguments are a mask and the indices; it gives 0 if the mask is off.
    - `reduce`: the kind, and the vars that its one argument is combined over.
    - `narrow`: a wider number that is yet to be rounded; whether a cast asked for that.
    - `poly`: an int64 sum of products of its arguments, as (factors, coefficient) pairs.

    In an `if`, `a == b` means "known to be equal" and `a != b` the opposite; any other condition
    must be a constant.
    """

    __slots__ = (
        *("op", "args", "dtype", "payload", "serial"),
        *("low", "high", "leaves", "loads", "is_data", "height", "__weakref__"),
    )

    def __init__(self, op: str, args: tuple["Expr", ...], dtype: np.dtype, payload: Any) -> None:
        self.op, self.args, self.dtype, self.payload = op, args, dtype, payload
        self.serial = next(_serials)
        self.low, self.high = INT64_RANGE
        """Bounds, for int64 only."""
        leaves, height = _NOTHING, 0
        loads = is_data = op in ("load", "reduce")  # a loop is no freer to move than a load is
        for arg in args:
            leaves = arg.leaves if leaves <= arg.leaves else leaves | arg.leaves
            loads, is_data = loads or arg.loads, is_data or arg.is_data
            height = arg.height if arg.height > height else height
        self.leaves: frozenset[Expr] = leaves
        """The vars and values that it depends on."""
        self.height: int = height + 1
        """The longest path from it to a leaf."""
        self.loads: bool = loads
        self.is_data: bool = is_data
        """Whether it comes from tensors' elements, and so may overflow. Sizes never do."""

    def __bool__(self) -> bool:
        if self.op == "const":
            return bool(self.payload)
        if self.op in ("eq", "ne"):
            return self.op == "ne"
        raise TypeError("this condition is known only at run time: use select, check or cond")

    def __index__(self) -> int:
        if self.op != "const":
            raise TypeError("this number is known only at run time")
        return int(self.payload)

    def __repr__(self) -> str:
        if self.op == "const":
            return str(self.payload)
        if self.op == "poly":
            return " + ".join("*".join(map(repr, (c, *m))) for m, c in self.payload)
        return f"{self.op}{self.args}" if self.args else f"{self.op}{self.serial}"

    @property
    def extent(self) -> "Dim":
        """How many values a var takes."""
        return self.payload


Dim = int | Expr
"""A size or an index."""


def node(
    op: str, args: tuple[Expr, ...], dtype: np.dtype, payload: Any = None, key: object = None
) -> tuple[Expr, bool]:
    """The interned node, and whether it is new. `key` stands for a complex payload."""
    identity = (op, dtype, payload if key is None else key, *[arg.serial for arg in args])
    if (found := _interned.get(identity)) is not None:
        return found, False
    _interned[identity] = made = Expr(op, args, dtype, payload)
    return made, True


def remembered(function: _Function) -> _Function:
    """Cache a function of expressions, until `forget`."""
    _caches.append(cached := lru_cache(_REMEMBERED)(function))
    return cached  # pyright: ignore[reportReturnType]


def forget() -> None:
    """Let go of the expressions of finished compiles, and of the weights that they refer to."""
    for cached in _caches:
        cached.cache_clear()


@remembered
def _integer(number: int) -> Expr:
    number = (number - INT64_RANGE[0]) % (1 << 64) + INT64_RANGE[0]
    made, _ = node("const", (), I64, number)
    made.low = made.high = number
    return made


def const(number: Any, dtype: np.dtype) -> Expr:
    if dtype == I64:
        return _integer(int(number))
    if dtype == STRING:
        raise ModelError("expected numbers, not strings")
    with np.errstate(all="ignore"):
        scalar = np.asarray(number).astype(dtype)[()]
    return node("const", (), dtype, scalar, scalar.tobytes())[0]


TRUE, FALSE = const(True, BOOL), const(False, BOOL)


def var(extent: Dim) -> Expr:
    """A new loop index."""
    made = Expr("var", (), I64, extent := as_dim(extent))
    # An index that can only be 0 is a constant, and what it reads may then move out of its loop.
    # That must not happen if the loop may have no iteration.
    last = extent - 1 if isinstance(extent, int) else max(extent.high - 1, int(extent.low < 1))
    made.low, made.high = 0, max(0, last)
    made.leaves = frozenset([made])
    return made


def index_for(loop: Expr) -> Expr:
    """What a body should use for a loop's index: 0 if there is only one iteration."""
    return loop if loop.high or loop.extent == 0 else const(0, I64)


def value(dtype: np.dtype, *, is_size: bool = False) -> Expr:
    """A new run-time scalar."""
    made = Expr("value", (), dtype, None)
    made.leaves, made.is_data = frozenset([made]), not is_size
    if is_size:
        made.low, made.high = 0, MAX_SIZE
    return made


def as_dim(size: Any) -> Dim:
    """An int wherever the number is known."""
    return size if isinstance(size, Expr) and size.op != "const" else int(size)


def as_index(size: Any) -> Expr:
    return size if isinstance(size, Expr) else _integer(int(size))


def walk(roots: Iterable[Expr]) -> Iterator[Expr]:
    """Each node once, parents first."""
    seen: set[Expr] = set()
    pending = list(roots)[::-1]
    while pending:
        if (current := pending.pop()) not in seen:
            seen.add(current)
            yield current
            pending += reversed(current.args)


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


@remembered
def find(root: Expr, op: str) -> Sequence[Expr]:
    return [expr for expr in walk([root]) if expr.op == op]


def conjuncts(condition: Expr) -> list[Expr]:
    found, pending = [], [condition]
    while pending:
        if (current := pending.pop()).op == "and":
            pending += reversed(current.args)
        else:
            found.append(current)
    return found


def conjunction(conditions: Iterable[Expr]) -> Expr:
    return reduce(and_, conditions, TRUE)
