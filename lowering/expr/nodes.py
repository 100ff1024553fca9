"""Scalar expressions: sizes, indices and the bodies of kernels.

Expressions are immutable and interned, so equal ones are one object. Each kind is a class, and the
function beside it builds that kind in its normal form.
"""

import gc
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import count, islice
from operator import attrgetter
from typing import Any, ClassVar, TypeVar
from weakref import ref

import numpy as np

from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.operators import Arithmetic
from lowerline.support.dtypes import BOOL, I64, NAMES, STRING, complex_of
from lowerline.support.errors import ModelError

MAX_SIZE = 1 << 40
"""No dimension is larger."""
INT64_RANGE = (-(1 << 63), (1 << 63) - 1)

_MEMOIZED = 1 << 12  # results of one function; more would only give the collector work

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Node = TypeVar("_Node", bound="Expr")
_caches: list[Any] = []
serials = count()
_interned: dict[object, ref[Any]] = {}
_sizes = [0, 0]
"""Of that table: after all dead entries were last removed, and after the recent ones were."""
_SERIAL = attrgetter("serial")
_NOTHING: frozenset["Expr"] = frozenset()


class Expr(Arithmetic):
    """One scalar.

    In an `if`, `a == b` means "known to be equal" and `a != b` the opposite; any other condition
    must be a constant.
    """

    __slots__ = (
        *("op", "args", "dtype", "serial", "low", "high"),
        *("leaves", "has_loads", "is_data", "height", "__weakref__"),
    )
    reads_memory: ClassVar[bool] = False

    def __init__(self, args: tuple["Expr", ...], dtype: np.dtype, op: Op | None = None) -> None:
        self.args, self.dtype, self.serial = args, dtype, next(serials)
        self.op = op
        """Of an `Apply`."""
        self.low, self.high = INT64_RANGE
        """Bounds, for int64 only."""
        leaves, height = _NOTHING, 0
        has_loads = is_data = self.reads_memory
        for arg in args:
            if not leaves >= arg.leaves:
                leaves = arg.leaves if leaves <= arg.leaves else leaves | arg.leaves
            if arg.height > height:
                height = arg.height
            has_loads, is_data = has_loads or arg.has_loads, is_data or arg.is_data
        self.leaves: frozenset[Expr] = leaves
        """The loop indices and run-time values that it depends on."""
        self.height: int = height + 1
        """The longest path from it to a leaf."""
        self.has_loads: bool = has_loads
        self.is_data: bool = is_data
        """Whether it comes from tensors' elements, and so may overflow. Sizes never do."""

    def rebuilt(self, args: Sequence["Expr"]) -> "Expr":
        """The same operation on other arguments."""
        raise NotImplementedError

    def label(self) -> tuple[str, ...]:
        """What tells it from other expressions of the same arguments."""
        return str(self.op or type(self).__name__), NAMES[self.dtype]

    def is_zero_unless(self, condition: "Expr") -> bool:
        return False

    def __bool__(self) -> bool:
        raise TypeError("this condition is known only at run time: use select, check or cond")

    def __index__(self) -> int:
        raise TypeError("this number is known only at run time")

    def __repr__(self) -> str:
        name = self.op or type(self).__name__.lower()
        return f"{name}{self.args}" if self.args else f"{name}{self.serial}"


Dim = int | Expr
"""A size or an index."""


class Const(Expr):
    __slots__ = ("number",)

    def __init__(self, number: int | np.number | np.bool_, dtype: np.dtype) -> None:
        super().__init__((), dtype)
        self.number = number
        if isinstance(number, int):
            self.low = self.high = number

    def __bool__(self) -> bool:
        return bool(self.number)

    def __index__(self) -> int:
        return int(self.number)

    def __repr__(self) -> str:
        return str(self.number)


class Var(Expr):
    """A new loop index, which counts from 0 up to its `extent`."""

    __slots__ = ("extent",)

    def __init__(self, extent: Dim) -> None:
        super().__init__((), I64)
        self.extent = extent = as_dim(extent)
        # An index that can only be 0 is a constant, and what it reads may then move out of its
        # loop. That must not happen if the loop may have no iteration.
        last = extent - 1 if isinstance(extent, int) else max(extent.high - 1, int(extent.low < 1))
        self.low, self.high, self.leaves = 0, max(0, last), frozenset([self])


class Opaque(Expr):
    """A new scalar that only the running program knows."""

    __slots__ = ()

    def __init__(self, dtype: np.dtype, *, is_size: bool = False) -> None:
        super().__init__((), dtype)
        self.leaves, self.is_data = frozenset([self]), not is_size
        if is_size:
            self.low, self.high = 0, MAX_SIZE

    def like(self, other: Expr) -> "Opaque":
        """Take on what is known of the expression that it stands for."""
        self.low, self.high, self.is_data = other.low, other.high, other.is_data
        return self


