"""Lets `cse` merge ops that differ only in the names of their tensors."""

from xdsl.ir import Attribute, Operation
from xdsl.transforms.common_subexpression_elimination import OperationInfo

_NAMES = ("ll.names", "ll.aliases")


def _attributes(op: Operation) -> frozenset[tuple[str, Attribute]]:
    return frozenset(item for item in op.attributes.items() if item[0] not in _NAMES)


def _key(info: OperationInfo) -> tuple[object, ...]:
    op = info.op
    values = tuple(op.operands), op.result_types, len(op.regions)
    return info.name, _attributes(op), frozenset(op.properties.items()), *values


def _equal(self: OperationInfo, other: object) -> bool:
    if not isinstance(other, OperationInfo) or _key(self) != _key(other):
        return False
    return all(a.is_structurally_equivalent(b) for a, b in zip(self.op.regions, other.op.regions))


OperationInfo.__eq__ = _equal  # pyright: ignore[reportAttributeAccessIssue]
OperationInfo.__hash__ = lambda self: hash(_key(self))  # pyright: ignore[reportAttributeAccessIssue]
