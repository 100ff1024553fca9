"""The values that rules handle beside tensors and lists: optionals and maps."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.builder.lists import TensorList


@dataclass(frozen=True, eq=False)
class Maybe:
    """An optional value. Where it is absent, `value` is a *blank*, which is never read."""

    present: Expr
    value: Value

    def get(self, b: Builder) -> Value:
        b.check(self.present, "the optional value is absent")
        return self.value


@dataclass(frozen=True, eq=False)
class Maps:
    """Handles to Python dicts: one map at rank 0, or a sequence of them at rank 1."""

    handles: Tensor
    key: np.dtype
    dtype: np.dtype


Value = Tensor | TensorList | Maybe | Maps
