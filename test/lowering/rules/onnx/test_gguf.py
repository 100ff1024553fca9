import numpy as np
import pytest
from models import node_model
from onnx.reference import ReferenceEvaluator
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS

import lowerline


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
