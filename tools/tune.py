"""`--tune`: searches for faster schedules, one move at a time.

A round compiles the whole model with a candidate for each of its costliest kernels. So each is
timed on real data, with the caches as its neighbours leave them.
"""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from lowerline.compiler import Compiler
from lowerline.dialects.schedule import Strategy
from lowerline.lowering import pipeline
from lowerline.lowering.cpu.heuristics.alternatives import alternatives
from lowerline.lowering.cpu.kernels.reader import read_kernel
from lowerline.lowering.cpu.kernels.schedules import KernelSchedule
from lowerline.lowering.cpu.tuned import Tuned, TunedKernel, parse_tuned
from lowerline.support.errors import InputError, ModelError
from lowerline.support.ports import Port
from lowerline.support.precision import FAST
from lowerline.support.progress import Progress
from lowerline.tools.bench import Bench, Build, Schedules
from lowerline.tools.compare import difference

BUDGET = 60.0  # seconds
_KERNELS_IN_A_ROUND = 12
_LEAST_GAIN = 0.015  # of a kernel's time
_LEAST_SHARE = 0.002  # of a run, for a kernel to be worth tuning
_FIRST_BURSTS, _SECOND_BURSTS, _LAST_BURSTS = 3, 6, 12
_LAST_ROUNDS = 5  # as long as the last measurements and the round before them may take


