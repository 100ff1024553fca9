"""Models that need each kind of op that `export-upstream` rewrites."""

import numpy as np
from models import integers, normal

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
    "channels": """g (float[n, 16, 5, 5] x) => (y) {
        a = Conv(x, points)
        c = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(a, filters)
        y = GatherElements<axis = 1>(c, picks)
    }""",
    "bytes": """g (float[n, 16, 5, 5] x) => (y) {
        q, scale, zero = DynamicQuantizeLinear(x)
        rows = Flatten(q)
        y = MatMulInteger(rows, signed, zero)
    }""",
    "masks": """g (float[n, 16, 5, 5] x) => (y, m) {
        m = Less(x, limits)
        t = Transpose<perm = [0, 1, 3, 2]>(m)
        y = Where(t, x, limits)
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
    "points": normal(16, 16, 1, 1),
    "filters": normal(16, 16, 3, 3),
    "limits": normal(16, 5, 5),
    "picks": np.arange(90).reshape(2, 5, 3, 3) * 7 % 16,
    "signed": integers(np.int8, 400, 16),
    "table": normal(10, 8),
    "gain": np.float32([np.inf, -np.inf, np.nan, -0.0, 1e-40, 1, 2, 3]),
    "floats": normal(40),
    "halves": normal(40).astype(np.float16),
    "flags": normal(40) > 0,
    "octets": np.arange(200, 240, dtype=np.uint8),
    "few_flags": np.array([True, False]),
    "few_octets": np.uint8([3, 255]),
}


def exported(model, stage, folder):
    """The path of a model's export at that stage."""
    lowered, path = str(folder / "lowered.mlir"), folder / "exported.mlir"
    opt.main([str(model), "--lower-to", stage, "-o", lowered])
    opt.main([lowered, "-p", "export-upstream", "-o", str(path)])
    return path
