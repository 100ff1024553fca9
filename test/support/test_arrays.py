"""Weights and attributes come back from text bit for bit."""

import numpy as np
import pytest
from xdsl.parser import Parser

from lowerline.dialects.context import new_context
from lowerline.support import dtypes
from lowerline.support.arrays import ArrayData
from lowerline.support.attributes import from_attribute, to_attribute


def reparsed(value):
    return from_attribute(Parser(new_context(), str(to_attribute(value))).parse_attribute())


def extremes(dtype):
    if dtypes.is_complex(dtype):
        return extremes(dtypes.part_of(dtype)).view(dtype)
    if dtypes.is_float(dtype):
        with np.errstate(all="ignore"):
            return np.array([0.0, -0.0, 0.1, 1e-40, -1e20, np.inf, -np.inf, np.nan]).astype(dtype)
    return np.array([*dtypes.integer_range(dtype), 1], dtypes.widened(dtype)).astype(dtype)


@pytest.mark.parametrize("name", sorted(dtypes.CODES.keys() - {"string"}))
@pytest.mark.parametrize("rows", [0, 1, 40])
def test_arrays_of_every_type(name, rows):
    array = np.tile(extremes(dtypes.named(name)), (rows, 1)).T
    back = reparsed(array)
    assert (back.dtype, back.shape) == (array.dtype, array.shape)
    assert repr(back.tolist()) == repr(array.tolist())


def test_strings():
    texts = ["", 'a "quote" and a \\', "line\nbreak\0", "žluťoučký 🐎"]
    assert reparsed(np.array(texts, object)).tolist() == texts
    assert reparsed(texts) == texts


@pytest.mark.parametrize(
    "value",
    [
        [float("inf"), -float("inf"), float("nan"), -0.0, 0.1, 1e300, float(np.float32(0.1))],
        [float(np.finfo(np.float32).max), float(np.float32(1e-45)), 16777216.0, 123456789.0],
        [-(2**63), 2**63 - 1, True],
        list(range(100)),
        {"a/b:0": [], "blob": b"\xff\x00", "none": None},
    ],
)
def test_attributes(value):
    assert repr(reparsed(value)) == repr(value)


def test_weights_are_not_copied_and_compare_by_identity():
    array = np.zeros(300)  # short lists compare by value
    assert ArrayData(array).data is array
    assert len({ArrayData(array), ArrayData(array), ArrayData(array.copy())}) == 2
