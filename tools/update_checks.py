"""Writes the CHECK lines of lit tests from what their RUN lines print now.

    python -m lowerline.tools.update_checks FILE.mlir...

Each function's checks go in front of it. Read them, and cut them down to those that matter.
"""

import argparse
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from lowerline.support.atomic import atomic_open
from lowerline.support.errors import Error, InputError, in_file

_RUN = re.compile(r"^\s*// RUN:(.*)\|\s*filecheck\b([^|\n]*)$", re.M | re.I)
_PREFIX = re.compile(r"--?check-prefix(?:es)?[= ](\S+)")
_FUNCTION = re.compile(r"\s*func\.func (?:\w+ )?@([\w.$-]+)")
_SPLIT = "// -----"
_TOKEN = re.compile(r"(%[\w.$-]+)|(\{\{|\[\[)")


def _output(command: str, path: Path) -> str:
    folders = [str(Path(sys.executable).parent), os.environ.get("PATH", "")]
    with TemporaryDirectory() as scratch:
        places = {"s": path, "S": path.parent, "t": Path(scratch, "tmp")}
        command = re.sub(
            "%([sSt%])", lambda m: shlex.quote(str(places.get(m[1], "%"))), command.strip()
        )
        command = re.sub(r"^not (.*?)( 2>&1)?$", r"! \1\2", command)
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", command],
            capture_output=True,
            text=True,
            env=os.environ | {"PATH": os.pathsep.join(folders)},
        )
    if done.returncode or not done.stdout.strip():
        raise InputError(f"`{command}` failed or printed nothing\n{done.stderr}".strip())
    return done.stdout


def _patterns(lines: Sequence[str]) -> Iterator[str]:
    """Numbered values become variables, so that one more op does not change every line."""
    seen: set[str] = set()

    def replaced(token: re.Match[str]) -> str:
        if token[2]:  # what FileCheck would take for the start of a pattern
            return "{{" + "".join(f"[{c}]" if c == "{" else f"\\{c}" for c in token[2]) + "}}"
        if not (number := token[1][1:]).isdigit():
            return token[1]
        if number in seen:
            return f"%[[V{number}]]"
        seen.add(number)
        return f"%[[V{number}:[0-9]+]]"

    for line in lines:
        if _FUNCTION.match(line):
            seen.clear()
        yield _TOKEN.sub(replaced, line)


def _groups(output: str) -> Iterator[tuple[str | None, list[str]]]:
    """The lines of each function with its name, and those before the first with None."""
    name, lines = None, []
    for line in output.splitlines():
        if header := _FUNCTION.match(line):
            yield name, lines
            name, lines = header[1], []
        if line.strip() and not line.startswith("builtin.module") and line != "}":
            lines.append(line)
    yield name, lines


def _with_checks(chunk: str, output: str, prefix: str) -> str:
    lines, position = chunk.splitlines(keepends=True), 0
    code = [
        i for i, line in enumerate(lines) if line.strip() and not line.lstrip().startswith("//")
    ]
    starts = {m[1]: i for i, line in enumerate(lines) if (m := _FUNCTION.match(line))}
    for name, printed in _groups(output):
        position = max(position, starts.get(name or "", code[0] if code else 0))  # keeps the order
        indent = min((len(line) - len(line.lstrip()) for line in printed), default=0)
        checks = [
            f"// {prefix + ('-NEXT:' if i else ':'):{len(prefix) + 6}} {pattern[indent:]}\n"
            for i, pattern in enumerate(_patterns(printed))
        ]
        before, newline, last = lines[position].rstrip("\n").rpartition("\n")
        lines[position] = "".join([before, newline, *checks, last, "\n"])
    return "".join(lines)


def updated(path: Path) -> str:
    text = path.read_text("utf-8")
    commands: dict[str, str] = {}
    script = text.partition("// END.")[0]  # as in lit; a reduced test quotes names after it
    for command, flags in _RUN.findall(re.sub(r"\\\n\s*// RUN:", "", script)):
        prefix = found[1] if (found := _PREFIX.search(flags)) else "CHECK"
        if "," in prefix:
            raise InputError(f"cannot tell which of the prefixes {prefix} a line belongs to")
        commands.setdefault(prefix, command)  # the others with this prefix must print the same
    if not commands:
        raise InputError("no RUN line pipes into filecheck")
    for prefix, command in commands.items():
        text = re.sub(rf"(?m)^[ \t]*// {re.escape(prefix)}(-[A-Z]+(-\d+)?)?:.*\n?", "", text)
        chunks, outputs = text.split(_SPLIT), _output(command, path.resolve()).split(_SPLIT)
        if len(chunks) != len(outputs):
            raise InputError(f"the file has {len(chunks)} parts, but the output {len(outputs)}")
        text = _SPLIT.join(_with_checks(*pair, prefix) for pair in zip(chunks, outputs))
    return text


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Write CHECK lines from the current output.")
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE.mlir")
    try:
        for path in parser.parse_args(arguments).files:
            with in_file(str(path)):
                text = updated(path)
            with atomic_open(path, "w") as file:
                file.write(text)
    except (Error, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
