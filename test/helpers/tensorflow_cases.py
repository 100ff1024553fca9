"""Cases of TensorFlow's ops for text, features, random numbers, matrices and warps.

Each family is one graph, since a compile for each case would take far longer.
"""

from collections import defaultdict

import numpy as np
from models import normal
from tensorflow_graphs import node, tf

FAMILIES, REFUSALS = defaultdict(list), {}
f16, f32, f64, i32, i64, u64 = np.float16, np.float32, np.float64, np.int32, np.int64, np.uint64


def family(name):
    def case(ops, *inputs, **attributes):
        FAMILIES[name] += [(op, node(op, inputs, attributes)) for op in ops.split()]

    return case


def refused(op, message, /, *inputs, **attributes):
    REFUSALS[f"{op}: {message}"] = message, node(op, inputs, attributes)


def texts(items):
    return np.array(items, object)


TEXTS = texts(
    [
        " The cat,  the DOG!\t",
        "",
        "ÉMEU\u00a0İ ß\x1c€ ",
        b"a\xff\0b \xe2\x82 \xf0\x9f",
        ",a,,b,",
        "x" * 70,
    ]
)
GRID, NOTHING = TEXTS.reshape(2, 3), texts([])

case = family("strings")
case("StringLower StringUpper StringStrip StringLength", GRID)
case("StringLower StringUpper", TEXTS, encoding="utf-8")
case("StringLength", TEXTS, unit="UTF8_CHAR")
case("StringLower StringStrip StringLength", NOTHING)
case("Substr", TEXTS[2:], i32([1, -3, 6, 0]), i32([2, 9, 1, -1]))
case("Substr", TEXTS[[0, 2]], i64([[-4], [1]]), i64([[3], [5]]), unit="UTF8_CHAR")
case("StringJoin", (GRID, texts("é"), GRID), separator="--")
case("Add", GRID, TEXTS[:3])
for axes in ([0, 1], [1, 0], [-1]):
    case("ReduceJoin", GRID, axes, separator="|")
case("ReduceJoin", GRID[:, :0], 1, keep_dims=True)
case("UnsortedSegmentJoin", TEXTS.reshape(3, 2), i32([2, 2, 0]), i32(4), separator="|")
case("UnsortedSegmentJoin", TEXTS, i64([0, 2, 0, 2, 0, 2]), 3, separator="|")
case("StaticRegexFullMatch", TEXTS, pattern=r".*a.*|\pL+")
case("RegexFullMatch", TEXTS, texts("x+|"))
for pattern, rewrite in [
    (r'[!"#$%&()\*\+,-\./:;<=>?@\[\\\]^_`{|}~\']', ""),
    ("[[:punct:]]", " "),
    ("[^a-z]", "_"),
    (r"[\pL,]", ""),
    ("[a€]", "b"),
    ("he ", "é"),
    (r"(\w)(a)?", r"<\2\\\1\0>"),
    ("a*", "-"),
    (r"^|\b|$", "|"),
]:
    case("StaticRegexReplace", TEXTS, pattern=pattern, rewrite=rewrite)
    case("RegexReplace", TEXTS, texts(pattern), rewrite, replace_global=False)
case("StringToNumber", texts([" 1.5", "-1e3", "inf", "NaN", "0x10", ".5 ", "1e99"]))
case("StringToNumber", texts([["-7", "+9007199254740993"]]), out_type=i64)
case("EncodeBase64", TEXTS)
case("EncodeBase64", TEXTS, pad=True)
case("DecodeBase64", texts(["", "YQ", "YQ==", "-_8", "YWJj"]))
WAV = tf.audio.encode_wav(normal(5, 2) / 3, 8000).numpy()
for channels, samples in [(-1, -1), (3, 7), (1, 2)]:
    case("DecodeWav", texts(WAV), desired_channels=channels, desired_samples=samples)
