"""GroupQueryAttention against ONNX Runtime."""

import numpy as np
import pytest
from compiling import kernel_ops
from contrib_ops import check, ints, model_of, models_of, run
from models import assert_close, floats, integers, normal, onnxruntime_results, parse
from perturbed_onnx import assert_perturbations_are_safe

import lowerline

OP, NONE = "GroupQueryAttention", [None]
KEY, VALUE, G = normal(2, 3, 32, seed=1), normal(2, 3, 32, seed=2), normal(32)
PAST = [normal(2, 2, 4, 16, seed=seed) for seed in range(2)]
COS, SIN, POSITIONS = np.cos(normal(9, 8)), np.sin(normal(9, 8)), np.array([[5, 1, 2], [0, 8, 3]])
Q, GROUPS = normal(2, 3, 64), {"num_heads": 4, "kv_num_heads": 2, "outputs": 3}
PROMPT = [Q, KEY, VALUE, None, None, ints([2, 2]), ints(3)]
STEP = [Q[:, :1], KEY[:, :1], VALUE[:, :1], *PAST, ints([4, 2]), ints(5)]
CHUNK = [x[:1] for x in (Q, KEY, VALUE, *PAST)] + [ints([6]), ints(7)]
NO_KEYS, SINKS = [KEY[:, :0], VALUE[:, :0], *PAST], normal(4) * 2
SLIDING = {"sliding_window_cache": 1, "local_window_size": 3, "do_rotary": 1, **GROUPS}


def quantized(bits, kind, scale):
    past = [integers(np.int8 if bits == 8 else np.uint8, 1, 2, 4, 2 * bits)] * 2
    kinds = {"k_quant_type": kind, "v_quant_type": kind, "kv_cache_bit_width": bits}
    inputs = [*CHUNK[:3], *past, *CHUNK[5:], COS, SIN, *NONE * 3, scale, scale * 2]
    return OP, inputs, {"do_rotary": 1, **kinds, **GROUPS}


CASES = {
    "prompt": (OP, PROMPT, {"softcap": 2.0, "local_window_size": 2, **GROUPS}),
    "padded prompt": (OP, [*PROMPT[:5], ints([1, 2]), ints(3)], GROUPS),
    "both ways": (OP, PROMPT, {"causal": 0, **GROUPS}),
    "packed": (
        OP,
        [normal(2, 3, 128), *NONE * 4, *PROMPT[5:], COS, SIN],
        {"do_rotary": 1, "rotary_interleaved": 1, "smooth_softmax": 1, **GROUPS},
    ),
    "step": (OP, [*STEP, COS, SIN], {"do_rotary": 1, **GROUPS}),
    "step in a buffer": (OP, [*STEP[:5], ints([1, 2]), ints(3)], GROUPS),
    "prompt at positions": (
        OP,
        [*PROMPT, COS, SIN, POSITIONS],
        {"do_rotary": 1, **GROUPS},
    ),
    "chunk": (
        OP,
        [*CHUNK, COS, SIN, POSITIONS[:1], normal(1, 4, 3, 7), normal(4)],
        {"do_rotary": 1, "softcap": 3.0, **GROUPS},
    ),
    "weights": (OP, CHUNK, {**GROUPS, "outputs": 4, "qk_output": 2}),
    "products": (OP, CHUNK, {**GROUPS, "outputs": 4, "qk_output": 1}),
    "borrowed prompt": (OP, [Q, *NO_KEYS, ints([2, 1]), ints(3)], GROUPS),
    "borrowed step": (
        OP,
        [Q[:, :1], *NO_KEYS, ints([3, 3]), ints(4), COS, SIN],
        {"do_rotary": 1, **GROUPS},
    ),
    "sinks in a window": (
        OP,
        [*PROMPT, *NONE * 4, SINKS],
        {"local_window_size": 2, **GROUPS, "outputs": 4, "qk_output": 2},
    ),
    "sinks both ways": (
        OP,
        [*PROMPT[:5], ints([1, 2]), ints(3), *NONE * 4, SINKS],
        {"causal": 0, **GROUPS},
    ),
    "cache of 8 bits": quantized(8, "PER_TENSOR", floats(0.02)),
    "cache of 4 bits": quantized(4, "PER_CHANNEL", abs(normal(1, 2, 1, 16)) / 4 + 0.1),
}


@pytest.mark.parametrize("case", CASES)
def test_with_dynamic_sizes(case):
    check("interp", CASES[case], dynamic=True)


def test_on_every_backend(backend):
    check(backend, CASES["step"], dynamic=False)


@pytest.mark.parametrize("case", ["borrowed step", "chunk", "cache of 4 bits"])
def test_native(case):
    check("native", CASES[case], dynamic=False)


def test_perturbed_nodes_are_safe(request):
    sliding = OP, [*STEP, COS, SIN], SLIDING
    assert_perturbations_are_safe(models_of({**CASES, "sliding": sliding}), request.config, 10)


