"""Groups in which a nest reads a window of another's rows."""

import re

import numpy as np
import pytest
from compiling import text_of
from guard_pages import run_fenced
from models import assert_close, integers, normal, onnxruntime_results, parse

import lowerline
from lowerline.lowering.cpu.heuristics import blocks, groups

BLOCK = """g (float[{shape}] x) => (float[] y{more}) {{
    wide = Conv(x, expand)
    each = Conv<group = 24, {window}>(wide, filters)
    y = Conv(each, project)
    mean = GlobalAveragePool(wide)
}}"""


def inverted_residual(shape, window, taps=3, more=""):
    weights = {"expand": normal(24, 8, 1, 1), "project": normal(8, 24, 1, 1)}
    graph = BLOCK.format(shape=shape, window=window, more=more)
    return parse(graph, filters=normal(24, 1, taps, taps), **weights)


def kernels(model):
    return text_of(lowerline.lower(lowerline.import_model(model), "kernels"))


@pytest.fixture
def eager(monkeypatch):
    """Any windows join a group that can."""
    monkeypatch.setattr(blocks, "_LEAST_BYTES", 0)
    monkeypatch.setattr(blocks, "_LEAST_TASKS", 5)
    monkeypatch.setattr(groups, "_windows_pay", lambda x, own, _: x.has_room_for_windows(own))


def check(model, *inputs):
    text = kernels(model)
    assert "<group, rows = 2" in text and text.count("ll.kernel") == 1
    session = lowerline.InferenceSession(model)
    for x in inputs:
        assert_close(run_fenced(session, {"x": x}), onnxruntime_results(model, {"x": x}), 2e-5)


@pytest.mark.parametrize(
    "window, taps",
    [
        ("pads = [1, 1, 1, 1]", 3),
        ("pads = [0, 0, 1, 1], strides = [2, 2]", 3),
        ("pads = [7, 0, 9, 0], dilations = [3, 1]", 5),
        ("strides = [3, 1]", 2),
    ],
)
def test_windows_of_each_kind(eager, window, taps):
    check(inverted_residual("N, 8, 23, 21", window, taps), *(normal(n, 8, 23, 21) for n in (1, 3)))


def test_images_of_dynamic_sizes(eager):
    model = inverted_residual("N, 8, H, W", "pads = [1, 1, 1, 1], strides = [2, 1]")
    check(model, *(normal(2, 8, *size) for size in [(1, 1), (2, 9), (61, 5), (150, 40)]))


def test_a_window_of_windows_beside_a_shortcut(eager):
    graph = """g (float[N, 8, 29, 21] x) => (float[] y) {
        a = Conv(x, w)
        b = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(a)
        c = Conv<group = 24, pads = [1, 1, 1, 1]>(b, filters)
        y = Add(a, c)
    }"""
    check(parse(graph, w=normal(24, 8, 1, 1), filters=normal(24, 1, 3, 3)), normal(2, 8, 29, 21))


def test_a_row_has_the_same_bits_whichever_block_computes_it(eager, monkeypatch):
    """For a halo, that depends on how the threads fare."""
    graph = """g (float[N, 64, H, W] x) => (float[] y) {
        a = Conv(x, w)
        y = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(a)
    }"""
    model, feeds = parse(graph, w=normal(16, 64, 1, 1)), {"x": normal(1, 64, 100, 7)}
    first = lowerline.InferenceSession(model).run(None, feeds)
    monkeypatch.setattr(blocks, "_LEAST_TASKS", 2)
    np.testing.assert_array_equal(lowerline.InferenceSession(model).run(None, feeds), first)


def test_a_window_of_integers(eager):
    graph = """g (uint8[N, 8, 29, 21] x) => (int32[] y) {
        a = QLinearConv(x, scale, zero, w, scale, signed, scale, zero)
        y = ConvInteger<group = 64, pads = [1, 1, 1, 1]>(a, filters)
    }"""
    weights = {"w": integers(np.int8, 64, 8, 1, 1) >> 1, "filters": integers(np.uint8, 64, 1, 3, 3)}
    points = {"scale": np.float32(1 / 128), "zero": np.uint8(128), "signed": np.int8(0)}
    model, x = parse(graph, **weights, **points), integers(np.uint8, 2, 8, 29, 21)
    assert "<group, rows = 2" in kernels(model)
    expected = lowerline.InferenceSession(model, backend="interp").run(None, {"x": x})
    np.testing.assert_array_equal(run_fenced(lowerline.InferenceSession(model), {"x": x}), expected)


@pytest.mark.parametrize("block", [1, 5, 5000])
def test_a_large_image_with_edited_blocks(block, tmp_path):
    model, x = inverted_residual("1, 8, 97, 90", "pads = [1, 1, 1, 1]"), normal(1, 8, 97, 90)
    text, count = re.subn(r"(<group, rows = 1, block = )\d+", rf"\g<1>{block}", kernels(model))
    assert count == text.count("ll.kernel") == 1
    (path := tmp_path / "edited.mlir").write_text(text)
    results = lowerline.InferenceSession(path, cache=False).run(None, {"x": x})
    assert_close(results, onnxruntime_results(model, {"x": x}), 2e-5)


def test_what_is_needed_later_is_not_read_through_a_window(monkeypatch):
    model = inverted_residual("1, 8, 97, 90", "pads = [1, 1, 1, 1]", more=", float[] mean")
    lowerline.lower(lowerline.import_model(model), "vector")
    monkeypatch.setattr(groups, "_windows_pay", lambda *_: True)
    with pytest.raises(lowerline.ModelError, match="only temporaries can be read through windows"):
        lowerline.lower(lowerline.import_model(model), "vector")


def test_a_piece_of_a_concatenation_is_not_read_in_its_group():
    graph = """g (float[N, 32] x, float[M, 32] past) => (float[] y, float[] q) {
        q = Exp(x)
        all = Concat<axis = 0>(past, q)
        y = Softmax(all)
    }"""
    model, feeds = parse(graph), {"x": normal(9, 32), "past": normal(5, 32)}
    results = lowerline.InferenceSession(model).run(None, feeds)
    assert_close(results, onnxruntime_results(model, feeds), 2e-5)