refused("DecodeWav", "is no WAV file", texts(WAV[:20]))
refused("DecodeWav", "must be complete", texts(WAV[:-3]))
for dtype, order in ((np.uint8, True), (np.int16, False), (f32, True), (np.complex64, False)):
    case(
        "DecodeRaw",
        texts([["abcdefgh", b"\0\1\2\3\xff\5\6\7"]]),
        out_type=dtype,
        little_endian=order,
    )
case("DecodePaddedRaw", TEXTS, i32(8), out_type=i32)
NUMBERS = f32([[0, -1.5, 1e10], [1 / 3, np.inf, np.nan]])
case("AsString", NUMBERS)
case("AsString", NUMBERS, precision=2, scientific=True, width=11, fill="-")
case("AsString", NUMBERS.astype(f64), shortest=True, width=7, fill="0")
case("AsString", i64([0, -7, 2**62]))
case("AsString", np.int8([3, -7]), width=4, fill="+")
case("AsString", np.array([True, False]))
case("AsString", TEXTS, width=4)
case("StringFormat", (NUMBERS, i32(3), GRID, texts("a\n")), template="a%s, %s%s%s")
case(
    "StringFormat",
    (np.arange(60).reshape(3, 4, 5), NUMBERS > 0),
    template="@ @",
    placeholder="@",
    summarize=1,
)
case(
    "StringFormat", (np.arange(9), np.zeros(0), f64([0.1, 1 / 3])), template="%s%s%s", summarize=-1
)
refused("Substr", "position 2 is out of range", texts(["a"]), 2, 1)
refused("StringToNumber", '"1,5" is not a valid', texts(["1,5"]))
refused("StringToNumber", "not a valid int32", texts(["3000000000"]), out_type=i32)
refused("DecodeBase64", "not URL-safe base64", texts(["+/8"]))
refused("DecodeRaw", "equally long", texts(["a", "bc"]), out_type=np.uint8)
refused("RegexReplace", "cannot use the pattern", TEXTS, texts("("), "")

case = family("tokens")
for separator, most in (("", -1), ("", 1), (",", 2), (", ", -1), ("", 0)):
    case("StringSplitV2", TEXTS, separator, maxsplit=most)
case("StringSplitV2", NOTHING, texts(" "))
case("StringSplit", TEXTS, texts(" ,"))
case("StringSplit", TEXTS, ", ", skip_empty=False)
case("StringSplit", TEXTS, "")
for widths, pad, short in (([1, 2], 0, False), ([3], -1, False), ([6, 5], 1, True)):
    ends = {"separator": "_", "left_pad": "<", "right_pad": ">", "pad_width": pad}
    case(
        "StringNGrams",
        TEXTS,
        i32([0, 0, 1, 6]),
        ngram_widths=widths,
        preserve_short_sequences=short,
        **ends,
    )
case("UnicodeDecode UnicodeDecodeWithOffsets", GRID, input_encoding="UTF-8")
case("UnicodeDecodeWithOffsets", TEXTS, input_encoding="utf8", errors="ignore", Tsplits=i32)
case(
    "UnicodeDecode",
    TEXTS,
    input_encoding="UTF-8",
    replacement_char=63,
    replace_control_characters=True,
)
case(
    "UnicodeDecode", TEXTS, input_encoding="UTF-8", errors="ignore", replace_control_characters=True
)
case(
    "UnicodeDecodeWithOffsets",
    texts(["a😀\ufffdé".encode("utf-16-be")]),
    input_encoding="UTF-16-BE",
)
CODES = i32([97, 0x1F600, 0xD800, -1, 0x110000, 233, 0xFFFF, 0xFDD0])
case("UnicodeEncode", CODES, i64([0, 2, 2, 8]), output_encoding="UTF-8")
case("UnicodeEncode", CODES, i32([0, 8]), output_encoding="UTF-16-BE", replacement_char=63)
case("UnicodeEncode", CODES, i32([0, 8]), output_encoding="UTF-8", errors="ignore")
case("UnicodeTranscode", GRID, input_encoding="latin1", output_encoding="UTF-32-BE")
refused("UnicodeDecode", "is not valid utf-8", TEXTS, input_encoding="UTF-8", errors="strict")
refused("UnicodeEncode", "must ascend from 0 to 8", CODES, i64([0, 9]), output_encoding="UTF-8")

