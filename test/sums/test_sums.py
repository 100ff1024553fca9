"""The promise about sums: a share of the random layers, and each kind of weights and data."""

from functools import partial

import numpy as np
import pytest
from compiling import scheduled, text_of
from guard_pages import run_fenced
from models import node_model, normal, run_node
from sums import tensors, trial

import lowerline
from lowerline.lowering.cpu.steps import evenness, winograd
from lowerline.lowering.expr.nodes import TRUE, Var

SHAPE, FILTERS = (2, 32, 22, 19), (32, 32, 3, 3)
GEOMETRY = {"strides": [1, 1], "dilations": [1, 1], "pads": [1] * 4, "group": 1}
convolve = partial(trial.convolve, **GEOMETRY)


def layer(w):
    return node_model("Conv", [normal(*SHAPE), w], constant=[1], **GEOMETRY)[0]


def drawn(table, name, shape, seed=0):
    rng = np.random.default_rng(seed)
    return table[name](rng, rng.standard_normal(shape)).astype(np.float32)


def breaches(session, w):
    """The kinds of data that break the promise."""
    found = set()
    for name in tensors.DATA:
        for seed in range(2):
            x = drawn(tensors.DATA, name, SHAPE, seed)
            try:
                trial.assert_promise(session.run(None, {"x0": x})[0], x, w, convolve)
            except AssertionError:
                found.add(name)
    return found


@pytest.mark.parametrize("seed", range(10))
def test_random_layers(seed):
    assert trial.check(seed)["cases"]


@pytest.mark.parametrize("name", tensors.WEIGHTS)
def test_each_kind_of_weights_on_each_kind_of_data(name):
    w = drawn(tensors.WEIGHTS, name, FILTERS)
    assert not breaches(lowerline.InferenceSession(layer(w)), w)


def test_without_the_guard_on_data_the_promise_is_broken(monkeypatch):
    def all_even(plan, *arguments):
        axes = [Var(size) for size in evenness.even_tiles(plan, *arguments).shape]
        return plan.define(axes, TRUE, arguments[-1], "even")

    monkeypatch.setattr(winograd, "even_tiles", all_even)
    w = normal(*FILTERS)
    assert breaches(lowerline.InferenceSession(layer(w)), w) >= {
        "masked",
        "not_finite",
        "sentinels",
    }


@pytest.mark.parametrize("name", ["integers", "filters_that_ignore_taps"])
def test_without_the_guard_on_weights_the_promise_is_broken(monkeypatch, name):
    for module in (winograd, evenness):
        monkeypatch.setattr(module, "guard_for", lambda _: np.float32([*[1] * 32, 0.25, 0]))
    w = drawn(tensors.WEIGHTS, name, FILTERS, seed=2)
    assert breaches(lowerline.InferenceSession(layer(w)), w)


def test_only_uneven_tiles_take_the_direct_sum(compiles):
    x, session = normal(*SHAPE), lowerline.InferenceSession(layer(normal(*FILTERS)))
    (before,) = session.run(None, {"x0": x})
    x[1, 5, 10, 10] = np.nan
    (after,) = session.run(None, {"x0": x})
    assert np.isnan(after).sum() == 9 * 32 and len(compiles) == 1
    assert (after != before)[1, :, 8:12, 8:12].mean() > 0.5
    after[1, :, 8:12, 8:12] = before[1, :, 8:12, 8:12]
    np.testing.assert_array_equal(after, before)


@pytest.mark.parametrize("target", ["avx2", "avx512"])
def test_saved_vector_ir_takes_any_data(tmp_path, target):
    w, x = normal(*FILTERS), drawn(tensors.DATA, "not_finite", SHAPE)
    (path := tmp_path / "layer.mlir").write_text(text := text_of(scheduled(layer(w), target)))
    assert "memref<6x6x" in text
    (y,) = run_fenced(lowerline.InferenceSession(path), {"x0": x})
    trial.assert_promise(y, x, w, convolve)


@pytest.mark.parametrize("number", [np.inf, np.nan, 1e30])
def test_extreme_weights(number):
    x, w = normal(*SHAPE), normal(*FILTERS)
    w[3, 5, 1, 1] = number
    trial.assert_promise(
        lowerline.InferenceSession(layer(w)).run(None, {"x0": x})[0], x, w, convolve
    )


@pytest.mark.parametrize("rows, columns", [(1, 1), (1, 40), (9, 1), (9, 40)])
@pytest.mark.parametrize("dynamic", [False, True])
def test_deep_products_do_not_drift(backend, rows, columns, dynamic):
    x, w = np.full((rows, 100_003), 0.1, np.float32), np.ones((100_003, columns), np.float32)
    x[0], x[0, 0] = 0.99 * 2.0**-24, 1
    trial.assert_promise(run_node(backend, "MatMul", x, w, dynamic=dynamic), x, w, np.matmul)


@pytest.mark.parametrize("kernel, stride, dilation", [(3, 2, 1), (2, 3, 1), (3, 2, 2), (4, 3, 2)])
def test_a_transposed_convolution_spreads_nan_only_through_its_taps(
    backend, kernel, stride, dilation
):
    x, w = normal(1, 3, 5, 4), normal(2, 3, kernel, kernel)
    x[0, 1, 2, 2], geometry = np.nan, {"strides": [stride] * 2, "dilations": [dilation] * 2}
    y = run_node(backend, "ConvTranspose", x, w.swapaxes(0, 1), **geometry)
    trial.assert_promise(y, x, w, partial(trial.convolve_transposed, **geometry))
