"""Numbers and tensors as text."""

from math import isfinite
from typing import Any

import numpy as np

from lowerline.interp.host import host_function
from lowerline.lowering.builder import Builder, Tensor
from lowerline.lowering.rules.common.arguments import one_of
from lowerline.lowering.rules.common.strings import on_host
from lowerline.lowering.rules.tf.common import rule
from lowerline.support import dtypes
from lowerline.support.dtypes import BOOL, NAMES, STRING
from lowerline.support.errors import ModelError
from lowerline.support.strings import String, as_bytes, encoded, from_bytes, string_array

_WIDEST = 1_000_000
_ESCAPES = {k: rb"\%03o" % k for k in (*range(32), 127)}
_ESCAPES |= {ord(k): b"\\" + bytes([v]) for k, v in zip("\n\r\t\"'\\", b"nrt\"'\\")}


@host_function
def format_elements(x: np.ndarray, *, format: str) -> np.ndarray:
    if x.dtype == STRING:
        return from_bytes(map(format.encode().__mod__, encoded(x)), x.shape)
    items = x.ravel().tolist()
    if x.dtype == BOOL:
        return string_array((str(item).lower() for item in items), x.shape)
    if format.startswith("%0") and x.dtype.kind == "f":  # C pads inf and nan with blanks
        return string_array(
            ((format if isfinite(v) else f"%{format[2:]}") % v for v in items), x.shape
        )
    return string_array(map(str if format == "%d" else format.__mod__, items), x.shape)


@rule("AsString", host=True)
def as_string(
    b: Builder,
    x: Tensor,
    *,
    precision: int = -1,
    scientific: bool = False,
    shortest: bool = False,
    width: int = -1,
    fill: str = "",
) -> Tensor:
    """As C's printf, where `fill` is a flag."""
    one_of("fill", fill or " ", *" +-0#")
    if max(width, precision) > _WIDEST or (scientific and shortest):
        raise ModelError("the width or the precision is too large, or there are two notations")
    if dtypes.is_complex(x.dtype):
        raise ModelError(f"cannot format {NAMES[x.dtype]} values")
    if dtypes.is_float(x.dtype):
        x, kind = x.cast(dtypes.F64), "g" if shortest else "e" if scientific else "f"
    elif x.dtype == STRING and width <= 0:
        return x
    elif x.dtype != STRING and (precision >= 0 or scientific or shortest):
        raise ModelError(f"{NAMES[x.dtype]} values have no precision and no notation")
    else:
        kind = "s" if x.dtype == STRING else "d"
    fill = "" if dtypes.is_unsigned(x.dtype) and fill in " +" else fill
    format = f"%{fill}{width if width > 0 else ''}{f'.{precision}' * (precision >= 0)}{kind}"
    return b.view(on_host(b, format_elements, [x], [(STRING, x.shape)], format=format)[0], x.shape)


def _summary(x: np.ndarray, edge: int, depth: int = 0) -> bytes:
    """With `edge` elements at each end of each axis."""
    if x.ndim == 0 and x.dtype == STRING:
        return b'"%s"' % b"".join(_ESCAPES.get(k, bytes([k])) for k in as_bytes(x.item()))
    if x.ndim == 0 and dtypes.is_float(x.dtype):
        short, exact = (b"%.15g", b"%.17g") if x.dtype == dtypes.F64 else (b"%.6g", b"%.9g")
        return (short if x.dtype.type(float(short % x.item())) == x else exact) % x.item()
    if x.ndim == 0:
        return b"%d" % x.item()
    shown: list[Any] = [*range(len(x))]
    if 0 <= 2 * edge < len(x):
        shown[edge : len(x) - edge] = [None]
    parts = (b"..." if k is None else _summary(x[k, ...], edge, depth + 1) for k in shown)
    gap = b"\n" * (x.ndim - 1) + b" " * (depth + 1) if x.ndim > 1 else b" "
    return b"[%s]" % gap.join(parts)


@host_function
def format_tensors(*inputs: np.ndarray, around: list[String], edge: int) -> np.ndarray:
    summaries = [*(_summary(x, edge) for x in inputs), b""]
    return from_bytes([b"".join(as_bytes(text) + x for text, x in zip(around, summaries))], ())


@rule("StringFormat", host=True)
def string_format(
    b: Builder,
    *inputs: Tensor,
    template: String = "%s",
    placeholder: String = "%s",
    summarize: int = 3,
) -> list[Tensor]:
    around = as_bytes(template).split(as_bytes(placeholder)) if placeholder else []
    if len(around) != len(inputs) + 1:
        raise ModelError(f"the template must have a placeholder for each of {len(inputs)} inputs")
    return on_host(b, format_tensors, inputs, [(STRING, [])], around=around, edge=summarize)
