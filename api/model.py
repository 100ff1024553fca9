"""Loads a model through the compile cache. On a hit, neither xDSL nor onnx is imported."""

import sys
import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import numpy as np

from lowerline import cache
from lowerline.executables import Executable, native_executable
from lowerline.native.abi import Layout
from lowerline.native.runtime import jit
from lowerline.native.runtime.program import Image
from lowerline.native.weights import Weights
from lowerline.sources import Bytes, Files, Snapshot, opened
from lowerline.support import plugins
from lowerline.support.elements import name_of, named
from lowerline.support.errors import source_name
from lowerline.support.forks import compile_lock
from lowerline.support.linux import require_native
from lowerline.support.ports import Port
from lowerline.support.target import FAMILIES, HOST, find_target, runnable_target
from lowerline.variants import Interface, Options, Variant, Variants

if TYPE_CHECKING:
    from lowerline.imported import Imported

_LIBRARY = "library"
_MOST_FILES = 64  # of weights, that a warm start keeps open

_loaded: WeakValueDictionary[str, Weights] = WeakValueDictionary()
"""By name. Sessions of one model share what they take from the cache."""


def load(source: Any, options: Options) -> tuple[Interface, Variants]:
    """Unless the cache has code for the model, it is imported now."""
    folder = _cache_folder(options)
    content = opened(source) if folder and not _has_loose_rules() else None
    model = Model(content or source, options, source_name(source))
    if folder and content and (interface := model.cached_interface(folder, content)):
        executable = model.cached(folder, first := interface.variant())
        return interface, Variants(model, {first.key: executable} if executable else None)
    if isinstance(content, Files):
        content.forget_weights()
    return model.imported().interface, Variants(model)


