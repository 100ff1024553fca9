"""Values that a rule needs at compile time, though only a run can tell them.

The converter then builds a *probe*: a function that computes just that value. The caller runs it,
and converts the model again with the result as an *answer*.
"""

import ast
import math
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import quote, unquote

import numpy as np

from lowerline.lowering.builder import Tensor
from lowerline.support.elements import name_of, named
from lowerline.support.errors import InputError, shortened


class Probe(NamedTuple):
    key: str
    """Names the request, and is the same in each conversion of the model."""
    tensor: Tensor
    subject: str
    """The node that asks, as the start of an error message."""


def format_answer(key: str, value: np.ndarray) -> str:
    """As a pass option, in which quotes have no escape: `fast.1.1=int64:2:[0,1]`."""
    elements = [
        str(x) if isinstance(x, float) and not math.isfinite(x) else x
        for x in value.ravel().tolist()
    ]
    listed = quote(",".join(map(repr, elements)), safe=",+")
    return f"{key}={name_of(value.dtype)}:{'x'.join(map(str, value.shape))}:[{listed}]"


def parse_answers(texts: Iterable[str]) -> dict[str, np.ndarray]:
    return dict(map(_parse_answer, texts))


def _parse_answer(text: str) -> tuple[str, np.ndarray]:
    try:
        key, value = text.split("=")
        type, shape, listed = value.split(":")
        elements = ast.literal_eval(unquote(listed))
        if type != "string":
            elements = [float(x) if isinstance(x, str) else x for x in elements]
        sizes = [int(size) for size in shape.split("x") if size]
        return key, np.array(elements, named(type)).reshape(sizes)
    except (KeyError, OverflowError, SyntaxError, TypeError, ValueError) as error:
        raise InputError(
            f'"{shortened(text, 100)}" is not an answer such as fast.1.1=int64:2:[0,1]'
        ) from error
