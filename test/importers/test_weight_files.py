"""External data, checkpoint shards and .bin files: where they may lie, and what they may be."""

import os

import numpy as np
import pytest
from damaged import onnx_format, openvino_format
from folders import write_files
from models import parse
from openvino_ir import constant, layer, parameter, result
from tensorflow_files import saved_model_files

import lowerline

W = np.float32([2, 3])
LAYERS = parameter("in", ""), constant("w", "2", 8), layer("Multiply", "y", "in", "w"), result("y")
MODELS = {
    "onnx": onnx_format.external(parse('g (float "in") => (y) { y = Mul("in", w) }', w=W)),
    "openvino": openvino_format.files(*LAYERS) | {"m.bin": W.tobytes()},
    "tensorflow": saved_model_files(W),
}
EACH_FILE = [(kind, name) for kind, files in MODELS.items() for name in list(files)[1:]]


def run(path):
    return (
        lowerline.InferenceSession(path, backend="interp")
        .run(None, {"in": np.float32(4)})[0]
        .tolist()
    )


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(os.path.relpath(target, path.parent))


@pytest.mark.parametrize("kind", MODELS)
def test_a_download_cache_links_each_file_to_a_blob(tmp_path, kind):
    for number, (name, data) in enumerate(MODELS[kind].items()):
        link(tmp_path / "snapshots/1" / name, write_files(tmp_path, {f"blobs/{number}": data}))
    assert run(tmp_path / "snapshots/1" / next(iter(MODELS[kind]))) == [8, 12]


@pytest.mark.parametrize("kind", MODELS)
def test_a_linked_folder(tmp_path, kind):
    path = write_files(tmp_path / "模型 v2", MODELS[kind])
    link(tmp_path / "latest", path.parent)
    assert run(tmp_path / "latest" / path.name) == [8, 12]


@pytest.mark.parametrize("kind", MODELS)
def test_a_linked_model_does_not_open_the_folder_above(tmp_path, kind):
    path = write_files(tmp_path, MODELS[kind])
    for name in MODELS[kind]:
        link(tmp_path / "unpacked" / name, tmp_path / name)
    with pytest.raises(lowerline.ModelError, match="outside the model's folder"):
        run(tmp_path / "unpacked" / path.name)


@pytest.mark.parametrize("kind, name", EACH_FILE)
def test_what_stands_in_the_place_of_weights(tmp_path, kind, name):
    path = write_files(tmp_path / "model", MODELS[kind])
    outside = (weights := path.parent / name).rename(tmp_path / "private")
    ways = {
        "outside the model's folder": lambda: link(weights, outside),
        "is missing": lambda: link(weights, weights),
        "is no regular file": lambda: os.mkfifo(weights),
        "is a Git LFS pointer": lambda: weights.write_text("version https://git-lfs.github.com"),
        "is a web page": lambda: weights.write_text("<!doctype html>"),
    }
    for message, make in ways.items():
        make()
        with pytest.raises(lowerline.ModelError, match=f"{name}.* {message}"):
            run(path)
        weights.unlink()


def test_upper_case_extensions(tmp_path):
    files = {name.upper(): data for name, data in MODELS["openvino"].items()}
    assert run(write_files(tmp_path, files)) == [8, 12]


def test_a_nul_in_the_name(tmp_path):
    files = {name: data.replace(b"w.bin", b"w\0bin") for name, data in MODELS["onnx"].items()}
    with pytest.raises(lowerline.ModelError, match=r'"w\\x00bin" of "w" has no valid name'):
        run(write_files(tmp_path, files))
