"""Exports for Arm, run by QEMU. Needs qemu-user and gcc-aarch64-linux-gnu."""

import shutil
import subprocess

import numpy as np
import onnx
import pytest
from dots import dot_products
from models import integers, normal, parse

import lowerline
from lowerline.tools import opt

QEMU, CC = map(shutil.which, ("qemu-aarch64", "aarch64-linux-gnu-gcc"))
EMULATED = {"neon": "cortex-a53", "neon-dotprod": "neoverse-n1", "neon-i8mm": "max"}
PROGRAM = r"""
#include <stdio.h>
#include <string.h>
#include "m.h"

int main(void) {
    static char x[1 << 20];
    struct { const void *data; int64_t shape[RANK]; } in = {x, {SHAPE}};
    m_outputs out;
    void *y;
    fread(x, 1, sizeof x, stdin);
    const char *error = m_run(m_open("m.weights", 2), (m_inputs *)&in, &out);
    if (error) return fputs(error, stdout) < 0;
    memcpy(&y, &out, sizeof y);
    return fwrite(y, BYTES, 1, stdout) != 1;
}
"""
LAYERS = """g (uint8[1, 3, 9, 11] x) => (y) {
    a = QLinearConv<pads = [1, 1, 1, 1]>(x, s, z, first, t, none, s, z)
    b = QLinearConv<pads = [1, 1, 1, 1]>(a, s, z, second, t, none, s, z)
    c = QLinearConv<group = 20>(b, s, z, depthwise, t, none, s, z)
    rows = Reshape(c, shape)
    d = QLinearMatMul(rows, s, z, unsigned, t, middle, s, z)
    e = DequantizeLinear(d, s, z)
    y = com.microsoft.MatMulNBits
        <K = 64, N = 19, bits = 4, block_size = 32, accuracy_level = 4>(e, nibbles, scales)
}"""
WEIGHTS = {
    "first": integers(np.int8, 32, 3, 3, 3),
    "second": integers(np.int8, 20, 32, 3, 3),
    "depthwise": integers(np.int8, 20, 1, 3, 3),
    "unsigned": integers(np.uint8, 60, 64),
    "nibbles": integers(np.uint8, 19, 2, 16),
    "scales": normal(19, 2),
    "shape": np.array([21, 60]),
    **{"s": np.float32(1), "t": np.float32(1 / 512)},
    **{"z": np.uint8(100), "middle": np.uint8(120), "none": np.int8(0)},
}

pytestmark = pytest.mark.skipif(not (QEMU and CC), reason="QEMU or the compiler is not installed")


def emulated(model, cpu, x, y, machine):
    """The bytes of the only output, or the message."""
    folder = model.parent
    opt.main([str(model), "--export", str(folder), "--cpu", cpu])
    (folder / "main.c").write_text(PROGRAM)
    sizes = f"-DRANK={x.ndim}", f"-DSHAPE={','.join(map(str, x.shape))}", f"-DBYTES={y.nbytes}"
    subprocess.run([CC, "-static", *sizes, "main.c", "m.o", "-lm"], cwd=folder, check=True)
    command = [QEMU, "-cpu", machine, "a.out"]
    return subprocess.check_output(command, input=x.tobytes(), cwd=folder, timeout=60)


@pytest.mark.parametrize("cpu", EMULATED)
def test_each_form_of_dot_product(cpu, tmp_path):
    text, x, y = dot_products([2, 4, 8])
    (model := tmp_path / "m.mlir").write_text(text)
    assert emulated(model, cpu, x, y, EMULATED[cpu]) == y.tobytes()


@pytest.mark.parametrize("cpu", EMULATED)
def test_quantized_layers(cpu, tmp_path):
    onnx.save(parse(LAYERS, **WEIGHTS), model := tmp_path / "m.onnx")
    x = integers(np.uint8, 1, 3, 9, 11)
    (y,) = lowerline.InferenceSession(model, backend="interp").run(None, {"x": x})
    result = np.frombuffer(emulated(model, cpu, x, y, EMULATED[cpu]), y.dtype)
    np.testing.assert_allclose(result, y.ravel(), atol=1e-5 * abs(y).max())


@pytest.mark.parametrize("cpu, older", [("neon-dotprod", "neon"), ("neon-i8mm", "neon-dotprod")])
def test_an_older_cpu_gets_a_message(cpu, older, tmp_path):
    text, x, y = dot_products([4])
    (model := tmp_path / "m.mlir").write_text(text)
    message = emulated(model, cpu, x, y, EMULATED[older]).decode()
    assert message.startswith(f"this CPU lacks {cpu.removeprefix('neon-')},")
