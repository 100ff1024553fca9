"""Makes attributes that are known to be valid. xDSL's constructors take several times as long."""

from typing import TypeVar

from xdsl.ir import Attribute

_Attribute = TypeVar("_Attribute", bound=Attribute)


def unverified(kind: type[_Attribute], **fields: object) -> _Attribute:
    made = object.__new__(kind)
    for name, value in fields.items():
        object.__setattr__(made, name, value)
    return made
