"""Writes small TFLite files for tests."""

from dataclasses import dataclass, field, replace

import flatbuffers
import numpy as np
from circle_schema.v0_10 import circle


@dataclass(eq=False)
class Tensor:
    """`array` gives the type and the shape, and the contents of a constant or of a feed."""

    array: np.ndarray
    constant: bool = False
    scale: object = None
    zero_point: object = 0
    axis: int = 0
    data: bytes | None = None
    """The buffer, if it is not just the array."""
    blocks: tuple | None = None
    """The tensors of the scales and of the zero points, and the size of a block."""
    fields: dict = field(default_factory=dict)
    """What else to set in the tensor's table."""


@dataclass
class Op:
    name: str
    inputs: list
    outputs: list
    options: object = None
    """A table, or the bytes of a custom op."""
    intermediates: list = field(default_factory=list)


@dataclass
class Subgraph:
    inputs: list
    outputs: list
    ops: list


def table(kind, **fields):
    made = getattr(getattr(circle, kind), f"{kind}T")()
    assert fields.keys() <= vars(made).keys(), f"{kind} has no such field"
    vars(made).update(fields)
    return made


def options(kind, **fields):
    return table(f"{kind}Options", **fields)


def const(x, dtype=None, **fields):
    """Python numbers become int32 or float32."""
    if isinstance(x, Tensor):
        return replace(x, constant=True)
    if not isinstance(x, np.ndarray):
        dtype = dtype or {"i": np.int32, "f": np.float32}.get(np.array(x).dtype.kind)
    return Tensor(np.asarray(x, dtype), constant=True, **fields)


def strings(*texts):
    ends = np.cumsum([4 * len(texts) + 8, *(len(text.encode()) for text in texts)])
    data = np.array([len(texts), *ends], "<i4").tobytes() + "".join(texts).encode()
    return const(np.array(texts, object), data=data)


def result(dtype=np.float32, shape=(), **fields):
    return Tensor(np.zeros(shape, dtype), **fields)


def state(*shape, dtype=np.float32, **encoding):
    return result(dtype, shape, fields={"isVariable": True}, **encoding)


def one_op(name, inputs, outputs, options=None):
    """The subgraph of one op. Whatever is neither a constant nor a state is an input."""
    fed = [x for x in inputs if x and not x.constant and not x.fields.get("isVariable")]
    return Subgraph(fed, outputs, [Op(name, inputs, outputs, options)])


def _tensor(x, name, buffers, indices):
    kind = {"object": "STRING"}.get(x.array.dtype.name, x.array.dtype.name.upper())
    made = table("Tensor", name=name, shape=list(x.array.shape), hasRank=True)
    made.type = getattr(circle.TensorType.TensorType, kind)
    if x.constant:
        data = np.frombuffer(x.array.tobytes() if x.data is None else x.data, np.uint8)
        made.buffer = len(buffers)
        buffers.append(table("Buffer", data=data))
    if x.scale is not None:
        scale = np.array(x.scale, np.float32).reshape(-1)
        zero_point = np.zeros(scale.shape, np.int64) + x.zero_point
        made.quantization = table(
            "QuantizationParameters", scale=scale, zeroPoint=zero_point, quantizedDimension=x.axis
        )
    if x.blocks:
        (scales, zeros), size = indices(x.blocks[:2]), x.blocks[2]
        details = table("BlockwiseQuantization", scales=scales, zeroPoints=zeros, blockSize=size)
        made.quantization = table("QuantizationParameters", detailsType=2, details=details)
    vars(made).update(x.fields)
    return made


def _operator(op, indices, codes):
    number = getattr(circle.BuiltinOperator.BuiltinOperator, op.name, None)
    code = table("OperatorCode", customCode=op.name if number is None else None)
    code.builtinCode = circle.BuiltinOperator.BuiltinOperator.CUSTOM if number is None else number
    code.deprecatedBuiltinCode = min(code.builtinCode, 127)
    code.version = 2 if op.name == "BROADCAST_TO" else 1  # LiteRT has no first version of it
    made = table("Operator", opcodeIndex=len(codes))
    made.inputs, made.outputs = indices(op.inputs), indices(op.outputs)
    made.intermediates = indices(op.intermediates)
    codes.append(code)
    if isinstance(op.options, bytes):
        made.customOptions = np.frombuffer(op.options, np.uint8)
    elif op.options:
        kind = type(op.options).__name__[:-1]
        union = "" if hasattr(circle.BuiltinOptions.BuiltinOptions, kind) else "2"
        members = getattr(getattr(circle, f"BuiltinOptions{union}"), f"BuiltinOptions{union}")
        setattr(made, f"builtinOptions{union}", op.options)
        setattr(made, f"builtinOptions{union}Type", getattr(members, kind))
    return made


