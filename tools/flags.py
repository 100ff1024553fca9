"""The flags that `opt-tool` adds to xdsl-opt's, and which of them go together."""

import argparse
from typing import Any

from lowerline.lowering import pipeline
from lowerline.session import BACKENDS
from lowerline.support.errors import InputError
from lowerline.support.precision import FULL, PRECISIONS
from lowerline.support.target import find_target, runnable_target

CODE_STAGES = ("llvm", "asm")
"""They are made from the stage `vector`, and are no MLIR."""
_RUNNING_MODES = ("run", "check_stages", "reduce", "profile", "report", "tune")
_MODES = (*_RUNNING_MODES, "export", "prepare")
_VALID_MODES = {
    **dict.fromkeys(("input", "inputs", "random_inputs", "threads"), _RUNNING_MODES),
    **dict.fromkeys(("save", "steps", "carry"), ("run",)),
    "backend": ("run", "profile", "report"),
    "tolerance": ("check_stages", "reduce", "tune"),
    "budget": ("tune",),
}
"""The modes in which a flag means something."""


def add_to(parser: argparse.ArgumentParser) -> None:
    for action in parser._actions:
        if action.dest == "passes":
            action.help = "passes to run, separated by commas; see --list-passes"
        if action.dest == "verify_diagnostics":
            action.help = "check the file's expected-error comments; without any, print errors"

    def group(title: str) -> Any:
        return parser.add_argument_group(title).add_argument

    add = group("lowering")
    add("--lower", dest="stage", action="store_const", const="loops", help="lower to loops")
    add(
        "--lower-to",
        dest="stage",
        choices=[*pipeline.STAGES, *CODE_STAGES],
        help="lower to a stage",
    )
    add("--shape", action="append", default=[], metavar="NAME=1x3", help="set an input's shape")
    add("--signature", metavar="NAME", help="pick a signature or function")
    add("--fetch", action="append", metavar="NAME", help="return this tensor; inner ones too")
    add("--no-optimize", action="store_true", help="only the passes that are needed to run")
    add("--cpu", metavar="NAME", help="compile for this CPU or family; see --list-cpus")
    add("--precision", choices=PRECISIONS, default=FULL, help="fast rounds products to 16 bits")
    add("--schedules", metavar="FILE", help="use the schedules that --tune has saved")
    add = group("running")
    add("--run", action="store_true", help="run the IR as the passes left it")
    add("--backend", choices=BACKENDS, help="interp by default")
    add("--threads", type=int, default=0, help="for the native backend")
    add("--input", action="append", default=[], metavar="NAME=VALUE", help="a file or JSON")
    add("--inputs", action="append", metavar="FILE.npz", help="take inputs from an archive")
    add("--random-inputs", action="store_true", help="make up the inputs that are not given")
    add("--steps", type=int, metavar="N", help="run N times in turn; inputs given again take turns")
    add("--carry", action="append", metavar="INPUT=OUTPUT", help="feed it from the step before")
    add("--save", metavar="FILE.npz", help="save the results")
    add = group("inspecting and shipping")
    add("--check-stages", action="store_true", help="find the stage and node that go wrong")
    add("--reduce", action="store_true", help="shrink a failing model to a lit test")
    add("--tolerance", type=float, metavar="X", help="of a result's largest magnitude")
    add("--profile", metavar="FILE.json", help="time each node, and save a trace")
    add("--report", metavar="FILE.html", help="write a page with the graph and each stage")
    add("--tune", metavar="FILE", help="search for faster schedules, and save them")
    add("--budget", type=float, metavar="SECONDS", help="for --tune; 60 by default")
    add("--export", metavar="FOLDER", help="write an object file, a C header and the weights")
    add("--prepare", action="store_true", help="compile all that a run may need into the cache")
    add = group("extending")
    add("--load", action="append", metavar="FILE.py", help="use a plug-in from a file")
    add = group("listing")
    add("--list-ops", action="store_true", help="list the ops that have rules")
    add("--list-passes", action="store_true", help="list the passes")
    add("--list-cpus", action="store_true", help="list the CPUs and their families")
    parser.add_argument("--traceback", action="store_true", help="show where errors arise")


def mode(args: argparse.Namespace) -> str | None:
    """The flag that asks for something other than printed IR, if any."""
    return next((name for name in _MODES if getattr(args, name)), None)


def check(args: argparse.Namespace) -> None:
    chosen = mode(args)
    modes = [name for name in _MODES if getattr(args, name)]
    if len(modes) > 1 and modes != ["run", "profile"]:
        raise InputError(f"{_flag(modes[0])} and {_flag(modes[1])} exclude each other")
    for flag, modes in _VALID_MODES.items():
        if getattr(args, flag) and chosen not in modes:
            raise InputError(f"{_flag(flag)} needs {_flag(modes[0])}")
    if args.stage and chosen not in (None, "run", "profile"):
        raise InputError(f"{_flag(chosen)} picks its own stages; leave out --lower")
    if args.prepare and (args.passes or args.frontend or args.input_file in (None, "-")):
        raise InputError("--prepare takes a model's file, as a session does, and no passes")
    if chosen and args.target != "mlir":
        raise InputError(f"{_flag(chosen)} prints no IR; leave out -t")
    for flag in ("save", "profile", "report", "tune", "export"):
        if getattr(args, flag) == "-":
            raise InputError(f"{_flag(flag)} needs a path; only -o takes - for standard output")
    if args.cpu is not None:
        (find_target if chosen in (None, "export", "report") else runnable_target)(args.cpu)
    if args.steps is not None and args.steps < 1:
        raise InputError(f"--steps cannot be {args.steps}")
    if args.budget is not None and not args.budget > 0:
        raise InputError(f"--budget cannot be {args.budget}")
    for flag in ("threads", "tolerance"):
        if not (getattr(args, flag) or 0) >= 0:
            raise InputError(f"{_flag(flag)} cannot be {getattr(args, flag)}")


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
