"""A stream's caches of fixed size, which a rule overwrites in place."""

from dataclasses import dataclass

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.support.dtypes import I64


@dataclass
class Places:
    """The table of what a run has overwritten: see `StreamPlan`."""

    table: Tensor


class Journaled(Tensor):
    """A cache that is overwritten in place. Its journal lets the stream undo a run that fails."""

    def __init__(
        self, b: Builder, cache: Tensor, journal: Tensor, places: Places, first_row: Dim
    ) -> None:
        super().__init__(b, cache.dtype, cache.shape, cache.value)
        self.b, self.journal, self.places, self.first_row = b, journal, places, first_row
        self.is_saved = False

    def save(self, axis: int, starts: Tensor, count: Dim) -> None:
        """Keep `count` positions from each row's start on, which wrap around."""
        b, room, self.is_saved = self.b, self.shape[axis], True

        def old(*i: Expr) -> Expr:
            return self[*i[:axis], (starts[i[0]].cast(I64) + i[axis]) % room, *i[axis + 1 :]]

        saved = b.compute([count if k == axis else n for k, n in enumerate(self.shape)], old)
        self.journal = b.update(self.journal, saved, [0] * self.rank)

        def place(n: Expr, k: Expr) -> Expr:
            return b.select(k == 1, starts[n].cast(I64), b.select(k == 0, axis, count))

        rows = b.compute([self.shape[0], 3], place)
        self.places.table = b.update(self.places.table, rows, [self.first_row, 0])
