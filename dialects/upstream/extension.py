"""What the files of this package build their dialects with."""

from collections.abc import Iterable
from typing import Any, ClassVar

from xdsl.ir import Attribute, Dialect, Operation
from xdsl.irdl import irdl_op_definition


def extended(
    base: Dialect, operations: Iterable[type[Operation]], attributes: Iterable[type[Attribute]] = ()
) -> Dialect:
    """One of xDSL's dialects with more ops. Ours take the place of those that have their names."""
    by_name = {op.name: op for op in (*base.operations, *operations)}
    return Dialect(
        base.name, [*by_name.values()], [*base.attributes, *attributes], base._interfaces
    )


def define(name: str, base: type[Operation], **members: Any) -> Any:
    """The op of this name in a family whose definition is `base`."""
    words = name.replace(".", "_").split("_")[1:]
    constants = {key: ClassVar for key in members if key.isupper()}
    members |= {"name": name, "__module__": base.__module__, "__annotations__": constants}
    op_class: Any = type(base)("".join(map(str.title, words)) + "Op", (base,), members)
    return irdl_op_definition(op_class)
