"""`Stream`: runs of a model that each start from what the one before has left."""

import threading
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lowerline import values
from lowerline.carried import Carried, as_growing
from lowerline.executables import Executable, is_plain
from lowerline.support import forks
from lowerline.support.errors import CacheFull, InputError, in_file
from lowerline.support.ports import Port, positions_of
from lowerline.support.streams import GrowingCache, StreamPlan
from lowerline.variants import Interface, Variant, Variants

_MOST_WIRINGS = 64
_FLAGS = np.array(False), np.array(True)


@dataclass(frozen=True)
class _Link:
    input: Port
    output: Port
    first: Any
    growing: GrowingCache | None
    is_scattered: bool


@dataclass
class _Wiring:
    """What all steps with the same kinds of feeds and outputs have in common. With it, a step has
    nothing to do in Python for each carried value."""

    variant: Variant
    order: list[int]
    """For each of its inputs, the position among the feeds and then the carried values."""
    carried: Sequence[int]
    """Their positions among the results."""
    optional: dict[str, int]
    executable: Executable | None = None
    doubtful: Sequence[int] = ()
    """The carried values that this executable might give in a type that does not fit."""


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
        self._wirings: dict[object, _Wiring] = {}
        self._asked: tuple[object, list[str], tuple[str, ...]] = None, [], ()
        forks.watch(self)

    def _start(self) -> Carried:
        return Carried.start(self._plan, [x.first for x in self._links])

    def after_fork(self) -> None:
        self._lock = threading.Lock()

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            state = [*map(self._state.copy_of, range(len(self._links)))]
            return {**vars(self), "_state": state, "_lock": None, "_wirings": {}}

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
        with self._lock, in_file(self._source):
            self._step(input_feed, self._optional, is_wanted=False)

    def run(self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any]) -> list[Any]:
        """The outputs of these names, or all that are not carried. Others are not computed."""
        with self._lock, in_file(self._source):
            if (asked := list(output_names or ())) != self._asked[0]:
                self._asked = asked, *self._resolved(asked)
            _, names, wanted = self._asked
            results = self._step(input_feed, wanted or self._optional, bool(wanted))
            self._optional = wanted or self._optional
            return [
                results[x] if x in wanted else self._state.copy_of(self._outputs[x]) for x in names
            ]

    def _resolved(self, asked: Sequence[str]) -> tuple[list[str], tuple[str, ...]]:
        """The outputs' own names; and in the model's order, those of them that are not carried."""
        outputs = self._interface.outputs
        others = [x.name for x in outputs if x.name not in self._outputs]
        names = [outputs[k].name for k in positions_of(outputs, asked, "output")] or others
        return names, tuple(x for x in others if x in names)

    def _step(
        self, input_feed: Mapping[str, Any], optional: tuple[str, ...], is_wanted: bool
    ) -> dict[str, Any]:
        if isinstance(input_feed, Mapping) and (both := self._inputs.intersection(input_feed)):
            raise InputError(f'the stream feeds the input "{min(both)}" itself')
        ports, feeds = values.checked_feeds(self._fed, self._interface.defaults, input_feed)
        wiring, state = self._wiring(ports, feeds, optional), self._state
        feeds, execute = [*map(values.contiguous, feeds)], self._variants.execute
        while True:
            arguments = [*map([*feeds, *state.buffers].__getitem__, wiring.order)]
            more = [*state.arguments(), _FLAGS[is_wanted]] if wiring.variant.stream else ()
            try:
                _, ran, results = execute(wiring.variant, arguments, more, state.roll_back)
                break
            except CacheFull as full:
                del arguments  # which would keep the old buffers
                if not state.make_room(full.added):
                    raise
        buffers = self._checked(wiring, ran, [*map(results.__getitem__, wiring.carried)])
        outputs = {name: results[k] for name, k in wiring.optional.items()}
        self._state = state.followed_by(buffers, results[0].tolist() if more else [])
        return outputs

    def _wiring(
        self, ports: Sequence[Port], feeds: list[Any], optional: tuple[str, ...]
    ) -> _Wiring:
        given = [*map(values.specialized, ports, feeds)]
        switches = tuple(
            (port.name, x.item())
            for port, x in (zip(given, feeds) if self._switches else ())
            if port.name in self._switches and is_plain(port) and (x.dtype, x.size) == (bool, 1)
        )
        key = optional, switches, *(x.name if x is y else repr(x) for x, y in zip(given, ports))
        if self._is_typed and (wiring := self._wirings.get(key)):
            return wiring
        interface, links = self._interface, self._links
        given += map(values.specialized, (x.input for x in links), self._state.buffers)
        places = {port.name: k for k, port in enumerate(given)}
        inputs = *interface.inputs, *ports[len(self._fed) :], *interface.variables
        order = [places[port.name] for port in inputs]
        if interface.is_source:
            plan = self._plan._replace(optional=optional, switches=switches)
            carried = range(plan.first_carried, plan.first_carried + len(links))
            others = {name: k for k, name in enumerate(optional, carried.stop)}
        else:
            plan, outputs = None, [*interface.outputs, *interface.variables]
            others = {port.name: k for k, port in enumerate(outputs)}
            carried = [others[x.output.name] for x in links]
        if len(self._wirings) >= _MOST_WIRINGS:
            self._wirings.clear()
        variant = Variant([given[k] for k in order], stream=plan)
        wiring = self._wirings[key] = _Wiring(variant, order, carried, others)
        return wiring

    def _checked(self, wiring: _Wiring, ran: Executable, buffers: list[Any]) -> list[Any]:
        """Native code trusts the types and the static sizes of its arguments."""
        if ran is not wiring.executable:
            pairs = enumerate(zip(wiring.carried, self._links))
            doubtful = [k for k, (n, x) in pairs if not values.fits(ran.outputs[n], x.input)]
            wiring.doubtful, wiring.executable = doubtful, ran
        for k in wiring.doubtful:
            buffers[k] = values.carried(self._links[k].input, buffers[k])
        return buffers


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
