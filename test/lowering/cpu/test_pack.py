import numpy as np
from guard_pages import run_fenced
from models import assert_close, normal, parse

import lowerline


def test_a_branch_that_is_not_taken_reads_nothing_out_of_bounds():
    """Packing moves out of branches and loops, but not past the checks that make it safe."""
    model = parse("""g (bool fits, float[M,K] x, float[N,L] w) => (float[] y) {
        y = If(fits) <
            then_branch = a () => (float[] p) { p = Gemm<transB = 1>(x, w) },
            else_branch = b () => (float[] q) { q = Identity(x) }
        >
    }""")
    session, x, w = lowerline.InferenceSession(model), normal(5, 900), normal(20, 900)
    assert_close(run_fenced(session, {"fits": np.array(True), "x": x, "w": w}), [x @ w.T])
    assert_close(run_fenced(session, {"fits": np.array(False), "x": x, "w": w[:, :3]}), [x])
