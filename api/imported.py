"""A model as IR, ready to be compiled any number of times. Callers hold `forks.compile_lock`."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute

from lowerline.compiler import Compiler
from lowerline.dialects.context import new_context
from lowerline.dialects.source import SourceOp
from lowerline.executables import Executable
from lowerline.importers import checked, import_bytes, import_model
from lowerline.lowering import pipeline
from lowerline.lowering.rules import registry
from lowerline.native.generator import CodeStore
from lowerline.native.weights import Weights
from lowerline.sources import Bytes, Snapshot
from lowerline.support.arrays import ArrayData, abbreviated_weights, supplied_weights
from lowerline.support.errors import UnsupportedOpError
from lowerline.support.mapped_files import mapped_file_of
from lowerline.variants import Options, Variant


class Imported:
    def __init__(self, source: Any, options: Options) -> None:
        with pipeline.compiling():
            module = _module(source)
            settings = options.backend, options.threads, options.optimize, options.cpu
            self._compiler = _compiler_class(options)(
                module, *settings, options.precision, options.tuned
            )
            self.interface = self._compiler.interface(options.signature, options.outputs)
        if isinstance(source, Snapshot):
            _require_added(source.added, self.added_ops())
        maps = (mapped_file_of(array) for _, _, array in _arrays(module))
        self._maps = {x for x in maps if x is not None}
        if self._maps and options.backend != "native":  # which would read them on every run
            with self._reading():
                _copy_mapped(module)
            self._maps.clear()
        self._snapshot: tuple[bytes, list[np.ndarray]] | None = None

    @contextmanager
    def _reading(self) -> Generator[None]:
        """Weights that are mapped from files must be the ones that were loaded."""
        for file in self._maps:
            file.require_unchanged()
        yield
        for file in self._maps:
            file.require_unchanged()

    def compile(
        self, variant: Variant, store: CodeStore | None, lenders: Sequence[Weights]
    ) -> Executable:
        with self._reading():
            return self._compiler(variant, store, lenders)

    def added_ops(self, by_plugins: bool = True) -> list[tuple[str, str]]:
        """The ops from `register_op` that the model uses."""
        rules = registry.added_rules()
        added = {(domain, name) for domain, name, x in rules if by_plugins or not x.is_from_plugin}
        ops = (op for op in self._compiler.module.walk() if isinstance(op, SourceOp))
        return sorted(added and added.intersection((op.domain, op.op_type) for op in ops))

    def snapshot(self) -> Snapshot:
        with self._reading(), pipeline.compiling():
            self._snapshot = self._snapshot or _printed(self._compiler.module)
            return Snapshot(*self._snapshot, self.added_ops())

    def digest(self) -> str:
        with self._reading():
            return self.snapshot().digest


def _compiler_class(options: Options) -> type[Compiler]:
    if not options.timed:
        return Compiler
    from lowerline.timed import TimedCompiler

    return TimedCompiler


def _module(source: Any) -> ModuleOp:
    if isinstance(source, Snapshot):
        from lowerline.importers import mlir

        with supplied_weights(source.arrays):
            return checked(lambda: mlir.parse(source.text, new_context()))
    return import_bytes(source.data) if isinstance(source, Bytes) else import_model(source)


def _require_added(needed: Sequence[tuple[str, str]], present: Sequence[tuple[str, str]]) -> None:
    """A built-in rule must not stand in for one that replaced it where the model was pickled."""
    if missing := [name for domain, name in needed if (domain, name) not in present]:
        raise UnsupportedOpError(
            f"the model was pickled with other rules for: {', '.join(missing)}\n"
            "  note: add them here too, with lowerline.register_op"
        )


def _printed(module: ModuleOp) -> tuple[bytes, list[np.ndarray]]:
    """xDSL's own objects are linked too deeply to pickle."""
    from lowerline.support.xdsl_fixes.printer import module_text

    numbered: dict[int, tuple[int, np.ndarray]] = {}

    def stand_in(array: np.ndarray) -> str:
        return f"elided {numbered.setdefault(id(array), (len(numbered), array))[0]}"

    with abbreviated_weights(stand_in):
        text = module_text(module, print_debuginfo=True)
    return text.encode(), [array for _, array in numbered.values()]


def _arrays(module: ModuleOp) -> Iterator[tuple[dict[str, Attribute], str, np.ndarray]]:
    """Each array, with the attribute dictionary and the key that hold it."""
    tables = (table for op in module.walk() for table in (op.properties, op.attributes))
    for table in tables:
        yield from ((table, key, x.data) for key, x in table.items() if isinstance(x, ArrayData))


def _copy_mapped(module: ModuleOp) -> None:
    copies: dict[int, ArrayData] = {}
    for table, key, array in list(_arrays(module)):
        if mapped_file_of(array) is not None:
            table[key] = copies[id(array)] = copies.get(id(array)) or ArrayData(array.copy())
