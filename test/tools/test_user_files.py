"""Names from a model stay text wherever they go, and the user's files come to no harm."""

import ast
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from models import parse
from onnx import helper

import lowerline
from lowerline.tools import opt

NAMES = [
    "../../up\\..\\x",
    '"*/ ??/\n#error\r\n// RUN: touch ran\ndefine void @main() {\\',
    "</script><script>alert(1)</script><!--",
    "\x1b]0;title\a\x9b2J\u202e\0nul",
    "$(touch ran) `touch ran` %s%n {} {0} ${NAME} = 'x'",
    "int",
    "int ",
    "名前 имя",
    "n" * 3000,
]
INERT = re.compile("[^\0-\b\v-\x1f\x7f-\x9f\u202e]*")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(parse("g (float[2] x) => (y) { y = Neg(x) }"), "m.onnx")


@pytest.fixture
def tool(capsys):
    def run(*arguments):
        opt.main(arguments)
        printed = capsys.readouterr()
        assert INERT.fullmatch(printed.out + printed.err)
        return printed.out

    return run


def error_of(*arguments):
    with pytest.raises(SystemExit) as caught:
        opt.main(arguments)
    assert INERT.fullmatch(message := caught.value.code) and len(message) < 2100
    return message


@pytest.fixture
def named():
    """Each name is that of an input, of a dynamic size, of a node with a check and of an output."""
    nodes = [helper.make_node("Gather", [x, "i"], [f"{x}!"], name=x) for x in NAMES]
    inputs = [helper.make_tensor_value_info(x, 1, [x]) for x in NAMES]
    outputs = [onnx.ValueInfoProto(name=f"{x}!") for x in NAMES]
    index = helper.make_tensor("i", 7, [], [1])
    model = helper.make_model(helper.make_graph(nodes, NAMES[1], inputs, outputs, [index]))
    helper.set_model_props(model, {x: x for x in NAMES})
    onnx.save(model, "named.onnx")
    return "named.onnx"


@pytest.mark.parametrize("stage", ["onnx", "loops", "kernels", "vector"])
def test_names_last_through_saved_ir_and_machine_code(tool, named, stage):
    tool(named, "--lower-to", stage, "-o", "saved.mlir")
    session = lowerline.InferenceSession(
        "saved.mlir", backend="native" if stage == "vector" else "interp"
    )
    assert [(x.name, x.shape) for x in session.get_inputs()] == [(x, [x]) for x in NAMES]
    feeds = {x: np.float32([0, k]) for k, x in enumerate(NAMES)}
    assert session.run([f"{x}!" for x in NAMES], feeds) == list(range(len(NAMES)))
    for name in NAMES:
        with pytest.raises(lowerline.RunError, match="out of range") as caught:
            session.run(None, feeds | {name: np.float32([0])})
        assert INERT.fullmatch(str(caught.value)) and len(str(caught.value)) < 1000


def test_names_on_the_terminal_and_in_archives(tool, named):
    printed = tool(named, "--run", "--random-inputs", "--save", "y.npz")
    assert len(printed.splitlines()) == len(NAMES)
    members = zipfile.ZipFile("y.npz").namelist()
    assert len(set(members)) == len(NAMES) and "%2E%2E/%2E%2E/up\\%2E%2E\\x!.npy" in members
    inputs = [helper.make_tensor_value_info(f"{x}!", 1, []) for x in NAMES]
    onnx.save(helper.make_model(helper.make_graph([], "g", inputs, inputs)), "same.onnx")
    assert tool("same.onnx", "--run", "--inputs", "y.npz") == printed
    assert "there is no input" in error_of(named, "--run", "--input", "x=1")


