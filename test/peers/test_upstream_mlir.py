"""Our exports verify in upstream MLIR, and run there to our results. Needs mlir-19-tools."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from dots import dot_products
from exports import GRAPHS, WEIGHTS, exported
from models import assert_close, normal, parse

import lowerline
from lowerline.support.types import element_type, memref_type

OPT, RUNNER = (shutil.which(f"{name}-19") for name in ("mlir-opt", "mlir-cpu-runner"))
DIGITS = Path(__file__).parents[2] / "examples/digits.onnx"
TO_LLVM = """--convert-scf-to-cf --expand-strided-metadata --lower-affine --arith-expand
    --convert-vector-to-llvm --convert-math-to-llvm --convert-math-to-libm
    --finalize-memref-to-llvm --convert-func-to-llvm --convert-arith-to-llvm --convert-cf-to-llvm
    --reconcile-unrealized-casts""".split()

pytestmark = pytest.mark.skipif(not (OPT and RUNNER), reason="mlir-19-tools is not installed")


def memref(x):
    return memref_type(element_type(x.dtype), x.shape)


def with_driver(path, x, expected):
    """The export, with a function that calls it on `x` and writes the bytes of its results."""
    main = next(op for op in lowerline.import_model(path).ops if op.name == "func.func")
    (given,), results = main.function_type.inputs, main.function_type.outputs.data
    lines = [
        f'memref.global constant @x : {memref(x)} = dense<"0x{x.tobytes().hex()}">',
        "func.func private @write(i32, index, index) -> index",
        "func.func @driver() {",
        "%stdout = arith.constant 1 : i32",
        f"%x = memref.get_global @x : {memref(x)}",
        f"%given = memref.cast %x : {memref(x)} to {given}",
        f"%y:{len(results)} = func.call @main(%given) : {main.function_type}",
    ]
    for k, (type, y) in enumerate(zip(results, expected, strict=True)):
        lines += [
            f"%at{k} = memref.extract_aligned_pointer_as_index %y#{k} : {type} -> index",
            f"%bytes{k} = arith.constant {y.nbytes} : index",
            f"func.call @write(%stdout, %at{k}, %bytes{k}) : (i32, index, index) -> index",
        ]
    return path.read_text().replace("  func.func", "\n".join([*lines, "return }\nfunc.func"]), 1)


def assert_runs_upstream(model, stage, x, folder):
    session = lowerline.InferenceSession(model)
    expected = session.run(None, {session.get_inputs()[0].name: x})
    text = with_driver(exported(model, stage, folder), x, expected)
    lowered = subprocess.check_output([OPT, *TO_LLVM], input=text.encode())
    command = [RUNNER, "-e", "driver", "--entry-point-result=void"]
    output = subprocess.check_output(command, input=lowered)
    starts = np.cumsum([0, *(y.nbytes for y in expected)])
    assert len(output) == starts[-1]
    results = [np.ndarray(y.shape, y.dtype, output, at) for y, at in zip(expected, starts)]
    assert_close(results, expected)


@pytest.mark.parametrize("stage", ["linalg", "loops", "vector"])
@pytest.mark.parametrize("graph", ["digits", *GRAPHS])
def test_it_verifies(graph, stage, tmp_path):
    model = DIGITS if graph == "digits" else tmp_path / "model.onnx"
    if graph != "digits":
        onnx.save(parse(GRAPHS[graph], opset=23, **WEIGHTS), model)
    subprocess.run([OPT, exported(model, stage, tmp_path), "-o", tmp_path / "out.mlir"], check=True)


@pytest.mark.parametrize("stage", ["loops", "vector"])
def test_digits_run(stage, tmp_path):
    assert_runs_upstream(DIGITS, stage, 8 * abs(normal(21, 8, 8)), tmp_path)


@pytest.mark.parametrize("stage", ["loops", "vector"])
@pytest.mark.parametrize("graph", ["channels", "bytes", "masks"])
def test_models_run(graph, stage, tmp_path):
    onnx.save(parse(GRAPHS[graph], opset=23, **WEIGHTS), model := tmp_path / "model.onnx")
    assert_runs_upstream(model, stage, normal(2, 16, 5, 5), tmp_path)


def test_dot_products_run(tmp_path):
    text, x, _ = dot_products([3, 8])
    (model := tmp_path / "model.mlir").write_text(text)
    assert_runs_upstream(model, "vector", x, tmp_path)
