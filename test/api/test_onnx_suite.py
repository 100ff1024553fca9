"""ONNX's own test suite, through `lowerline.backend`.

Each node test runs in three forms: as it is, with every input dimension symbolic, and with all
inputs but the first as constants. Without `--full`, the first column below runs whole, and a fixed
share of each of the others. `-k 'test_relu and native-symbolic' --full` runs one. The columns
`op-by-op` compare whole-array execution with its definition.
"""

import re
import unittest
import warnings
import zlib
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import onnx.backend.test
import pytest
from compiling import plain_execution
from onnx import numpy_helper
from onnx.backend.test.loader import DATA_DIR, load_model_tests
from perturbed_onnx import assert_perturbations_are_safe

import lowerline.backend
from lowerline.lowering.builder.builder import ValueNeeded
from lowerline.lowering.rules import registry

COLUMNS = [
    ("interp", "static"),
    ("interp-loops", "static"),
    ("native", "static"),
    ("interp", "symbolic"),
    ("native", "symbolic"),
    ("interp", "constant"),
    ("native", "constant"),
    ("op-by-op", "static"),
    ("op-by-op-loops", "symbolic"),
]
QUICK_SHARE = 24  # one in so many

KNOWN_FAILURES = {
    r"test_bernoulli\w*|test_training_dropout(_default)?(_mask)?": (
        "random: the expected values are those of numpy's generator"
    ),
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "the expected averages count cells that lie beyond the padding; ONNX Runtime fails too"
    ),
    r"test_dft_inverse(_opset19)?": (
        "the exact result has zeros where numpy's float32 FFT left 1.9e-7, above the tolerance"
    ),
}
"""The reason for each pattern of test ids that fail. One that passes fails the suite."""


@cache
def cases(kind):
    with warnings.catch_warnings(action="ignore"):  # the cases overflow on purpose
        return {case.name: case for case in load_model_tests(kind=kind)}


def parameters(*values):
    id = "-".join(values)
    reasons = [why for pattern, why in KNOWN_FAILURES.items() if re.match(f"({pattern})-", id)]
    marks = [pytest.mark.xfail(reason=why, strict=True) for why in reasons]
    return pytest.param(*values, id=id, marks=marks)


def pytest_generate_tests(metafunc):
    full = metafunc.config.getoption("full")
    if metafunc.function is test_node:
        chosen = [
            (name, *column)
            for name, case in sorted(cases("node").items())
            for column in COLUMNS
            if column[1] != "constant" or len(case.model.graph.input) > 1  # else it is the static
            if full or column == COLUMNS[0] or is_in_quick_share(name, *column)
        ]
        metafunc.parametrize("name, engine, form", [parameters(*each) for each in chosen])
    elif metafunc.function in (test_simple_model, test_light_model):
        light = sorted(cases("real")) if full else ["test_squeezenet"]
        names = light if metafunc.function is test_light_model else sorted(cases("simple"))
        chosen = [parameters(name, engine) for name in names for engine in ("interp", "native")]
        metafunc.parametrize("name, engine", chosen)


def is_in_quick_share(*words):
    return zlib.crc32(" ".join(words).encode()) % QUICK_SHARE == 0


def plain(value):
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value if value is None or isinstance(value, dict) else np.asarray(value)


def assert_same(actual, expected, case):
    """As ONNX's runner compares, but integers are exact and sequences are checked in full."""
    if isinstance(expected, list):
        assert isinstance(actual, list | tuple)
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair, case)
    elif not isinstance(expected, np.ndarray):
        assert actual == expected
    elif expected.dtype.kind in "OU":
        assert (actual.shape, actual.tolist()) == (expected.shape, expected.tolist())
    elif expected.dtype.kind in "iub":
        np.testing.assert_array_equal(actual, expected, strict=True)
    else:
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
        np.testing.assert_allclose(actual.astype(float), expected.astype(float), rtol, case.atol)


def tensor_type(type):
    kind = type.WhichOneof("value")
    if kind in ("sequence_type", "optional_type"):
        return tensor_type(getattr(type, kind).elem_type)
    return type.tensor_type if kind == "tensor_type" else onnx.TypeProto.Tensor()


