import numpy as np
import pytest
from models import assert_close, assert_matches_onnxruntime, floats, load, normal, parse

import lowerline
from lowerline.support.errors import RunError

DOUBLING = """g (int64 most, bool go, float[2] x, float limit) => (float[2] y, float[?, 2] seen) {
  y, seen = Loop(most, go, x) <body = b (int64 i, bool c, float[2] v)
      => (bool again, float[2] twice, float[2] before) {
    twice = Add(v, v)
    before = Identity(v)
    top = ReduceMax<keepdims = 0>(twice)
    again = Less(top, limit)
  }>
}"""


def test_scan_outputs_hold_the_values_of_the_iterations_that_ran(backend):
    model = load(DOUBLING, backend)
    for most, go, trips in [(2**63 - 1, True, 5), (3, True, 3), (0, True, 0), (9, False, 0)]:
        feeds = {"most": most, "go": go, "x": floats(1, 2), "limit": 50.0}
        seen = (2.0 ** np.arange(trips)[:, None] * [1, 2]).astype(np.float32)
        assert_close(model.run(None, feeds), [floats(1, 2) * 2**trips, seen], 0)


def test_a_carried_value_grows_and_is_stacked_from_outer_weights(backend):
    graph = """g (int64 n, float[?, 3] x) => (float[?, 3] y, float[?, 3] sums) {
      y, sums = Loop(n, "", x) <body = b (int64 i, bool c, float[?, 3] v)
          => (bool again, float[?, 3] longer, float[3] sum) {
        again = Identity(c)
        sum = ReduceSum<keepdims = 0>(v, zero)
        product = MatMul(sum, w)
        row = Unsqueeze(product, zero)
        longer = Concat<axis = 0>(v, row)
      }>
    }"""
    model = parse(graph, w=normal(3, 3), zero=np.array([0]))
    assert_matches_onnxruntime(backend, model, {"n": np.array(5), "x": normal(2, 3)})


def test_carried_values_swap_and_leave_the_input_alone(backend):
    graph = """g (int64 n, float[2] a, float[2] b) => (float[2] p, float[2] q) {
      p, q = Loop(n, "", a, b) <body = f (int64 i, bool c, float[2] u, float[2] v)
          => (bool again, float[2] next, float[2] sum) {
        again = Identity(c)
        next = Identity(v)
        sum = Add(u, v)
      }>
    }"""
    a, b = floats(0, 1), floats(1, 1)
    results = load(graph, backend).run(None, {"n": 6, "a": a, "b": b})
    assert_close([*results, a, b], [floats(8, 13), floats(13, 21), floats(0, 1), floats(1, 1)], 0)


def test_a_long_loop_needs_no_more_stack(backend):
    graph = """g (int64 n, float[4096] x) => (float[4096] y, float[?] firsts) {
      y, firsts = Loop(n, "", x) <body = b (int64 i, bool c, float[4096] v)
          => (bool again, float[4096] next, float top) {
        again = Identity(c)
        more = Add(v, one)
        top = ReduceMax<keepdims = 0>(more)
        next = Max(more, top)
      }>
    }"""
    count = 200_000 if backend == "native" else 300
    feeds = {"n": count, "x": np.zeros(4096, np.float32)}
    results = load(graph, backend, {"one": np.float32(1)}).run(None, feeds)
    expected = [np.full(4096, count, np.float32), np.arange(1, count + 1, dtype=np.float32)]
    assert_close(results, expected, 0)


def test_loops_and_branches_nest(backend):
    graph = """g (int64 n, float[?] x) => (float[?] y, float[?, ?] all) {
      y, all = Loop(n, "", x) <body = outer (int64 i, bool c, float[?] v)
          => (bool c2, float[?] w, float[?] seen) {
        c2 = Identity(c)
        w = Loop(i, "", v) <body = inner (int64 j, bool d, float[?] u) => (bool d2, float[?] z) {
          d2 = Identity(d)
          rest = Mod(j, two)
          odd = Cast<to = 9>(rest)
          z = If(odd) <then_branch = t () => (float[?] p) { p = Add(u, x) },
                       else_branch = e () => (float[?] q) { q = Sin(u) }>
        }>
        seen = Neg(w)
      }>
    }"""
    model = parse(graph, two=np.array(2))
    assert_matches_onnxruntime(backend, model, {"n": np.array(5), "x": normal(3)})


PREFIXES = """g (int64 n, int64[1] step, float[4] x) => (float[?, ?] rows) {
  rows = Loop(n, "") <body = b (int64 i, bool c) => (bool again, float[?] row) {
    again = Identity(c)
    less = Mul(i, step)
    end = Sub(three, less)
    row = Slice(x, zero, end)
  }>
}"""