def _subgraph(graph, model):
    used = [
        *graph.inputs,
        *(x for op in graph.ops for x in op.inputs + op.outputs + op.intermediates),
    ]
    used += [part for x in used if x and x.blocks for part in x.blocks[:2]]
    listed = dict.fromkeys(x for x in (*used, *graph.outputs) if x)
    tensors = {x: position for position, x in enumerate(listed)}

    def indices(some):
        return [tensors.get(x, -1) for x in some]

    return table(
        "SubGraph",
        tensors=[_tensor(x, f"t{i}", model.buffers, indices) for i, x in enumerate(tensors)],
        inputs=indices(graph.inputs),
        outputs=indices(graph.outputs),
        operators=[_operator(op, indices, model.operatorCodes) for op in graph.ops],
    )


def model(*subgraphs):
    """Tensors are named t0, t1... in each subgraph, its inputs first."""
    made = table("Model", version=3, operatorCodes=[], buffers=[table("Buffer")])
    made.subgraphs = [_subgraph(graph, made) for graph in subgraphs]
    return made


def packed(model, identifier=b"TFL3"):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), identifier)
    return bytes(builder.Output())


def file_and_feeds(subgraphs):
    return packed(model(*subgraphs)), {f"t{i}": x.array for i, x in enumerate(subgraphs[0].inputs)}


def side_by_side(*ops):
    """The subgraph that gives the results of all these ops."""
    made = [y for op in ops for y in op.outputs]
    read = dict.fromkeys(x for op in ops for x in op.inputs)
    return Subgraph([x for x in read if not x.constant and x not in made], made, list(ops))


def table_lookups(keys, values, x, default):
    """Subgraphs that fill a hash table once, and give the values of `x` and the table's size."""
    types = [5 if z.array.dtype == object else 4 for z in (keys, values)]
    given = options("Hashtable", tableId=7, keyDtype=types[0], valueDtype=types[1])
    read, written = (result(np.int32, [1], fields={"type": 13}) for _ in range(2))
    found, size = result(values.array.dtype), result(np.int64)
    ops = [
        Op("CALL_ONCE", [], [], options("CallOnce", initSubgraphIndex=1)),
        Op("HASHTABLE", [], [read], given),
        Op("HASHTABLE_FIND", [read, x, default], [found]),
        Op("HASHTABLE_SIZE", [read], [size]),
    ]
    filling = [
        Op("HASHTABLE", [], [written], given),
        Op("HASHTABLE_IMPORT", [written, keys, values], []),
    ]
    return [Subgraph([x], [found, size], ops), Subgraph([], [], filling)]


def summing():
    """A file that adds `t0` to a total, and gives element `t1` of that."""
    x, at, total, y = Tensor(np.zeros(2, np.float32)), Tensor(np.int32([0])), state(2), result()
    ops = [Op("ADD", [total, x], [total]), Op("GATHER", [total, at], [y], options("Gather"))]
    return packed(model(Subgraph([x, at], [y], ops)))


def litert_results(file, feeds, kernels=None):
    return litert_runs(file, [feeds], kernels)[0]


def litert_runs(file, steps, kernels=None):
    """The results for each feeds in turn; by default, those of the reference kernels."""
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    kernels = kernels or OpResolverType.BUILTIN_REF
    interpreter = Interpreter(model_content=file, experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    outputs, runs = interpreter.get_output_details(), []
    for feeds in steps:
        for port, x in zip(interpreter.get_input_details(), feeds.values(), strict=True):
            interpreter.set_tensor(port["index"], x)
        interpreter.invoke()
        runs.append([interpreter.get_tensor(port["index"]) for port in outputs])
    return runs
