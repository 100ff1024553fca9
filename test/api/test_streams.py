"""A stream gives what runs of the session do when the caller carries the values."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tensorflow_files as tf
from guard_pages import guard_pages
from models import assert_close, floats, load, normal, onnxruntime_results, parse
from processes import ctrl_c_after, run_script

import lowerline
from lowerline.lowering.passes.stabilize import Stabilize
from lowerline.support import plugins

CONCAT = """g (float[b,n,4] x, int64[1] at, float[b,p,4] past) => (y, float[b,t,4] present, z) {
    present = Concat<axis=1>(past, x)
    keys = Transpose<perm=[0,2,1]>(present)
    scores = MatMul(x, keys)
    weights = Softmax(scores)
    y = MatMul(weights, present)
    z = Gather<axis=1>(present, at)
}"""
GROUPED = """g (float[b,n,64] qkv, int32[b] last, int32 total, float[b,2,p,w] k, float[b,2,p,w] v)
        => (y, float[b,2,t,w] k2, float[b,2,t,w] v2) {
    y, k2, v2 = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2>
        (qkv, "", "", k, v, last, total)
}"""
ATTENTION = """g (float[b,2,n,8] x, float[b,2,p,8] k, float[b,2,p,8] v)
        => (y, float[b,2,t,8] k2, float[b,2,t,8] v2) {
    negated = Neg(x)
    y, k2, v2 = Attention<is_causal=1>(x, x, negated, "", k, v)
}"""
SCATTER = """g (float[b,2,n,4] x, int64[b] start, int64[1] at, float[b,2,6,4] cache) => (y, after) {
    after = TensorScatter<mode="%s">(cache, x, start)
    y = Gather<axis=2>(after, at)
}"""
MERGED = """g (float[1,n,4] x, bool[1] has_past, float[1,p,4] past) => (y, float[1,t,4] present) {
    y, present = If(has_past) <
        then_branch = a () => (sum, all) {
            all = Concat<axis=1>(past, x)
            sum = ReduceSum(all)
        },
        else_branch = b () => (sum, all) {
            all = Neg(x)
            sum = ReduceSum(all)
        }>
}"""
EMPTY = {"past": np.zeros((1, 0, 4), np.float32)}


def tokens(count, at=0, seed=0):
    return {"x": normal(1, count, 4, seed=seed), "at": np.int64([at])}


def session_of(graph, backend, opset=24):
    return lowerline.InferenceSession(parse(graph, opset), backend=backend)


def follow(stream, run, names, carried, state, steps, tolerance=1e-5):
    """`run` takes all feeds, and gives the outputs of these `names`."""
    for feeds in steps:
        expected = dict(zip(names, run(feeds | state)))
        state = {name: expected[output] for name, output in carried.items()}
        others = [x for name, x in expected.items() if name not in carried.values()]
        assert_close(stream.run(None, feeds), others, tolerance)
        assert_close([stream.state[name] for name in state], state.values(), tolerance)


def follow_onnxruntime(backend, model, carried, first, steps):
    stream = lowerline.InferenceSession(model, backend=backend).stream(carried, first)
    names = [x.name for x in model.graph.output]
    follow(stream, lambda x: onnxruntime_results(model, x), names, carried, first, steps)
    return stream


def stays_in_place(stream, feeds):
    before = [x.ctypes.data for x in stream._state.buffers]
    stream.run(None, feeds)
    return before == [x.ctypes.data for x in stream._state.buffers]


def test_concat(backend):
    steps = [tokens(n, seed=k) for k, n in enumerate([3, 1, 0, 1, 70, 1])]
    stream = follow_onnxruntime(backend, parse(CONCAT), {"past": "present"}, EMPTY, steps)
    assert backend != "native" or stays_in_place(stream, tokens(1))


def test_one_position_at_a_time(backend):
    model, steps = parse(CONCAT.replace("[b,n,4]", "[1,1,4]")), [tokens(1, seed=k) for k in (1, 2)]
    follow_onnxruntime(backend, model, {"past": "present"}, EMPTY, steps)


def grouped_step(count, total, last=None, batch=1):
    last = np.int32(last or [total - 1] * batch)
    return {
        "qkv": normal(len(last), count, 64, seed=total),
        "last": last,
        "total": np.array(total, np.int32),
    }


def test_group_query_attention(backend):
    first = dict.fromkeys("kv", np.zeros((1, 2, 0, 8), np.float32))
    steps = [grouped_step(*x) for x in [(5, 5), (1, 6), (1, 7), (70, 77), (1, 78)]]
    stream = follow_onnxruntime(backend, parse(GROUPED), {"k": "k2", "v": "v2"}, first, steps)
    assert backend != "native" or stays_in_place(stream, grouped_step(1, 79))


def test_rows_of_different_lengths_fall_back(backend):
    first, carried = dict.fromkeys("kv", np.zeros((2, 2, 0, 8), np.float32)), {"k": "k2", "v": "v2"}
    session = session_of(GROUPED, backend)
    steps = [grouped_step(4, 4, [3, 1]), grouped_step(1, 5, [4, 2]), grouped_step(1, 6, [5, 5])]
    stream, names = session.stream(carried, first), ["y", "k2", "v2"]
    follow(stream, lambda x: session.run(None, x), names, carried, first, steps)


def test_attention(backend):
    first, carried = dict.fromkeys("kv", normal(2, 2, 3, 8)), {"k": "k2", "v": "v2"}
    session, steps = session_of(ATTENTION, backend), [{"x": normal(2, 2, n, 8)} for n in (4, 1, 2)]
    stream, names = session.stream(carried, first), ["y", "k2", "v2"]
    follow(stream, lambda x: session.run(None, x), names, carried, first, steps)
    assert backend != "native" or stays_in_place(stream, steps[1])


def scatter_step(count, start, at=0):
    return {"x": normal(2, 2, count, 4), "start": np.int64(start), "at": np.int64([at])}


@pytest.mark.parametrize(("mode", "start"), [("linear", [3, 1]), ("circular", [5, 10])])
def test_tensor_scatter_is_undone_when_a_run_fails(backend, mode, start):
    first, carried = {"cache": normal(2, 2, 6, 4)}, {"cache": "after"}
    session = session_of(SCATTER % mode, backend)
    stream = session.stream(carried, first)
    steps = [scatter_step(2, [0, 4]), scatter_step(1, start)]
    follow(stream, lambda x: session.run(None, x), ["y", "after"], carried, first, steps)
    assert backend != "native" or stays_in_place(stream, steps[1])
    before = stream.state
    for _ in range(2):
        with pytest.raises(lowerline.RunError, match="out of range"):
            stream.run(None, scatter_step(3, start, at=6))
    assert backend != "native" or stream._state.buffers[0].tolist() != before["cache"].tolist()
    follow(stream, lambda x: session.run(None, x), ["y", "after"], carried, before, steps[:1])
    stream.reset()
    np.testing.assert_equal(stream.state, {"cache": normal(2, 2, 6, 4)})


def test_a_scattered_cache_that_is_read_again_is_copied(backend):
    graph = (SCATTER % "linear").replace("y = Gather<axis=2>(after, at)", "y = Sub(after, cache)")
    first, carried = {"cache": normal(2, 2, 6, 4)}, {"cache": "after"}
    session, steps = session_of(graph, backend), [scatter_step(2, [0, 4])]
    stream = session.stream(carried, first)
    follow(stream, lambda x: session.run(None, x), ["y", "after"], carried, first, steps)


def test_a_merged_decoder(backend):
    steps = [{"x": normal(1, 2, 4, seed=k), "has_past": np.array([k % 3 > 0])} for k in range(5)]
    stream = follow_onnxruntime(backend, parse(MERGED), {"past": "present"}, EMPTY, steps)
    assert backend != "native" or stays_in_place(stream, steps[1])


@pytest.mark.parametrize(
    "body",
    [
        "all = Concat<axis=0>(a, x)  a2 = Slice(all, back, end)  b2 = Identity(b)",  # a window
        "a2 = Concat<axis=0>(b, x)  b2 = Concat<axis=0>(a, x, x)",
        "a2 = Concat<axis=0>(a, x)  b2 = Concat<axis=0>(a2, b)",
        "a2 = Concat<axis=0>(a, x)  b2 = Concat<axis=0>(a, a)",
        "c = Concat<axis=0>(a, x)  a2 = Concat<axis=0>(c, a)  b2 = Identity(a2)",
        "a2 = Concat<axis=0>(x, a)  b2 = Identity(a)",
    ],
)
def test_caches_that_do_more_than_grow(backend, body):
    graph = f"g (float[n] x, float[p] a, float[q] b) => (y, a2, b2) {{ {body}  y = Neg(a) }}"
    model = parse(graph, back=np.int64([-3]), end=np.int64([99]))
    first, steps = {"a": floats(1), "b": floats()}, [{"x": normal(n)} for n in (2, 1, 40)]
    follow_onnxruntime(backend, model, {"a": "a2", "b": "b2"}, first, steps)


def test_a_wrong_guess_at_the_sizes_falls_back():
    model = parse(
        "g (float[?,?] x, float[?,?] a) => (y, a2) { a2 = Concat<axis=0>(a, x) y = Neg(a) }"
    )
    steps = [{"x": normal(n, 3)} for n in (2, 1)]
    follow_onnxruntime("native", model, {"a": "a2"}, {"a": normal(1, 3)}, steps)


def test_halves(backend):
    model = parse(CONCAT.replace("float[", "float16["))
    session, first = (
        lowerline.InferenceSession(model, backend=backend),
        {"past": np.zeros((1, 0, 4), "f2")},
    )
    steps = [tokens(n) | {"x": normal(1, n, 4).astype("f2")} for n in (3, 1)]
    stream, names = session.stream(carried := {"past": "present"}, first), ["y", "present", "z"]
    follow(stream, lambda x: session.run(None, x), names, carried, first, steps, 1e-3)
    assert backend != "native" or stays_in_place(stream, steps[1])


def test_sequences_and_strings(backend):
    graph = """g (string[1] x, string[n] all, seq(float[1]) s, float[1] f) => (all2, s2, y, count) {
        all2 = Concat<axis=0>(all, x)
        s2 = SequenceInsert(s, f)
        y = Identity(all)
        count = SequenceLength(s2)
    }"""
    stream = load(graph, backend).stream({"s": "s2", "all": "all2"}, {"all": ["a"], "s": []})
    stream.feed({"x": ["b"], "f": [1]})
    y, count = stream.run(None, {"x": ["c"], "f": [2]})
    assert (y.tolist(), count, stream.state["s"]) == (["a", "b"], 2, [1, 2])


def test_only_what_is_asked_for_is_computed(backend, compiles):
    stream = load(CONCAT, backend).stream({"past": "present"}, EMPTY)
    stream.feed(tokens(2, at=99))
    assert len(stream.run(None, tokens(1))) == 2 and len(compiles) == 1
    y, present = stream.run(["y", "present"], tokens(1, at=99))
    assert y.shape == (1, 1, 4) and present.shape == (1, 4, 4)
    present[...] = 0
    assert stream.state["past"].all()


def test_an_output_that_needs_a_probe(backend):
    graph = "g (int64[1] axes, float[2,3] a) => (y, a2) { a2 = Add(a, a)  y = Unsqueeze(a2, axes) }"
    steps = [{"axes": np.int64([k])} for k in (0, 2, 0)]
    follow_onnxruntime(backend, parse(graph), {"a": "a2"}, {"a": normal(2, 3)}, steps)


def test_a_failed_run_changes_nothing(backend):
    stream = load(CONCAT, backend).stream({"past": "present"}, EMPTY)
    stream.feed(tokens(2))
    before, twin = stream.state, stream.copy()
    for count in (1, 100):
        with pytest.raises(lowerline.RunError, match="out of range"):
            stream.run(None, tokens(count, at=999, seed=1))
    np.testing.assert_equal(stream.state, before)
    np.testing.assert_equal(stream.run(None, tokens(1)), twin.run(None, tokens(1)))


def test_copies_resets_pickles_and_threads(backend, compiles):
    first = {"past": normal(1, 2, 4)}
    stream = load(CONCAT, backend).stream({"past": "present"}, first)
    first["past"][...] = 0
    stream.feed(tokens(3))

    def go_on(each, seed):
        return [each.run(None, tokens(1, seed=seed + k)) for k in range(70)]

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(go_on, [stream.copy() for _ in range(4)], range(4)))
    assert len(compiles) == 1
    np.testing.assert_equal(go_on(pickle.loads(pickle.dumps(stream)), 2), results[2])
    np.testing.assert_equal(go_on(stream, 3), results[3])
    stream.reset()
    np.testing.assert_equal(stream.state, {"past": normal(1, 2, 4)})
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(stream.feed, [tokens(1)] * 200))
    np.testing.assert_equal(stream.state["past"][0, 2:], np.tile(tokens(1)["x"][0], (200, 1)))


def test_lowered_ir(backend):
    module = lowerline.lower(lowerline.import_model(model := parse(CONCAT)), to="linalg")
    stream = lowerline.InferenceSession(module, backend=backend).stream(
        carried := {"past": "present"}, EMPTY
    )
    steps, names = [tokens(2), tokens(1)], ["y", "present", "z"]
    follow(stream, lambda x: onnxruntime_results(model, x), names, carried, EMPTY, steps)


@pytest.mark.parametrize("side", ["start", "end"])
def test_guard_pages(side):
    first = dict.fromkeys("kv", np.zeros((1, 2, 0, 8), np.float32))
    steps = [grouped_step(*x) for x in [(5, 5), (58, 63), (1, 64), (1, 65)]]
    with guard_pages(side):
        follow_onnxruntime("native", parse(GROUPED), {"k": "k2", "v": "v2"}, first, steps)


@pytest.mark.parametrize(
    ("carried", "first", "message"),
    [
        ({"nothing": "present"}, EMPTY, 'there is no input "nothing"'),
        ({"past": "nothing"}, EMPTY, 'there is no output "nothing"'),
        ({"past": "present"}, {}, 'first values, the input "past" is missing'),
        ({"past": "present"}, {"past": normal(3)}, "must have the shape"),
        (["past"], EMPTY, "takes a dict"),
    ],
)
def test_bad_arguments(carried, first, message):
    with pytest.raises(lowerline.InputError, match=message):
        load(CONCAT).stream(carried, first)


def test_feeds_are_checked_in_every_step(backend):
    stream = load(CONCAT, backend).stream({"past": "present"}, EMPTY)
    for x in (normal(1, 1, 5), normal(1, 4), normal(1, 1, 4).astype("f8"), None):
        stream.feed(tokens(1))
        with pytest.raises(lowerline.InputError, match='the input "x"'):
            stream.feed(tokens(1) | {"x": x})
    stream.feed(tokens(1) | {"x": (x := normal(1, 2, 8)[..., ::2])})
    np.testing.assert_equal(stream.state["past"][:, 4:], x)


def test_bad_runs(backend):
    graph = "g (float[n] x, float[2] a) => (y, z) { y = Concat<axis=0>(a, x)  z = Neg(x) }"
    stream = load(graph, backend).stream({"a": "y"}, {"a": floats(1, 2)})
    stream.feed({"x": floats()})
    with pytest.raises(
        lowerline.RunError, match='cannot take: the input "a" must have the shape 2'
    ):
        stream.feed({"x": floats(3)})
    with pytest.raises(lowerline.InputError, match='feeds the input "a" itself'):
        stream.feed({"x": floats(), "a": floats(1, 2)})
    assert stream.state["a"].tolist() == [1, 2]


ENDLESS = """g (float[n] x, float[1,1,2] new, int64[1] start, int64 trips, float[p] past,
                float[1,4,2] cache) => (y, present, after) {
    present = Concat<axis=0>(past, x)
    after = TensorScatter(cache, new, start)
    a = ReduceSum<keepdims=0>(present)
    b = ReduceSum<keepdims=0>(after)
    sum = Add(a, b)
    y = Loop(trips, "", sum) <body = body (int64 i, bool go, float v) => (bool on, float w) {
        on = Identity(go)
        w = Neg(v)
    }>
}"""


def endless_stream(backend):
    """It has written to both caches by the time that it loops."""
    first = {"past": floats(), "cache": np.zeros((1, 4, 2), np.float32)}
    stream = session_of(ENDLESS, backend).stream({"past": "present", "cache": "after"}, first)
    assert stream.run(None, looping(0, 0)) == [3]
    return stream


def looping(start, trips):
    return {"x": [1], "new": [[[1, 1]]], "start": [start], "trips": trips}


def test_an_interrupted_run_changes_nothing(backend):
    stream = endless_stream(backend)
    with pytest.raises(KeyboardInterrupt), ctrl_c_after(0.05):
        stream.run(None, looping(1, 2**62))
    assert stream.run(None, looping(2, 0)) == [6]


def test_a_fork_during_a_run_has_the_state_before_it():
    script = """
    import os, threading, time
    sys.path[:0] = sys.argv[1:]
    from test_streams import endless_stream, looping

    stream = endless_stream("native")
    threading.Thread(target=stream.run, args=(None, looping(1, 2**62)), daemon=True).start()
    while stream._state.buffers[1].sum() < 4:
        time.sleep(0.001)
    if not (child := os.fork()):
        print(*stream.run(None, looping(2, 0)), flush=True)
    else:
        os.waitpid(child, 0)
    os._exit(0)
    """
    here = Path(__file__).parent
    assert run_script(script, here, here.parent / "helpers") == "6.0"


def test_falling_back_undoes_what_the_first_attempt_scattered(backend):
    graph = """g (float[1,1,2] new, float[m] u, float[n] v, int64[1] at, float[1,2,2] cache)
            => (y, after) {
        after = TensorScatter(cache, new)
        total = ReduceSum<keepdims=0>(after)
        scaled = Mul(u, total)
        sum = Add(scaled, v)
        y = Gather(sum, at)
    }"""
    stream = session_of(graph, backend).stream({"cache": "after"}, {"cache": normal(1, 2, 2)})
    feeds = {"new": [[[1, 2]]], "u": [1], "v": [10, 20]}
    with pytest.raises(lowerline.RunError, match="out of range"):
        stream.run(None, feeds | {"at": [2]})
    np.testing.assert_equal(stream.state, {"cache": normal(1, 2, 2)})
    assert_close(stream.run(None, feeds | {"at": [1]}), [23 + normal(1, 2, 2)[:, 1].sum(1)])


def test_multi_head_attention():
    graph = """g (float[b,n,16] x, float[b,2,p,8] k, float[b,2,p,8] v)
            => (y, float[b,2,t,8] k2, float[b,2,t,8] v2) {
        y, k2, v2 = com.microsoft.MultiHeadAttention<num_heads=2>(x, x, x, "", "", "", k, v)
    }"""
    first, steps = (
        dict.fromkeys("kv", normal(1, 2, 3, 8)),
        [{"x": normal(1, n, 16)} for n in (2, 1)],
    )
    stream = follow_onnxruntime("native", parse(graph), {"k": "k2", "v": "v2"}, first, steps)
    assert stays_in_place(stream, steps[1])


@pytest.mark.parametrize("has_plugin", [False, True])
def test_another_format(tmp_path, monkeypatch, has_plugin):
    """For a plug-in's pass, the model is legalized and typed first."""
    if has_plugin:
        monkeypatch.setattr(plugins, "placed_passes", lambda: [(Stabilize, "after infer-types")])
    nodes = tf.placeholder("x", shape=[-1]) + tf.placeholder("past", shape=[-1])
    nodes += tf.const("axis", "int_val: 0", "DT_INT32") + tf.placeholder("at", "DT_INT32", [1])
    nodes += tf.node("present", "ConcatV2", "past", "x", "axis")
    (path := tmp_path / "model.pbtxt").write_text(nodes + tf.node("y", "Gather", "present", "at"))
    session = lowerline.InferenceSession(path, outputs=["y", "present"])
    stream = session.stream({"past": "present"}, {"past": floats()})
    stream.feed({"x": [1, 2], "at": [0]})
    assert stream.run(None, {"x": [3], "at": [1]}) == [2]
    assert stays_in_place(stream, {"x": [4], "at": [0]})
    assert stream.state["past"].tolist() == [1, 2, 3, 4]
