"""ONNX Runtime's interface. A test that takes `engine` passes on ONNX Runtime too."""

import json
import pickle
import queue
import threading

import numpy as np
import onnx
import onnxruntime
import pytest
from models import parse
from processes import run_script

import lowerline

CPU = "CPUExecutionProvider"
MODEL = parse("g (float[n, 2] x) => (float[n, 2] y, float[n, 2] z) { y = Relu(x) z = Neg(x) }")
BYTES = MODEL.SerializeToString()
ENDLESS = parse("""g (int64 trips) => (float y) {
    zero = Constant <value = float {0}> ()
    yes = Constant <value = bool {1}> ()
    y = Loop(trips, yes, zero) <body = b (int64 i, bool c, float v) => (bool d, float w) {
        d = Identity(c)
        w = Cos(v)
    }>
}""")
RANDOM = parse("g () => (float[3] y) { y = RandomUniform <shape = [3], seed = 1.0> () }")
X = np.float32([[1, -2], [-3, 4]])
Y = np.maximum(X, 0)


@pytest.fixture(params=[lowerline, onnxruntime], ids=lambda x: x.__name__, scope="module")
def engine(request):
    return request.param


@pytest.fixture(scope="module")
def session(engine):
    options = engine.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 2, 4
    return engine.InferenceSession(BYTES, options)


def options_with(engine, **settings):
    options = engine.SessionOptions()
    for name, value in settings.items():
        setattr(options, name, value)
    return options


def test_the_constructor(engine, tmp_path):
    (path := tmp_path / "model.bin").write_bytes(BYTES)
    options = options_with(engine, enable_mem_pattern=False, inter_op_num_threads=1, logid="x")
    options.execution_mode = engine.ExecutionMode.ORT_PARALLEL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    for session in (
        engine.InferenceSession(path, options, [CPU], [{}]),
        engine.InferenceSession(path_or_bytes=path, providers=[(CPU, {})], disabled_optimizers=[]),
    ):
        assert session._model_path == str(path)
        assert (session.get_providers(), session.get_provider_options()) == ([CPU], {CPU: {}})
        assert session.get_session_options().intra_op_num_threads == 0
    assert options.get_session_config_entry("session.intra_op.allow_spinning") == "0"
    with pytest.raises(RuntimeError):
        options.get_session_config_entry("absent")
    assert engine.get_device() == "CPU" and CPU in engine.get_available_providers()


def test_the_cpu_stands_in_for_other_providers(engine):
    with pytest.warns(UserWarning, match="CUDA"):
        session = engine.InferenceSession(BYTES, providers=["CUDAExecutionProvider"])
    session.set_providers([CPU])
    assert session.get_providers() == [CPU]


def test_our_own_arguments_are_keywords():
    with pytest.raises(lowerline.InputError, match='write backend="interp"'):
        lowerline.InferenceSession(BYTES, "interp")
    with pytest.raises(TypeError, match="precison"):
        lowerline.InferenceSession(BYTES, precison="fast")


def test_threads_and_the_level_are_honoured(engine, monkeypatch):
    seen, load = [], lowerline.session.load
    monkeypatch.setattr("lowerline.session.load", lambda m, x: seen.append(x) or load(m, x))
    level = engine.GraphOptimizationLevel.ORT_DISABLE_ALL
    options = options_with(engine, intra_op_num_threads=1, graph_optimization_level=level)
    lowerline.InferenceSession(BYTES, options)
    lowerline.InferenceSession(BYTES, options, threads=2, optimize=True)
    lowerline.InferenceSession(BYTES, engine.SessionOptions())
    assert [(x.threads, x.optimize) for x in seen] == [(1, False), (2, True), (0, True)]


@pytest.mark.parametrize(
    "method, arguments",
    [
        ("add_session_config_entry", ["session.set_denormal_as_zero", "1"]),
        ("add_initializer", ["w", None]),
        ("register_custom_ops_library", ["ops.so"]),
    ],
)
def test_options_that_would_change_a_result_are_refused(method, arguments):
    with pytest.raises(lowerline.InputError, match="lowerline has no"):
        getattr(lowerline.SessionOptions(), method)(*arguments)


def test_a_misspelt_option_is_an_error(engine):
    with pytest.raises(AttributeError):
        engine.SessionOptions().intra_op_threads = 1


def test_a_free_dimension_is_overridden(engine):
    (options := engine.SessionOptions()).add_free_dimension_override_by_name("n", 3)
    session = engine.InferenceSession(BYTES, options)
    assert session.get_inputs()[0].shape == [3, 2]
    with pytest.raises(Exception, match="x"):
        session.run(None, {"x": X})