def test_names_in_the_report_and_the_profile(tool, named):
    tool(named, "--report", "r.html")
    page = Path("r.html").read_text("utf-8")
    assert page.count("<script") == page.count("</script") == 2 and "<!--" not in page
    data = json.loads(re.search('application/json">(.*?)</script>', page)[1])
    assert [x["name"] for x in data["nodes"] if x["op"] == "input"] == NAMES
    tool(named, "--profile", "p.json", "--random-inputs")
    assert json.loads(Path("p.json").read_text())["traceEvents"]


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_names_in_a_c_header(tool, named):
    Path(link := "9 */ модель.ONNX").parent.mkdir()
    Path(link).symlink_to(Path(named).resolve())
    assert tool(link, "--export", "out").split() == [
        f"out/model.{x}" for x in ("h", "o", "weights")
    ]
    Path("main.c").write_text('#include "out/model.h"\nint main(void) { model_close(0); }\n')
    flags = ["-std=c99", "-pedantic", "-Wall", "-Werror"]
    subprocess.run(["cc", *flags, "main.c", "out/model.o", "-lm", "-lpthread"], check=True)
    assert Path("out/model.h").read_text().count(" *data;") == 2 * len(NAMES)


def test_names_stay_out_of_the_command_of_a_reduced_test(tool):
    model = parse("g (float[1] x) => (y) { y = Gather(x, i) }", i=np.array(7))
    model.graph.input[0].name = model.graph.node[0].input[0] = NAMES[1]
    model.graph.node[0].name = NAMES[1]
    onnx.save(model, "bad.onnx")
    first, second, *_ = tool("bad.onnx", "--reduce", "--random-inputs").splitlines()
    assert shlex.split(first)[-1].startswith("x0=[") and second == "// END."


def test_a_locale_that_is_not_utf_8():
    model = parse('g () => ("名") { "名" = Neg(w) }', w=np.float32([1]))
    onnx.save(model, "m.prototxt", "textproto")
    onnx.save(model, "m.onnx", save_as_external_data=True, location="重み", size_threshold=0)
    script = """from lowerline.tools.opt import main
for line in "m.prototxt -o m.mlir", "m.mlir --run", "m.onnx --run": main(line.split())"""
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = subprocess.run([sys.executable, "-c", script], env=ascii_only, capture_output=True)
    assert done.stdout == b"\\u540d: tensor<1xf32> = [-1.0]\n" * 2, done.stderr


@pytest.mark.parametrize("name", ["x.npy", "x.npz", "x.pb", "x.json"])
def test_failed_download_of_an_input(name):
    flags = ["--inputs", name] if name == "x.npz" else ["--input", f"x={name}"]
    for content, told in ("version https://git-lfs.github.com", "LFS"), ("<html>", "web page"):
        Path(name).write_text(content)
        assert told in error_of("m.onnx", "--run", *flags)


OUTPUTS = {
    "out": ["--lower"],
    "y.npz": ["--run", "--random-inputs", "--save", "y.npz"],
    "r.html": ["--report", "r.html"],
    "p.json": ["--profile", "p.json", "--random-inputs"],
    "m.h": ["--export", "."],
}


@pytest.mark.parametrize("name", OUTPUTS)
def test_an_output_changes_only_if_the_whole_run_succeeds(tool, monkeypatch, name):
    (path := Path(name)).write_text("old")
    path.chmod(0o640)
    command, before = ["m.onnx", *OUTPUTS[name]], set(Path().iterdir())
    assert "No such file" in error_of(*command, "-o", "absent/out")
    with monkeypatch.context() as patched, pytest.raises(SystemExit, match="130"):
        process = opt.OptTool._process

        def interrupted(*arguments):
            process(*arguments)
            raise KeyboardInterrupt

        patched.setattr(opt.OptTool, "_process", interrupted)
        opt.main([*command, "-o", "out"])
    assert path.read_text() == "old" and set(Path().iterdir()) == before
    tool(*command, "-o", "out")
    assert path.read_bytes() != b"old" and path.stat().st_mode & 0o777 == 0o640


def test_nothing_unpickles():
    """No module that could is imported, and numpy is always told not to."""
    root = Path(__file__).parents[2]
    folders = "api dialects importers interp lowering native support tools".split()
    for path in (x for folder in folders for x in (root / folder).rglob("*.py")):
        source = path.read_text("utf-8")
        assert not re.search(r"(import|from) (\w*pickle|marshal|shelve|joblib|dill)\b", source), (
            path
        )
        if re.search("np.load|read_array|NpzFile", source):
            for call in (x for x in ast.walk(ast.parse(source)) if isinstance(x, ast.Call)):
                if re.search(r"np\.load$|\.read_array$|NpzFile$", ast.unparse(call.func)):
                    assert "allow_pickle=False" in ast.unparse(call), path
