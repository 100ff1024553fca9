"""What `opt-tool` does with one module: select, transform, run or inspect it."""

import argparse
import dataclasses
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from lowerline.compiler import Compiler, for_variant
from lowerline.dialects import signature
from lowerline.dialects.source import SourceOp
from lowerline.lowering import pipeline
from lowerline.lowering.passes.random_state import count_runs
from lowerline.lowering.passes.validation import Normalize
from lowerline.lowering.rewriting import selection
from lowerline.lowering.upstream.constants import is_mutable_global
from lowerline.support.atomic import AtomicFiles
from lowerline.support.errors import Error, InputError
from lowerline.support.files import schedules_text
from lowerline.support.locations import fused, node_location, origin, origins
from lowerline.support.ports import Port, positions, positions_of, with_shape
from lowerline.support.target import HOST, runnable_target
from lowerline.tools import feeds
from lowerline.tools.flags import CODE_STAGES
from lowerline.tools.nodes import name_nodes
from lowerline.tools.replay import PassRunner
from lowerline.values import checked_feeds
from lowerline.variables import Variables
from lowerline.variants import Interface, Variant, Variants


def _backend(args: argparse.Namespace) -> str:
    """A report shows kernels, so it times them wherever they can run."""
    if args.report and not args.backend:
        with suppress(Error):
            runnable_target(args.cpu or HOST)
            return "native"
    return args.backend or ("native" if args.tune else "interp")


