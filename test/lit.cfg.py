"""Configuration of the lit tests: every .mlir file under this folder."""

import os
import sys
from pathlib import Path

import lit.formats

config = globals()["config"]
config.name = "lowerline"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.excludes = ["Inputs"]
config.test_source_root = str(Path(__file__).parent)
config.test_exec_root = str(Path(__file__).parent.parent / "build" / "lit")
config.environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
config.environment["LOWERLINE_CACHE_DIR"] = str(Path(config.test_exec_root) / "cache")
