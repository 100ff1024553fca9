import io

import numpy as np
import pytest
from models import assert_matches_onnxruntime, node_model, run_node
from PIL import Image

import lowerline


def texts(*values):
    return np.array(values, object)


def test_concatenation_broadcasts(backend):
    result = run_node(backend, "StringConcat", texts(["a"], ["é"]), texts("", "ß"), dynamic=True)
    assert result.tolist() == [["a", "aß"], ["é", "éß"]]


@pytest.mark.parametrize("options", [{}, {"maxsplit": 1}, {"delimiter": " ", "maxsplit": 2}])
def test_splitting(backend, options):
    model = node_model("StringSplit", [texts(" a  b c ", " ", "d")], outputs=2, **options)
    assert_matches_onnxruntime(backend, *model)


def test_normalizing_leaves_an_empty_string_if_nothing_else(backend):
    options = {"stopwords": ["The"], "case_change_action": "UPPER"}
    kept = run_node(backend, "StringNormalizer", texts(["the", "école"]), **options)
    assert kept.tolist() == [["ÉCOLE"]]
    assert run_node(backend, "StringNormalizer", texts("THE"), **options).tolist() == [""]


@pytest.mark.parametrize(
    "pattern",
    [
        r"\w+",
        r"[[:upper:]][^[:digit:]]*",
        r"\pL+\z",
        r"[\p{Nd}.]+",
        r"\Q1.5\E",
        r"(?<x>\x{e9})t[]é]",
    ],
)
def test_patterns_are_those_of_re2(pattern):
    given = texts("Abc", "été", "1.5", "1x5", "٣", "Abc\n", "")
    assert_matches_onnxruntime("interp", *node_model("RegexFullMatch", [given], pattern=pattern))


def test_a_bad_pattern_is_refused():
    with pytest.raises(lowerline.Error, match=r'cannot use the pattern "\(a"'):
        run_node("interp", "RegexFullMatch", texts("a"), pattern="(a")


def test_an_image_is_decoded_or_else_empty(backend):
    pixels, file = np.arange(18, dtype=np.uint8).reshape(2, 3, 3), io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    data = np.frombuffer(file.getvalue(), np.uint8)
    decoded = run_node(backend, "ImageDecoder", data, pixel_format="BGR")
    np.testing.assert_array_equal(decoded, pixels[..., ::-1], strict=True)
    assert run_node(backend, "ImageDecoder", data[:40]).shape == (0, 0, 3)


@pytest.mark.parametrize(("mode", "kind"), [("IDF", "int64s"), ("TFIDF", "strings")])
def test_ngrams_with_skips(backend, mode, kind):
    tokens = np.random.default_rng(0).integers(0, 4, (3, 30))
    pool = np.array([2, 0, 1, 1, 0, 2, 2, 0, 0, 1, 2, 2, 1, 0])
    if kind == "strings":
        tokens, pool = (x.astype(str).astype(object) for x in (tokens, pool))
    model = node_model(
        "TfIdfVectorizer",
        [tokens],
        dynamic=True,
        mode=mode,
        min_gram_length=1,
        max_gram_length=3,
        max_skip_count=2,
        ngram_counts=[0, 2, 8],
        ngram_indexes=range(7),
        weights=[0.5, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0],
        **{f"pool_{kind}": pool.tolist()},
    )
    assert_matches_onnxruntime(backend, *model)


def test_a_pattern_cannot_backtrack():
    given = texts("a" * 100 + "!", "a" * 100)
    assert run_node("interp", "RegexFullMatch", given, pattern="(a+)+").tolist() == [False, True]


@pytest.mark.parametrize(
    "options",
    [
        {"tokenexp": "a|ab|é+"},
        {"tokenexp": ".", "mark": 1},
        {"tokenexp": ".+"},
        {"separators": [" ", "(,)|,;"]},
        {"separators": [""]},
    ],
)
def test_tokens(options):
    options = {"mark": 0, "mincharnum": 1, "pad_value": "#", "domain": "com.microsoft", **options}
    for x in (texts("ab a,;éé", "b"), texts("a\nb\r\n", ""), texts("", "")):
        model, feeds = node_model("Tokenizer", [x], **options)
        model.opset_import.add(domain="com.microsoft", version=1)
        assert_matches_onnxruntime("interp", model, feeds)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [12_000, 100_000])
def test_an_image_that_declares_too_many_pixels_is_refused(side):
    data = np.frombuffer(f"P5 {side} {side} 255 ".encode(), np.uint8)
    with pytest.raises(lowerline.Error, match="at most 134217728 pixels"):
        run_node("interp", "ImageDecoder", data)


def test_only_the_image_formats_of_the_specification_are_decoded():
    Image.new("RGB", (2, 2)).save(file := io.BytesIO(), "GIF")
    assert run_node("interp", "ImageDecoder", np.frombuffer(file.getvalue(), np.uint8)).size == 0


def test_ngrams_skip_no_further_than_the_input_is_long(backend):
    pool = {"ngram_counts": [0, 0], "ngram_indexes": [0], "pool_int64s": [1, 2], "mode": "TF"}
    lengths = {"min_gram_length": 2, "max_gram_length": 2, "max_skip_count": 2**63 - 1}
    assert run_node(backend, "TfIdfVectorizer", [1, 2, 1, 0, 2], **pool, **lengths).tolist() == [3]


@pytest.mark.parametrize("constant", [(), (0,)])
def test_a_single_token_that_matches_nothing(backend, constant):
    pool = {
        "ngram_counts": [0, 2],
        "ngram_indexes": [0, 1, 2, 3],
        "pool_int64s": [1, 2, 1, 2, 2, 1],
    }
    lengths = {"min_gram_length": 1, "max_gram_length": 2, "max_skip_count": 0, "mode": "TF"}
    result = run_node(backend, "TfIdfVectorizer", [2], constant=constant, **pool, **lengths)
    assert result.tolist() == [0, 1, 0, 0]
