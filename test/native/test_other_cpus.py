"""Machine code for CPUs that lack this one's instructions."""

import platform

import numpy as np
import pytest
from compiling import scheduled
from guard_pages import run_fenced
from llvmlite import binding
from models import assert_close, normal, onnxruntime_results, parse

import lowerline
from lowerline.native import jit, library
from lowerline.native.llvm import translate

MODEL = parse(
    """g (float[N,37] x, uint8[N,40] bytes) => (float[] y, float16[] h, int32[] p, float[] r) {
        product = MatMul(x, w)
        y = Softmax(product)
        turned = Transpose(x)
        half = Cast<to = 10>(turned)
        h = Abs(half)
        p = MatMulInteger(bytes, v)
        wide = Cast<to = 1>(h)
        whole = Round(wide)
        r = Sin(whole)
    }""",
    w=normal(37, 50),
    v=(normal(40, 21) * 15).astype(np.int8),
)


def machine(triple, cpu):
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    target = binding.Target.from_triple(triple)
    return target.create_target_machine(cpu, reloc="pic", codemodel="small")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="runs x86 code")
@pytest.mark.parametrize("target, cpu", [("avx2", "haswell"), ("sse", "nehalem")])
def test_older_x86(monkeypatch, target, cpu):
    if not binding.get_host_cpu_features().get(target):
        pytest.skip(f"this CPU has no {target}")
    jit.runtime()
    monkeypatch.setattr(jit, "_machine", lambda level: machine(binding.get_process_triple(), cpu))
    feeds = {"x": normal(11, 37), "bytes": (abs(normal(11, 40)) * 50).astype(np.uint8)}
    results = run_fenced(lowerline.InferenceSession(scheduled(MODEL, target)), feeds)
    assert_close(results, onnxruntime_results(MODEL, feeds))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="runs x86 code")
def test_float16_without_its_instructions(monkeypatch):
    jit.runtime()
    oldest = machine(binding.get_process_triple(), "x86-64")
    monkeypatch.setattr(jit, "_machine", lambda level: oldest)
    graph = """g (float16[k] h, float[n] f, double[n] d) => (hf, hd, fh, dh) {
        hf = Cast<to = 1>(h)  hd = Cast<to = 11>(h)  fh = Cast<to = 10>(f)  dh = Cast<to = 10>(d)
    }"""
    h = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    exact = np.append(h[:0x7C00].astype(np.float64), 65536)
    points = np.concatenate([exact, (exact[1:] + exact[:-1]) / 2, [1e-44, 1e38, np.inf, np.nan]])
    f, d = (
        np.concatenate([x, np.nextafter(x, 0), -np.nextafter(x, np.inf)])
        for x in (points.astype(np.float32), points)
    )
    results = lowerline.InferenceSession(scheduled(parse(graph), "sse")).run(
        None, {"h": h, "f": f, "d": d}
    )
    with np.errstate(all="ignore"):
        expected = [x.astype(dtype) for x, dtype in zip((h, h, f, d), "fdee")]
    for result, right in zip(results, expected):
        np.testing.assert_array_equal(result, right, strict=True)
        assert (np.signbit(result) == np.signbit(right)).all()


def test_arm_code_can_be_generated(monkeypatch):
    monkeypatch.setattr(jit, "_machine", lambda level: machine("aarch64-linux-gnu", "neoverse-n1"))
    for text in (translate(scheduled(MODEL, "neon")).text, library.library_text(is_x86=False)):
        assert jit.compile_object(text)[18] == 183  # the ELF header's number for AArch64
