"""Errors in IR say where they are, and the flags for debugging work in every mode."""

import io
import pickle
import re
import sys
from pathlib import Path

import pytest
from commands import error_of

import lowerline
from lowerline.tools import opt

RELU = "%y = onnx.Relu(%x) : (tensor<2xf32>) -> tensor<2xf32>"
WRONG = "%y = onnx.Relu(%x) : (tensor<2xf32>) -> tensor<3xf32>"
READ = """%five = arith.constant 5 : index
  %e = tensor.extract %x[%five] : tensor<2xf32>
  %y = tensor.splat %e : tensor<2xf32>"""
RUN = ["--run", "--random-inputs"]


def function(ops):
    type = "tensor<3xf32>" if "3xf32" in ops else "tensor<2xf32>"
    return f"func.func @main(%x: tensor<2xf32>) -> {type} {{\n  {ops}\n  return %y : {type}\n}}\n"


def saved(text):
    Path("m.mlir").write_text(text)
    return "m.mlir"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def tool(capsys):
    def run(*arguments):
        opt.main(arguments)
        return capsys.readouterr().out

    return run


def test_an_error_quotes_its_line():
    first, line, caret = error_of(saved(function(WRONG))).splitlines()
    assert first.startswith('m.mlir:2:8: error: node "y" (onnx.Relu): ')
    assert (line, caret) == (f"  {WRONG}", "       ^")


@pytest.mark.parametrize(
    "ops, start",
    [
        ("%y = onnx.Nothing()", "m.mlir:2:8: error: Operation onnx.Nothing is not"),
        ("%y = arith.negf %z : tensor<2xf32>", "m.mlir:2:19: error: %z is not defined"),
        ("%y = arith.negf %x : tensor<2x>", "m.mlir:2:33: error: "),
        (f'{RELU}\n  %n = "memref.load"(%x) : (tensor<2xf32>) -> f32', "m.mlir:3:"),
        (f'{WRONG} loc("net.py":12:3)', 'net.py:12:3: error: node "y" (onnx.Relu) at m.mlir:2:8: '),
        (f'{WRONG} loc("relu")', 'm.mlir:2:8: error: node "relu" (onnx.Relu): '),
        (f"{WRONG} loc(#call)", 'net.py:7:1: error: node "jit(f)/max" (onnx.Relu) at m.mlir:2:8'),
    ],
)
def test_where_an_error_is(ops, start):
    aliases = '#call = loc("jit(f)/max"(#site))\n#site = loc(callsite("net.py":7:1 to :9 at "f"))'
    assert error_of(saved(function(ops) + aliases)).startswith(start)


def test_an_alias_cannot_hold_itself():
    text = function(f"{RELU} loc(#a)") + '#a = loc("a"(#b))\n#b = loc("b"(#a))'
    assert "undefined symbol alias" in error_of(saved(text))


def test_an_error_of_a_run_has_its_line(backend):
    path = saved(function(READ))
    expected = r'm.mlir:3:8: (error: )?node "e" \(tensor.extract\): the IR reads'
    assert re.match(expected, error_of(path, *RUN, "--backend", backend))
    session = lowerline.InferenceSession(path, backend=backend)
    for each in (session, pickle.loads(pickle.dumps(session))):
        with pytest.raises(lowerline.RunError, match=expected):
            each.run(None, {"x": [1, 2]})


def test_every_chunk_reports_its_error():
    with pytest.raises(SystemExit, match=r"(?s)m.mlir:2:8: error: .*m.mlir:7:8: error: "):
        opt.main([saved(f"{function(WRONG)}// -----\n{function(WRONG)}"), "--split-input-file"])


def test_lines_count_from_the_start_of_the_input(monkeypatch):
    text = f"// only a comment\n// -----\n{function(RELU)}// -----\n{function(WRONG)}"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    assert error_of("--split-input-file").startswith("<stdin>:9:8: error: ")


@pytest.mark.parametrize(
    "ops",
    [
        f"{WRONG} // expected-error {{{{not a tensor<3xf32>}}}}",
        f"// expected-error @+2 {{{{it gives}}}}\n\n{WRONG}",
        f"// expected-error@below {{{{it gives}}}}\n{WRONG}",
        f"{WRONG}\n// expected-error-re @above {{{{a tensor<{{{{[0-9]+}}}}xf32>}}}}",
        f'{WRONG} loc("net.py":1:1)\n// expected-error @-1 {{{{it gives}}}}',
    ],
)
def test_an_expected_error(tool, ops):
    assert tool(saved(function(ops)), "--verify-diagnostics") == ""