case = family("hashes")
SIZES = texts([bytes(range(7, 7 + n)) for n in (*range(18), 32, 33, 64, 65, 200)] + [*TEXTS])
case("StringToHashBucket StringToHashBucketFast", SIZES, num_buckets=2**63 - 1)
case("StringToHashBucketStrong", SIZES, num_buckets=10**9 + 7, key=[-3, 2**40])
for data in (GRID, TEXTS, normal(2, 3, 2)):
    case("Fingerprint", data, "farmhash64")
INDICES, SHAPE = i64([[0, 1], [0, 3], [2, 0], [2, 2], [2, 3]]), i64([4, 4])
VALUES, IDS, SPLITS = normal(5), i64([5, -2, 0, 2**40, 5]), i64([0, 2, 2, 5, 5])
COLUMNS = (INDICES, INDICES[1:]), (TEXTS[:5], IDS[1:]), (SHAPE, SHAPE), (i64([[1, 2]] * 4),)
HASHED = {"hashed_output": True, "hash_key": 0xDECAFCAFFE}
JOINED = {"hashed_output": False, "hash_key": 0, "num_buckets": 0}
case("SparseCross", *COLUMNS, **HASHED, num_buckets=0, out_type=i64, internal_type=i64)
case(
    "SparseCross",
    (),
    (),
    (),
    (GRID, GRID[:, :2]),
    **HASHED,
    num_buckets=99,
    out_type=i64,
    internal_type=i64,
)
case("SparseCross", (), (), (), (GRID, GRID), **JOINED, out_type=tf.string, internal_type=tf.string)
case("SparseCrossV2", *COLUMNS, "+")
case("SparseCrossV2", (), (), (), (GRID, GRID), "+")
COLUMNS = (IDS,), (SPLITS,), (INDICES,), (TEXTS[:5],), (SHAPE,), COLUMNS[3]
ORDER = {"input_order": "SDR", "out_row_splits_type": i64}
case("RaggedCross", *COLUMNS, **HASHED, **ORDER, num_buckets=1000, out_values_type=i64)
case("RaggedCross", *COLUMNS, **JOINED, **ORDER, out_values_type=tf.string)

case = family("ragged")
ROWS, PAIRS, OUTER = INDICES[:, 0], normal(5, 2), i64([0, 1, 1, 4])
BY_IDS, BY_SPLITS = ["FIRST_DIM_SIZE", "VALUE_ROWIDS"], ["ROW_SPLITS"]
for shape, values, default, parts, kinds in [
    (i64(-1), TEXTS[:5], "?", (SPLITS,), BY_SPLITS),
    (i64([-1, 2]), IDS, i64(9), (i64(4), ROWS), BY_IDS),
    (i64([5, 4, -1]), PAIRS, f32([7, 8]), (SPLITS,), BY_SPLITS),
    (i64([2, -1, -1]), VALUES, 0.5, (OUTER, SPLITS), BY_SPLITS * 2),
    (i64(-1), VALUES, 0.5, (i64(3), i64([0, 2, 2]), ROWS), BY_IDS + BY_IDS[1:]),
    (i64(-1), VALUES[:0], 0.5, (i64(2), ROWS[:0]), BY_IDS),
]:
    case("RaggedTensorToTensor", shape, values, default, parts, row_partition_types=kinds)
