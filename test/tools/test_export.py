"""--export: C programs that link what it writes."""

import platform
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from llvmlite import binding
from models import normal, parse
from tflite_files import summing

import lowerline
from lowerline.native.runtime import features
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
    if (model2_net_open(NULL, 1)) return 1;
    if (model2_net_open("missing", 1) || model2_net_open("out/other.weights", 1)) return 1;
    model2_net_model *model = model2_net_open("out/model2_net.weights", 2);
    int64_t index = 9;
    model2_net_inputs in = {.in_x = {x, {500, 63}}, .in_int = {&index}};
    model2_net_outputs out;
    puts(model2_net_run(model, &in, &out));
    in.in_x.shape[1] = 64;
    puts(model2_net_run(model, &in, &out));
    index = 1;
    puts(model2_net_run(NULL, &in, &out));
    puts(model2_net_run(model, NULL, &out));
    puts(model2_net_run(model, &in, NULL));
    puts(model2_net_run(model, &(model2_net_inputs){{NULL, {1, 64}}, {&index}}, &out));
    puts(model2_net_run(model, &(model2_net_inputs){{NULL, {0, 64}}, {NULL}}, &out));
    if (model2_net_run(model, &(model2_net_inputs){{NULL, {0, 64}}, {&index}}, &out)) return 2;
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


def output_of(*command):
    return subprocess.run(
        command, check=True, stdout=subprocess.PIPE, text=True, timeout=120
    ).stdout


def run_c(source, *objects, flags=("-std=c99", "-pedantic")):
    Path("main.c").write_text(source)
    output_of("cc", *flags, "-Wall", "-Werror", "main.c", *objects, "-lm", "-lpthread")
    return output_of("./a.out")


def export(graph, *flags, **weights):
    onnx.save(parse(graph, **weights), "m.onnx")
    opt.main(["m.onnx", "--export", ".", *flags])


@needs_cc
def test_c_gets_what_python_gets():
    for path, seed in ("other.onnx", 1), ("2-net.onnx", 0):
        model = parse(GRAPH, w=normal(64, 48, seed=seed), table=np.array([4, -5, 6], np.int8))
        model.graph.node[2].output[0] = model.graph.output[1].name = NAME
        model.graph.node[2].name = 'pick "%s"'
        onnx.save(model, path)
        opt.main([path, "--export", "out"])
    misfit, outside, *nulls, picked = run_c(PROGRAM, "out/model2_net.o", "out/other.o").splitlines()
    assert nulls == [
        *(f'the argument "{name}" is null' for name in ("model", "inputs", "outputs")),
        *(f'the data of the input "{name}" are null' for name in ("x", "int")),
    ]
    assert misfit == 'the input "x" must have the shape nx64' and picked == "-5"
    x = ((np.arange(500 * 64, dtype=np.float32) % 17 - 8) / 16).reshape(500, 64)
    session = lowerline.InferenceSession(model)
    with pytest.raises(lowerline.Error) as caught:
        session.run(None, {"x": x, "int": np.array(9)})
    assert outside == str(caught.value)
    y = session.run(None, {"x": x, "int": np.array(1)})[0]
    np.testing.assert_array_equal(np.fromfile("y.bin", np.float32), y.ravel())


FEEDBACK = r"""
#include <assert.h>
#include <stdio.h>
#include "m.h"

int main(void) {
    static float start[300 * 32];
    for (int i = 0; i < 300 * 32; i++) start[i] = i % 7 - 3;
    m_model *model = m_open("m.weights", 2);
    m_inputs in = {{start, {300, 32}}, {start, {300, 32}}, {start, {300, 32}}};
    m_outputs out;
    for (int rows = 299; rows >= 50; rows--) {  /* c stays the first run's result throughout */
        assert(!m_run(model, &in, &out));
        const float *c = rows == 299 ? out.out_p.data : in.in_c.data;
        in = (m_inputs){
            {out.out_q.data + 32, {rows, 32}}, {out.out_p.data, {rows, 32}}, {c, {rows, 32}}};
        assert(m_run(model, &in, NULL));
    }
    for (int i = 0; i < 51 * 32; i++) printf("%g\n", out.out_p.data[i]);
    m_close(model);
}
"""