class _Search:
    def __init__(
        self, bench: Bench, given: Schedules, may_round: bool, tolerance: float | None
    ) -> None:
        self._bench, self._may_round, self._tolerance = bench, may_round, tolerance
        self.best = dict(given)
        self.first = self._trial = bench.compile(given)
        self._expected = bench.results(self.first)
        (timing,) = bench.measure([self.first], _FIRST_BURSTS)
        least = _LEAST_SHARE * timing.own.total()
        self._order = [digest for digest, time in timing.own.most_common() if time >= least]
        self._tried = defaultdict[str, set[KernelSchedule]](set)
        self._pending = {digest: self._around(digest, self.first) for digest in self._order}
        self.candidates = self.departed = 0

    def _around(self, digest: str, build: Build) -> Iterator[KernelSchedule]:
        own = [x.schedule for x in build.kernels.values() if x.digest == digest]
        self._tried[digest].update(own)
        start = self.best.get(digest) or max(own, key=_suits_fewer_weights)
        with pipeline.compiling():
            kernel = read_kernel(self._bench.kernels[digest])
            found = [*alternatives(kernel, start, self._bench.target, self._may_round)]
        return (x for x in found if x not in self._tried[digest])

    def round(self) -> bool:
        """Whether there was anything left to try."""
        each = ((digest, x) for digest in self._order for x in islice(self._pending[digest], 1))
        batch = dict(islice(each, _KERNELS_IN_A_ROUND))
        for digest, schedule in batch.items():
            self._tried[digest].add(schedule)
        self.candidates += len(batch)
        if batch and (winners := self._faster(batch)):
            self._confirm(winners)
        return bool(batch)

    def _faster(self, batch: Schedules) -> Schedules:
        """A batch that is impossible, or changes a result, is halved to find out who does."""
        if not (build := self._checked(batch)):
            items = [*batch.items()]
            halves = (items[: len(items) // 2], items[len(items) // 2 :]) if items[1:] else ()
            return {digest: x for half in halves for digest, x in self._faster(dict(half)).items()}
        old, new = self._bench.measure([self._trial, build], _FIRST_BURSTS)
        used = {(x.digest, x.schedule) for x in build.kernels.values()}
        return {
            digest: schedule
            for digest, schedule in batch.items()
            if (digest, schedule) in used and new.own[digest] < (1 - _LEAST_GAIN) * old.own[digest]
        }

    def _confirm(self, winners: Schedules) -> None:
        """Against a new compile of the best so far, whose buffers may lie better or worse."""
        if not (build := self._checked(winners)):
            return
        self._trial = self._bench.compile(self.best)
        old, new = self._bench.measure([self._trial, build], _SECOND_BURSTS)

        def gain(digest: str) -> float:
            loss = max(0, new.following[digest] - old.following[digest])
            return old.own[digest] - new.own[digest] - loss

        kept = {x: winners[x] for x in winners if gain(x) > _LEAST_GAIN * old.own[x]}
        if kept and (build := build if kept == winners else self._checked(kept)):
            self.best, self._trial = self.best | kept, build
            self._pending |= {digest: self._around(digest, build) for digest in kept}

    def _checked(self, batch: Schedules) -> Build | None:
        try:
            build = self._bench.compile({**self.best, **batch})
        except ModelError:
            return None
        if difference(self._bench.results(build), self._expected, self._tolerance)[1]:
            self.departed += len(batch) == 1
            return None
        return build


def _suits_fewer_weights(schedule: KernelSchedule) -> bool:
    """Calls with other weights then keep their own schedules."""
    return any(x.strategy is Strategy.WINOGRAD or x.paired == 1 for x in schedule.ops)


def tune(
    compiler: Compiler,
    ports: Sequence[Port],
    values: Sequence[Any],
    budget: float | None,
    tolerance: float | None,
) -> tuple[Tuned, str]:
    """The compiler's own schedules with the new ones, and a summary. Ctrl-C ends the search."""
    deadline = time.monotonic() + (budget := budget or BUDGET)
    with Progress("tuning", budget) as progress:
        family = (bench := Bench(compiler, ports, values)).target.family
        given = parse_tuned(compiler.tuned) if compiler.tuned else Tuned(family, [])
        if given.family != family:
            raise InputError(f"the given schedules were tuned for {given.family}, not {family}")
        start = {x.digest: x.schedule for x in given.kernels}
        search = _Search(bench, start, compiler.precision == FAST, tolerance)
        with suppress(KeyboardInterrupt):
            began, rounds = time.monotonic(), 0
            while search.round():
                now, rounds = time.monotonic(), rounds + 1
                progress.step(f"{search.candidates} tried, {len(search.best)} kernels are faster")
                if now + _LAST_ROUNDS * (now - began) / rounds > deadline:
                    break
        progress.step("measuring the whole model")
        found, summary = _verdict(bench, search, start)
    kernels = {x.digest: x for x in (*given.kernels, *found)}
    return Tuned(family, [*kernels.values()]), summary


def _verdict(bench: Bench, search: _Search, start: Schedules) -> tuple[list[TunedKernel], str]:
    """The new schedules that gain once more when all are in use, if the whole model does."""
    tried = f"{search.candidates} candidates"
    tried += f", of which {search.departed} changed a result" if search.departed else ""
    found = {digest: x for digest, x in search.best.items() if x != start.get(digest)}
    while found:
        builds = search.first, bench.compile({**start, **found})
        old, new = bench.measure(builds, _LAST_BURSTS)
        gaining = [x for x, time in old.own.most_common() if x in found and new.own[x] < time]
        if len(gaining) < len(found):
            found = {digest: found[digest] for digest in gaining}
        elif new.total >= old.total:
            break
        else:
            kernels = [TunedKernel(bench.kernels[x].sym_name.data, x, found[x]) for x in gaining]
            rows = [(old.own[x.digest], new.own[x.digest], x.name) for x in kernels]
            return kernels, _table([*rows, (old.total, new.total, f"the model, after {tried}")])
    return [], f"no faster schedule among {tried}\n"


def _table(rows: Sequence[tuple[float, float, str]]) -> str:
    lines = [f"{old / 1e6:10.3f} {new / 1e6:10.3f} {old / new:6.2f}x  {x}" for old, new, x in rows]
    return "\n".join([f"{'before, ms':>10} {'after, ms':>10} {'gain':>7}  kernel", *lines, ""])
