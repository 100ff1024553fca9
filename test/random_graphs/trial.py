"""The property: however a random graph is compiled, it gives ONNX Runtime's results."""

from collections import Counter
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import random_graphs.flow  # noqa: F401 (adds its steps)
from compiling import plain_execution, scheduling_for, text_of
from guard_pages import fenced, run_fenced
from random_graphs.graphs import Graph
from random_graphs.steps import STEPS

import lowerline
from lowerline.compiler import for_variant
from lowerline.interp import accelerations, machine, plans, tape
from lowerline.lowering import pipeline
from lowerline.lowering.cpu.heuristics import blocks, loops, tiles, winograd
from lowerline.lowering.cpu.vector import microkernel, reductions, sorting
from lowerline.support.errors import AssumptionFailed
from lowerline.variants import Variant

BACKENDS = ["interp", "interp-loops", "native"]
# A stage to save, the backend that runs what is read back, and how often. Late stages are long.
_SAVED = {
    ("onnx", "interp"): 3,
    ("onnx", "interp-loops"): 2,
    ("onnx", "native"): 2,
    ("linalg", "interp"): 4,
    ("linalg", "interp-loops"): 1,
    ("linalg", "native"): 0.5,
    ("loops", "interp-loops"): 4,
    ("loops", "native"): 0.5,
    ("kernels", "interp"): 1,
    ("kernels", "native"): 1,
    ("vector", "native"): 1,
}


def _with_a_small_cache(target, *sizes, choose=tiles.tile_schedule):
    return choose(replace(target, cached_bytes=2048), *sizes)


# With these, small tensors get the schedules that are meant for large ones.
_LOW_THRESHOLDS = [
    (blocks, {"_LEAST_BYTES": 0}),
    (loops, {"_TASK": 16}),
    (reductions, {"BLOCK": 24}),
    (sorting, {"_MOST_INSERTED": 4}),
    (plans, {"HOT": 1}),
    (machine, {"_CHUNK": 2048}),
    (tape, {"LARGE": 16}),
    (accelerations, {"LARGE": 16}),
    (microkernel, {"LONGEST_SUM": 20}),
    (winograd, {"_LEAST_GAIN": 100}),
    (tiles, {"_FEW_ROWS": 2, "_LONG_ROW": 16, "tile_schedule": _with_a_small_cache}),
]


def _random_graph(random):
    """Most graphs use only a few kinds of steps, so that rare pairs of them meet."""
    while True:
        steps = random.sample(STEPS, random.choice([4, 6, 10, len(STEPS)]))
        if (
            len(
                (
                    graph := Graph(random).grow(
                        steps, random.choice([2, 2, 2, 2, 2, 3, 3, 3, 4, 6])
                    )
                ).nodes
            )
            > 1
        ):
            return graph


class Trial:
    """A graph and the ways to compile it, all drawn from one seed."""

    def __init__(self, seed):
        random = Random(seed)
        graph = _random_graph(random)
        self.model, self.calls = graph.model(), list(graph.calls())
        settings = [random.random() < 0.5 for _ in range(2)] + [random.random() < 0.8]
        if len(set(settings)) == 1:
            settings[random.randrange(2)] ^= True
        self.optimize = dict(zip(BACKENDS, settings))
        self.stage, self.reader = random.choices([*_SAVED], _SAVED.values())[0]
        self.target = random.choice(["host", "host", "avx2", "neon"])
        self.has_low_thresholds = random.random() < 0.5
        self.plain = random.choice(BACKENDS[:2])
        self.counts = Counter(
            {
                "graphs": 1,
                "nodes": len(graph.nodes),
                "with a second set of sizes": len(self.calls) - 1,
                "with NaN, infinities or extreme integers": graph.is_extreme,
                "with low thresholds": self.has_low_thresholds,
                f"for the target {self.target}": 1,
                f"read back at the stage {self.stage}": 1,
            }
        )
        self.counts.update(f"on {x} with optimize={y}" for x, y in self.optimize.items())

    def __str__(self):
        return (
            f"optimize {self.optimize}, {self.stage} read back by {self.reader}, "
            f"target {self.target}, low thresholds {self.has_low_thresholds}, "
            f"{self.plain} op by op"
        )

    def check(self):
        module = lowerline.import_model(self.model)
        with self.settings():
            results = {backend: self._results(module, backend) for backend in BACKENDS}
            with plain_execution(5_000):
                results["op by op"] = self._run(module, self.plain, _run_once)
        outputs = [x for _, outputs in self.calls for x in outputs]
        results = {"ONNX Runtime": [x.array for x in outputs], **results}
        disagreements = {}
        for first, second in combinations(results, 2):
            for x, a, b in zip(outputs, results[first], results[second], strict=True):
                try:
                    x.assert_matches(b, a)
                except AssertionError as error:
                    disagreements[f"{second} with {first}"] = error
        if disagreements:
            raise AssertionError(f"{', '.join(disagreements)}: {[*disagreements.values()][0]}")

    @contextmanager
    def settings(self):
        with ExitStack() as stack:
            stack.enter_context(scheduling_for(self.target))
            for module, values in _LOW_THRESHOLDS * self.has_low_thresholds:
                stack.enter_context(patch.multiple(module, **values))
            yield

    def _results(self, module, backend):
        if backend != self.reader:
            return self._run(module, backend)
        try:
            return self._run(self._read_back(module), backend)
        except AssumptionFailed:  # saved IR cannot fall back by itself
            self.counts["read back again as the general variant"] += 1
            with patch.object(pipeline, "passes", _general(pipeline.passes)):
                saved = self._read_back(module)
            return self._run(saved, backend)

    def _read_back(self, module):
        optimize = self.optimize[self.reader]
        lowered = lowerline.lower(module, self.stage, optimize=optimize, cpu=self.target)
        with TemporaryDirectory() as folder:
            (path := Path(folder, "graph.mlir")).write_text(text := text_of(lowered))
            parsed = lowerline.import_model(path)  # which verifies it
        assert text_of(parsed) == text
        return parsed

    def _run(self, module, backend, run=None):
        session = lowerline.InferenceSession(
            module, backend=backend, optimize=self.optimize[backend]
        )
        run = run or (run_fenced if backend == "native" else _run_read_only)
        return [x for feeds, _ in self.calls for x in run(session, feeds)]


def _general(passes):
    return lambda *x, **options: for_variant(passes(*x, **options), Variant([], general=True))


def _run_once(session, feeds):
    return session.run(None, feeds)


def _run_read_only(session, feeds):
    """The interpreter's second run repeats what it noted in the first."""
    feeds = {name: fenced(x, "end") for name, x in feeds.items()}
    first, second = session.run(None, feeds), session.run(None, feeds)
    np.testing.assert_equal(first, second)
    return second
