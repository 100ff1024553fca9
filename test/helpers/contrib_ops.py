"""Models of one com.microsoft op. A case is its name, its inputs and `node_model`'s options."""

import numpy as np
from models import assert_close, node_model, onnxruntime_results
from onnx import TensorProto, helper

import lowerline

_IN_ONNX_DOMAIN = (
    *("Affine", "Crop", "DynamicSlice", "ParametricSoftplus", "Scale", "ScaledTanh"),
    "SimplifiedLayerNormalization",
)


def ints(values):
    return np.array(values, np.int32)


def model_of(op, inputs, **options):
    domain = "" if op in _IN_ONNX_DOMAIN else "com.microsoft"
    model, feeds = node_model(op, inputs, domain=domain, **options)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    if op.endswith("MultiHeadAttention"):  # ONNX Runtime cannot infer the type of the scores
        model.graph.output[-1].type.tensor_type.elem_type = TensorProto.FLOAT
    return model, feeds


def models_of(cases):
    return {name: model_of(op, inputs, **options) for name, (op, inputs, options) in cases.items()}


def run(op, *inputs, backend="interp", **options):
    model, feeds = model_of(op, inputs, **options)
    return lowerline.InferenceSession(model, backend=backend).run(None, feeds)


def check(backend, case, dynamic):
    """Against ONNX Runtime."""
    op, inputs, options = case
    expected = onnxruntime_results(*model_of(op, inputs, **options))
    assert_close(run(op, *inputs, backend=backend, dynamic=dynamic, **options), expected)
