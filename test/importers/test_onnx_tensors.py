"""Initializers read as the onnx package reads them."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from lowerline.importers.onnx_protos import parse_model
from lowerline.importers.onnx_tensors import TensorReader
from lowerline.support import dtypes
from lowerline.support.errors import ModelError


def serialized(*tensors):
    return onnx.ModelProto(graph=onnx.GraphProto(initializer=tensors)).SerializeToString()


def arrays(data):
    model, raw_data = parse_model(data)
    return [TensorReader(None, raw_data).array(tensor) for tensor in model.graph.initializer]


@pytest.mark.parametrize("name", sorted(dtypes.CODES.keys() - {"string"}))
@pytest.mark.parametrize("count", [0, 1, 7, 20_001])
def test_every_type_raw_and_listed(name, count):
    dtype = dtypes.named(name)
    values = np.random.default_rng(count).integers(1, 100, count).astype(dtype)
    raw = numpy_helper.from_array(values)
    listed = helper.make_tensor("listed", dtypes.CODES[name], [count], values)
    for tensor, array in zip((raw, listed), arrays(serialized(raw, listed))):
        expected = numpy_helper.to_array(tensor)
        assert (array.dtype, array.tobytes()) == (expected.dtype, expected.tobytes())


@pytest.mark.parametrize("kind", [bytes, bytearray])
def test_weights_are_aligned_and_stay_in_writable_memory(kind):
    weights = [np.arange(5000.0) + k for k in range(8)]
    data = kind(
        serialized(*(numpy_helper.from_array(x, "w" * k) for k, x in enumerate(weights, 1)))
    )
    for array, expected in zip(arrays(memoryview(data)), weights, strict=True):
        np.testing.assert_array_equal(array, expected)
        assert array.flags.aligned
        assert np.shares_memory(array, np.frombuffer(data, np.uint8)) == (kind is bytearray)


def test_fields_that_repeat_merge_as_in_protobuf():
    first, second = (numpy_helper.from_array(np.full(5000, k)) for k in (1, 2))
    assert [x[0] for x in arrays(bytearray(serialized(first) + serialized(second)))] == [1, 2]


@pytest.mark.parametrize("end", [1, 3, 10, 20_000, -1])
def test_a_file_that_is_cut_short_is_refused(end):
    with pytest.raises(ModelError, match="damaged or incomplete"):
        parse_model(serialized(numpy_helper.from_array(np.arange(5000)))[:end])