case("RaggedTensorToSparse", (OUTER, SPLITS), PAIRS)
case("RaggedGather", (OUTER, SPLITS), PAIRS, i32([[2, 0], [1, 2]]), OUTPUT_RAGGED_RANK=3)
case("RaggedGather", (SPLITS.astype(i32),), TEXTS[:5], i64([2, 2, 1]), OUTPUT_RAGGED_RANK=1)
case("RaggedRange", i32([0, 5, 9, 3]), i32([3, 0, 0, 3]), i32([2, -2, 1, 1]))
case("RaggedRange", f32(0.5), f32([2, 0]), 0.25, Tsplits=i32)
case("RaggedFillEmptyRows", i64([2, 0, 2, 0, 4]), VALUES, i64(6), f32(9))
case("RaggedBincount", SPLITS, i32([1, 1, 0, 9, 2]), i32(3), VALUES)
case("RaggedBincount", SPLITS, i32([1, 1, 0, 9, 2]), 3, VALUES[:0], binary_output=True)
refused("RaggedGather", "index 4 is out of range", (SPLITS,), IDS, i32([4]), OUTPUT_RAGGED_RANK=1)
refused("RaggedTensorToSparse", "must ascend", (i64([0, 3, 2, 5]),), IDS)
refused("RaggedRange", "step cannot be 0", i32([1]), 2, 0)

case = family("sparse")
SPARSE, MIXED = (INDICES, VALUES, SHAPE), (INDICES[[3, 1, 4, 0, 2]], TEXTS[:5], SHAPE)
case("SparseReshape", INDICES, SHAPE, [2, -1, 2])
case("SparseReorder", *MIXED)
case("SparseToDense", INDICES, SHAPE, TEXTS[:5], "?")
case("SparseFillEmptyRows", *MIXED, "?")
case("SparseFillEmptyRows", INDICES[:0], IDS[:0], SHAPE, i64(3))
case("SparseSlice", *SPARSE, i64([0, 1]), i64([3, 9]))
case("SparseConcat", *zip(SPARSE, (INDICES[2:], VALUES[2:], [4, 5])), concat_dim=-1)
case("SparseTensorDenseMatMul", *SPARSE, normal(4, 3))
case("SparseTensorDenseMatMul", *SPARSE, normal(3, 4), adjoint_a=True, adjoint_b=True)
case("SparseTensorDenseAdd", *SPARSE, normal(4, 4))
case("SparseDenseCwiseAdd SparseDenseCwiseMul SparseDenseCwiseDiv", *SPARSE, normal(4, 1))
case("SparseReduceSum SparseReduceMax", *SPARSE, [-1], keep_dims=True)
case("SparseReduceSum SparseReduceMax", INDICES, -abs(VALUES), SHAPE, [0, 1])
case("SparseBincount", INDICES, i64([1, 1, 0, 9, 2]), SHAPE, i64(3), VALUES)
case("SparseBincount", INDICES[:, 1:], i32([1, 1, 0, 9, 2]), [4], 3, VALUES[:0])
case("SparseReduceSumSparse SparseReduceMaxSparse", *SPARSE, [0])
case("SparseReduceSumSparse", *SPARSE, [0, 1], keep_dims=True)
case("SparseSoftmax", MIXED[0], VALUES, SHAPE)
case("SparseAdd", *SPARSE, i64([[0, 3], [1, 1], [2, 0]]), f32([-VALUES[1], 0, 9]), SHAPE, f32(0.1))
BINS = i64([1, 1, 0, 9, 2])
case("DenseCountSparseOutput", BINS, VALUES, binary_output=False, minlength=12)
case("DenseCountSparseOutput", INDICES, BINS[:0], binary_output=False, maxlength=3)
case("SparseCountSparseOutput", INDICES, BINS, SHAPE, VALUES[:0], binary_output=True)
case("RaggedCountSparseOutput", SPLITS, BINS, VALUES, binary_output=False)
case("HistogramFixedWidth", f32([[-np.inf, 0, 0.4], [0.8, 2, 99]]), f32([0, 2]), i32(5))
refused("SparseReshape", "cannot reshape 4x4", INDICES, SHAPE, i64([3, -1]))
refused("SparseFillEmptyRows", "row 2 is out of range", INDICES, VALUES, i64([2, 4]), 0.0)
refused("SparseTensorDenseMatMul", "out of range", INDICES, VALUES, i64([4, 3]), normal(3, 2))


def example(**features):
    record = tf.train.Example()
    for key, values in features.items():
        kind = {"w": "bytes_list", "x": "float_list", "n": "int64_list"}[key[0]]
        record.features.feature[key].SetInParent()
        if values is not None:
            getattr(record.features.feature[key], kind).value.extend(values)
    return record.SerializeToString()


