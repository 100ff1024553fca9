"""The guard of rewrites that hold for finite numbers only, since they add terms that later cancel.

When it fails, the model is compiled again without them.
"""

from lowerline.lowering.builder import Builder, Expr
from lowerline.support.errors import NotFinite

DIRECT = "ll.direct"
"""On a function that is about to run: leave those rewrites out."""


def assume_finite(b: Builder, largest: Expr, limit: float) -> None:
    """Fail if the largest magnitude is NaN or reaches the limit."""
    holds = b.scalar(largest < limit)
    if not b.knows(holds):
        b.emit_check(holds, NotFinite.MESSAGE, (), assumption=True)
