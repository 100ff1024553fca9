"""`opt-tool`: xdsl-opt, with models as input, lowering by stage, and running."""

import argparse
import gc
import os
import sys
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from io import BytesIO, TextIOWrapper
from pathlib import Path
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.universe import XDSL_UNIVERSE
from xdsl.utils.exceptions import ArgSpecParseError, DiagnosticException
from xdsl.xdsl_opt_main import xDSLOptMain

from lowerline.dialects.context import new_context
from lowerline.importers import checked, import_model, mlir
from lowerline.lowering import pipeline
from lowerline.lowering.rules import registry
from lowerline.support import plugins
from lowerline.support.arrays import abbreviated_weights
from lowerline.support.atomic import AtomicFiles
from lowerline.support.errors import (
    Error,
    InputError,
    ModelError,
    brief_diagnostics,
    in_file,
    printable,
    shortened,
)
from lowerline.support.files import refuse_placeholder
from lowerline.support.target import FAMILIES, HOST, find_target
from lowerline.tools import flags
from lowerline.tools.driver import Driver
from lowerline.tools.replay import PassCrash, PassRunner

_YOUNG_OBJECTS = 100_000  # between collections; at Python's 700, they take a fifth of a compile


class OptTool(xDSLOptMain):
    version_format = "lowerline's opt-tool, on xDSL {xdsl_version}"

    # xDSL's own versions of these four stop at the first plug-in that is broken.

    def register_all_dialects(self) -> None:
        self.ctx = new_context()

    def register_all_frontends(self) -> None:
        self.available_frontends |= XDSL_UNIVERSE.all_frontends | plugins.provided("all_frontends")

    def register_all_targets(self) -> None:
        self.available_targets |= XDSL_UNIVERSE.all_targets | plugins.provided("all_targets")

    def register_all_passes(self) -> None:
        self.available_passes |= XDSL_UNIVERSE.all_passes | plugins.provided("all_passes")
        for pass_class in pipeline.PASSES:
            self.register_pass(pass_class.name, lambda known=pass_class: known)

    def register_all_arguments(self, arg_parser: argparse.ArgumentParser) -> None:
        super().register_all_arguments(arg_parser)
        flags.add_to(arg_parser)

    def setup_pipeline(self) -> None:
        try:
            super().setup_pipeline()
        except ValueError as error:
            raise InputError(f"{error}; see --list-passes") from error

    def run(self) -> None:
        if self.args.list_ops:
            return _list_ops()
        if self.args.list_cpus:
            return _list_cpus()
        if self.args.list_passes:
            return self._list_passes()
        flags.check(self.args)
        target = self.args.output_file
        with AtomicFiles() as self._files:
            with in_file(None if self.args.input_file == "-" else self.args.input_file):
                text = "// -----\n".join(self._printed(*chunk) for chunk in self._chunks())
            if target:
                with self._files.open(target, "w") as file:
                    file.write(text)
        if not target:
            sys.stdout.write(text)

    @brief_diagnostics()
    def _printed(self, first_line: int, text: bytes | None) -> str:
        try:
            return self._process(self._read(text, first_line))
        except (Error, DiagnosticException) as error:
            if self.args.verify_diagnostics or self.args.parsing_diagnostics:
                return f"error: {error}\n"
            if isinstance(error, Error):
                raise
            raise ModelError(str(error)) from error

    def _list_passes(self) -> None:
        for pass_class in pipeline.PASSES:
            print(f"{pass_class.name:28}{(pass_class.__doc__ or '').splitlines()[0]}")
        ours = {pass_class.name for pass_class in pipeline.PASSES}
        print("\nFrom xDSL and plug-ins:", *sorted(self.available_passes.keys() - ours), sep="\n")

    def _chunks(self) -> Iterator[tuple[int, bytes | None]]:
        """The pieces of an IR file with their first lines, or None for a model."""
        path = self.args.input_file
        if path not in (None, "-") and not (self.args.frontend or path.lower().endswith(".mlir")):
            yield 1, None
            return
        text, line = sys.stdin.buffer.read() if path in (None, "-") else Path(path).read_bytes(), 1
        refuse_placeholder(text)
        for chunk in text.split(b"// -----") if self.args.split_input_file else [text]:
            yield line, chunk
            line += chunk.count(b"\n")

    def _read(self, text: bytes | None, first_line: int) -> ModuleOp:
        with pipeline.compiling():
            if text is None:
                return import_model(self.args.input_file)
            if self.args.frontend not in (None, "mlir"):
                return checked(lambda: self.parse_chunk(BytesIO(text), self.args.frontend))  # pyright: ignore
            return checked(lambda: mlir.parse(text, self.ctx, first_line))

    def _process(self, module: ModuleOp) -> str:
        args, given = self.args, self.pipeline.passes
        selects = args.signature or args.fetch or args.shape or flags.mode(args)
        if selects or args.stage or any(type(x) in pipeline.PASSES for x in given):
            driver = Driver(module, args, given, self._runner(), self._between, self._files)
            if selects:
                driver.select()
            if flags.mode(args):
                return printable(driver.run() if args.run else driver.run_tool())
            driver.transform(module)
            if args.stage == "llvm":
                return driver.compiler.native().portable_translation(module).text
        else:  # printing, and xDSL's own passes, take any IR, so it is not validated
            steps = pipeline.for_cpu(given, args.cpu or HOST)
            self._runner()(module, steps, between=self._between)
        args.print_debuginfo |= bool(args.output_file)  # saved IR keeps its nodes' names
        with nullcontext() if args.output_file else abbreviated_weights(), pipeline.compiling():
            return self.output_resulting_program(module)

    def _runner(self) -> PassRunner:
        loads = [
            word for path in self.args.load or () for word in ("--load", os.path.abspath(path))
        ]
        is_from_file = os.path.isfile(path := self.args.input_file or "-") or os.path.isdir(path)
        return PassRunner(self.ctx, loads, not self.args.traceback, is_from_file)

    def _between(self, previous: Any, module: ModuleOp, following: Any) -> None:
        if self.pipeline.callback:
            with abbreviated_weights():
                self.pipeline.callback(previous, module, following)