case = family("examples")
RECORDS = texts(
    [
        example(x=[1, 2], n=[-1, 2**40, 3, 4], w=[b"a", b"\xff"], word=[b"b"]),
        example(x=[3, 4], n=[], w=None),
        example(x=[0, 0], n=[9]) + example(x=[5, 6], n=[7, 8], word=[b""]),
    ]
)
DENSE, DEFAULTS = ["x", "word", "n"], (f32([]), texts("?"), i64(-9))
FORMS = {"sparse_types": [tf.string, i64], "dense_shapes": [[2, 1], [], [None, 2]]}
RAGGED = {"ragged_value_types": [f32], "ragged_split_types": [i32], "num_sparse": 2}
for records in (RECORDS, RECORDS[:0], RECORDS[0, ...]):
    case("ParseExampleV2", records, [], ["w", "none"], DENSE, ["xs"], DEFAULTS, **FORMS, **RAGGED)
LISTS = {"ragged_value_types": [tf.string, i64], "ragged_split_types": [i64, i64], "num_sparse": 0}
for records in (RECORDS, RECORDS[0, ...]):
    case(
        "ParseExampleV2",
        records,
        [],
        [],
        [],
        ["w", "n"],
        (),
        sparse_types=[],
        dense_shapes=[],
        **LISTS,
    )
case("ParseExample", RECORDS, [], ["w", "none"], DENSE, DEFAULTS, **FORMS)
KEYS = {"num_sparse": 2, "sparse_keys": ["w", "none"], "dense_keys": DENSE}
case("ParseSingleExample", RECORDS[0, ...], DEFAULTS, **FORMS, **KEYS)
for message, records, key, default in [
    ("record 1 is no serialized", texts([RECORDS[0], "text"]), "x", f32([0, 0])),
    ('"x" needs a int64_list, but has a float_list', RECORDS, "x", i64([])),
    ('"none" is missing', RECORDS, "none", i64([])),
    ('"n" must have 2 values', RECORDS, "n", i64([0, 0])),
]:
    refused(
        "ParseExample",
        message,
        records,
        [],
        [],
        [key],
        (default,),
        sparse_types=[],
        dense_shapes=[[2]],
    )

case = family("stateless")
SIZE = i32([3, 5])
SEED, STREAM = i32([7, -3]), (u64([2**63 + 5]), u64([2**64 - 2, 9]), i32(1))
case("StatelessRandomGetKeyCounter StatelessRandomGetKeyCounterAlg", i64([2**40, -1]))
case("StatelessRandomGetAlg")
case("StatelessRandomUniform StatelessRandomNormal", SIZE, SEED)
for dtype in (f16, f32, f64):
    case("StatelessRandomUniformV2 StatelessRandomNormalV2", SIZE, *STREAM, dtype=dtype)
case("StatelessRandomUniformFullInt", SIZE, SEED, dtype=i32)
case("StatelessRandomUniformFullIntV2", SIZE, *STREAM)
case("StatelessRandomUniformInt", SIZE, SEED, i32(-(2**31)), i32(7))
case("StatelessRandomUniformIntV2", SIZE, *STREAM, i64(-5), i64(2**50))
case("StatelessMultinomial", f32([[0, 1, -np.inf, 2, np.nan], [np.inf, 0, 0, 0, 0]]), i32(9), SEED)
refused("StatelessRandomUniformInt", "less than maxval", i32([1]), SEED, i32(3), i32(3))

case = family("matrices")
SQUARES, SIDES = normal(2, 4, 4) + np.eye(4, dtype=f32)[::-1] * 3, normal(2, 4, 3)
SINGULAR = f32([[1, 2], [2, 4]])
case("MatrixInverse MatrixDeterminant LogMatrixDeterminant", SQUARES)
case("MatrixDeterminant LogMatrixDeterminant", SINGULAR)
case("MatrixInverse", SQUARES[0].astype(f64), adjoint=True)
case("MatrixInverse Cholesky", SQUARES[:, :0, :0])
case("MatrixSolve", SQUARES, SIDES, adjoint=True)
case("MatrixSolveLs", SQUARES[..., :3], SIDES, f64(0))
case("MatrixSolveLs", SQUARES[:, :2], SIDES[:, :2], f64(0.5))
for lower, adjoint in ((True, False), (False, False), (True, True)):
    case("MatrixTriangularSolve", SQUARES[:1, ::-1], SIDES, lower=lower, adjoint=adjoint)
