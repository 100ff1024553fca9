"""Host calls and regular expressions, for the string ops of all formats."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from lowerline.interp.host import host_function
from lowerline.lowering.builder import Builder, Dim, Tensor
from lowerline.support.dtypes import BOOL, NAMES, STRING
from lowerline.support.errors import Error, ModelError
from lowerline.support.strings import String, as_bytes, encoded, from_bytes, quoted


def of_strings(x: Tensor) -> Tensor:
    if x.dtype != STRING:
        raise ModelError(f"the input must hold strings, not {NAMES[x.dtype]}")
    return x


def on_host(
    b: Builder,
    function: Callable[..., Any],
    inputs: Sequence[Tensor],
    outputs: Sequence[tuple[np.dtype, Sequence[Dim | None]]],
    **keywords: Any,
) -> list[Tensor]:
    """`Builder.host`, for a function without effects: on constants, it is called at once.

    Keywords may be tensors of strings. Unless all are constants, they follow `inputs` instead.
    """
    texts = {key: x for key, x in keywords.items() if isinstance(x, Tensor)}
    if all(x.array is not None for x in texts.values()):
        keywords |= {key: x.array for key, x in texts.items()}
    else:
        inputs = [*inputs, *map(keywords.pop, texts)]
    if all(x.array is not None for x in inputs):
        with suppress(Error):  # the run reports it, if it gets here
            results = function(*(x.array for x in inputs), **keywords)
            results = results if isinstance(results, tuple) else (results,)
            return [b.constant(np.asarray(x, dtype)) for x, (dtype, _) in zip(results, outputs)]
    return b.host(function, inputs, outputs, **keywords)


def each_string(
    b: Builder, function: Callable[..., Any], x: Tensor, dtype: np.dtype = STRING, **keywords: Any
) -> Tensor:
    """For a host function that gives one element for each string."""
    return b.view(on_host(b, function, [of_strings(x)], [(dtype, x.shape)], **keywords)[0], x.shape)


@lru_cache(maxsize=256)
def regex(pattern: String, longest: bool = False) -> Any:
    """On RE2, whose syntax ONNX and TensorFlow specify, and which never backtracks."""
    import re2

    options = re2.Options()
    options.longest_match, options.log_errors = longest, False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        raise ModelError(f"cannot use the pattern {quoted(pattern)}: {cause[:80]}") from error


@host_function
def match_strings(x: np.ndarray, pattern: String | np.ndarray) -> np.ndarray:
    text: Any = pattern.item() if isinstance(pattern, np.ndarray) else pattern
    matches = map(regex(as_bytes(text)).fullmatch, encoded(x))
    return np.fromiter(map(bool, matches), BOOL, x.size).reshape(x.shape)


def full_matches(b: Builder, x: Tensor, pattern: String | Tensor) -> Tensor:
    if not isinstance(pattern, Tensor):
        regex(pattern)
    return each_string(b, match_strings, x, BOOL, pattern=pattern)


@host_function
def concatenate_strings(*parts: np.ndarray, separator: String = "") -> np.ndarray:
    parts = np.broadcast_arrays(*parts)
    return from_bytes(map(as_bytes(separator).join, zip(*map(encoded, parts))), parts[0].shape)


def concatenated(b: Builder, parts: Sequence[Tensor], separator: String = "") -> Tensor:
    """Element by element, with broadcasting."""
    shape = b.broadcast_shapes(*(of_strings(x).shape for x in parts))
    (joined,) = on_host(b, concatenate_strings, parts, [(STRING, shape)], separator=separator)
    return b.view(joined, shape)
