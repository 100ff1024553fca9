"""Check the zoo after ONNX Runtime's own tools: `python onnxruntime_tools.py [MODEL...]`.

Each model goes through the dynamic quantizer, the static one in both formats, and the extended
optimizer. Then it must give ONNX Runtime's result for the same file, with or without its fusions,
which round otherwise. A code next to a tie may go either way, and later layers amplify that, so a
quantized model must be nearer to that result than the original model is. `--suite` puts ONNX's own
test models through the optimizer instead.
"""

import argparse
import logging
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from common import ZOO, Failed, brief, isolated, median_seconds, relative_error

import lowerline

TOLERANCE = 1e-4


def onnxruntime_session(model, level="ENABLE_ALL", saved_to=None):
    """With integer sums that do not saturate, unless it is to write a model."""
    import onnxruntime

    onnxruntime.set_default_logger_severity(4)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, f"ORT_{level}")
    if saved_to:
        options.optimized_model_filepath = str(saved_to)
    else:
        options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(model, options)


def optimized(source, path, feeds=None):
    return onnxruntime_session(source, "ENABLE_EXTENDED", path)


def dynamic(source, path, feeds):
    from onnxruntime import quantization

    quantization.quantize_dynamic(source, path)


def static(form, source, path, feeds):
    from onnxruntime import quantization

    class Calibration(quantization.CalibrationDataReader):
        def __init__(self):
            self.batches = iter([feeds])

        def get_next(self):
            return next(self.batches, None)

    unsigned, form = quantization.QuantType.QUInt8, quantization.QuantFormat[form]
    quantize = partial(quantization.quantize_static, quant_format=form, activation_type=unsigned)
    try:
        quantize(source, path, Calibration())
    except RuntimeError:  # for Piper, it loses tensors of other ops and then refuses its own result
        quantize(source, path, Calibration(), op_types_to_quantize=["Conv", "MatMul"])


TOOLS = {
    "dynamic": dynamic,
    "qdq": partial(static, "QDQ"),
    "qoperator": partial(static, "QOperator"),
    "optimized": optimized,
}


def distance(path, actual, expected):
    """Speech is compared by its mean spectrum: rounding changes its length and its phases."""

    def spectrum(wave):
        frames = np.lib.stride_tricks.sliding_window_view(wave.ravel(), 1024)[::256]
        return abs(np.fft.rfft(frames * np.hanning(1024))).mean(0)

    if path.stem.startswith("piper") and not path.stem.endswith("optimized"):
        actual, expected = [*map(spectrum, actual)], [*map(spectrum, expected)]
    return relative_error(actual, expected, 2)


def convert(tool, source, path, feeds):
    """ONNX Runtime's results, their distance from the original's, and its time."""
    logging.disable()
    TOOLS[tool](source, path, feeds)
    floats = source.with_stem(source.stem.removesuffix("_int8"))
    original, run = onnxruntime_session(floats).run(None, feeds), onnxruntime_session(path).run
    expected = run(None, feeds), onnxruntime_session(path, "DISABLE_ALL").run(None, feeds)
    noise = min(distance(path, original, each) for each in expected)
    return expected, noise, median_seconds(partial(run, None), [feeds], 0.2)


def measure(path, feeds, expected):
    session = lowerline.InferenceSession(path, cache=False)
    error = min(distance(path, session.run(None, feeds), each) for each in expected)
    return error, median_seconds(partial(session.run, None), [feeds], 0.2)


def check_model(source, tools, folder):
    """Print a line for each tool, and give the number of failures."""
    feeds, failures = dict(np.load(min(source.parent.glob(f"{source.stem}.*.npz")))), 0
    for tool in tools:
        print(f"{source.stem:14}{tool:11}", end="", flush=True)
        path = folder / f"{source.stem}_{tool}.onnx"
        try:
            expected, noise, theirs = isolated(convert, tool, source, path, feeds)
        except Failed as failure:
            print(f"ONNX Runtime fails: {failure}")
            continue
        try:
            error, ours = isolated(measure, path, feeds, expected)
        except Failed as failure:
            failures += 1
            print(f"FAILED: {failure}")
            continue
        failures += (is_wrong := not error <= max(noise, TOLERANCE) < np.inf)
        times = f"{ours * 1e3:10.2f}{theirs * 1e3:10.2f}"
        print(f"{error:9.1e}{noise:9.1e}{times}{'  WRONG' * is_wrong}")
    return failures


def assert_same(actual, expected):
    if isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    elif expected is not None and expected.dtype.kind == "f":
        slack = 1e-3 if expected.dtype == np.float16 else 1e-5
        np.testing.assert_allclose(actual, expected, 1e-3, slack, strict=True)
    else:
        np.testing.assert_array_equal(actual, expected)


def check_suite(folder):
    """Only the models in which the optimizer changes some op."""
    from onnx.backend.test.loader import load_model_tests

    with warnings.catch_warnings(action="ignore"):  # the cases overflow on purpose
        cases = load_model_tests(kind="node")
    path, count, failures = folder / "optimized.onnx", 0, 0
    for case in cases:
        feeds = {x.name: value for x, value in zip(case.model.graph.input, case.data_sets[0][0])}
        feeds = {name: np.asarray(x) if np.isscalar(x) else x for name, x in feeds.items()}
        try:
            expected = optimized(case.model.SerializeToString(), path).run(None, feeds)
        except Exception:  # ONNX Runtime lacks the op or the type
            continue
        before, after = (
            {(x.domain, x.op_type) for x in model.graph.node}
            for model in (case.model, onnx.load(path))
        )
        if after <= before or any("Random" in op for _, op in after):
            continue
        count += 1
        try:
            results = lowerline.InferenceSession(path, backend="interp").run(None, feeds)
            assert_same(results, expected)
        except (lowerline.Error, AssertionError) as error:
            failures += 1
            print(f"{case.name}: {brief(error)}")
    print(f"{count - failures} of {count} optimized models pass")
    return failures


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", help="by default, all of the zoo")
    parser.add_argument("--zoo", type=Path, default=ZOO)
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=list(TOOLS))
    parser.add_argument("--keep", type=Path, help="a folder to leave the converted models in")
    parser.add_argument("--suite", action="store_true")
    args = parser.parse_args()
    sources = [args.zoo / f"{name}.onnx" for name in args.models] or args.zoo.glob("*.onnx")
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.keep or Path(scratch)
        if args.suite:
            return check_suite(folder) > 0
        print(f"{'':25}{'error':>9}{'original':>9}{'ours, ms':>10}{'ORT, ms':>10}")
        return sum(check_model(source, args.tools, folder) for source in sorted(sources)) > 0


if __name__ == "__main__":
    raise SystemExit(main())
