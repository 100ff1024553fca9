"""The page of --report, in headless Chromium."""

import json
import os
import re
import shutil
import subprocess
from html import unescape

import onnx
import pytest
from models import normal, parse

from lowerline.tools import opt

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
NAME = "</script><!--<img src=x onerror=alert(1)>&amp;"
GRAPH = f'g (float[16, 64] x) => (y) {{ "{NAME}" = MatMul(x, w) y = Relu("{NAME}") }}'
FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"""

# The report's own policy runs no script but its own, so the clicks come from a frame around it.
DRIVER = """<iframe src="report.html" width="1600" height="900"></iframe><pre></pre><script>
onload = () => {
  const page = frames[0].document, all = (selector) => [...page.querySelectorAll(selector)];
  const text = (selector) => all(selector).map((x) => x.textContent).join("\\n");
  const click = (x) => x.dispatchEvent(new MouseEvent("click"));
  const seen = { images: all("img").length, boxes: text(".node text") };
  click(all(".node")[1]);
  seen.product = text("#details");
  for (const stage of ["onnx", "linalg", "loops", "vector"]) seen[stage] = text(`#${stage} .lit`);
  click(all("#onnx .line").find((line) => line.textContent.includes("onnx.Relu")));
  Object.assign(seen, { relu: text("#details"), lit: text(".node.lit text") });
  document.querySelector("pre").textContent = JSON.stringify(seen);
};
</script>"""


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_clicks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(parse(GRAPH, w=normal(64, 32)), "m.onnx")
    opt.main(["m.onnx", "--report", "report.html", "--random-inputs", "--backend", "native"])
    (driver := tmp_path / "driver.html").write_text(DRIVER)
    flags = [*FLAGS.split(), f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    command = [CHROMIUM, *flags, driver.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=100).stdout
    seen = json.loads(unescape(re.search("<pre>(.*?)</pre>", dom, re.S)[1]))
    assert seen["images"] == 0 and seen["boxes"].split() == ["x", "MatMul", "Relu", "y"]
    assert f'onnx.MatMul "{NAME}"' in seen["product"] and "65.5 kFLOP" in seen["product"]
    assert "GFLOP/s" in seen["product"]
    assert "onnx.MatMul" in seen["onnx"] and "onnx.Relu" not in seen["onnx"]
    assert "arith.mulf" in seen["linalg"] and "arith.mulf" in seen["loops"]
    assert "func.func private @" in seen["vector"]
    assert seen["lit"] == "Relu" and f'fused into "{NAME}"' in seen["relu"]
