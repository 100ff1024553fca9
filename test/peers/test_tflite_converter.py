"""What TensorFlow's converter writes: a network in each number format, an SSD, and Flex ops."""

import numpy as np
import pytest
from models import assert_close, normal
from tflite_files import litert_results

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


def ssd(image):
    """As the object detection API exports it: the converter puts its op in place of a function."""
    numbers = {"max_detections": 10, "max_classes_per_detection": 1, "num_classes": 5}
    numbers |= {"nms_score_threshold": 0.3, "nms_iou_threshold": 0.4}
    numbers |= {"y_scale": 10.0, "x_scale": 10.0, "h_scale": 5.0, "w_scale": 5.0}
    values = {key: f"{'i' if isinstance(x, int) else 'f'}: {x}" for key, x in numbers.items()}
    values["use_regular_nms"] = "b: false"
    listed = " ".join(f'attr {{ key: "{key}" value {{ {x} }} }}' for key, x in values.items())

    @tf.function(experimental_implements=f'name: "TFLite_Detection_PostProcess" {listed}')
    def post_process(encodings, scores, anchors):
        return tuple(tf.constant(0.0) for _ in range(4))

    x = tf.nn.relu6(tf.nn.conv2d(image, pruned(3, 3, 8, 32), 2, "SAME"))
    encodings, logits = (
        tf.reshape(tf.nn.conv2d(x, pruned(3, 3, 32, 2 * n) / 4, 1, "SAME"), [1, 72, n])
        for n in (4, 6)
    )
    places = (np.arange(6) + 0.5) / 6
    anchors = [[y, x, size, 0.6 - size] for y in places for x in places for size in (0.2, 0.4)]
    return post_process(encodings, tf.sigmoid(logits), tf.constant(anchors, tf.float32))


def test_an_ssd(backend):
    owner, feeds = tf.Module(), {"image": IMAGES[:1]}
    function = tf.function(ssd).get_concrete_function(tf.TensorSpec([1, 12, 12, 8]))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function], owner)
    converter.allow_custom_ops = True
    expected = litert_results(file := converter.convert(), feeds)
    assert [10] in [y.tolist() for y in expected]
    assert_close(lowerline.InferenceSession(file, backend=backend).run(None, feeds), expected)


def flexible(x):
    """TFLite has no ops of its own for these, nor for a list that grows."""
    rows = tf.TensorArray(tf.float32, 0, dynamic_size=True, element_shape=[8])
    for k in tf.range(tf.shape(x)[0]):
        rows = rows.write(k, tf.math.erf(x[k]))
    bins = tf.signal.rfft(tf.roll(x, 1, 1))
    return {
        "rows": tf.math.cumprod(rows.stack(), 1, exclusive=True),
        "signal": tf.signal.irfft(bins * tf.math.conj(bins)),
        "sizes": tf.abs(tf.signal.stft(x, 4, 2)),
    }


def test_flex_ops(backend):
    """LiteRT's wheel lacks the Flex delegate, which runs TensorFlow's own kernels."""
    owner = tf.Module()
    function = tf.function(flexible).get_concrete_function(tf.TensorSpec([None, 8]))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function], owner)
    converter.target_spec.supported_ops = [
        tf.lite.OpsSet.TFLITE_BUILTINS,
        tf.lite.OpsSet.SELECT_TF_OPS,
    ]
    converter._experimental_lower_tensor_list_ops = False
    module, expected = lowerline.import_model(converter.convert()), function(normal(3, 8))
    assert all(f"{op}(" in str(module) for op in ("tf.Roll", "tf.TensorListSetItem", "tfl.RFFT2D"))
    actual = lowerline.InferenceSession(module, backend=backend).run(
        [*expected], {"x": normal(3, 8)}
    )
    assert_close(actual, [y.numpy() for y in expected.values()])