@pytest.mark.parametrize(
    "comment, op, unexpected",
    [
        ("expected-error @+1 {{it gives}}", RELU, False),
        ("expected-error @+1 {{something else}}", WRONG, True),
        ("expected-error @+2 {{it gives}}", WRONG, True),
        ("expected-warning @+1 {{it gives}}", WRONG, True),
    ],
)
def test_an_expectation_that_is_not_met(comment, op, unexpected):
    message = error_of(saved(function(f"// {comment}\n  {op}")), "--verify-diagnostics")
    assert re.search(r'm.mlir:2:6: error: expected \w+ ".*" was not produced$', message)
    assert message.startswith("m.mlir:3:8: error: unexpected error: ") == unexpected


def test_a_malformed_expectation_fails():
    path = saved(function(f"// expected-error @+1 {{it gives}}\n  {WRONG}"))
    assert error_of(path, "--verify-diagnostics").startswith("m.mlir:2:6: error: write expected-")


@pytest.mark.parametrize(
    "data, expected",
    [
        (b"ML\xefR\x0d", "MLIR's bytecode"),
        (b"\n}", "2:1: error: expected an op"),
        (b"module {\n#a", "2:1: error: expected an op"),
    ],
)
def test_a_file_that_is_no_ir(data, expected):
    Path("m.mlir").write_bytes(data)
    assert expected in error_of("m.mlir")


def test_without_expectations_errors_are_printed(tool):
    assert tool(saved(function(WRONG)), "--verify-diagnostics").startswith("m.mlir:2:8: error: ")


@pytest.mark.parametrize(
    "mode",
    [
        *(["--lower"], ["--lower-to", "llvm"], ["--export", "out"], ["--report", "r.html"]),
        *(RUN, [*RUN, "--backend", "native"], ["--check-stages", "--random-inputs"]),
        ["--profile", "p.json", "--random-inputs"],
    ],
)
def test_times_and_dumps_in_every_mode(tool, mode):
    printed = tool(saved(function(RELU)), *mode, "--time-passes", "--print-between-passes")
    assert "Pass convert-onnx-to-linalg took" in printed
    assert "IR after convert-onnx-to-linalg:\n#map" in printed
    assert (
        "IR after schedule" not in printed
        or "func.func private" in printed.split("IR after schedule")[1]
    )


def test_a_dash_is_standard_output(tool):
    path = saved(function(RELU))
    tool(path, "--lower", "-o", "out.mlir")
    assert tool(path, "--lower", "-o", "-", "--time-passes") == Path("out.mlir").read_text()
    assert "--profile needs a path" in error_of(path, *RUN, "--profile", "-")
    assert not Path("-").exists()


def test_a_run_with_a_profile(tool):
    printed = tool(saved(function(RELU)), *RUN, "--profile", "p.json")
    assert printed.startswith("y: tensor<2xf32>") and "onnx.Relu" in printed
    assert "traceEvents" in Path("p.json").read_text()


def test_targets(tool):
    path = saved(function(RELU))
    assert tool(path, "--lower", "-t", "llvm") == tool(path, "--lower-to", "llvm")
    assert "-t riscv-asm cannot write this IR" in error_of(path, "-t", "riscv-asm")
    assert "leave out -t" in error_of(path, *RUN, "-t", "llvm")


@pytest.mark.parametrize(
    "text, expected",
    [
        ("[inf,\n inf 1]", "x.json:2:6: error: it is not JSON: expecting ',' delimiter"),
        ("[[1, 2],\n [3]]", "x.json:2:2: error: it is no tensor: a list of 1 follows a list of 2"),
        ('[nan,\n "1"]', "x.json:2:2: error: it is no tensor: a string follows a number"),
    ],
)
def test_where_a_json_input_is_wrong(text, expected):
    Path("x.json").write_text(text)
    assert error_of(saved(function(RELU)), "--run", "--input", "x=x.json") == expected