@needs_cc
def test_results_and_parts_of_them_are_fed_back():
    graph = """g (float[n, 32] a, float[n, 32] b, float[n, 32] c) => (p, q) {
        t = MatMul(a, w)  u = MatMul(t, w)  p = Add(u, c)  q = Identity(b) }"""
    export(graph, w=(w := np.roll(np.eye(32, dtype="f"), 5, 0)))
    a = b = c = (np.arange(300 * 32) % 7 - 3).reshape(300, 32)
    for rows in range(299, 49, -1):
        p = a @ w @ w + c
        a, b, c = b[1:], p[:rows], (p if rows == 299 else c)[:rows]
    assert [*map(float, run_c(FEEDBACK, "m.o").split())] == p.ravel().tolist()


UNLOADING = r"""
#include <assert.h>
#include <dirent.h>
#include <dlfcn.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>
#include "m.h"

#define CALL(name) ((__typeof__(&name))dlsym(library, #name))
static void *library;
static float x[512 * 64];

static int threads(void) {
    int count = -2;
    DIR *tasks = opendir("/proc/self/task");
    while (readdir(tasks)) count++;
    closedir(tasks);
    return count;
}

static void run(m_model *model) {
    m_outputs out;
    assert(!CALL(m_run)(model, &(m_inputs){{x, {512, 64}}}, &out));
    for (int i = 0; i < 512 * 64; i++) assert(out.out_y.data[i] == 64);
}

static void *open_run_and_close(void *unused) {
    for (int k = 0; k < 3; k++) {
        m_model *model = CALL(m_open)("m.weights", 3);
        run(model);
        CALL(m_close)(model);
    }
    return NULL;
}

int main(void) {
    for (int i = 0; i < 512 * 64; i++) x[i] = 1;
    for (int round = 0; round < 4; round++) {
        library = dlopen("./m.so", RTLD_NOW);
        m_model *model = CALL(m_open)("m.weights", 4);
        run(model);
        open_run_and_close(NULL);
        assert(threads() == 4);
        usleep(round % 2 * 50000);  /* until the workers sleep */
        int status, child = fork();
        run(model);
        CALL(m_close)(model);
        if (!child) _exit(0);
        assert(waitpid(child, &status, 0) == child && status == 0);
        pthread_t callers[3];
        for (int k = 0; k < 3; k++) pthread_create(callers + k, NULL, open_run_and_close, NULL);
        for (int k = 0; k < 3; k++) pthread_join(callers[k], NULL);
        dlclose(library);
        while (threads() > 1) usleep(1000);  /* a thread that is joined is listed a moment longer */
        if (!fork()) _exit(0);
    }
}
"""


@needs_cc
def test_closing_the_last_model_ends_the_threads():
    export("g (float[n, 64] x) => (y) { y = MatMul(x, w) }", w=np.ones((64, 64), "f"))
    output_of("cc", "-shared", "m.o", "-lm", "-lpthread", "-o", "m.so")
    assert run_c(UNLOADING, "-ldl", flags=()) == ""


HALVES = r"""
#include <stdio.h>
#include "m.h"

int main(void) {
    m_model *model = m_open("m.weights", 2);
    m_outputs out;
    const char *error = m_run(model, &(m_inputs){{(float[]){1.5f, -3e-7f}, {2}}}, &out);
    if (error) puts(error);
    else printf("%x %x\n", out.out_y.data[0], out.out_y.data[1]);
    m_close(model);
}
"""
TO_HALF = "g (float[n] x) => (y) { y = Cast<to = 10>(x) }"
needs_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="runs x86 code")


