"""Small ONNX models for tests, and ONNX Runtime's results for them."""

import numpy as np
import onnx
import onnx.parser
from onnx import helper, numpy_helper

import lowerline


def parse(graph, opset=21, **weights):
    """A model from a graph in ONNX's text syntax."""
    imports = f'["": {opset}, "ai.onnx.ml": 3, "com.microsoft": 1]'
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: {imports}>\n{graph}")
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in weights.items())
    return model


def load(graph, backend="interp", weights=None, **options):
    """An InferenceSession for a graph in ONNX's text syntax."""
    return lowerline.InferenceSession(parse(graph, **weights or {}), backend=backend, **options)


def node_model(op, inputs, *, opset=21, outputs=1, constant=(), dynamic=False, **attributes):
    """A model of one node, and its feeds. An input of None is absent.

    An attribute whose name is taken here ends in an underscore.
    """
    attributes = {name.removesuffix("_"): x for name, x in attributes.items()}
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    arrays = {name: np.asarray(x) for name, x in zip(names, inputs) if name}
    feeds = {name: x for name, x in arrays.items() if int(name[1:]) not in constant}
    results = [f"y{i}" for i in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(op, names, results, name="node", **attributes)],
        op,
        [
            helper.make_tensor_value_info(
                name,
                helper.np_dtype_to_tensor_dtype(x.dtype),
                [None] * x.ndim if dynamic else x.shape,
            )
            for name, x in feeds.items()
        ],
        [onnx.ValueInfoProto(name=name) for name in results],
        [numpy_helper.from_array(x, name) for name, x in arrays.items() if name not in feeds],
    )
    imports = [helper.make_opsetid("", opset), helper.make_opsetid("ai.onnx.ml", 3)]
    return helper.make_model(graph, opset_imports=imports, ir_version=10), feeds


def run_node(backend, op, *inputs, **options):
    """The result of one node, or the list of them if it has several."""
    model, feeds = node_model(op, inputs, **options)
    results = lowerline.InferenceSession(model, backend=backend).run(None, feeds)
    return results[0] if len(results) == 1 else results


def onnxruntime_results(model, feeds):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def assert_close(actual, expected, tolerance=1e-5):
    """Equal types and shapes; floats within `tolerance` of the largest expected magnitude."""
    for a, e in zip(actual, expected, strict=True):
        if e.dtype.kind in "fc":
            scale = np.abs(e[np.isfinite(e)]).max(initial=0)
            np.testing.assert_allclose(a, e, rtol=0, atol=tolerance * float(scale), strict=True)
        else:
            np.testing.assert_array_equal(a, e, strict=True)


def assert_matches_onnxruntime(backend, model, feeds, tolerance=1e-5):
    results = lowerline.InferenceSession(model, backend=backend).run(None, feeds)
    assert_close(results, onnxruntime_results(model, feeds), tolerance)


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, dtype=np.float32)


def integers(dtype, *shape):
    """Over the whole range of the type."""
    limits = np.iinfo(dtype)
    return np.random.default_rng(shape).integers(limits.min, limits.max, shape, dtype, True)


def floats(*values):
    return np.array(values, np.float32)
