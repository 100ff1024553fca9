"""TFLite and Circle files. test/peers/ compares each op with LiteRT."""

import ml_dtypes
import numpy as np
import pytest
from flatbuffers import flexbuffers
from models import assert_close, normal
from tflite_files import (
    Op,
    Subgraph,
    Tensor,
    const,
    model,
    one_op,
    options,
    packed,
    result,
    side_by_side,
    strings,
    table,
    table_lookups,
)

import lowerline
from lowerline.dialects import constants
from lowerline.importers import tensorflow_protos as protos
from lowerline.lowering.rules import registry
from lowerline.support.mapped_files import mapped_file_of

X = normal(2, 3)


def unary(name="NEG", **fields):
    return one_op(name, [Tensor(X, fields=fields)], [result()])


def load(made, backend="interp", **settings):
    return lowerline.InferenceSession(packed(made), backend=backend, **settings)


def contents(constant):
    (y,) = load(model(Subgraph([], [constant], []))).run(None, {})
    return y


@pytest.mark.parametrize(
    "suffix, identifier", [(".tflite", b"TFL3"), (".circle", b"CIR0"), (".circle", None)]
)
def test_paths_and_bytes(tmp_path, suffix, identifier):
    path, data = tmp_path / f"model{suffix}", packed(model(unary()), identifier)
    path.write_bytes(data)
    for source in (path, data):
        assert_close(
            lowerline.InferenceSession(source, backend="interp").run(None, {"t0": X}), [-X]
        )


@pytest.mark.parametrize("field", ["builtinCode", "deprecatedBuiltinCode"])
def test_either_opcode_field_is_enough(field):
    made = model(unary())
    setattr(made.operatorCodes[0], field, 0)
    assert_close(load(made).run(None, {"t0": X}), [-X])


@pytest.mark.parametrize("name, expected", [(None, "tensor0 tensor1"), ("x", "x x_1")])
def test_missing_and_repeated_names(name, expected):
    made = model(unary())
    for tensor in made.subgraphs[0].tensors:
        tensor.name = name
    session = load(made)
    assert [port.name for port in session.get_inputs() + session.get_outputs()] == expected.split()


@pytest.mark.parametrize(
    "fields, shape",
    [
        ({"shapeSignature": [-1, 3]}, [None, 3]),
        ({"shape": [], "hasRank": True}, []),
        ({"shape": [], "hasRank": False}, None),
    ],
)
def test_declared_shapes(fields, shape):
    assert load(model(unary(**fields))).get_inputs()[0].shape == shape


def test_stored_shapes_need_not_fit(backend):
    inputs = [Tensor(normal(1, 1)), Tensor(X)]
    made = model(one_op("CONCATENATION", inputs, [result(shape=[9])], options("Concatenation")))
    session = load(made, backend)
    with pytest.raises(lowerline.ModelError, match=r'node "t2" \(tfl.CONCATENATION\): cannot'):
        session.prepare()
    session.set_input_shape("t0", [2, 3])
    session.prepare()
    assert session.get_outputs()[0].shape == [4, 3]
    assert_close(session.run(None, {"t0": -X, "t1": X}), [np.vstack([-X, X])])


def test_signatures():
    def signature(key, index, **outputs):
        entries = [table("TensorMap", name=name, tensorIndex=i) for name, i in outputs.items()]
        inputs = [table("TensorMap", name="t1", tensorIndex=0)]  # another tensor's name
        fields = {"signatureKey": key, "subgraphIndex": index}
        return table("SignatureDef", inputs=inputs, outputs=entries, **fields)

    x, y, z = Tensor(X), result(), result()
    made = model(unary(), Subgraph([x], [y, z], [Op("ABS", [x], [y]), Op("SQUARE", [x], [z])]))
    made.signatureDefs = [signature("negate", 0, y=1), signature("both", 1, square=2, size=1)]
    assert_close(load(made, signature="negate").run(["y"], {"t1": X}), [-X])
    session = load(made, signature="both")
    assert [port.name for port in session.get_outputs()] == ["size", "square"]
    assert_close(session.run(None, {"t1": X}), [abs(X), X * X])
    with pytest.raises(lowerline.InputError, match="negate, both"):
        load(made)


def test_packed_integers():
    array = np.zeros(3, ml_dtypes.int4)
    assert contents(const(array, data=b"\x7f\x08")).tolist() == [-1, 7, -8]
    assert contents(const(array, data=b"\x7f\x08", fields={"type": -1})).tolist() == [15, 7, 8]
    assert contents(const(array, data=b"\x7f\x08", fields={"type": 20})).tolist() == [15, 7, 8]
    assert contents(const(array, data=b"\x27", fields={"type": 19})).tolist() == [-1, 1, -2]


