"""What the rules of OpenVINO's ops share.

A rule's signature is also its op's declaration: after changing one, run `tools/generate/ov.py`.
An op whose meaning changed between opsets takes the layer's `version`, by default the newest.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeVar

from lowerline.lowering.builder import Builder, Tensor
from lowerline.lowering.rules import registry
from lowerline.lowering.rules.common import arguments
from lowerline.support import dtypes
from lowerline.support.dtypes import I8, I32, U8

_T = TypeVar("_T")

rule = partial(registry.rule, domain="ov")
NEWEST = registry.NEWEST


def saturating(b: Builder, function: Callable[..., Tensor], *operands: Tensor) -> Tensor:
    """A sum that stops at the ends of an 8-bit type, where ONNX's wraps around."""
    dtype = operands[0].dtype
    if dtype not in (I8, U8) or any(x.dtype != dtype for x in operands):
        return function(*operands)
    y = function(*(x.cast(I32) for x in operands))
    return b.clamp(y, *dtypes.integer_range(dtype)).cast(dtype)


def choice(name: str, value: str, options: Mapping[str, _T]) -> _T:
    """What an enumerated attribute stands for."""
    return options[one_of(name, value, *options)]


def one_of(name: str, value: str, *options: str) -> str:
    """In lower case: OpenVINO writes some in capitals."""
    return arguments.one_of(name, value.lower(), *options)
