"""Matrix products and diagonals."""

import re

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.expr import scalars
from lowerline.lowering.rules.common.arguments import counted, one_of, ranked, shaped
from lowerline.lowering.rules.common.composing import Type, cast, integer, move_axis, reshape, sizes
from lowerline.lowering.rules.tf.common import rule
from lowerline.support.dtypes import I64

_BAND = "whether there is more than one diagonal"


@rule("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
def batch_matmul(
    b: Builder,
    x: Tensor,
    y: Tensor,
    *,
    adj_x: bool = False,
    adj_y: bool = False,
    Tout: Type | None = None,
) -> Tensor:
    def operand(z: Tensor, transposed: bool) -> Tensor:
        ranked(z, 2, "a matrix")
        z = z if Tout is None else cast(b, z, Tout)
        return move_axis(b, b.conjugate(z), -1, -2) if transposed else z

    return b.MatMul(operand(x, adj_x), operand(y, adj_y))


@rule("MatMul")
def matmul(
    b: Builder, x: Tensor, y: Tensor, *, transpose_a: bool = False, transpose_b: bool = False
) -> Tensor:
    for z in (x, y):
        shaped(b, z, [None, None], "a matrix")
    x, y = (move_axis(b, z, -1, -2) if t else z for z, t in ((x, transpose_a), (y, transpose_b)))
    return b.MatMul(x, y)


@rule("Einsum")
def einsum(b: Builder, *inputs: Tensor, equation: str) -> Tensor:
    """A letter that the result repeats puts the values on a diagonal."""
    left, arrow, right = equation.partition("->")
    once = "".join(c for k, c in enumerate(right) if not (c.isalpha() and c in right[:k]))
    y = b.Einsum(*inputs, equation=left + arrow + once)
    if once == right:
        return y
    unnamed = range(y.rank - sum(map(str.isalpha, once)))
    labels = [x for c in re.findall(r"\w|\.\.\.", right) for x in (unnamed if c == "..." else [c])]
    distinct = list(dict.fromkeys(labels))

    def element(*i: Expr) -> Expr:
        at, on_diagonal = dict(zip(labels, i)), b.literal(True)
        for label, index in zip(labels, i):
            on_diagonal &= index == at[label]
        return b.select(on_diagonal, y[[at[label] for label in distinct]], 0)

    return b.compute([y.shape[distinct.index(label)] for label in labels], element)


@rule("Diag")
def diag(b: Builder, x: Tensor) -> Tensor:
    return reshape(b, matrix_diag(b, reshape(b, x, [x.size])), x.shape * 2)


@rule("DiagPart")
def diag_part(b: Builder, x: Tensor) -> Tensor:
    half = x.shape[: x.rank // 2]
    shaped(b, x, half * 2, "the input")
    return b.compute(half, lambda *i: x[*i, *i])


class _Band:
    """The diagonals `low` to `high` of a matrix. Packed, they are rows, the highest first."""

    def __init__(self, b: Builder, k: Tensor | None, align: str) -> None:
        ends = [0] if k is None else counted("k", sizes(b, k), 1, 2)
        self.b, self.low, self.high = b, ends[0], ends[-1]
        b.check(self.low <= self.high, "diagonal {} lies above {}", self.low, self.high)
        self.axis: list[Dim] = [self.high - self.low + 1] * b.value(self.low < self.high)
        """The size of the packed form's axis of diagonals, if it has one."""
        sides = one_of("align", align, "LEFT_RIGHT", "RIGHT_LEFT", "LEFT_LEFT", "RIGHT_RIGHT")
        self.align = sides.split("_")

    def packed_shape(self, x: Tensor) -> list[Dim]:
        *batch, rows, columns = ranked(x, 2)
        for k in (self.low, self.high):
            inside = (k == 0) | ((-rows < k) & (k < columns))
            self.b.check(inside, "a matrix of {} has no diagonal {}", [rows, columns], k)
        return [*batch, *self.axis, self.length(rows, columns)]

    def length(self, rows: Dim, columns: Dim, diagonal: Dim | None = None) -> Dim:
        """Of one diagonal, or of the longest."""
        low, high = (self.low, self.high) if diagonal is None else (diagonal, diagonal)
        return self.b.minimum(rows + self.b.minimum(high, 0), columns - self.b.maximum(low, 0))

    def offset(self, rows: Dim, columns: Dim, diagonal: Expr) -> Expr:
        """Where in its packed row a diagonal starts."""
        above, below = (side == "RIGHT" for side in self.align)
        spare = self.length(rows, columns) - self.length(rows, columns, diagonal)
        return self.b.select(self.b.select(diagonal >= 0, above, below), spare, 0)

    def written(self, x: Tensor, packed: Tensor) -> Tensor:
        shaped(self.b, packed, self.packed_shape(x), "the diagonals")
        b, (rows, columns) = self.b, x.shape[-2:]

        def element(*i: Expr) -> Expr:
            diagonal = i[-1] - i[-2]
            at = b.minimum(i[-1], i[-2]) + self.offset(rows, columns, diagonal)
            new = packed.get([*i[:-2], *(self.high - diagonal for _ in self.axis), at])
            return b.select((self.low <= diagonal) & (diagonal <= self.high), new, x[i])

        return b.compute(x.shape, element)


@rule("MatrixDiag", "MatrixDiagV3", specializes=_BAND)
def matrix_diag(
    b: Builder, packed: Tensor, k: Tensor | None = None, *rest: Tensor, align: str = "RIGHT_LEFT"
) -> Tensor:
    band = _Band(b, k, align)
    ranked(packed, 1 + len(band.axis), "the diagonals")
    rows, columns = (integer(b, size) for size in rest[:2]) if rest else (-1, -1)
    fewest = packed.shape[-1] - b.minimum(band.high, 0), packed.shape[-1] + b.maximum(band.low, 0)
    square = (rows == -1) & (columns == -1)
    shape = [
        b.select(size == -1, b.select(square, b.maximum(*fewest), least), size)
        for size, least in zip((rows, columns), fewest)
    ]
    filler = rest[2].item() if rest else scalars.zero(packed.dtype)
    batch = packed.shape[: -1 - len(band.axis)]
    return band.written(b.full([*batch, *shape], filler, packed.dtype), packed)


@rule("MatrixSetDiag", "MatrixSetDiagV3", specializes=_BAND)
def matrix_set_diag(
    b: Builder, x: Tensor, packed: Tensor, k: Tensor | None = None, *, align: str = "RIGHT_LEFT"
) -> Tensor:
    return _Band(b, k, align).written(x, packed)


@rule("MatrixDiagPart", "MatrixDiagPartV3", specializes=_BAND)
def matrix_diag_part(
    b: Builder,
    x: Tensor,
    k: Tensor | None = None,
    filler: Tensor | None = None,
    *,
    align: str = "RIGHT_LEFT",
) -> Tensor:
    band, (*batch, rows, columns) = _Band(b, k, align), ranked(x, 2)
    default = None if filler is None else filler.item()

    def element(*i: Expr) -> Expr:
        diagonal = b.cast(band.high - (i[-2] if band.axis else 0), I64)
        at = i[-1] - band.offset(rows, columns, diagonal)
        row, column = at - b.minimum(diagonal, 0), at + b.maximum(diagonal, 0)
        return x.get([*i[: len(batch)], row, column], default)

    return b.compute(band.packed_shape(x), element)
