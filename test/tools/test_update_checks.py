import subprocess
import sys

import pytest

from lowerline.tools import update_checks

TEST = """\
// RUN: opt-tool %s --split-input-file --lower-to linalg | filecheck %s
// RUN: opt-tool %s --split-input-file --run --input 'x=[[-1, 2]]' \\
// RUN:   | filecheck %s --check-prefix RESULT

// Comments stay.
// CHECK-NOT: stale
func.func @main(%x: tensor<1x2xf32>) -> tensor<1x2xf32> {
  %y = onnx.Neg(%x) : (tensor<1x2xf32>) -> tensor<1x2xf32>
  func.return %y : tensor<1x2xf32>
}

// -----

func.func @main(%x: tensor<?x2xf32>) -> tensor<?x2xf32> {
  %y = onnx.Abs(%x) : (tensor<?x2xf32>) -> tensor<?x2xf32>
  func.return %y : tensor<?x2xf32>
}
"""


def passes(path, output, prefix):
    command = [sys.executable, "-m", "filecheck", str(path), "--check-prefix", prefix]
    return subprocess.run(command, input=output, text=True, capture_output=True).returncode == 0


def test_the_checks_fit_the_output_and_no_other(tmp_path, monkeypatch):
    outputs, run = {}, update_checks._output

    def remembered(command, path):
        return outputs.get(command) or outputs.setdefault(command, run(command, path))

    monkeypatch.setattr(update_checks, "_output", remembered)
    (path := tmp_path / "a test.mlir").write_text(TEST)
    update_checks.main([str(path)])
    text, (lowered, results) = path.read_text(), outputs.values()
    assert "Comments stay" in text and "stale" not in text
    assert text.index("arith.negf") < text.index("onnx.Neg") < text.index("math.absf")
    assert passes(path, lowered, "CHECK") and passes(path, results, "RESULT")
    assert passes(path, lowered.replace("%1", "%71"), "CHECK")
    assert not passes(path, lowered.replace("negf %1", "negf %2"), "CHECK")
    assert not passes(path, results.replace("-2.0", "2.0"), "RESULT")
    assert update_checks.updated(path) == text


def test_a_failing_command_leaves_the_file_alone(tmp_path):
    (path := tmp_path / "test.mlir").write_text(
        text := "// RUN: false | filecheck %s\n// CHECK: a\n"
    )
    with pytest.raises(SystemExit, match="`false` failed"):
        update_checks.main([str(path)])
    assert path.read_text() == text


def test_nothing_after_the_end_is_run(tmp_path):
    (path := tmp_path / "test.mlir").write_text("// END.\n// RUN: echo a | filecheck %s\n")
    with pytest.raises(SystemExit, match="no RUN line"):
        update_checks.main([str(path)])
