"""Tiny models that declare enormous numbers."""

import numpy as np
import pytest
from models import load, parse

import lowerline

TOO_LARGE = "too large|cannot allocate"


def run(backend, graph, **feeds):
    feeds = {name: np.asarray(x) for name, x in feeds.items()}
    return lowerline.InferenceSession(parse(graph), backend=backend).run(None, feeds)


def test_a_reshape_whose_product_wraps_to_the_right_count(backend):
    graph = """g (int64[n] x, int64[3] shape, int64 i) => (y) {
      huge = Reshape(x, shape)
      rows = Gather<axis = 1>(huge, i)
      y = Gather<axis = 1>(rows, i)
    }"""
    with pytest.raises(lowerline.Error, match=TOO_LARGE):
        run(backend, graph, x=np.zeros(0, np.int64), shape=[4, 2**31, 2**31], i=2**30)


@pytest.mark.parametrize("size", ["0, 16777216", "m, n"])
def test_a_size_that_wraps(backend, size):
    graph = f"""g (bool[{size}] x) => (y) <int64[2] repeats = {{1, {2**40}}}> {{
      tiled = Tile(x, repeats)
      y = Shape(tiled)
    }}"""
    with pytest.raises(lowerline.Error, match=TOO_LARGE):
        run(backend, graph, x=np.zeros((0, 2**24), bool))


def test_an_index_from_a_shape_that_wraps_below_zero(backend):
    graph = f"""g (float[n] x) => (y) <int64 factor = {{{2**62 - 2**20}}}> {{
      size = Size(x)
      index = Mul(size, factor)
      y = Gather(x, index)
    }}"""
    with pytest.raises(lowerline.Error, match=f"out of range|{TOO_LARGE}"):
        run(backend, graph, x=np.zeros(4, np.float32))


@pytest.mark.parametrize("op", ["Reshape", "Unsqueeze"])
@pytest.mark.parametrize(("count", "message"), [(2**30, "limit of 1,024"), (40, "32 dimensions")])
def test_a_list_is_not_taken_apart_however_long(op, count, message):
    made = "Range(a, z, one)" if (op, count) == ("Unsqueeze", 40) else "Expand(one, count)"
    graph = f"""g (float[1] x) => (y)
      <int64[1] count = {{{count}}}, int64 a = {{0}}, int64 z = {{40}}, int64 one = {{1}}> {{
      list = {made}
      y = {op}(x, list)
    }}"""
    with pytest.raises(lowerline.Error, match=message):
        run("interp", graph, x=np.float32([1]))


def test_nested_loops_are_not_typed_endlessly():
    body = "y0 = Identity(i0)"
    for k in range(1, 25):
        inner = f"b (int64 i{k - 1}, bool c{k}) => (c{k}, y{k - 1}) {{ {body} }}"
        body = f'y{k} = Loop<body = {inner}>(n, "")'
    with pytest.raises(lowerline.Error, match="nested too deeply"):
        run("interp", f"g (int64 n) => (y24) {{ {body} }}", n=1)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("s = SequenceConstruct(x) y = Relu(s)", "input 0 must be a tensor"),
        ('y = Sum(x, "", x)', "input 1 is missing"),
        ("s = Cast<to = 8>(x) y = Neg(s)", "expected numbers, not strings"),
        ("s = Cast<to = 8>(x) y = ReduceMax(s)", "strings|no max of string"),
    ],
)
def test_an_operand_of_the_wrong_kind(nodes, message):
    with pytest.raises(lowerline.Error, match=message):
        run("interp", f"g (float[2] x) => (y) {{ {nodes} }}", x=np.float32([1, 2]))


@pytest.mark.parametrize(
    "node, expected",
    [
        ("Less(hash, zero)", lambda x: x < 0),
        ("Mod(hash, seven)", lambda x: x % 7),
        ("Abs(hash)", abs),
    ],
)
def test_elements_that_come_from_positions_wrap(backend, node, expected):
    graph = f"""g (float[n] x) => (y) <int64 zero={{0}}, int64 one={{1}}, int64 seven={{7}}> {{
        count = Size(x)  positions = Range(zero, count, one)  hash = Mul(positions, k)  y = {node}
    }}"""
    k = np.int64(6364136223846793005)
    (y,) = load(graph, backend, {"k": k}).run(None, {"x": np.zeros(50, np.float32)})
    np.testing.assert_array_equal(y, expected(np.arange(50) * k))
