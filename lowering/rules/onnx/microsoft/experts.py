"""Mixtures of experts. Only the weights of the chosen experts are read."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.rules.common.arguments import bounded, one_of, ranked, shaped
from lowerline.lowering.rules.onnx.matmul import by_group, plus_bias_of, times_weights
from lowerline.lowering.rules.onnx.microsoft.blockwise import (
    INT8_LEVEL,
    in_int8,
    less_zero,
    packed_code,
    times_blocks,
)
from lowerline.lowering.rules.onnx.microsoft.fused import MICROSOFT
from lowerline.lowering.rules.registry import rule
from lowerline.support.dtypes import F32, NAMES, named
from lowerline.support.errors import ModelError

_JITTER = 0.01  # of the sparse mixer
_FP4_BLOCKS = {"fp4": 32, "nvfp4": 16}
_ACTIVATIONS: dict[str, Callable[[Builder, Tensor], Tensor]] = {
    "identity": lambda b, x: x,
    "relu": lambda b, x: b.Relu(x),
    "relu2": lambda b, x: b.Relu(x) * b.Relu(x),
    "gelu": lambda b, x: b.Gelu(x, approximate="tanh"),
    "geglu": lambda b, x: b.Gelu(x, approximate="tanh"),
    "silu": lambda b, x: b.Swish(x),
}


@dataclass(frozen=True)
class _Projection:
    """One matrix for each expert."""

    weight: Callable[[Expr, Expr, Expr], Expr]
    """By the expert, the row and the column."""
    width: Dim
    bias: Tensor | None
    rounded_block: int = 0
    """If not 0, the data is rounded to int8 in blocks of this size."""

    def apply(self, b: Builder, expert: Expr, x: Tensor) -> Tensor:
        weight, size = partial(self.weight, expert), self.rounded_block
        if size:
            y = times_blocks(b, in_int8(b, x, size), self.width, weight)
        else:
            y = times_weights(b, x, self.width, weight)
        return plus_bias_of(b, y, self.bias, expert)


_Reader = Callable[[Dim, Dim, Dim], _Projection]
"""Checks a projection's inputs against the number of experts, of rows and of columns."""


def _routes(
    b: Builder, logits: Tensor, given: Tensor | None, k: int, normalizes: int, is_sparse: int
) -> tuple[Tensor, Tensor]:
    """Each token's experts, the last of equal ones first, and their shares."""
    experts = logits.shape[1]
    b.check(k <= experts, "cannot choose {} of {} experts", bounded("k", k), experts)
    chosen = experts - 1 - b.argsort(b.slice(logits, 1, experts - 1, experts, -1), True, k)

    def picked(x: Tensor) -> Tensor:
        return b.compute(chosen.shape, lambda t, s: x[t, chosen[t, s]])

    if is_sparse:  # each choice competes only with the remaining experts that come close to it
        b.check(k == 2, "the sparse mixer chooses 2 experts, not {}", k)
        best = picked(logits)

        def rival(t: Expr, s: Expr, e: Expr) -> Expr:
            gap = best[t, s] - logits[t, e]
            is_far = gap > 2 * _JITTER * b.maximum(abs(logits[t, e]), best[t, s])
            return b.select(is_far | ((s == 1) & (e == chosen[t, 0])), 0, (-gap).exp())

        return chosen, 1 / b.sum(b.compute([*chosen.shape, experts], rival), 2)
    if given is None:
        return chosen, b.Softmax(picked(logits)) if normalizes else picked(b.Softmax(logits))
    shaped(b, given, logits.shape, "router_weights")
    shares = picked(given.cast(F32))
    total = b.sum(shares, 1, keepdims=True)
    return chosen, b.select(total == 0, 0, shares / total) if normalizes else shares


