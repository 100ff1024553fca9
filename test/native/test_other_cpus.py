"""Machine code for CPUs that lack this one's instructions."""

import platform
import re

import numpy as np
import pytest
from compiling import scheduled
from guard_pages import run_fenced
from llvmlite import binding
from models import assert_close, normal, onnxruntime_results, parse

import lowerline
from lowerline.native.emit.llvm import translate
from lowerline.native.runtime.objects import compile_object, target_machine
from lowerline.support import target
from lowerline.support.target import FAMILIES, find_target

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


@pytest.mark.skipif(platform.machine() != "x86_64", reason="runs x86 code")
@pytest.mark.parametrize("cpu", ["haswell", "avx", "nehalem", "sse"])
def test_older_x86(cpu):
    if find_target().lacks(find_target(cpu)):
        pytest.skip(f"this CPU is older than {cpu}")
    feeds = {"x": normal(11, 37), "bytes": (abs(normal(11, 40)) * 50).astype(np.uint8)}
    results = run_fenced(lowerline.InferenceSession(MODEL, cpu=cpu), feeds)
    assert_close(results, onnxruntime_results(MODEL, feeds))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="runs x86 code")
def test_float16_without_its_instructions():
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
    results = lowerline.InferenceSession(parse(graph), cpu="sse").run(
        None, {"h": h, "f": f, "d": d}
    )
    with np.errstate(all="ignore"):
        expected = [x.astype(dtype) for x, dtype in zip((h, h, f, d), "fdee")]
    for result, right in zip(results, expected):
        np.testing.assert_array_equal(result, right, strict=True)
        assert (np.signbit(result) == np.signbit(right)).all()


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.name)
def test_llvm_knows_every_cpu(capfd, family):
    module = scheduled(
        parse("g (uint8[1,40] x) => (y) { y = MatMulInteger(x, w) }", w=np.ones((40, 16), np.int8)),
        family.name,
    )
    for name in [family.name, *FAMILIES[family].split()]:
        code = compile_object(translate(module, find_target(name)).text, family.triple)
        assert code[18] == (62 if family.is_x86 else 183)  # the machine, in the ELF header
    assert not capfd.readouterr().err


SUM_OF_PRODUCTS = """define i32 @{0}(<16 x i8> %a, <16 x i8> %b) "target-cpu"="{1}" {{
  %x = {0} <16 x i8> %a to <16 x i32>
  %y = sext <16 x i8> %b to <16 x i32>
  %products = mul <16 x i32> %x, %y
  %sum = call i32 @llvm.vector.reduce.add.v16i32(<16 x i32> %products)
  ret i32 %sum
}}"""


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.name)
def test_a_family_has_the_dot_products_that_llvm_gives_its_members(family):
    for name in FAMILIES[family].split():
        for signs, extension in ("us", "zext"), ("ss", "sext"):
            with target_machine(family.triple, 2) as machine:
                module = binding.parse_assembly(SUM_OF_PRODUCTS.format(extension, name))
                code = machine.emit_assembly(module)
            assert bool(re.search("vpdpbusd|sdot", code)) == bool(family.dot(signs)), name


@pytest.mark.parametrize(
    "triple, cpu, features, name",
    [
        ("x86_64", "alderlake", find_target("avx-vnni").features, "alderlake"),
        ("x86_64", "alderlake", find_target("avx2").features, "avx2"),  # in a virtual machine
        ("x86_64", "znver5", (*find_target("znver5").features, "avxvnni"), "znver5"),
        ("aarch64", "neoverse-n1", ["dotprod"], "neoverse-n1"),
        ("aarch64", "generic", ["dotprod", "i8mm"], "neon-i8mm"),
    ],
)
def test_the_host_is_named_by_what_it_can_run(monkeypatch, triple, cpu, features, name):
    found = dict.fromkeys(features if triple == "x86_64" else ["neon"], True)
    monkeypatch.setattr(binding, "get_process_triple", lambda: f"{triple}-unknown-linux-gnu")
    monkeypatch.setattr(binding, "get_host_cpu_name", lambda: cpu)
    monkeypatch.setattr(binding, "get_host_cpu_features", lambda: found)
    monkeypatch.setattr(target, "_arm_features", lambda: features)
    assert target._host.__wrapped__().name == name


def test_a_cpu_that_cannot_run_here_is_refused():
    other = "neon" if find_target().is_x86 else "avx2"
    with pytest.raises(lowerline.InputError, match=f'cannot run code for "{other}": it lacks'):
        lowerline.InferenceSession(MODEL, cpu=other)
    with pytest.raises(lowerline.InputError, match='no CPU "z80"; choose host, a family'):
        lowerline.InferenceSession(MODEL, cpu="z80")


def test_each_cpu_has_its_own_entry_in_the_cache(compiles):
    oldest = "sse" if find_target().is_x86 else "neon"
    for cpu in ("host", oldest, "host", oldest):
        model = parse("g (float[4] x) => (y) { y = Relu(x) }").SerializeToString()
        lowerline.InferenceSession(model, cpu=cpu, cache=True).prepare()
    assert len(compiles) == 2
