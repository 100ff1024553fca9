"""Lookup tables and their vocabulary files, against what TensorFlow makes of them."""

import numpy as np
import pytest
from models import normal
from tensorflow_cases import example, texts
from tensorflow_graphs import check, check_saved, tf

import lowerline

lookup, v1 = tf.lookup, tf.compat.v1
WHOLE_LINE, LINE_NUMBER = lookup.TextFileIndex.WHOLE_LINE, lookup.TextFileIndex.LINE_NUMBER
WORDS = np.array([["cat", "", b"\xff\0"], ["émeu", "dog", "\ufeffcat"]], object)
IDS = np.int64([[7, -3, 0], [2**40, 1, 7]])
FEEDS = {"words": WORDS, "ids": IDS}


def table(keys, values, default):
    return lookup.StaticHashTable(lookup.KeyValueTensorInitializer(keys, values), default)


def save(folder, tables, function):
    module, specs = tf.Module(), [tf.TensorSpec([None] * 2, x.dtype) for x in FEEDS.values()]
    module.tables = tables
    tf.saved_model.save(module, str(folder), tf.function(function).get_concrete_function(*specs))
    return folder


def test_tables_of_a_graph_def(backend):
    def results(words, ids):
        tables = {
            table([b"dog", b"\xff\0", b"cat", b"dog"], np.int64([5, 6, 7, 5]), -1): words,
            table(["", "émeu"], [b"none", b"\xfe"], "?"): words,
            table(np.int64([7, 2**40, -3]), ["a", "b", ""], "?"): ids,
            table(tf.range(8, dtype=tf.int64), tf.sqrt(tf.range(8.0)), np.nan): ids,
            table(np.int32([1, 0]), np.int32([4, 4]), 0): tf.cast(ids, tf.int32),
        }
        return [(t.lookup(x), t.size()) for t, x in tables.items()], tf.zeros([0], tf.string)

    check(backend, results, WORDS, IDS)


@pytest.mark.parametrize(
    "lines", [["ca cat\tcats\x0bémeu\x1c", "", b" \xff\0 \xff a\0 \0a " + b"x" * 99], [" "], []]
)
def test_words_are_looked_up_as_bytes(backend, lines):
    def results(lines):
        words = tf.strings.split(lines).values
        keys = ["", "a", "cat", "ca t", b"\xff\0", "émeu\x1c", "x" * 70, "\0a"]
        ids = table(texts(keys), tf.range(8, dtype=tf.int64), -1).lookup(words)
        return (
            ids,
            tf.equal(words, "cat"),
            tf.not_equal(words, ""),
            tf.cond(tf.size(ids) > 1, lambda: words, lambda: lines),
        )

    check(backend, results, texts(lines))


def test_tables_in_loops_and_branches(backend, tmp_path):
    numbers, names = table(["cat", "dog"], np.int64([1, 7]), 0), table(IDS[0], [*"abc"], "cat")

    def results(words, ids):
        total = tf.constant(0, tf.int64)
        for row in words:
            if total > 0:
                total *= tf.reduce_sum(numbers.lookup(row))
            else:
                total += tf.reduce_sum(numbers.lookup(names.lookup(ids)))
        return {"total": total}

    check_saved(backend, save(tmp_path, [numbers, names], results), FEEDS)


def test_tables_from_the_checkpoint(backend, tmp_path):
    mutable, dense = lookup.experimental.MutableHashTable, lookup.experimental.DenseHashTable
    tables = [
        mutable(tf.string, tf.float32, [0.0, 1.0]),
        mutable(tf.int64, tf.string, "?"),
        mutable(tf.int64, tf.int64, 3),
        dense(tf.int64, tf.float32, [9.0, 8.0], -1, -2),
        dense(tf.string, tf.int64, -1, "<empty>", "<deleted>"),
    ]
    tables[0].insert(["dog", "cat"], normal(2, 2))
    tables[1].insert(IDS[0], [*"abc"])
    tables[3].insert(IDS[0], normal(3, 2))
    tables[3].remove(IDS[0, :1])
    tables[4].insert(["dog", "émeu"], IDS[0, :2])

    def results(words, ids):
        found = [x.lookup(words[1] if x.key_dtype == tf.string else ids[1]) for x in tables]
        found += [
            tables[0].lookup(words),
            *(x.size() for x in tables),
            tf.sort(tables[1].export()[0]),
        ]
        return {str(k): x for k, x in enumerate(found)}

    check_saved(backend, save(tmp_path, tables, results), FEEDS)


def test_a_write_to_a_table_is_refused(tmp_path):
    seen = lookup.experimental.MutableHashTable(tf.string, tf.int64, 0)

    def results(words, ids):
        seen.insert(words, ids)
        return {"ids": seen.lookup(words)}

    with pytest.raises(lowerline.UnsupportedOpError, match="LookupTableInsertV2"):
        lowerline.InferenceSession(save(tmp_path, [seen], results), backend="interp")