def in_form(original, inputs, form):
    model = onnx.ModelProto()
    model.CopyFrom(original)
    feeds = {value.name: x for value, x in zip(model.graph.input, inputs)}
    for position, value in enumerate(list(model.graph.input)):
        if form == "symbolic":
            for axis, dim in enumerate(tensor_type(value.type).shape.dim):
                dim.dim_param = f"size_{position}_{axis}"
        elif form == "constant" and position and value.type.HasField("tensor_type"):
            constant = numpy_helper.from_array(feeds.pop(value.name), value.name)
            model.graph.initializer.append(constant)
            model.graph.input.remove(value)
    return model, feeds


@cache
def specializing_ops():
    ops = [op for op in registry.registered() if op[0].startswith("ai.onnx")]
    return {name for _, name, rules in ops if any(rule.specializes for rule in rules)}


@pytest.fixture
def ops_that_asked(monkeypatch):
    """The ops whose rules asked for a run-time value: the only way that sizes cause compiles."""
    ops, initialize = set(), ValueNeeded.__init__

    def record(self, *arguments):
        initialize(self, *arguments)
        ops.add(re.findall(r"\.(\w+)\)?: ", self.subject)[0])

    monkeypatch.setattr(ValueNeeded, "__init__", record)
    return ops


def test_node(name, engine, form, ops_that_asked, request):
    case = cases("node")[name]
    lowerline.set_seed(0)  # or a Bernoulli would draw the expected values now and then
    for inputs, outputs in case.data_sets:
        model, feeds = in_form(case.model, plain(inputs), form)
        backend = engine.replace("op-by-op", "interp")
        results = lowerline.backend.run_model(model, feeds, backend=backend)
        assert_same(results, plain(outputs), case)
        if engine != backend:
            with plain_execution(20_000 if request.config.getoption("full") else 3_000):
                assert_same(
                    results, [*lowerline.backend.run_model(model, feeds, backend=backend)], case
                )
    assert ops_that_asked <= specializing_ops()


def models_to_perturb():
    return {
        name: in_form(case.model, plain(case.data_sets[0][0]), "static")
        for name, case in cases("node").items()
        if len(case.model.graph.node) == 1 and "expanded" not in name
    }


def test_perturbed_nodes_are_safe(request):
    assert_perturbations_are_safe(models_to_perturb(), request.config)


def read_values(folder, stem, declared):
    values = []
    for path, value in zip(sorted(folder.glob(f"{stem}_*.pb")), declared):
        if value.type.HasField("sequence_type"):
            values.append(numpy_helper.to_list(onnx.SequenceProto.FromString(path.read_bytes())))
        else:
            values.append(plain(onnx.load_tensor(path)))
    return values


def test_simple_model(name, engine):
    case = cases("simple")[name]
    folder = Path(case.model_dir)
    model, data = onnx.load(folder / "model.onnx"), folder / "test_data_set_0"
    inputs = read_values(data, "input", model.graph.input)
    results = lowerline.backend.run_model(model, inputs, backend=engine)
    assert_same(results, read_values(data, "output", model.graph.output), case)


def test_light_model(name, engine):
    case = cases("real")[name]
    path = Path(DATA_DIR, "light", Path(case.url).name)
    prepared = lowerline.backend.prepare(onnx.load(path), backend=engine)
    (port,) = prepared.session.get_inputs()
    count = np.prod(port.shape)
    image = (np.arange(count) / count).astype(np.float32).reshape(port.shape)
    expected = onnx.load_tensor(path.with_name(f"{path.stem}_output_0.pb"))
    assert_same(prepared.run(image), [plain(expected)], case)


def test_onnx_runner_drives_the_backend():
    cases("node")
    options = {"test_add": {"rtol": 1e-4}}
    tests = onnx.backend.test.BackendTest(lowerline.backend, test_kwargs=options).tests
    names = ["test_add_cpu", "test_single_relu_model_cpu", "test_add_cuda"]
    result = unittest.TestSuite(map(tests, names)).run(unittest.TestResult())
    assert (result.errors, result.failures) == ([], [])
    assert [test.id().rpartition(".")[2] for test, _ in result.skipped] == ["test_add_cuda"]
