"""Runs the rule of one source op apart from its graph, on the types and constants of its operands.

That is how an op verifies its types, tells whether it is deterministic, and folds.
"""

from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, TensorType
from xdsl.ir import Attribute, Block, BlockArgument, SSAValue
from xdsl.utils.exceptions import VerifyException

from lowerline.dialects import constants, ll, signature
from lowerline.dialects.source import SourceOp
from lowerline.lowering.builder import Builder, Expr, Tensor, flattening
from lowerline.lowering.builder.builder import Node, NotConstant, ValueNeeded
from lowerline.lowering.expr.nodes import Var, forget
from lowerline.lowering.expr.tensor import Load
from lowerline.lowering.passes.convert import Converter
from lowerline.lowering.passes.fusibility import is_view
from lowerline.lowering.rules import registry
from lowerline.support.errors import Error
from lowerline.support.forks import compile_lock
from lowerline.support.locations import named

_LARGEST_ARGUMENT = 1024  # a larger constant is a weight, whose elements decide no type


class Inconclusive(Exception):
    """What the op gives depends on more than its operands show."""


class _TrialBuilder(Builder):
    general = True
    has_drawn = False
    """Whether a rule has asked for random numbers."""

    def call(
        self, rule: registry.Rule, node: Node, inputs: Sequence[Any], attributes: Mapping[str, Any]
    ) -> list[Any]:
        self.has_drawn |= rule.is_random
        return super().call(rule, node, inputs, attributes)

    def _written(self, axes: Sequence[Var], body: Expr, is_folded: bool = False) -> Tensor:
        """Loads look through a view, so an op that undoes it gives the tensor that it shows."""
        made = super()._written(axes, body, is_folded)
        made.formula = (axes, body) if isinstance(body, Load) and is_view(body) else None
        return made

    def _check_product(self, factors: Sequence[Expr], scale: int, least_factor: int) -> None:
        """This code never runs, so its sizes cannot overflow."""


def rule_of(op: SourceOp) -> registry.Rule | None:
    return registry.find(op.domain, op.op_type, _opsets(op).get(op.domain, registry.NEWEST))


def _opsets(op: SourceOp) -> dict[str, int]:
    module = op.get_toplevel_object()
    return signature.opsets_of(module) if isinstance(module, ModuleOp) else {}


class Trial(Converter):
    def __init__(self, opsets: dict[str, int], reads_weights: bool) -> None:
        super().__init__(func.FuncOp("trial", ((), ())), opsets, general=True)
        self.b = self.builder = _TrialBuilder(Block())
        self.reads_weights = reads_weights

    def results(self, op: SourceOp) -> Sequence[Any]:
        """What the rule gives. The ops that were tried before give their results to this one."""
        if op.regions or rule_of(op) is None:
            raise Inconclusive
        for operand in op.operands:
            if operand not in self.values:
                self.values[operand] = self._stand_in(operand)
        self.positions[op] = len(self.positions)
        try:
            results = self.op(op, [self.values[x] for x in op.operands])
        except (ValueNeeded, NotConstant):
            raise Inconclusive from None
        self.values.update(zip(op.results, results))
        return results

    def _stand_in(self, value: SSAValue) -> Any:
        """The types of a subgraph's arguments are only what a file claims."""
        if value.type == ll.NONE:
            return None
        is_claimed = isinstance(value, BlockArgument) and isinstance(
            value.block.parent_op(), SourceOp
        )
        if is_claimed or not isinstance(value.type, TensorType):
            raise Inconclusive
        array = constants.value_of(value)
        if array is not None and (self.reads_weights or array.size <= _LARGEST_ARGUMENT):
            return self.b.constant(array)
        port = signature.port_of("", value.type)
        return flattening.assemble(self.b, port, iter(self.input(port)))

    def has_built(self, op_class: type) -> bool:
        return any(isinstance(op, op_class) for op in self.b.scopes[0].block.walk())


@contextmanager
def trying(op: SourceOp, reads_weights: bool = False) -> Generator[Trial]:
    with compile_lock():
        try:
            yield Trial(_opsets(op), reads_weights)
        finally:
            forget()


def _require_declared(result: SSAValue, computed: Attribute) -> None:
    """Either type may leave open what the other tells."""
    ours, theirs = (signature.port_of("", type) for type in (computed, result.type))
    fits = theirs.dtype is None or (ours.dtype, ours.containers) == (
        theirs.dtype,
        theirs.containers,
    )
    if fits and ours.shape is not None and theirs.shape is not None and not ours.containers:
        sizes = zip(ours.shape, theirs.shape)
        fits = len(ours.shape) == len(theirs.shape) and all(
            a == b or None in (a, b) for a, b in sizes
        )
    if not fits:
        raise VerifyException(f"it gives a {computed}, not a {result.type}")


def verify_types(op: SourceOp) -> None:
    """In a subgraph, an op that cannot be built is an error only if it is reached."""
    if not isinstance(op.get_toplevel_object(), ModuleOp):  # which has the opsets
        return
    with trying(op) as trial:
        try:
            results = trial.results(op)
        except Inconclusive:
            return
        except Error as error:
            if not isinstance(op.parent_op(), func.FuncOp):
                return
            message = str(error).removeprefix(f"{named(op)}: ")
            raise VerifyException(message) from error
        for result, x in zip(op.results, results):
            if x is not None and result.type != ll.NONE:
                _require_declared(result, trial.type_of(x))


def is_deterministic(op: SourceOp) -> bool:
    """Whether equal operands are sure to give equal results. A user's rule has to show it."""
    if (rule := rule_of(op)) is None or rule.built_in:
        return rule is not None and not rule.is_random
    with trying(op) as trial:
        try:
            trial.results(op)
        except (Inconclusive, Error):
            return False
        return not trial.builder.has_drawn and not trial.has_built(ll.HostOp)
