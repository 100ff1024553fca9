"""Plug-ins, both from files and installed."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from models import normal, parse

import lowerline
from lowerline.lowering import pipeline
from lowerline.tools import opt
from lowerline.universe import UNIVERSE

EXAMPLE = Path(__file__).parents[2] / "examples" / "plugin"
X = {"x": np.float32([-1, 2])}
DOUBLING = """
import lowerline
lowerline.register_op("Relu")(lambda b, x: x * 2)
PLUGIN = lowerline.Plugin()
"""
SWAPPING = """
from xdsl.dialects import arith
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
import lowerline

class Swap(ModulePass):
    name = "swap"

    def apply(self, ctx, module):
        for op in [op for op in module.walk() if isinstance(op, arith.MaximumfOp)]:
            Rewriter.replace_op(op, arith.MinimumfOp(*op.operands))

PLUGIN = lowerline.Plugin(passes={Swap: "after convert-onnx-to-linalg"})
"""
SHOWING = """
class Show(ModulePass):
    name = "show"

    def apply(self, ctx, module):
        for op in module.walk():
            if op.dialect_name() == "onnx":
                print(op.name, *op.result_types)

OTHER = lowerline.Plugin(passes={Show: "after infer-types"})
"""
TOY = """
import numpy as np
from xdsl.interpreter import InterpreterFunctions, impl, register_impls
from xdsl.ir import Dialect
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, result_def
from xdsl.parser import Parser
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
from xdsl.utils.frontend import Frontend
import lowerline
from lowerline.dialects import onnx, source

@irdl_op_definition
class FlipOp(IRDLOperation):
    name = "toy.flip"
    x = operand_def()
    y = result_def()

@irdl_op_definition
class MinusOp(source.SourceOp):
    name = "toy.minus"

@register_impls
class Functions(InterpreterFunctions):
    @impl(FlipOp)
    def flip(self, interpreter, op, args):
        return (np.flip(args[0]),)

class LowerMinus(ModulePass):
    name = "lower-minus"

    def apply(self, ctx, module):
        for op in [op for op in module.walk() if isinstance(op, MinusOp)]:
            made = onnx.NegOp.create(operands=op.operands, result_types=op.result_types)
            Rewriter.replace_op(op, made)

class Words(Frontend):
    name = "toy"

    def parse(self, ctx, input, input_name):
        t, words = "tensor<?xf32>", input.read().decode().split()
        names = ["x", *(f"v{i}" for i in range(len(words)))]
        ops = [f'%{y} = "{w}"(%{x}) : ({t}) -> {t}' for w, x, y in zip(words, names, names[1:])]
        body = " ".join(ops) + f" func.return %{names[-1]} : {t}"
        return Parser(ctx, f"func.func @main(%x: {t}) -> {t} {{ {body} }}").parse_module()

PLUGIN = lowerline.Plugin(
    dialects=[Dialect("toy", [FlipOp, MinusOp])],
    passes={LowerMinus: "source"},
    functions=[Functions()],
    frontends=[Words],
)
"""


@pytest.fixture(autouse=True)
def site(tmp_path, monkeypatch, private_plugins):
    """A folder to install into."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    onnx.save(parse("g (float[2] x) => (y) { y = Relu(x) }"), "relu.onnx")
    yield
    for file in tmp_path.glob("*.py"):
        sys.modules.pop(file.stem, None)


def install(name, code):
    Path(f"{name}.py").write_text(code)
    (folder := Path(f"{name}-1.0.dist-info")).mkdir(exist_ok=True)
    entries = f"[xdsl.universe]\n{name} = {name}:PLUGIN\n\n[zoo]\nother = missing:NAME\n"
    (folder / "entry_points.txt").write_text(entries)


def result(model="relu.onnx", backend="interp"):
    return lowerline.InferenceSession(model, backend=backend).run(None, X)[0].tolist()


def test_dialect_pass_interpreter_function_and_importer(backend):
    install("toy", TOY)
    Path("model.toy").write_text("onnx.Relu toy.flip toy.minus")
    assert result("model.toy", backend) == [-2, 0]


def test_lowered_ir_keeps_an_interpreted_op():
    install("toy", TOY)
    Path("words").write_text("toy.flip onnx.Relu")
    opt.main(["words", "-f", "toy", "--lower", "-o", "lowered.mlir"])
    assert result("lowered.mlir") == [2, 0]


