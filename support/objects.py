"""Handles for the values that are not numbers."""

from collections import defaultdict
from itertools import count, islice

import numpy as np

from lowerline.support.elements import STRING, storage
from lowerline.support.errors import RunError


class Objects:
    """The strings and maps of one run. Equal strings have equal handles, and "" has 0.

    A batch of texts has many thousands of tokens, so no Python code runs for each string.
    """

    def __init__(self) -> None:
        self._objects: list[object] = [""]
        self._handles: dict[object, int] = defaultdict(count(1).__next__, {"": 0})

    def to_storage(self, array: np.ndarray) -> np.ndarray:
        """The array as lowered code sees it."""
        if array.dtype != STRING:
            return array.view(storage(array.dtype))
        items = array.ravel().tolist()
        maps: dict[object, object] = {}
        try:
            handles = np.fromiter(map(self._handles.__getitem__, items), np.int64, array.size)
        except TypeError:  # a map has no hash, so its identity stands for it
            maps = {id(x): x for x in items if not isinstance(x, str | bytes)}
            handles = np.array([self._handles[id(x) if id(x) in maps else x] for x in items])
        new = list(islice(reversed(self._handles), len(self._handles) - len(self._objects)))[::-1]
        self._objects += map(maps.get, new, new) if maps else new
        return np.reshape(handles, array.shape)

    def from_storage(self, array: np.ndarray, dtype: np.dtype) -> np.ndarray:
        if dtype != STRING:
            return array.view(dtype)
        try:  # as unsigned numbers, negative ones are out of range too
            items = map(self._objects.__getitem__, array.ravel().view(np.uint64).tolist())
            return np.fromiter(items, STRING, array.size).reshape(array.shape)
        except IndexError:
            raise RunError("the IR gives a handle of no string or map") from None
