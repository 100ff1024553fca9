"""A first compile imports only what its model needs."""

import onnx
import pytest
from models import integers, normal, parse
from processes import run_script

GRAPH = """g (float[1, 64] x) => (float[1, 2048] y) {
    q, scale, zero = DynamicQuantizeLinear(x)
    product = MatMulInteger(q, bytes, zero)
    wide = Cast <to = 1> (product)
    sum = MatMul(wide, floats)
    y = Softmax(sum)
}"""
UNNEEDED = ["ml_dtypes", "onnx", "re2", "PIL", "flatbuffers", "importlib.metadata"]
UNNEEDED += ["lowerline.dialects.text", "lowerline.support.xdsl_fixes.printer"]
UNNEEDED += [
    f"lowerline.{folder}.{format}"
    for folder in ("dialects", "lowering.rules")
    for format in ("ov", "tf", "tfl")
]


@pytest.fixture
def path(tmp_path):
    model = parse(GRAPH, bytes=integers("int8", 64, 64), floats=normal(64, 2048))
    onnx.save(model, tmp_path / "m.onnx")
    return tmp_path / "m.onnx"


@pytest.mark.parametrize("backend", ["native", "interp"])
def test_a_plain_model_imports_neither_onnx_nor_ml_dtypes(path, backend):
    script = """
    session = lowerline.InferenceSession(sys.argv[1], backend=sys.argv[2], cache=False)
    session.run(None, {"x": np.ones((1, 64), np.float32)})
    print(*sys.modules)
    """
    assert set(run_script(script, path, backend).split()).intersection(UNNEEDED) == set()


def test_only_the_ops_of_the_model_are_defined(path):
    script = """
    lowerline.InferenceSession(sys.argv[1], cache=False)
    from lowerline.dialects.onnx import OPS
    print(*(name for (_, name), op in OPS.items() if "get_irdl_definition" in vars(op)))
    """
    assert run_script(script, path) == "Cast DynamicQuantizeLinear MatMul MatMulInteger Softmax"


@pytest.mark.parametrize("first", ["", "import onnx"])
@pytest.mark.parametrize("protobuf", ["upb", "python"])
def test_onnx_works_whenever_it_is_imported(path, first, protobuf, monkeypatch):
    monkeypatch.setenv("PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION", protobuf)
    script = f"""
    {first}
    lowerline.InferenceSession(sys.argv[1], cache=False)
    import copy, pickle, onnx
    model = pickle.loads(pickle.dumps(copy.deepcopy(onnx.load(sys.argv[1]))))
    onnx.checker.check_model(model)
    for source in (model, sys.argv[1]):
        lowerline.InferenceSession(source, cache=False)
    print(isinstance(model.graph, onnx.GraphProto))
    """
    assert run_script(script, path) == "True"


def test_a_narrow_type_is_imported_on_demand(tmp_path):
    graph = "g (float[1] x) => (bfloat16[1] y) { y = Cast <to = 16> (x) }"
    onnx.save(parse(graph), tmp_path / "m.onnx")
    script = """
    session = lowerline.InferenceSession(sys.argv[1], cache=False)
    y = session.run(None, {"x": np.float32([1.5])})[0]
    print(y.dtype, y)
    """
    assert run_script(script, tmp_path / "m.onnx") == "bfloat16 [1.5]"
