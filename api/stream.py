"""`Stream`: runs of a model that each start from what the one before has left."""

import threading
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

from lowerline import values
from lowerline.carried import Carried, as_growing
from lowerline.executables import is_plain
from lowerline.steps import StreamStep
from lowerline.support import forks
from lowerline.support.errors import InputError, in_file
from lowerline.support.ports import Port, positions_of
from lowerline.support.streams import GrowingCache, StreamPlan
from lowerline.variants import Interface, Variant, Variants

_MOST_STEPS = 64


@dataclass(frozen=True)
class _Link:
    input: Port
    output: Port
    first: Any
    growing: GrowingCache | None
    is_scattered: bool


class Stream:
    """Feeds some inputs from the outputs of the run before, and has variables of its own.

    Its runs take turns. Other streams of the session run beside it, with the same code and weights.
    """

    def __init__(
        self,
        variants: Variants,
        interface: Interface,
        source: str | None,
        carried: Mapping[str, str],
        first: Mapping[str, Any],
    ) -> None:
        self._variants, self._interface, self._source = variants, interface, source
        self._links = links = _links(interface, carried, first)
        self._plan = StreamPlan(
            tuple((x.input.name, x.output.name) for x in links),
            tuple(x.growing for x in links if x.growing),
            sum(x.is_scattered for x in links),
        )
        self._state, self._lock = self._start(), threading.Lock()
        self._inputs = frozenset(x.input.name for x in links)
        self._outputs = {x.output.name: k for k, x in enumerate(links)}
        self._fed = [port for port in interface.inputs if port.name not in self._inputs]
        grown, fed = {x.output.name for x in links if x.growing}, {x.name: x for x in self._fed}
        self._switches = sorted({x for x, y in interface.switches if y in grown and x in fed})
        self._optional = tuple(x.name for x in interface.outputs if x.name not in self._outputs)
        """The outputs of the latest `run`, whose variant `feed` shares."""
        self._is_typed = all(values.is_typed(x.input) for x in links)
        self._steps: dict[object, StreamStep] = {}
        self._latest: StreamStep | None = None
        self._asked: tuple[object, list[str], bool] = None, [], False
        """As the caller named those outputs, as the model does, and whether any is optional."""
        forks.watch(self)

    def _start(self) -> Carried:
        return Carried.start(self._plan, [x.first for x in self._links])

    def after_fork(self) -> None:
        self._lock = threading.Lock()

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            state = [*map(self._state.copy_of, range(len(self._links)))]
            return {**vars(self), "_state": state, "_lock": None, "_steps": {}, "_latest": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        carried = Carried.start(state["_plan"], state["_state"])
        vars(self).update(state, _state=carried, _lock=threading.Lock())
        forks.watch(self)

    def copy(self) -> "Stream":
        """One that goes on from the same state, on its own."""
        (other := object.__new__(Stream)).__setstate__(self.__getstate__())
        return other

    def reset(self) -> None:
        """Start again from the first values."""
        with self._lock:
            self._state = self._start()

    @property
    def state(self) -> dict[str, Any]:
        """A copy of the carried values, by their inputs' names, and of the variables."""
        with self._lock:
            state = {x.input.name: self._state.copy_of(k) for k, x in enumerate(self._links)}
        ports = (*self._interface.inputs, *self._interface.variables)
        return {port.name: state[port.name] for port in ports if port.name in state}

    def feed(self, input_feed: Mapping[str, Any]) -> None:
        """Advance the state, and compute nothing else."""
        with self._lock:
            self._state = self._advance(input_feed, is_wanted=False)[0]

    def run(self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any]) -> list[Any]:
        """The outputs of these names, or all that are not carried. Others are not computed."""
        with self._lock:
            if (asked := list(output_names or ())) != self._asked[0]:
                self._ask(asked)
            _, names, is_wanted = self._asked
            state, results, positions = self._advance(input_feed, is_wanted)
            carried = self._outputs
            results = [
                state.copy_of(carried[x]) if x in carried else results[positions[x]] for x in names
            ]
            self._state = state
            return results

    def _ask(self, asked: list[str]) -> None:
        outputs = self._interface.outputs
        others = [x.name for x in outputs if x.name not in self._outputs]
        with in_file(self._source):
            names = [outputs[k].name for k in positions_of(outputs, asked, "output")] or others
        wanted, self._latest = tuple(x for x in others if x in names), None
        self._optional, self._asked = wanted or self._optional, (asked, names, bool(wanted))

    def _advance(
        self, input_feed: Mapping[str, Any], is_wanted: bool
    ) -> tuple[Carried, list[Any], Mapping[str, int]]:
        """The next state, the results, and each output's position among them."""
        if (step := self._latest) and (done := step.again(self._state, input_feed, is_wanted)):
            return *done, step.outputs
        with in_file(self._source):
            if isinstance(input_feed, Mapping) and (both := self._inputs.intersection(input_feed)):
                raise InputError(f'the stream feeds the input "{min(both)}" itself')
            ports, feeds = values.checked_feeds(self._fed, self._interface.defaults, input_feed)
            step = self._step(ports, feeds)
            self._latest = step if self._is_typed else None
            return *step.run(self._variants, self._state, feeds, is_wanted), step.outputs

    def _step(self, ports: Sequence[Port], feeds: list[Any]) -> StreamStep:
        fed, optional = [*map(values.specialized, ports, feeds)], self._optional
        switches = tuple(
            (port.name, x.item())
            for port, x in zip(fed, feeds)
            if port.name in self._switches and is_plain(port) and (x.dtype, x.size) == (bool, 1)
        )
        key = optional, switches, *(x.name if x is y else repr(x) for x, y in zip(fed, ports))
        if self._is_typed and (step := self._steps.get(key)):
            return step
        interface, carried = self._interface, [x.input for x in self._links]
        typed = {x.name: x for x in (*fed, *map(values.specialized, carried, self._state.buffers))}
        inputs = *interface.inputs, *ports[len(self._fed) :], *interface.variables
        if interface.is_source:
            plan = self._plan._replace(optional=optional, switches=switches)
            sources = range(plan.first_carried, plan.first_carried + len(carried))
            outputs = {name: k for k, name in enumerate(optional, sources.stop)}
        else:
            plan, results = None, [*interface.outputs, *interface.variables]
            outputs = {port.name: k for k, port in enumerate(results)}
            sources = [outputs[x.output.name] for x in self._links]
        if len(self._steps) >= _MOST_STEPS:
            self._steps.clear()
        variant = Variant([typed[port.name] for port in inputs], stream=plan)
        step = self._steps[key] = StreamStep(variant, fed, carried, sources, outputs)
        return step


