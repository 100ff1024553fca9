import os
import select
import sys
import time

import pytest
from models import parse

import lowerline
from lowerline.support import progress


@pytest.fixture
def terminal():
    """A terminal's stream, and a function that waits for what it shows next."""
    reader, writer = os.openpty()

    def shown(seconds=20):
        return os.read(reader, 4096).decode() if select.select([reader], [], [], seconds)[0] else ""

    with open(writer, "w") as stream:
        yield stream, shown
    os.close(reader)


def test_line_shows_during_a_long_pass_and_is_erased(terminal, monkeypatch, private_rules):
    (stream, shown), seen = terminal, []
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0.05)

    @lowerline.register_op("Slow")
    def slow(b, x):
        while len(seen) < 20 and "compiling: convert-onnx-to-linalg (" not in "".join(seen):
            seen.append(shown())
        return x

    lowerline.lower(lowerline.import_model(parse("g (float x) => (y) { y = Slow(x) }")), "linalg")
    assert 0 < len(seen) < 20
    assert "".join(iter(lambda: shown(0.2), "")).endswith("\r\033[K")


def test_short_compile_shows_nothing(terminal, monkeypatch):
    stream, shown = terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "QUIET_SECONDS", 60)
    with progress.Progress() as line:
        line.step("quick")
    assert shown(0.05) == ""


def test_nothing_is_shown_in_a_log(monkeypatch, capsys):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    with progress.Progress() as line:
        line.step("slow")
        time.sleep(0.05)
    assert capsys.readouterr().err == ""
