"""Python functions behind `ll.host`, for values that are not numbers."""

import operator
import random
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, TypeVar

import numpy as np

from lowerline.support.elements import named
from lowerline.support.errors import Error, RunError
from lowerline.support.forks import compile_lock
from lowerline.support.objects import Objects

_Function = TypeVar("_Function", bound=Callable[..., Any])
FUNCTIONS: dict[str, Callable[..., Any]] = {}
_seeds: random.Random = random.SystemRandom()


def host_function(function: _Function) -> _Function:
    """Let `Builder.host` call a function from numpy arrays to one array or a tuple of them."""
    FUNCTIONS[function.__name__] = function
    return function


@host_function
def strings(*, value: np.ndarray) -> np.ndarray:
    """A constant of strings. It needs a host call, since handles exist only during a run."""
    return value


@host_function
def entropy() -> np.ndarray:
    """The seed of a random op that has none. It is here so that a cache hit imports no rules."""
    return np.array(_seeds.getrandbits(64), np.uint64)


def set_seed(seed: int) -> None:
    """From here on, random ops without a seed draw the same numbers in every process."""
    global _seeds
    _seeds = random.Random(operator.index(seed))


def call_host(
    call: dict[str, Any], objects: Objects, arguments: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """Run what `ll.HostOp.call` describes, on arrays in their storage types."""
    if call["function"] not in FUNCTIONS:
        with compile_lock():  # the rules define the other functions
            import_module("lowerline.lowering.rules.registry").load_rules()
    if call["function"] not in FUNCTIONS:
        raise RunError(f"{call['node']}: there is no host function {call['function']}")
    try:
        arrays = [objects.from_storage(x, named(t)) for x, t in zip(arguments, call["takes"])]
        results = FUNCTIONS[call["function"]](*arrays, **call["keywords"])
        results = results if isinstance(results, tuple) else (results,)
        arrays = [np.asarray(x, named(t)) for x, t in zip(results, call["gives"], strict=True)]
    except Exception as error:
        cause = error if isinstance(error, Error) else repr(error)
        raise RunError(f"{call['node']}: {cause}") from error
    for array, shape in zip(arrays, call["shapes"]):
        if len(shape) != array.ndim or any(n not in (None, m) for n, m in zip(shape, array.shape)):
            raise RunError(f"{call['node']}: {call['function']} gave {array.shape}, not {shape}")
    return [objects.to_storage(array) for array in arrays]
