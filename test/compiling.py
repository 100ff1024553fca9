"""Lowers models as the interface does not: for other CPUs."""

from dataclasses import replace
from io import StringIO

from xdsl.printer import Printer

import lowerline
from lowerline.lowering import pipeline


def scheduled(model, target):
    """The vector stage for a target. Its tiles and vectors are right on any CPU, if not fast."""
    module = lowerline.import_model(model)
    steps = pipeline.passes("onnx", "vector")
    steps = [replace(x, target=target) if hasattr(x, "target") else x for x in steps]
    pipeline.run_passes(module, steps)
    return module


def text_of(module):
    Printer(text := StringIO()).print_op(module)
    return text.getvalue()
