"""The geometry of boxes, for every format's non-maximum suppression."""

from lowerline.lowering.builder import Builder, Expr

Sides = list[tuple[Expr, Expr]]


def sides(b: Builder, box: list[Expr], centered: int = 0) -> Sides:
    """A box's lower and upper end along each axis."""
    if centered:
        return [(box[k] - box[k + 2] / 2, box[k] + box[k + 2] / 2) for k in range(2)]
    return [(b.minimum(box[k], box[k + 2]), b.maximum(box[k], box[k + 2])) for k in range(2)]


def overlap(b: Builder, *boxes: Sides) -> Expr:
    """The intersection over the union; NaN if both boxes are empty."""
    high, wide = (
        b.maximum(b.minimum(p[1], q[1]) - b.maximum(p[0], q[0]), 0) for p, q in zip(*boxes)
    )
    first, second = ((y[1] - y[0]) * (x[1] - x[0]) for y, x in boxes)
    return high * wide / (first + second - high * wide)
