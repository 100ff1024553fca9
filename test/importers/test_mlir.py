"""IR as people save it, with any names, and of any length."""

import gc
import inspect
import io
import pickle
import re
import sys

import numpy as np
import onnx
import pytest
from models import parse

import lowerline
from lowerline.lowering.pipeline import STAGES
from lowerline.tools import opt
from lowerline.tools.replay import saved_text

NAME = 'a"b\\c\n\r\0\t\v {} %s %n $x @main // */ 名 é 🙂'


def gather():
    """Each name that a model can choose is the odd one."""
    model = parse("g (float[n] x, int64[1] i) => (y) { y = Gather(x, i) }")
    graph = model.graph
    graph.name = graph.node[0].name = graph.input[0].name = graph.node[0].input[0] = NAME
    graph.input[0].type.tensor_type.shape.dim[0].dim_param = NAME
    graph.output[0].name = graph.node[0].output[0] = f"{NAME}!"
    model.opset_import.append(onnx.helper.make_opsetid(NAME, 1))
    onnx.helper.set_model_props(model, {NAME: NAME, "": ""})
    return lowerline.import_model(model)


@pytest.mark.parametrize("stage", STAGES)
def test_names_stay_text(tmp_path, stage):
    text = saved_text(lowerline.lower(gather(), stage))
    (path := tmp_path / "m.mlir").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    assert saved_text(lowerline.import_model(path)) == text
    session, x = lowerline.InferenceSession(path), np.float32([5, 6])
    assert session.get_inputs()[0].shape == [NAME]
    assert session.get_modelmeta().custom_metadata_map == {NAME: NAME, "": ""}
    assert session.run([f"{NAME}!"], {NAME: x, "i": [1]})[0] == 6
    with pytest.raises(lowerline.RunError, match=r"%s %n \$x @main.*index 7 is out of range"):
        session.run(None, {NAME: x, "i": [7]})


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_any_line_end_closes_a_comment(tmp_path, end):
    text = "module {}\n// -----\n// expected-error @+1 {{expected an op}}\n}\n"
    (path := tmp_path / "m.mlir").write_bytes(text.replace("\n", end).encode())
    with pytest.raises(SystemExit, match=r"m\.mlir:4:1: error"):
        opt.main([str(path), "--split-input-file"])
    opt.main([str(path), "--split-input-file", "--verify-diagnostics"])


def test_names_of_functions_reach_llvm_as_plain_letters(monkeypatch, capsys):
    text = saved_text(lowerline.lower(gather(), "vector"))
    text = re.sub(r"@(gather\w*)", r'@"\\22\\0A\\00 odd\1"', text)
    assert "odd" in text
    data = b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    opt.main(["--lower-to", "llvm"])
    code = capsys.readouterr().out
    assert "@kernel.____oddgather" in code and " odd" not in code


def test_a_long_chain_needs_no_deep_stack(tmp_path):
    count, type = 1500, "tensor<2xf32>"
    ops = (f"%v{k + 1} = tensor.cast %v{k} : {type} to {type}" for k in range(count))
    (path := tmp_path / "m.mlir").write_text(
        f"""func.func @main(%v0: {type}) -> {type} attributes {{ll.lowered}} {{
            {" ".join(ops)}
            func.return %v{count} : {type} }}"""
    )
    module = lowerline.import_model(path)
    session = lowerline.InferenceSession(module, backend="interp")
    session.prepare()
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(len(inspect.stack(0)) + 100)
    try:
        assert str(lowerline.import_model(path).clone()).count("tensor.cast") == count
        assert session.run(None, {"v0": np.float32([1, 2])})[0].tolist() == [1, 2]
        gc.collect()
    finally:
        sys.setrecursionlimit(limit)


@pytest.mark.parametrize("value", ["dense_resource<w>", 'dense<"0x{data}">'])
def test_each_file_keeps_its_own_blob(tmp_path, value):
    sessions, type = [], "tensor<1000xf32>"
    for k in range(2):
        data = np.full(1000, k + 0.5, np.float32).tobytes().hex()
        (path := tmp_path / f"m{k}.mlir").write_text(
            f"""func.func @main() -> {type} {{
                %w = arith.constant {value.format(data=data)} : {type}
                return %w : {type} }}
            {{-# dialect_resources: {{ builtin: {{ w: "0x04000000{data}" }} }} #-}}"""
        )
        sessions.append(lowerline.InferenceSession(path))
    sessions.append(pickle.loads(pickle.dumps(sessions[0])))
    assert [set(x.run(None, {})[0]) for x in sessions] == [{0.5}, {1.5}, {0.5}]
