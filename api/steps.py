"""One step of a stream: how its feeds and carried values reach a variant, and come back.

A decoder's step flushes the CPU's caches, after which each line of Python takes a microsecond. So
nothing here is done in Python for each carried value.
"""

from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from lowerline import values
from lowerline.carried import Carried
from lowerline.executables import Executable
from lowerline.support.errors import CacheFull, Error
from lowerline.support.ports import Port
from lowerline.variants import Variant, Variants

_FLAGS = np.array(False), np.array(True)


def _picker(positions: Sequence[int]) -> Any:
    """A function from a list to a sequence of its items at these positions."""
    return itemgetter(*positions) if len(positions) > 1 else lambda x: [x[k] for k in positions]


def _expected(port: Port) -> tuple[Any, ...]:
    """A feed's name, type and rank, a function that picks its static sizes, and those."""
    shape = port.shape or []
    static = [k for k, size in enumerate(shape) if isinstance(size, int)]
    pick = itemgetter(*static) if static else len
    return port.name, port.dtype, len(shape), pick, pick(shape)


class StreamStep:
    """It serves all feeds of the same types, for one choice of outputs."""

    def __init__(
        self,
        variant: Variant,
        fed: Sequence[Port],
        carried: Sequence[Port],
        sources: Sequence[int],
        outputs: Mapping[str, int],
    ) -> None:
        """`sources` are the positions of the carried values among the results."""
        self._variant, self._carried, self._sources = variant, carried, sources
        places = {port.name: k for k, port in enumerate((*fed, *carried))}
        self._arrange = _picker([places[port.name] for port in variant.inputs])
        self._pick_carried, self.outputs = _picker(sources), outputs
        self._switches = variant.stream.switches if variant.stream else ()
        self._expected = [*map(_expected, fed)]
        self._ran: Executable | None = None
        self._doubtful: Sequence[int] = ()
        """The carried values that it might give in a type that does not fit."""
        self._direct: Any = None

    def run(
        self, variants: Variants, state: Carried, feeds: Sequence[Any], is_wanted: bool
    ) -> tuple[Carried, list[Any]]:
        """The next state and all results, for feeds that `values.checked` has passed."""
        feeds, variant = [*map(values.contiguous, feeds)], self._variant
        while True:
            more = [*state.arguments(), _FLAGS[is_wanted]] if variant.stream else ()
            try:
                chosen, ran, results = variants.execute(
                    variant, self._arrange(feeds + state.buffers), more, state.roll_back
                )
                break
            except CacheFull as full:
                added, error = full.added, full.with_traceback(None)  # which holds the old buffers
            if not state.make_room(added):
                raise error
        if ran is not self._ran:
            pairs = enumerate(zip(self._sources, self._carried))
            self._direct = self._ran = None
            self._doubtful = [k for k, (n, x) in pairs if not values.fits(ran.outputs[n], x)]
            self._direct = ran.direct if chosen is variant and variant.is_plain else None
            self._ran = ran
        return self._following(state, results), results

    def again(
        self, state: Carried, feeds: Mapping[str, Any], is_wanted: bool
    ) -> tuple[Carried, list[Any]] | None:
        """A quicker `run`, for unchecked feeds. It gives None unless all is as it was last time."""
        if self._direct is None or type(feeds) is not dict or len(feeds) != len(self._expected):
            return None
        given = []
        try:
            for name, dtype, rank, pick, sizes in self._expected:
                if type(x := feeds.get(name)) is not np.ndarray:
                    return None
                x = x.view()  # whose shape no other thread can change
                if x.dtype is not dtype or x.ndim != rank or pick(x.shape) != sizes:
                    return None
                if not x.flags.c_contiguous or not values.is_small(x):
                    return None
                given.append(x)
            for name, holds in self._switches:
                if feeds[name].size != 1 or feeds[name].item() != holds:
                    return None
            arguments = [*self._arrange(given + state.buffers)]
            if self._variant.stream:
                arguments += *state.arguments(), _FLAGS[is_wanted]
            state.roll_back()
            results = self._direct(arguments)
            return self._following(state, results), results
        except (Error, MemoryError):
            return None  # `run` recovers, or gives the full message

    def _following(self, state: Carried, results: list[Any]) -> Carried:
        buffers = [*self._pick_carried(results)]
        for k in self._doubtful:  # native code trusts the types and static sizes of its arguments
            buffers[k] = values.carried(self._carried[k], buffers[k])
        return state.followed_by(buffers, results[0].tolist() if state.lengths else [])
