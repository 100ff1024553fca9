"""MiniLM gives the same result after ONNX Runtime's optimizer has fused it."""

import numpy as np
import onnx
from models import assert_close, onnxruntime_results
from zoo import zoo_model

import lowerline


def test_minilm():
    from onnxruntime.transformers.optimizer import optimize_model

    path = zoo_model("minilm")
    fused = optimize_model(str(path), "bert", 12, 384, opt_level=0).model
    ops = {node.op_type for node in fused.graph.node}
    assert {"Attention", "BiasGelu", "EmbedLayerNormalization", "SkipLayerNormalization"} <= ops
    ids = np.random.default_rng(0).integers(0, 30000, (2, 9))
    mask = np.int64(np.arange(9) < [[9], [5]])
    given = {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids % 2}
    session = lowerline.InferenceSession(fused)
    feeds = {x.name: given[x.name] for x in session.get_inputs()}
    assert_close(session.run(None, feeds), onnxruntime_results(onnx.load(path), feeds))
