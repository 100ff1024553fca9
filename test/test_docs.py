"""The examples in the documentation run, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

from lowerline.tools import opt

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(f"^```{language}\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.M | re.S)


@pytest.fixture(autouse=True)
def beside_the_examples(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/extending.md"])
def test_python_examples(page, private_rules):
    assert (code := "\n".join(blocks(page, "python")))
    exec(compile(code, page, "exec"), {})


@pytest.mark.parametrize("page", ["README.md", "docs/opt-tool.md"])
def test_command_examples(page, capsys):
    lines = "".join(blocks(page, "sh")).splitlines()
    assert (commands := [line for line in lines if line.startswith("opt-tool ")])
    for command in commands:
        opt.main(shlex.split(command, comments=True)[1:])
        assert capsys.readouterr().out or " -o " in command


def test_every_flag_of_ours_is_documented():
    page = (ROOT / "docs/opt-tool.md").read_text()
    flags = re.findall(r'(?:add|add_argument)\(\s*"(--[a-z-]+)"', Path(opt.__file__).read_text())
    assert flags and [flag for flag in flags if f"`{flag}" not in page] == []


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_links(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
