"""--tune and --schedules. Made-up times stand in for the clock."""

import logging
import re
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest
from commands import error_of
from models import assert_close, normal, parse

import lowerline
from lowerline.lowering.cpu.tuned import parse_tuned
from lowerline.support.target import find_target
from lowerline.tools import bench, opt

GRAPH = "g (float[n, 64] x) => (y) { product = MatMul(x, w) y = Relu(product) }"
LAYERS = """g (float[1, 16, 12, 12] x, float[1, 2, 70, 16] q) => (y, z) {
    a = Conv<pads = [1, 1, 1, 1]>(x, w)
    b = Conv<group = 16, pads = [1, 1, 1, 1]>(a, d)
    y = Softmax(b)
    z = Attention(q, q, q)
}"""
WRONG = """
import lowerline
def lazy(tile, sums):
    return sums
PLUGIN = lowerline.Plugin(microkernels=[lazy])
"""
W, X = normal(64, 48), normal(9, 64, seed=1)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, private_plugins):
    monkeypatch.chdir(tmp_path)
    onnx.save(parse(GRAPH, w=W), "m.onnx")
    np.savez("x.npz", x=X)


@pytest.fixture
def tune(monkeypatch, capsys):
    def run(cost, *flags, model=("m.onnx", "--inputs", "x.npz")):
        def measure(self, each, bursts):
            owns = [{x.digest: cost(x.schedule, bursts) for x in t.kernels.values()} for t in each]
            return [bench.Timing(sum(x.values()), Counter(x), Counter()) for x in owns]

        monkeypatch.setattr(bench.Bench, "measure", measure)
        opt.main([*model, "--tune", "tuned", "--budget", "1e6", *flags])
        return parse_tuned(Path("tuned").read_text()).kernels, capsys.readouterr().out

    return run


def likes_prefetch(schedule, _):
    return 50 if schedule.ops[0].prefetch else 100


def schedules_in(**options):
    module = lowerline.lower(lowerline.import_model("m.onnx"), to="kernels", **options)
    return re.findall(r"#ll.schedule<.*>", str(module))


def write(*settings, family=None):
    module = lowerline.lower(lowerline.import_model("m.onnx"), to="kernels")
    (digest,) = map(bench.kernel_digest, bench.kernels_in(module).values())
    ops = ", ".join(f"#ll.schedule<contraction, lanes = 4, {x}>" for x in settings)
    kernel = f'{{name = "any", digest = "{digest}", ops = [{ops}]}}'
    Path("tuned").write_text(f'{{cpu = "{family or find_target().family}",\nkernels = [{kernel}]}}')


def test_a_gain_is_saved_and_used(tune):
    (kernel,), summary = tune(likes_prefetch)
    assert kernel.schedule.ops[0].prefetch and re.search(rf"2.00x  {kernel.name}\n", summary)
    assert schedules_in(schedules="tuned") == [f"#ll.schedule{kernel.schedule.ops[0]}"]
    assert "prefetch" not in schedules_in()[0]
    session = lowerline.InferenceSession("m.onnx", schedules="tuned")
    assert_close(session.run(None, {"x": X[:5]})[0], np.maximum(X[:5] @ W, 0))


def test_a_gain_must_survive_a_second_measurement(tune):
    kernels, summary = tune(lambda x, bursts: likes_prefetch(x, 0) if bursts < 4 else 100)
    assert not kernels and summary.startswith("no faster schedule among")


def test_a_fast_but_wrong_candidate_is_dropped(tune):
    Path("wrong.py").write_text(WRONG)
    kernels, summary = tune(lambda x, _: 1 if x.ops[0].microkernel else 100, "--load", "wrong.py")
    assert not kernels and "of which 1 changed a result" in summary


def test_an_interrupted_search_saves_its_gains(tune):
    seen = set()

    def cost(schedule, bursts):
        seen.add(schedule.ops[0].prefetch and bursts == 6)
        if True in seen and bursts == 3:
            raise KeyboardInterrupt
        return likes_prefetch(schedule, bursts)

    (kernel,), _ = tune(cost)
    assert kernel.schedule.ops[0].prefetch


def test_the_candidates_of_each_strategy_are_right(tune):
    onnx.save(parse(LAYERS, 23, w=normal(16, 16, 3, 3), d=normal(16, 1, 3, 3)), "layers.onnx")
    tried = set()

    def cost(schedule, _):
        tried.update(schedule.ops)
        if len(tried) > 24:
            raise KeyboardInterrupt
        return 1

    _, summary = tune(cost, model=("layers.onnx", "--random-inputs"))
    assert "changed" not in summary
    assert {"winograd", "contraction", "attention", "parallel"} <= {x.strategy for x in tried}


def test_given_schedules_are_kept(tune):
    write("tile = [3, 8], pack")
    (given,), _ = tune(lambda *_: 1, "--schedules", "tuned", "--budget", "0.001")
    assert given.schedule.ops[0].tile == (3, 8)
    write("tile = [3, 8], pack", family="other")
    flags = "--inputs", "x.npz", "--schedules", "tuned", "--tune", "tuned"
    assert "were tuned for other" in error_of("m.onnx", *flags)


def test_the_cache_tells_files_apart(compiles):
    for tile in ("[3, 8]", "[3, 8]", "[2, 8]"):
        write(f"tile = {tile}, pack")
        lowerline.InferenceSession("m.onnx", schedules="tuned").run(None, {"x": X})
    assert len(compiles) == 2


def test_a_file_from_a_windows_editor():
    write("tile = [3, 8], pack")
    Path("tuned").write_text("// mine\n" + Path("tuned").read_text(), "utf-8-sig", newline="\r\n")
    assert "tile = [3, 8]" in schedules_in(schedules="tuned")[0]


def test_a_file_for_another_family_is_not_used(caplog):
    write("tile = [3, 8], pack", family="other")
    with caplog.at_level(logging.WARNING, "lowerline"):
        assert schedules_in(schedules="tuned") == schedules_in()
    assert "tuned for other" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"", "is empty"),
        ("{}".encode("utf-16"), "is not UTF-8 text"),
        (b'{cpu = "avx2",\nkernels = [', "line 2"),
        (b'{cpu = "avx2"}', "expected a dictionary of cpu, kernels"),
        (b'{cpu = "a", kernels = [{name = "k", digest = "0", ops = [[]]}]}', "is an #ll.schedule"),
        (b"{cpu = dense<0> : tensor<100000000000xi8>}", "line 1"),
    ],
)
def test_damaged_files(text, message):
    Path("tuned").write_bytes(text)
    with pytest.raises(lowerline.InputError, match=message):
        lowerline.InferenceSession("m.onnx", backend="interp", schedules="tuned")


def test_wrong_entries_and_flags():
    flags = "m.onnx", "--lower-to", "vector", "--schedules", "tuned"
    assert '"tuned" is missing' in error_of(*flags)
    write("tile = [3, 7], pack")
    assert "the columns must fill vectors" in error_of(*flags)
    write("tile = [3, 8]", "tile = [3, 8]")
    assert "must have 1 ops" in error_of(*flags)
    assert "--budget needs --tune" in error_of("m.onnx", "--budget", "1")
    opt.main(["m.onnx", "--lower-to", "kernels", "-o", "m.mlir"])
    assert "before the stage kernels" in error_of("m.mlir", "--random-inputs", "--tune", "new")
