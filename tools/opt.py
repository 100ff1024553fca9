"""`opt-tool`: xdsl-opt, with models as input, lowering by stage, and running."""

import argparse
import gc
import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from io import BytesIO, TextIOWrapper
from itertools import accumulate
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.syntax_printer import SyntaxPrinter
from xdsl.universe import XDSL_UNIVERSE
from xdsl.utils.exceptions import ArgSpecParseError, DiagnosticException
from xdsl.xdsl_opt_main import xDSLOptMain

from lowerline.dialects.context import new_context
from lowerline.importers import checked, import_model, mlir
from lowerline.lowering import pipeline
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
from lowerline.support.target import HOST
from lowerline.support.xdsl_fixes.printer import AliasPrinter, module_text
from lowerline.tools import flags, listings
from lowerline.tools.diagnostics import Chunk, Diagnostics, formatted, is_located
from lowerline.tools.driver import Driver
from lowerline.tools.pass_log import PassLog
from lowerline.tools.prepare import prepare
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
        if any("scf" in step.name for step in self.pipeline.passes):
            import lowerline.support.xdsl_fixes.branches
            import lowerline.support.xdsl_fixes.parallel
        if any("transform" in step.name for step in self.pipeline.passes):
            import lowerline.support.xdsl_fixes.tiling  # noqa: F401

    def run(self) -> None:
        args = self.args
        if args.list_ops:
            return listings.list_ops()
        if args.list_cpus:
            return listings.list_cpus()
        if args.list_passes:
            return listings.list_passes(self.available_passes)
        flags.check(args)
        target = None if args.output_file == "-" else args.output_file
        with AtomicFiles() as self._files:
            text = self._output()
            if target:
                with self._files.open(target, "w") as file:
                    file.write(text)
        if not target:
            sys.stdout.write(text)

    def _output(self) -> str:
        """Every chunk is tried. `--verify-diagnostics` prints errors if none is expected."""
        if self.args.prepare:
            return prepare(self.args)
        with in_file(file := None if self.args.input_file == "-" else self.args.input_file):
            chunks = self._chunks() or [None]
        verifies = self.args.verify_diagnostics or self.args.parsing_diagnostics
        expects = verifies and any(chunk and chunk.has_expectations() for chunk in chunks)
        texts, problems = [], []
        for chunk in chunks:
            try:
                texts.append(self._printed(chunk))
                failure = None
            except Error as error:
                failure = error
                if verifies:
                    texts.append("" if expects else f"{formatted(str(error))}\n")
                elif self.args.traceback:
                    raise
                else:
                    problems.append(_shown(error, chunk, file))
            problems += chunk.mismatches(failure) if chunk and expects else []
        if problems:
            raise Diagnostics("\n".join(problems))
        return "// -----\n".join(texts)

    @brief_diagnostics()
    def _printed(self, chunk: Chunk | None) -> str:
        stream = sys.stderr if self.args.output_file == "-" else sys.stdout
        log = PassLog(stream, self.args.time_passes, self.args.print_between_passes)
        if chunk and self.args.split_input_file and chunk.is_blank():
            return ""
        try:
            with log, in_file(None):
                return self._process(self._read(chunk), log)
        except DiagnosticException as error:
            raise ModelError(str(error)) from error

    def _chunks(self) -> list[Chunk]:
        """The pieces of an IR file. A model has none."""
        path = self.args.input_file
        if path in (None, "-"):
            path, data = "<stdin>", sys.stdin.buffer.read()
        elif self.args.frontend or path.lower().endswith(".mlir"):
            data = Path(path).read_bytes()
        else:
            return []
        refuse_placeholder(data)
        pieces = data.split(b"// -----") if self.args.split_input_file else [data]
        lines = accumulate(
            (len((piece + b" ").splitlines()) - 1 for piece in pieces[:-1]), initial=1
        )
        return [Chunk(path, line, piece) for line, piece in zip(lines, pieces)]

    def _read(self, chunk: Chunk | None) -> ModuleOp:
        with pipeline.compiling():
            if chunk is None:
                return import_model(self.args.input_file)
            if self.args.frontend not in (None, "mlir"):
                return checked(lambda: self.parse_chunk(BytesIO(chunk.data), self.args.frontend))  # pyright: ignore
            return checked(lambda: mlir.parse(chunk.data, self.ctx, chunk.file, chunk.first_line))

    def _process(self, module: ModuleOp, log: PassLog) -> str:
        args, given, runner = self.args, self.pipeline.passes, self._runner(log)
        if args.target == "llvm" and any(isinstance(op, FuncOp) for op in module.ops):
            args.stage = "llvm"  # xDSL's target takes only the llvm dialect
        selects = args.signature or args.fetch or args.shape or flags.mode(args)
        if selects or args.stage or any(type(x) in pipeline.PASSES for x in given):
            driver = Driver(module, args, given, runner, self._files)
            if selects:
                driver.select()
            if flags.mode(args):
                return printable(driver.run_mode())
            driver.transform(module)
            if args.stage == "llvm":
                return driver.compiler.native().portable_translation(module).text
            if args.stage == "asm":
                return driver.compiler.native().assembly(module)
        else:  # printing, and xDSL's own passes, take any IR, so it is not validated
            steps = pipeline.for_cpu(given, args.cpu or HOST)
            runner(module, steps, verifies=not args.disable_verify)
        log.drop_last_dump()
        with nullcontext() if args.output_file else abbreviated_weights(), pipeline.compiling():
            return self._emitted(module)

    def _emitted(self, module: ModuleOp) -> str:
        args = self.args
        if args.target != "mlir":
            try:
                return self.output_resulting_program(module)
            except Exception as error:  # each takes only the ops of its own dialects
                reason = shortened(" ".join(str(error).split()), 100)
                raise InputError(f"-t {args.target} cannot write this IR: {reason}") from error
        text = module_text(
            module,
            _HighlightingPrinter if args.syntax_highlight else AliasPrinter,
            print_generic_format=args.print_op_generic,
            print_properties_as_attributes=args.print_no_properties,
            print_debuginfo=args.print_debuginfo or bool(args.output_file),  # with nodes' names
        )
        return f"{text}\n\n"

    def _runner(self, log: PassLog) -> PassRunner:
        loads = [
            word for path in self.args.load or () for word in ("--load", os.path.abspath(path))
        ]
        is_from_file = os.path.isfile(path := self.args.input_file or "-") or os.path.isdir(path)
        return PassRunner(self.ctx, loads, not self.args.traceback, is_from_file, log)


def _shown(error: Error, chunk: Chunk | None, file: str | None) -> str:
    if chunk and (quoted := chunk.shown(error)):
        return quoted
    if isinstance(error, InputError) and is_located(str(error)):  # in an input's file
        return formatted(str(error))
    with suppress(Error), in_file(file):
        raise error
    return f"error: {error}"


class _HighlightingPrinter(AliasPrinter, SyntaxPrinter):
    pass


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
        is_final = isinstance(error, Diagnostics)
        sys.exit(str(error) if is_final else f"error: {printable(_message(error))}")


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
