"""The ops of ai.onnx.ml that prepare features."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lowerline.lowering.builder import Builder, Tensor
from lowerline.lowering.rules.common.arguments import counted, one_of
from lowerline.lowering.rules.common.tables import positions_in, translated
from lowerline.lowering.rules.onnx.ml.scores import ML, class_labels
from lowerline.lowering.rules.registry import rule
from lowerline.support import dtypes
from lowerline.support.dtypes import F32, F64, I64, STRING
from lowerline.support.errors import ModelError

_UNUSED = "_Unused"


def _per_feature(b: Builder, x: Tensor, values: Sequence[float], what: str) -> Tensor:
    """One value for each feature, or one for all."""
    if len(values) == 1:
        return b.constant(np.array(values[0], x.dtype))
    features = b.product(x.shape[-1:])
    b.check(features == len(values), "there are {} {} for {} features", len(values), what, features)
    return b.constant(np.array(values, x.dtype))


@rule("ArrayFeatureExtractor", domain=ML)
def array_feature_extractor(b: Builder, x: Tensor, indices: Tensor) -> Tensor:
    b.check_range(indices, 0, x.shape[x.axis(-1)])
    x, flat = b.view(x, [1, x.size]) if x.rank == 1 else x, b.view(indices, [indices.size])
    return b.compute([*x.shape[:-1], flat.size], lambda *i: x[*i[:-1], flat[i[-1]]])


@rule("Binarizer", domain=ML)
def binarizer(b: Builder, x: Tensor, *, threshold: float = 0.0) -> Tensor:
    return (x.cast(x.dtype if dtypes.is_float(x.dtype) else F64) > threshold).cast(x.dtype)


@rule("FeatureVectorizer", domain=ML)
def feature_vectorizer(b: Builder, *inputs: Tensor, inputdimensions: Sequence[int]) -> Tensor:
    pieces = []
    for x, width in zip(inputs, counted("inputdimensions", inputdimensions, len(inputs))):
        rows = b.Flatten(x, axis=int(x.rank > 1))
        pieces.append(b.pad(rows.cast(F32), [0, 0], [0, b.size(width) - rows.shape[1]]))
    return b.concat(pieces, 1)


@rule("Imputer", domain=ML)
def imputer(
    b: Builder,
    x: Tensor,
    *,
    imputed_value_floats: Sequence[float] = (),
    imputed_value_int64s: Sequence[int] = (),
    replaced_value_float: float = 0.0,
    replaced_value_int64: int = 0,
) -> Tensor:
    old = replaced_value_float if dtypes.is_float(x.dtype) else replaced_value_int64
    new = _per_feature(b, x, imputed_value_floats or imputed_value_int64s, "imputed values")
    return b.select(x.isnan() if old != old else x == old, new, x)


@rule("Normalizer", domain=ML)
def normalizer(b: Builder, x: Tensor, *, norm: str = "MAX") -> Tensor:
    x, axis = x.cast(F64 if x.dtype == F64 else F32), min(x.rank - 1, 1)
    match one_of("norm", norm, "MAX", "L1", "L2"):
        case "MAX":
            size = b.max(b.select(x.isnan(), -np.inf, x), axis, True)  # as in ONNX Runtime
        case "L1":
            size = b.sum(abs(x), axis, True)
        case _:
            size = b.sum(x * x, axis, True).sqrt()
    return b.select(size == 0, x, x / size).cast(F32)


@rule("Scaler", domain=ML)
def scaler(
    b: Builder, x: Tensor, *, offset: Sequence[float] = (0.0,), scale: Sequence[float] = (1.0,)
) -> Tensor:
    x = x.cast(F64 if x.dtype == F64 else F32)
    centred = x - _per_feature(b, x, offset, "offsets")
    return (centred * _per_feature(b, x, scale, "scales")).cast(F32)


@rule("OneHotEncoder", domain=ML)
def one_hot_encoder(
    b: Builder,
    x: Tensor,
    *,
    cats_int64s: Sequence[int] = (),
    cats_strings: Sequence[str] = (),
    zeros: int = 1,
) -> Tensor:
    categories = class_labels(cats_int64s, cats_strings)
    found = positions_in(b, categories, x if x.dtype == STRING else x.cast(I64))
    if not zeros:
        b.check(b.min(found).item() >= 0, "a value is in none of the categories")
    return b.compute([*x.shape, len(categories)], lambda *i: found[i[:-1]] == i[-1], F32)


@rule("CategoryMapper", domain=ML)
def category_mapper(
    b: Builder,
    x: Tensor,
    *,
    cats_int64s: Sequence[int] = (),
    cats_strings: Sequence[str] = (),
    default_int64: int = -1,
    default_string: str = _UNUSED,
) -> Tensor:
    numbers, names = np.array(cats_int64s, I64), np.array(cats_strings, STRING)
    if x.dtype == STRING:
        return translated(b, x, names, numbers, default_int64)
    return translated(b, x, numbers, names, default_string)


def _column(lists: dict[str, Any], stem: str) -> np.ndarray:
    """The one attribute among `stem_floats`, `stem_strings` and so on."""
    types = {"floats": F32, "int64s": I64, "strings": STRING, "tensor": None}
    given = [np.asarray(lists[key], t) for s, t in types.items() if (key := f"{stem}_{s}") in lists]
    if len(given) != 1:
        raise ModelError(f"expected one list of {stem}, not {len(given)}")
    return given[0].ravel()


@rule("LabelEncoder", domain=ML)
def label_encoder(
    b: Builder,
    x: Tensor,
    *,
    classes_strings: Sequence[str] | None = None,
    default_float: float = -0.0,
    default_int64: int = -1,
    default_string: str = _UNUSED,
    default_tensor: np.ndarray | None = None,
    **lists: Any,
) -> Tensor:
    if classes_strings is not None:  # the first version numbers its classes
        return category_mapper(
            b,
            x,
            cats_int64s=range(len(classes_strings)),
            cats_strings=classes_strings,
            default_int64=default_int64,
            default_string=default_string,
        )
    keys, values = _column(lists, "keys"), _column(lists, "values")
    default = {"O": default_string, "f": default_float}.get(values.dtype.kind, default_int64)
    if default_tensor is not None:
        (default,) = counted("default_tensor", default_tensor.ravel().tolist(), 1)
    return translated(b, x, keys, values, default)
