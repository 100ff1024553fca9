"""Each backend gives what the plain interpreter gives for a program before it is normalized."""

from pathlib import Path

import numpy as np
import pytest
from programs import check, parsed
from xdsl.interpreter import Interpreter

from lowerline.dialects import signature
from lowerline.interp import register_implementations

PROGRAMS = Path(__file__).with_name("programs.mlir").read_text().split("// -----")


@pytest.mark.parametrize("number", range(len(PROGRAMS)))
def test_program(number):
    function = signature.entry_point(module := parsed(PROGRAMS[number]))
    rng, feeds = np.random.default_rng(0), {}
    for port in signature.inputs_of(function):
        numbers = rng.integers(-2, 2, [3 if size is None else size for size in port.shape])
        feeds[port.name] = np.array(numbers).astype(port.dtype)
    register_implementations(interpreter := Interpreter(module))
    arguments = {name: x.copy()[()] for name, x in feeds.items()}
    results = interpreter.call_op("main", tuple(arguments.values()))
    check(module, feeds, *results, updated=arguments)
