import numpy as np
import pytest
from models import assert_close, node_model, normal, parse, run_node
from onnx.reference import ReferenceEvaluator

import lowerline


def assert_matches_reference(backend, op, inputs, **options):
    model, feeds = node_model(op, inputs, opset=29, dynamic=True, **options)
    results = lowerline.InferenceSession(model, backend=backend).run(None, feeds)
    assert_close(results, ReferenceEvaluator(model).run(None, feeds))


def test_shared_heads_with_a_cache_a_window_and_a_blind_query(backend):
    mask = np.ones((3, 7), bool)
    mask[1] = False
    q, k, v = normal(2, 4, 3, 8), normal(2, 2, 3, 8), normal(2, 2, 3, 5)
    inputs = [q, k, v, mask, normal(2, 2, 5, 8), normal(2, 2, 5, 5)]
    assert_matches_reference(
        backend, "Attention", inputs, outputs=3, is_causal=1, left_window_size=3
    )


def test_linear_attention_with_every_state(backend):
    q, k, v = normal(2, 5, 6), normal(2, 5, 6, seed=1), normal(2, 5, 8)
    inputs = [q, k, v, normal(2, 4, 3, 2), -abs(normal(2, 5, 4)), normal(2, 5, 1)]
    heads = {"q_num_heads": 2, "kv_num_heads": 2, "v_num_heads": 4}
    assert_matches_reference(backend, "LinearAttention", inputs, outputs=3, **heads)


def test_a_causal_convolution_continues_from_its_state(backend):
    x, w, options = normal(1, 2, 9), normal(2, 1, 3), {"opset": 29, "outputs": 2, "dilation": 2}
    whole, _ = run_node(backend, "CausalConvWithState", x, w, **options)
    head, state = run_node(backend, "CausalConvWithState", x[..., :2], w, **options)
    tail, _ = run_node(backend, "CausalConvWithState", x[..., 2:], w, None, state, **options)
    assert_close([np.concatenate([head, tail], 2)], [whole])


def test_heads_that_cannot_be_shared(backend):
    q, k = normal(1, 3, 2, 4), normal(1, 2, 2, 4)
    with pytest.raises(lowerline.Error, match="3 query heads cannot share 2"):
        run_node(backend, "Attention", q, k, k, opset=23, dynamic=True)


def test_a_position_beyond_the_cache(backend):
    cache = normal(5, 2)
    with pytest.raises(lowerline.Error, match="position 5 is out of range"):
        run_node(backend, "RotaryEmbedding", normal(1, 1, 2, 4), cache, cache, [[0, 5]], opset=23)


def test_key_heads_that_a_later_check_fixes_at_zero():
    graph = "g (float[a,b,c,d] k) => (y) { y = Attention(q, k, v) }"
    model = parse(graph, opset=23, q=normal(2, 0, 8, 16), v=normal(2, 0, 6, 16))
    with pytest.raises(lowerline.Error, match="0 query heads cannot share 0 key heads"):
        lowerline.InferenceSession(model, backend="interp").run(None, {"k": normal(2, 0, 6, 16)})
