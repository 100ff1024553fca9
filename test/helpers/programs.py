"""Runs programs in upstream MLIR's syntax."""

import re

import numpy as np
from compiling import plain_interpreter

import lowerline
from lowerline.dialects import signature
from lowerline.dialects.context import new_context
from lowerline.importers import checked, mlir

BACKENDS = ("interp", "interp-loops", "native")


def parsed(text):
    return checked(lambda: mlir.parse(text.encode(), new_context()))


def module_of(text):
    """`%c3` and the like are defined as indices, at the start of each function that uses them."""

    def with_indices(function):
        numbers = sorted(set(re.findall(r"%c(\d+)\b", function[2])))
        indices = " ".join(f"%c{n} = arith.constant {n} : index" for n in numbers)
        return f"{function[1]} {indices}\n{function[2]}"

    return parsed(re.sub(r"(?s)(func\.func[^\n]*\{)\n(.*?)(?=func\.func|\Z)", with_indices, text))


def check(text, feeds, *expected, updated=None, tolerance=1e-5):
    """Op by op, and on every backend. `updated` has what it leaves in the feeds that it writes."""
    module = module_of(text) if isinstance(text, str) else text
    for backend in ("op by op", *BACKENDS):
        given = {name: np.array(x) for name, x in feeds.items()}
        if backend in BACKENDS:
            results = lowerline.InferenceSession(module, backend=backend).run(None, given)
        else:
            function = signature.entry_point(module)
            arguments = tuple(given[port.name] for port in signature.inputs_of(function))
            results = plain_interpreter(module).call_op(function, arguments)
        wanted = [*expected, *(feeds | (updated or {})).values()]
        for k, (x, y) in enumerate(zip([*results, *given.values()], wanted, strict=True)):
            assert x.shape == np.shape(y), (backend, k)
            if x.dtype.kind in "fc":
                np.testing.assert_allclose(x, y, tolerance, tolerance, err_msg=f"{backend} {k}")
            else:
                np.testing.assert_array_equal(x, y, err_msg=f"{backend} {k}")
