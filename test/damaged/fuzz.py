"""Damages small models and inputs, and counts what comes of using them.

    PYTHONPATH=test:test/helpers python -m damaged.fuzz --count 2000 [--seed N] [FORMAT ...]

Anything but results, a short `lowerline.Error` or a run that Ctrl-C ends is a failure, and its
files are kept. An error is "vague" if it quotes a KeyError or the like, which is no failure.
"""

import argparse
import gc
import os
import re
import shutil
import sys
import tempfile
from collections import Counter
from contextlib import redirect_stderr
from importlib import import_module
from itertools import islice
from pathlib import Path
from random import Random

from damaged.mutations import garbled
from damaged.trials import GOOD, trials
from folders import write_files

FORMATS = {
    format.name: format
    for path in sorted(Path(__file__).parent.glob("*_format.py"))
    for format in import_module(f"damaged.{path.stem}").FORMATS
}


def damaged(format, seeds, random):
    """Most garbled files end in the parser, so most of the damage is to the structure."""
    files = random.choice(seeds)
    if random.random() < 0.7:
        return format.restructure(random, files)
    name = random.choice([*files, next(iter(files))])
    return files | {name: garbled(random, files[name], random.choice(seeds).get(name, b""))}


def cases(format, seeds, count, seed):
    """A label, the files, the backend, and a pattern for the error if one is due."""
    for number, (pattern, files) in enumerate(format.traps()):
        yield f"trap{number}", files, "interp", pattern
    for number in range(count):
        random = Random(f"{format.name} {seed} {number}")
        files = damaged(format, seeds, random)
        backend = random.choices(["interp", "interp-loops", "native"], [6, 1, 3])[0]
        yield str(number), files, backend, None


def tried(format, cases, folder):
    """A fork costs more than most files do, so each child gets several."""
    while batch := [
        (place, write_files(place, files), backend, pattern)
        for label, files, backend, pattern in islice(cases, 50)
        for place in [folder / f"{format.name}-{label}"]
    ]:
        yield from zip(batch, trials(format.use, [job[1:3] for job in batch]))


def fuzz(format, count, seed, folder, verbose=False):
    """Gives the number of failures."""
    seeds, outcomes, failures = format.seeds(), Counter(), 0
    with open(os.devnull, "w") as nowhere, redirect_stderr(nowhere):
        for number, files in enumerate(seeds):  # they must run, and the children start warm
            path = write_files(folder / "seed", files)
            format.use(path, "interp" if number else "native")
            shutil.rmtree(folder / "seed")
    gc.freeze()
    for (place, path, backend, pattern), (kind, message, where) in tried(
        format, cases(format, seeds, count, seed), folder
    ):
        outcomes[kind] += pattern is None
        failed = kind not in (*GOOD, "vague")
        failed |= pattern is not None and not re.search(pattern, message)
        failures += failed
        if failed or verbose:
            message = message.removeprefix(f"{path}: ")
            print(f"{'FAILED ' * failed}{kind} {where} {path} {backend}: {message!a}", flush=True)
        if not failed:
            shutil.rmtree(place)
    print(f"{format.name}:", ", ".join(f"{n} {kind}" for kind, n in (+outcomes).most_common()))
    return failures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", default=FORMATS, help=", ".join(FORMATS))
    parser.add_argument("--count", type=int, default=2000, help="of files for each format")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--verbose", action="store_true", help="print every outcome")
    args, folder = parser.parse_args(), Path(tempfile.mkdtemp(prefix="lowerline-damaged-"))
    os.environ["LOWERLINE_CACHE_DIR"] = str(folder / "cache")
    failures = sum(
        fuzz(FORMATS[name], args.count, args.seed, folder, args.verbose) for name in args.formats
    )
    shutil.rmtree(folder / "cache" if failures else folder, ignore_errors=True)
    sys.exit(f"{failures} failures; their files are in {folder}" if failures else 0)


if __name__ == "__main__":
    main()
