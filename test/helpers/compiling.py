"""Lowers models for other CPUs than the one that runs them."""

from io import StringIO
from unittest.mock import patch

from xdsl.printer import Printer

import lowerline
from lowerline.compiler import Compiler
from lowerline.lowering import pipeline


def scheduled(model, target):
    """The vector stage for a target. Its tiles and vectors are right on any CPU, if not fast."""
    return lowerline.lower(lowerline.import_model(model), "vector", cpu=target)


def scheduling_for(target):
    """A context in which sessions use that target's schedules, and this CPU's instructions."""
    return patch.object(Compiler, "passes", lambda c, *x: pipeline.passes(*x, c.optimize, target))


def text_of(module):
    Printer(text := StringIO()).print_op(module)
    return text.getvalue()


def kernel_ops(model):
    """All ops of the kernels stage."""
    return list(lowerline.lower(lowerline.import_model(model), "kernels", cpu="avx2").walk())
