"""What works on Windows, on macOS, on Arm, and with another layout of numpy's arrays."""

from pathlib import Path

import numpy as np
import pytest
from damaged.fuzz import FORMATS
from models import assert_close, integers, normal, parse
from processes import run_script

import lowerline

HELPERS = Path(__file__).parents[1] / "helpers"
DIGITS = Path(__file__).parents[2] / "examples" / "digits.onnx"


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """One of each format."""
    paths = []
    for name in "onnx onnx-external saved-model pb tflite openvino".split():
        folder, files = tmp_path_factory.mktemp(name), FORMATS[name].seeds()[0]
        for file, content in files.items():
            (folder / file).parent.mkdir(exist_ok=True)
            (folder / file).write_bytes(content)
        paths.append(folder / next(iter(files)))
    return paths


@pytest.mark.parametrize("platform", ["win32", "darwin"])
def test_the_interpreters_need_nothing_of_linux(platform, models, tmp_path, monkeypatch):
    """Nor do they take text to be in the system's encoding."""
    monkeypatch.setenv("PYTHONWARNDEFAULTENCODING", "1")
    monkeypatch.chdir(tmp_path)
    script = f"""
    import pickle, pkgutil, warnings
    sys.path.append({str(HELPERS)!r})
    from other_systems import pretend
    for name in [name for name in sys.modules if name.startswith("lowerline")]:
        del sys.modules[name]
    pretend({platform!r})
    warnings.filterwarnings("error", category=EncodingWarning, module="lowerline")
    import lowerline
    from lowerline.tools import feeds, opt

    for module in pkgutil.walk_packages(lowerline.__path__, "lowerline."):
        if ".generate" not in module.name:
            __import__(module.name)
    lowerline.replace_onnxruntime()
    digits, *others = sys.argv[1:]
    options = lowerline.SessionOptions(enable_profiling=True)
    for path, backend in [(digits, "interp-loops"), *((x, "interp") for x in others)]:
        session = lowerline.InferenceSession(path, options, backend=backend)
        inputs = feeds.random_inputs(session.get_inputs())
        session.run(None, inputs)
        pickle.loads(pickle.dumps(session)).stream().run(None, inputs)
        session.end_profiling()
    for _ in range(2):
        opt.main([digits, "--lower-to", "kernels", "--cpu", "neon", "-o", "kernels.mlir"])
    opt.main([digits, "--run", "--random-inputs"])
    try:
        lowerline.InferenceSession(digits)
    except lowerline.InputError as error:
        print(error)
    """
    printed = run_script(script, DIGITS, *models)
    assert "digit: tensor<" in printed
    assert f"and not {platform}" in printed and 'choose backend="interp"' in printed


def test_arrays_of_an_unknown_layout_take_a_slower_way():
    script = """
    from lowerline.native.runtime import arrays
    assert arrays.has_known_layout()
    arrays.has_known_layout = lambda: False
    arrays.TEXT = arrays.TEXT.replace("{i64,", "{[2 x i64],")
    native = lowerline.InferenceSession(sys.argv[1], cache=False)
    plain = lowerline.InferenceSession(sys.argv[1], backend="interp")
    for batch in (1, 1, 1, 5, 5):
        feeds = {"image": np.random.rand(batch, 8, 8).astype(np.float32)}
        np.testing.assert_allclose(*(x.run(None, feeds)[1] for x in (native, plain)), atol=1e-5)
    print("right")
    """
    assert run_script(script, DIGITS) == "right"


def test_native_code_agrees_with_the_interpreter_on_this_machine(compiles):
    """`.ci/check-machines` runs it on Arm: threads, dot products, and a start from the cache."""
    graph = """g (float[n, 16, 24, 24] x, uint8[m, 128] bytes) => (y, sums) {
        features = Conv<pads = [1, 1, 1, 1]>(x, filters)
        y = Softmax<axis = 1>(features)
        sums = MatMulInteger(bytes, weights)
    }"""
    model = parse(graph, filters=normal(16, 16, 3, 3) / 8, weights=integers(np.int8, 128, 48))
    feeds = {"x": normal(5, 16, 24, 24), "bytes": integers(np.uint8, 301, 128)}
    right = lowerline.InferenceSession(model, backend="interp").run(None, feeds)
    compiles.clear()
    for _ in range(2):
        session = lowerline.InferenceSession(model.SerializeToString(), cache=True)
        for _ in range(3):
            assert_close(session.run(None, feeds), right)
    assert len(compiles) == 1
