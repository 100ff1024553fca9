"""The examples in the documentation run, and its links lead somewhere."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import lowerline
from lowerline.dialects.schedule import SETTINGS
from lowerline.tools import opt

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(f"^```{language}\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.M | re.S)


@pytest.fixture(autouse=True)
def beside_the_examples(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/python.md",
        "docs/onnxruntime.md",
        "docs/extending.md",
        "docs/builder.md",
        "docs/debugging.md",
        "docs/state.md",
    ],
)
def test_python_examples(page, private_rules):
    assert (code := "\n".join(blocks(page, "python")))
    exec(compile(code, page, "exec"), {})


@pytest.mark.parametrize("page", ["README.md", "docs/opt-tool.md", "docs/debugging.md"])
def test_command_examples(page, capsys):
    lines = "".join(blocks(page, "sh")).splitlines()
    assert (commands := [line for line in lines if line.startswith("opt-tool ")])
    for command in commands:
        opt.main(shlex.split(command, comments=True)[1:])
        assert capsys.readouterr().out or " -o " in command


@pytest.mark.parametrize("name", ["docs/extending.md", "docs/schedules.md", "docs/mlir.md"])
def test_tutorials(name, monkeypatch):
    """Its files are saved as it says, and each command prints the lines that follow it."""
    page = (ROOT / name).read_text("utf-8")
    for file, text in re.findall(r'^```\w+ title="(.*?)"\n(.*?)^```', page, re.M | re.S):
        Path(file).write_text(text)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    assert (steps := re.split(r"(?m)^\$ ", "".join(blocks(name, "console")))[1:])
    for command, *expected in map(str.splitlines, steps):
        printed = subprocess.check_output(command, shell=True, text=True).splitlines()
        assert set(expected) <= set(printed), command


def test_the_documented_builder_exists():
    names = set(re.findall(r"\bb\.([a-z_]+)", (ROOT / "docs/builder.md").read_text("utf-8")))
    assert names and [name for name in names if not hasattr(lowerline.Builder, name)] == []


def test_every_strategy_is_documented_with_its_settings():
    page = (ROOT / "docs/schedules.md").read_text("utf-8")
    page = page.replace("blocks |\n", "`rows` `block` `block_bytes` `min_tasks` |\n")
    for strategy, settings in SETTINGS.items():
        listed = re.findall(rf"(?m)^\| `{strategy}` \|.*\|(.*)\|$", page)[0]
        assert set(re.findall(r"\w+", listed)) == set(settings.split())


def test_every_flag_of_ours_is_documented():
    page = (ROOT / "docs/opt-tool.md").read_text()
    flags = re.findall(
        r'(?:add|add_argument)\(\s*"(--[a-z-]+)"', (ROOT / "tools/flags.py").read_text()
    )
    assert flags and [flag for flag in flags if f"`{flag}" not in page] == []


@pytest.mark.parametrize(
    "page",
    [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))],
    ids=lambda page: page.name,
)
def test_links(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
