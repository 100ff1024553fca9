"""Plug-ins' heuristics, microkernels and instructions. The tutorial's own run in test_docs.py."""

import re
from pathlib import Path

import numpy as np
import pytest
from commands import error_of
from models import assert_matches_onnxruntime, integers, normal, parse

import lowerline

TUTORIAL = (Path(__file__).parents[2] / "docs" / "extending.md").read_text("utf-8")
(TWO_STEPS,) = re.findall(r'title="two_steps.py"\n(.*?)^```', TUTORIAL, re.M | re.S)
PRODUCT = parse("g (float[n, 64] x) => (y) { y = MatMul(x, w) }", w=normal(64, 32))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, private_plugins):
    monkeypatch.chdir(tmp_path)


def load(text):
    Path("plugin.py").write_text(text)
    lowerline.load_plugin("plugin.py")


def test_a_microkernel_in_every_kind_of_contraction():
    load(TWO_STEPS.replace(" and not schedule.dot", " and not schedule.paired"))
    graph = """g (float[1, 32, 20, 20] x, float[n, k] a, float[k, 40] b, int8[n, 36] c,
        int8[36, 24] d) => (direct, winograd, long, bytes) {
        direct = Conv<strides = [2, 2], pads = [1, 1, 1, 1]>(x, w)
        winograd = Conv<pads = [1, 1, 1, 1]>(x, w)
        long = MatMul(a, b)
        bytes = MatMulInteger(c, d)
    }"""
    model = parse(graph, w=normal(32, 32, 3, 3))
    kernels = str(lowerline.lower(lowerline.import_model(model), to="kernels"))
    assert kernels.count("microkernel = two_steps") == 4 and "<winograd" in kernels
    feeds = {"x": normal(1, 32, 20, 20), "a": normal(7, 3001), "b": normal(3001, 40)}
    feeds |= {"c": integers(np.int8, 7, 36), "d": integers(np.int8, 36, 24) // 2}
    assert_matches_onnxruntime("native", model, feeds, 1e-4)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("    def add(", "    return sums[1:]\n    def add(", "a microkernel must give"),
        ("microkernels=[two_steps], ", "", 'no plug-in has the microkernel "two_steps"'),
        ('replace(schedule, microkernel="two_steps")', "1", "everywhere must give a Schedule"),
        ('microkernel="two_steps"', "tile=(2, 3)", "the columns must fill vectors"),
    ],
)
def test_mistakes_are_named(old, new, message):
    load(TWO_STEPS.replace(old, new))
    with pytest.raises(lowerline.Error, match=message):
        lowerline.InferenceSession(PRODUCT).prepare()


def test_a_feature_needs_a_plugin():
    assert 'needs the feature "xop"' in error_of("m.onnx", "--cpu", "avx+xop")