case("Cholesky", np.tril(SQUARES @ SQUARES.transpose(0, 2, 1)))
refused("MatrixInverse", "not invertible", SINGULAR)
refused("MatrixSolve", "not invertible", SINGULAR, SINGULAR)

case = family("warps")
IMAGES = np.random.default_rng(0).uniform(0, 1, (2, 7, 9, 3)).astype(f32)
PIXELS = (IMAGES * 255).astype(np.uint8)
for kernel in "lanczos1 lanczos3 lanczos5 gaussian box triangle keyscubic mitchellcubic".split():
    case(
        "ScaleAndTranslate",
        IMAGES,
        i32([3, 14]),
        f32([0.4, 1.7]),
        f32([0, -1.3]),
        kernel_type=kernel,
    )
case("ScaleAndTranslate", PIXELS, i32([4, 3]), f32([0.5, 0.3]), f32([1, 0]), antialias=False)
MAPS = f32([[2.1, 0.7, -13.3, -1.3, 2.9, 3.1, 0.01, 0.02], [1, 0, -0.5, 0, 1, 1.5, 0, -0.25]])
for mode in ("CONSTANT", "NEAREST", "REFLECT", "WRAP"):
    options = {"fill_mode": mode, "interpolation": "BILINEAR"}
    case("ImageProjectiveTransformV3", IMAGES, MAPS, i32([8, 11]), f32(0.5), **options)
case("ImageProjectiveTransformV2", PIXELS, MAPS[1:], i32([6, 9]), interpolation="NEAREST")
COLORS = np.concatenate([IMAGES.reshape(1, -1, 3), f32([[[0, 0, 0], [0.5] * 3, [1, 1, 0]]])], 1)
case("RGBToHSV HSVToRGB", COLORS)
case("AdjustHue", COLORS, f32(-0.3))
case("AdjustSaturation AdjustContrastv2", COLORS, f32(1.4))

DRAWS = []
"""Ops whose numbers only have TensorFlow's distribution. Each column has one of its own."""
MANY, RATES = i32([4000, 4]), f32([0.2, 1, 7.5, 300])
for op, *inputs, attributes in [
    ("RandomUniform", MANY, {"dtype": f32, "seed": 1}),
    ("RandomStandardNormal", MANY, {"dtype": f32, "seed": 1}),
    ("RandomUniformInt", MANY, i32(-3), i32(4), {"seed": 1}),
    ("TruncatedNormal", MANY, {"dtype": f32, "seed": 1}),
    ("StatelessTruncatedNormal", MANY, SEED, {}),
    ("StatelessTruncatedNormalV2", MANY, *STREAM, {"dtype": f64}),
    ("Multinomial", np.tile(f32([0, 1, -np.inf, 2]), (4000, 1)), i32(2), {"seed": 1}),
    ("RandomGamma", [4000], RATES, {"seed": 1}),
    ("StatelessRandomGammaV2", MANY, SEED, RATES, {}),
    ("StatelessRandomGammaV3", MANY, *STREAM, RATES, {}),
    ("RandomPoissonV2", [4000], RATES, {"seed": 1}),
    ("StatelessRandomPoisson", MANY, SEED, RATES, {"dtype": f32}),
    ("StatelessRandomBinomial", MANY, SEED, f32([0, 1, 9, 500]), f32([0.5, 0.3, 0.9, 0.4]), {}),
    ("RandomShuffle", np.arange(8000)[:, None], {"seed": 1}),
    ("StatelessShuffle", np.arange(8000)[:, None], *STREAM, {}),
]:
    DRAWS.append((op, node(op, inputs, attributes)))