def _links(
    interface: Interface, carried: Mapping[str, str], first: Mapping[str, Any]
) -> list[_Link]:
    """In the order of `StreamPlan.carried`. A variable is carried like any other value."""
    if interface.updates:
        raise InputError("a function that writes to its inputs cannot be streamed")
    if not isinstance(carried, Mapping) or not all(isinstance(x, str) for x in carried.values()):
        raise InputError("a stream takes a dict with the name of an output for each carried input")
    inputs = [interface.inputs[k] for k in positions_of(interface.inputs, carried, "input")]
    outputs = positions_of(interface.outputs, carried.values(), "output")
    if len(names := {port.name for port in inputs}) < len(inputs):
        raise InputError("an input is carried under two names")
    try:
        given = deepcopy([*map(values.contiguous, values.checked_feeds(inputs, (), first)[1])])
    except InputError as error:
        raise InputError(f"among the stream's first values, {error}") from error
    fed = {size for x in interface.inputs if x.name not in names for size in x.shape or ()}

    def link(port: Port, output: Port, x: Any) -> _Link:
        if not interface.is_source:
            return _Link(port, output, x, None, False)
        if is_plain(port) and port.shape and [port.name, output.name] in interface.scattered:
            return _Link(port, output, x, None, values.is_typed(port))
        return _Link(port, output, x, as_growing(port, output, x, fed), False)

    links = [*map(link, inputs, (interface.outputs[k] for k in outputs), given)]
    links.sort(key=lambda x: x.input.name)  # so that the order of the dict makes no new variant
    for port, x in zip(interface.variables, interface.first):
        links.append(link(port, replace(port, shape=None), x))
    return sorted(links, key=lambda x: (not x.growing, not x.is_scattered, not is_plain(x.input)))