def _mixture(
    b: Builder,
    x: Tensor,
    logits: Tensor,
    given_shares: Tensor | None,
    readers: Sequence[_Reader | None],
    inner: Dim,
    *,
    k: int = 1,
    normalize_routing_weights: int = 0,
    use_sparse_mixer: int = 0,
    activation_type: str = "relu",
    activation_alpha: float = 1.0,
    activation_beta: float = 0.0,
    swiglu_fusion: int = 0,
    swiglu_limit: float = math.inf,
    swiglu_limit_after_activation: int = 0,
) -> Tensor:
    """The readers are of the way up, the way down, and any second factor of the activation."""
    one_of("activation_type", activation_type, "swiglu", *_ACTIVATIONS)
    one_of("swiglu_fusion", swiglu_fusion, 0, 1, 2)
    is_fused = activation_type.endswith("glu") and readers[2] is None
    b.check(swiglu_fusion > 0 or not is_fused, "a gate needs swiglu_fusion, or a third projection")
    *outer, hidden = ranked(x, 2)
    experts = shaped(b, logits, [b.product(outer), None], "router_probs")[1]
    sizes = (hidden, inner * (1 + is_fused)), (inner, hidden), (hidden, inner)
    up, down, third = (read and read(experts, *each) for read, each in zip(readers, sizes))
    assert up and down
    for each in filter(None, (up, down, third)):
        shaped(b, each.bias, [experts, each.width], "a bias")

    def layer(expert: Expr, rows: Tensor) -> Tensor:
        gate, linear = up.apply(b, expert, rows), third and third.apply(b, expert, rows)
        if is_fused:
            start, step = (1, 2) if swiglu_fusion == 1 else (inner, 1)
            gate, linear = (b.slice(gate, 1, first, inner, step) for first in (0, start))
        if activation_type != "swiglu":
            gate = _ACTIVATIONS[activation_type](b, gate)
            return down.apply(b, expert, gate if linear is None else gate * linear)
        if swiglu_limit_after_activation:
            gate = b.minimum(b.Swish(gate, alpha=activation_alpha), swiglu_limit)
        else:
            gate = b.Swish(b.minimum(gate, swiglu_limit), alpha=activation_alpha)
        linear = b.Clip(linear, -swiglu_limit, swiglu_limit) + activation_beta
        return down.apply(b, expert, gate * linear)

    routing = k, normalize_routing_weights, use_sparse_mixer
    chosen, shares = _routes(b, logits.cast(F32), given_shares, *routing)
    rows = b.view(x.cast(F32), [logits.shape[0], hidden])
    results = by_group(b, rows, chosen, experts, hidden, layer)
    return b.view(b.sum(results * b.view(shares, [*shares.shape, 1]), 1), x.shape).cast(x.dtype)


def _matrices(b: Builder, w: Tensor, *shape: Dim) -> Tensor:
    """Old models list the sizes in another order, which says nothing of the layout."""
    shaped(b, w, [shape[0], None, None], "the weights")
    return b.reshape(w, shape)


