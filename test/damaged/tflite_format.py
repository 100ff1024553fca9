"""TFLite and Circle."""

import struct
from contextlib import suppress
from functools import cache, partial

import flatbuffers
import numpy as np
from circle_schema.v0_10 import circle
from damaged.mutations import another, change_list
from damaged.trials import Format
from flatbuffers import flexbuffers
from models import normal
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
    state,
    table,
)

X = normal(2, 3)


def quantized(*shape, **encoding):
    return Tensor(np.ones(shape, np.int8), **{"scale": 0.1} | encoding)


def models():
    filters = const(quantized(2, 3, 3, 2, scale=[0.1, 0.2]))
    x, y, z = quantized(1, 5, 5, 2, zero_point=3), quantized(), quantized()
    strides = {"strideH": 1, "strideW": 2}
    pool = options("Pool2D", filterHeight=2, filterWidth=2, **strides)
    ops = [
        Op("CONV_2D", [x, filters, const([1, 2])], [y], options("Conv2D", **strides)),
        Op("MAX_POOL_2D", [y], [z], pool),
    ]
    yield model(Subgraph([x], [z], ops))

    x, rows, y = Tensor(normal(2, 6), fields={"shapeSignature": [-1, 6]}), result(), result()
    relu = options("FullyConnected", fusedActivationFunction=1)
    ops = [
        Op("RESHAPE", [x, const([-1, 3])], [rows]),
        Op("FULLY_CONNECTED", [rows, const(X), None], [y], relu),
    ]
    signed = model(Subgraph([x], [y], ops))
    ports = {
        side: [table("TensorMap", name=side, tensorIndex=getattr(signed.subgraphs[0], side)[0])]
        for side in ("inputs", "outputs")
    }
    signed.signatureDefs = [table("SignatureDef", signatureKey="serve", **ports)]
    yield signed

    levels = [table("DimensionMetadata", denseSize=2), table("DimensionMetadata", format=1)]
    for field, values in ("arraySegments", [0, 1, 3]), ("arrayIndices", [1, 0, 2]):
        vars(levels[1]).update({field: table("Int32Vector", values=values), f"{field}Type": 1})
    sparsity = table("SparsityParameters", traversalOrder=[0, 1], dimMetadata=levels)
    sparse = const(X, data=normal(3).tobytes(), fields={"sparsity": sparsity})
    i, dense, rows, y = Tensor(np.int32([0, 1])), result(), result(), result()
    ops = [
        Op("DENSIFY", [sparse], [dense]),
        Op("GATHER", [dense, i], [rows], options("Gather")),
        Op("PAD", [rows, const([[0, 1], [2, 0]])], [y]),
    ]
    yield model(Subgraph([i], [y], ops))

    loop = options("While", condSubgraphIndex=1, bodySubgraphIndex=2)
    scalar = np.float32(1)
    yield model(
        one_op("WHILE", [Tensor(np.array(scalar))], [result()], loop),
        one_op("LESS", [Tensor(np.array(scalar)), const(9.0)], [result(bool)]),
        one_op("EXP", [Tensor(np.array(scalar))], [result()]),
    )
    yield model(branch(1, 2), *(one_op(name, [Tensor(X)], [result()]) for name in ("NEG", "ABS")))
    yield stateful()


def stateful():
    """A loop adds to a resource variable, which an RNN then reads."""

    def handle():
        return Op("VAR_HANDLE", [], [h], options("VarHandle", sharedName="v"))

    h, x, old, new, y = result(), Tensor(X), result(), result(shape=X.shape), result()
    i, j, again = Tensor(np.array(0, np.int32)), result(np.int32), result(bool)
    weights = const(normal(3, 3)), const(normal(3, 3)), const(normal(3))
    main = [
        Op("CALL_ONCE", [], [], options("CallOnce", initSubgraphIndex=1)),
        handle(),
        Op(
            "WHILE",
            [const(0), h],
            [j, result()],
            options("While", condSubgraphIndex=2, bodySubgraphIndex=3),
        ),
        Op("READ_VARIABLE", [h], [old]),
        Op("ADD", [old, x], [new]),
        Op("RNN", [new, *weights, state(2, 3)], [y], options("RNN")),
    ]
    body = [
        Op("ADD", [i, const(1)], [j]),
        Op("READ_VARIABLE", [h], [old]),
        Op("EXP", [old], [new]),
        Op("ASSIGN_VARIABLE", [h, new], []),
    ]
    return model(
        Subgraph([x], [y], main),
        Subgraph([], [], [handle(), Op("ASSIGN_VARIABLE", [h, const(X)], [])]),
        Subgraph([i, h], [again], [Op("LESS", [i, const(2)], [again])]),
        Subgraph([i, h], [j, h], body),
    )


