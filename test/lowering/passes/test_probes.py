"""Answers keep their values on the way through a pass's options, as in a crash replay."""

import ml_dtypes
import numpy as np
import pytest
from xdsl.utils.arg_spec import parse_pipeline

from lowerline.lowering.passes.convert import ConvertToLinalg
from lowerline.lowering.passes.probes import format_answer, parse_answers
from lowerline.tools.replay import format_pipeline


@pytest.mark.parametrize(
    "value",
    [
        np.array(True),
        np.zeros((0, 3), np.int32),
        np.array([[2**64 - 1], [0]], np.uint64),
        np.array([0.1, -0.0, 1e38, 1e-45, np.nan, -np.inf], np.float32),
        np.array([0.1, np.inf], ml_dtypes.bfloat16),
        np.array([-8, 7], ml_dtypes.int4),
        np.array(['a="b": \\{é}, %41', "nan", "", b"\xff"], object),
    ],
    ids=lambda value: value.dtype.name,
)
def test_round_trip(value):
    step = ConvertToLinalg(answers=(format_answer("fast.1.1", value),))
    (spec,) = parse_pipeline(format_pipeline([step]))
    parsed = parse_answers(ConvertToLinalg.from_pass_spec(spec).answers)["fast.1.1"]
    assert (parsed.dtype, parsed.shape) == (value.dtype, value.shape)
    assert repr(parsed.tolist()) == repr(value.tolist())