def test_strings():
    assert contents(strings("ab", "é")).tolist() == ["ab", "é"]


def test_weights_after_the_flatbuffer():
    made = model(Subgraph([], [const(X)], []))
    made.buffers[1] = table("Buffer", offset=1001, size=X.nbytes)
    session = lowerline.InferenceSession(packed(made).ljust(1001) + X.tobytes(), backend="interp")
    assert_close(session.run(None, {}), [X])


@pytest.mark.parametrize("name", ["model.tflite", "blob"])
def test_a_large_file_is_mapped(tmp_path, name):
    made = model(Subgraph([], [const(X)], []))
    made.buffers[1] = table("Buffer", offset=1 << 31, size=X.nbytes)
    with (path := tmp_path / name).open("wb") as file:
        file.write(packed(made))
        file.seek(1 << 31)  # a hole takes no room
        file.write(X.tobytes())
    (weights,) = (x for op in lowerline.import_model(path).walk() for x in op.results)
    assert mapped_file_of(array := constants.value_of(weights)).path == path
    assert_close([array], [X])


def sparse(indices, size=2):
    rows = table("DimensionMetadata", denseSize=size)
    columns = table("DimensionMetadata", format=1, arraySegmentsType=1, arrayIndicesType=1)
    columns.arraySegments = table("Int32Vector", values=[0, 1, 3])
    columns.arrayIndices = table("Int32Vector", values=indices)
    sparsity = table("SparsityParameters", traversalOrder=[0, 1], dimMetadata=[rows, columns])
    return const(X, data=np.float32([1, 2, 3]).tobytes(), fields={"sparsity": sparsity})


def test_sparse_weights():
    assert contents(sparse([1, 0, 2])).tolist() == [[0, 1, 0], [2, 0, 3]]


@pytest.mark.parametrize(
    "constant, message",
    [
        (const(X, data=bytes(20)), r'"t0" \(2x3, float\) do not fit'),
        (sparse([1, 0, 3]), "do not fit"),
        (sparse([1, 0]), "segments do not match"),
        (sparse([1, 0, 2], size=2**31 - 1), "too large"),
        (const(X, fields={"type": 14}), "VARIANT"),
        (const(X, fields={"buffer": 7}), "buffer 7, but has 2"),
        (const(X, fields={"compressionType": 1}), "compressed or external"),
        (result(), 'nothing produces the tensor "t0"'),
    ],
)
def test_bad_constants(constant, message):
    with pytest.raises(lowerline.ModelError, match=message):
        contents(constant)


def dequantized_blocks(kind, identifier, scales=None, size=2):
    scales = scales or const([[2.0, -0.5]])
    codes = const([[1, 2, 3]], np.int8, blocks=(scales, const([1, -1], np.int32), size))
    made = model(one_op("DEQUANTIZE", [codes], [result()]))
    made.subgraphs[0].tensors[0].quantization.detailsType = kind
    return lowerline.InferenceSession(packed(made, identifier), backend="interp").run(None, {})


@pytest.mark.parametrize("identifier, blockwise, other", [(b"TFL3", 2, 3), (b"CIR0", 3, 2)])
def test_each_format_has_its_own_number_for_blocks(identifier, blockwise, other):
    assert dequantized_blocks(blockwise, identifier)[0].tolist() == [[0, 2, -2]]
    with pytest.raises(lowerline.ModelError, match="a kind of quantization that is not supported"):
        dequantized_blocks(other, identifier)


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"size": 0}, "need a size"),
        ({"size": 1}, "2 scales do not fit blocks of 1 in 1x3"),
        ({"scales": result()}, "constant scales"),
    ],
)
def test_bad_blocks(changes, message):
    with pytest.raises(lowerline.ModelError, match=message):
        dequantized_blocks(2, b"TFL3", **changes)


