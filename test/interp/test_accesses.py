"""Lowered IR from a file stays within its arrays, and holds no more of them than it needs."""

import tracemalloc

import numpy as np
import pytest
from compiling import text_of
from models import parse

import lowerline
from lowerline.interp.plans import HOT

ROW = "memref<4xf32>"
FEEDS = {"x": np.arange(4, dtype=np.float32), "i": np.int64([3, 1])}


def load(tmp_path, text, backend):
    (path := tmp_path / "m.mlir").write_text(text)
    return lowerline.InferenceSession(path, backend=backend)


def copying(source, target):
    return f"""func.func @main(%x: {ROW}, %i: memref<2xi64>) -> {ROW} {{
        %c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index
        %c4 = arith.constant 4 : index  %y = memref.alloc() : {ROW}
        "scf.parallel"(%c0, %c4, %c1) <{{operandSegmentSizes = array<i32: 1, 1, 1, 0>}}> ({{
        ^body(%k: index):
          %next = arith.addi %k, %c1 : index  %last = arith.subi %k, %c1 : index
          %square = arith.muli %k, %k : index
          %v = memref.load {source} : {ROW}
          memref.store %v, {target} : {ROW}
          scf.reduce
        }}) : (index, index, index) -> ()
        func.return %y : {ROW} }}"""


@pytest.mark.parametrize(
    "source, target, message",
    [
        ("%x[%next]", "%y[%k]", "reads"),
        ("%x[%last]", "%y[%k]", "reads"),
        ("%x[%square]", "%y[%k]", "reads"),
        ("%x[%k]", "%y[%next]", "writes"),
        ("%x[%k]", "%y[%last]", "writes"),
    ],
)
def test_stray_accesses(tmp_path, backend, source, target, message):
    with pytest.raises(lowerline.RunError, match=f"the IR {message}"):
        load(tmp_path, copying(source, target), backend).run(None, FEEDS)
    assert FEEDS["x"].tolist() == [0, 1, 2, 3]


def test_an_index_is_tested_in_each_run(tmp_path, backend):
    """The interpreter replays a kernel's first run, and then a whole block's."""
    text = """#each = affine_map<(d0) -> (d0)>
    func.func @main(%x: tensor<4xf32>, %i: tensor<2xi64>) -> tensor<2xf32> attributes {ll.lowered} {
      %e = tensor.empty() : tensor<2xf32>
      %y = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel"]}
          ins(%i : tensor<2xi64>) outs(%e : tensor<2xf32>) {
      ^body(%a: i64, %old: f32):
        %at = arith.index_cast %a : i64 to index
        %v = tensor.extract %x[%at] : tensor<4xf32>
        linalg.yield %v : f32
      } -> tensor<2xf32>
      %z = arith.negf %y : tensor<2xf32>
      func.return %z : tensor<2xf32>
    }"""
    session = load(tmp_path, text, backend)
    for _ in range(3 * HOT):
        assert session.run(None, FEEDS)[0].tolist() == [-3, -1]
        with pytest.raises(lowerline.RunError, match="m.mlir:.*the IR reads"):
            session.run(None, FEEDS | {"i": np.int64([0, 4])})


@pytest.mark.parametrize("stage", ["linalg", "loops"])
def test_dead_arrays_go_inside_loops_too(tmp_path, stage):
    steps = " ".join(f"v{k + 1} = CumSum(v{k}, axis)" for k in range(20))
    graph = f"""g (float[100000] x, int64 n) => (y) {{
        y = Loop(n, "", x) <body = b (int64 i, bool go, float[100000] v0) => (on, v20) {{
            on = Identity(go) {steps} }}> }}"""
    module = lowerline.import_model(parse(graph, axis=np.array(0)))
    session = load(tmp_path, text_of(lowerline.lower(module, stage, optimize=False)), "interp")
    session.prepare()
    x = np.zeros(100_000, np.float32)
    tracemalloc.start()
    try:
        session.run(None, {"x": x, "n": 2})
        assert tracemalloc.get_traced_memory()[1] < 12 * x.nbytes
    finally:
        tracemalloc.stop()
