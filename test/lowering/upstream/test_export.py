"""An export reads back at each stage, and gives the model's results."""

import re

import numpy as np
import onnx
import pytest
from commands import error_of
from exports import GRAPHS, WEIGHTS, exported
from models import assert_close, normal, parse

import lowerline
from lowerline.tools import opt

FEEDS = {
    "convolution": {"x": normal(2, 3, 6, 5)},
    "channels": {"x": normal(2, 16, 5, 5)},
    "bytes": {"x": normal(2, 16, 5, 5)},
    "loop": {"count": np.array(3), "x": normal(40)},
}


@pytest.mark.parametrize("graph", FEEDS)
@pytest.mark.parametrize(
    "stage, engine", [("linalg", "interp"), ("loops", "interp-loops"), ("vector", "native")]
)
def test_it_reads_back(graph, stage, engine, tmp_path):
    onnx.save(parse(GRAPHS[graph], opset=23, **WEIGHTS), model := tmp_path / "model.onnx")
    path = exported(model, stage, tmp_path)
    assert not re.search(r"\bll\.", path.read_text())
    expected = lowerline.InferenceSession(model, backend="interp").run(None, FEEDS[graph])
    assert_close(
        lowerline.InferenceSession(path, backend=engine).run(["y"], FEEDS[graph]), expected
    )


@pytest.mark.parametrize("cpu", ["avx2", "avx512-vnni", "neon-dotprod"])
def test_words_of_halves_and_of_bytes_read_back(cpu, tmp_path):
    onnx.save(parse(GRAPHS["bytes"], opset=23, **WEIGHTS), model := tmp_path / "model.onnx")
    opt.main([str(model), "--cpu", cpu, "--lower-to", "vector", "-o", str(tmp_path / "own.mlir")])
    opt.main([str(tmp_path / "own.mlir"), "-p", "export-upstream", "-o", str(tmp_path / "up.mlir")])
    expected = lowerline.InferenceSession(model, backend="interp").run(None, FEEDS["bytes"])
    results = lowerline.InferenceSession(tmp_path / "up.mlir").run(["y"], FEEDS["bytes"])
    assert_close(results, expected)


@pytest.mark.parametrize(
    "old, new, message",
    [
        ('"private" constant', '"private"', "takes only constant globals"),
        (r"(call @\w+\()%\w+, (%\w+)", r"\1\2, \2", "from task 0, as thread 0"),
    ],
)
def test_vector_code_that_means_something_else_is_refused(old, new, message, tmp_path):
    graph = "g (float[n, 40] x) => (y) { y = Mul(x, floats) }"
    onnx.save(parse(graph, floats=WEIGHTS["floats"]), model := tmp_path / "model.onnx")
    path = exported(model, "vector", tmp_path)
    path.write_text(re.sub(old, new, path.read_text()))
    assert message in error_of(str(path), "--run", "--random-inputs", "--backend", "native")
