"""Convolutions and group normalizations against ONNX Runtime, or against ONNX's own ops."""

import numpy as np
import pytest
from contrib_ops import check, models_of, run
from models import assert_close, integers, normal, run_node
from perturbed_onnx import assert_perturbations_are_safe

X, W, BIAS, RESIDUAL = normal(2, 4, 5, 6), normal(4, 4, 3, 3), normal(4), normal(2, 4, 3, 4)


def activated(activation, *parameters):
    options = {"activation_params": parameters} if parameters else {}
    return "FusedConv", [X, W, BIAS, RESIDUAL], {"activation": activation, **options}


def last(x):
    return np.moveaxis(x, 1, -1)


CASES = {
    "plain": ("FusedConv", [X, W[:, :2]], {"group": 2, "pads": [1, 0, 0, 1]}),
    **{name: activated(name) for name in ("Relu", "Sigmoid", "Tanh")},
    "leak": activated("LeakyRelu", 0.3),
    "clip": activated("Clip", -1.0, 6.0),
    "hard sigmoid": activated("HardSigmoid", 0.1, 0.4),
    "pool": ("NhwcMaxPool", [integers(np.int8, 2, 5, 6, 3)], {"kernel_shape": [2, 3]}),
    "pads": ("ConvTransposeWithDynamicPads", [X, W, np.array([1, 0, 2, 1]), BIAS], {}),
}


@pytest.mark.parametrize("case", CASES)
def test_with_dynamic_sizes(case):
    check("interp", CASES[case], dynamic=True)


def test_on_every_backend(backend):
    check(backend, CASES["clip"], dynamic=False)


def test_perturbed_nodes_are_safe(request):
    norm = "SkipGroupNorm", [last(X), BIAS, BIAS, normal(2, 4)], {"groups": 2, "activation": 1}
    assert_perturbations_are_safe(models_of({**CASES, "norm": norm}), request.config)


def test_channels_last():
    (y,) = run("FusedConv", X, W, BIAS, RESIDUAL, activation="Silu")
    results = run("NhwcFusedConv", last(X), last(W), BIAS, last(RESIDUAL), activation="Silu")
    assert_close(results, [last(y)])


@pytest.mark.parametrize("skip", [normal(2, 4), normal(2, 1, 1, 4), normal(2, 5, 6, 4)])
def test_group_normalization(skip):
    total = last(X) + (skip if skip.ndim == 4 else skip[:, None, None]) + BIAS
    first, affine = np.moveaxis(total, -1, 1), [normal(4, seed=seed) for seed in (1, 2)]
    y = run_node("interp", "GroupNormalization", first, *affine, num_groups=2)
    assert_close(run("GroupNorm", first, *affine, groups=2, activation=0, channels_last=0), [y])
    results = run("SkipGroupNorm", last(X), *affine, skip, BIAS, groups=2, activation=1, outputs=2)
    assert_close(results, [last(y / (1 + np.exp(-y))), total])
