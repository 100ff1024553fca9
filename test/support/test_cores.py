"""CPU quotas, in the files that Linux keeps them in."""

import os

import pytest

from lowerline.support import cores

V1, V2 = "cgroup cgroup rw,cpu,cpuacct", "cgroup2 cgroup2 rw"


def v1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": 100000}


@pytest.mark.parametrize(
    "groups, root, kind, files, expected",
    [
        ("0::/", "/", V2, {"cpu.max": "200000 100000"}, 2),
        ("0::/", "/", V2, {"cpu.max": "250000 100000"}, 3),
        ("0::/", "/", V2, {"cpu.max": "1000 100000"}, 1),
        ("0::/", "/", V2, {"cpu.max": "max 100000"}, 16),
        ("0::/", "/", V2, {"cpu.max": "6400000 100000"}, 16),
        ("0::/", "/", V2, {"cpu.max": ""}, 16),
        ("0::/a/b:c", "/", V2, {"a/cpu.max": "3 1", "a/b:c/cpu.max": "max 1"}, 3),
        ("0::/a/b", "/", V2, {"a/cpu.max": "5 1", "a/b/cpu.max": "4 1", "c/cpu.max": "1 1"}, 4),
        (
            "3:cpuset:/c\n2:cpu,cpuacct:/a/b",
            "/",
            V1,
            v1("a", 300000) | v1("a/b", -1) | v1("c", 1),
            3,
        ),
        ("2:cpu,cpuacct:/docker/7f\n0::/", "/docker/7f", V1, v1(".", 200000), 2),
        ("2:cpu,cpuacct:/elsewhere", "/docker/7f", V1, v1(".", 200000), 16),
        ("2:memory:/", "/", V1, v1(".", 200000), 16),
    ],
)
def test_quotas(tmp_path, monkeypatch, groups, root, kind, files, expected):
    for name, text in files.items():
        (file := tmp_path / "c groups" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{text}\n")
    (tmp_path / "cgroup").write_text(f"{groups}\n")
    (tmp_path / "mountinfo").write_text(
        "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
        f"33 22 0:30 {root} {tmp_path}/c\\040groups rw,relatime shared:9 - {kind}\n"
    )
    monkeypatch.setattr(cores, "_PROCESS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16))
    assert cores.available_cores() == expected


def test_a_system_without_cgroups(tmp_path, monkeypatch):
    monkeypatch.setattr(cores, "_PROCESS", tmp_path)
    assert cores.available_cores() == len(os.sched_getaffinity(0))
