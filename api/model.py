"""Loads a model through the compile cache. On a hit, neither xDSL nor onnx is imported."""

import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lowerline import cache
from lowerline.executables import Executable, native_executable
from lowerline.native.abi import Layout
from lowerline.native.runtime import jit
from lowerline.native.runtime.program import Image
from lowerline.sources import Bytes, File, Snapshot, opened
from lowerline.support import plugins
from lowerline.support.elements import name_of, named
from lowerline.support.errors import Error
from lowerline.support.forks import compile_lock
from lowerline.support.ports import Port
from lowerline.variants import Interface, Options, Variant, Variants

if TYPE_CHECKING:
    from lowerline.imported import Imported

_WORTH_KEEPING = 0.5  # seconds of compiling, for a model that has to be imported in any case


def load(source: Any, options: Options) -> tuple[Interface, Variants]:
    """Unless the cache has code for the model, it is imported now, while its files are there."""
    if (folder := _cache_folder(options)) and not _is_extended() and (content := opened(source)):
        model, size_key = Model(content, options), f"size {content.size}"
        # A model of a new size is a miss, so its file need not be hashed before it is read.
        with suppress(OSError):
            if (
                cache.load(folder, size_key)
                and (interface := model.cached_interface(folder))
                and (executable := model.cached(folder, first := interface.variant()))
            ):
                return interface, Variants(model, {first.key: executable})
        with suppress(Error):  # retry by path, which finds external data and names the file
            model.store_interface(folder, interface := model.imported().interface)
            cache.store(folder, size_key, None)
            return interface, Variants(model)
    model = Model(source, options)
    return model.imported().interface, Variants(model)


class Model:
    """Calling it compiles a variant, or takes that from the cache."""

    def __init__(self, source: Any, options: Options) -> None:
        self._source, self._options = source, options
        self._digest: str | None = None
        self._imported: Imported | None = None
        self._can_skip_import = isinstance(source, Bytes | File | Snapshot)

    def __reduce__(self) -> tuple[Any, ...]:
        """Unpickling does no work, and so cannot fail: that would hang a pool of processes."""
        if not isinstance(snapshot := self._source, Snapshot):
            with compile_lock():
                snapshot = self.imported().snapshot()
        return Model, (snapshot, replace(self._options, signature=None, outputs=None))

    def imported(self) -> "Imported":
        with compile_lock():
            if self._imported is None:
                source = self._source
                if isinstance(source, File):
                    source = source.read(meanwhile=partial(import_module, "lowerline.imported"))
                from lowerline.imported import Imported

                self._imported = Imported(source, self._options)
                if isinstance(self._source, Bytes | File):
                    self._digest = self._source.digest
                self._source = source if isinstance(source, Snapshot) else None
            return self._imported

    def __call__(self, variant: Variant) -> Executable:
        folder = _cache_folder(self._options)
        kernels = cache.KernelCache(folder) if folder else None  # keyed by content, so always safe
        if folder and not self._has_key():
            folder = None
        if folder and (executable := self.cached(folder, variant)):
            return executable
        with compile_lock():
            start = time.monotonic()
            executable = self.imported().compile(variant, kernels)
        is_worth_keeping = self._can_skip_import or time.monotonic() - start > _WORTH_KEEPING
        if folder and executable.image and is_worth_keeping:
            self._store(folder, variant, executable)
        return executable

    def _has_key(self) -> bool:
        """Whether it can be cached: a key cannot capture what a user's rule or pass does."""
        if plugins.placed_passes():
            return False
        return not (_is_extended() and self.imported().added_ops())

    def _key(self, what: str) -> str:
        source = self._source  # first, since `imported` sets the digest and then drops the source
        if self._digest is None and isinstance(source, Bytes | File | Snapshot):
            self._digest = source.digest
        elif self._digest is None:
            with compile_lock():
                self._digest = self.imported().digest()
        options = self._options
        settings = options.optimize, options.cpu, options.precision, options.signature
        return repr((self._digest, *settings, options.outputs, what))

    def cached_interface(self, folder: Path) -> Interface | None:
        if not (found := cache.load(folder, self._key("interface"))):
            return None
        (ports, shapes, rest), _, data = found
        inputs, outputs, defaults, variables = map(_ports, ports)
        first, start = [], 0
        for port, shape in zip(variables, shapes):
            first.append(np.ndarray(shape, port.dtype, data, start).copy())
            start += first[-1].nbytes
        return Interface(inputs, outputs, defaults, **rest, variables=variables, first=first)

    def store_interface(self, folder: Path, interface: Interface) -> None:
        rest = dict(vars(interface))
        ports = [_plain(rest.pop(x)) for x in ("inputs", "outputs", "defaults", "variables")]
        if not any(x.dtype.hasobject for x in rest.pop("first")):
            shapes = [x.shape for x in interface.first]
            data = b"".join(x.tobytes() for x in interface.first)
            cache.store(folder, self._key("interface"), [ports, shapes, rest], weights=data)

    def cached(self, folder: Path, variant: Variant) -> Executable | None:
        if not (found := cache.load(folder, self._key(variant.key))):
            return None
        (layout, outputs, probe), code, weights = found
        jit.runtime(partial(_library_code, folder))
        image = Image(code, Layout(**layout), weights)
        return native_executable(image, self._options.threads, _ports(outputs), probe)

    def _store(self, folder: Path, variant: Variant, executable: Executable) -> None:
        image = executable.image
        assert image is not None
        description = [asdict(image.layout), _plain(executable.outputs), executable.probe]
        weights = image.weights[: image.layout.weights]
        _library_code(folder)
        cache.store(folder, self._key(variant.key), description, image.code, weights)


def _cache_folder(options: Options) -> Path | None:
    return cache.location(options.cache) if options.backend == "native" else None


def _library_code(folder: Path) -> bytes:
    """Through the cache, so that a warm start does not bring LLVM's code generator into memory."""
    if found := cache.load(folder, "library"):
        return found[1]
    cache.store(folder, "library", None, jit.library_code())
    return jit.library_code()


def _is_extended() -> bool:
    """Whether code other than ours may affect what a model compiles to."""
    if plugins.placed_passes():  # this also loads the plug-ins, which register their rules
        return True
    # Another thread may be halfway through importing it, and then nothing is registered yet.
    registry = sys.modules.get("lowerline.lowering.rules.registry")
    return bool(getattr(registry, "added_rules", list)())


def _plain(ports: Sequence[Port]) -> list[Any]:
    return [(p.name, name_of(p.dtype), p.shape, p.containers, p.aliases) for p in ports]


def _ports(rows: Sequence[Any]) -> list[Port]:
    return [
        Port(name, named(type) if type else None, shape, tuple(held), tuple(aliases))
        for name, type, shape, held, aliases in rows
    ]
