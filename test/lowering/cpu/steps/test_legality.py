"""Each reason for which a schedule is impossible."""

import re
from functools import cache

import numpy as np
import pytest
from compiling import text_of
from models import integers, normal, parse

import lowerline

GRAPHS = {
    "neg": "g (float[4, 16] x) => (y) { y = Neg(x) }",
    "product": "g (float[4, 16] x, float[16, 16] v) => (y) { y = MatMul(x, v) }",
    "bytes": "g (uint8[4, 16] x) => (y) { y = MatMulInteger(x, bytes) }",
    "halves": """g (int16[4, 16] x) => (y) {
        a = Cast<to = 6>(x) b = Cast<to = 6>(bytes) y = MatMul(a, b) }""",
    "conv": "g (float[1, 8, 6, 6] x) => (y) { y = Conv(x, w) }",
    "attention": "g (float[1, 2, 9, 8] x) => (y) { y = Attention(x, x, x) }",
    "squared": """g (float[9, 9] x) => (y) {
        s = MatMul(x, x) p = Softmax(s) q = Mul(p, p) y = MatMul(q, x) }""",
    "softmax": "g (float[n, 16] x) => (y) { y = Softmax(x) }",
    "scan": "g (float[4, 16] x) => (y) { y = CumSum(x, axis) }",
}
TILE = "contraction, lanes = 8, tile = [2, 8]"
WINOGRAD = f"winograd, lanes = 8, product = <{TILE}>, direct = <{TILE}, pack>"
ATTENTION = "attention, lanes = 8, tile = [2, 8], block = 8"


@cache
def kernels(name):
    weights = {"w": normal(8, 8, 3, 3), "bytes": integers(np.int8, 16, 16), "axis": np.array(1)}
    module = lowerline.import_model(parse(GRAPHS[name], 23, **weights))
    return text_of(lowerline.lower(module, "kernels", cpu="avx2"))


@pytest.mark.parametrize(
    "name, schedule, reason",
    [
        ("neg", "scalar", "lanes must be one of"),
        ("neg", "scalar, lanes = 8, task = 9999999999", "no number may be above"),
        ("neg", "reduction, lanes = 8, unroll = 0", "unroll must be from 1 to 64"),
        ("neg", "reduction, lanes = 8", "the op reduces nothing"),
        ("neg", "parallel, lanes = 8, tile = [8]", "it needs a tile of rows and columns"),
        ("neg", "parallel, lanes = 8, tile = [1, 12]", "the columns must fill vectors of 8 lanes"),
        ("neg", "parallel, lanes = 8, tile = [64, 64]", "a tile holds at most 256 vectors"),
        ("neg", "transpose, lanes = 8", "just one operand that is contiguous along another loop"),
        ("neg", "walk, lanes = 8, tile = [1, 8]", "the op has no scf.for"),
        ("neg", "walk, lanes = 8, tile = [9, 8]", "a tile has at most 64 walks"),
        ("neg", TILE, "it needs a contraction in which"),
        ("neg", ATTENTION, "the op is no ll.attention"),
        ("neg", "builtin, lanes = 8", "it is not for a loop nest"),
        ("product", f"{TILE}, tails = [2]", "tails must be fewer rows than the tile has"),
        ("product", f"{TILE}, widen", "widen, stage and dot need pack"),
        ("product", f"{TILE}, pack, widen, stage", "stage excludes widen and dot"),
        ("product", f"{TILE}, pack, dot = us", "dot needs two factors of narrow integers"),
        ("product", WINOGRAD, "it needs a float32 or quantized convolution of stride 1"),
        ("bytes", f"{TILE}, pack, paired = 1", "paired needs dot"),
        ("bytes", f"{TILE}, pack, dot = ss, paired = 1", "paired = 1 needs dot = us"),
        ("bytes", f"{TILE}, pack, dot = us, paired = 2", "only 0 steps are sure to fit"),
        ("halves", f"{TILE}, pack, dot = us", "the factors cannot be laid out as dot = us"),
        ("conv", f"{WINOGRAD}, outputs = [2]", "outputs needs 2 numbers"),
        ("conv", f"{WINOGRAD}, outputs = [2, 9]", "with 3 taps, outputs must be one of"),
        ("conv", "winograd, lanes = 8, outputs = [2, 2]", "must be contraction schedules"),
        ("conv", f"{WINOGRAD}, outputs = [4, 4], rows = 1, block = 1", "no loop over tiles"),
        ("attention", TILE, "ll.attention needs an attention schedule"),
        ("attention", "attention, lanes = 8", "it needs a tile"),
        ("attention", "attention, lanes = 8, tile = [2, 8]", "block must be at least"),
        ("attention", f"{ATTENTION}, decode = 2", "it needs a tile"),
        ("attention", f"{ATTENTION}, keys = 5000", "keys must be at most 1536"),
        ("attention", f"{ATTENTION}, skip = 1", "skip needs a mask"),
        ("squared", f"{ATTENTION}, keys = 8", "only keeps or clears whole rows"),
        ("softmax", "group, rows = 2, block = 4", "its nests share only 1 loops as rows"),
        ("softmax", "scalar, lanes = 8", "a function takes a group schedule"),
        ("scan", "scalar, lanes = 8", "ll.scan is builtin"),
    ],
)
def test_impossible_schedules(name, schedule, reason, tmp_path):
    text = re.sub(r"#ll\.schedule<[^}]*", f"#ll.schedule<{schedule}>", kernels(name), count=1)
    (path := tmp_path / "edited.mlir").write_text(text)
    with pytest.raises(lowerline.ModelError, match=rf"@\w+: .*{reason}"):
        lowerline.lower(lowerline.import_model(path), "vector")
