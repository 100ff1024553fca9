import numpy as np
import pytest
from models import assert_close, load, normal

from lowerline.support.errors import InputError, RunError

ITEMS = [normal(2, 3), normal(0, 3), normal(1, 3), normal(4, 3)]


def test_positions_known_only_at_run_time(backend):
    graph = """g (seq(float[?, 3]) s, float[?, 3] x, int64 p, int32 q)
        => (seq(float[]) more, seq(float[]) fewer, float[] item, int64 n, seq(float[]) same) {
      more = SequenceInsert(s, x, p)
      fewer = SequenceErase(more, q)
      item = SequenceAt(more, q)
      n = SequenceLength(fewer)
      same = Identity(s)
    }"""
    model, x = load(graph, backend), normal(3, 3)
    for p, q in [(0, 1), (4, -1), (-1, 0), (2, 2), (-4, -5)]:
        more, fewer, item, n, same = model.run(None, {"s": ITEMS, "x": x, "p": p, "q": q})
        expected = [*ITEMS[:p], x, *ITEMS[p:]]
        assert_close(more, expected, 0)
        assert_close([item, n], [expected.pop(q), np.array(4)], 0)
        assert_close(fewer + same, expected + ITEMS, 0)
    with pytest.raises(RunError, match="position 5 is out of range for a sequence of 4 items"):
        model.run(None, {"s": ITEMS, "x": x, "p": 5, "q": 0})


def test_two_insertions_into_one_sequence_do_not_meet(backend):
    graph = """g (seq(float[?]) s, float[1] x, float[1] y) => (seq(float[]) a, seq(float[]) b) {
      roomy = SequenceInsert(s, x)
      a = SequenceInsert(roomy, x)
      b = SequenceInsert(roomy, y)
    }"""
    items, x, y = [normal(2), normal(3), normal(4)], normal(1), normal(1, seed=1)
    a, b = load(graph, backend).run(None, {"s": items, "x": x, "y": y})
    assert_close(a + b, [*items, x, x, *items, x, y], 0)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_split_and_concatenate_by_run_time_lengths(backend, axis):
    graph = f"""g (float[?, ?, ?] x, int64[?] lengths) => (seq(float[]) s, float[] y) {{
      s = SplitToSequence<axis = {axis}>(x, lengths)
      y = ConcatFromSequence<axis = {axis}>(s)
    }}"""
    model, x = load(graph, backend), normal(6, 6, 6)
    pieces, y = model.run(None, {"x": x, "lengths": [0, 2, 0, 3, 1, 0]})
    assert_close([*pieces, y], [*np.split(x, [0, 2, 2, 5, 6], axis), x], 0)
    with pytest.raises(RunError, match="add up to 5, not 6"):
        model.run(None, {"x": x, "lengths": [2, 3]})


def test_stacking_needs_items_of_one_shape(backend):
    graph = """g (seq(float[?, ?]) s) => (float[] y) {
      y = ConcatFromSequence<axis = -2, new_axis = 1>(s)
    }"""
    model, items = load(graph, backend), list(normal(4, 2, 3))
    assert_close(model.run(None, {"s": items}), [np.stack(items, -2)], 0)
    with pytest.raises(RunError, match="differ in shape"):
        model.run(None, {"s": ITEMS})
    with pytest.raises(RunError, match="is empty"):
        model.run(None, {"s": []})


def test_a_loop_appends_and_reads_back(backend):
    graph = """g (int64 n, float[?] x) => (float[] y) {
      none = SequenceEmpty()
      s = Loop(n, "", none) <body = b (int64 i, bool c, seq(float[]) t)
          => (bool again, seq(float[]) u) {
        again = Identity(c)
        started = Cast<to = 9>(i)
        last = If(started) <then_branch = f () => (float[] p) { p = SequenceAt(t, end) },
                            else_branch = e () => (float[] q) { q = Identity(x) }>
        next = Add(last, x)
        u = SequenceInsert(t, next)
      }>
      y = ConcatFromSequence<axis = 0, new_axis = 1>(s)
    }"""
    x = np.array([1, 2, 3], np.float32)
    results = load(graph, backend, {"end": np.array(-1)}).run(None, {"n": 20, "x": x})
    assert_close(results, [np.arange(2, 22, dtype=np.float32)[:, None] * x], 0)


def test_items_of_several_ranks(backend):
    graph = "g (seq(float[]) s, int64 p) => (float[] y) { y = SequenceAt(s, p) }"
    model, items = load(graph, backend), [normal(2, 3), normal(), normal(4)]
    for position, item in enumerate(items):
        assert_close(model.run(None, {"s": items, "p": position}), [np.asarray(item)], 0)


def test_a_map_over_strings_and_over_nothing(backend):
    graph = """g (seq(string[]) s, string x) => (seq(bool[]) t) {
      t = SequenceMap(s, x) <body = b (string[] a, string z) => (bool[] e) { e = Equal(a, z) }>
    }"""
    model = load(graph, backend)
    (found,) = model.run(None, {"s": [["a", "b"], ["b"]], "x": "b"})
    assert [x.tolist() for x in found] == [[False, True], [True]]
    assert model.run(None, {"s": [], "x": "b"}) == [[]]
    assert model.get_outputs()[0].type == "seq(tensor(bool))"


def test_optionals_come_and_go(backend):
    graph = """g (optional(float[?]) x) => (optional(float[]) y, bool has) {
      has = OptionalHasElement(x)
      y = If(has) <
        then_branch = t () => (optional(float[]) p) {
          v = OptionalGetElement(x)
          w = Neg(v)
          p = Optional(w)
        },
        else_branch = e () => (optional(float[]) q) { q = Optional<type: type_proto = float[]>() }>
    }"""
    model, x = load(graph, backend), normal(3)
    assert_close(model.run(None, {"x": x}), [-x, np.array(True)], 0)
    assert model.run(None, {"x": None}) == model.run(None, {}) == [None, False]
    assert model.get_outputs()[0].type == "optional(tensor(float))"


def test_an_absent_optional_has_no_element(backend):
    model = load("g (optional(float[]) x) => (float[] y) { y = OptionalGetElement(x) }", backend)
    with pytest.raises(RunError, match="is absent"):
        model.run(None, {})


@pytest.mark.parametrize(
    ("feed", "message"),
    [(normal(2, 3), "must be a list"), ([np.zeros((1, 3))], "double"), ([normal(3)], "shape")],
)
def test_a_feed_must_be_a_list_of_the_declared_tensors(feed, message):
    model = load("g (seq(float[?, 3]) s) => (int64 n) { n = SequenceLength(s) }", "interp")
    with pytest.raises(InputError, match=message):
        model.run(None, {"s": feed})


def test_a_loop_over_an_empty_sequence_of_unknown_rank(backend):
    graph = """g (seq(float[]) s, float x) => (float y) {
      n = SequenceLength(s)
      y = Loop(n, "", x) <body = b (int64 i, bool c, float v) => (bool again, float w) {
        again = Identity(c)
        item = SequenceAt(s, i)
        w = Add(v, item)
      }>
    }"""
    model = load(graph, backend)
    assert [model.run(None, {"s": s, "x": 1})[0] for s in ([], [2, 3])] == [1, 6]
