"""The benchmark models, for the tests that use them if they are there."""

from pathlib import Path

import pytest


def zoo_model(name):
    if not (path := Path.home() / ".cache" / "lowerline-zoo" / f"{name}.onnx").exists():
        pytest.skip("benchmarks/make_zoo.py writes this model")
    return path