def test_circles_weights_have_a_zero_point_for_each_channel(backend):
    """ONE's interpreter sums (x - x_zero) * (w - w_zero[channel]). Nothing is rounded here."""
    random, zeros, scales = np.random.default_rng(0), np.array([3, 120, 250]), np.array([1, 2, 4])
    x = Tensor(random.integers(5, 10, (1, 2, 2, 3), np.uint8), scale=1, zero_point=7)
    steps, pixels = random.integers(-2, 3, (3, 3)), x.array.astype(int) - 7
    matrix, row = (steps + zeros[:, None]).astype(np.uint8), (steps[0] + zeros).astype(np.uint8)

    def op(name, w, axis, kind=None, first=None, **settings):
        w = const(w, scale=scales, zero_point=zeros, axis=axis)
        y, given = result(np.uint8, scale=1, zero_point=128), kind and options(kind, **settings)
        return Op(name, [first, w, x] if first else [x, w], [y], given)

    unit = {"strideH": 1, "strideW": 1}
    graph = side_by_side(
        op("CONV_2D", matrix[:, None, None], 0, "Conv2D", **unit),
        op(
            "TRANSPOSE_CONV", matrix[:, None, None], 0, "TransposeConv", const([1, 2, 2, 3]), **unit
        ),
        op("FULLY_CONNECTED", matrix, 0, "FullyConnected", keepNumDims=True),
        op("DEPTHWISE_CONV_2D", row[None, None, None], 3, "DepthwiseConv2D", **unit),
        op("PRELU", row[None, None], 2),
    )
    scaled = pixels * steps[0] * scales
    expected = [*[pixels @ steps.T * scales] * 3, scaled, np.where(pixels < 0, scaled, pixels)]
    actual = load(model(graph), backend).run(None, {"t0": x.array})
    np.testing.assert_array_equal(actual, np.array(expected) + 128)


def test_bad_hash_tables():
    keys, x = const([1, 2], np.int64), Tensor(np.int64([1]))
    with pytest.raises(lowerline.ModelError, match="filled from constants of one shape"):
        load(model(*table_lookups(keys, strings("a"), x, strings(""))))
    main, filling = table_lookups(keys, strings("a", "b"), x, strings(""))
    del main.ops[0]
    with pytest.raises(lowerline.ModelError, match="read before it is filled"):
        load(model(main, filling))


def test_flex_ops_become_tensorflows():
    def flex(name, data):
        return load(model(one_op(f"Flex{name}", [Tensor(X)], [result()], data)))

    node = protos.message("NodeDef")(op="LeakyRelu", attr={"alpha": {"f": 2}, "T": {"type": 1}})
    data = bytes(flexbuffers.Dumps(["LeakyRelu", node.SerializeToString().decode()]))
    assert_close(flex("LeakyRelu", data).run(None, {"t0": X}), [np.minimum(X, 2 * X)])
    with pytest.raises(lowerline.UnsupportedOpError, match="tf.Mystery"):
        flex("Mystery", data)
    with pytest.raises(lowerline.ModelError, match="hold no TensorFlow node"):
        flex("LeakyRelu", data[:-2])


def test_a_subgraph_that_calls_itself():
    graph = one_op("IF", [Tensor(np.array(True))], [result()], options("If"))
    with pytest.raises(lowerline.ModelError, match="subgraph 0 calls itself"):
        load(model(graph))


def test_truncated_files():
    data = packed(model(one_op("ADD", [Tensor(X), const(X)], [result()], options("Add"))))
    for length in range(8, len(data) - 8, 7):
        with pytest.raises(lowerline.ModelError, match="not a TFLite or Circle model"):
            lowerline.import_model(data[:length])


def test_unsupported_ops_are_listed_together():
    x, y, z = Tensor(X), result(), result()
    made = model(Subgraph([x], [z], [Op("LSH_PROJECTION", [x], [y]), Op("Mystery", [y], [z])]))
    with pytest.raises(lowerline.UnsupportedOpError, match='tfl.LSH_PRO.*tfl.Mystery .node "t2"'):
        load(made)


@pytest.mark.parametrize(
    "data, rule",
    [
        (bytes(flexbuffers.Dumps({"factor": 3.0})), lambda b, x, *, factor: x * factor),
        (b"\x03\xff", lambda b, x, *, custom_options: x * custom_options[0]),
        (None, lambda b, x: x * 3),
    ],
)
def test_custom_ops(monkeypatch, data, rule):
    monkeypatch.setitem(registry._rules, ("tfl", "Stretch"), [])
    lowerline.register_op("Stretch", "tfl")(rule)
    made = model(one_op("Stretch", [Tensor(X)], [result()], data))
    assert_close(load(made).run(None, {"t0": X}), [X * 3])


def test_circles_own_ops(backend):
    x, gamma, beta = normal(2, 4, 5, 3), normal(3), normal(3, seed=1)
    source, y, z = Tensor(x), result(), result()
    ops = [
        Op("RMS_NORM", [source, const(gamma)], [y], options("RmsNorm", epsilon=0.5)),
        Op("INSTANCE_NORM", [source, const(gamma), const(beta)], [z], options("InstanceNorm")),
    ]
    expected = [
        x / np.sqrt((x * x).mean(-1, keepdims=True) + 0.5) * gamma,
        (x - x.mean((1, 2), keepdims=True)) / x.std((1, 2), keepdims=True) * gamma + beta,
    ]
    session = load(model(Subgraph([source], [y, z], ops)), backend)
    assert_close(session.run(None, {"t0": x}), expected)
