import numpy as np
import pytest
from models import run_node
from numpy.testing import assert_array_equal

import lowerline

LOWEST = np.iinfo(np.int64).min


@pytest.mark.parametrize(
    ("op", "attributes", "expected"),
    [
        ("Div", {}, [3, -3, -3, 3, LOWEST]),
        ("Mod", {}, [1, 1, -1, -1, 0]),
        ("Mod", {"fmod": 1}, [1, -1, 1, -1, 0]),
    ],
)
def test_integer_division_truncates_and_survives_overflow(backend, op, attributes, expected):
    x, y = np.array([7, -7, 7, -7, LOWEST]), np.array([2, 2, -2, -2, -1])
    assert run_node(backend, op, x, y, **attributes).tolist() == expected


@pytest.mark.parametrize("op", ["Div", "Mod"])
def test_integer_division_by_zero_is_an_error(backend, op):
    with pytest.raises(lowerline.Error, match="division by zero"):
        run_node(backend, op, np.int32([1, 2]), np.int32([1, 0]))


def test_float_mod_takes_the_divisors_sign(backend):
    x, y = np.float32([0, 4, -1, 1, 5.5]), np.float32([-2, -2, np.inf, np.inf, -2])
    result = run_node(backend, "Mod", x, y, opset=28)
    assert result.tobytes() == np.float32([-0.0, -0.0, np.inf, 1, -0.5]).tobytes()


@pytest.mark.parametrize(
    ("op", "function"),
    [("Div", np.floor_divide), ("Mod", np.mod), ("Max", np.maximum), ("Less", np.less)],
)
@pytest.mark.parametrize("dtype", [np.uint8, np.uint64])
def test_unsigned_values_keep_their_top_bit(backend, op, function, dtype):
    top = np.iinfo(dtype).max
    x, y = np.array([top, 3, top - 1], dtype), np.array([7, top, top], dtype)
    assert_array_equal(run_node(backend, op, x, y), function(x, y), strict=True)


def test_integer_powers_are_exact(backend):
    result = run_node(backend, "Pow", np.array([3, -1, 2, -7]), np.array([39, -3, -1, 21]))
    assert result.tolist() == [3**39, -1, 0, (-7) ** 21]


def test_a_large_exponent_keeps_its_parity(backend):
    assert run_node(backend, "Pow", np.float32([-1]), np.int32([2**24 + 1])).tolist() == [-1]


@pytest.mark.parametrize(
    ("direction", "dtype", "expected"),
    [
        ("LEFT", np.int8, [-8, 0, 0, 0]),
        ("RIGHT", np.int8, [-2, -1, 0, -1]),
        ("RIGHT", np.uint8, [126, 0, 0, 0]),
    ],
)
def test_shifts_by_any_amount(backend, direction, dtype, expected):
    x, y = np.int8([-4, -4, 4, -4]).view(dtype), np.int8([1, 8, 33, -1]).view(dtype)
    assert run_node(backend, "BitShift", x, y, direction=direction, opset=28).tolist() == expected


@pytest.mark.parametrize(("op", "function"), [("Max", np.maximum), ("Min", np.minimum)])
def test_nan_passes_from_either_side_in_every_lane(backend, op, function):
    x, y = np.arange(67, dtype=np.float32), np.full(67, 30, np.float32)
    x[::3] = y[1::5] = np.nan
    assert_array_equal(run_node(backend, op, x, y), function(x, y))


def test_the_axis_of_old_broadcasts(backend):
    x, y = np.zeros((1, 2, 2), np.float32), np.float32([1, 2])
    result = run_node(backend, "Add", x, y, opset=6, broadcast=1, axis=1)
    assert result.tolist() == [[[1, 1], [2, 2]]]
