"""The data of --report. The page itself is tested in test/peers."""

import json
import re
import sys
from itertools import combinations
from pathlib import Path

import numpy as np
import onnx
import pytest
from models import normal, parse

from lowerline.dialects.schedule import Dot
from lowerline.tools import opt
from lowerline.tools.peak import measure_peak
from lowerline.tools.report.layout import lay_out

GRAPH = "g (float[n, 64] x) => (y) { product = MatMul(x, w) y = LeakyRelu<alpha = 0.2>(product) }"
RESHAPE = "g (float[2, 3] x, int64[n] s) => (y) { r = Reshape(x, s) y = NonZero(r) }"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def report(model, *arguments):
    if isinstance(model, onnx.ModelProto):
        onnx.save(model, model := "m.onnx")
    opt.main([model, *arguments, "--report", "r.html"])
    page = Path("r.html").read_text("utf-8")
    return json.loads(re.search('application/json">(.*)</script>', page)[1])


def types(values):
    return [x["type"] for x in values]


def test_a_node_through_the_stages():
    data = report(parse(GRAPH, w=normal(64, 32)))
    _, product, relu, _ = data["nodes"]
    assert [(x["role"], x["type"], x["source"]) for x in product["inputs"]] == [
        ("A", "?x64xf32", 0),
        ("B", "64x32xf32", None),
    ]
    assert relu["attributes"] == {"alpha": "0.2"}
    marks = ["onnx.LeakyRelu", *["arith.select"] * 2, "ll.contraction", "vector.fma", "llvm.fm"]
    for stage, mark in zip(data["stages"], marks, strict=True):
        lit = [x for x, k in zip(stage["lines"], stage["owners"]) if 2 in data["sets"][k]]
        assert mark in "".join(lit) and len(lit) < len(stage["lines"])


@pytest.mark.parametrize("flags", ["", "--input x=x.npy", "--input x=x.npy --backend interp"])
def test_fusion_is_the_same_whatever_runs(flags):
    np.save("x.npy", normal(5, 64))
    data = report(parse(GRAPH, w=normal(64, 32)), *flags.split())
    (group,) = data["groups"]
    (kernel,) = group["kernels"]
    assert group["nodes"] == [1, 2] and kernel["name"] == "matmul_leakyrelu_Nx32x64"
    assert kernel["schedules"][0].startswith("<contraction, lanes")
    assert (group["ms"] > 0) == bool(flags) and ("peak" in group) == flags.endswith("npy")
    assert types(data["nodes"][2]["outputs"]) == ["5x32xf32" if flags else "?x32xf32"]


def test_two_nodes_with_one_name():
    model = parse("g (float[2, 8] x) => (y) { a = MatMul(x, v) b = MatMul(a, w) y = MatMul(b, u) }")
    weights = parse("g () => () {}", v=normal(8, 4), w=normal(4, 600), u=normal(600, 3))
    model.graph.initializer.extend(weights.graph.initializer)
    for node, name in zip(model.graph.node, ["same", "same", "same (2)"]):
        node.name = name
    nodes = report(model)["nodes"][1:4]
    assert [(x["name"], *types(x["outputs"]), x["flops"]) for x in nodes] == [
        ("same", "2x4xf32", 2 * 2 * 8 * 4),
        ("same (3)", "2x600xf32", 2 * 2 * 4 * 600),
        ("same (2)", "2x3xf32", 2 * 2 * 600 * 3),
    ]


def test_what_only_a_run_can_tell():
    assert "only a run can tell" in report(parse(RESHAPE))["stages"][1]["lines"][0]
    data = report(parse(RESHAPE), "--input", "x=[[1, 0, 2], [0, 3, 4]]", "--input", "s=[3, 1, 2]")
    assert [types(x["outputs"]) for x in data["nodes"][2:4]] == [["3x1x2xf32"], ["3x4xi64"]]
    assert not any(stage["error"] for stage in data["stages"])


def test_subgraphs_count_under_their_node_and_sizes_are_not_drawn():
    graph = """g (float[k] x, int64 n) => (y) { s = Shape(x)  r = Reshape(x, s)
        y = Loop(n, "", r) <body = b (i, go, v) => (on, next) {
            on = Identity(go)  next = Add(v, x) }> }"""
    data = report(parse(graph), "--input", "x=[1, 2]", "--input", "n=3")
    _, _, shape, _, loop, _ = data["nodes"]
    assert shape["outputs"][0]["contents"] == "[2]" and "2" not in data["layout"]["boxes"]
    assert [x["source"] for x in loop["inputs"]] == [1, 3, 0]
    assert any(x["nodes"][0] == 4 and x["ms"] for x in data["groups"])


def test_upstream_ops_are_nodes():
    Path("m.mlir").write_text("""func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
        %a = math.exp %x : tensor<8xf32>
        %b = arith.addf %a, %x : tensor<8xf32>
        return %b : tensor<8xf32>
    }""")
    data = report("m.mlir", "--random-inputs")
    assert [x["op"] for x in data["nodes"]] == ["input", "math.exp", "arith.addf", "output"]
    assert [sorted(x["nodes"]) for x in data["groups"]] == [[1, 2]]


@pytest.mark.parametrize("stage", ["linalg", "kernels"])
def test_saved_ir(stage):
    graph = "g (float[n, 64] x) => (y) { p = MatMul(x, w) y = Softmax<axis = 0>(p) }"
    onnx.save(parse(graph, w=normal(64, 32)), "m.onnx")
    opt.main(["m.onnx", "--lower-to", stage, "-o", "m.mlir"])
    data = report("m.mlir", "--random-inputs")
    product = next(x for x in data["groups"] if x["strategy"] == "contraction")
    assert product["ms"] > 0 and data["nodes"][-1]["inputs"][0]["source"] >= product["nodes"][0]
    outputs = types(data["nodes"][product["nodes"][0]]["outputs"])
    assert outputs == ["2x32xf32" if stage == "linalg" else "memref<?x32xf32>"]


def test_the_page_does_without_graphviz(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    assert "cannot load Graphviz" in report(parse(GRAPH, w=normal(64, 32)))["layout"]["error"]


def test_a_tall_graph_is_cut_into_columns():
    """Residual blocks of a group each, which all read the first node too."""
    reads = {k: sorted({k - 1, *([0, k - 4] if k % 4 == 0 else [])}) for k in range(1, 401)}
    layout = lay_out({0: []} | reads, {k: (k - 1) // 4 * 4 + 1 for k in reads})
    assert 1 / 3 < layout.width / layout.height < 3 and len(layout.outlines) == 100
    for (x, y, w, h), (u, v, s, t) in combinations(layout.boxes.values(), 2):
        assert x + w <= u or u + s <= x or y + h <= v or v + t <= y
    drawn = {(min(end, x), max(end, x)) for end, others, _ in layout.edges for x in others}
    assert drawn == {(source, k) for k, sources in reads.items() for source in sources}


@pytest.mark.parametrize("dot", [(Dot.HALVES,), (Dot.UNSIGNED_SIGNED, True), (Dot.SIGNED,)])
def test_the_peak_of_each_kind_of_dot_product_can_be_measured(dot, monkeypatch):
    monkeypatch.setattr("lowerline.tools.peak._RUNS", 1)
    assert 0 < measure_peak(None, 1, *dot) < np.inf