def test_scan_outputs_of_run_time_sizes_must_agree(backend):
    model = load(PREFIXES, backend, {"zero": np.array([0]), "three": np.array([3])})
    feeds = {"n": 2, "step": [0], "x": floats(1, 2, 3, 4)}
    assert model.run(None, feeds)[0].tolist() == [[1, 2, 3]] * 2
    assert model.run(None, feeds | {"n": 0})[0].shape == (0, 0)
    with pytest.raises(RunError, match="an iteration gives 2 to stack on 3"):
        model.run(None, feeds | {"step": [1]})


def test_a_rank_that_changes_between_iterations_is_refused():
    graph = """g (int64 n, float[2] x) => (float[] y) {
      y = Loop(n, "", x) <body = b (int64 i, bool c, float[] v) => (bool again, float[] w) {
        again = Identity(c)
        w = Unsqueeze(v, zero)
      }>
    }"""
    with pytest.raises(lowerline.Error, match="iterations give .* rank 1 and .* rank 2"):
        load(graph, "interp", {"zero": np.array([0])}).prepare()


def test_a_value_that_is_only_passed_on_stays_a_constant(backend):
    graph = """g (int64 n, float[2, 2] x) => (float[2, 2] y, int64[1] same) {
      y, same = Loop(n, "", x, zero) <body = b (int64 i, bool c, float[2, 2] v, int64[1] axes)
          => (bool again, float[2, 2] w, int64[1] kept) {
        again = Identity(c)
        kept = Identity(axes)
        sum = ReduceSum(v, axes)
        w = Add(v, sum)
      }>
    }"""
    model = parse(graph, zero=np.array([0]))
    assert_matches_onnxruntime(backend, model, {"n": np.array(2), "x": normal(2, 2)})


def choice(then, otherwise, shape="[2, 3]"):
    return f"""g (bool c, float{shape} x, int64 k) => (float[] z) {{
      y = If(c) <then_branch = t () => (float[] p) {{ p = {then} }},
                 else_branch = e () => (float[] q) {{ q = {otherwise} }}>
      z = Neg(y)
    }}"""


@pytest.mark.parametrize(
    ("failing", "message"), [("MatMul(x, x)", "cannot multiply"), ("Gather(x, k)", "out of range")]
)
def test_a_branch_fails_only_when_taken(backend, failing, message):
    model, x = load(choice(failing, "Add(x, w)"), backend, {"w": floats(1, 2, 3)}), normal(2, 3)
    with pytest.raises(lowerline.Error, match=message):
        model.run(None, {"c": True, "x": x, "k": 7})
    assert_close(model.run(None, {"c": False, "x": x, "k": 7}), [-(x + floats(1, 2, 3))], 0)


def test_branches_differ_in_size_or_in_rank(backend):
    x = normal(2, 3)
    for then, expected in [("Transpose(x)", x.T), ("Gather(x, k)", x[1])]:
        model = load(choice(then, "Identity(x)"), backend)
        for c in (True, False, True):
            assert_close(model.run(None, {"c": c, "x": x, "k": 1}), [-(expected if c else x)], 0)


def test_a_branch_may_need_a_value_of_its_own_at_compile_time(backend):
    graph = """g (bool c, float[2, 3] x, int64[1] k) => (float[?] y) {
      y = If(c) <
        then_branch = t () => (float[?] p) { a = Abs(k)  p = ReduceSum<keepdims = 0>(x, a) },
        else_branch = e () => (float[?] q) { q = Reshape(x, k) }>
    }"""
    model, x = load(graph, backend), normal(2, 3)
    assert_close(model.run(None, {"c": True, "x": x, "k": [-1]}), [x.sum(1)])
    assert_close(model.run(None, {"c": False, "x": x, "k": [-1]}), [x.ravel()], 0)


def test_a_size_of_one_broadcasts_inside_a_branch(backend):
    model = load(choice("Add(x, w)", "Identity(x)", "[?]"), backend, {"w": floats(1, 2, 3)})
    assert model.run(None, {"c": True, "x": floats(1), "k": 0})[0].tolist() == [-2, -3, -4]


SUMS = """<body = b (float[2] s, float[2] p, float[2] q) => (float[2] t, float[2] u, float[2] v) {
  u = Mul(p, q)
  t = Add(s, u)
  v = Identity(t)
}, num_scan_inputs = 2"""