def test_the_optimized_model_loads(engine, tmp_path):
    path = str(tmp_path / "optimized.onnx")
    engine.InferenceSession(BYTES, options_with(engine, optimized_model_filepath=path))
    assert (onnxruntime.InferenceSession(path).run(["y"], {"x": X})[0] == Y).all()


def test_terminate_stops_a_run(engine, backend):
    session, options = lowerline.InferenceSession(ENDLESS, backend=backend), engine.RunOptions()
    assert session.run(None, {"trips": np.array(1)}, options)[0] == 1
    threading.Timer(0.05, setattr, [options, "terminate", True]).start()
    for trips in (2**62, 1):
        with pytest.raises(lowerline.RunError, match="terminate"):
            session.run(None, {"trips": np.array(trips)}, options)
    options.terminate = False
    assert session.run(None, {"trips": np.array(1)}, options)[0] == 1


def test_run_async(engine, session):
    answers, options = queue.Queue(), engine.RunOptions()
    options.log_severity_level = 4

    def callback(results, data, error):
        answers.put((results, data, error, threading.get_ident()))

    session.run_async(["z"], {"x": X}, callback, "mine")
    (z,), data, error, thread = answers.get(timeout=60)
    assert (z == -X).all() and (data, error) == ("mine", "") and thread != threading.get_ident()
    options.terminate = True
    session.run_async(None, {"x": X}, callback, None, options)
    results, _, error, _ = answers.get(timeout=60)
    assert not results and "terminate" in error
    with pytest.raises(Exception, match="missing"):
        session.run_async(None, {}, callback, None)


