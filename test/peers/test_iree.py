"""IREE's parser and verifier, which are today's upstream MLIR's, accept our exports."""

import subprocess
import sys

import onnx
import pytest
from exports import GRAPHS, WEIGHTS, exported
from models import parse


def reprinted(tmp_path, graph, stage="linalg"):
    onnx.save(parse(GRAPHS[graph], opset=23, **WEIGHTS), model := tmp_path / "model.onnx")
    command = [sys.executable, "-m", "iree.compiler.tools.scripts.iree_opt"]
    return subprocess.check_output([*command, exported(model, stage, tmp_path)], text=True)


@pytest.mark.parametrize("graph", GRAPHS)
def test_it_verifies(tmp_path, graph):
    assert "linalg." in reprinted(tmp_path, graph)


@pytest.mark.parametrize("stage, op", [("loops", "scf.parallel"), ("vector", "vector.gather")])
def test_later_stages_verify(tmp_path, stage, op):
    assert op in reprinted(tmp_path, "channels", stage)


def test_the_weights_arrive(tmp_path):
    assert WEIGHTS["kernel"].tobytes().hex().upper() in reprinted(tmp_path, "convolution")