def test_scan_follows_its_axes_and_directions(backend):
    graph = f"""g (float[2] s0, float[?, 2] x, float[2, ?] y)
        => (float[2] s1, float[?, 2] a, float[2, ?] z) {{
      s1, a, z = Scan(s0, x, y) {SUMS}, scan_input_axes = [0, -1], scan_input_directions = [1, 0],
        scan_output_axes = [0, 1], scan_output_directions = [0, 1]>
    }}"""
    feeds = {"s0": normal(2), "x": normal(4, 2), "y": normal(2, 4)}
    assert_matches_onnxruntime(backend, parse(graph), feeds)
    model = load(graph, backend)
    empty = model.run(None, feeds | {"x": normal(0, 2), "y": normal(2, 0)})
    assert_close(empty, [feeds["s0"], normal(0, 2), normal(2, 0)], 0)
    with pytest.raises(RunError, match="differ in length: 4 and 3"):
        model.run(None, feeds | {"y": normal(2, 3)})


def test_the_first_scan_takes_a_batch_of_lengths(backend):
    graph = f"""g (int64[3] n, float[3, 2] s0, float[3, 4, 2] x, float[3, 4, 2] y)
        => (float[3, 2] s1, float[3, 4, 2] a, float[3, 4, 2] z) {{
      s1, a, z = Scan(n, s0, x, y) {SUMS}, directions = [0, 1]>
    }}"""
    feeds = {"n": np.array([4, 1, 3]), "s0": normal(3, 2), "x": normal(3, 4, 2)}
    assert_matches_onnxruntime(backend, parse(graph, 8), feeds | {"y": normal(3, 4, 2, seed=1)})


def test_a_loop_without_a_condition_input_breaks(backend):
    model = parse(DOUBLING.replace("Loop(most, go, x)", 'Loop(most, "", x)'))
    feeds = {"most": 9, "go": True, "x": floats(1, 2), "limit": np.float32(50)}
    assert_matches_onnxruntime(backend, model, {key: np.array(x) for key, x in feeds.items()})


SLICED_LISTS = """g (float[?] x, int64[?] list) => (y) {
  y = Loop(two, "") <body = b (int64 i, bool c) => (bool again, float total) {
    again = Identity(c)
    at = Unsqueeze(i, zero)  after = Add(at, one)  item = Slice(list, at, after)
    rest = Slice(list, at, end)  pair = Concat<axis = 0>(rest, rest)
    first = Slice(x, at, after)  %s
    total = ReduceSum<keepdims = 0>(z)
  }>
}"""
BOUNDS = {"zero": np.int64([0]), "one": np.int64([1]), "two": np.int64(2), "end": np.int64([9])}


@pytest.mark.parametrize(
    "nodes",
    [
        "next = Add(item, one)  z = Slice(x, item, next)",
        "shape = Concat<axis = 0>(item, item)  z = Expand(first, shape)",
        "ones = ConstantOfShape<value = float[1] {1}>(item)  z = Reshape(ones, item)",
        "z = Squeeze(first)",
        # This is how PyTorch writes `squeeze(0)`.
        """size = Shape(first)  fits = Equal(size, one)
        z = If(fits) <then_branch = t () => (a) { a = Squeeze(first, zero) },
                      else_branch = e () => (b) { b = Identity(first) }>""",
    ],
)
def test_a_slice_of_one_item_in_a_loop_may_decide_a_rank(backend, nodes):
    model = parse(SLICED_LISTS % nodes, **BOUNDS)
    assert_matches_onnxruntime(backend, model, {"x": floats(1, 2, 4), "list": np.int64([2, 1])})


def test_a_slice_that_decides_a_rank_must_keep_its_length():
    model = load(SLICED_LISTS % "z = Expand(first, item)", weights=BOUNDS)
    with pytest.raises(RunError, match="must always be 1, not 0"):
        model.run(None, {"x": floats(1, 2, 4), "list": np.int64([2])})


@pytest.mark.parametrize(
    "nodes, total",
    [
        ("z = Slice(x, rest, end)", 4),
        ("z = Pad(x, pair, first)", 11),
        ("z = Tile(x, rest)", 14),
        ('z = Resize(x, "", "", rest)', 5),
        ('scales = Cast<to = 1>(rest)  z = Resize(x, "", scales)', 14),
    ],
)
def test_a_list_in_a_loop_has_the_length_that_its_node_needs(nodes, total):
    model = load((SLICED_LISTS % nodes).replace("Loop(two,", "Loop(one,"), weights=BOUNDS)
    assert model.run(None, {"x": floats(1, 2, 4), "list": np.int64([2])})[0].tolist() == [total]
