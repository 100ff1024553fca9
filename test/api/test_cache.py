"""The compile cache saves time, and changes nothing else."""

import os
import pickle
import pwd
import resource
import tempfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from models import parse
from processes import output_of, run_script, start_script

import lowerline
from lowerline import cache, sources
from lowerline.lowering.rules import registry

X = np.array([1, -2], np.float32)
SCRIPT = """
    (y,) = lowerline.InferenceSession(sys.argv[1]).run(None, {"x": np.float32([1, -2])})
    print(y, *sorted({"onnx", "xdsl"} & set(sys.modules)))
"""


def scaling(factor):
    graph = "g (float[2] x) => (float[2] y) { scaled = Mul(x, w)\n y = Relu(scaled) }"
    return parse(graph, w=np.full(2, factor, np.float32))


def result(source, **options):
    return lowerline.InferenceSession(source, **options).run(None, {"x": X})[0].tolist()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("LOWERLINE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def path(tmp_path):
    onnx.save(scaling(3), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def test_two_processes_fill_it_at_once_and_a_third_needs_no_compiler(path):
    for process in [start_script(SCRIPT, path) for _ in range(2)]:
        assert output_of(process).startswith("[3. 0.]")
    assert run_script(SCRIPT, path) == "[3. 0.]"


@pytest.mark.parametrize("form", [str, lambda path: path.read_bytes(), onnx.load])
def test_a_model_is_compiled_once_for_each_content(path, compiles, form):
    assert result(form(path), cache=True) == result(form(path), cache=True) == [3, 0]
    assert len(compiles) == 1
    before = path.stat()
    onnx.save(scaling(5), path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert result(form(path), cache=True) == [5, 0]


def test_a_large_file_of_a_new_size_is_read_once(tmp_path, monkeypatch, compiles):
    large, reads, file_digest = scaling(3), [], sources.file_digest
    large.doc_string = " " * (17 << 20)
    onnx.save(large, path := tmp_path / "large.onnx")
    monkeypatch.setattr(
        sources, "file_digest", lambda *args, **kw: reads.append(args) or file_digest(*args, **kw)
    )
    assert result(path) == [3, 0]
    assert len(reads) == 1
    assert result(path) == [3, 0]
    assert len(compiles) == 1


@pytest.fixture
def written(tmp_path, path, monkeypatch):
    """What is new in the working, home, temporary and cache folders, which are all one."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return lambda: [x.name for x in tmp_path.iterdir() if x != path]


@pytest.mark.parametrize("form", [Path.read_bytes, onnx.load, lowerline.import_model])
def test_nothing_of_a_model_in_memory_is_written(path, written, form):
    session = lowerline.InferenceSession(form(path))
    for each in (session, pickle.loads(pickle.dumps(session))):
        assert each.run(None, {"x": X})[0].tolist() == [3, 0]
    assert not written()


def test_nothing_is_written_through_the_onnx_backend_unless_asked(written):
    assert lowerline.backend.run_model(scaling(3), [X]).y.tolist() == [3, 0] and not written()
    lowerline.backend.run_model(scaling(3), [X], cache=True)
    assert written() == ["cache"]


@pytest.mark.parametrize("choice, folders", [(None, ["cache"]), (False, []), ("own", ["own"])])
def test_a_pickle_keeps_the_choice(path, written, monkeypatch, choice, folders):
    with monkeypatch.context() as patch:
        patch.setenv("LOWERLINE_CACHE_DIR", "")
        data = pickle.dumps(lowerline.InferenceSession(path, cache=choice))
    pickle.loads(data).prepare()
    assert written() == folders


@pytest.mark.parametrize(
    "variables, folders",
    [
        ({"LOWERLINE_CACHE_DIR": ""}, []),
        ({"LOWERLINE_CACHE_DIR": "~/named"}, ["named"]),
        ({"LOWERLINE_CACHE_DIR": "~/named", "HOME": None}, []),
        ({"XDG_CACHE_HOME": "relative"}, [".cache"]),
        ({"XDG_CACHE_HOME": ""}, [".cache"]),
        *(({"HOME": home}, []) for home in (None, "", ".", "~", "{}/missing")),
    ],
)
def test_where_it_is(path, written, monkeypatch, variables, folders):
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    for name, value in ({"LOWERLINE_CACHE_DIR": None} | variables).items():
        monkeypatch.delenv(name, raising=False)
        if value is not None:
            monkeypatch.setenv(name, value.format(path.parent))
    assert bool(cache.location(True)) == bool(folders)
    assert result(path, cache=True) == [3, 0] and written() == folders


@pytest.mark.parametrize("choice", ["", 3])
def test_a_choice_that_means_nothing(path, choice):
    with pytest.raises(lowerline.InputError, match="cache must be None, True, False or a folder"):
        result(path, cache=choice)


def test_changed_external_data(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    onnx.save(scaling(3), path.name, save_as_external_data=True, location="w", size_threshold=0)
    assert result(path) == result(path) == [3, 0]
    (path.parent / "w").write_bytes(np.float32([7, 7]).tobytes())
    assert result(path) == [7, 0]


@pytest.mark.parametrize("change", ["truncated", "overwritten", "replaced"])
def test_external_data_that_change_after_loading(path, backend, change, monkeypatch):
    monkeypatch.chdir(path.parent)
    onnx.save(scaling(3), path.name, save_as_external_data=True, location="w", size_threshold=0)
    os.truncate(data := path.parent / "w", size := 8 << 20)  # small files are not mapped
    os.utime(data, (0, 0))
    ready, waiting = (lowerline.InferenceSession(path, backend=backend, cache=False) for _ in "12")
    ready.prepare()
    if change == "replaced":
        data.unlink()
    data.write_bytes(b"" if change == "truncated" else bytes(size))
    assert ready.run(None, {"x": X})[0].tolist() == [3, 0]
    if backend == "native" and change != "replaced":
        with pytest.raises(lowerline.ModelError, match="w has changed"):
            waiting.prepare()
    else:
        assert waiting.run(None, {"x": X})[0].tolist() == [3, 0]


def test_other_options_and_shapes(path, compiles):
    assert result(path) == result(path, threads=1) == result(path, optimize=False) == [3, 0]
    assert len(compiles) == 2
    assert result(path, outputs=["scaled"]) == [3, -6]
    session = lowerline.InferenceSession(path)
    session.set_input_shape("x", [2, 1])
    assert session.run(None, {"x": X[:, None]})[0].tolist() == [[3, 3], [0, 0]]


def test_a_registered_op_gets_no_stale_code(path, private_rules):
    assert result(path) == [3, 0]
    for offset in (1, 2):
        lowerline.register_op("Relu")(lambda b, x: x + offset)
        assert result(path) == [3 + offset, -6 + offset]


def test_a_file_that_is_deleted_after_loading(path):
    result(path)
    session = lowerline.InferenceSession(path)
    path.unlink()
    session.set_input_shape("x", [1])
    assert session.run(None, {"x": X[:1]})[0].tolist() == [3, 3]


def test_a_file_that_is_overwritten_after_loading(path):
    result(path)
    session = lowerline.InferenceSession(path)
    path.write_bytes(scaling(5).SerializeToString())
    assert session.run(None, {"x": X})[0].tolist() == [3, 0]
    session.set_input_shape("x", [1])
    for _ in range(2):
        with pytest.raises(lowerline.Error, match="has changed"):
            session.run(None, {"x": X[:1]})


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-1],
        lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:],
        lambda data: data[:32] + b"\xff" * 24 + data[56:],
    ],
)
def test_a_damaged_entry_is_replaced(path, folder, compiles, damage):
    result(path)
    for entry in folder.iterdir():
        entry.write_bytes(damage(entry.read_bytes()))
    assert result(path) == result(path) == [3, 0]
    assert len(compiles) == 2


def test_a_folder_that_cannot_be_made(path, monkeypatch):
    monkeypatch.setenv("LOWERLINE_CACHE_DIR", str(path / "below a file"))
    assert result(path) == [3, 0]


def test_entries_are_private_and_others_are_not_trusted(path, folder, compiles):
    result(path)
    assert not any(x.stat().st_mode & 0o077 for x in (folder, *folder.iterdir()))
    for entry in folder.iterdir():
        entry.chmod(0o666)
    assert result(path) == [3, 0]
    assert len(compiles) == 2


def test_a_folder_that_others_can_write_to_gets_a_private_one_inside(path, folder, compiles):
    result(path)
    folder.chmod(0o777)
    umask = os.umask(0)
    try:
        assert result(path) == result(path) == [3, 0]
    finally:
        os.umask(umask)
    assert len(compiles) == 2
    inner = folder / f"user-{os.geteuid()}"
    assert not any(x.stat().st_mode & 0o077 for x in (inner, *inner.iterdir()))
    inner.rename(moved := folder / "moved")
    inner.symlink_to(moved)
    assert cache.load(folder, "library") is None


def test_what_belongs_to_another_user_is_neither_read_nor_written(folder, monkeypatch):
    cache.store(folder, "a", 1)
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    monkeypatch.setattr(cache, "_ROOT", os.getuid() + 2)
    cache.store(folder, "b", 2)
    assert (
        cache.load(folder, "a") is None and len([x for x in folder.rglob("*") if x.is_file()]) == 1
    )


@pytest.mark.parametrize("plant", ["pipe", "link", "other entry"])
def test_what_stands_in_the_place_of_an_entry_is_replaced(folder, plant):
    cache.store(folder, "a", "right")
    cache.store(folder, "b", "other")
    entry, outside = folder / cache._name("a"), folder.parent / "outside"
    before = entry.rename(outside).read_bytes()
    match plant:
        case "pipe":
            os.mkfifo(entry, 0o600)
        case "link":
            entry.symlink_to(outside)
        case _:
            (folder / cache._name("b")).rename(entry)
    assert cache.load(folder, "a") is None
    cache.store(folder, "a", "new")
    assert cache.load(folder, "a")[0] == "new" and outside.read_bytes() == before


def test_a_write_that_fails_halfway_leaves_the_entry_as_it_was(folder):
    cache.store(folder, "a", "old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        cache.store(folder, "a", "new", bytes(100_000))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert cache.load(folder, "a")[0] == "old" and len(list(folder.iterdir())) == 1


def test_the_drafts_of_killed_processes_are_removed(folder):
    folder.mkdir(0o700)
    old, new = (folder / f"{name}.lowerline-draft" for name in ("old", "new"))
    old.touch()
    new.touch()
    os.utime(old, (0, 0))
    cache.store(folder, "a", None)
    assert new.exists() and not old.exists()


def test_large_weights_come_back_whole_or_not_at_all(folder):
    weights = np.arange(5_000_001, dtype=np.int32).view(np.uint8)
    cache.store(folder, "a", None, b"code", weights)
    assert np.array_equal(cache.load(folder, "a")[2][: weights.size], weights)
    with (folder / cache._name("a")).open("r+b") as file:
        file.seek(17_000_001)
        file.write(b"??")
    assert cache.load(folder, "a") is None


@pytest.mark.parametrize("limit, value", [("_MOST_ENTRIES", 2), ("_MOST_BYTES", 2500)])
def test_what_was_used_longest_ago_is_evicted(folder, monkeypatch, limit, value):
    monkeypatch.setattr(cache, limit, value)
    for age, key in enumerate("ab"):
        cache.store(folder, key, None, bytes(1000))
        os.utime(folder / cache._name(key), (age, age))
    (folder / "notes.txt").touch()
    cache.load(folder, "a")
    cache.store(folder, "c", None, bytes(1000))
    assert [key for key in "abc" if cache.load(folder, key)] == ["a", "c"]
    assert (folder / "notes.txt").exists()


def test_an_override_of_an_op_that_a_pass_brings_in_is_not_kept(private_rules):
    graph = "g (float[2] x) => (float[1] y) { e = Exp(x)\n s = ReduceSum(e)\n y = Log(s) }"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(registry, "_rules", {key: [*x] for key, x in registry._rules.items()})
        lowerline.register_op("ReduceLogSumExp")(lambda b, x, *_, **__: b.ReduceMin(x))
        result(parse(graph), cache=True)
    assert result(parse(graph), cache=True) == pytest.approx([np.log(np.exp(X).sum())])


def test_calls_to_python_survive_in_it(compiles):
    graph = """g (string[N] x) => (string[] y) {
        y = StringNormalizer<case_change_action = "UPPER", stopwords = ["a"]>(x)
    }"""
    for _ in range(2):
        session = lowerline.InferenceSession(parse(graph).SerializeToString(), cache=True)
        assert session.run(None, {"x": np.array(["a", "é"], object)})[0].tolist() == ["É"]
    assert len(compiles) == 1
