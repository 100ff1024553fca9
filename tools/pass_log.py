"""`--time-passes` and `--print-between-passes`."""

import time
from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Self

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from lowerline.support.arrays import abbreviated_weights


@dataclass
class PassLog:
    stream: IO[str]
    times: bool
    dumps: bool
    _last_dump: str = ""
    """It waits, since the IR after the last pass may be the output itself."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._flush()

    def _flush(self) -> None:
        self.stream.write(self._last_dump)
        self.drop_last_dump()

    def drop_last_dump(self) -> None:
        self._last_dump = ""

    @contextmanager
    def running(self, step: ModulePass, module: ModuleOp) -> Generator[None]:
        self._flush()
        start = time.perf_counter()
        yield
        if self.times:
            seconds = time.perf_counter() - start
            print(f"Pass {step.name} took {seconds:.4f} seconds", file=self.stream)
        if self.dumps:
            with abbreviated_weights():
                self._last_dump = f"IR after {step.name}:\n{module!s}\n\n"
