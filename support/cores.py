"""How many threads this process can keep running."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_PROCESS = Path("/proc/self")
_QUOTA_FILES = {"cgroup2": ["cpu.max"], "cgroup": ["cpu.cfs_quota_us", "cpu.cfs_period_us"]}


def available_cores() -> int:
    """The cores in its affinity mask, capped by the CPU quotas of its cgroups."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    counts = [cores or 1]
    with suppress(OSError):  # only Linux has cgroups
        for group, names in cgroups():
            with suppress(OSError, ValueError):  # a group without a quota has no file, "max" or -1
                quota, period = (int(x) for name in names for x in _text(group / name).split())
                counts += [math.ceil(quota / period)] if quota > 0 else []
    return min(counts)


def cgroups() -> Iterator[tuple[Path, list[str]]]:
    """The folders of this process's cgroups and of those above them, with their quotas' files."""
    paths = {}
    for controllers, path in re.findall(r"(?m)^\d+:(.*?):(.*)$", _text(_PROCESS / "cgroup")):
        if not controllers or "cpu" in controllers.split(","):
            paths["cgroup" if controllers else "cgroup2"] = Path(path)
    mounts = r"(?m)^\S+ \S+ \S+ (\S+) (\S+) .* - (cgroup2?) "
    for root, folder, kind in re.findall(mounts, _text(_PROCESS / "mountinfo")):
        root, folder = _unescaped(root), _unescaped(folder)
        if kind in paths and paths[kind].is_relative_to(root):  # a container sees only its part
            own = paths[kind].relative_to(root)
            yield from ((Path(folder, group), _QUOTA_FILES[kind]) for group in (own, *own.parents))


def _text(file: Path) -> str:
    return os.fsdecode(file.read_bytes())


def _unescaped(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda digits: chr(int(digits[1], 8)), path)
