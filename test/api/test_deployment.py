"""After `prepare`, no request compiles; and a cache can be built into an image."""

import logging
import os
import pwd
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from models import parse
from processes import run_script

import lowerline
from lowerline import cache
from lowerline.support.target import FAMILIES, find_target
from lowerline.tools.opt import main as opt_tool

WEIGHTS = np.random.default_rng(0).standard_normal((256, 256), np.float32)
X = np.random.default_rng(1).standard_normal((3, 256), np.float32)
SCRIPT = """
    for path in sys.argv[2:]:
        lowerline.load_plugin(path)
    session = lowerline.InferenceSession(sys.argv[1])
    x = np.random.default_rng(1).standard_normal((3, 256), np.float32)
    print(f"{session.run(None, {'x': x, 'z': x[:1]})[0].sum():.0f}", "xdsl" in sys.modules)
"""


def layer(weights=WEIGHTS):
    graph = """g (float[a,256] x, float[b,256] z) => (float[c,256] y) {
        sum = Add(x, z)
        y = MatMul(sum, w)
    }"""
    return parse(graph, w=weights)


def check(session, x=X, z=X[:1], weights=WEIGHTS):
    np.testing.assert_allclose(session.run(None, {"x": x, "z": z})[0], (x + z) @ weights, atol=1e-3)


