"""The ops of ai.onnx.ml that take or give maps, which only the host can look into."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lowerline.interp.host import host_function
from lowerline.lowering.builder import Builder, Tensor
from lowerline.lowering.builder.containers import Maps, Value
from lowerline.lowering.rules.common.arguments import one_of
from lowerline.lowering.rules.onnx.ml.scores import ML, class_labels, feature_rows
from lowerline.lowering.rules.registry import rule
from lowerline.support import dtypes
from lowerline.support.dtypes import F32, I64, STRING
from lowerline.support.errors import ModelError

_TARGETS = {"TO_FLOAT": F32, "TO_INT64": I64, "TO_STRING": STRING}


def _one_map(x: Value) -> Maps:
    if not isinstance(x, Maps) or x.handles.rank:
        raise ModelError("the input must be a map")
    return x


@host_function
def zip_rows(x: np.ndarray, *, labels: np.ndarray) -> np.ndarray:
    keys = labels.tolist()
    return np.fromiter((dict(zip(keys, row)) for row in x.tolist()), STRING, len(x))


@rule("ZipMap", domain=ML, host=True)
def zip_map(
    b: Builder,
    x: Tensor,
    *,
    classlabels_int64s: Sequence[int] = (),
    classlabels_strings: Sequence[str] = (),
) -> Maps:
    labels, x = class_labels(classlabels_int64s, classlabels_strings), feature_rows(b, x)
    b.check(x.shape[1] == len(labels), "{} scores for {} labels", x.shape[1], len(labels))
    (handles,) = b.host(zip_rows, [x], [(STRING, x.shape[:1])], labels=labels)
    return Maps(handles, labels.dtype, F32)


@host_function
def values_at(x: np.ndarray, *, keys: np.ndarray, default: Any) -> list[list[Any]]:
    return [[x.item().get(key, default) for key in keys.tolist()]]


@host_function
def items_in_order(x: np.ndarray) -> tuple[list[Any], list[Any]]:
    keys = sorted(x.item())
    return keys, [x.item()[key] for key in keys]


@rule("DictVectorizer", domain=ML, host=True)
def dict_vectorizer(
    b: Builder,
    x: Value,
    *,
    int64_vocabulary: Sequence[int] = (),
    string_vocabulary: Sequence[str] = (),
) -> Tensor:
    x, keys = _one_map(x), class_labels(int64_vocabulary, string_vocabulary)
    if keys.dtype != x.key:
        raise ModelError("the vocabulary and the map's keys differ in type")
    outputs, default = [(x.dtype, [1, len(keys)])], "" if x.dtype == STRING else 0
    return b.host(values_at, [x.handles], outputs, keys=keys, default=default)[0]


@rule("CastMap", domain=ML, host=True)
def cast_map(
    b: Builder, x: Value, *, cast_to: str = "TO_FLOAT", map_form: str = "DENSE", max_map: int = 1
) -> Tensor:
    x = _one_map(x)
    target = _TARGETS[one_of("cast_to", cast_to, *_TARGETS)]
    keys, values = b.host(items_in_order, [x.handles], [(x.key, [None]), (x.dtype, [None])])
    if one_of("map_form", map_form, "DENSE", "SPARSE") == "SPARSE":
        zero = b.constant(np.array("0" if x.dtype == STRING else 0, x.dtype))
        values = b.scatter(b.broadcast_to(zero, [b.size(max_map)]), keys, values)
    return b.Cast(b.view(values, [1, values.size]), to=dtypes.to_onnx(target))
