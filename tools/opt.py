"""`opt-tool`: xdsl-opt, with models as input, lowering by stage, and running."""

import argparse
import dataclasses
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
from xdsl.passes import ModulePass
from xdsl.universe import XDSL_UNIVERSE
from xdsl.utils.exceptions import ArgSpecParseError, DiagnosticException
from xdsl.xdsl_opt_main import xDSLOptMain

from lowerline.compiler import Compiler
from lowerline.dialects import signature
from lowerline.dialects.context import new_context
from lowerline.dialects.source import SourceOp
from lowerline.importers import checked, import_model, mlir
from lowerline.lowering import pipeline
from lowerline.lowering.passes import admission
from lowerline.lowering.rewriting import selection
from lowerline.lowering.rules import registry
from lowerline.session import checked_feeds
from lowerline.support import plugins
from lowerline.support.arrays import abbreviated_weights
from lowerline.support.errors import (
    Error,
    InputError,
    ModelError,
    brief_diagnostics,
    in_file,
    printable,
    shortened,
)
from lowerline.support.files import Drafts, refuse_stand_in
from lowerline.support.locations import node_location, origin, origins
from lowerline.support.ports import Port, located, positions, with_shape
from lowerline.support.target import FAMILIES, HOST, find_target
from lowerline.tools import feeds, flags
from lowerline.tools.replay import PassCrash, PassRunner
from lowerline.variants import Variants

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
        with Drafts() as self._drafts:
            with in_file(None if self.args.input_file == "-" else self.args.input_file):
                text = "// -----\n".join(self._printed(*chunk) for chunk in self._chunks())
            if target:
                with self._drafts.open(target, "w") as file:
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
        refuse_stand_in(text)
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
        args = self.args
        selects = args.signature or args.fetch or args.shape or flags.mode(args)
        if selects or args.stage or any(type(x) in pipeline.PASSES for x in self.pipeline.passes):
            admission.admit(module)  # printing, and xDSL's own passes, are open to any IR
        if selects:
            function = selection.select_function(module, args.signature)
            if args.fetch:
                selection.select_outputs(function, args.fetch)
                selection.prune(function)
            if args.shape and pipeline.stage_of(module) != "onnx":
                raise InputError("the inputs of IR that is lowered already cannot change")
            for name, shape in (feeds.assignment(text, "--shape") for text in args.shape):
                ports = signature.inputs_of(function)
                selection.set_inputs(function, with_shape(ports, name, feeds.parse_shape(shape)))
        if args.run:
            return printable(self._execute(module))
        if flags.mode(args):
            return printable(self._use_tool(module))
        if args.stage == "llvm":
            compiler = self._compiler(module)  # it notes whether lowered ops have arrived
            self._transform(module)
            return compiler.native().portable_translation(module).text
        self._transform(module)
        args.print_debuginfo |= bool(args.output_file)  # saved IR keeps its nodes' names
        with nullcontext() if args.output_file else abbreviated_weights(), pipeline.compiling():
            return self.output_resulting_program(module)

    @property
    def _run_passes(self) -> PassRunner:
        loads = [
            word for path in self.args.load or () for word in ("--load", os.path.abspath(path))
        ]
        is_from_file = os.path.isfile(path := self.args.input_file or "-") or os.path.isdir(path)
        return PassRunner(self.ctx, loads, not self.args.traceback, is_from_file)

    @property
    def _given_passes(self) -> list[ModulePass]:
        return pipeline.for_cpu(self.pipeline.passes, self.args.cpu or HOST)

    def _transform(self, module: ModuleOp) -> None:
        """Run the passes of -p, then those that lead to the stage."""
        self._run_passes(module, self._given_passes, self._between)
        if stage := "vector" if self.args.export else self.args.stage:
            for function in signature.public_functions(module):
                selection.prune(function)
            start, end = pipeline.stage_of(module), "vector" if stage == "llvm" else stage
            steps = pipeline.passes(start, end, not self.args.no_optimize, self.args.cpu or HOST)
            self._run_passes(module, steps, self._between)

    def _between(self, previous: Any, module: ModuleOp, following: Any) -> None:
        if self.pipeline.callback:
            with abbreviated_weights():
                self.pipeline.callback(previous, module, following)

    def _compiler(self, module: ModuleOp) -> Compiler:
        args = self.args
        options = args.backend or "interp", args.threads, not args.no_optimize, args.cpu
        return Compiler(module, *options, self._transform, self._run_passes)

    def _feeds(self, compiler: Compiler) -> tuple[list[Port], list[Any]]:
        args, interface = self.args, compiler.interface(None, None)
        names = positions(ports := [*interface.inputs, *interface.defaults])
        given = feeds.read_archive(args.inputs, [*names]) if args.inputs else {}
        for name, text in (feeds.assignment(text, "--input") for text in args.input):
            given[name] = feeds.read_input(text)
        if args.random_inputs:
            fed = located(ports, given, "input")
            given |= feeds.random_inputs(
                [x for k, x in enumerate(interface.inputs) if k not in fed]
            )
        return checked_feeds(interface.inputs, interface.defaults, given)

    def _execute(self, module: ModuleOp) -> str:
        compiler = self._compiler(module)
        outputs, results, _ = Variants(compiler).run(*self._feeds(compiler))
        names = [port.name for port in outputs]
        if self.args.save:
            with self._drafts.open(self.args.save) as file:
                feeds.save_archive(file, names, results)
        return "".join(f"{feeds.format_result(*pair)}\n" for pair in zip(names, results))

    def _use_tool(self, module: ModuleOp) -> str:
        from lowerline.tools import diagnose, export, profile, report, stages

        args, compiler = self.args, self._compiler(module)
        path = "model" if args.input_file in (None, "-") else args.input_file
        name = Path(os.path.abspath(path)).stem  # of a link, not of the blob that it leads to
        for op in module.walk():  # hand-written IR has only its values' names
            if isinstance(op, SourceOp) and not origins(op):
                op.location = node_location(*origin(op))
        if args.export:
            self._transform(module)
            return export.export(compiler, Path(args.export), name, self._drafts)
        if args.report:
            runs = args.input or args.inputs or args.random_inputs or args.backend
            timed = profile.profile(compiler, *self._feeds(compiler)) if runs else None
            page = report.report(compiler, name, timed)
            with self._drafts.open(args.report, "w") as file:
                file.write(page)
            return f"{args.report}\n"
        ports, values = self._feeds(compiler)
        if args.profile:
            timed = profile.profile(compiler, ports, values)
            with self._drafts.open(args.profile, "w") as file:
                file.write(timed.trace())
            return timed.table()
        if pipeline.stage_of(module) == "onnx":
            selection.set_inputs(signature.entry_point(module), ports)
        runner = dataclasses.replace(self._run_passes, saves=False)
        options = compiler.optimize, args.cpu or HOST, compiler.threads, args.tolerance
        checker = stages.Checker(runner, self._given_passes, *options)
        if args.reduce:
            return diagnose.reduce(
                checker, stages.Case(module, values), args.output_file, self._drafts
            )
        return diagnose.check_stages(checker, stages.Case(module, values))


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
