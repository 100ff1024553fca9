"""Checks the random graphs of a range of seeds, and prints those that fail and the counts.

PYTHONPATH=test:test/helpers python -m random_graphs 0 20000
"""

import argparse
import gc
import multiprocessing
import os
import signal
import sys
import traceback
from collections import Counter
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
from models import run_node
from random_graphs.trial import BACKENDS, Trial

_BATCH = 25  # graphs for one process, whose end is quicker than collecting their garbage
_CPU_SECONDS = 60  # for one graph


def _check_each(seeds, pipe):
    for seed in seeds:
        signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS)
        trial, failure = Trial(seed), None
        try:
            trial.check()
        except Exception:
            failure = f"{trial}\n{traceback.format_exc(-4)}"
        pipe.send((trial.counts, failure))


def _outcomes(seeds):
    """Counts and a failure for each seed. A graph that ends its process takes no others along."""
    while seeds:
        ours, theirs = multiprocessing.Pipe(duplex=False)
        child = multiprocessing.get_context("fork").Process(
            target=_check_each, args=(batch := seeds[:_BATCH], theirs)
        )
        child.start()
        theirs.close()
        done = 0
        with suppress(EOFError):
            for _ in batch:
                yield ours.recv()
                done += 1
        child.join()
        if done < len(batch):
            yield Counter(graphs=1), f"the process ended with status {child.exitcode}"
            done += 1
        seeds = seeds[done:]


def _save(seed, folder):
    trial = Trial(seed)
    folder.mkdir(exist_ok=True)
    onnx.save(trial.model, folder / f"{seed}.onnx")
    for k, (feeds, _) in enumerate(trial.calls):
        np.savez(folder / f"{seed}-{k}.npz", **feeds)


def main():
    parser = argparse.ArgumentParser("python -m random_graphs", description=__doc__)
    parser.add_argument("start", type=int, help="the first seed")
    parser.add_argument("stop", type=int, help="the seed after the last")
    parser.add_argument("--save", type=Path, help="a folder for failed models and their feeds")
    options = parser.parse_args()
    seeds, totals = range(options.start, options.stop), Counter(failed=0)
    with TemporaryDirectory() as os.environ["LOWERLINE_CACHE_DIR"]:
        for backend in BACKENDS:  # loads what every process will need
            run_node(backend, "Softmax", np.float32([1, 2]))
        gc.disable()
        for seed, (counts, failure) in zip(seeds, _outcomes(seeds)):
            totals.update(counts, failed=bool(failure))
            if failure:
                print(f"seed {seed} failed: {failure}", flush=True)
                if options.save:
                    _save(seed, options.save)
    for name, count in sorted(totals.items()):
        print(f"{count:8} {name}")
    return bool(totals["failed"])


sys.exit(main())
