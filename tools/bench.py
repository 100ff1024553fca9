"""Compiles a model with given schedules, and times its kernels beside those of another compile."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, takewhile
from typing import Any

import numpy as np
from xdsl.dialects.func import FuncOp

from lowerline.compiler import Compiler, for_variant
from lowerline.interp.host import set_seed
from lowerline.lowering import pipeline
from lowerline.lowering.cpu.choose import ChooseSchedules
from lowerline.lowering.cpu.kernels.modules import kernels_in, target_of
from lowerline.lowering.cpu.kernels.schedules import KernelSchedule, kernel_digest
from lowerline.lowering.cpu.tuned import Tuned, TunedKernel
from lowerline.support.errors import InputError
from lowerline.support.ports import Port
from lowerline.timed import TimedCompiler
from lowerline.timings import TimedRun, clock, recording
from lowerline.values import contiguous
from lowerline.variants import Variant, Variants

_BURST_RUNS, _BURST_NS = 2, 15_000_000  # at least; the first run of a burst finds the caches cold
_QUANTILE = 0.25  # of a kernel's times: other processes only ever add to them

Schedules = Mapping[str, KernelSchedule]
"""By the digests of their kernels."""


@dataclass(frozen=True)
class Build:
    variants: Variants
    kernels: Mapping[str, TunedKernel]
    """By name, with the schedules that they got. Copies of a kernel share its digest."""


@dataclass(frozen=True)
class Timing:
    """In nanoseconds for one run."""

    total: float
    own: Counter[str]
    """By digest."""
    following: Counter[str]
    """Of the kernels that come next. A schedule decides in which core's cache they find data."""


class Bench:
    """A model, lowered once up to the choice of its schedules, and the inputs to time it on."""

    def __init__(self, compiler: Compiler, ports: Sequence[Port], values: Sequence[Any]) -> None:
        if pipeline.stage_of(compiler.module) in ("kernels", "vector"):
            raise InputError("--tune takes a model, or IR from before the stage kernels")
        self._compiler = compiler = TimedCompiler(**vars(compiler))
        self._feeds = [*map(contiguous, values)]
        self._variant, *_ = Variants(compiler).execute(
            Variant.for_feeds(ports, values), self._feeds
        )
        with pipeline.compiling():
            self._module, _ = compiler.specialize(self._variant)
            steps = compiler.passes(pipeline.stage_of(self._module), "kernels")
            steps = [*takewhile(lambda x: not isinstance(x, ChooseSchedules), steps)]
            steps = for_variant(steps, self._variant)
            compiler.run_passes(self._module, steps, compiler.checks_bounds)
        self.target = target_of(self._module, "--tune")
        self.kernels: dict[str, FuncOp] = {
            kernel_digest(x): x for x in kernels_in(self._module).values()
        }

    def compile(self, schedules: Schedules) -> Build:
        compiler, entries = self._compiler, [TunedKernel("", *x) for x in schedules.items()]
        tuned = str(Tuned(self.target.family, entries))
        with pipeline.compiling():
            steps = [ChooseSchedules(compiler.optimize, compiler.precision, tuned)]
            compiler.run_passes(module := self._module.clone(), steps, compiler.checks_bounds)
            kernels = {
                name: TunedKernel(name, kernel_digest(x), KernelSchedule.of(x))
                for name, x in kernels_in(module).items()
            }
            executable = compiler.complete(module, self._variant)
        return Build(Variants(compiler, {self._variant.key: executable}), kernels)

    def results(self, build: Build) -> list[Any]:
        set_seed(0)
        return build.variants.execute(self._variant, self._feeds)[2]

    def measure(self, builds: Sequence[Build], bursts: int) -> list[Timing]:
        """They take turns, so that a slow moment of the machine hits all alike."""
        runs = [list[TimedRun]() for _ in builds]
        for _ in range(bursts):
            for build, own in zip(builds, runs):
                with recording() as burst:
                    start = clock()
                    while len(burst) < _BURST_RUNS or clock() - start < _BURST_NS:
                        self.results(build)
                own += burst
        return [*map(_timing, builds, runs)]


def _timing(build: Build, runs: Sequence[TimedRun]) -> Timing:
    def calls(run: TimedRun) -> list[tuple[str, int]]:
        groups = groupby(run.events, lambda event: build.kernels[event.kernel].digest)
        return [(digest, sum(x.end - x.start for x in events)) for digest, events in groups]

    each = [*zip(*map(calls, runs))]
    digests, samples = [x[0][0] for x in each], [[time for _, time in x] for x in each]
    times = np.quantile(samples, _QUANTILE, axis=1).tolist() if each else []
    own, following = Counter[str](), Counter[str]()
    for digest, time, later in zip(digests, times, [*times[1:], 0]):
        own[digest] += time
        following[digest] += later
    return Timing(float(np.quantile([x.nanoseconds for x in runs], _QUANTILE)), own, following)
