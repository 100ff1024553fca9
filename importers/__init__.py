"""Files to IR, node for node."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lowerline.support import plugins
from lowerline.support.errors import (
    TOO_DEEP,
    Error,
    ModelError,
    brief_diagnostics,
    in_file,
    shortened,
    source_name,
)
from lowerline.support.files import refuse_placeholder, require_regular_file
from lowerline.support.stack import recursive

if TYPE_CHECKING:  # the compile cache imports this package, and must not wait for xDSL
    from xdsl.dialects.builtin import ModuleOp

READERS = {
    ".circle": "tflite",
    ".mlir": "mlir",
    ".onnx": "onnx",
    ".onnxtxt": "onnx",
    ".pb": "tensorflow",
    ".pbtxt": "tensorflow",
    ".prototxt": "onnx",
    ".tflite": "tflite",
    ".xml": "openvino",
}
"""The module of this package whose `read(path)` takes each kind of file."""
SAVED_MODELS = ("saved_model.pb", "saved_model.pbtxt")
_KERAS = (".h5", ".hdf5", ".keras")
_ORT = b"ORTM"


def _importer(name: str) -> Any:
    return import_module(f"{__name__}.{name}")


def import_model(model: object) -> ModuleOp:
    """Read a model from a path, from bytes or from an `onnx.ModelProto`; copy an xDSL module."""
    with in_file(source_name(model)):
        return checked(lambda: _read(model))


def import_bytes(data: bytes | memoryview) -> ModuleOp:
    """Import from a buffer that the caller gives up: the weights may be views of it."""
    with in_file(None):
        return checked(lambda: _read_bytes(data))


@brief_diagnostics()
@recursive
def checked(read: Callable[[], ModuleOp]) -> ModuleOp:
    """Read and verify a module. Any failure is reported as a `ModelError` about the file."""
    from lowerline.support.xdsl_fixes.verifiers import verify

    try:
        module = read()
        verify(module)
    except (Error, MemoryError):
        raise
    except OSError as error:
        raise ModelError(error.strerror or str(error)) from error
    except UnicodeDecodeError as error:
        raise ModelError(f"the text is not UTF-8 (at byte {error.start})") from error
    except RecursionError as error:
        raise ModelError(TOO_DEEP) from error
    except (LookupError, TypeError, AttributeError, AssertionError) as error:
        raise ModelError(f"it is damaged ({shortened(repr(error), 300)})") from error
    except Exception as error:
        raise ModelError(str(error).strip() or repr(error)) from error
    return module


def _is_flatbuffer(data: bytes | memoryview) -> bool:
    """Without a file identifier, a small root offset gives it away: no protobuf starts so."""
    return data[4:8] in (b"TFL3", b"CIR0") or (data[1:4] == bytes(3) and data[0] % 4 == 0)


def _read_bytes(data: bytes | memoryview) -> ModuleOp:
    refuse_placeholder(data)
    if data[4:8] == _ORT:
        raise ModelError("this is ONNX Runtime's own .ort format; load the .onnx that it came from")
    return _importer("tflite" if _is_flatbuffer(data) else "onnx").read_bytes(data)


def _is_onnx(head: bytes) -> bool:
    """It starts with its IR version. A SavedModel starts with the same field, but its own is 1."""
    return head[:1] == b"\x08" and b"\x01" < head[1:2] < b"\x80" and not _is_flatbuffer(head)


def _read_file(path: Path) -> ModuleOp:
    """Binary formats are told by their content too, as a store of blobs gives files no suffix."""
    from lowerline.dialects.context import new_context

    suffix = path.suffix.lower()
    frontends = {} if suffix in READERS else plugins.provided("all_frontends")
    with path.open("rb") as file:
        if load := frontends.get(suffix[1:]):
            return load()().parse(new_context(), file, str(path))
        head = file.read(8)
    if _is_onnx(head):
        return _importer("onnx").read_binary(path)
    if head[4:] == _ORT:
        return _read_bytes(head)
    if suffix not in READERS and _is_flatbuffer(head):
        return _importer("tflite").read(path)
    if suffix not in READERS:
        known = [*READERS, *(f".{name}" for name in frontends)]
        raise ModelError(f"unknown kind of file; expected one of {', '.join(known)}")
    return _importer(READERS[suffix]).read(path)


def _read(model: object) -> ModuleOp:
    from xdsl.dialects.builtin import ModuleOp

    if isinstance(model, ModuleOp):
        return model.clone()
    if isinstance(model, str | PathLike):
        path = Path(model)
        path.stat()
        if path.suffix.lower() in _KERAS:
            raise ModelError(
                "a Keras file holds layers, not a graph of ops; export it as a SavedModel with "
                f"keras.models.load_model({path.name!r}).export('folder'), and load that folder"
            )
        if path.is_dir():
            return _importer("tensorflow").read(path)
        require_regular_file(path, "this")
        return _read_file(path)
    if isinstance(model, bytes | bytearray | memoryview):
        return _read_bytes(bytes(model))
    if type(model).__name__ == "ModelProto":
        return _importer("onnx").convert(model)
    raise ModelError(f"expected a path, bytes, a ModelProto or a ModuleOp, not {type(model)}")
