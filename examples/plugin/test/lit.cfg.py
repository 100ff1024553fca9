"""The plug-in's lit tests. They need it installed."""

import os
from pathlib import Path

import lit.formats

config = globals()["config"]
config.name = "lowerline-dsp"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".onnxtxt"]
config.environment["PYTHONPATH"] = os.environ.get("PYTHONPATH", "")
config.test_source_root = str(Path(__file__).parent)
config.test_exec_root = str(Path(__file__).parent.parent / "build" / "lit")
