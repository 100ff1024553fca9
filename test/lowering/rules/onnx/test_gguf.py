import numpy as np
import pytest
from models import node_model, run_node
from onnx.reference import ReferenceEvaluator
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS

import lowerline
from lowerline.lowering.rules.onnx import gguf


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("format", GGUF_FORMATS)
def test_random_blocks_decode_exactly(backend, format):
    elements, size = GGUF_BLOCK_SIZES[GGUF_FORMATS[format]]
    data = np.random.default_rng(0).integers(0, 256, 16 * size, np.uint8)
    model, feeds = node_model(
        "DequantizePacked", [data], opset=29, format=format, shape=[8, 2 * elements]
    )
    (result,) = lowerline.InferenceSession(model, backend=backend).run(None, feeds)
    np.testing.assert_array_equal(
        result, ReferenceEvaluator(model).run(None, feeds)[0], strict=True
    )


@pytest.mark.parametrize("text", [None, "", "CODEBOOKS = {'iq1s_grid': [1, 2]}"])
def test_an_onnx_package_without_the_codebooks_is_named(monkeypatch, tmp_path, text):
    monkeypatch.setattr(gguf, "_CODEBOOKS", path := tmp_path / "codebooks.py")
    gguf._codebook.cache_clear()
    if text is not None:
        path.write_text(text)
    options = {"opset": 29, "format": "gguf:iq1_s", "shape": [256]}
    with pytest.raises(lowerline.Error, match="onnx package lacks the iq1s codebook"):
        run_node("interp", "DequantizePacked", np.zeros(50, np.uint8), **options)
