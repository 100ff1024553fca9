"""Loads a model through the compile cache. On a hit, neither xDSL nor onnx is imported."""

import sys
import time
import weakref
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from lowerline import cache
from lowerline.executables import Executable, native_executable
from lowerline.native import jit
from lowerline.native.abi import Layout
from lowerline.native.program import Image
from lowerline.support import plugins
from lowerline.support.elements import name_of, named
from lowerline.support.errors import Error, ModelError
from lowerline.support.ports import Port
from lowerline.variants import Interface, Variant

if TYPE_CHECKING:
    from lowerline.compiler import Compiler

_SELF_CONTAINED = (".circle", ".onnx", ".tflite")  # unless they turn out to have external data
_WORTH_KEEPING = 0.5  # seconds of compiling, for a model that has to be imported in any case


@dataclass(frozen=True)
class Options:
    backend: str
    threads: int
    optimize: bool
    signature: str | None
    outputs: Sequence[str] | None


class Model:
    """Calling it compiles a variant, or takes that from the cache."""

    def __init__(self, source: Any, options: Options) -> None:
        self._source, self._options = source, options
        self._file = _opened(source) if options.backend == "native" and not _is_extended() else None
        self._content: str | None = None
        """The digest of the file, if nothing else went into the model."""
        self._first: tuple[str, Executable] | None = None
        if self._file:
            weakref.finalize(self, self._file.close)
            self._content = cache.digest(self._file)
            if found := cache.load(self._key(self._content, "interface")):
                *ports, metadata = found[0]
                self.interface = Interface(*map(_ports, ports), metadata)  # pyright: ignore
                if executable := self._cached(
                    self._content, variant := Variant(self.interface.inputs)
                ):
                    self._first = variant.key(), executable
                    return
        self.interface = self._compiler.interface(options.signature, options.outputs)
        if self._content:
            ports = (self.interface.inputs, self.interface.outputs, self.interface.defaults)
            cache.store(
                self._key(self._content, "interface"),
                [*map(_plain, ports), self.interface.metadata],
            )

    def _key(self, content: str, what: str) -> str:
        options = self._options
        return repr((content, options.optimize, options.signature, options.outputs, what))

    @cached_property
    def _compiler(self) -> "Compiler":
        from lowerline.compiler import Compiler, import_quickly

        module = None
        if self._file:
            self._file.seek(0)
            data = self._file.read()
            self._file.close()
            is_same = cache.digest(data) == self._content
            if self._first and not is_same:
                self._file = BytesIO(data)
                raise ModelError("the file has changed since it was loaded; load it again")
            self._content = cache.digest(data) if not is_same else self._content
            with suppress(Error):  # read by its path, it finds its external data or tells the fault
                module = import_quickly(data)
        if module is None:
            self._content, module = None, import_quickly(self._source)
        self._source, options = None, self._options
        compiler = Compiler(module, options.backend, options.threads, options.optimize)
        if self._first:
            compiler.interface(options.signature, options.outputs)
        return compiler

    def _cached(self, content: str, variant: Variant) -> Executable | None:
        if not (found := cache.load(self._key(content, variant.key()))):
            return None
        (layout, outputs, probe), code, weights = found
        jit.runtime(_library_code)
        image = Image(code, Layout(**layout), weights)
        return native_executable(image, self._options.threads, _ports(outputs), probe)

    @cached_property
    def _module_digest(self) -> str:
        return self._compiler.digest(cache.digest)

    def __call__(self, variant: Variant) -> Executable:
        if self._first and self._first[0] == variant.key():
            return self._first[1]
        if (
            self._options.backend != "native"
            or plugins.placed_passes()
            or (_is_extended() and self._compiler.uses_added_rules())
        ):
            return self._compiler(variant)  # what a user's function means cannot be put in a key
        content = self._content or self._module_digest
        if executable := self._cached(content, variant):
            return executable
        start = time.monotonic()
        executable = self._compiler(variant)
        if (image := executable.image) and (
            self._content or time.monotonic() - start > _WORTH_KEEPING
        ):
            description = [asdict(image.layout), _plain(executable.outputs), executable.probe]
            _library_code()
            weights = image.weights[: image.layout.weights]
            cache.store(self._key(content, variant.key()), description, image.code, weights)
        return executable


def _library_code() -> bytes:
    """Through the cache, so that a warm start does not bring LLVM's code generator into memory."""
    if found := cache.load("library"):
        return found[1]
    cache.store("library", None, jit.library_code())
    return jit.library_code()


def _opened(source: object) -> IO[bytes] | None:
    """The file stays open, so that further variants can be compiled even if it is deleted."""
    if isinstance(source, bytes):
        return BytesIO(source)
    if isinstance(source, str | PathLike) and Path(source).suffix.lower() in _SELF_CONTAINED:
        with suppress(OSError):
            return Path(source).open("rb")
    return None


def _is_extended() -> bool:
    """Whether code other than ours may have a say in what a model compiles to."""
    if plugins.placed_passes():  # this also loads the plug-ins, which register their rules
        return True
    registry = sys.modules.get("lowerline.lowering.registry")
    return bool(registry and registry.added_rules())


def _plain(ports: Sequence[Port]) -> list[Any]:
    return [(p.name, name_of(p.dtype), p.shape, p.containers) for p in ports]


def _ports(rows: Sequence[Any]) -> list[Port]:
    return [
        Port(name, named(type) if type else None, shape, tuple(held))
        for name, type, shape, held in rows
    ]
