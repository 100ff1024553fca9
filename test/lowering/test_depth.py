"""The deepest models compile under Python's usual limit, for a deep caller with a small stack."""

import gc
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from xml.etree.ElementTree import fromstring, tostring

import numpy as np
import openvino_ir as ov
import pytest
import tensorflow_files as tf
import tflite_files as tfl
from compiling import text_of
from folders import write_files
from models import parse
from processes import ctrl_c_after

import lowerline
from lowerline.support import forks, stack

X, LEVELS, ROW = np.float32([1, -2, 3]), 99, "tensor<3xf32>"
MODELS = {}


def model(function):
    """It gives the files of a model that takes X, and perhaps True before it, and negates X."""
    MODELS[function.__name__] = function


@model
def onnx_functions():
    header = '<domain: "local", opset_import: ["": 21, "local": 1]>'
    functions = [
        f"""{header} F{k} (c, x) => (y) {{ y = If(c) <then_branch = t () => (z) {{
            z = local.F{k + 1}(c, x) }}, else_branch = e () => (w) {{ w = Abs(x) }}> }}"""
        for k in range(LEVELS // 2)
    ]
    text = f"""<ir_version: 10, opset_import: ["": 21, "local": 1]>
        g (bool c, float[3] x) => (y) {{ y = local.F0(c, x) }} {" ".join(functions)}
        {header} F{LEVELS // 2} (c, x) => (y) {{ y = Neg(x) }}"""
    return {"m.onnxtxt": text.encode()}


@model
def tensorflow_calls():
    def function(k, op, port):
        return tf.function(f"f{k}", tf.node("last", op, "x", field="node_def"), f"last:{port}:0")

    functions = [
        *(function(k, f"f{k + 1}", "y") for k in range(LEVELS)),
        function(LEVELS, "Neg", "y"),
    ]
    graph = tf.placeholder("x", shape=[3]) + tf.node("y", "f0", "x") + tf.library(*functions)
    return {"m.pbtxt": graph.encode()}


@model
def tflite_branches():
    def graph(op, operands, options=None):
        c, x, y = tfl.Tensor(np.array(True)), tfl.Tensor(X), tfl.result()
        return tfl.Subgraph([c, x], [y], [tfl.Op(op, [c, c, x][-operands:], [y], options)])

    arms = [{"thenSubgraphIndex": k + 1, "elseSubgraphIndex": LEVELS + 1} for k in range(LEVELS)]
    graphs = [graph("IF", 3, tfl.options("If", **each)) for each in arms]
    return {"m.tflite": tfl.packed(tfl.model(*graphs, graph("NEG", 1), graph("ABS", 1)))}


@model
def openvino_branches():
    def net(layer, tag):
        inputs = ov.parameter("c", "", "boolean"), ov.parameter("x", "3")
        return ov.network(*inputs, layer, ov.result("y"), tag=tag)

    links = [("input", 1, 0), ("input", 2, 1), ("output", 0, 3)]
    ports = "".join(f'<{a} external_port_id="{b}" internal_layer_id="{c}"/>' for a, b, c in links)
    maps = [fromstring(f"<{arm}_port_map>{ports}</{arm}_port_map>") for arm in ("then", "else")]
    layer = ov.layer("Negative", "y", "x")
    for _ in range(LEVELS):
        arms = net(layer, "then_body"), net(ov.layer("Abs", "y", "x"), "else_body")
        layer = ov.layer("If", "y", "c", "x", parts=[*arms, *maps])
    return {"m.xml": tostring(net(layer, "net"))}


def negating(body="%v = arith.negf %v0 : f32", index="d0", before="", after="", result="%y"):
    text = f"""func.func @main(%c: tensor<i1>, %x: {ROW}) -> {ROW} {{
        %e = tensor.empty() : {ROW} {before}
        %y = linalg.generic {{iterator_types = ["parallel"],
          indexing_maps = [affine_map<(d0) -> ({index})>, affine_map<(d0) -> (d0)>]}}
          ins(%x : {ROW}) outs(%e : {ROW}) {{
          ^body(%v0: f32, %old: f32): {body} linalg.yield %v : f32 }} -> {ROW}
        {after} func.return {result} : {ROW} }}"""
    return {"m.mlir": text.encode()}


@model
def nested_regions():
    yields = ["%y", *(f"%r{k}" for k in range(239))]
    opening = (f"%r{k} = scf.if %b -> ({ROW}) {{" for k in reversed(range(240)))
    closing = (f"scf.yield {x} : {ROW} }} else {{ scf.yield %x : {ROW} }}" for x in yields)
    before = f"%b = tensor.extract %c[] : tensor<i1> {' '.join(opening)}"
    return negating(before=before, after=" ".join(closing), result="%r239")


@model
def long_body():
    steps = (f"%v{k + 1} = arith.negf %v{k} : f32" for k in range(1200))
    return negating(f"{' '.join(steps)} %v = arith.negf %v1200 : f32")


@model
def long_sum_of_integers():
    """One polynomial with many terms, each of which is zero."""
    steps = (
        f"""%f{k} = arith.constant {1 / (k + 9):.6f} : f32  %p{k} = arith.mulf %v0, %f{k} : f32
        %i{k} = arith.fptosi %p{k} : f32 to i64  %s{k + 1} = arith.addi %s{k}, %i{k} : i64"""
        for k in range(160)
    )
    return negating(
        f"""%s0 = arith.constant 0 : i64 {" ".join(steps)}
        %zero = arith.sitofp %s160 : i64 to f32  %v = arith.subf %zero, %v0 : f32"""
    )


@model
def long_affine_map():
    return negating(index="d0" + " mod 7 mod 5" * 127)


@model
def nested_attributes():
    return negating(before=f"%k = arith.constant {{a = {'[' * 240}{']' * 240}}} 1 : i32")


def as_a_deep_caller(call):
    def deeper(frames):
        return next(map(deeper, [frames - 1])) if frames else call()  # through C, as callbacks go

    usual = threading.stack_size(512 << 10)
    try:
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(deeper, 300).result()
    finally:
        threading.stack_size(usual)


def check(source, backend):
    session = lowerline.InferenceSession(source, backend=backend, cache=False)
    names = [port.name for port in session.get_inputs()]
    (y,) = session.run(None, dict(zip(names[::-1], [X, np.array(True)])))
    assert y.tolist() == (-X).tolist()


@pytest.mark.parametrize("name", MODELS)
def test_deep_models(tmp_path, request, name):
    assert sys.getrecursionlimit() == 1000
    path = write_files(tmp_path, MODELS[name]())
    usual = "native" if name in ("onnx_functions", "long_body") else "interp"
    for backend in ["native", "interp", "interp-loops"] if request.config.option.full else [usual]:
        as_a_deep_caller(lambda: check(path, backend))


def test_deep_ir_prints(tmp_path):
    def printed():
        module = lowerline.import_model(write_files(tmp_path, MODELS["nested_regions"]()))
        assert text_of(module.clone()).count("scf.if") == 240

    as_a_deep_caller(printed)


def calling(op):
    model = parse(f"g (float[3] x) => (y) {{ y = com.acme.{op}(x) }}")
    model.opset_import.add(domain="com.acme", version=1)
    return lowerline.import_model(model)


def test_a_compile_changes_no_setting_of_the_process(private_rules):
    def settings():
        collector = gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()
        return collector, sys.getrecursionlimit()

    @lowerline.register_op("Look", "com.acme")
    def look(b, x):
        seen.append(settings())
        return -x

    seen = [settings()]
    lowerline.lower(calling("Look"))
    assert seen == [settings()] * 2


def test_a_rule_that_never_stops_calling_itself(private_rules):
    def endless(b, x):
        return endless(b, x)

    lowerline.register_op("Endless", "com.acme")(endless)
    with pytest.raises(lowerline.ModelError, match="nested too deeply"):
        lowerline.lower(calling("Endless"))


@stack.recursive
def descend(levels, then):
    return descend(levels - 1, then) if levels else then()


def test_recursion_is_bounded(monkeypatch):
    monkeypatch.setattr(stack, "_MAX_THREADS", 5)
    with pytest.raises(lowerline.ModelError, match="nested too deeply"):
        descend(10**6, list)


def test_the_compile_lock_is_still_ours_deep_down():
    def take():
        with forks.compile_lock():
            return threading.current_thread()

    with forks.compile_lock():
        assert descend(1000, take) is not threading.current_thread()


def test_ctrl_c_reaches_deep_down():
    def spin():
        while True:
            pass

    threads = threading.active_count()
    with pytest.raises(KeyboardInterrupt), ctrl_c_after(0.1):
        descend(1000, spin)
    assert threading.active_count() == threads
