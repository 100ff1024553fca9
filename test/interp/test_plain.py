"""`register_implementations`: our stages on a plain xDSL interpreter."""

import numpy as np
import pytest
from compiling import plain_interpreter
from models import integers, normal, parse
from xdsl.dialects import arith
from xdsl.dialects.builtin import ModuleOp, i8
from xdsl.interpreter import InterpreterFunctions, OpCounter, impl, register_impls
from xdsl.ir import Block

import lowerline

STAGES = ["onnx", "linalg", "loops", "kernels", "vector"]
MODELS = {
    "convolution": (
        """g (float[n, 2, 4, 4] x) => (y) {
            c = Conv<pads = [1, 1, 1, 1]>(x, w)  r = Relu(c)
            y = MaxPool<kernel_shape = [2, 2]>(r) }""",
        {"w": normal(3, 2, 3, 3)},
        [normal(1, 2, 4, 4)],
    ),
    "attention": (
        """g (float[n, 4] q, float[4, m] k, float[m, 3] v) => (y) {
            s = MatMul(q, k)  p = Softmax(s)  y = MatMul(p, v) }""",
        {},
        [normal(3, 4), normal(4, 5), normal(5, 3)],
    ),
    "bytes": (
        "g (uint8[2, 16] x) => (y, z) { y = MatMulInteger(x, w)  z = BitwiseNot(x) }",
        {"w": integers("int8", 16, 8)},
        [integers("uint8", 2, 16)],
    ),
    "sort, scan, scatter and nonzero": (
        """g (float[n] x) => (y) {
            top, at = TopK(x, two)  sums = CumSum(x, zero)  new = ScatterElements(sums, at, top)
            up = Relu(new)  y = NonZero(up) }""",
        {"two": np.array([2]), "zero": np.array(0)},
        [normal(40)],
    ),
    "loop": (
        """g (float[3] x, int64 n) => (y, all) {
            y, all = Loop(n, "", x) <body = b (int64 i, bool go, float[3] v) => (on, next, each) {
                on = Identity(go)  next = Add(v, x)  each = Neg(next) }> }""",
        {},
        [normal(3), np.array(3)],
    ),
    "sequence": (
        """g (float[3] x) => (y) {
            e = SequenceEmpty()  s = SequenceInsert(e, x)  y = ConcatFromSequence<axis = 0>(s) }""",
        {},
        [normal(3)],
    ),
    "host": (
        "g (string[2] x) => (y) { y = StringConcat(x, x) }",
        {},
        [np.array(["a", "bc"], object)],
    ),
}


def lowered(graph, stage, **constants):
    return lowerline.lower(lowerline.import_model(parse(graph, **constants)), stage, cpu="avx2")


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("name", MODELS)
def test_each_stage_agrees_with_whole_arrays(name, stage):
    graph, constants, inputs = MODELS[name]
    session = lowerline.InferenceSession(parse(graph, **constants), backend="interp")
    expected = session.run(None, {port.name: x for port, x in zip(session.get_inputs(), inputs)})
    results = plain_interpreter(lowered(graph, stage, **constants)).call_op("main", tuple(inputs))
    for ours, theirs in zip(results, expected, strict=True):
        if theirs.dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, 1e-5, 1e-6, strict=True)
        else:
            np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("stage", ["linalg", "loops"])
def test_listeners_see_each_iteration(stage):
    module = lowered("g (float[2, 3] a, float[3, 50] b) => (y) { y = MatMul(a, b) }", stage)
    plain_interpreter(module, counter := OpCounter()).call_op("main", (normal(2, 3), normal(3, 50)))
    assert counter.ops["arith.mulf"] == 2 * 3 * 50
    assert counter.ops["func.return"] == 1


def test_one_op_runs_alone_and_may_be_overridden():
    @register_impls
    class Saturating(InterpreterFunctions):
        @impl(arith.AddiOp)
        def add(self, interpreter, op, args):
            return (np.int8(np.clip(int(args[0]) + int(args[1]), -128, 127)),)

    interpreter, operands = plain_interpreter(ModuleOp([])), (np.int8(100), np.int8(100))
    op = arith.AddiOp(*Block(arg_types=[i8, i8]).args)
    assert interpreter.run_op(op, operands) == (-56,)
    interpreter.register_implementations(Saturating(), override=True)
    assert interpreter.run_op(op, operands) == (127,)


@pytest.mark.parametrize("stage", STAGES)
def test_a_failed_check_names_its_node_and_prints_no_module(stage):
    module = lowered("g (float[3] x, int64[1] i) => (y) { y = Gather(x, i) }", stage)
    with pytest.raises(lowerline.RunError, match=r'^[^(]*node "y" \(onnx.Gather\)[^(]*$') as caught:
        plain_interpreter(module).call_op("main", (normal(3), [7]))
    assert not hasattr(caught.value, "__notes__")


@pytest.mark.parametrize(
    "arguments, message",
    [
        ((), "takes 1 arguments, not 0"),
        ((normal(4),), r"the shape \(4,\)"),
        ((np.zeros(3),), "it has float64 elements"),
        ((["a", "b", "c"],), "is not a tensor<3xf32>"),
    ],
)
def test_arguments_are_checked(arguments, message):
    interpreter = plain_interpreter(lowered("g (float[3] x) => (y) { y = Neg(x) }", "linalg"))
    with pytest.raises(lowerline.InputError, match=message):
        interpreter.call_op("main", arguments)


def test_results_are_the_callers():
    module = lowered(
        "g (float[40] x) => (y, z) { y = Identity(x) z = Identity(w) }", "linalg", w=normal(40)
    )
    interpreter, x = plain_interpreter(module), normal(40)
    expected = np.array(interpreter.call_op("main", (x,)))
    for result in interpreter.call_op("main", (x,)):
        result[...] = 0
    np.testing.assert_array_equal(interpreter.call_op("main", (x,)), expected)
