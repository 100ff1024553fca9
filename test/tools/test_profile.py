"""--profile, and the data of --report. The page itself is tested in test/peers."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from models import normal, parse

from lowerline import import_model, lower
from lowerline.compiler import Compiler
from lowerline.dialects import signature
from lowerline.lowering.cpu.kernels.modules import kernels_in
from lowerline.tools import opt
from lowerline.tools.flops import count_flops
from lowerline.tools.profile import profile

GRAPH = "g (float[16, 64] x) => (y) { product = MatMul(x, w) y = Relu(product) }"
LOOP = """g (float[300] x, int64 n) => (y) { y = Loop(n, "", x) <body = b (i, go, v) => (on, next) {
    on = Identity(go)  next = Sin(v) }> }"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(parse(GRAPH, w=normal(64, 32)), "m.onnx")


def spans(*arguments):
    opt.main([*arguments, "--profile", "t.json", "--random-inputs"])
    return json.loads(Path("t.json").read_text())["traceEvents"]


def test_table_and_trace(backend, capsys):
    run, *kernels = spans("m.onnx", "--backend", backend)
    assert ("product", "onnx.MatMul") in [(x["name"], x["cat"]) for x in kernels]
    times = [0, *(t for x in kernels for t in (x["ts"], x["ts"] + x["dur"])), run["dur"]]
    assert np.all(np.diff(times) > -1e-6)
    table = capsys.readouterr().out
    assert re.search(r"% +[\d.]+  onnx.MatMul +product", table) and f"total on {backend}" in table
    assert ("product (with Relu)" in table) == (backend == "native")


def test_each_launch_of_a_loop_is_timed():
    onnx.save(parse(LOOP), "loop.onnx")
    kernels = spans("loop.onnx", "--backend", "native", "--input", "n=70")
    assert sum(x["cat"] == "onnx.Sin" for x in kernels) == 70


def test_events_name_their_kernel():
    """Winograd's algorithm launches several functions, under other names."""
    graph = "g (float[1, 64, 28, 28] x) => (y) { c = Conv(x, w) y = Softmax<axis = 0>(c) }"
    module = import_model(parse(graph, w=normal(64, 64, 3, 3)))
    ports = signature.inputs_of(signature.entry_point(module))
    timed = profile(Compiler(module, "native", 1), ports, [normal(1, 64, 28, 28)])
    assert {x.kernel for x in timed.events} == set(kernels_in(lower(module, "kernels")))


def test_ordinary_code_reads_no_clock(capsys):
    opt.main(["m.onnx", "--lower-to", "llvm"])
    assert "clock" not in capsys.readouterr().out


def test_flops():
    counts = count_flops(import_model("m.onnx"))
    assert counts == {("product", "onnx.MatMul"): 2 * 16 * 64 * 32, ("y", "onnx.Relu"): 16 * 32}


def report_data(*arguments):
    opt.main([*arguments, "--report", "r.html"])
    return json.loads(re.search('application/json">(.*)</script>', Path("r.html").read_text())[1])


def test_report_follows_a_node_through_the_stages():
    data = report_data("m.onnx")
    assert [(x["name"], x["reads"]) for x in data["nodes"][1:3]] == [("product", [0]), ("y", [1])]
    marks = ["onnx.Relu", *["arith.maximumf"] * 2, "ll.contraction", "vector.fma", "llvm.fm"]
    for stage, mark in zip(data["stages"], marks, strict=True):
        lit = [x for x, k in zip(stage["lines"], stage["owners"]) if 2 in data["sets"][k]]
        assert mark in "".join(lit) and len(lit) < len(stage["lines"])


def test_report_shows_why_a_stage_is_missing():
    onnx.save(parse("g (float[2, 3] x, int64[n] s) => (y) { y = Reshape(x, s) }"), "open.onnx")
    assert "only a run can tell" in report_data("open.onnx")["stages"][1]["lines"][0]