@needs_cc
@needs_x86
def test_a_cpu_that_lacks_instructions_gets_a_message(monkeypatch):
    if binding.get_host_cpu_features().get("avx512vnni"):
        monkeypatch.setitem(features._FEATURES, "avx512vnni", (1, 2, 16))  # a bit that is never set
    export(TO_HALF, "--cpu", "avx512-vnni")
    assert run_c(HALVES, "m.o").startswith("this CPU lacks avx512vnni")


@needs_cc
@needs_x86
def test_an_export_finds_avx_vnni_where_llvm_does():
    export(TO_HALF, "--cpu", "alderlake")
    has = binding.get_host_cpu_features()["avxvnni"]
    assert run_c(HALVES, "m.o").startswith("3e00" if has else "this CPU lacks avxvnni")


@needs_cc
@needs_x86
def test_an_export_for_the_oldest_cpu_needs_no_other_library():
    export(TO_HALF, "--cpu", "sse")
    assert run_c(HALVES, "m.o", "-nodefaultlibs", "-lc") == "3e00 8005\n"
    assert not re.search(r"\t(v[a-z]{3,}|lzcnt|sh[lr]x) ", output_of("objdump", "-d", "m.o"))


@needs_cc
@needs_x86
@pytest.mark.parametrize("cpu, widest", [("sse4", "xmm"), ("znver3", "ymm"), ("avx512", "zmm")])
@pytest.mark.parametrize(
    "flags", ["--cpu {}", "-p convert-onnx-to-linalg,bufferize,schedule{{target={}}}"]
)
def test_an_export_has_the_registers_of_its_cpu(flags, cpu, widest):
    export("g (float[n] x) => (y) { y = Exp(x) }", *flags.format(cpu).split())
    assert max(re.findall("[xyz]mm", output_of("objdump", "-d", "m.o"))) == widest


def test_an_export_for_another_architecture():
    export(TO_HALF, "--cpu", "neoverse-n1")
    assert Path("m.o").read_bytes()[18] == 183  # AArch64, in the ELF header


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


STATE = r"""
#include <stdio.h>
#include "m.h"

static void add(m_model *model, float x, int32_t at) {
    float pair[] = {x, x};
    m_outputs out;
    const char *error = m_run(model, &(m_inputs){{pair, {2}}, {&at, {1}}}, &out);
    printf("%g\n", error ? -1 : out.out_t3.data[0]);
}

int main(void) {
    m_model *first = m_open("m.weights", 1), *second = m_open("m.weights", 1);
    add(first, 1, 0), add(first, 2, 0), add(second, 5, 0);
    for (int i = 0; i < 150; i++) add(first, 100, 2);
    add(first, 3, 1);
    m_reset(first), m_reset(NULL);
    add(first, 4, 0), add(second, 5, 0);
    m_close(first), m_close(second);
}
"""


@needs_cc
def test_each_model_keeps_its_variables_through_failed_runs():
    Path("m.tflite").write_bytes(summing())
    opt.main(["m.tflite", "--export", "."])
    assert [*map(int, run_c(STATE, "m.o").split())] == [1, 3, 5, *[-1] * 150, 6, 4, 10]


@needs_cc
def test_seeded_numbers_go_on_as_in_python():
    export(graph := "g () => (y) { y = RandomUniform<shape=[1], seed=1.0>() }")
    source = r"""
    #include <stdio.h>
    #include "m.h"
    int main(void) {
        m_model *model = m_open("m.weights", 1);
        m_outputs out;
        for (int i = 0; i < 3 && !m_run(model, NULL, &out); i++) printf("%a\n", *out.out_y.data);
    }
    """
    session = lowerline.InferenceSession(parse(graph))
    expected = [session.run(None, {})[0].item() for _ in range(3)]
    assert [*map(float.fromhex, run_c(source, "m.o").split())] == expected
