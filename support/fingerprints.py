"""Digests of Python code, by which the compile cache tells whether that code has changed."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from types import ModuleType

from blake3 import blake3


def sources_in(folder: str, are_nested: bool = True) -> Iterator[str]:
    for name in os.listdir(folder):
        if name.endswith(".py"):
            yield f"{folder}/{name}"
        elif are_nested and name.isidentifier() and name != "__pycache__":
            with suppress(NotADirectoryError):
                yield from sources_in(f"{folder}/{name}")


def digest_of_sources(paths: Iterable[str]) -> str:
    return blake3(b"\0".join(map(_content, paths))).hexdigest()


def _content(path: str) -> bytes:
    """Every warm start reads some hundreds of files, and `open` would double the time."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return b"".join(iter(partial(os.read, descriptor, 1 << 16), b""))
    finally:
        os.close(descriptor)


def fingerprint(root: ModuleType) -> str:
    """Of a module or a package, and of what that imports: by its version, or else by its source."""
    parts, pending, seen = list[str](), [root], {"lowerline", "__main__", *sys.stdlib_module_names}
    while pending:
        package = pending.pop()
        if package is not root and (version := vars(package).get("__version__")):
            parts.append(f"{package.__name__} {version}")
            continue
        parts.append(_digest_of_package(package))
        inner = [x for name, x in [*sys.modules.items()] if name.startswith(f"{package.__name__}.")]
        for name in sorted({_home(x) for each in (package, *inner) for x in vars(each).values()}):
            if name not in seen and name in sys.modules and sys.modules[name] is not root:
                seen.add(name)
                pending.append(sys.modules[name])
    return repr(parts)


def _home(x: object) -> str:
    """The top-level package that it comes from."""
    name = x.__name__ if isinstance(x, ModuleType) else getattr(x, "__module__", "")
    return str(name).partition(".")[0]


def _digest_of_package(package: ModuleType) -> str:
    """What cannot be read matches nothing."""
    try:
        files = [x for folder in getattr(package, "__path__", ()) for x in sources_in(folder)]
        return digest_of_sources(sorted(files) or [str(package.__file__)])
    except (OSError, AttributeError):
        return os.urandom(16).hex()