class Apply(Expr):
    """The operation `op` on `args`. `scalars.apply` builds it."""

    __slots__ = ()
    op: Op

    def rebuilt(self, args: Sequence[Expr]) -> Expr:
        return Arithmetic.apply(self.op, *args)

    def __bool__(self) -> bool:
        return self.op is Op.NE if self.op in (Op.EQ, Op.NE) else super().__bool__()


class Complex(Expr):
    """A real and an imaginary part. It is never part of a formula: operations take it apart."""

    __slots__ = ("re", "im")
    formulas: ClassVar[dict[Op, Callable[..., Expr]]]
    """`complex.py` sets them, since they need `scalars`."""

    def __init__(self, re: Expr, im: Expr) -> None:
        if re.dtype != im.dtype:
            raise ModelError(f"the element types differ: {NAMES[re.dtype]} and {NAMES[im.dtype]}")
        super().__init__((re, im), complex_of(re.dtype))
        self.re, self.im = re, im

    def rebuilt(self, args: Sequence[Expr]) -> Expr:
        return Complex(*args)


def interned(key: object, make: Callable[..., _Node], *arguments: Any) -> _Node:
    """The expression that has this key, or else `make(*arguments)`.

    Keys hold serial numbers and the like: the collector skips a tuple that holds no container.
    """
    if (known := _interned.get(key)) is None or (node := known()) is None:
        _interned[key] = ref(node := make(*arguments))
    return node


def node(kind: type[_Node], args: tuple[Expr, ...], dtype: np.dtype, op: Op | None = None) -> _Node:
    """An interned expression of a kind that has no fields of its own."""
    return interned((id(op or kind), dtype, *map(_SERIAL, args)), kind, args, dtype, op)


def memoized(function: _Function) -> _Function:
    """Cache a function of expressions, until `forget`."""
    _caches.append(cached := lru_cache(_MEMOIZED)(function))
    return cached  # pyright: ignore[reportReturnType]


def forget() -> None:
    """Let go of the expressions of finished work, and of the weights that they refer to."""
    for cached in _caches:
        cached.cache_clear()
    swept, kept = _sizes
    is_due = len(_interned) > 2 * swept + _MEMOIZED  # so that this takes linear time in all
    recent = islice(reversed(_interned.items()), len(_interned) - (0 if is_due else kept))
    for key in [key for key, known in recent if known() is None]:
        del _interned[key]
    _sizes[:] = len(_interned) if is_due else swept, len(_interned)


def settle(age: int = 0) -> None:
    """Between two steps of work, collect generation 1, if generation 0 has had `age` collections.

    Left to itself, the collector runs in the middle of a step, and takes its temporaries for
    long-lived objects. The more it finds of those, the more often it goes over the whole heap.
    """
    if gc.get_count()[1] >= age and gc.isenabled():
        forget()
        gc.collect(1)


@memoized
def integer(number: int) -> Const:
    number = (number - INT64_RANGE[0]) % (1 << 64) + INT64_RANGE[0]
    return interned(number, Const, number, I64)


def const(number: Any, dtype: np.dtype) -> Const:
    if dtype == I64:
        return integer(int(number))
    if dtype == STRING:
        raise ModelError("expected numbers, not strings")
    if type(number) in (int, bool) or (type(number) is float and number):  # -0.0 would equal 0.0
        return _plain(number, dtype)
    return _converted(number, dtype)


def _converted(number: Any, dtype: np.dtype) -> Const:
    scalar = number
    if not isinstance(scalar, np.generic) or scalar.dtype != dtype:
        with np.errstate(all="ignore"):
            scalar = np.asarray(number).astype(dtype)[()]
    return interned((dtype, scalar.tobytes()), Const, scalar, dtype)


_plain = lru_cache(_MEMOIZED, typed=True)(_converted)
TRUE, FALSE, ZERO = const(True, BOOL), const(False, BOOL), integer(0)


def index_for(loop: Var) -> Expr:
    """What a body should use for a loop's index: 0 if there is only one iteration."""
    return loop if loop.high or loop.extent == 0 else ZERO


def as_dim(size: Any) -> Dim:
    """An int wherever the number is known."""
    return size if isinstance(size, Expr) and type(size) is not Const else int(size)


def as_index(size: Any) -> Expr:
    return size if isinstance(size, Expr) else integer(int(size))