FORMS = {
    "words": (b"a\n", (tf.string, WHOLE_LINE, tf.int64, LINE_NUMBER), {"value_index_offset": 2}),
    "two words": (b"a\nb\n", (tf.string, WHOLE_LINE, tf.int64, LINE_NUMBER), {"vocab_size": 2}),
    "inverse": (b"a\n", (tf.int64, LINE_NUMBER, tf.string, WHOLE_LINE), {}),
    "ids": (b"1\n", (tf.int64, WHOLE_LINE, tf.int64, LINE_NUMBER), {}),
    "weights": (b"a,b,1\n", (tf.string, 0, tf.float32, 2), {"delimiter": ","}),
    "counts": (b"1\ta\n", (tf.string, 1, tf.int32, 0), {"value_index_offset": 2}),
}
READ = [
    *((x, b"dog\r\ncat\r\n\xc3\xa9meu") for x in ("words", "two words", "inverse")),
    *((x, b"\xef\xbb\xbfcat\n dog\ndog \n\xe9meu\n\xff\0\n") for x in ("words", "inverse")),
    ("words", b"dog\rcat\r"),
    ("words", b"dog\ncat\n\r"),
    ("two words", b"dog\ncat\n\ndog\n"),
    ("ids", b" 7 \n-3\n+1\n1099511627776"),
    ("weights", b"cat,,1e-2\n,x, -.5 ,y\ndog,,inf\ncat,,0.01\n"),
    ("counts", b"5\tcat\tmore\n-1\tdog\n"),
]
REFUSED = [
    ("words", b"dog\n\ncat\n", "line 2 is empty"),
    ("words", b"dog\r\ncat\r\n\r\n", "line 3 is empty"),
    ("words", b"", "is empty"),
    ("words", b"dog\ncat\ndog\n", 'different values for the key "dog", in entries 1 and 3'),
    ("two words", b"dog\n", "it ends at line 1, but the model was saved with 2"),
    ("ids", b"\xef\xbb\xbf7\n", "line 1: .*7. is not a valid int64"),
    ("ids", b"1\n7.0\n", 'line 2: "7.0" is not a valid int64'),
    ("weights", b"cat;;1\n", "line 1 has fewer than 3 columns"),
    ("counts", b"3000000000\tcat\n", "is not a valid int32"),
]


@pytest.fixture(scope="module")
def with_vocabulary(tmp_path_factory):
    """Gives the folder of a form's model, with this content in its vocabulary file."""

    def saved(content, columns, options):
        (file := (folder := tmp_path_factory.mktemp("tables")) / "vocab.txt").write_bytes(content)
        default = "?" if columns[2] == tf.string else -1
        initializer = lookup.TextFileInitializer(str(file), *columns, **options)
        found = lookup.StaticHashTable(initializer, default)

        def results(words, ids):
            return {"y": found.lookup(words if columns[0] == tf.string else ids), "n": found.size()}

        return save(folder / "model", [found], results)

    def folder(form, content):
        (folders[form] / "assets/vocab.txt").write_bytes(content)
        return folders[form]

    folders = {name: saved(*form) for name, form in FORMS.items()}
    return folder


@pytest.mark.parametrize(("form", "content"), READ)
def test_vocabulary_files(with_vocabulary, form, content):
    """The model's file stays the same, so a cache that overlooked the vocabulary would show."""
    check_saved("native", with_vocabulary(form, content), FEEDS)


@pytest.mark.parametrize(("form", "content", "message"), REFUSED)
def test_vocabulary_files_that_tensorflow_refuses(with_vocabulary, form, content, message):
    with pytest.raises(tf.errors.OpError):
        tf.saved_model.load(str(folder := with_vocabulary(form, content)))
    with pytest.raises(lowerline.ModelError, match=f'"assets/vocab.txt".*{message}'):
        lowerline.InferenceSession(folder)


def test_assets_of_tensorflow_1(tmp_path):
    (file := tmp_path / "words.txt").write_text("dog\ncat\n")
    with tf.Graph().as_default(), v1.Session() as session:
        words = v1.placeholder(tf.string, [None, None])
        columns = tf.string, WHOLE_LINE, tf.int64, LINE_NUMBER
        found = v1.lookup.StaticHashTable(lookup.TextFileInitializer(str(file), *columns), -1)
        ports = {"words": words}, {"ids": found.lookup(words)}
        v1.saved_model.simple_save(session, str(tmp_path / "a"), *ports, v1.tables_initializer())
    file.unlink()
    check_saved("interp", (tmp_path / "a").rename(tmp_path / "moved"), {"words": WORDS})


def test_classify_and_regress_signatures(tmp_path):
    """A served model: records, a vocabulary with buckets, a cross, and sparse embeddings."""
    with tf.Graph().as_default(), v1.Session() as session:
        records = v1.placeholder(tf.string, [None])
        spec = {
            "words": tf.io.VarLenFeature(tf.string),
            "n": tf.io.FixedLenFeature([1], tf.int64, 3),
        }
        words, n = map(tf.io.parse_example(records, spec).get, spec)
        known = lookup.KeyValueTensorInitializer(["cat", "dog"], np.int64([0, 1]))
        ids = v1.lookup.StaticVocabularyTable(known, 6).lookup(words)
        weights = v1.Variable(normal(8, 2))
        crosses = tf.sparse.cross_hashed([words, n], 8)
        scores = sum(tf.nn.safe_embedding_lookup_sparse(weights, x) for x in (ids, crosses))
        classes = tf.tile([["no", "yes"]], [tf.size(records), 1])
        builder = v1.saved_model.Builder(str(folder := tmp_path / "model"))
        signatures = {
            "classify": v1.saved_model.classification_signature_def(records, classes, scores),
            "regress": v1.saved_model.regression_signature_def(records, scores[:, 0]),
        }
        session.run(weights.initializer)
        builder.add_meta_graph_and_variables(
            session, ["serve"], signatures, main_op=v1.tables_initializer()
        )
        builder.save()
    feeds = {
        "inputs": texts(
            [example(words=[b"dog", b"\xff", b"dog"], n=[7]), b"", example(words=[b"cat"])]
        )
    }
    check_saved("interp", folder, feeds, "regress")
    for _ in range(2):  # the second comes from the cache
        check_saved("native", folder, feeds, "classify")