@pytest.mark.parametrize("ir_version", [3, 10])  # until 4, a feed may replace any weight
def test_the_tutorial_folds_batch_norms(backend, ir_version, capsys):
    page = (EXAMPLE.parents[1] / "docs/extending.md").read_text("utf-8")
    Path("fold.py").write_text(re.findall(r'(?s)title="fold_norm.py"\n(.*?)```', page)[0] + SHOWING)
    weights = {name: normal(4) ** 2 + 1 for name in "bstmv"} | {"w": normal(4, 2, 3, 3)}
    inputs = "".join(f", float{list(x.shape)} {name}" for name, x in weights.items())
    model = parse(
        f"""g (float[n, 2, 5, 5] x, int64[k] axes {inputs * (ir_version == 3)}) => (z, y) {{
            z = ReduceSum<keepdims = 0>(x, axes)
            c = Conv<pads = [1, 1, 1, 1]>(x, w, b)
            y = BatchNormalization(c, s, t, m, v)
        }}""",
        **weights,
    )
    model.ir_version, feeds = ir_version, {"x": normal(2, 2, 5, 5), "axes": np.int64([1])}
    expected = lowerline.InferenceSession(model, backend="interp").run(None, feeds)
    lowerline.load_plugin("fold.py")
    for ours, theirs in zip(
        lowerline.InferenceSession(model, backend=backend).run(None, feeds), expected
    ):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-5)
    seen = set(capsys.readouterr().out.splitlines())
    assert seen == {"onnx.ReduceSum !ll.unknown", "onnx.Conv tensor<?x4x5x5xf32>"}


def test_a_file(capsys):
    load = ["--load", str(EXAMPLE / "lowerline_dsp.py")]
    opt.main([*load, str(EXAMPLE / "test/echo.onnxtxt"), "--lower", "--run", "--input=x=[4, 0, 0]"])
    opt.main(["--list-passes"])
    opt.main(["--list-ops"])
    printed = capsys.readouterr().out
    assert "[4.0, 0.0, 2.0]" in printed and "dsp-merge-delays" in printed and "Echo" in printed


def test_a_file_that_is_loaded_again_replaces_itself():
    Path("toy.py").write_text(TOY + DOUBLING.replace("PLUGIN", "OTHER"))
    Path("model.toy").write_text("onnx.Relu toy.flip")
    lowerline.load_plugin("toy.py")
    assert result("model.toy") == [4, -2]
    Path("toy.py").write_text(TOY.replace("np.flip", "np.square"))
    lowerline.load_plugin("toy.py")
    assert result("model.toy") == [0, 4]


def test_the_program_wins_over_an_installed_rule():
    install("doubling", DOUBLING)
    lowerline.register_op("Relu")(lambda b, x: x * 3)
    assert result() == [-3, 6]


@pytest.mark.parametrize(
    ("last_line", "cause"),
    [
        ("import nowhere", "No module named 'nowhere' ("),
        ("raise SystemExit('no')", "broken.py, line 5"),
        ("(", "SyntaxError"),
        ("PLUGIN = 3", "neither a lowerline.Plugin nor"),
        ("PLUGIN.all_dialects['onnx'] = None", 'lowerline has a dialect "onnx" already'),
        ("PLUGIN.all_passes['cse'] = None", 'xDSL has a pass "cse" already'),
        ("lowerline.Plugin(passes={type('P', (), {'name': 'p'}): 'after x'})", 'not "after x"'),
        ("lowerline.Plugin(passes={type('P', (), {'name': 'p'}): 'after fold'})", "no compile"),
    ],
)
def test_a_broken_plugin_is_named_and_leaves_no_trace(last_line, cause, capsys):
    install("broken", DOUBLING + last_line)
    install("swapping", SWAPPING)
    opt.main(["relu.onnx", "--run", "--input", "x=[-1, 2]"])
    printed = capsys.readouterr()
    assert "[-1.0, 0.0]" in printed.out
    assert printed.err.count('warning: the plug-in "broken" failed') == 1 and cause in printed.err


def test_a_file_that_is_missing():
    with pytest.raises(SystemExit, match='error: the plug-in "absent.py" failed to load'):
        opt.main(["--load", "absent.py", "relu.onnx"])


def test_the_cache_follows_the_plugins():
    program = (
        "import sys, numpy, lowerline; session = lowerline.InferenceSession('relu.onnx');"
        "print(*session.run(None, {'x': numpy.float32([-1, 2])})[0],"
        "{'xdsl', 'onnx', 'importlib.metadata'}.isdisjoint(sys.modules))"
    )

    def start():
        command = [sys.executable, "-B", "-c", program]
        return subprocess.check_output(command, text=True).split()

    assert result(backend="native") == [0, 2]
    install("changing", DOUBLING)
    assert start()[:2] == ["-2.0", "4.0"]
    install("changing", SWAPPING)
    assert start()[:2] == ["-1.0", "0.0"]
    Path("changing-1.0.dist-info/entry_points.txt").unlink()
    assert start()[:2] == ["0.0", "2.0"]
    assert start() == ["0.0", "2.0", "True"]


def test_xdsl_opt_gets_every_pass():
    assert {name: load() for name, load in UNIVERSE.all_passes.items()} == {
        known.name: known for known in pipeline.PASSES
    }
