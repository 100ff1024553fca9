"""--check-stages, --reduce and the replay of a crash, on faults that are planted in passes."""

import io
import re
import shlex
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pytest
from commands import error_of
from models import normal, parse

from lowerline.lowering.builder.builder import Builder
from lowerline.lowering.cpu import layouts
from lowerline.lowering.expr.reductions import Reduce
from lowerline.lowering.expr.traversal import find, walk
from lowerline.lowering.passes import convert, fuse
from lowerline.lowering.upstream import arithmetic
from lowerline.tools import opt
from lowerline.tools.compare import difference

GRAPH = """g (float[n, 40] x) => (y) {
    a = Abs(x)  b = Add(a, x)  s = Shape(b)  c = Reshape(b, s)  side = Neg(a)
    d = MatMul(c, w)  "e RUN: false" = Tanh(d)  f = Sigmoid("e RUN: false")  y = Mul(f, side)
}"""
GIVEN = ["m.onnx", "--inputs", "in.npz"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    onnx.save(parse(GRAPH, w=normal(40, 40) / 8), "m.onnx")
    np.savez("in.npz", x=normal(120, 40))


def plant(monkeypatch, rebuilder, fault):
    """The fault shows only once a reduction and a tanh are in one kernel."""
    right = Builder.define

    def wrong(b, axes, body):
        is_hit = find(body, Reduce) and any(x.op == "tanh" for x in walk([body]))
        return right(b, axes, fault(body) if is_hit else body)

    def run(self, run=rebuilder.run):
        self.b.define = partial(wrong, self.b)
        run(self)

    monkeypatch.setattr(rebuilder, "run", run)


def run_line(path):
    first, second, *_ = Path(path).read_text().splitlines()
    assert second == "// END."
    return shlex.split(first.replace("%s", path).replace("%S", "."))[3:]


def test_stages_agree(capsys):
    opt.main([*GIVEN, "--check-stages"])
    out, err = capsys.readouterr()
    assert "the reference ran on whole arrays" in err
    lines = [line.split()[:2] for line in out.splitlines()]
    assert lines == [
        [stage, "agrees"] for stage in ("onnx", "linalg", "loops", "kernels", "native")
    ]
    assert "nothing to reduce" in error_of(*GIVEN, "--reduce")


def test_a_fault_of_whole_array_execution_is_located(monkeypatch, capsys):
    np.savez("in.npz", x=normal(1, 40))
    monkeypatch.setattr("lowerline.interp.contraction._float_product", lambda a, b: a @ b + 1)
    message = error_of(*GIVEN, "--check-stages")
    assert 'onnx is the first to go wrong, at node "d" (onnx.MatMul)' in message
    assert "it goes wrong before any pass, but not op by op" in message
    assert "the reference ran op by op" in capsys.readouterr().err


def test_normalize_is_checked_on_the_arguments_that_are_written(monkeypatch):
    Path("p.mlir").write_text("""func.func @main(%x: memref<f32>) {
        %a = memref.load %x[] : memref<f32>  %b = math.round %a : f32
        memref.store %b, %x[] : memref<f32>  return }""")
    opt.main(command := ["p.mlir", "--check-stages", "--input", "x=2.5"])
    find = arithmetic.find
    monkeypatch.setattr(
        arithmetic,
        "find",
        lambda op: (lambda b, op: op.operands) if op.name == "math.round" else find(op),
    )
    message = error_of(*command)
    assert '"x" departs' in message and "with the pass normalize" in message


def test_a_fault_of_fused_code_is_located_and_reduced(monkeypatch, capsys):
    with monkeypatch.context() as planted:
        plant(planted, layouts._Layouts, lambda body: body + 1)
        message = error_of(*GIVEN, "--check-stages")
        assert 'kernels is the first to go wrong, at node "e RUN: false" (onnx.Tanh)' in message
        assert "with the pass assign-layouts" in message
        assert "loops   agrees" in capsys.readouterr().out
        opt.main([*GIVEN, "--reduce", "-o", "t.mlir"])
        assert re.findall(r"= onnx\.(\w+)", text := Path("t.mlir").read_text()) == [
            "MatMul",
            "Tanh",
        ]
        assert len(text) < 2500
        assert "departs" in error_of(*run_line("t.mlir"))
    opt.main(run_line("t.mlir"))


def test_large_inputs_stay_out_of_the_run_line(monkeypatch):
    plant(monkeypatch, layouts._Layouts, lambda body: body + 1)
    monkeypatch.setattr("lowerline.tools.diagnose._MAX_INLINE", 0)
    opt.main([*GIVEN, "--reduce", "-o", "t.mlir"])
    assert run_line("t.mlir")[-2:] == ["--inputs", "./t.npz"]
    assert "departs" in error_of(*run_line("t.mlir"))


def test_a_crash_is_saved_replayed_and_reduced(monkeypatch):
    plant(monkeypatch, fuse._Fuser, lambda body: 1 // 0)
    message = error_of(*GIVEN, "--run", "--backend", "native")
    assert message.startswith("error: the pass fuse crashed: ZeroDivisionError")
    command = shlex.split(message.partition("to replay: ")[2])
    assert command[2:] == ["-p", "fuse{reductions=true}", "--traceback"]
    with pytest.raises(Exception, match="the pass fuse crashed") as caught:
        opt.main(command[1:])
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    opt.main([*GIVEN, "--reduce", "-o", "t.mlir"])
    assert re.findall(r"= onnx\.(\w+)", Path("t.mlir").read_text()) == ["MatMul", "Tanh"]


def test_a_crash_is_replayed_with_the_answers_of_its_probes(monkeypatch):
    onnx.save(parse("g (float[2, 3] x, int64[1] axes) => (y) { y = ReduceSum(x, axes) }"), "m.onnx")
    finish = convert.Converter.finish
    monkeypatch.setattr(
        convert.Converter, "finish", lambda c, x: 1 // 0 if c.b.answers else finish(c, x)
    )
    message = error_of("m.onnx", "--run", "--input", "axes=[1]", "--random-inputs")
    command = shlex.split(message.partition("to replay: ")[2])
    assert command[3].endswith(' probe=true answers="fast.1.1=int64:1:[1]"}')
    with pytest.raises(Exception, match="crashed: ZeroDivisionError"):
        opt.main(command[1:])


def test_a_model_from_standard_input_is_not_saved(monkeypatch):
    opt.main(["m.onnx", "-o", "m.mlir"])
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("m.mlir").read_bytes())))
    plant(monkeypatch, fuse._Fuser, lambda body: 1 // 0)
    assert "the pass fuse crashed" in error_of("--lower-to", "vector")
    assert sorted(x.name for x in Path().iterdir()) == ["in.npz", "m.mlir", "m.onnx"]


def test_an_error_of_a_rule_is_reduced(capsys):
    graph = "g (float[3] x) => (y) { a = Neg(x) b = Abs(a) c = Gather(b, i) y = Relu(c) }"
    onnx.save(parse(graph, i=np.array([7])), "bad.onnx")
    opt.main(["bad.onnx", "--reduce", "--random-inputs"])
    assert re.findall(r"= onnx\.(\w+)", capsys.readouterr().out) == ["Gather"]


@pytest.mark.parametrize(
    "actual, expected, tolerance, problem",
    [
        ([np.nan, np.inf, 1000.5], [np.nan, np.inf, 1000.0], None, ""),
        ([np.nan, 1.0], [1.0, 1.0], None, "at [0] it is nan, not 1.0"),
        ([np.inf, 2.0], [np.inf, 1.0], None, "at [1] it is 2.0, not 1.0"),
        ([np.nan], [np.nan], 0, ""),
        ([2**60 + 1], [2**60], None, "departs"),
        ([101], [100], 0.02, ""),
        (1.0, 2.0, None, "departs"),
        ([1.0], [[1.0]], None, "has the shape 1, not 1x1"),
    ],
)
def test_comparison(actual, expected, tolerance, problem):
    _, found = difference([np.array(actual)], [np.array(expected)], tolerance)
    assert problem in found and bool(problem) == bool(found)


def test_flags_that_do_not_fit():
    assert "exclude each other" in error_of(*GIVEN, "--reduce", "--run")
    assert "--tolerance needs --check-stages" in error_of(*GIVEN, "--run", "--tolerance", "1")
    assert "picks its own stages" in error_of(*GIVEN, "--check-stages", "--lower")
