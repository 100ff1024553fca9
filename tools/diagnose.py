"""`--check-stages` and `--reduce`."""

import json
import os
import re
import shlex
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lowerline.dialects import signature
from lowerline.support import dtypes
from lowerline.support.atomic import AtomicFiles
from lowerline.support.errors import InputError, ModelError, printable
from lowerline.support.locations import describe, origin
from lowerline.support.precision import FULL
from lowerline.support.target import HOST
from lowerline.tools import feeds
from lowerline.tools.replay import format_pipeline, saved_text
from lowerline.tools.shrink import Shrinker, nodes_of
from lowerline.tools.stages import REFERENCE, Case, Checker, Outcome

_MAX_INLINE = 1024  # elements of input that a RUN line spells out


def _title(stage: str) -> str:
    return "native" if stage == "vector" else stage


def _verdict(checker: Checker, case: Case, outcome: Outcome) -> str:
    if outcome.stage == REFERENCE:
        return f"the rules alone fail: {outcome.detail}"
    step, nodes = checker.culprit(case, outcome), nodes_of(case.module)
    lines = [f"the stage {_title(outcome.stage)} is the first to go wrong"]
    lines[0] += f", at {describe(*origin(nodes[-1]))}" if nodes else ""
    lines.append(outcome.detail)
    if step:
        lines.append(f"it goes wrong {step}")
    return "\n  note: ".join(lines)


def check_stages(checker: Checker, case: Case) -> str:
    """A line for each stage if all agree, and otherwise an error."""
    *passed, last = checker.check(case)
    if passed:
        print(f"note: the reference ran {passed[0].detail}", file=sys.stderr)
    lines = [f"{_title(x.stage):8}{x.detail}\n" for x in (*passed, last)[1:]]
    if not last.failure:
        return "".join(lines)
    print(printable("".join(lines)), end="", flush=True)
    checker = checker.for_search(case, last)
    shrinker = Shrinker(checker, case, last)
    if shrinker.nodes and last.stage != REFERENCE:
        shrinker.locate()
    hint = "\n  note: --reduce makes a small test of this" if len(nodes_of(case.module)) > 3 else ""
    raise ModelError(_verdict(checker, shrinker.case, shrinker.outcome) + hint)


def reduce(checker: Checker, case: Case, target: str | None, files: AtomicFiles) -> str:
    """A lit test that fails until the fault is fixed. `target` is where it will be saved."""
    if not (before := len(nodes_of(case.module))):
        raise InputError("--reduce takes a model, or IR in a source dialect")
    *_, last = checker.check(case)
    if not last.failure:
        raise InputError("all stages agree on these inputs, so there is nothing to reduce")
    checker = checker.for_search(case, last)
    shrinker = Shrinker(checker, case, last)
    shrinker.locate()
    shrinker.minimize()
    case = shrinker.case
    if not all(re.fullmatch(r"\w[\w./:]*", port.name) for port in case.ports):  # for a shell
        ports = [replace(port, name=f"x{k}") for k, port in enumerate(case.ports)]
        signature.set_ports(signature.entry_point(case.module), signature.INPUTS, ports)
    print(f"note: {len(shrinker.nodes)} of {before} nodes are left", file=sys.stderr)
    flags = [*checker.run_passes.flags, *["--no-optimize"] * (not checker.optimize)]
    flags += ["--cpu", checker.cpu] * (checker.cpu != HOST)
    flags += ["--precision", checker.precision] * (checker.precision != FULL)
    flags += ["--schedules", os.path.abspath(checker.schedules)] if checker.schedules else []
    flags += ["-p", format_pipeline(checker.given)] if checker.given else []
    flags += [] if checker.tolerance is None else ["--tolerance", str(checker.tolerance)]
    inputs = _input_flags(checker, case, shrinker.outcome, Path(target or "reduced.mlir"), files)
    verdict = _verdict(checker, case, shrinker.outcome).splitlines()
    lines = [
        " ".join(["RUN: opt-tool %s --check-stages", *map(_quoted, flags), *inputs]),
        "END.",  # lit reads no further, so no name in the model can pass for a command
        *verdict,
    ]
    return "".join(f"// {line}\n" for line in lines) + "\n" + saved_text(case.module)


def _quoted(word: str) -> str:
    return shlex.quote(word).replace("%", "%%")


def _plain(x: Any) -> Any:
    return x.astype(dtypes.widened(x.dtype)).tolist()


def _input_flags(
    checker: Checker, case: Case, outcome: Outcome, target: Path, files: AtomicFiles
) -> list[str]:
    """Spelled out if they are small; else random, if those fail too; else in a file."""
    ports, values = case.ports, case.values
    if all(isinstance(x, np.ndarray) for x in values):
        sizes = [x.size for x in values]
        if sum(sizes) > _MAX_INLINE or 0 in sizes:
            if all(port.shape == list(x.shape) for port, x in zip(ports, values)):
                generated = list(feeds.random_inputs(ports).values())
                if checker.reproduce(Case(case.module, generated), outcome):
                    return ["--random-inputs"]
            archive = target.with_suffix(".npz")
            with files.open(archive) as file:
                feeds.save_archive(file, [port.name for port in ports], values)
            print(f"note: the test's inputs are in {archive}", file=sys.stderr)
            return ["--inputs", f"%S/{_quoted(archive.name)}"]
    texts = (json.dumps(x, default=_plain, separators=(",", ":")) for x in values)
    return [f"--input {_quoted(f'{port.name}={text}')}" for port, text in zip(ports, texts)]
