"""What the rules of OpenVINO's ops share.

A rule's signature is also its op's declaration: after changing one, run `tools/generate_ov.py`.
An op whose meaning changed between opsets takes the layer's `version`, by default the newest.
"""

from collections.abc import Mapping
from functools import partial
from typing import TypeVar

from lowerline.lowering import registry
from lowerline.lowering.rules.onnx import arguments

_T = TypeVar("_T")

rule = partial(registry.rule, domain="ov")
NEWEST = registry.NEWEST


def choice(name: str, value: str, options: Mapping[str, _T]) -> _T:
    """What an enumerated attribute stands for."""
    return options[one_of(name, value, *options)]


def one_of(name: str, value: str, *options: str) -> str:
    """In lower case: OpenVINO writes some in capitals."""
    return arguments.one_of(name, value.lower(), *options)
