"""The errors that a model, an input or a file can cause, and helpers for their messages."""

import math
import re
from collections.abc import Generator, Iterable, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from os import PathLike

from lowerline.support.streams import NO_ROOM

TOO_DEEP = "it is nested too deeply, or has a recursion without end"
_CONTROLS = re.compile("[\0-\b\v-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_LONG_WORD = re.compile(r"(?<!\S)(\S{200})\S{100,}(\S{100})")


def printable(text: str) -> str:
    """Escape control characters and lone surrogates. Line ends and tabs stay."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit * 2 // 3]} ... {text[-limit // 4 :]}"


class Error(Exception):
    """The base of every error that lowerline raises."""

    _longest = 2000
    names_op = False

    def __str__(self) -> str:
        """A message quotes names from a file, which can be of any length and hold anything."""
        text = printable(shortened(super().__str__(), 1 << 20))
        return shortened(_LONG_WORD.sub(r"\1...\2", text), self._longest)


class ModelError(Error):
    """A model or IR file cannot be read, or means nothing."""


class UnsupportedOpError(Error):
    """A model uses ops that have no rule."""

    _longest = 20_000  # it lists them all


class InputError(Error):
    """A feed, an output buffer or an option does not fit the model."""


class RunError(Error):
    """A check in the compiled model failed."""


class AssumptionFailed(RunError):
    """The sizes break an assumption of the fast variant; the general variant takes over."""


class CacheFull(RunError):
    """A stream's buffers must make room for so many more positions."""

    added: int


def source_name(model: object) -> str | None:
    """What errors call a model."""
    return str(model) if isinstance(model, str | PathLike) else None


@contextmanager
def in_file(source: str | None) -> Generator[None]:
    """Prefix errors with the model's file. Running out of stack or memory becomes an `Error`."""
    try:
        try:
            yield
        except RecursionError as error:
            raise ModelError(TOO_DEEP) from error
        except MemoryError as error:
            raise RunError(f"out of memory: {error}".removesuffix(": ")) from error
    except Error as error:
        if source and not str(error).startswith(printable(source)[:200]):
            error.args = (f"{source}: {error}",)
        raise


def failed_check(message: str, values: Iterable[object], assumption: bool) -> RunError:
    """The error of an `ll.check`."""
    pieces = message.split("{}")
    text = "".join(f"{piece}{value}" for piece, value in zip(pieces[:-1], values)) + pieces[-1]
    error = (AssumptionFailed if assumption else RunError)(text)
    if found := re.search(NO_ROOM.format(r"(\d{1,15})") + "$", text):
        (error := CacheFull(text)).added = int(found[1])
    error.names_op = True
    return error


def require_allocatable(shape: Sequence[int]) -> None:
    """Refuse a shape that numpy cannot even describe."""
    if math.prod(size or 1 for size in shape) >= 1 << 59:
        raise RunError(f"cannot allocate a tensor of {'x'.join(map(str, shape))} elements")


IS_BRIEF = ContextVar("is_brief", default=False)


@contextmanager
def brief_diagnostics() -> Generator[None]:
    """In this context only, xDSL's errors name the node instead of printing the whole module."""
    token = IS_BRIEF.set(True)
    try:
        yield
    finally:
        IS_BRIEF.reset(token)
