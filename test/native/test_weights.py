from types import SimpleNamespace

import numpy as np

from lowerline.native import weights
from lowerline.support.workers import Workers


def test_large_strided_arrays_are_copied_in_slices(monkeypatch):
    for name, value in (("_LEAST_JOB_BYTES", 16), ("_MOST_JOB_BYTES", 64), ("_TRIM_BYTES", 256)):
        monkeypatch.setattr(weights, name, value)
    arrays = [np.arange(231, dtype=np.int32).reshape(7, 11, 3, 1).T, np.array(5, np.int32)]
    constants, layout = [(0, arrays[0]), (924, arrays[1])], SimpleNamespace(weights=928)
    with Workers() as workers:
        copied = weights.copy_weights(layout, constants, workers)
    assert copied.data[:928].tobytes() == b"".join(x.tobytes() for x in arrays)
    assert not constants
