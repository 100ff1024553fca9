"""How the rules of the tfl dialect are declared, by the way they treat quantized tensors."""

from collections.abc import Callable, Mapping, Sequence
from itertools import zip_longest
from typing import Any

from lowerline.lowering.builder import Builder, Tensor
from lowerline.lowering.rules.common.composing import tf
from lowerline.lowering.rules.registry import Rule, rule
from lowerline.lowering.rules.tfl.quantization import Encoding, Output, Quantized, codes, real
from lowerline.support.errors import ModelError
from lowerline.support.types import dtype_of

Function = Callable[..., Any]
Decorator = Callable[[Function], Function]
_Entries = Sequence[Mapping[str, Any]]


def _checked(function: Function) -> Function:
    """Inputs and attributes that its signature does not take are the model's error."""
    inner = Rule(function, since=1, built_in=True)
    return lambda b, *inputs, **attributes: inner(b, inputs, attributes)


def builtin(*names: str, specializes: str = "") -> Decorator:
    """A rule that gets each quantized input as a `Quantized`, and an `Output` as `out`."""

    def register(function: Function) -> Function:
        checked = _checked(function)

        @rule(*names, domain="tfl", specializes=specializes)
        def _(
            b: Builder,
            *inputs: Tensor | None,
            input_quantization: _Entries = (),
            output_quantization: _Entries = (),
            fused_activation_function: str = "NONE",
            **attributes: Any,
        ) -> Any:
            operands = [
                Quantized(x, Encoding.of(entry, x.dtype)) if entry and x is not None else x
                for x, entry in zip_longest(inputs, input_quantization[: len(inputs)])
            ]
            encoding = next((Encoding.of(x) for x in output_quantization[:1] if x), None)
            out = Output(b, fused_activation_function, encoding)
            return checked(b, *operands, out=out, **attributes)

        return function

    return register


def on_codes(*names: str, specializes: str = "") -> Decorator:
    """A rule that moves or orders elements, and so need not know what they stand for."""

    def register(function: Function) -> Function:
        checked = _checked(function)

        @builtin(*names, specializes=specializes)
        def _(b: Builder, *inputs: Any, out: Output, **attributes: Any) -> Any:
            return checked(b, *map(codes, inputs), **attributes)

        return function

    return register


def on_reals(
    *names: str, integer: Function | None = None, clips: bool = False, specializes: str = ""
) -> Decorator:
    """A rule for plain numbers. Quantized inputs are decoded for it, and its result is encoded.

    Where LiteRT computes in fixed point, `integer` takes over from quantized inputs to a quantized
    output. It is called as a `builtin` rule is. With `clips`, the result is `Output.clipped`.
    """

    def register(function: Function) -> Function:
        checked = _checked(function)

        @builtin(*names, specializes=specializes)
        def _(b: Builder, *inputs: Any, out: Output, **attributes: Any) -> Tensor:
            if integer and out.given and isinstance(inputs[0], Quantized):
                return integer(b, *inputs, out=out, **attributes)
            y = checked(b, *(real(b, x) for x in inputs), **attributes)
            return out.clipped(y) if clips else out.from_real(y)

        return function

    return register


def like_tf(name: str, **renamed: str) -> Function:
    """The rule of an op that is TensorFlow's, with some attributes `renamed` from ours to theirs.

    Its last output takes the type `out_type`, if the op has one.
    """

    def function(b: Builder, *inputs: Tensor, out_type: Any = None, **attributes: Any) -> Any:
        count = len(b.node.outputs)
        attributes = {renamed.get(key, key): value for key, value in attributes.items()}
        results = tf(b, name, *inputs, outputs=count, **attributes)
        *others, last = [results] if count == 1 else results
        last = last if out_type is None else last.cast(dtype_of(out_type))
        return [*others, last] if others else last

    return function


def quantized(x: Any) -> Quantized:
    """A further operand of an op whose first one is quantized."""
    if not isinstance(x, Quantized):
        raise ModelError("some of the inputs are quantized, and some are not")
    return x
