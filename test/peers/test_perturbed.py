"""Changes the operands and attributes of the other tests' ops: each gives results or an error."""

import numpy as np
import pytest
from perturbing import assert_no_faults
from perturbing_ir import changed, run

import lowerline
from lowerline.lowering.rules import registry


def tensorflow_models(folder):
    from peers.test_tensorflow_ops import CASES
    from tensorflow_graphs import Model

    for (function, *feeds), _ in (case for cases in CASES.values() for case in cases):
        model = Model(function, feeds, dynamic=False)
        yield model.module(folder), model.feeds


def tflite_models(folder):
    from peers.test_litert import CASES, file_and_feeds

    for file, feeds in (file_and_feeds(case.values[0]) for case in CASES):
        yield lowerline.import_model(file), feeds


def openvino_models(folder):
    from peers.test_openvino_ops import CASES, ov

    for name, (build, arrays) in CASES.items():
        ov.serialize(model := build(dynamic=False), path := folder / f"{name}.xml")
        names = (x.get_friendly_name() for x in model.get_parameters())
        yield lowerline.import_model(path), dict(zip(names, arrays))


@pytest.mark.parametrize("models", [tensorflow_models, tflite_models, openvino_models])
def test_results_or_errors(request, tmp_path, models):
    """Each op changes once, and one in eight also runs as native code; with --full, ten times."""
    registry.load_rules()
    rng, working = np.random.default_rng(0), list(models(tmp_path))
    rounds = 10 if request.config.getoption("--full") else 1
    cases = [changed(rng, *model) for model in working * rounds]
    jobs = [(case, "interp") for case in cases] + [(case, "native") for case in cases[::8]]
    assert_no_faults(run, jobs)
