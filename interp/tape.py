"""Traces the numpy calls that a kernel makes, so that later runs only replay them.

Code that touches elements only through `call` works on arrays and on `Traced` arrays alike. With
traced ones, whatever depends on sizes and constants alone is done once. The other calls are
recorded on a tape, which is valid for any inputs of the same shapes and strides.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.lib import stride_tricks

from lowerline.support.dtypes import raw

LARGE = 1 << 13
"""From this many elements on, a faster loop or less memory is worth a higher call overhead."""


def getter(keys: Sequence[Any]) -> Callable[[Any], tuple[Any, ...]]:
    """Like `itemgetter`, but it gives a tuple for any number of keys."""
    if len(keys) > 1:
        return itemgetter(*keys)
    if not keys:
        return lambda _: ()
    key = keys[0]
    return lambda items: (items[key],)


class Traced:
    """An array whose layout may guide decisions, but whose elements may not."""

    def __init__(self, tape: "Tape", slot: int, array: Any, root: Any = None) -> None:
        self.tape, self.slot, self.array = tape, slot, array
        self.root = array if root is None else root
        """The array in the slot. `array` is a view of it, recorded only when a call uses it."""
        self.shape, self.strides, self.dtype = _layout(array)
        self.ndim, self.size = array.ndim, array.size


def call(function: Callable[..., Any], *args: Any) -> Any:
    """Apply a pure function. Whether it gives a view must follow from its arguments' layouts."""
    for arg in args:
        if type(arg) is Traced:
            return arg.tape.record(function, args)
    return function(*args)


@dataclass
class _Call:
    function: Callable[..., Any]
    args: list[int]
    result: int
    layout: Any
    viewed: list[int]
    """The arguments that the result shares memory with."""


class Tape:
    """Slots hold the inputs first, then constants and results."""

    def __init__(self) -> None:
        self._slots: list[Any] = []
        self._calls: list[_Call] = []
        self._large: set[int] = set()
        """The slots whose memory is worth freeing early, or writing over."""
        self._owned: dict[int, Any] = {}
        """The layouts of the arrays that nothing outside the tape can see."""

    def input(self, array: Any, is_owned: bool) -> Traced:
        slot = self._new_variable(array)
        if is_owned:
            self._owned[slot] = _layout(array)
        return Traced(self, slot, array)

    def record(self, function: Callable[..., Any], args: Sequence[Any]) -> Traced:
        result = function(*map(concrete, args))
        traced = [arg for arg in args if type(arg) is Traced]
        viewed = [x for x in traced if np.may_share_memory(result, x.array)]
        if viewed and len(traced) == 1 and traced[0] is args[0]:
            return Traced(self, args[0].slot, result, args[0].root)
        if _is_elementwise(function):  # which would convert a scalar on each call
            args = [np.asarray(x) if isinstance(x, np.generic) else x for x in args]
        slots = [self._slot_of(arg) for arg in args]
        slot = self._append(function, slots, result, [x.slot for x in viewed])
        if isinstance(result, np.ndarray) and result.base is None and not viewed:
            self._owned[slot] = _layout(result)
        return Traced(self, slot, result)

    def _new_slot(self, constant: Any = None) -> int:
        self._slots.append(constant)
        return len(self._slots) - 1

    def _new_variable(self, array: Any) -> int:
        if array.size >= LARGE:
            self._large.add(len(self._slots))
        return self._new_slot()

    def _append(self, function: Any, args: list[int], result: Any, viewed: list[int]) -> int:
        slot = self._new_variable(result)
        self._calls.append(_Call(function, args, slot, _layout(result), viewed))
        return slot

    def _slot_of(self, x: Any) -> int:
        if type(x) is not Traced:
            return self._new_slot(x)
        if x.array is x.root:
            return x.slot
        offset = _address(x.array) - _address(x.root)
        if not offset and _layout(x.array) == _layout(x.root):
            return x.slot
        function, args = _strided, (x.shape, x.dtype, x, offset, x.strides)
        if _is_reshaped(x.array, x.root):
            function, args = np.ndarray.reshape, (x, x.shape)
        elif x.root.flags.forc:
            function = np.ndarray
        slots = [x.slot if arg is x else self._new_slot(arg) for arg in args]
        x.slot, x.root = self._append(function, slots, x.array, [x.slot]), x.array
        return x.slot

    def constants(self) -> list[np.ndarray]:
        return [x for x in self._slots if isinstance(x, np.ndarray)]

    def _unshared(self, kept: Sequence[int]) -> dict[int, Any]:
        """The layouts of the slots whose memory is free after their last use."""
        free = dict(self._owned)
        uses = Counter([*kept, *(slot for entry in self._calls for slot in entry.args)])
        for entry in self._calls:
            for root in entry.viewed:
                if free.pop(root, None) and uses[root] == 1:
                    free[entry.result] = entry.layout
        return free

    def finish(self, results: Sequence[Any]) -> Callable[[Sequence[Any]], Sequence[Any]]:
        """The function from inputs to these results. It reuses dead temporaries as outputs."""
        kept = [self._slot_of(result) for result in results]
        steps, live, free = [], set(kept), self._unshared(kept)
        for entry in reversed(self._calls):
            if entry.result not in live:
                continue
            dead = [slot for slot in entry.args if slot not in live and slot in self._large]
            live.update(entry.args)
            fitting = (slot for slot in dead if free.get(slot) == entry.layout)
            out = next(fitting, None) if _is_elementwise(entry.function) else None
            first, *others = entry.args
            args = itemgetter(*entry.args) if others else itemgetter(slice(first, first + 1))
            steps.append((entry.function, args, out, entry.result, dead))
        steps.reverse()
        initial, outputs = self._slots, getter(kept)

        def replay(inputs: Sequence[Any]) -> Sequence[Any]:
            slots = initial.copy()
            slots[: len(inputs)] = inputs
            for function, args, out, result, dead in steps:
                if out is None:
                    slots[result] = function(*args(slots))
                else:
                    slots[result] = function(*args(slots), out=slots[out])
                if dead:
                    for slot in dead:
                        slots[slot] = None
            return outputs(slots)

        return replay


def concrete(x: Any) -> Any:
    return x.array if type(x) is Traced else x


def _is_elementwise(function: object) -> bool:
    return function is np.clip or (isinstance(function, np.ufunc) and not function.signature)


def _layout(array: Any) -> tuple[Any, Any, Any]:
    return array.shape, array.strides, array.dtype


def _is_reshaped(view: Any, root: Any) -> bool:
    """Whether `reshape`, which is the quickest way to a view, gives this one."""
    if not (type(root) is np.ndarray and root.flags.c_contiguous and view.flags.c_contiguous):
        return False
    return view.size == root.size and view.dtype == root.dtype


def _address(array: np.ndarray) -> int:
    return array.__array_interface__["data"][0]


def as_strided(array: np.ndarray, shape: Sequence[int], strides: Sequence[int]) -> np.ndarray:
    """numpy's own fails on float8e5m2."""
    return stride_tricks.as_strided(array.view(raw(array.dtype)), shape, strides).view(array.dtype)


def _strided(shape: Any, dtype: Any, root: np.ndarray, offset: int, strides: Any) -> np.ndarray:
    """What `np.ndarray` does with these arguments, for a root that is not contiguous."""
    start = as_strided(root, (2,), (offset,))[1:] if offset else root
    return as_strided(start, shape, strides).view(dtype)
