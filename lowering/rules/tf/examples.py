"""Serialized `tf.Example` records, which the classify and regress signatures take."""

import math
from collections.abc import Sequence
from functools import cache
from itertools import chain
from typing import Any

import numpy as np

from lowerline.interp.host import host_function
from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.rules.common.arguments import counted, one_of
from lowerline.lowering.rules.common.composing import Type, as_dtype
from lowerline.lowering.rules.common.strings import of_strings, on_host
from lowerline.lowering.rules.tf.common import rule
from lowerline.lowering.rules.tf.partitions import from_lengths
from lowerline.support import limits
from lowerline.support.dtypes import F32, I64, NAMES, STRING
from lowerline.support.errors import ModelError, RunError
from lowerline.support.strings import encoded, from_bytes, quoted

_LISTS = {STRING: "bytes_list", F32: "float_list", I64: "int64_list"}
_MISSING = -1
_Shapes = Sequence[Sequence[int]]


@cache
def _example() -> Any:
    """The class of the message."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    schema: Any = descriptor_pb2
    file, Field = (
        schema.FileDescriptorProto(name="example", syntax="proto3"),
        schema.FieldDescriptorProto,
    )
    one, many = {"label": Field.LABEL_OPTIONAL}, {"label": Field.LABEL_REPEATED}
    feature = file.message_type.add(name="Feature", oneof_decl=[{"name": "kind"}])
    types = Field.TYPE_BYTES, Field.TYPE_FLOAT, Field.TYPE_INT64
    for number, (name, type) in enumerate(zip(_LISTS.values(), types), 1):
        file.message_type.add(name=name).field.add(name="value", number=1, type=type, **many)
        feature.field.add(name=name, number=number, type_name=f".{name}", oneof_index=0, **one)
    features = file.message_type.add(name="Features")
    entry = features.nested_type.add(name="FeatureEntry", options={"map_entry": True})
    entry.field.add(name="key", number=1, type=Field.TYPE_STRING, **one)
    entry.field.add(name="value", number=2, type_name=".Feature", **one)
    features.field.add(name="feature", number=1, type_name=".Features.FeatureEntry", **many)
    example = file.message_type.add(name="Example")
    example.field.add(name="features", number=1, type_name=".Features", **one)
    (pool := descriptor_pool.DescriptorPool()).Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example"))


@host_function
def read_examples(x: np.ndarray, *, keys: list[str], kinds: list[str]) -> tuple[np.ndarray, ...]:
    """For each key: the values of all examples, and how many each has, or `_MISSING`."""
    from google.protobuf.message import DecodeError

    examples, results = [], []
    for number, data in enumerate(encoded(x)):
        try:
            examples.append(_example().FromString(data).features.feature)
        except DecodeError:
            raise RunError(f"record {number} is no serialized tf.Example") from None
    for key, kind in zip(keys, kinds):
        rows: list[Any] = []
        for features in examples:
            found = (feature := features.get(key)) and feature.WhichOneof("kind")
            if found and found != kind:
                raise RunError(f"the feature {quoted(key)} needs a {kind}, but has a {found}")
            rows.append(getattr(feature, kind).value[:] if found else None)
        values = chain.from_iterable(filter(None, rows))
        dtype = F32 if kind == "float_list" else I64
        results.append(from_bytes(values) if kind == "bytes_list" else np.fromiter(values, dtype))
        results.append(np.array([_MISSING if row is None else len(row) for row in rows], I64))
    return tuple(results)


def _keys(*tensors: Tensor) -> list[str]:
    arrays = [of_strings(x).array for x in tensors]
    keys = [key for x in arrays for key in ([None] if x is None else x.ravel().tolist())]
    if not all(isinstance(key, str) for key in keys):
        raise ModelError("the names of the features must be constant text")
    return keys  # pyright: ignore[reportReturnType]


def _dense(
    b: Builder, key: str, values: Tensor, counts: Tensor, default: Tensor, shape: Sequence[int]
) -> Tensor:
    """A first size of -1 pads to the longest example. An empty default makes the feature needed."""
    is_padded, name = bool(shape) and shape[0] == -1, f"the feature {quoted(key)}"
    limits.check_shape(inner := shape[is_padded:], name)
    rows, size = from_lengths(b, b.maximum(counts, 0), values.size), math.prod(inner)
    flat = b.view(default, [default.size])
    if is_padded:
        b.check(default.size == 1, "{} needs one value to pad with", name)
        fits = b.maximum(counts, 0) % max(size, 1) == 0
        b.check(b.min(fits).item(), "{} must have a multiple of {} values", name, size)
        inner = [b.size(rows.longest // max(size, 1)), *inner]
    else:
        b.check((default.size == 0) | (default.size == size), "{} has a wrong default", name)
        is_given = b.min(counts != _MISSING).item()
        b.check(is_given | (default.size == size), "{} is missing, and has no default", name)
        fits = (counts == _MISSING) | (counts == size)
        b.check(b.min(fits).item(), "{} must have {} values in each example", name, size)

    def element(n: Expr, *i: Expr) -> Expr:
        k = b.linearize(i, inner)
        given = values.get([rows.splits[n] + k])
        return b.select(k < counts[n], given, flat.get([0 if is_padded else k]))

    return b.compute([rows.rows, *inner], element)


def _parsed(
    b: Builder,
    x: Tensor,
    keys: Sequence[str],
    defaults: Sequence[Tensor],
    shapes: _Shapes,
    sparse_types: Sequence[Type],
    ragged_types: Sequence[Type] = (),
    split_types: Sequence[Type] = (),
) -> list[Tensor]:
    """`keys` has the sparse features, then the dense and the ragged ones."""
    one_of("the rank of the records", of_strings(x).rank, 0, 1)
    types = [
        *map(as_dtype, sparse_types),
        *(y.dtype for y in defaults),
        *map(as_dtype, ragged_types),
    ]
    counted("the list of keys", keys, len(types))
    counted("dense_shapes", shapes, len(defaults))
    counted("ragged_split_types", split_types, len(ragged_types))
    for dtype in types:
        one_of("the type of a feature", NAMES[dtype], *(NAMES[known] for known in _LISTS))
    outputs = [pair for dtype in types for pair in ((dtype, [None]), (I64, [x.size]))]
    kinds = [_LISTS[dtype] for dtype in types]
    read = on_host(b, read_examples, [x], outputs, keys=list(keys), kinds=kinds)
    features = zip(keys, read[::2], read[1::2])
    sparse, dense, ragged = [], [], []
    for _, (_, values, counts) in zip(sparse_types, features):
        indices, _, shape = from_lengths(b, b.maximum(counts, 0), values.size).sparse(values)
        if not x.rank:
            indices, shape = b.slice(indices, 1, 1, 1), b.slice(shape, 0, 1, 1)
        sparse.append((indices, values, shape))
    for default, shape, feature in zip(defaults, shapes, features):
        y = _dense(b, *feature, default, shape)
        dense.append(y if x.rank else b.view(y, y.shape[1:]))
    for type, (_, values, counts) in zip(split_types, features):
        splits = from_lengths(b, b.maximum(counts, 0), values.size).splits
        splits = splits if x.rank else b.full([0], 0, I64)
        ragged.append((values, splits.cast(as_dtype(type))))
    return [*chain(*zip(*sparse)), *dense, *chain(*zip(*ragged))]


@rule("ParseExampleV2", host=True)
def parse_example_v2(
    b: Builder,
    x: Tensor,
    names: Tensor,
    sparse_keys: Tensor,
    dense_keys: Tensor,
    ragged_keys: Tensor,
    *defaults: Tensor,
    num_sparse: int,
    sparse_types: Sequence[Type] = (),
    ragged_value_types: Sequence[Type] = (),
    ragged_split_types: Sequence[Type] = (),
    dense_shapes: _Shapes = (),
) -> list[Tensor]:
    keys, ragged = (
        _keys(sparse_keys, dense_keys, ragged_keys),
        (ragged_value_types, ragged_split_types),
    )
    return _parsed(b, x, keys, defaults, dense_shapes, sparse_types, *ragged)


@rule("ParseExample", host=True)
def parse_example(
    b: Builder,
    x: Tensor,
    names: Tensor,
    *inputs: Tensor,
    sparse_types: Sequence[Type] = (),
    dense_shapes: _Shapes = (),
) -> list[Tensor]:
    count = len(sparse_types) + len(dense_shapes)
    return _parsed(b, x, _keys(*inputs[:count]), inputs[count:], dense_shapes, sparse_types)


@rule("ParseSingleExample", host=True)
def parse_single_example(
    b: Builder,
    x: Tensor,
    *defaults: Tensor,
    num_sparse: int,
    sparse_keys: Sequence[str] = (),
    dense_keys: Sequence[str] = (),
    sparse_types: Sequence[Type] = (),
    dense_shapes: _Shapes = (),
) -> list[Tensor]:
    keys = [*sparse_keys, *dense_keys]
    return _parsed(b, b.reshape(x, []), keys, defaults, dense_shapes, sparse_types)
