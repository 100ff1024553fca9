"""The ops of the `ll` dialect that bounds checks and timers are written with.

None of them touches a buffer or vouches for anything, so untrusted IR may use them too.
"""

from xdsl.dialects.builtin import IndexType, VectorType, i1
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, result_def, traits_def
from xdsl.traits import Pure

ZEROED = "ll.zeroed"
"""On a `memref.alloc` or a `memref.alloca`: the memory starts as zeros."""


@irdl_op_definition
class MulSatOp(IRDLOperation):
    """A signed product that saturates."""

    name = "ll.mul_sat"
    lhs = operand_def(IndexType)
    rhs = operand_def(IndexType)
    result = result_def(IndexType)
    traits = traits_def(Pure())
    assembly_format = "$lhs `,` $rhs attr-dict"


@irdl_op_definition
class ActiveLanesOp(IRDLOperation):
    """The first lane of a mask that is set, and the one after the last; `end` is 0 if none is."""

    name = "ll.active_lanes"
    mask = operand_def(VectorType.constr(i1))
    begin = result_def(IndexType)
    end = result_def(IndexType)
    traits = traits_def(Pure())
    assembly_format = "$mask attr-dict `:` type($mask)"


@irdl_op_definition
class PollOp(IRDLOperation):
    """Now and then, lets Python handle its signals, so that a Ctrl-C ends the run."""

    name = "ll.poll"
    assembly_format = "attr-dict"


@irdl_op_definition
class ClockOp(IRDLOperation):
    """The monotonic clock, in nanoseconds."""

    name = "ll.clock"
    result = result_def(IndexType)
    assembly_format = "attr-dict"


OPS = (MulSatOp, ActiveLanesOp, PollOp, ClockOp)
