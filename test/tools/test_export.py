"""--export: C programs that link what it writes."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from models import normal, parse

import lowerline
from lowerline.tools import opt

ROOT = Path(__file__).parents[2]
NAME = "*/ int??/\n#error %s é"
GRAPH = """g (float[n, 64] x, int64 int) => (y, picked, z) {
    p = MatMul(x, w)  y = Erf(p)  picked = Gather(table, int)  z = Identity(x)
}"""
PROGRAM = r"""
#include <stdio.h>
#include "out/model2_net.h"
#include "out/other.h"

int main(void) {
    static float x[500 * 64];
    for (int i = 0; i < 500 * 64; i++) x[i] = (i % 17 - 8) / 16.0f;
    if (model2_net_open("missing", 1) || model2_net_open("out/other.weights", 1)) return 1;
    model2_net_model *model = model2_net_open("out/model2_net.weights", 2);
    int64_t index = 9;
    model2_net_inputs in = {.in_x = {x, {500, 63}}, .in_int = {&index}};
    model2_net_outputs out;
    puts(model2_net_run(model, &in, &out));
    in.in_x.shape[1] = 64;
    puts(model2_net_run(model, &in, &out));
    index = 1;
    for (int rows = 0; rows <= 500; rows += 250) {
        in.in_x.shape[0] = rows;
        if (model2_net_run(model, &in, &out) || out.out_y.shape[0] != rows) return 2;
    }
    if (out.out_z.data[5] != x[5]) return 3;
    printf("%d\n", out.out_int_error_s.data[0]);
    FILE *file = fopen("y.bin", "wb");
    fwrite(out.out_y.data, sizeof(float), 500 * out.out_y.shape[1], file);
    model2_net_close(model);
    other_close(other_open("out/other.weights", 0));
    return fclose(file);
}
"""
needs_cc = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_c(source, *objects):
    Path("main.c").write_text(source)
    flags = ["-std=c99", "-pedantic", "-Wall", "-Werror"]
    subprocess.run(["cc", *flags, "main.c", *objects, "-lm", "-lpthread"], check=True)
    return subprocess.run(["./a.out"], check=True, capture_output=True, text=True).stdout


@needs_cc
def test_c_gets_what_python_gets():
    for path, seed in ("other.onnx", 1), ("2-net.onnx", 0):
        model = parse(GRAPH, w=normal(64, 48, seed=seed), table=np.array([4, -5, 6], np.int8))
        model.graph.node[2].output[0] = model.graph.output[1].name = NAME
        model.graph.node[2].name = 'pick "%s"'
        onnx.save(model, path)
        opt.main([path, "--export", "out"])
    misfit, outside, picked = run_c(PROGRAM, "out/model2_net.o", "out/other.o").splitlines()
    assert misfit == 'the input "x" must have the shape nx64' and picked == "-5"
    x = ((np.arange(500 * 64, dtype=np.float32) % 17 - 8) / 16).reshape(500, 64)
    session = lowerline.InferenceSession(model)
    with pytest.raises(lowerline.Error) as caught:
        session.run(None, {"x": x, "int": np.array(9)})
    assert outside == str(caught.value)
    y = session.run(None, {"x": x, "int": np.array(1)})[0]
    np.testing.assert_array_equal(np.fromfile("y.bin", np.float32), y.ravel())


@needs_cc
def test_the_documented_program():
    source = re.search("```c\n(.*?)```", (ROOT / "docs/debugging.md").read_text(), re.S)[1]
    opt.main([str(path := ROOT / "examples/digits.onnx"), "--export", "digits"])
    digit = lowerline.InferenceSession(path).run(None, {"image": np.zeros((1, 8, 8), "f")})[0]
    assert run_c(source, "digits/digits.o") == f"digit {digit[0]}\n"


@pytest.mark.parametrize(
    "graph, message",
    [
        ("(string[2] x) => (y) { y = StringConcat(x, x) }", 'Python: node "y" (onnx.StringConcat)'),
        ("(float[6] x, int64[n] s) => (y) { y = Reshape(x, s) }", 'node "y" (onnx.Reshape): its'),
        ("(float[6] x) => (y) { y = SequenceConstruct(x) }", '"y" is a seq(tensor(float))'),
    ],
)
def test_refusals(graph, message):
    onnx.save(parse(f"g {graph}"), "m.onnx")
    with pytest.raises(SystemExit, match=re.escape(message)):
        opt.main(["m.onnx", "--export", "out"])
    assert not Path("out").exists()
