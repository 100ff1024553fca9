"""How another thread stops a run: every backend calls the run's check now and then."""

from collections.abc import Callable, Generator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

from lowerline.support.errors import InputError, RunError

CHECK: ContextVar[Callable[[], None] | None] = ContextVar("check", default=None)
"""Raises if the current run is to stop. Native code reads this variable too."""


def _check_flag(run_options: Any) -> None:
    if run_options.terminate:
        raise RunError("the run was stopped: the terminate flag of its options is set")


def check() -> None:
    if current := CHECK.get():
        current()


def call_stoppably(run_options: Any, function: Callable[..., Any], *arguments: Any) -> Any:
    """Runs within the call obey `run_options.terminate`, which may be ONNX Runtime's own."""
    if run_options is None:
        return function(*arguments)
    if not hasattr(run_options, "terminate"):
        raise InputError(f"run_options must be a RunOptions, not a {type(run_options).__name__}")
    _check_flag(run_options)
    token = CHECK.set(partial(_check_flag, run_options))
    try:
        return function(*arguments)
    finally:
        CHECK.reset(token)


@contextmanager
def unstoppable() -> Generator[None]:
    token = CHECK.set(None)
    try:
        yield
    finally:
        CHECK.reset(token)