def test_a_failing_callback_strands_no_other(caplog):
    session, answers = lowerline.InferenceSession(BYTES, backend="interp"), queue.Queue()
    for number in range(40):
        session.run_async(None, {"x": X}, lambda _, k, error: answers.put(2 // (k % 2)), number)
    assert [answers.get(timeout=60) for _ in range(20)] == [2] * 20
    for thread in threading.enumerate():
        if "run_async" in thread.name:
            thread.join()
    assert caplog.text.count("the callback of run_async failed") == 20


def test_ort_values(engine, session):
    value = engine.OrtValue.ortvalue_from_numpy(x := X.copy())
    facts = value.shape(), value.data_type(), value.element_type(), value.device_name()
    assert facts == ([2, 2], "tensor(float)", 1, "cpu")
    assert value.data_ptr() == x.ctypes.data and value.is_tensor() and value.has_value()
    value.update_inplace(-X)
    assert (session.run(["z"], {"x": value})[0] == X).all()
    assert (session.run_with_ort_values(None, {"x": value})[1].numpy() == X).all()
    assert engine.OrtValue.ortvalue_from_shape_and_type([3], np.int64).tensor_size_in_bytes() == 24
    assert (np.from_dlpack(engine.OrtValue.from_dlpack(X.copy())) == X).all()


def test_a_binding_reads_and_writes_the_callers_memory(engine, session):
    binding, x, y = session.io_binding(), X.copy(), np.empty_like(X)
    z = engine.OrtValue.ortvalue_from_shape_and_type([2, 2], np.float32)
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_ortvalue_output("z", z)
    binding.bind_output("y", "cpu", 0, onnx.TensorProto.FLOAT, y.shape, y.ctypes.data)
    for _ in range(3):
        x *= -2
        session.run_with_iobinding(binding)
        assert (y == np.maximum(x, 0)).all() and (z.numpy() == -x).all()
    assert [a.data_ptr() for a in binding.get_outputs()] == [z.data_ptr(), y.ctypes.data]
    binding.bind_cpu_input("x", X[:1])
    with pytest.raises(Exception, match="(?i)shape|buffer"):
        session.run_with_iobinding(binding)


def test_a_binding_allocates_outputs_that_feed_the_next_run(engine, session):
    binding, value = session.io_binding(), engine.OrtValue.ortvalue_from_numpy(X)
    kept = []
    for _ in range(3):
        binding.bind_ortvalue_input("x", value)
        binding.bind_output("z")
        session.run_with_iobinding(binding)
        kept += [value := binding.get_outputs()[0]]
    assert np.array_equal([x.numpy() for x in kept], [-X, X, -X])
    copied = binding.copy_outputs_to_cpu()
    binding.bind_cpu_input("x", Y)
    session.run_with_iobinding(binding)
    assert (copied[0] == -X).all() and (value.numpy() == -Y).all()
    binding.clear_binding_outputs()
    with pytest.raises(Exception, match="output"):
        session.run_with_iobinding(binding)


def test_a_buffer_that_does_not_fit_leaves_the_variables():
    session = lowerline.InferenceSession(RANDOM)
    expected = [session.run(["y"], {})[0] for _ in range(2)]
    session.reset()
    session.run(["y"], {})
    binding = session.io_binding()
    binding.bind_ortvalue_output("y", lowerline.OrtValue.ortvalue_from_numpy(X.copy()))
    with pytest.raises(lowerline.InputError, match="is 2x2 of float, but the result is 3 of"):
        session.run_with_iobinding(binding)
    assert (session.run(["y"], {})[0] == expected[1]).all()


@pytest.mark.parametrize(
    "device, element, shape, address",
    [
        ("cuda", np.float32, [1], X.ctypes.data),
        ("cpu", object, [1], X.ctypes.data),
        ("cpu", np.float32, [-1], X.ctypes.data),
        ("cpu", np.float32, [1], 0),
    ],
    ids=["device", "type", "shape", "null"],
)
def test_bad_bindings(device, element, shape, address):
    binding = lowerline.InferenceSession(BYTES).io_binding()
    with pytest.raises(lowerline.InputError):
        binding.bind_input("x", device, 0, element, shape, address)


def profiled(engine, folder, model=BYTES, **keywords):
    options = options_with(engine, enable_profiling=True, profile_file_prefix=str(folder / "p"))
    return engine.InferenceSession(model, options, **keywords)


def events_of(path):
    with open(path) as file:
        events = json.load(file)
    runs = [x for x in events if x["name"] == "model_run"]
    return runs, [x for x in events if x["name"].endswith("_kernel_time")]


@pytest.mark.parametrize("keywords", [{}, {"backend": "interp"}], ids=str)
def test_profiling(engine, keywords, tmp_path):
    session = profiled(engine, tmp_path, **keywords)
    for _ in range(3):
        assert (session.run(None, {"x": X})[0] == Y).all()
    runs, nodes = events_of(session.end_profiling())
    assert len(runs) == 3 and {x["args"]["op_name"] for x in nodes} == {"Relu", "Neg"}
    assert all(any(0 <= x["ts"] - run["ts"] <= run["dur"] for run in runs) for x in nodes)
    assert session.get_profiling_start_time_ns() > 0
    assert (session.run(None, {"x": X})[0] == Y).all()


def test_timed_code_stays_out_of_the_cache_and_serves_streams_and_copies(tmp_path, compiles):
    onnx.save(MODEL, path := tmp_path / "m.onnx")
    lowerline.InferenceSession(path).prepare()
    session = pickle.loads(pickle.dumps(profiled(lowerline, tmp_path, path)))
    session.run(None, {"x": X})
    assert (session.stream({"x": "z"}, {"x": X}).run(["y"], {})[0] == Y).all()
    assert events_of(session.end_profiling())[1] and session.end_profiling() == ""
    assert len(lowerline.InferenceSession(path).run(None, {"x": X})) == 2


@pytest.mark.parametrize("is_installed", [False, True])
def test_replace_onnxruntime(is_installed, tmp_path):
    onnx.save(MODEL, path := tmp_path / "m.onnx")
    script = f"""
    import importlib.metadata, importlib.util, warnings
    if not {is_installed}:
        sys.modules["onnxruntime"] = None
    lowerline.replace_onnxruntime()
    lowerline.replace_onnxruntime()
    assert importlib.util.find_spec("onnxruntime")
    import onnxruntime as ort
    from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument, NoSuchFile
    from onnxruntime.quantization import QuantType, quantize_dynamic
    assert ort.InferenceSession is lowerline.InferenceSession
    assert ort.__version__ == importlib.metadata.version("onnxruntime")
    with warnings.catch_warnings(record=True) as caught:
        session = ort.InferenceSession(sys.argv[1], session_options=ort.SessionOptions())
    print(caught[0].message)
    for attempt, error in [
        (lambda: session.run(None, dict(x=np.int8([1]))), InvalidArgument),
        (lambda: ort.InferenceSession("absent.onnx"), NoSuchFile),
        (lambda: quantize_dynamic(sys.argv[1], "q.onnx", QuantType.QInt8), InvalidArgument),
        (lambda: __import__("onnxruntime.training"), ImportError),
    ]:
        try:
            attempt()
        except error:
            print("caught")
    ort.set_seed(1)
    print(session.run(["z"], dict(x=[[1, 2]]))[0])
    """
    lines = run_script(script, path).splitlines()
    assert "session_options" in lines[0] and lines[1:] == [*["caught"] * 4, "[[-1. -2.]]"]


def test_set_seed(monkeypatch):
    monkeypatch.setattr("lowerline.interp.host._seeds", None)
    model = parse("g () => (float[3] y) { y = RandomUniform <shape = [3]> () }")
    session, draws = lowerline.InferenceSession(model, backend="interp"), []
    for seed in (1, 1, 2):
        lowerline.set_seed(seed)
        draws.append(session.run(None, {})[0].tolist())
    assert draws[0] == draws[1] != draws[2]
