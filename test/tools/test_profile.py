"""--profile."""

import json
import re
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest
from models import normal, parse

from lowerline import import_model, lower
from lowerline.compiler import Compiler
from lowerline.dialects import signature
from lowerline.lowering.cpu.kernels.modules import kernels_in
from lowerline.timings import Event, TimedRun
from lowerline.tools import opt
from lowerline.tools.flops import count_flops
from lowerline.tools.nodes import short_names
from lowerline.tools.profile import best_of, profile, rows_of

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
    strategy = "contraction  " * (backend == "native")
    assert re.search(rf"% +[\d.]+  {strategy}onnx.MatMul +product", table)
    assert f"total on {backend}" in table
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


def test_each_kernel_has_its_best_time():
    def run(total, *times, name="a"):
        events = [Event([(name, "op")], *pair) for pair in zip(times[::2], times[1::2])]
        return TimedRun(0, total, events)

    other_way = run(99, 0, 1, 1, 2, name="b")
    best = best_of([run(50, 1, 11, 12, 42), run(60, 5, 45, 47, 57), other_way])
    assert best == run(25, 1, 11, 12, 22)


@pytest.mark.parametrize("times", [(1, 100), (100, 1)])
def test_rows_do_not_follow_the_times(times):
    a, b, c, shared = ((name, "op") for name in ("a", "b", "c", "shared"))
    events = [Event([a, shared], 0, times[0]), Event([b, c, shared], 0, times[1])]
    rows = rows_of(events, Counter({shared: 5}))
    assert {x.node: (x.fused, x.flops) for x in rows} == {a: ([], 0), b: ([shared, c], 5)}


def test_short_names_differ():
    def shorts(*names):
        return [*short_names([(name, "onnx.MatMul") for name in names], 20).values()]

    parts = [(k, part) for k in (1, 11) for part in ("query", "key")]
    layers = [f"/model/encoder/layer.{k}/attention/self/{part}/MatMul" for k, part in parts]
    for short, (k, part) in zip(shorts(*layers), parts):
        assert len(short) <= 20 and short.startswith(f"layer.{k}/") and short.endswith(part)
    assert shorts("a_" + "x" * 80, "b_" + "x" * 80, "", "y") == ["a_", "b_", "", "y"]
    assert len({*shorts("long/name/of/a/then/b/MatMul", "long/name/of/b/then/a/MatMul")}) == 2
