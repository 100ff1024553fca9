"""Handles for the values that are not numbers."""

import numpy as np

from lowerline.support.elements import STRING, storage
from lowerline.support.errors import RunError


class Objects:
    """The strings and maps of one run. Equal strings have equal handles, and "" has 0."""

    def __init__(self) -> None:
        self._objects: list[object] = [""]
        self._handles: dict[object, int] = {"": 0}

    def _handle(self, item: object) -> int:
        key = item if isinstance(item, str) else id(item)
        if key not in self._handles:
            self._handles[key] = len(self._objects)
            self._objects.append(item)
        return self._handles[key]

    def to_storage(self, array: np.ndarray) -> np.ndarray:
        """The array as lowered code sees it."""
        if array.dtype != STRING:
            return array.view(storage(array.dtype))
        return np.fromiter(map(self._handle, array.flat), np.int64, array.size).reshape(array.shape)

    def from_storage(self, array: np.ndarray, dtype: np.dtype) -> np.ndarray:
        if dtype != STRING:
            return array.view(dtype)
        if array.size and not 0 <= array.min() <= array.max() < len(self._objects):
            raise RunError("the IR gives a handle of no string or map")
        items = (self._objects[handle] for handle in array.ravel().tolist())
        return np.fromiter(items, STRING, array.size).reshape(array.shape)
