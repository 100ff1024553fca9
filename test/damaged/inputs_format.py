"""The files that opt-tool takes as inputs."""

import json
import zipfile
from functools import cache, partial
from io import BytesIO

import numpy as np
import onnx
from damaged.mutations import change_message, garbled, reworded
from damaged.trials import Format
from models import normal, parse
from onnx import numpy_helper

import lowerline
from lowerline.tools import feeds

ARRAYS = [normal(2, 3), np.asfortranarray(normal(4, 3)).astype(">f4"), np.array([["é", "ab"]])]
ARRAYS += [np.array([[True, False]]), np.int64([[1, -2]])]


@cache
def session(backend):
    return lowerline.InferenceSession(
        parse("g (x) => (y) { y = Transpose(x) }"), backend=backend, threads=1
    )


def use(path, backend):
    given = (
        feeds.read_archive(str(path), ["x"])
        if path.suffix == ".npz"
        else {"x": feeds.read_input(str(path))}
    )
    feeds.format_result("y", *session(backend).run(None, given))


def npy(array):
    np.save(file := BytesIO(), array)
    return file.getvalue()


def npz(data, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := BytesIO(), "w") as archive:
        archive.writestr(zipfile.ZipInfo("x.npy"), data, compression)
    return {"x.npz": file.getvalue()}


def with_header(header, data=b""):
    return b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header + data


def changed_npy(random, data):
    header, _, elements = data[10:].partition(b"\n")
    if random.random() < 0.7:
        return with_header(reworded(random, header), elements)
    type = random.choice(["O", "U0", "S3", "U1", "V4", "<c8", "<M8[s]", "<f2", "?", "f4,f4", "g"])
    return with_header(header.replace(header.split(b"'")[3], type.encode()), elements)


def change_npz(random, files):
    data = zipfile.ZipFile(BytesIO(files["x.npz"])).read("x.npy")
    return npz(changed_npy(random, data) if random.random() < 0.7 else garbled(random, data, data))


def pb(tensor):
    return {"x.pb": tensor.SerializeToString()}


def tensors():
    arrays = (x.astype(object if x.dtype.kind == "U" else x.dtype.name) for x in ARRAYS)
    listed = onnx.helper.make_tensor("x", onnx.TensorProto.INT4, [3], [1, -2, 3])
    return [pb(x) for x in (*map(numpy_helper.from_array, arrays), listed)]


def npy_traps():
    def header(type, shape):
        return with_header(repr({"descr": type, "fortran_order": False, "shape": shape}).encode())

    cases = [
        ("Object arrays cannot be loaded", npy(np.array([{}]))),
        ("Unable to allocate", header("<f4", (2**40,))),
        ("have no size", header("<U0", (2**40,))),
    ]
    return [(pattern, {"x.npy": data}) for pattern, data in cases]


inputs = partial(Format, use=use)
FORMATS = [
    inputs(
        "input-npy",
        lambda: [{"x.npy": npy(x)} for x in ARRAYS],
        lambda random, files: {"x.npy": changed_npy(random, files["x.npy"])},
        npy_traps,
    ),
    inputs(
        "input-npz",
        lambda: [npz(npy(x), k % 2 * zipfile.ZIP_DEFLATED) for k, x in enumerate(ARRAYS)],
        change_npz,
        lambda: [(pattern, npz(files["x.npy"])) for pattern, files in npy_traps()],
    ),
    inputs(
        "input-pb",
        tensors,
        lambda random, files: pb(
            change_message(random, onnx.TensorProto.FromString(files["x.pb"]))
        ),
    ),
    inputs(
        "input-json",
        lambda: [{"x.json": json.dumps(x.tolist(), indent=0).encode()} for x in ARRAYS],
        lambda random, files: {"x.json": reworded(random, files["x.json"])},
        lambda: [("nested too deeply", {"x.json": b"[" * 100_000})],
    ),
]
