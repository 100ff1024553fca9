import numpy as np
import pytest
from models import load, node_model, parse, run_node
from numpy.testing import assert_allclose, assert_array_equal

import lowerline

ZEROS = np.zeros(40_000, np.float32)


def test_a_seed_gives_the_same_numbers_on_every_backend(backend):
    folded = run_node("interp", "RandomUniformLike", ZEROS[:1000], seed=1.0)
    drawn = run_node(backend, "RandomUniformLike", ZEROS[:1000], seed=1.0, dynamic=True)
    other = run_node(backend, "RandomUniformLike", ZEROS[:1000], seed=2.0, dynamic=True)
    assert_array_equal(drawn, folded)
    assert (drawn != other).all()


def test_without_a_seed_each_run_differs(backend):
    model, feeds = node_model("RandomNormal", [], shape=[8], dtype=11)
    session = lowerline.InferenceSession(model, backend=backend)
    assert (session.run(None, feeds)[0] != session.run(None, feeds)[0]).all()


@pytest.mark.parametrize("seed", ["", ", seed=1.0"])
def test_nodes_and_iterations_do_not_repeat_each_other(backend, seed):
    draw = f"RandomUniform<shape=[4], dtype=11{seed}>()"
    model = parse(f"""
        g (int64 n) => (double[?, 4] us, double[?, 4] vs) {{
            us, vs = Loop(n, "") <body = b (int64 i, bool c) => (bool d, u, v) {{
                d = Identity(c)
                u = {draw}
                v = {draw}
            }}>
        }}""")
    results = lowerline.InferenceSession(model, backend=backend).run(None, {"n": np.array(3)})
    assert len(np.unique(results)) == 24


def test_distributions(backend):
    options = {"seed": 3.0, "dynamic": True}
    u = run_node(backend, "RandomUniformLike", ZEROS, low=2.0, high=6.0, **options)
    assert_allclose(np.quantile(u, [0, 0.25, 0.5, 1]), [2, 3, 4, 6], atol=0.03)
    assert abs(np.corrcoef(u[1:], u[:-1])[0, 1]) < 0.02
    n = run_node(backend, "RandomNormalLike", ZEROS, mean=1.0, scale=2.0, **options)
    assert_allclose(np.quantile(n, [0.02275, 0.5, 0.84134]), [-3, 1, 3], atol=0.1)
    chances = np.float32([0, 0.3, 1]) + ZEROS[:, None]
    assert_allclose(run_node(backend, "Bernoulli", chances, **options).mean(0), chances[0], 0.03)


def test_multinomial_never_draws_an_impossible_class(backend):
    logs = np.float32([[-np.inf, 1000, -np.inf, 1000 + np.log(3), -np.inf]])
    drawn = run_node(backend, "Multinomial", logs, sample_size=20_000, seed=1.0, dynamic=True)
    assert_allclose(np.bincount(drawn[0], minlength=5) / 20_000, [0, 0.25, 0, 0.75, 0], 0.05)


def test_dropout_scales_what_it_keeps_only_in_training(backend):
    model, feeds = node_model("Dropout", [ZEROS + 1, np.float32(0.75), True], outputs=2, seed=1)
    session = lowerline.InferenceSession(model, backend=backend)
    y, mask = session.run(None, feeds)
    assert_array_equal(y, 4 * mask)
    assert_allclose(mask.mean(), 0.25, atol=0.01)
    assert (np.array(session.run(None, feeds | {"x2": np.array(False)})) == 1).all()


def test_many_random_numbers_have_their_mean(backend):
    graph = "g (float[?, ?] x) => (y) { u = RandomUniformLike<seed=1.0>(x)  y = ReduceMean(u) }"
    (mean,) = load(graph, backend).run(None, {"x": np.zeros((600, 1024), np.float32)})
    assert abs(mean.item() - 0.5) < 0.002
