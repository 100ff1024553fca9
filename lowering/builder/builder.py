"""The object that every rule gets."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import numpy as np
from xdsl.ir import Block

from lowerline.lowering.builder.complex import ComplexNumbers
from lowerline.lowering.builder.core import SMALL
from lowerline.lowering.expr import integers, scalars
from lowerline.lowering.expr.nodes import Dim, Expr
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.tensor import Tensor
from lowerline.lowering.rules import registry
from lowerline.support import dtypes, limits
from lowerline.support.errors import ModelError

_Made = TypeVar("_Made")


class NotConstant(ModelError):
    """A rule needs a value at compile time that only a branch or a loop computes."""


class ValueNeeded(BaseException):
    """Stops the conversion: the model must run up to `tensor` before the rest can be compiled."""

    def __init__(self, key: str, tensor: Tensor, subject: str) -> None:
        self.key, self.tensor, self.subject = key, tensor, subject


@dataclass
class Node:
    """The op whose rule is running."""

    opset: int = registry.NEWEST
    outputs: Sequence[bool] = (True,)
    """For each output that the node lists, whether it is present."""
    key: str = ""
    """Identifies this node in the model, and is the same in every compile."""
    requests: list[Any] = field(default_factory=list)


class Builder(ComplexNumbers):
    """`b.Add(x, y)` composes an ONNX op; `b.map`, `b.compute` and the rest emit structured IR."""

    select = staticmethod(scalars.select)
    maximum = staticmethod(scalars.maximum)
    minimum = staticmethod(scalars.minimum)
    clamp = staticmethod(scalars.clamp)
    literal = staticmethod(scalars.literal)
    product = staticmethod(integers.product)
    linearize = staticmethod(integers.linearize)
    delinearize = staticmethod(integers.delinearize)

    def __init__(self, block: Block, *, buffers: bool = False, fuses: bool = False) -> None:
        super().__init__(block, buffers=buffers, fuses=fuses)
        self.node = Node()
        self.answers: Mapping[str, np.ndarray] = {}
        """The values that earlier probes found for the calls of `value`."""
        self.runs: Tensor | None = None
        """How many there were before this one, if the function counts them."""
        self._answered: dict[object, np.ndarray] = {}

    @staticmethod
    def cast(x: Any, dtype: np.dtype) -> Any:
        """`x.cast(dtype)`, for sizes that may be plain ints too."""
        return scalars.elementwise(lambda v: scalars.convert(v, np.dtype(dtype)), x)

    @property
    def opset(self) -> int:
        return self.node.opset

    def wants(self, output: int) -> bool:
        """Whether the node has this optional output."""
        return output < len(self.node.outputs) and self.node.outputs[output]

    def once(self, key: Hashable, make: Callable[[], _Made]) -> _Made:
        """`make()`, or what it gave another node for this key."""
        for scope in self.scopes:
            if ("once", key) in scope.emitted:
                return scope.emitted["once", key]
        return self.scopes[-1].emitted.setdefault(("once", key), make())

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if not name[0].isupper():
            raise AttributeError(f"the builder has no {name}")
        return partial(self.op, name)

    def op(
        self,
        name: str,
        *inputs: Any,
        domain: str = registry.ONNX,
        opset: int = registry.NEWEST,
        outputs: int = 1,
        **attributes: Any,
    ) -> Any:
        """Compose an op: one result, or a list of `outputs` results.

        Numbers, lists and sizes become constants; floats take the type of the first float tensor.
        """
        if (rule := registry.find(domain, name, opset, built_in_first=True)) is None:
            raise ModelError(f"there is no rule for {name}")
        floats = [x.dtype for x in inputs if isinstance(x, Tensor) and dtypes.is_float(x.dtype)]

        def operand(x: Any) -> Any:
            if isinstance(x, float) or (isinstance(x, list) and x and isinstance(x[0], float)):
                return self.constant(x, floats[0] if floats else None)
            plain = int | list | tuple | np.ndarray | np.generic | Expr
            return self.constant(x) if isinstance(x, plain) else x

        node = Node(opset, [True] * outputs, self.node.key, self.node.requests)
        results = self.call(rule, node, [operand(x) for x in inputs], attributes)
        return results[0] if outputs == 1 else results

    def call(
        self, rule: registry.Rule, node: Node, inputs: Sequence[Any], attributes: Mapping[str, Any]
    ) -> list[Any]:
        """Run a rule, and give one value or None for each of the node's outputs."""
        if rule.built_in:
            _require_tensors(rule, inputs)
        outer, self.node = self.node, node
        try:
            results = rule(self, inputs, attributes)
        finally:
            self.node = outer
        results = list(results) if isinstance(results, tuple | list) else [results]
        # A registered rule may leave out an output that the node names; its users then get None.
        vouched = 0 if rule.built_in or len(results) == 1 else len(results)
        results += [None] * len(node.outputs)
        for position, (wanted, result) in enumerate(zip(node.outputs, results)):
            if wanted and result is None and position >= vouched:
                raise ModelError(f"the op has no output {position}")
            if not rule.built_in and isinstance(result, np.ndarray | np.generic | float | Expr):
                raise ModelError(f"its rule gave a {type(result).__name__}; wrap it in b.constant")
            if isinstance(result, Tensor):
                limits.RANK.check(result.rank, "a result")
        return results[: len(node.outputs)]

    def value(self, x: Any) -> Any:
        """A tensor's contents as a numpy array, or a scalar as a Python number, at compile time.

        If it is no constant, the model is compiled anew for each value that it takes. So ask only
        for what decides a rank or an axis, and take sizes from `Tensor.items`.
        """
        if not isinstance(x, Tensor):
            x = scalars.literal(self.scalar(scalars.literal(x)))
            if guess := self._speculate(x):
                message = "a rank depends on this in a loop, so it must always be {}, not {}"
                self.check(x == guess, message, int(guess), x)
                return guess
            number = self._answer(x, self.constant(x)).item()
            self.check(x == number, "the model was compiled for {}, not {}", number, x)
            return number
        return self._answer(x, self.rounded(x))

    def _speculate(self, x: Expr) -> int | None:
        """A guess at a value inside a loop, where no probe can find it. The caller guards it.

        A small size, like that of a slice from `i` to `i + 1`, usually equals its upper bound.
        """
        if not any(scope.counters for scope in self.scopes[: self.depth(x) + 1]):
            return None
        if x.op is Op.EQ and x.args[0].high == x.args[1].high <= SMALL:
            return True
        return x.high if 0 <= x.low and x.high <= SMALL else None

    def _answer(self, question: object, x: Tensor) -> np.ndarray:
        if x.elements is not None and self.facts:
            x = self.constant(x.elements.tolist(), x.dtype)
        if x.array is not None:
            return x.array
        self.node.requests.append(question)
        if question not in self._answered:
            key = (
                f"{'general' if self.general else 'fast'}.{self.node.key}.{len(self.node.requests)}"
            )
            if x.scope.depth:
                raise NotConstant(
                    "this op needs a value that cannot change inside a loop or branch"
                )
            if key not in self.answers:
                raise ValueNeeded(key, x, self.subject)
            self._answered[question] = self.answers[key]
        return self._answered[question]

    def ints(self, x: Tensor | Sequence[int] | None) -> Any:
        """A list of axes or the like, from an attribute or an input; None stays None."""
        if not isinstance(x, Tensor):
            return x
        values = self.value(x if dtypes.is_integer(x.dtype) else x.cast(dtypes.I64))
        limits.LIST.check(values.size, "a list")
        return [int(n) for n in values.flat]

    def items(self, x: Tensor) -> list[Any]:
        shape = [self.value(size) for size in x.shape]
        if (count := math.prod(shape)) > len(self.node.outputs):  # a Split has a size for each
            limits.LIST.check(count, "a list")
        return super().items(self.view(x, shape))

    def dims(self, x: Tensor | Sequence[Dim] | None) -> Any:
        """Sizes or offsets, from an attribute or an input, as ints or int64 scalars."""
        return x.cast(dtypes.I64).items() if isinstance(x, Tensor) else x


def _require_tensors(rule: registry.Rule, inputs: Sequence[Any]) -> None:
    """Check the inputs that the rule's signature declares as tensors."""
    for position, (x, type) in enumerate(zip(inputs, rule.input_types())):
        if type in (Tensor, Tensor | None) and not isinstance(x, type):
            raise ModelError(
                f"input {position} {'is missing' if x is None else 'must be a tensor'}"
            )
