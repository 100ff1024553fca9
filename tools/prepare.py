"""`--prepare`: fills the compile cache for the sessions that will load a model."""

import argparse
import logging

from lowerline import cache
from lowerline.session import InferenceSession
from lowerline.support.errors import InputError
from lowerline.support.target import HOST
from lowerline.tools import feeds


class _Records(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.records: list[logging.LogRecord] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.records.append(record)


def prepare(args: argparse.Namespace) -> str:
    """A line for each compile. What a session only warns of is an error, so that a build fails."""
    if not (folder := cache.location(True)):
        raise InputError("the compile cache is off; name its folder in LOWERLINE_CACHE_DIR")
    handler, level = _Records(), cache.log.level
    cache.log.addHandler(handler)
    cache.log.setLevel(logging.INFO)
    try:
        session = _session(args)
        session.prepare()
    finally:
        cache.log.removeHandler(handler)
        cache.log.setLevel(level)
    lines = [(record.levelno, record.getMessage()) for record in handler.records]
    for level, text in lines:
        if level >= logging.WARNING and not text.endswith(cache.DAMAGED):  # which is replaced now
            raise InputError(text)
    if untyped := [x.name for x in session.get_inputs() if x.shape is None and not x.containers]:
        raise InputError(f'the input "{untyped[0]}" has no rank; give it one with --shape')
    return "".join(f"{text}\n" for _, text in lines) + f"ready in {folder}\n"


def _session(args: argparse.Namespace) -> InferenceSession:
    session = InferenceSession(
        args.input_file,
        outputs=args.fetch,
        signature=args.signature,
        optimize=not args.no_optimize,
        cpu=args.cpu or HOST,
        precision=args.precision,
        schedules=args.schedules,
    )
    for name, shape in (feeds.assignment(text, "--shape") for text in args.shape):
        session.set_input_shape(name, feeds.parse_shape(shape))
    return session
