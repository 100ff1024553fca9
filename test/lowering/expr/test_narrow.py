"""Every code of every narrow type, and every boundary between two codes, against ml_dtypes."""

import ml_dtypes
import numpy as np
import pytest
from compiling import text_of
from models import assert_close, parse, run_node
from numpy.testing import assert_array_equal

import lowerline
from lowerline.support import dtypes

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

NARROW = [x for x in dtypes.CODES if dtypes.widened(dtypes.named(x)) != dtypes.named(x)]
FLOATS = [name for name in NARROW if "float" in name]


def all_values(dtype):
    info = ml_dtypes.finfo if dtypes.is_float(dtype) else ml_dtypes.iinfo
    return np.arange(1 << info(dtype).bits).astype(f"u{dtype.itemsize}").view(dtype)


def assert_same_floats(actual, expected):
    actual, expected = (np.where(np.isnan(x), np.float32("nan"), x) for x in (actual, expected))
    assert_array_equal(actual.view(np.uint32), expected.view(np.uint32))


@pytest.mark.parametrize("name", NARROW)
def test_decoding(backend, name):
    x = all_values(dtypes.named(name))
    assert_same_floats(run_node(backend, "Cast", x, to=1, opset=28), x.astype(np.float32))


@pytest.mark.parametrize("name", FLOATS)
@pytest.mark.parametrize("saturate", [0, 1])
def test_encoding_floats(backend, name, saturate):
    dtype = dtypes.named(name)
    exact = all_values(dtype).astype(np.float32)
    exact = np.unique(exact[np.isfinite(exact)]).astype(np.float64)
    beyond = exact[-1] + (exact[-1] - exact[-2]) / 2
    points = np.float32([*exact, *(exact[1:] + exact[:-1]) / 2, beyond, -beyond])
    x = np.concatenate([points, *(np.nextafter(points, end) for end in (-np.inf, np.inf))])
    x = np.append(x, np.float32([-0.0, np.inf, -np.inf, np.nan, 3e38, 1e-45]))
    if name == "float8e8m0":  # for its ends, ONNX and ml_dtypes have different rules
        x = x[(x >= exact[1]) & (x <= exact[-1])]
    bounded = np.clip(x, *np.float32(exact[[0, -1]])) if saturate and "float8" in name else x
    attributes = {"to": dtypes.to_onnx(dtype), "saturate": saturate, "round_mode": "nearest"}
    result = run_node(backend, "Cast", x, opset=28, **attributes)
    assert_same_floats(result.astype(np.float32), bounded.astype(dtype).astype(np.float32))


@pytest.mark.parametrize("name", [name for name in NARROW if name not in FLOATS])
@pytest.mark.parametrize("x", [np.arange(-300, 300), np.arange(-20, 20, 0.25, np.float32)])
def test_encoding_integers(backend, name, x):
    dtype = dtypes.named(name)
    result = run_node(backend, "Cast", x, to=dtypes.to_onnx(dtype), opset=28)
    assert_array_equal(result.astype(np.int8), x.astype(dtype).astype(np.int8))


MOVES = """g (float[37, 40] x, float fill, int64[3] rows) => (a, b, c, d, e, f) {
    a = Transpose(x)
    b = Pad(x, pads, last)
    c = Gather(x, rows)
    d = ScatterND(x, places, c)
    e = Slice(x, start, end, axis, step)
    wide = Cast <to = 1> (x)
    weights = Cast <to = 1> (a)
    product = MatMul(wide, weights)
    scalar = Cast <to = 1> (fill)
    f = Add(product, scalar)
}"""


@pytest.mark.parametrize("name", [name for name in NARROW if name != "float16"])
@pytest.mark.parametrize("is_late", [False, True])
def test_moving_and_multiplying_in_saved_ir(backend, name, is_late, tmp_path):
    """The padding is the last code, which is a negative NaN in most of the floats."""
    codes = all_values(dtypes.named(name))
    small = codes[np.abs(codes.astype(np.float32)) < 8]
    x, rows = np.random.default_rng(0).choice(small, (37, 40)), np.array([5, 0, 36])
    integers = {"pads": [1, 2, 0, 3], "places": [[1], [2], [3]], "axis": [1]}
    integers |= {"start": [1], "end": [40], "step": [3]}
    weights = {key: np.array(value) for key, value in integers.items()}
    model = parse(MOVES, 28, last=codes[-1], **weights)
    for port in model.graph.input[:2]:
        port.type.tensor_type.elem_type = dtypes.CODES[name]
    stage = ("vector" if backend == "native" else "loops") if is_late else "linalg"
    text = text_of(lowerline.lower(lowerline.import_model(model), stage))
    (tmp_path / "m.mlir").write_text(text)
    session = lowerline.InferenceSession(tmp_path / "m.mlir", backend=backend, cache=False)
    *moved, product = session.run(None, {"x": x, "fill": x[0, :1].reshape(()), "rows": rows})
    padded, scattered, wide = np.full((38, 45), codes[-1]), x.copy(), x.astype(np.float32)
    padded[1:, 2:42], scattered[1:4] = x, x[rows]
    for result, expected in zip(moved, (x.T, padded, x[rows], scattered, x[:, 1::3]), strict=True):
        assert (result.dtype, result.tobytes()) == (expected.dtype, expected.tobytes())
    assert_close([product], [wide @ wide.T + wide[0, 0]])
