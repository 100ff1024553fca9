"""What TensorFlow's converter writes for one network, in each of its number formats."""

import numpy as np
import pytest
from models import assert_close, normal

import lowerline

tf = pytest.importorskip("tensorflow")
litert = pytest.importorskip("ai_edge_litert.interpreter")

IMAGES = normal(3, 12, 12, 8)
FORMATS = ["float", "float16", "sparse", "dynamic range", "int8", "uint8", "int16"]


def pruned(*shape):
    return normal(*shape) * (normal(*shape, seed=1) > 1) / 3


def network(image, gate):
    x = tf.nn.relu6(tf.nn.conv2d(image, pruned(3, 3, 8, 32), 2, "SAME") + normal(32))
    y = tf.nn.depthwise_conv2d(x, normal(7, 7, 32, 1) / 7, [1] * 4, "SAME")
    x += y * tf.nn.relu6(y + 3) * gate
    x = tf.concat([tf.nn.max_pool2d(x, 2, 2, "VALID"), tf.nn.avg_pool2d(x, 3, 2, "SAME")], -1)
    x = tf.image.resize(tf.pad(x, [[0, 0], [1, 0], [0, 1], [0, 0]]), [6, 6])
    features = tf.reduce_mean(tf.nn.leaky_relu(x), [1, 2])
    return {"logits": features @ pruned(64, 20) + normal(20), "features": features}


@pytest.fixture(scope="module", params=FORMATS)
def converted(request):
    module, kind = tf.Module(), request.param
    gate = 1 / 5 if kind == "int16" else 1 / 6  # the converter has no HARD_SWISH for int16
    traced = tf.function(lambda image: network(image, gate))
    function = traced.get_concrete_function(tf.TensorSpec([None, 12, 12, 8]))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function], module)
    if kind != "float":
        sparsity = tf.lite.Optimize.EXPERIMENTAL_SPARSITY
        converter.optimizations = [sparsity if kind == "sparse" else tf.lite.Optimize.DEFAULT]
    if kind == "float16":
        converter.target_spec.supported_types = [tf.float16]
    if "int" in kind:
        converter.representative_dataset = lambda: [[IMAGES]]
        converter.inference_input_type = converter.inference_output_type = tf.as_dtype(kind)
    if kind == "int16":
        ops = tf.lite.OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8
        converter.target_spec.supported_ops = [ops]
    return converter.convert()


def test_converted_network(backend, converted):
    kernels = litert.OpResolverType.BUILTIN_REF
    interpreter = litert.Interpreter(model_content=converted, experimental_op_resolver_type=kernels)
    scale, zero_point = interpreter.get_input_details()[0]["quantization"]
    session = lowerline.InferenceSession(converted, backend=backend, signature="serving_default")
    (port,) = session.get_inputs()
    feeds = {"image": (IMAGES / (scale or 1) + zero_point).astype(np.float32).astype(port.dtype)}
    expected = interpreter.get_signature_runner()(**feeds)
    assert_close(session.run(list(expected), feeds), expected.values())
