import numpy as np
import pytest
from models import parse, run_node
from onnx import TensorProto

import lowerline


@pytest.mark.parametrize(
    ("through", "expected"),
    [
        (TensorProto.INT32, [1, -2, 2049, 0]),
        (TensorProto.BOOL, [1, 1, 1, 0]),
        (TensorProto.FLOAT16, [1.5, -2.75, 2048, 0]),
        (TensorProto.BFLOAT16, [1.5, -2.75, 2048, 0]),
    ],
)
def test_a_chain_of_casts_loses_what_it_must(backend, through, expected):
    model = parse(
        f"g (float[4] x) => (float[4] y) {{ t = Cast<to={through}>(x)  y = Cast<to=1>(t) }}"
    )
    feeds = {"x": np.float32([1.5, -2.75, 2049, 0])}
    assert (
        lowerline.InferenceSession(model, backend=backend).run(None, feeds)[0].tolist() == expected
    )


@pytest.mark.parametrize(
    ("x", "to", "expected"),
    [
        (np.uint8([200]), TensorProto.INT64, 200),
        (np.int8([-1]), TensorProto.UINT32, 2**32 - 1),
        (np.int16([200]), TensorProto.INT8, -56),
        (np.uint64([2**63]), TensorProto.FLOAT, 2**63),
        (np.float64([2**63]), TensorProto.UINT64, 2**63),
        (np.float64([1 + 2**-11 + 2**-40]), TensorProto.FLOAT16, 1 + 2**-10),
        (np.float64([1 + 2**-4 + 2**-40]), TensorProto.FLOAT8E4M3FN, 1.125),
        (np.int32([2**30 + 2**22 + 1]), TensorProto.BFLOAT16, 2**30 + 2**23),
    ],
)
def test_signs_are_kept_and_rounding_happens_once(backend, x, to, expected):
    assert run_node(backend, "Cast", x, to=to).tolist() == [expected]


@pytest.mark.parametrize(
    ("mode", "saturate", "expected"),
    [
        ("up", 1, [2, 2, 4, 2.0**-127, 2.0**127]),
        ("down", 1, [1, 1, 4, 2.0**-127, 2.0**127]),
        ("nearest", 0, [1, 2, 4, np.nan, np.nan]),
    ],
)
def test_rounding_to_powers_of_two(backend, mode, saturate, expected):
    x, to = np.float32([1.1, 1.5, 4, 0, np.inf]), TensorProto.FLOAT8E8M0
    result = run_node(backend, "Cast", x, to=to, round_mode=mode, saturate=saturate, opset=24)
    np.testing.assert_array_equal(result.astype(np.float64), expected)


@pytest.mark.parametrize(("opset", "expected"), [(23, np.nan), (24, 240)])
def test_infinity_saturates_in_fnuz_types_since_opset_24(backend, opset, expected):
    x, to = np.float32([np.inf, 1e9]), TensorProto.FLOAT8E4M3FNUZ
    result = run_node(backend, "Cast", x, to=to, opset=opset)
    np.testing.assert_array_equal(result.astype(np.float32), [expected, 240])


@pytest.mark.parametrize(
    ("numbers", "to", "texts"),
    [
        (np.float32([0.1, 3, -np.inf, np.nan]), TensorProto.FLOAT, ["0.1", "3", "-INF", "NaN"]),
        (np.int64([2**62 + 1, -5]), TensorProto.INT64, ["4611686018427387905", "-5"]),
    ],
)
def test_strings_round_trip(backend, numbers, to, texts):
    assert run_node(backend, "Cast", numbers, to=TensorProto.STRING).tolist() == texts
    result = run_node(backend, "Cast", np.array(texts, object), to=to, dynamic=True)
    np.testing.assert_array_equal(result, numbers, strict=True)


def test_a_word_is_no_number(backend):
    with pytest.raises(lowerline.Error, match="cannot read 'one' as a number"):
        run_node(backend, "Cast", np.array(["one"], object), to=TensorProto.FLOAT)
