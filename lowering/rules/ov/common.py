"""What the rules of OpenVINO's ops share.

A rule's signature is also its op's declaration: after changing one, run `tools/generate_ov.py`.
An op whose meaning changed between opsets takes the layer's `version`, by default the newest.
"""

from collections.abc import Mapping
from functools import partial
from typing import TypeVar

from lowerline.lowering import registry
from lowerline.support.errors import ModelError

_T = TypeVar("_T")

rule = partial(registry.rule, domain="ov")
NEWEST = registry.NEWEST


def choice(name: str, value: str, options: Mapping[str, _T]) -> _T:
    """What an enumerated attribute stands for. OpenVINO writes some in capitals."""
    if value.lower() not in options:
        raise ModelError(f'{name} must be one of {", ".join(options)}, not "{value}"')
    return options[value.lower()]


def one_of(name: str, value: str, options: str) -> str:
    return choice(name, value, {option: option for option in options.split()})
