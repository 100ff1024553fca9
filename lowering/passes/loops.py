"""The passes that are nothing but reading a function and writing it again."""

from dataclasses import dataclass

from lowerline.lowering.rewriting.rebuilder import RebuildPass


@dataclass(frozen=True)
class Fold(RebuildPass):
    """Compute what depends on constants alone, and turn arithmetic on shapes into indices.

    %a = ll.constant [1.0, 2.0]
    %b = linalg.generic ins(%a) { negf }   ->   %b = ll.constant [-1.0, -2.0]
    """

    name = "fold"


@dataclass(frozen=True)
class LinalgToLoops(RebuildPass):
    """Turn linalg ops on memrefs into parallel loops, with an inner loop for each reduction.

    linalg.generic ins(%x) outs(%y) { negf }   ->   scf.parallel (%i) { load; negf; store }
    """

    name = "linalg-to-loops"
