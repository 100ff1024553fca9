"""Generates machine code kernel by kernel, while the compiler goes on emitting the next one.

Each function is an object file of its own, named by a digest of its content. So other variants and
models that have the same kernel, under any name, share its code.
"""

from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from typing import Protocol, Self

from blake3 import blake3
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from lowerline.dialects import signature
from lowerline.native.emit import llvm
from lowerline.native.emit.kernel import Callee, callee_of
from lowerline.native.runtime import elf, jit, objects
from lowerline.native.runtime.program import Image
from lowerline.native.weights import Borrower, Weights, copy_weights
from lowerline.support import plugins
from lowerline.support.target import Target
from lowerline.support.workers import Workers

_MOST_RECENT_BYTES = 16 << 20
_LONG_MAIN = 300  # ops
_UNNAMED = "@kernel"


class CodeStore(Protocol):
    """A persistent cache of object files."""

    def load(self, key: str) -> bytes | None: ...

    def store(self, codes: Mapping[str, bytes]) -> None: ...


class _MemoryCache:
    """An LRU cache of object files for this process. The compile lock guards it."""

    def __init__(self) -> None:
        self._codes: OrderedDict[str, bytes] = OrderedDict()
        self._bytes = 0

    def get(self, key: str) -> bytes | None:
        return self._codes.get(key)

    def keep(self, key: str, code: bytes) -> None:
        self._bytes += len(code) - len(self._codes.pop(key, b""))
        self._codes[key] = code
        while self._bytes > _MOST_RECENT_BYTES:
            self._bytes -= len(self._codes.popitem(last=False)[1])


_recent = _MemoryCache()


class CodeGenerator:
    """Generates the code of one compile. It is a context manager, whose threads end with it."""

    def __init__(
        self,
        target: Target,
        store: CodeStore | None = None,
        is_trusted: bool = True,
        lenders: Sequence[Weights] = (),
    ) -> None:
        self._borrower = Borrower(lenders)
        self._target, self._store, self._is_trusted = target, store, is_trusted
        self._callees: dict[str, Callee] = {}
        """Keyed by the kernel's name in the IR."""
        self._found: dict[str, bytes] = {}
        self._started: dict[str, Future[bytes]] = {}
        self._workers = Workers()

    def __enter__(self) -> Self:
        self._library = self._workers.submit(jit.library_code)
        return self

    def __exit__(self, *_: object) -> None:
        self._workers.__exit__()

    def reuse(self, name: str, key: str) -> bool:
        """Whether code for the kernel with this key is cached. If so, `name` is bound to it."""
        if is_known := self._find(digest := self._digest(key)):
            self._callees[name] = Callee(_symbol(digest))
        return is_known

    def add(self, function: FuncOp, key: str | None = None) -> None:
        """Start compiling a kernel. `key`, if given, must determine the whole body."""
        callee = callee_of(function, _UNNAMED)
        text = llvm.translate_kernel(function, callee, self._target)
        # A kernel that can fault is keyed by its text, since `reuse` cannot recover its faults.
        digest = self._digest(text if callee.can_stop else key or text)
        self._callees[function.sym_name.data] = callee = callee._replace(symbol=_symbol(digest))
        self._generate(digest, text.replace(f"{_UNNAMED}(", f"{callee.symbol}(", 1), 1)

    def finish(self, module: ModuleOp, collect: Callable[[int], None] = lambda _: None) -> Image:
        """Compile the main function and link everything. This destroys the module.

        `collect` may free weights that only dead IR holds; it gets their size in bytes.
        """
        main = signature.entry_point(module)
        for kernel in llvm.launched(module):
            # Untrusted kernels get their bounds checks last, so earlier code cannot be reused.
            if not self._is_trusted or kernel.sym_name.data not in self._callees:
                self.add(kernel)
        translation = llvm.translate_main(main, self._callees, self._target, self._borrower)
        level = 0 if self._is_trusted and _is_long_and_straight(main) else 2
        self._generate(self._digest(f"{level} {translation.text}"), translation.text, level)
        main.body.detach_block(0)  # so that each packed weight is freed once it is copied
        collect(translation.layout.weights)
        weights = copy_weights(translation.layout, translation.constants, self._workers)
        self._workers.drain()
        self._library.result()
        made = {digest: future.result() for digest, future in self._started.items()}
        codes = dict(sorted((self._found | made).items()))
        for digest, code in codes.items():
            _recent.keep(digest, code)
        if self._store and made:
            self._store.store(made)
        return Image(
            elf.merge(list(codes.values())), translation.layout, weights, self._borrower.borrowed
        )

    def _digest(self, key: str) -> str:
        return blake3(f"{self._target} {plugins.fingerprints} {key}".encode()).hexdigest(16)

    def _find(self, digest: str) -> bool:
        if digest in self._started or digest in self._found:
            return True
        code = _recent.get(digest) or (self._store.load(digest) if self._store else None)
        if code:
            self._found[digest] = code
        return bool(code)

    def _generate(self, digest: str, text: str, level: int) -> None:
        if not self._find(digest):
            arguments = text, self._target.triple, level
            self._started[digest] = self._workers.submit(objects.compile_object, *arguments)


def _symbol(digest: str) -> str:
    return f"@kernel.{digest}"


def _is_long_and_straight(main: FuncOp) -> bool:
    """Whether to compile it at -O0, which takes a fifth of the time but spills every value.

    Without loops each op runs at most once, beside kernels that take far longer.
    """
    kinds = [type(op) for op in main.walk()]
    return len(kinds) > _LONG_MAIN and {scf.ForOp, scf.WhileOp}.isdisjoint(kinds)
