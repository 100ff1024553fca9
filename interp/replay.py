"""Code that is traced once for each layout of its inputs, and replayed from then on."""

from collections.abc import Callable, Container, Iterable, Sequence
from operator import attrgetter
from typing import Any

import numpy as np
from xdsl.dialects import scf, tensor
from xdsl.dialects.builtin import IndexType, IntegerType, ShapedType
from xdsl.ir import Block, Operation, SSAValue

from lowerline.interp.analysis import is_constant, parents
from lowerline.interp.machine import Machine
from lowerline.interp.tape import Tape, concrete, getter

MAX_TAPES = 8  # each combination of shapes and strides needs its own
_MAX_TAPE_BYTES = 1 << 20  # a tape that would keep more than this alive is not worth having
_MAX_SIZE_OPS = 200  # `is_size` gives up after visiting this many values
LAYOUT = attrgetter("shape", "strides")
_Replay = tuple[Callable[[Sequence[Any]], Sequence[Any]], bool]
"""A tape, and whether the arrays that it gives are new, rather than views or constants."""


class Replayable:
    """A tape's key is the layouts of `inputs` and the values of `sizes`. Threads share it."""

    def __init__(self, used: Iterable[SSAValue]) -> None:
        self.used = [*dict.fromkeys(used)]
        variables = {x: is_size(x) for x in self.used if not is_constant(x)}
        self.traced = [x for x, is_known in variables.items() if not is_known]
        self.inputs = getter([id(x) for x in self.traced])
        self.sizes = getter([id(x) for x, is_known in variables.items() if is_known])
        self.tapes: dict[Any, _Replay] = {}

    def evaluate(self, m: Machine) -> Sequence[Any]:
        """It may touch elements only through `tape.call`."""
        raise NotImplementedError

    def trace(self, m: Machine, key: Any, owned: Container[int] = ()) -> tuple[Sequence[Any], bool]:
        """The results, and whether they are new. The tape may write over the `owned` inputs."""
        tape, inputs = Tape(), zip(self.traced, self.inputs(m.values))
        with m.rebound(self.traced, [tape.input(x, id(value) in owned) for value, x in inputs]):
            traced = self.evaluate(m)
        replay, results = tape.finish(traced), [concrete(x) for x in traced]
        given = {id(_base_array(x)) for x in m.get_values(self.used)}
        held = {id(x): x.nbytes for x in map(_base_array, tape.constants()) if id(x) not in given}
        old, arrays = given | held.keys(), (x for x in results if isinstance(x, np.ndarray))
        is_fresh = all(x.flags.writeable and id(_base_array(x)) not in old for x in arrays)
        if sum(held.values()) <= _MAX_TAPE_BYTES:
            if len(self.tapes) >= MAX_TAPES:
                self.tapes = {}
            self.tapes[key] = replay, is_fresh
        return results, is_fresh


def _base_array(array: Any) -> Any:
    """The outermost array that this one is a view of."""
    owner = array
    while (array := getattr(array, "base", None)) is not None:
        owner = array if isinstance(array, np.ndarray) else owner
    return owner


def is_size(value: SSAValue) -> bool:
    """Whether it is a loop-invariant integer, so that a tape may be specialized on its value."""
    if not isinstance(value.type, IndexType | IntegerType):
        return False
    pending, seen = [value], {value}
    while pending:
        owner = pending.pop().owner
        if _is_in_loop(owner):
            if isinstance(owner, Block | tensor.ExtractOp | scf.IfOp) or len(seen) > _MAX_SIZE_OPS:
                return False
            new = {x for x in owner.operands if not isinstance(x.type, ShapedType)} - seen
            seen |= new
            pending += new
    return True


def _is_in_loop(node: Block | Operation) -> bool:
    return any(isinstance(op, scf.ForOp | scf.WhileOp) for op in parents(node))
