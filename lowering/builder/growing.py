"""A stream's caches with room to spare, which a concatenation extends in place."""

from collections.abc import Sequence

from lowerline.lowering.builder.precision import ExcessPrecision
from lowerline.lowering.expr.nodes import Dim, Var, index_for
from lowerline.lowering.expr.tensor import Tensor
from lowerline.support.streams import NO_ROOM


class Growing(Tensor):
    """The first `length` positions of a buffer, along one axis. Loads read the buffer."""

    def __init__(
        self, b: ExcessPrecision, buffer: Tensor, along: int, length: Dim, extensions: int
    ) -> None:
        """So many concatenations in turn may take room in the buffer."""
        axes = [Var(length if k == along else size) for k, size in enumerate(buffer.shape)]
        element = buffer.load([*map(index_for, axes)])
        shape = [axis.extent for axis in axes]
        super().__init__(b, buffer.dtype, shape, lambda: b.define(axes, element).value)
        self.formula, self.b, self.buffer = (axes, element), b, buffer
        self.along, self.extensions = along, extensions
        self.versions: list[Growing] = [self]
        """The cache before and after each extension."""

    def can_extend(self, axis: int) -> bool:
        has_room = self is self.versions[-1] and len(self.versions) <= self.extensions
        return has_room and axis == self.along and self.b.scopes[-1] is self.scope

    def extended(self, pieces: Sequence[Tensor]) -> "Growing":
        b, buffer, length = self.b, self.buffer, self.shape[self.along]
        added = sum(piece.shape[self.along] for piece in pieces)
        b.check(length + added <= buffer.shape[self.along], NO_ROOM, added)
        for piece in pieces:
            offsets = [length if k == self.along else 0 for k in range(self.rank)]
            buffer = b.insert(buffer, b.rounded(piece), offsets)
            length += piece.shape[self.along]
        made = Growing(b, buffer, self.along, length, self.extensions)
        made.versions = self.versions
        made.versions.append(made)
        return made