class Model:
    """Calling it compiles a variant, or takes that from the cache."""

    def __init__(self, source: Any, options: Options, name: str | None = None) -> None:
        self._source, self._options, self._name = source, options, name or "a model in memory"
        self._digest: str | None = None
        self._imported: Imported | None = None
        self._weights: WeakValueDictionary[str, Weights] = WeakValueDictionary()
        """Of its variants, for later ones to borrow from."""
        self._notes: dict[str, Any] = {}
        """The entries that lead a later start to the interface. They wait until there is code."""
        self._is_public = False

    def __reduce__(self) -> tuple[Any, ...]:
        """Unpickling does no work, and so cannot fail: that would hang a pool of processes."""
        if not isinstance(snapshot := self._source, Snapshot):
            with compile_lock():
                snapshot = self.imported().snapshot()
        return Model, (snapshot, replace(self._options, signature=None, outputs=None))

    def imported(self) -> "Imported":
        def read(source: Any) -> "Imported":
            from lowerline.imported import Imported

            return Imported(source, self._options)

        with compile_lock():
            if self._imported is not None:
                return self._imported
            if isinstance(source := self._source, Bytes):  # which the importer may change
                self._digest, self._notes = source.digest, {_size_key(source): None}
            if isinstance(source, Files):
                warm_up = partial(import_module, "lowerline.imported")
                self._imported = source.imported(read, warm_up)
                self._digest, self._is_public = source.digest, source.is_public()
                if len(names := [*(source.weights or ())]) <= _MOST_FILES:
                    self._notes = {_size_key(source): None, _files_key(source): names}
            else:
                self._imported = read(source)
            self._source = source if isinstance(source, Snapshot) else None
            return self._imported

    def __call__(self, variant: Variant) -> Executable:
        place = _cache_folder(self._options)
        folder = place if place and self._has_key() else None
        if not folder or not (executable := self.cached(folder, variant)):
            executable = self._compiled(variant, place)
            if folder and executable.image:
                self._store(folder, variant, executable, executable.image)
        if folder and self._notes:
            self._store_interface(folder)
        return executable

    def _compiled(self, variant: Variant, folder: Path | None) -> Executable:
        """Kernels are keyed by their content, so they can be cached whatever the model is."""
        with compile_lock():
            start, imported = time.monotonic(), self.imported()
            kernels = cache.KernelCache(folder, self._is_public) if folder else None
            executable = imported.compile(variant, kernels, [*self._weights.values()])
        which = "".join(f", {text}" for text in variant.peculiarities())
        cache.log.info("compiled %s in %.1f s%s", self._name, time.monotonic() - start, which)
        if image := executable.image:
            self._weights[image.weights.name] = image.weights
        return executable

    def _has_key(self) -> bool:
        """Whether it can be cached: a key cannot capture a rule that is no part of a plug-in."""
        return not (_has_loose_rules() and self.imported().added_ops(by_plugins=False))

    def _key(self, *what: object) -> str:
        source = self._source  # first, since `imported` sets the digest and then drops the source
        if (digest := self._digest) is None and isinstance(source, Bytes | Files | Snapshot):
            digest = source.digest
        elif digest is None:
            with compile_lock():
                digest = self._digest = self.imported().digest()
        options = self._options
        return repr((digest, plugins.fingerprints, options.signature, options.outputs, *what))

    def _code_key(self, variant: Variant, cpu: str) -> str:
        options = self._options
        settings = options.optimize, options.precision, options.tuned
        return self._key(*settings, runnable_target(cpu), variant.key)

    def cached_interface(self, folder: Path, source: Bytes | Files) -> Interface | None:
        """A model of a new size is a miss, so its file need not be hashed before it is read."""
        if not cache.load(folder, _size_key(source)):
            return None
        try:
            if isinstance(source, Files):
                if not (found := cache.load(folder, _files_key(source))):
                    return None
                source.open_weights(found[0])
        except OSError:
            return None
        if not (found := cache.load(folder, self._key("interface"))):
            return None
        (ports, shapes, rest), _, data = found
        inputs, outputs, defaults, variables = map(_ports, ports)
        first, start = [], 0
        for port, shape in zip(variables, shapes):
            first.append(np.ndarray(shape, port.dtype, data, start).copy())
            start += first[-1].nbytes
        return Interface(inputs, outputs, defaults, **rest, variables=variables, first=first)

    def _store_interface(self, folder: Path) -> None:
        store = partial(cache.store, folder, is_public=self._is_public)
        rest, notes, self._notes = dict(vars(self.imported().interface)), self._notes, {}
        ports = [_plain(rest.pop(x)) for x in ("inputs", "outputs", "defaults", "variables")]
        first = rest.pop("first")
        if not any(x.dtype.hasobject for x in first):
            data = b"".join(x.tobytes() for x in first)
            store(self._key("interface"), [ports, [x.shape for x in first], rest], weights=data)
            for key, note in notes.items():
                store(key, note)

    def cached(self, folder: Path, variant: Variant) -> Executable | None:
        """A cache that cannot take code for this CPU may have some for one of its families."""
        cpus = [self._options.cpu]
        if cpus == [HOST] and cache.is_read_only(folder):
            cpus += [x.name for x in reversed(FAMILIES) if not find_target().lacks(x)]
        entries = (cache.load(folder, self._code_key(variant, cpu)) for cpu in cpus)
        if not (found := next(filter(None, entries), None)):
            return None
        (layout, outputs, probe, names), code, _ = found
        weights = [x for name in names if (x := _cached_weights(folder, name))]
        if len(weights) < len(names):
            return None
        self._weights.update(zip(names, weights))
        jit.runtime(partial(_library_code, folder))
        image = Image(code, Layout(**layout), weights[0], weights[1:])
        return native_executable(image, self._options.threads, _ports(outputs), probe)

    def _store(self, folder: Path, variant: Variant, executable: Executable, image: Image) -> None:
        store, own = partial(cache.store, folder, is_public=self._is_public), image.weights
        names = [x.name for x in (own, *image.borrowed)]
        description = [asdict(image.layout), _plain(executable.outputs), executable.probe, names]
        if self._is_public or not cache.load(folder, _LIBRARY):
            store(_LIBRARY, None, jit.library_code())
        store(f"weights {own.name}", own.places, weights=own.data[: image.layout.weights])
        store(self._code_key(variant, self._options.cpu), description, image.code)
        _loaded[own.name] = own


def _cached_weights(folder: Path, name: str) -> Weights | None:
    if not (weights := _loaded.get(name)) and (found := cache.load(folder, f"weights {name}")):
        weights = _loaded[name] = Weights(found[2], found[0], name)
    return weights


def _size_key(source: Bytes | Files) -> str:
    return f"size {source.size}"


def _files_key(source: Files) -> str:
    return f"files {source.main_digest}"


def _cache_folder(options: Options) -> Path | None:
    """Only native code is cached. Every way to it leads here first, an unpickled model's too."""
    if options.backend != "native":
        return None
    require_native()
    return cache.location(options.cache)


def _library_code(folder: Path) -> bytes:
    """From the cache, so that a warm start does not bring LLVM's code generator into memory."""
    return found[1] if (found := cache.load(folder, _LIBRARY)) else jit.library_code()


def _has_loose_rules() -> bool:
    """Whether `register_op` has been called other than by a plug-in."""
    plugins.loaded()  # which register their rules
    # Another thread may be halfway through importing it, and then nothing is registered yet.
    registry = sys.modules.get("lowerline.lowering.rules.registry")
    return any(not x.is_from_plugin for _, _, x in getattr(registry, "added_rules", list)())


def _plain(ports: Sequence[Port]) -> list[Any]:
    return [(p.name, name_of(p.dtype), p.shape, p.containers, p.aliases) for p in ports]


def _ports(rows: Sequence[Any]) -> list[Port]:
    return [
        Port(name, named(type) if type else None, shape, tuple(held), tuple(aliases))
        for name, type, shape, held, aliases in rows
    ]
