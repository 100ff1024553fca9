"""The Ray example, on a local instance. Ray probes outside addresses, so it gets no network."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "ray_data.py"
# With a namespace of their own for processes too, none of Ray's outlives the test.
ISOLATED = "unshare --net --map-root-user --pid --fork --kill-child --mount-proc".split()
SCRIPT = """
import fcntl, runpy, socket, struct, sys, tempfile

assert [name for _, name in socket.if_nameindex()] == ["lo"], "there is more than loopback"
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))

import numpy as np
import ray

small = {"num_cpus": 2, "object_store_memory": 10**8, "include_dashboard": False}
with tempfile.TemporaryDirectory() as logs, ray.init("local", _temp_dir=logs, **small):
    names = runpy.run_path(sys.argv[1], run_name="__main__")
digits, probabilities = names["session"].run(None, {"image": names["images"]})
found = sorted((row["digit"], row["confidence"]) for row in names["rows"])
np.testing.assert_allclose(found, sorted(zip(digits, probabilities.max(axis=1))), 1e-5)
"""


@pytest.mark.skipif(not find_spec("ray"), reason="`make test-ray` installs Ray")
def test_actors_give_what_one_process_gives():
    command = [*ISOLATED, sys.executable, "-c", SCRIPT, EXAMPLE]
    environment = os.environ | {"RAY_USAGE_STATS_ENABLED": "0"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert "10000 of 10000 noisy sevens" in done.stdout