def _list_ops() -> None:
    for domain, name, rules in registry.registered():
        marks = ["host"] * any(rule.host for rule in rules)
        marks += ["specializes"] * any(rule.specializes for rule in rules)
        print(f"{domain:26}{name}" + "".join(f"  ({mark})" for mark in marks))


def _list_cpus() -> None:
    print(f"{HOST:14}{find_target().name}")
    for family, members in FAMILIES.items():
        print(
            textwrap.fill(
                members,
                100,
                initial_indent=f"{family.name:14}",
                subsequent_indent=" " * 14,
                break_on_hyphens=False,
            )
        )


def _load_plugins(arguments: Sequence[str]) -> None:
    """Ahead of the other flags, whose choices depend on them."""
    parser = argparse.ArgumentParser("opt-tool", add_help=False)
    parser.add_argument("--load", action="append", default=[])
    for path in parser.parse_known_args(arguments)[0].load:
        plugins.load_plugin(path)


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, TextIOWrapper):  # the locale may lack the script of a name
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(_YOUNG_OBJECTS)  # the command owns its process, as the library does not
    try:
        _load_plugins(arguments)
        OptTool("Import, lower and run neural networks.", arguments).run()
        sys.stdout.flush()
    except BrokenPipeError:  # as with `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        sys.exit(130)
    except (Exception, ArgSpecParseError) as error:
        if "--traceback" in arguments:
            raise
        sys.exit(f"error: {printable(_message(error))}")


def _message(error: BaseException) -> str:
    if isinstance(error, Error | PassCrash):
        return str(error)
    if isinstance(error, OSError):
        return f"{error.filename or 'output'}: {error.strerror}"
    if isinstance(error, ArgSpecParseError):
        return f"cannot parse the list of passes: {str(error).splitlines()[-1].strip()}"
    if isinstance(error, MemoryError):
        return "out of memory"
    return f"internal error: {shortened(repr(error), 300)}\n  note: --traceback shows where"
