"""What is not a model gets a message that names the file and the cause."""

import os

import onnx
import pytest
from models import normal, parse

import lowerline
from lowerline.importers import READERS

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12345\n"
PAGES = [b"\n\n<!DOCTYPE html>\n<html>404", b"<HTML><body>", b'<?xml version="1.0"?>\n<html>']
PAGES += [
    b"\xef\xbb\xbf<!-- a\r\n -->\r\n<head>",
    b'<?xml version="1.0"?><Error><Code>AccessDenied',
]


def message(path, content):
    path.write_bytes(content)
    with pytest.raises(lowerline.ModelError) as caught:
        lowerline.import_model(path)
    assert str(caught.value).startswith(f"{path}:")
    return str(caught.value)


@pytest.mark.parametrize("suffix", READERS)
def test_failed_downloads(tmp_path, suffix):
    path = tmp_path / f"model{suffix}"
    assert "git lfs pull" in message(path, POINTER)
    for page in PAGES:
        assert "a web page" in message(path, page)


def test_failed_download_inside_a_saved_model(tmp_path):
    (tmp_path / "saved_model.pb").write_bytes(POINTER)
    with pytest.raises(lowerline.ModelError, match="saved_model.pb is a Git LFS pointer"):
        lowerline.import_model(tmp_path)


def test_failed_download_as_bytes():
    with pytest.raises(lowerline.ModelError, match="Git LFS pointer"):
        lowerline.import_model(POINTER)


@pytest.mark.parametrize(
    "name, content, expected",
    [
        ("m.onnx", b"", "has no graph"),
        ("m.onnx", b"\xff" * 9, "not an ONNX model"),
        ("m.prototxt", b"graph {\n nodes {} }", "2:2"),
        ("m.prototxt", "graph {}".encode("utf-16"), "not UTF-8"),
        ("m.onnxtxt", b"g (float[3] x) => (y) {\n y = }", "line: 2"),
        ("m.mlir", b"\n  onnx.Nothing", "m.mlir:2:3: "),
        ("m.bin", b"", "unknown kind of file; expected one of ."),
        ("m.ort", b"\x14\0\0\0ORTM", "ONNX Runtime's own .ort format"),
        ("m.onnx", b"\x14\0\0\0ORTM", "ONNX Runtime's own .ort format"),
    ],
)
def test_unreadable_files(tmp_path, name, content, expected):
    assert expected in message(tmp_path / name, content)


@pytest.mark.parametrize("name", ["5d41402a", "model.bin", "model.pb"])
def test_onnx_is_told_by_its_content(tmp_path, name):
    model = parse("g () => (y) { y = Neg(w) }", w=normal(1000))
    onnx.save(model, tmp_path / name, "protobuf", save_as_external_data=True, location="weights")
    (y,) = lowerline.InferenceSession(tmp_path / name, backend="interp").run(None, {})
    assert (y == -normal(1000)).all()


def test_truncated_model(tmp_path):
    data = parse("g () => (y) { y = Neg(w) }", w=normal(100)).SerializeToString()
    assert "incomplete" in message(tmp_path / "m.onnx", data[:200])


def test_missing_file(tmp_path):
    with pytest.raises(lowerline.ModelError, match="absent.onnx: No such file"):
        lowerline.import_model(tmp_path / "absent.onnx")


def test_a_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "m.tflite")
    with pytest.raises(lowerline.ModelError, match="no regular file"):
        lowerline.import_model(tmp_path / "m.tflite")


def test_wrong_kind_of_object():
    with pytest.raises(lowerline.ModelError, match="expected a path"):
        lowerline.import_model(42)
