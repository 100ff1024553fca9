"""Compiles and runs models in other ways than a session does."""

from io import StringIO
from unittest.mock import patch

from xdsl.interpreter import Interpreter
from xdsl.printer import Printer

import lowerline
from lowerline.compiler import Compiler, for_variant
from lowerline.dialects.context import new_context
from lowerline.dialects.text import parse_module
from lowerline.interp.execute import interpreter
from lowerline.interp.reference import OutOfSteps, op_by_op
from lowerline.lowering import pipeline
from lowerline.variants import Variant


def scheduled(model, target):
    """The vector stage for a target. Its tiles and vectors are right on any CPU, if not fast."""
    return lowerline.lower(lowerline.import_model(model), "vector", cpu=target)


def scheduling_for(target):
    """A context in which sessions use that target's schedules, and this CPU's instructions."""
    return patch.object(
        Compiler, "passes", lambda c, *x: pipeline.passes(*x, c.optimize, target, c.precision)
    )


def plain_execution(max_steps=20_000):
    """A context in which the interpreters run op by op in xDSL's loop, unless that is too slow."""

    def plainly(function, checks):
        def run(*arguments):
            try:
                return op_by_op(function, max_steps)(*arguments)
            except OutOfSteps:
                return on_whole_arrays(*arguments)

        on_whole_arrays = interpreter(function, checks=checks)
        return run

    return patch("lowerline.compiler.interpreter", plainly)


def plain_interpreter(module, *listeners):
    interpreter = Interpreter(module, listeners=listeners)
    lowerline.interp.register_implementations(interpreter)
    return interpreter


def parsed(text):
    (module := parse_module(text, new_context(), "m.mlir")).verify()
    return module


def text_of(module):
    Printer(text := StringIO()).print_op(module)
    return text.getvalue()


def kernels(model, target="avx2"):
    """The kernels stage of a session's first variant, which takes dynamic sizes to be equal."""
    steps = for_variant(pipeline.passes("onnx", "kernels", cpu=target), Variant([]))
    pipeline.run_passes(module := lowerline.import_model(model), steps)
    return module


def kernel_ops(model):
    return list(kernels(model).walk())