class Driver:
    """Validates the module, and changes it in place. `given` holds the passes of `-p`."""

    def __init__(
        self,
        module: ModuleOp,
        args: argparse.Namespace,
        given: Sequence[ModulePass],
        runner: PassRunner,
        files: AtomicFiles,
    ) -> None:
        self.module, self.args, self.given = module, args, pipeline.for_cpu(given, args.cpu or HOST)
        self.runner, self.files = runner, files
        options = args.threads, not args.no_optimize, args.cpu, args.precision
        tuned = schedules_text(args.schedules)
        self.compiler = Compiler(module, _backend(args), *options, tuned, self.transform, runner)
        self.compiler.keeps_ir = args.print_between_passes

    def select(self) -> None:
        """Apply `--signature`, `--fetch` and `--shape`."""
        args = self.args
        function = selection.select_function(self.module, args.signature)
        if args.fetch:
            selection.select_outputs(function, args.fetch)
            selection.prune(function)
        if args.shape and pipeline.stage_of(self.module) != "onnx":
            raise InputError("the inputs of IR that is lowered already cannot change")
        for name, shape in (feeds.assignment(text, "--shape") for text in args.shape):
            ports = signature.inputs_of(function)
            selection.set_inputs(function, with_shape(ports, name, feeds.parse_shape(shape)))

    def transform(self, module: ModuleOp, variant: Variant | None = None) -> str | None:
        """Run the passes of `-p`, then those that lead to the stage. Give a probe's key, if any."""

        def run(steps: Sequence[ModulePass]) -> str | None:
            is_untrusted, verifies = self.compiler.checks_bounds, not self.args.disable_verify
            return self.runner(module, for_variant(steps, variant), is_untrusted, verifies)

        def normalize() -> None:
            run(pipeline.normalizing(module, self.compiler.checks_bounds))

        probe = None
        for is_ours, group in groupby(self.given, lambda step: type(step) in pipeline.PASSES):
            if not isinstance((steps := list(group))[0], Normalize) and is_ours:
                normalize()
            probe = run(steps) or probe
        if stage := "vector" if self.args.export else self.args.stage:
            for function in signature.public_functions(module):
                selection.prune(function)
                if variant is None:
                    count_runs(function)
            normalize()
            end = "vector" if stage in CODE_STAGES else stage
            probe = run(self.compiler.passes(pipeline.stage_of(module), end, named=True)) or probe
        return probe

    @cached_property
    def _interface(self) -> Interface:
        return self.compiler.interface(None, None)

    def _feeds(
        self, step: int = 0, carried: Mapping[str, Any] | None = None
    ) -> tuple[list[Port], list[Any]]:
        """An input that is given several times has a value for each step. The last one stays."""
        args, interface = self.args, self._interface

        def current(given: Sequence[str]) -> str:
            return given[min(step, len(given) - 1) if args.steps else -1]

        names = positions(ports := [*interface.inputs, *interface.defaults])
        given = feeds.read_archive(current(args.inputs), [*names]) if args.inputs else {}
        pairs = [feeds.assignment(text, "--input") for text in args.input]
        texts = {name: current([text for x, text in pairs if x == name]) for name, _ in pairs}
        given |= {name: feeds.read_input(text) for name, text in texts.items()}
        if carried:
            fed = positions_of(ports, given, "input")
            given = {**{ports[k].name: x for k, x in zip(fed, given.values())}, **carried}
        if args.random_inputs:
            fed = positions_of(ports, given, "input")
            given |= feeds.random_inputs(
                [x for k, x in enumerate(interface.inputs) if k not in fed]
            )
        try:
            return checked_feeds(interface.inputs, interface.defaults, given)
        except InputError:
            for name in texts.keys() & names:
                if not ports[names[name]].containers:
                    feeds.require_tensor(texts[name])
            raise

    def _arguments(self) -> tuple[list[Port], list[Any]]:
        """Those of a first run: the feeds, and the variables."""
        (ports, values), interface = self._feeds(), self._interface
        return [*ports, *interface.variables], [*values, *interface.first]

    def run_mode(self) -> str:
        """Do what the flags ask for instead of printing IR. Only `--profile` goes with `--run`."""
        if any(map(is_mutable_global, self.module.ops)):  # the interface must show the variables
            self.compiler.normalize(self.module)
        if not self.args.run:
            return self._run_tool()
        return self._run() + (self._run_tool() if self.args.profile else "")

    def _run(self) -> str:
        args, interface, lines, carried = self.args, self._interface, [], {}
        pairs = dict(feeds.assignment(text, "--carry") for text in args.carry or ())
        targets = [interface.inputs[k].name for k in positions_of(interface.inputs, pairs, "input")]
        sources = positions_of(interface.outputs, pairs.values(), "output")
        variables, variants = Variables(interface), Variants(self.compiler)
        for step in range(count := args.steps or 1):
            outputs, results, _ = variables.run(variants, *self._feeds(step, carried))
            carried = {name: results[k] for name, k in zip(targets, sources)}
            names = [port.name for port in outputs]
            lines += [f"step {step + 1}"] * bool(args.steps)
            lines += map(feeds.format_result, names, results)
            if args.save and step == count - 1:
                with self.files.open(args.save) as file:
                    feeds.save_archive(file, names, results)
        return "".join(f"{line}\n" for line in lines)

    def _run_tool(self) -> str:
        from lowerline.tools import diagnose, export, profile, stages, tune
        from lowerline.tools.report.page import report

        args, module, compiler = self.args, self.module, self.compiler
        path = "model" if args.input_file in (None, "-") else args.input_file
        name = Path(os.path.abspath(path)).stem  # of a link, not of the blob that it leads to
        for op in module.walk():  # hand-written IR has only its values' names
            if isinstance(op, SourceOp) and not origins(op):
                op.location = fused(node_location(*origin(op)), op.location)
        if args.export:
            self.transform(module)
            return export.export(compiler, Path(args.export), name, self.files)
        if args.report or args.profile:
            name_nodes(module)
        if args.report:
            runs = args.input or args.inputs or args.random_inputs or args.backend
            timed = profile.profile(compiler, *self._arguments()) if runs else None
            page = report(compiler, name, timed)
            with self.files.open(args.report, "w") as file:
                file.write(page)
            return f"{args.report}\n"
        ports, values = self._arguments()
        if args.tune:
            tuned, summary = tune.tune(compiler, ports, values, args.budget, args.tolerance)
            with self.files.open(args.tune, "w") as file:
                file.write(str(tuned))
            return summary
        if args.profile:
            timed = profile.profile(compiler, ports, values)
            with self.files.open(args.profile, "w") as file:
                file.write(timed.trace())
            return timed.table()
        if pipeline.stage_of(module) == "onnx":
            selection.set_inputs(signature.entry_point(module), ports)
        signature.entry_point(module).attributes.pop(signature.VARIABLES, None)  # plain ports now
        runner = dataclasses.replace(self.runner, saves=False)
        options = compiler.optimize, args.cpu or HOST, compiler.threads, args.tolerance
        checker = stages.Checker(runner, self.given, *options, args.precision, args.schedules)
        if args.reduce:
            file = None if args.output_file == "-" else args.output_file
            return diagnose.reduce(checker, stages.Case(module, values), file, self.files)
        return diagnose.check_stages(checker, stages.Case(module, values))