def _inner_size(b: Builder, x: Tensor, down: Tensor, bits: int = 8) -> Dim:
    hidden = ranked(x, 2)[-1]
    b.check(hidden > 0, "an input of {} has no features", x.shape)
    return b.size(b.product(shaped(b, down, [None] * 3, "the weights")[1:]) * 8 // bits // hidden)


@rule("MoE", domain=MICROSOFT)
def moe(
    b: Builder,
    x: Tensor,
    logits: Tensor,
    up: Tensor,
    up_bias: Tensor | None,
    down: Tensor,
    down_bias: Tensor | None = None,
    third: Tensor | None = None,
    third_bias: Tensor | None = None,
    **attributes: Any,
) -> Tensor:
    def read(w: Tensor, bias: Tensor | None, experts: Dim, rows: Dim, columns: Dim) -> _Projection:
        w = _matrices(b, w, experts, columns, rows)
        return _Projection(lambda e, k, n: w[e, n, k], columns, bias)

    pairs = (up, up_bias), (down, down_bias), (third, third_bias)
    readers = [None if w is None else partial(read, w, bias) for w, bias in pairs]
    return _mixture(b, x, logits, None, readers, _inner_size(b, x, down), **attributes)


@dataclass(frozen=True, eq=False)
class _CodedExperts:
    """The inputs and attributes of one of QMoE's projections."""

    b: Builder
    codes: Tensor
    scales: Tensor | None
    bias: Tensor | None
    zeros: Tensor | None
    expert_scales: Tensor | None
    bits: int
    block: int
    layout: int
    accuracy_level: int

    def _scales(self, *shape: Dim) -> Tensor:
        if self.scales is None:
            raise ModelError("the weights need scales")
        shaped(self.b, self.scales, shape, "the scales")
        return self.scales

    def _expert_scales(self, experts: Dim) -> Tensor:
        if self.expert_scales is None:
            raise ModelError("the weights need a global scale for each expert")
        shaped(self.b, self.expert_scales, [experts], "the global scales")
        return self.expert_scales.cast(F32)

    def integers(self, experts: Dim, rows: Dim, columns: Dim) -> _Projection:
        """Without blocks, each column has a scale. ONNX Runtime rounds the data of 8-bit blocks."""
        b, bits, zeros = self.b, one_of("the weights' bits", self.bits, 2, 3, 4, 8), self.zeros
        b.check(self.layout != 1, "the weights are laid out for a GPU")
        one_of("the type of the weights", NAMES[self.codes.dtype], "uint8")
        codes = _matrices(b, self.codes, experts, columns, (rows * bits + 7) // 8)
        size = self.block if self.scales is not None and self.scales.rank == 3 else None
        if size is not None:
            b.check(rows % bounded("block_size", size) == 0, "{} rows are no whole blocks", rows)
        scales = self._scales(experts, columns, *([rows // size] if size else []))
        if zeros is not None:
            one_of("the type of the zero points", NAMES[zeros.dtype], "uint8")
            *outer, last = scales.shape
            shaped(b, zeros, [*outer, (last * bits + 7) // 8], "the zero points")

        def weight(e: Expr, k: Expr, n: Expr) -> Expr:
            block = [e, n, k // size] if size else [e, n]
            steps = less_zero(b, packed_code(b, codes, bits, e, n, k), zeros, bits, *block)
            return steps.cast(F32) * scales[block].cast(F32)

        is_rounded = bits == 8 or self.accuracy_level == INT8_LEVEL
        return _Projection(weight, columns, self.bias, size if size and is_rounded else 0)

    def float4(self, experts: Dim, rows: Dim, columns: Dim) -> _Projection:
        """Two to a byte: neighbours in a row, or with layout 1 in a column."""
        b, size, overall = self.b, self.block, self._expert_scales(experts)
        one_of("the type of the weights", NAMES[self.codes.dtype], "uint8")
        b.check((rows % size == 0) & (columns % 2 == 0), "the weights are no whole blocks")
        scales = self._scales(experts, columns, rows // size)
        shape = (columns, rows // 2) if self.layout == 1 else (rows, columns // 2)
        codes = _matrices(b, self.codes, experts, *shape)

        def weight(e: Expr, k: Expr, n: Expr) -> Expr:
            code = packed_code(b, codes, 4, e, *((n, k) if self.layout == 1 else (k, n)))
            value = code.bitcast(named("float4e2m1")).cast(F32)
            return value * (scales[e, n, k // size].cast(F32) * overall[e])

        return _Projection(weight, columns, self.bias)

    def float8(self, experts: Dim, rows: Dim, columns: Dim) -> _Projection:
        """With a scale for each square block, or else for each expert."""
        one_of("the type of the weights", NAMES[self.codes.dtype], "float8e4m3fn")
        codes, size = _matrices(self.b, self.codes, experts, columns, rows), self.block
        if size > 0:
            scales = self._scales(experts, *((n + size - 1) // size for n in (columns, rows)))
        else:
            scales = self._expert_scales(experts)

        def weight(e: Expr, k: Expr, n: Expr) -> Expr:
            scale = scales[e, n // size, k // size] if size > 0 else scales[e]
            return codes[e, n, k].cast(F32) * scale.cast(F32)

        return _Projection(weight, columns, self.bias)


@rule("QMoE", domain=MICROSOFT)
def quantized_moe(
    b: Builder,
    x: Tensor,
    logits: Tensor,
    up: Tensor,
    up_scales: Tensor | None,
    up_bias: Tensor | None,
    down: Tensor,
    down_scales: Tensor | None = None,
    down_bias: Tensor | None = None,
    third: Tensor | None = None,
    third_scales: Tensor | None = None,
    third_bias: Tensor | None = None,
    up_zeros: Tensor | None = None,
    down_zeros: Tensor | None = None,
    third_zeros: Tensor | None = None,
    shares: Tensor | None = None,
    up_expert_scales: Tensor | None = None,
    down_expert_scales: Tensor | None = None,
    *,
    quant_type: str = "int",
    expert_weight_bits: int = 4,
    block_size: int = 0,
    weights_prepacked: int = -1,
    accuracy_level: int = 0,
    **attributes: Any,
) -> Tensor:
    """For integers of 2, 4 and 8 bits, ONNX Runtime always normalizes the logits' shares."""
    one_of("quant_type", quant_type, "int", "fp8", *_FP4_BLOCKS)
    read = {"int": _CodedExperts.integers, "fp8": _CodedExperts.float8}.get(
        quant_type, _CodedExperts.float4
    )
    bits = [attributes.pop(f"fc{n}_expert_weight_bits", expert_weight_bits) for n in (1, 2, 3)]
    block = _FP4_BLOCKS.get(quant_type) or bounded("block_size", block_size, None)
    inputs = (
        (up, up_scales, up_bias, up_zeros, up_expert_scales),
        (down, down_scales, down_bias, down_zeros, down_expert_scales),
        (third, third_scales, third_bias, third_zeros, None),
    )
    form = block, weights_prepacked, accuracy_level
    readers = [
        None
        if w is None
        else partial(read, _CodedExperts(b, w, scales, bias, zeros, each, n, *form))
        for (w, scales, bias, zeros, each), n in zip(inputs, bits)
    ]
    stored = {"int": bounded("the weights' bits", bits[1]), "fp8": 8}.get(quant_type, 4)
    if quant_type == "int" and 3 not in bits and shares is None:
        attributes["normalize_routing_weights"] = 1
    return _mixture(b, x, logits, shares, readers, _inner_size(b, x, down, stored), **attributes)