def printed(weights=WEIGHTS, compiles=False):
    return f"{((X + X[:1]) @ weights).sum():.0f} {compiles}"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("LOWERLINE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def path(tmp_path):
    onnx.save(layer(), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


@pytest.fixture
def external(tmp_path):
    (path := tmp_path / "external" / "model.onnx").parent.mkdir()
    onnx.save(layer(), path, save_as_external_data=True, location="w")
    return path


def test_no_request_compiles_after_prepare(backend, compiles):
    session = lowerline.InferenceSession(layer(), backend=backend)
    session.prepare()
    compiles.clear()
    for x, z in [(X, X), (X, X[:1]), (X[:1], X), (X[:0], X[:1]), (X * np.nan, X)]:
        check(session, x, z)
    assert not compiles


def test_both_branches_that_differ_in_rank_are_prepared(compiles):
    graph = """g (bool[1] flag, float[n] x) => (float y) {
        y = If(flag) <
            then_branch = a () => (float[n] same) { same = Neg(x) },
            else_branch = b () => (float[1,n] row) {
                axes = Constant<value_ints = [0]>()
                row = Unsqueeze(x, axes)
            }
        >
    }"""
    session = lowerline.InferenceSession(parse(graph))
    session.prepare()
    compiles.clear()
    results = [session.run(None, {"flag": [x], "x": [1.0, 2.0]})[0].tolist() for x in (True, False)]
    assert results == [[-1, -2], [[1, 2]]] and not compiles


@pytest.mark.parametrize("stage", ["linalg", "loops", "kernels", "vector"])
def test_a_size_of_one_broadcasts_in_saved_ir(path, stage):
    opt_tool([str(path), "--lower-to", stage, "-o", str(saved := path.with_suffix(".mlir"))])
    check(lowerline.InferenceSession(saved))


def test_variants_share_their_weights(path, folder, compiles):
    lowerline.InferenceSession(path).prepare()
    assert len(compiles) == 2
    assert sum(x.stat().st_size for x in folder.glob("*.lowerline")) < 1.5 * WEIGHTS.nbytes
    assert run_script(SCRIPT, path) == printed()


def test_code_whose_weights_are_evicted_is_a_miss(path, folder):
    lowerline.InferenceSession(path).prepare()
    max(folder.iterdir(), key=lambda x: x.stat().st_size).unlink()
    assert run_script(SCRIPT, path) == printed(compiles=True)
    assert run_script(SCRIPT, path) == printed()


def test_external_data_start_without_the_compiler_until_they_change(external):
    lowerline.InferenceSession(external).prepare()
    assert run_script(SCRIPT, external) == printed()
    (external.parent / "w").write_bytes((2 * WEIGHTS).tobytes())
    assert run_script(SCRIPT, external) == printed(2 * WEIGHTS, compiles=True)


@pytest.mark.parametrize("change", ["deleted", "overwritten"])
def test_external_data_that_change_after_a_warm_start(external, change):
    check(lowerline.InferenceSession(external), z=X)
    session = lowerline.InferenceSession(external)
    if change == "deleted":
        shutil.rmtree(external.parent)
        return check(session)
    (external.parent / "w").write_bytes((2 * WEIGHTS).tobytes())
    check(session, z=X)
    with pytest.raises(lowerline.ModelError, match="has changed"):
        check(session)


def test_a_model_that_uses_a_plugin_is_cached_for_its_code(path, tmp_path):
    plugin, script = tmp_path / "plugin.py", SCRIPT.replace('"xdsl" in sys.modules', "len(logged)")
    prelude = """
    import logging.handlers
    logged = (handler := logging.handlers.BufferingHandler(99)).buffer
    logging.basicConfig(level="INFO", handlers=[handler])"""
    for factor in (2, 3):
        rule = f"lambda b, x, z: (x + z) * {factor}"
        plugin.write_text(f"import lowerline\nlowerline.register_op('Add')({rule})")
        assert run_script(prelude + script, path, plugin) == printed(factor * WEIGHTS, 2)
    assert run_script(prelude + script, path, plugin) == printed(3 * WEIGHTS, 0)


def test_a_read_only_cache_for_a_family_serves_its_members(path, compiles, monkeypatch):
    family = next(x.name for x in FAMILIES if not find_target().lacks(x))
    opt_tool([str(path), "--prepare", "--cpu", family])
    compiles.clear()
    monkeypatch.setattr(cache, "is_read_only", lambda _: True)  # root can write anywhere
    check(lowerline.InferenceSession(path))
    assert not compiles


def test_compiles_and_unusable_caches_are_logged(path, caplog):
    caplog.set_level(logging.INFO, "lowerline")
    check(lowerline.InferenceSession(path, cache=path / "below a file"))
    warnings = [x.message for x in caplog.records if x.levelname == "WARNING"]
    first, second = (x.message for x in caplog.records if x.levelname == "INFO")
    assert len(warnings) == 1 and "cannot be written to" in warnings[0]
    assert f"compiled {path} in" in first and "with no assumptions on its sizes" in second


def test_opt_tool_says_what_it_compiled(path, folder, capsys):
    for count in (2, 0):
        opt_tool([str(path), "--prepare"])
        *lines, last = capsys.readouterr().out.splitlines()
        assert len(lines) == count and last == f"ready in {folder}"


@pytest.mark.parametrize(
    "place, flags, message",
    [
        ("", [], "the compile cache is off"),
        ("{}/below a file", [], "cannot be written to"),
        ("{}.cache", ["-p", "cse"], "no passes"),
        ("{}.cache", ["--run"], "exclude each other"),
    ],
)
def test_opt_tool_fails_if_it_cannot_prepare(path, monkeypatch, place, flags, message):
    monkeypatch.setenv("LOWERLINE_CACHE_DIR", place.format(path))
    with pytest.raises(SystemExit, match=message):
        opt_tool([str(path), "--prepare", *flags])


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="needs root")
@pytest.mark.parametrize("mode, is_served", [(0o644, True), (0o600, False)])
def test_roots_cache_serves_nobody_if_the_model_is_public(monkeypatch, mode, is_served):
    script = f"""
        import os
        import lowerline.session
        lowerline.cache._environment()  # in case our own files are not readable
        os.setgroups([])
        os.setgid({pwd.getpwnam("nobody").pw_gid})
        os.setuid({pwd.getpwnam("nobody").pw_uid})
        if not os.access(sys.argv[1], os.R_OK):
            sys.exit(print(os.access(os.environ["LOWERLINE_CACHE_DIR"], os.R_OK)))
        session = lowerline.InferenceSession(sys.argv[1])
        for a, b, value in [(1, 1, 1), (70, 70, 1), (5, 1, 1), (2, 2, np.nan)]:
            x, z = (np.full((rows, 256), value, "f") for rows in (a, b))
            assert session.run(None, dict(x=x, z=z))[0].shape == (a, 256)
        print("xdsl" not in sys.modules)
    """
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        (image := Path(name)).chmod(0o755)
        monkeypatch.setenv("LOWERLINE_CACHE_DIR", str(image / "cache"))
        onnx.save(layer(), path := image / "model.onnx")
        path.chmod(mode)
        opt_tool([str(path), "--prepare"])
        assert run_script(script, path) == str(is_served)
        modes = {x.stat().st_mode & 0o777 for x in (image / "cache").iterdir()}
        assert modes == {mode}
