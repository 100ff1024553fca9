import os
import sys
from contextlib import nullcontext

import pytest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
if "PYTEST_XDIST_WORKER" in os.environ:  # the workers fill the cores already
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
sys.modules["openvino_telemetry"] = None  # makes OpenVINO use its do-nothing stand-in


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="all of the long tests, not a share")
    parser.addoption("--guard-pages", choices=["start", "end"], help="at this side of each buffer")
    parser.addoption("--op-by-op", action="store_true", help="for the interpreters, if it is quick")


@pytest.fixture(autouse=True)
def plainly_interpreted(request):
    if not request.config.getoption("--op-by-op"):
        yield
        return
    from compiling import plain_execution

    with plain_execution():
        yield


@pytest.fixture(autouse=True)
def guarded(request):
    from guard_pages import guard_pages  # not before numpy's threads are set

    side = request.config.getoption("--guard-pages")
    with guard_pages(side) if side else nullcontext():
        yield


@pytest.fixture(params=["interp", "interp-loops", "native"])
def backend(request):
    return request.param


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["LOWERLINE_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def private_rules(monkeypatch):
    """What the test registers is gone after it."""
    from lowerline.lowering.rules import registry
    from lowerline.support import plugins

    registry.load_rules()
    monkeypatch.setattr(plugins, "fingerprints", [*plugins.fingerprints])
    monkeypatch.setattr(registry, "_rules", {key: [*x] for key, x in registry._rules.items()})


@pytest.fixture
def private_plugins(monkeypatch, private_rules):
    """A process that has not yet looked for plug-ins."""
    from lowerline.support import plugins

    monkeypatch.setattr(plugins, "_loaded", [])
    monkeypatch.setattr(plugins, "_files", {})
    monkeypatch.setattr(plugins, "_has_searched", False)


@pytest.fixture
def compiles(monkeypatch, tmp_path):
    """One entry for each variant that is compiled. The cache starts empty."""
    from lowerline.compiler import Compiler

    monkeypatch.setenv("LOWERLINE_CACHE_DIR", str(tmp_path / "cache"))
    variants, compile = [], Compiler.__call__
    monkeypatch.setattr(Compiler, "__call__", lambda c, *x: variants.append(x[0]) or compile(c, *x))
    return variants
