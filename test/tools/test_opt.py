"""Every flag of opt-tool, and its errors. In this process, since a start takes a second."""

import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from commands import error_of
from models import normal, parse

from lowerline.tools import opt

EXAMPLES = Path(__file__).parents[2] / "examples"
GRAPH = 'g (float[n, 2] x) => (y) { "/inner/t" = Neg(x) y = Relu("/inner/t") }'
RUN = ["m.onnx", "--run"]
GIVEN = [*RUN, "--input", "x=[[1, -2]]"]
RESULT = "y: tensor<1x2xf32> = [[0.0, 2.0]]\n"
TWO_FUNCTIONS = """
func.func @neg(%x: tensor<1xi32>) -> tensor<1xi32> {
  %y = onnx.Neg(%x) : (tensor<1xi32>) -> tensor<1xi32>
  func.return %y : tensor<1xi32>
}
func.func @same(%x: tensor<1xi32>) -> tensor<1xi32> {
  func.return %x : tensor<1xi32>
}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(parse(GRAPH), "m.onnx")
    Path("two.mlir").write_text(TWO_FUNCTIONS)


@pytest.fixture
def tool(capsys):
    def run(*arguments):
        opt.main(list(map(str, arguments)))
        return capsys.readouterr().out

    return run


def test_the_demo(tool, backend):
    image = f"image={EXAMPLES / 'seven.json'}"
    printed = tool(EXAMPLES / "digits.onnx", "--run", "--backend", backend, "--input", image)
    assert printed.startswith("digit: tensor<1xi64> = [7]\n")


@pytest.mark.parametrize(
    "flags, present, absent",
    [
        ([], "-> !ll.unknown", "linalg."),
        (["--lower-to", "onnx"], "(tensor<?x2xf32>) -> tensor<?x2xf32>", "!ll.unknown"),
        (["--lower-to", "linalg"], "linalg.generic", "onnx.Neg"),
        (["-p", "convert-onnx-to-linalg"], "linalg.generic", "onnx.Neg"),
        (["--lower"], "memref.store", "linalg."),
        (["--lower-to", "kernels"], "#ll.schedule<", "vector<"),
        (["--lower-to", "vector"], "vector<", "linalg."),
        (["--lower-to", "llvm"], "define ", "memref."),
        (["--lower-to", "onnx", "--shape", "x=5x1x7"], "-> tensor<5x1x7xf32>", "?"),
        (["--shape", "x=max_len, ?, 7"], '["max_len", "", ""]', "x2xf32"),
        (["--shape", "x="], "%x: tensor<f32>", "x2xf32"),
        (["--print-op-generic"], '"onnx.Neg"(%x)', "func.func @"),
        (["--lower-to", "linalg", "--print-between-passes"], "IR after convert-onnx", "took"),
        (["--lower-to", "linalg", "--time-passes"], "Pass convert-onnx-to-linalg took", "IR after"),
    ],
)
def test_printing(tool, flags, present, absent):
    printed = tool("m.onnx", *flags)
    assert present in printed and absent not in printed


def test_no_optimize(tool):
    flags = ["m.onnx", "--lower-to", "linalg"]
    assert tool(*flags).count("linalg.generic") == 1
    assert tool(*flags, "--no-optimize").count("linalg.generic") == 2


@pytest.mark.parametrize(
    "stage, backends",
    [
        (None, ["interp"]),
        ("onnx", ["interp", "native"]),
        ("linalg", ["interp", "interp-loops", "native"]),
        ("loops", ["interp", "native"]),
        ("kernels", ["interp", "interp-loops", "native"]),
        ("vector", ["native"]),
    ],
)
def test_saved_ir_parses_back_and_runs(tool, stage, backends):
    graph = """g (float[n, 3, 6, 6] x, int64[k] "ids:0") => ("/out/y_0", bytes) {
        c = Conv<pads=[1, 1, 1, 1]>(x, w) r = Relu(c) f = Flatten(r) m = MatMul(f, v)
        s = Softmax(m) "/out/y_0" = Gather<axis=1>(s, "ids:0") bytes = Cast<to=2>("ids:0") }"""
    onnx.save(parse(graph, w=normal(4, 3, 3, 3), v=normal(144, 200) / 50), "net.onnx")
    np.savez("in.npz", **{"x": normal(2, 3, 6, 6), "ids:0": np.int64([199, 0, 7])})
    tool("net.onnx", "--run", "--inputs", "in.npz", "--save", "expected.npz")
    assert tool("net.onnx", *(["--lower-to", stage] if stage else []), "-o", "saved.mlir") == ""
    for backend in backends:
        flags = ["saved.mlir", "--run", "--backend", backend, "--inputs", "in.npz"]
        assert "bytes: tensor<3xui8> = [199, 0, 7]" in tool(*flags, "--save", "actual.npz")
        with np.load("actual.npz") as actual, np.load("expected.npz") as expected:
            np.testing.assert_allclose(actual["/out/y_0"], expected["/out/y_0"], 1e-4, strict=True)
    message = error_of(*flags, "--input", "ids:0=[200]")
    assert 'node "/out/y_0" (onnx.Gather)' in message and "200" in message


def test_printed_ir_leaves_out_weights_and_says_so_when_read(tool):
    Path("printed.mlir").write_text(tool(EXAMPLES / "digits.onnx"))
    assert "save it with -o" in error_of("printed.mlir")


def test_failure_leaves_the_output_file_as_it_was():
    Path("out.mlir").write_text("old")
    error_of("m.onnx", "--fetch", "nothing", "-o", "out.mlir")
    assert Path("out.mlir").read_text() == "old"


@pytest.mark.parametrize("flags", [[], ["-"]])
def test_standard_input(tool, monkeypatch, flags):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(TWO_FUNCTIONS.encode())))
    assert "onnx.Neg" in tool(*flags)


def test_frontend_flag_overrides_the_extension(tool):
    assert "onnx.Neg" in tool(Path("two.mlir").rename("two.txt"), "-f", "mlir")


def test_ways_to_give_an_input(tool):
    x = np.float32([[1, -2]])
    np.save("x.npy", x)
    np.savez("all.npz", x=x)
    np.savez("other.npz", x=x + 5)
    onnx.save_tensor(onnx.numpy_helper.from_array(x), "x.PB", format="protobuf")
    Path("x.json").write_text(json.dumps(x.tolist()), "utf-8-sig")
    for value in ("x.npy", "x.PB", "x.json", "[[1, -2]]"):
        assert tool(*RUN, "--input", f"x={value}") == RESULT
    assert tool(*RUN, "--inputs", "all.npz") == RESULT
    assert tool(*GIVEN, "--inputs", "other.npz", "--random-inputs") == RESULT


@pytest.mark.parametrize(
    "type, given, printed",
    [
        ("float[4]", "[inf, -inf, nan, 0.12345678]", "4xf32> = [inf, -inf, nan, 0.123457]"),
        ("string[2]", '["nan", "é = inf"]', '2x!ll.string> = ["nan", "é = inf"]'),
        ("bool[2]", "[true, false]", "2xi1> = [true, false]"),
        ("uint64[2]", "[18446744073709551615, 1]", "2xui64> = [18446744073709551615, 1]"),
        ("bfloat16", "1.5", "bf16> = 1.5"),
        ("float[0]", "[]", "0xf32> = []"),
        (
            "int32[100]",
            str(list(range(100))),
            "100xi32> = [0, 1, 2, ..., 99] (min 0, max 99 at 99, mean 49.5)",
        ),
    ],
)
def test_values_of_each_kind(tool, type, given, printed):
    onnx.save(parse(f"g ({type} x) => (x) {{}}"), "m.onnx")
    assert tool(*RUN, "--input", f"x={given}", "--save", "y.npz") == f"x: tensor<{printed}\n"
    with np.load("y.npz") as saved:
        assert saved["x"].dtype.kind in "fiubU"


def test_random_inputs_are_seeded_and_tell_their_sizes(tool, capsys):
    opt.main([*RUN, "--random-inputs"])
    first = capsys.readouterr()
    assert first.err == 'note: for the input "x", nx2 is 2x2\n'
    assert tool(*RUN, "--random-inputs") == first.out
    assert "tensor<7x3xf32>" in tool(*RUN, "--random-inputs", "--shape", "x=7x3")


def test_fetch(tool):
    printed = tool(*GIVEN, "--fetch", "/inner/t", "--fetch", "y")
    assert printed == "/inner/t: tensor<1x2xf32> = [[-1.0, 2.0]]\n" + RESULT
    assert "onnx.Relu" not in tool("m.onnx", "--fetch", "/inner/t")


def test_signature(tool):
    printed = tool("two.mlir", "--signature", "neg", "--run", "--input", "x=[4]")
    assert printed == "y: tensor<1xi32> = [-4]\n"


def test_threads(tool):
    assert tool(*GIVEN, "--backend", "native", "--threads", "2") == RESULT


def test_lists(tool):
    ops = [line.split() for line in tool("--list-ops").splitlines()]
    assert ["ai.onnx", "Relu"] in ops and ["ai.onnx", "ReduceSum", "(specializes)"] in ops
    assert any(op[1:3] == ["StringConcat", "(host)"] for op in ops)
    passes = tool("--list-passes")
    assert "\nconvert-onnx-to-linalg " in passes and "\ncse\n" in passes
    assert "{reductions=false" in passes and "{parallel-loop-tile-sizes=" in passes


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["absent.onnx"], "absent.onnx: No such file"),
        (["absent.mlir"], "absent.mlir: No such file"),
        (["m.onnx", "-o", "absent/out.mlir"], "absent/out.mlir: No such file"),
        (["m.onnx", "-o", "."], ".: Is a directory"),
        (["m.onnx", "-p", "nothing"], "see --list-passes"),
        (["m.onnx", "-p", "cse{"], "cannot parse"),
        (["m.onnx", "-p", "cse{speed=1}"], "speed"),
        (["m.onnx", "--shape", "x"], "--shape takes NAME=VALUE"),
        (["m.onnx", "--shape", "x=1*2"], '"1*2" is not a shape'),
        (["m.onnx", "--shape", "z=1"], 'm.onnx: there is no input "z"; the inputs are: x'),
        (["m.onnx", "--fetch", "z"], 'no tensor "z"'),
        (["m.onnx", "--input", "x=1"], "--input needs --run"),
        (["m.onnx", "--save", "y.npz"], "--save needs --run"),
        (["two.mlir", "--run"], "choose a signature; the model has: neg, same"),
        (["two.mlir", "--signature", "neg", "--run", "--input", "x=[0.5]"], "do not fit"),
        (RUN, 'm.onnx: the input "x" is missing'),
        ([*RUN, "--input", "x=[1, 2, 3]"], "must have the shape nx2, not 3"),
        ([*RUN, "--input", "x=[1,"], "JSON such as [1, 2]"),
        ([*RUN, "--input", 'x=[["a", "b"]]'], "must be a tensor(float)"),
        ([*RUN, "--input", "x=absent.npy"], "absent.npy: No such file"),
        ([*RUN, "--inputs", "m.onnx"], "not a zip file"),
        ([*GIVEN, "--threads", "-1"], "--threads cannot be -1"),
        ([*GIVEN, "--lower-to", "vector"], "native backend only"),
        ([*GIVEN, "--save", "absent/y.npz"], "absent/y.npz: No such file"),
    ],
)
def test_errors(arguments, message):
    assert message in error_of(*arguments)


def test_errors_of_lowered_ir(tool):
    tool("m.onnx", "--lower", "-o", "loops.mlir")
    assert "at the loops stage already" in error_of("loops.mlir", "--lower-to", "linalg")
    assert "lowered already" in error_of("loops.mlir", "--shape", "x=1x2")
    assert 'no tensor "/inner/t"' in error_of("loops.mlir", "--fetch", "/inner/t")


def test_lfs_pointer_in_place_of_ir():
    Path("m.mlir").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "m.mlir: this is a Git LFS pointer" in error_of("m.mlir")


def test_only_the_traceback_flag_shows_one(monkeypatch):
    monkeypatch.setattr(opt, "import_model", lambda path: 1 / 0)
    assert "internal error: ZeroDivisionError" in error_of("m.onnx")
    with pytest.raises(ZeroDivisionError):
        opt.main(["m.onnx", "--traceback"])


def test_exit_status_and_streams_of_the_command():
    command = [Path(sys.executable).with_name("opt-tool"), "two.mlir", "--run"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr == "error: two.mlir: choose a signature; the model has: neg, same\n"