@pytest.mark.parametrize("case", ["chunk", "cache of 8 bits"])
def test_scores_are_never_held(case):
    _, inputs, options = CASES[case]
    ops = kernel_ops(model_of(OP, inputs, **options)[0])
    assert [op.name for op in ops].count("ll.attention") == 1


def chunks(counts, past, lengths=None, **options):
    """ONNX Runtime's results and ours, for each chunk of tokens in turn."""
    ends, tables = np.zeros(len(past[0]), np.int32), [np.cos(normal(30, 8)), np.sin(normal(30, 8))]
    for step, count in enumerate(counts):
        valid = None if lengths is None else ints(lengths[step])
        ends += count if valid is None else valid
        tokens = [normal(len(ends), count, n, seed=step + k) for k, n in enumerate((64, 32, 32))]
        total = max(ends.max(), count)
        rest = [None, normal(1, 4, count, total), SINKS, *NONE * 4, valid]
        inputs = [*tokens, *past, ends - 1, ints(total), *tables, *rest]
        expected = onnxruntime_results(*model_of(OP, inputs, **options))
        results, past = run(OP, *inputs, **options), expected[1:]
        yield expected, results, ends


@pytest.mark.parametrize("room", [3, 5])
def test_a_cache_that_slides(room):
    for expected, results, (end,) in chunks(
        [2, 1, 1, 7, 1], [normal(1, 2, room, 16)] * 2, **SLIDING
    ):
        kept = end + min(room - end, 0) // (room - 2) * (room - 2)
        assert_close(results[:1], expected[:1])
        assert_close(*([x[:, :, :kept] for x in each[1:]] for each in (results, expected)))


@pytest.mark.parametrize(("options", "room"), [(SLIDING, 3), ({"do_rotary": 1, **GROUPS}, 12)])
def test_chunks_that_end_in_padding(options, room):
    lengths, past = [[3, 1], [2, 0], [1, 3]], [normal(2, 2, room, 16)] * 2
    for valid, (expected, results, ends) in zip(lengths, chunks([3] * 3, past, lengths, **options)):
        for n, end in enumerate(ends):
            ours, theirs = (
                [y[n, : valid[n]], k[n, :, :end], v[n, :, :end]] for y, k, v in (results, expected)
            )
            assert_close(ours, theirs)


def test_a_sliding_cache_may_start_empty():
    """It grows to the window's size in runs, and without end in a stream, where it stays put."""
    graph = """g (float[1,n,64] qkv, int32[1] last, int32 total, float[1,2,p,8] k, float[1,2,p,8] v)
            => (y, float[1,2,p,8] k2, float[1,2,p,8] v2) {
        y, k2, v2 = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2,
            local_window_size=3, sliding_window_cache=%d>(qkv, "", "", k, v, last, total)
    }"""
    whole, sliding = (
        lowerline.InferenceSession(parse(graph % n), backend="interp") for n in (0, 1)
    )
    past = empty = dict.fromkeys("kv", normal(1, 2, 0, 8))
    stream, tokens = sliding.stream({"k": "k2", "v": "v2"}, empty), normal(1, 7, 64)
    (y,) = whole.run(["y"], {"qkv": tokens, "last": ints([6]), "total": ints(7), **empty})
    for start, end in (0, 2), (2, 6), (6, 7):
        feeds = {"qkv": tokens[:, start:end], "last": ints([end - 1]), "total": ints(end)}
        result, *caches = sliding.run(None, feeds | past)
        past = dict(zip("kv", caches))
        assert_close([result, *stream.run(["y"], feeds)], [y[:, start:end]] * 2)
        assert (past["k"].shape[2], stream.state["k"].shape[2]) == (min(end, 3), end)


def test_norms_of_queries_and_keys():
    def normalized(x):
        heads = x.reshape(2, 3, -1, 16)
        return (heads / np.sqrt((heads**2).mean(-1, keepdims=True) + 1e-6) * G[:16]).reshape(
            x.shape
        )

    expected = run(OP, normalized(Q), normalized(KEY), *PROMPT[2:], **GROUPS)
    assert_close(run(OP, *PROMPT, *NONE * 7, G[:16], G[:16], **GROUPS), expected)


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        ([*STEP[:5], ints([4, 5]), ints(5)], GROUPS, "last key 5"),
        ([*STEP[:5], ints([7, 2]), ints(8)], GROUPS, "cached keys 7"),
        ([Q[:, :1], *NO_KEYS, ints([4, 2]), ints(5)], GROUPS, "cached keys 5"),
        ([Q, *STEP[1:]], GROUPS, "3 queries have 1 new keys"),
        (STEP, {"sliding_window_cache": 1, **GROUPS}, "local_window_size must be positive"),
    ],
)
def test_bad_input(inputs, options, message):
    with pytest.raises(lowerline.Error, match=message):
        run(OP, *inputs, dynamic=True, **options)
