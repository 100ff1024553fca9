"""Machine code for a module, kernel by kernel, while the compiler goes on writing the next one.

Each function is an object file of its own, named by a digest of what it does. So other variants
and models that have the same kernel, under any name, share its code.
"""

from collections import OrderedDict
from collections.abc import Callable, Mapping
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
from lowerline.native.weights import copy_weights
from lowerline.support.target import Target
from lowerline.support.workers import Workers

_MOST_RECENT_BYTES = 16 << 20
_LONG_MAIN = 300  # ops
_UNNAMED = "@kernel"


class CodeStore(Protocol):
    """Where object files outlast the process."""

    def load(self, key: str) -> bytes | None: ...

    def store(self, codes: Mapping[str, bytes]) -> None: ...


class _Recent:
    """The object files that this process used last. The compile lock guards it."""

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


_recent = _Recent()


class CodeGenerator:
    """Of one compile, as a context: its threads end with that."""

    def __init__(
        self, target: Target, store: CodeStore | None = None, is_trusted: bool = True
    ) -> None:
        self._target, self._store, self._is_trusted = target, store, is_trusted
        self._callees: dict[str, Callee] = {}
        """By the names that kernels have in the IR."""
        self._found: dict[str, bytes] = {}
        self._started: dict[str, Future[bytes]] = {}
        self._workers = Workers()

    def __enter__(self) -> Self:
        self._library = self._workers.submit(jit.library_code)
        return self

    def __exit__(self, *_: object) -> None:
        self._workers.__exit__()

    def reuse(self, name: str, key: str) -> bool:
        """Whether the code of a kernel with this key is known, and now goes by that name."""
        if is_known := self._find(digest := self._digest(key)):
            self._callees[name] = Callee(_symbol(digest))
        return is_known

    def add(self, function: FuncOp, key: str | None = None) -> None:
        """Start on a kernel, whose body is not needed again. Its key must cover all of that."""
        callee = callee_of(function, _UNNAMED)
        text = llvm.translate_kernel(function, callee, self._target)
        digest = self._digest(text if callee.can_stop else key or text)  # `reuse` knows no faults
        self._callees[function.sym_name.data] = callee = callee._replace(symbol=_symbol(digest))
        self._generate(digest, text.replace(f"{_UNNAMED}(", f"{callee.symbol}(", 1), 2)

    def finish(self, module: ModuleOp, collect: Callable[[int], None] = lambda _: None) -> Image:
        """It uses the module up. `collect` may free that many bytes of weights in dead IR."""
        main = signature.entry_point(module)
        for kernel in llvm.launched(module):
            # Untrusted kernels get their bounds checks last, so no earlier code may stand in.
            if not self._is_trusted or kernel.sym_name.data not in self._callees:
                self.add(kernel)
        translation = llvm.translate_main(main, self._callees, self._target)
        level = 0 if self._is_trusted and _is_long_and_straight(main) else 2
        self._generate(self._digest(f"{level} {translation.text}"), translation.text, level)
        main.body.detach_block(0)  # so that each packed weight goes once it is copied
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
        return Image(elf.merge(list(codes.values())), translation.layout, weights)

    def _digest(self, key: str) -> str:
        return blake3(f"{self._target} {key}".encode()).hexdigest(16)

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
    """Then each op runs at most once, beside kernels that take far longer, and LLVM's quickest way
    will do. That takes a fifth of the time, but gives each value its own place on the stack."""
    kinds = [type(op) for op in main.walk()]
    return len(kinds) > _LONG_MAIN and {scf.ForOp, scf.WhileOp}.isdisjoint(kinds)
