"""The same few damaged files of each format in every run. fuzz.py is the long mode."""

import os
import subprocess
import sys
from pathlib import Path


def test_damaged_files_give_results_or_a_short_error():
    """In a process of its own, since one that has threads should not fork."""
    command = [sys.executable, "-m", "damaged.fuzz", "--count", "15"]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": "helpers"}
    done = subprocess.run(
        command, cwd=Path(__file__).parents[1], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
