"""Generated files are current. `make generate` writes them again."""

from pathlib import Path

from lowerline.tools.generate import onnx as generate_onnx
from lowerline.tools.generate import ops_page as generate_ops_page
from lowerline.tools.generate import ov as generate_ov
from lowerline.tools.generate import tfl as generate_tfl

ROOT = Path(__file__).parents[2]


def test_onnx_dialect_is_current():
    assert (ROOT / "dialects/onnx.py").read_text() == generate_onnx.generate()


def test_ov_dialect_is_current():
    assert (ROOT / "dialects/ov.py").read_text() == generate_ov.generate()


def test_tfl_dialect_is_current():
    assert (ROOT / "dialects/tfl.py").read_text() == generate_tfl.generate()


def test_page_of_ops_is_current():
    assert (ROOT / "docs/ops.md").read_text() == generate_ops_page.generate()
