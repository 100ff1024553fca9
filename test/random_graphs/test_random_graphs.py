"""Random graphs give ONNX Runtime's results, however they are compiled.

The graphs are the same few in each run. With LOWERLINE_FUZZ=N, each test draws N new ones.
"""

import os

import pytest
from compiling import scheduled, text_of
from guard_pages import run_fenced
from hypothesis import HealthCheck, given, reject, settings, strategies
from random_graphs.steps import random_graph

import lowerline
from lowerline.lowering.passes import winograd
from lowerline.lowering.schedule import contraction, groups
from lowerline.support.errors import AssumptionFailed

LONG = int(os.environ.get("LOWERLINE_FUZZ", 0))


def for_graphs(count):
    options = settings(
        max_examples=LONG or count,
        derandomize=not LONG,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    graphs = strategies.randoms(use_true_random=True).map(random_graph)
    return lambda test: options(given(graph=graphs)(test))


def check_lowered(graph, lowered, backend):
    try:
        results = run_fenced(lowerline.InferenceSession(lowered, backend=backend), graph.feeds())
    except AssumptionFailed:  # only a source model can be compiled anew for a size that is 1
        reject()
    graph.assert_results(results)


@pytest.mark.parametrize("optimize", [True, False])
@for_graphs(8)
def test_backends(backend, optimize, graph):
    session = lowerline.InferenceSession(graph.model(), backend=backend, optimize=optimize)
    graph.assert_results(run_fenced(session, graph.feeds()))


@pytest.mark.parametrize("target", ["host", "avx2", "neon"])
@for_graphs(6)
def test_schedules_that_are_meant_for_large_tensors(monkeypatch, target, graph):
    monkeypatch.setattr(groups, "_LEAST_BYTES", 0)
    monkeypatch.setattr(contraction, "_CACHED_BYTES", 2048)
    monkeypatch.setattr(winograd, "_LEAST_GAIN", 100)
    check_lowered(graph, scheduled(graph.model(), target), "native")


@pytest.mark.parametrize("stage", ["onnx", "linalg", "loops", "vector"])
@for_graphs(4)
def test_each_stage_reads_back_and_runs(tmp_path, stage, graph):
    module = lowerline.lower(lowerline.import_model(graph.model()), stage)
    module.verify()
    (path := tmp_path / "graph.mlir").write_text(text_of(module))
    assert text_of(lowerline.import_model(path)) == path.read_text()
    check_lowered(graph, path, "native" if stage == "vector" else "interp")
