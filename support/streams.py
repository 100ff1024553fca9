"""What a stream and the compiler agree on."""

from typing import NamedTuple

NO_ROOM = "a cache needs room for {} more"
"""The message of the check that a stream answers with larger buffers."""


class GrowingCache(NamedTuple):
    """A carried value whose buffer has room to spare along one axis."""

    axis: int
    sizes: tuple[int | None, ...]
    """Those that the variant may assume."""


class StreamPlan(NamedTuple):
    """What a stream's variant computes.

    After the model's inputs it takes
    - for each growing cache, an array of 0 x its length: a size, and not data;
    - for each scattered cache, a journal of the same shape, for what the run overwrites;
    - the table of those places: an axis, a start and a count for each row of each batch;
    - and whether the `optional` outputs are wanted.

    It gives the new lengths, the table, the journals, the `carried` outputs and the optional ones.
    """

    carried: tuple[tuple[str, str], ...]
    """Each input, and the output that feeds it. Growing caches come first, then scattered ones."""
    growing: tuple[GrowingCache, ...]
    scattered: int
    optional: tuple[str, ...] = ()
    switches: tuple[tuple[str, bool], ...] = ()
    """Inputs that choose a branch, and their values."""

    @property
    def first_carried(self) -> int:
        """The position of that result."""
        return 2 + self.scattered
