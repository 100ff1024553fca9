"""Importing is linear and does not recurse along chains, whatever the order of the nodes.

`PYTHONPATH=test/helpers python test/importers/test_scale.py 2000 20000` times those sizes.
"""

import gc
import sys
import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import tostring

import numpy as np
import onnx
import openvino_ir as ov
import pytest
import tensorflow_files as tf
import tflite_files as tfl
from folders import write_files
from google.protobuf import text_format
from models import parse
from onnx import helper

import lowerline


def onnx_chain(suffix, count, order):
    model = parse(f"g (float[3] t0) => (t{count}) {{}}")
    nodes = [helper.make_node("Neg", [f"t{k}"], [f"t{k + 1}"]) for k in range(count)]
    model.graph.node.extend(nodes[::order])
    texts = {"onnxtxt": onnx.printer.to_text, "prototxt": text_format.MessageToString}
    return {
        f"m.{suffix}": texts[suffix](model).encode()
        if suffix in texts
        else model.SerializeToString()
    }


def tf_chain(step, nodes_in_step, count, order):
    """As a SavedModel, which is imported from its last node backwards."""
    last = count // nodes_in_step
    steps = [step(f"t{k}" if k else "x", f"t{k + 1}") for k in range(last)]
    body = tf.node("last", "CheckNumerics", "x", field="node_def")
    library = tf.library(tf.function("f", body, "last:output:0", effects=["last"]))
    graph = "".join(steps[::order]) + tf.node("product", "Neg", f"t{last}") + library
    return tf.saved_model_files(np.float32([1]), tf.meta_graph(graph))


def tf_branch(x, y):
    return (
        tf.node(f"{y}p", "IsNan", "x")
        + tf.node(f"{y}s", "Switch", x, f"{y}p")
        + tf.node(f"{y}n", "Neg", f"{y}s:1")
        + tf.node(y, "Merge", f"{y}s", f"{y}n")
    )


def tf_graph(count, order):
    nodes = [tf.node(f"t{k + 1}", "Neg", f"t{k}") for k in range(count)]
    return {"m.pbtxt": (tf.placeholder("t0") + "".join(nodes[::order])).encode()}


def tflite_chain(count, _):
    """The operators of TFLite are listed in the order in which they run."""
    tensors = [tfl.result() for _ in range(count + 1)]
    ops = [tfl.Op("NEG", [x], [y]) for x, y in zip(tensors, tensors[1:])]
    return {"m.tflite": tfl.packed(tfl.model(tfl.Subgraph(tensors[:1], tensors[-1:], ops)))}


def openvino_chain(count, order):
    layers = [ov.layer("Abs", f"t{k + 1}", f"t{k}") for k in range(count)]
    net = ov.network(ov.parameter("t0", "3"), *layers[::order], ov.result(f"t{count}"))
    return {"m.xml": tostring(net)}


CHAINS = {
    **{suffix: partial(onnx_chain, suffix) for suffix in ("onnx", "onnxtxt", "prototxt")},
    "pbtxt": tf_graph,
    "tf-waits": partial(tf_chain, lambda x, y: tf.node(y, "Identity", x, f"^{x}"), 1),
    "tf-calls": partial(tf_chain, lambda x, y: tf.node(y, "f", x, f"^{x}"), 4),
    "tf-branches": partial(tf_chain, tf_branch, 4),
    "tf-loops": partial(tf_chain, tf.loop_around_a_branch, 15),
    "tflite": tflite_chain,
    "openvino": openvino_chain,
}


@pytest.mark.parametrize("name", CHAINS)
def test_work_is_linear_and_the_stack_stays_low(tmp_path, name):
    def cost(count):
        """How many of the importers' functions and loops start, and how deep they go."""
        calls = depth = deepest = 0

        def watch(frame, event, _):
            nonlocal calls, depth, deepest
            if event in ("call", "return") and "importers" in frame.f_code.co_filename:
                calls, depth = calls + 1, depth + (1 if event == "call" else -1)
                deepest = max(deepest, depth)

        path = write_files(tmp_path, CHAINS[name](count, -1))
        sys.setprofile(watch)
        try:
            lowerline.import_model(path)
        finally:
            sys.setprofile(None)
        return calls, deepest

    (few, low), (many, high) = cost(60), cost(240)
    assert many < 4.2 * few and high <= low


def test_external_weights_are_not_copied(tmp_path):
    types = np.float32, bool, helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16)
    weights = {f"w{k}": np.ones(1 << 22, type) for k, type in enumerate(types)}
    model = parse("g () => (w0, w1, w2) {}", **weights)
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True)
    lowerline.import_model(parse("g (x) => (x) {}"))
    tracemalloc.start()
    lowerline.import_model(tmp_path / "m.onnx")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 20


if __name__ == "__main__":
    for name, chain in CHAINS.items():
        print(f"{name:12}", end="")
        for count in map(int, sys.argv[1:]):
            with tempfile.TemporaryDirectory() as folder:
                lowerline.import_model(write_files(Path(folder), chain(15, -1)))
                path, start = write_files(Path(folder), chain(count, -1)), time.process_time()
                lowerline.import_model(path)
                print(f"{time.process_time() - start:8.2f} s", end="", flush=True)
            gc.collect()
        print()