def circle_models():
    yield one_model("RMS_NORM", [Tensor(X), const(normal(3))], options("RmsNorm", epsilon=0.5))
    scale = const(normal(3))
    yield one_model(
        "INSTANCE_NORM", [Tensor(normal(1, 2, 2, 3)), scale, scale], options("InstanceNorm")
    )
    yield from models()


def one_model(name, inputs, given):
    return model(one_op(name, inputs, [result()], given))


def branch(then, otherwise):
    chosen = options("If", thenSubgraphIndex=then, elseSubgraphIndex=otherwise)
    return one_op("IF", [const(True), Tensor(X)], [result()], chosen)


def _fields(owner):
    for name, value in vars(owner).items():
        if value is not None:
            yield owner, name
        for item in value if isinstance(value, list) else [value]:
            yield from _fields(item) if hasattr(item, "Pack") else ()


def _change_field(random, made):
    fields = list(_fields(made))
    name = random.choice(sorted({name for _, name in fields}))
    alike = [owner for owner, other in fields if other == name]
    owner = random.choice(alike)
    value = getattr(owner, name)
    if isinstance(value, int | float | bytes):
        if name in ("type", "builtinCode", "deprecatedBuiltinCode"):
            value = random.randrange(-9, 25 if name == "type" else 127)
        else:
            value = another(random, value, [getattr(x, name) for x in alike])
    elif hasattr(value, "Pack") or not len(value) or random.random() < 0.1:
        value = None
    else:
        value = value.tolist() if isinstance(value, np.ndarray) else value
        change_list(random, value, [])
    setattr(owner, name, value)


def change(name, identifier, random, files):
    while True:
        made = circle.Model.ModelT.InitFromPackedBuf(files[name])
        for _ in range(random.choice([1, 1, 2, 3])):
            _change_field(random, made)
        with suppress(TypeError, OverflowError, struct.error):  # a value does not fit its field
            return {name: packed(made, identifier)}


def sharing(made):
    """Packs each table once, however often it is listed."""
    builder = flatbuffers.Builder()
    for owner in {id(owner): owner for owner, _ in _fields(made.subgraphs[0])}.values():
        owner.Pack = cache(owner.Pack)
    builder.Finish(made.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def doubling_flexbuffer(depth):
    """A map whose value is a list of the same list twice, and so on down."""
    lists = bytes([2, 0, 0, 4, 4]) + bytes([2, 5, 6, 40, 40]) * depth
    data = b"k\0" + lists + bytes([1, len(lists) + 3, 1, 1, 1, 9, 40, 2, 36, 1])
    assert flexbuffers.GetRoot(data).AsMap["k"].AsVector[1].AsVector[1].IsVector
    return data


def traps():
    last = one_op("NEG", [Tensor(X)], [result()])
    shared = model(last)
    shared.subgraphs[0].tensors *= 1000
    shared.subgraphs *= 2000
    huge = {"isVariable": True, "shape": [2**30, 2**10]}
    cases = [
        ("limit of 1,000,000 nodes", model(*(branch(k, k) for k in range(1, 41)), last)),
        ("limit of 100 levels", model(*(branch(k, 201) for k in range(1, 201)), last, last)),
        ("repeated constant", one_model("NEG", [result(fields=huge)], None)),
        ("unsupported op", one_model("Mystery", [Tensor(X)], doubling_flexbuffer(40))),
    ]
    files = [(pattern, packed(made)) for pattern, made in cases]
    files.append(("over 4 times its size", sharing(shared)))
    return [(pattern, {"m.tflite": data}) for pattern, data in files]


def _format(name, identifier, made, traps=list):
    def seeds():
        return [{f"m.{name}": packed(x, identifier)} for x in made()]

    return Format(name, seeds, partial(change, f"m.{name}", identifier), traps)


FORMATS = [_format("tflite", b"TFL3", models, traps), _format("circle", b"CIR0", circle_models)]
