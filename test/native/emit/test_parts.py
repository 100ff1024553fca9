"""A main function does the same when it is cut into parts."""

import numpy as np
import pytest
from compiling import scheduled
from guard_pages import run_fenced
from large_graphs import large_model
from models import assert_close, normal, onnxruntime_results, parse

import lowerline
from lowerline.native.emit import parts

LOOP = """g (float[N,3] x, int64 trips, int64[2] at) => (float[] y, float[] rows, float[] picked) {
    outer = Neg(x)
    y, rows = Loop(trips, , x) <body = b (int64 i, bool go, float[] a) => (on, c, row) {
        on = Identity(go)
        odd = Cast<to = 9>(i)
        c = If(odd) <
            then_branch = t () => (longer) { longer = Concat<axis = 0>(a, outer) },
            else_branch = e () => (summed) { summed = CumSum(a, zero) }
        >
        row = ReduceSum(c)
    }>
    picked = Gather(y, at)
}"""


@pytest.fixture(autouse=True, params=[1, 7])
def short_parts(request, monkeypatch):
    monkeypatch.setattr(parts, "LONGEST", request.param)


@pytest.mark.parametrize("is_checked", [False, True])
def test_control_flow_and_checks(is_checked):
    model = parse(LOOP, zero=np.array(0))
    session = lowerline.InferenceSession(scheduled(model, "host") if is_checked else model)
    feeds = {"x": normal(2, 3), "trips": np.array(3), "at": np.array([5, 0])}
    assert_close(run_fenced(session, feeds), onnxruntime_results(model, feeds))
    with pytest.raises(lowerline.RunError, match=r"index 9 is out of range \[-6, 5\]"):
        session.run(None, feeds | {"at": np.array([0, 9])})


def test_many_inputs_and_outputs():
    model, feeds = large_model("ports", 9)
    results = run_fenced(lowerline.InferenceSession(model), feeds)
    assert_close(results, onnxruntime_results(model, feeds))
