"""What converters wrote for want of an ONNX op, against ONNX Runtime."""

import numpy as np
import pytest
from contrib_ops import check, ints, models_of, run
from models import floats, integers, normal
from perturbed_onnx import assert_perturbations_are_safe

X, OLD = normal(2, 3, 4, 5), {"opset": 9}
TEXTS = np.array(["", "a", "ab", "abc", "abcd", "naïve text"], object)

CASES = {
    "distances": ("CDist", [normal(3, 4), normal(5, 4)], {"metric": "euclidean"}),
    "squared distances": ("CDist", [np.float64(normal(n, 4)) for n in (3, 5)], {}),
    "inverse": ("Inverse", [normal(2, 4, 4) + np.float32(4 * np.eye(4)[::-1])], {}),
    "hashed words": ("MurmurHash3", [integers(np.int32, 2, 3)], {"seed": 7}),
    "hashed doubles": ("MurmurHash3", [np.float64(normal(40))], {"positive": 0}),
    "hashed texts": ("MurmurHash3", [TEXTS], {"seed": 3, "positive": 0}),
    "windows": ("UnfoldTensor", [X], {"size": 2, "dim": 2, "step": 2}),
    "unique": ("Unique", [floats(2, 1, 1, 3, 4, 3)], {"outputs": 3}),
    "range": ("Range", [ints(2), ints(7)], {}),
    "new axis": ("ExpandDims", [X, ints(-2)], {}),
    "triangle": ("Trilu", [X, np.array(1)], {"upper": 0}),
    "gather": ("GatherND", [X, ints([[1, 2], [0, 1]])], {}),
    "pad": ("Pad", [X[0, 0], np.array([1, 0, 2, 1]), floats(3)], {}),
    "grid": ("GridSample", [X, normal(2, 3, 3, 2)], {"padding_mode": "border"}),
    "crop": ("Crop", [X], {"border": [1, 0, 2, 1], **OLD}),
    "crop to a size": ("Crop", [X], {"border": [1, 1, 0, 0], "scale": [2, 3], **OLD}),
    "slice": ("DynamicSlice", [X, *np.array([[1], [-1], [3]])], OLD),
    "affine": ("Affine", [X], {"alpha": 2.0, "beta": 0.5, **OLD}),
    "scale": ("Scale", [X], {"scale": 2.0, **OLD}),
    "tanh": ("ScaledTanh", [X], {"alpha": 2.0, "beta": 0.5, **OLD}),
    "softplus": ("ParametricSoftplus", [X], {"alpha": 2.0, "beta": 0.5, **OLD}),
}


@pytest.mark.parametrize("case", CASES)
def test_with_dynamic_sizes(case):
    check("interp", CASES[case], dynamic=True)


@pytest.mark.parametrize("case", ["distances", "inverse", "hashed doubles", "hashed texts"])
def test_native(case):
    check("native", CASES[case], dynamic=False)


def test_perturbed_nodes_are_safe(request):
    assert_perturbations_are_safe(models_of(CASES), request.config)


def test_distances_of_close_points_do_not_cancel():
    assert run("CDist", floats(1e4, 1)[None], floats(1e4, 1.5)[None])[0] == 0.25
