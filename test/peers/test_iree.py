"""IREE's parser and verifier, which are upstream MLIR's, accept the exported linalg stage."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
from models import normal, parse

from lowerline.tools import opt

GRAPHS = {
    "convolution": """g (float[n, 3, h, w] x) => (y) {
        c = Conv<pads = [1, 1, 1, 1]>(x, kernel)
        p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(c)
        y = Concat<axis = 1>(p, p)
    }""",
    "attention": """g (int64[n, t] ids) => (y) {
        e = Gather(table, ids)
        a = Attention<q_num_heads = 2, kv_num_heads = 2, is_causal = 1>(e, e, e)
        l = LayerNormalization(a, gain)
        y = Gelu(l)
    }""",
    "types": """g (float16[40] h, uint8[40] u, float[40] f) => (a, b, c, d) {
        s = Add(h, halves)
        a = Where(flags, s, h)
        b = Max(u, octets)
        c = Mod<fmod = 1>(f, floats)
        d = Where(few_flags, few_octets, few_octets)
    }""",
    "loop": """g (int64 count, float[40] x) => (y) {
        y = Loop(count, , x) <body = b (int64 i, bool go, float[40] v) => (bool on, float[40] w) {
            on = Identity(go)
            w = Mul(v, floats)
        }>
    }""",
}
WEIGHTS = {
    "kernel": normal(4, 3, 3, 3),
    "table": normal(10, 8),
    "gain": np.float32([np.inf, -np.inf, np.nan, -0.0, 1e-40, 1, 2, 3]),
    "floats": normal(40),
    "halves": normal(40).astype(np.float16),
    "flags": normal(40) > 0,
    "octets": np.arange(200, 240, dtype=np.uint8),
    "few_flags": np.array([True, False]),
    "few_octets": np.uint8([3, 255]),
}


def reprinted(tmp_path, graph):
    model, exported = tmp_path / "model.onnx", tmp_path / "exported.mlir"
    onnx.save(parse(GRAPHS[graph], opset=23, **WEIGHTS), model)
    opt.main([str(model), "-p", "convert-onnx-to-linalg,fuse,export-upstream", "-o", str(exported)])
    command = [sys.executable, "-m", "iree.compiler.tools.scripts.iree_opt", exported]
    return subprocess.check_output(command, text=True)


@pytest.mark.parametrize("graph", GRAPHS)
def test_it_verifies(tmp_path, graph):
    assert "linalg.generic" in reprinted(tmp_path, graph)


def test_the_weights_arrive(tmp_path):
    assert WEIGHTS["kernel"].tobytes().hex().upper() in reprinted(tmp_path, "convolution")
