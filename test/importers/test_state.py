"""The variables of TFLite and OpenVINO files. test/peers compares them with the engines."""

import numpy as np
import openvino_ir as ir
import pytest
import tensorflow_files as tf
from models import floats
from tflite_files import Op, Subgraph, Tensor, const, model, options, packed, result, state

import lowerline


def handle(name, into):
    return Op("VAR_HANDLE", [], [into], options("VarHandle", sharedName=name))


def reading(name, into):
    return [handle(name, h := result()), Op("READ_VARIABLE", [h], [into])]


def assigning(name, value):
    return [handle(name, h := result()), Op("ASSIGN_VARIABLE", [h, value], [])]


def adding(name, x):
    old, new = result(shape=[2]), result(shape=[2])
    return [*reading(name, old), Op("ADD", [old, x], [new]), *assigning(name, new)]


CALL_ONCE = Op("CALL_ONCE", [], [], options("CallOnce", initSubgraphIndex=1))
X, Y = Tensor(floats(0, 0)), result(shape=[2])
START = Subgraph([], [], assigning("v", const([1.0, 2.0])))


def runs(backend, file, count=3):
    session = lowerline.InferenceSession(file, backend=backend)
    return [session.run(None, {"t0": floats(1, 10)})[0].tolist() for _ in range(count)]


def test_call_once_runs_once(backend):
    main = Subgraph([X], [Y], [CALL_ONCE, *adding("v", X), *reading("v", Y)])
    assert runs(backend, packed(model(main, START))) == [[2, 12], [3, 22], [4, 32]]
    computed = Subgraph([], [], [*START.ops, *adding("v", const([1.0, 1.0]))])
    assert runs(backend, packed(model(main, computed))) == [[3, 13], [4, 23], [5, 33]]


def test_what_call_once_draws_stays():
    draw = [Op("RANDOM_UNIFORM", [const([2])], [Y], options("Random")), *assigning("v", Y)]
    main = Subgraph([X], [Y], [CALL_ONCE, *reading("v", Y)])
    first, *others = runs("interp", packed(model(main, Subgraph([], [], draw))))
    assert others == [first, first] and first[0] != first[1]


def test_writes_in_a_loop_that_has_no_used_result(backend):
    i, j, again = const(0), result(np.int32), result(bool)
    given = Tensor(np.array(0, np.int32))
    loop = Op(
        "WHILE", [i, X], [j, result()], options("While", condSubgraphIndex=2, bodySubgraphIndex=3)
    )
    main = Subgraph([X], [Y], [CALL_ONCE, *reading("v", Y), loop])
    condition = Subgraph([given, X], [again], [Op("LESS", [given, const(2)], [again])])
    body = Subgraph([given, X], [j, X], [Op("ADD", [given, const(1)], [j]), *adding("v", X)])
    assert runs(backend, packed(model(main, START, condition, body))) == [[1, 2], [3, 22], [5, 42]]


def test_writes_in_a_condition(backend):
    i, j, again = Tensor(np.array(0, np.int32)), result(np.int32), result(bool)
    subgraphs = options("While", condSubgraphIndex=2, bodySubgraphIndex=3)
    loop = Op("WHILE", [const(0), X], [j, result()], subgraphs)
    main = Subgraph([X], [Y], [CALL_ONCE, loop, *reading("v", Y)])
    condition = Subgraph([i, X], [again], [*adding("v", X), Op("LESS", [i, const(2)], [again])])
    body = Subgraph([i, X], [j, X], [Op("ADD", [i, const(1)], [j])])
    assert runs(backend, packed(model(main, START, condition, body)), 2) == [[4, 32], [7, 62]]


def test_a_variable_that_no_run_changes_is_a_constant():
    main = Subgraph([X], [Y], [CALL_ONCE, *reading("v", Y), *assigning("temporary", X)])
    session = lowerline.InferenceSession(packed(model(main, START)), backend="interp")
    assert session.stream().state == {}
    assert session.run(None, {"t0": X.array})[0].tolist() == [1, 2]


def test_any_op_may_write_to_a_variable_tensor(backend):
    total = state(2)
    main = Subgraph([X], [Y], [Op("NEG", [total], [Y]), Op("ADD", [total, X], [total])])
    assert runs(backend, packed(model(main))) == [[0, 0], [-1, -10], [-2, -20]]


@pytest.mark.parametrize(
    ("ops", "message"),
    [
        (reading("v", Y), 'the variable "v" is used before it has a value'),
        ([*reading("v", Y), Op("ASSIGN_VARIABLE", [X, X], [])], "cannot tell which variable"),
        ([Op("NEG", [X], [Y]), Op("ASSIGN_VARIABLE", [X, X], [])], "cannot tell which variable"),
        ([Op("READ_VARIABLE", [X], [Y])], "cannot tell which variable"),
        ([Op("READ_VARIABLE", [], [Y])], "wrong number of inputs"),
        ([Op("CALL_ONCE", [], [], options("CallOnce"))], "calls itself"),
    ],
)
def test_bad_tflite_files(ops, message):
    with pytest.raises(lowerline.ModelError, match=message):
        lowerline.InferenceSession(packed(model(Subgraph([X], [Y], ops))), backend="interp")


@pytest.mark.parametrize("starts", [[], ["x"]])
def test_read_value_gives_what_the_run_before_assigned(backend, tmp_path, starts):
    declared = {"variable_id": "x", "variable_type": "f32", "variable_shape": "2"}
    path = ir.write(
        tmp_path,
        ir.parameter("x", "2"),
        ir.layer("Negative", "negated", "x"),
        ir.layer("Assign", "write", "negated", variable_id="x"),
        ir.layer("ReadValue", "read", *starts, **declared),
        ir.result("read"),
    )
    session = lowerline.InferenceSession(path, backend=backend)
    for _ in range(2):
        results = [session.run(None, {"x": floats(k, 1)})[0].tolist() for k in (5, 6, 7)]
        assert results == [[5, 1] if starts else [0, 0], [-5, -1], [-6, -1]]
        session.reset()


def test_a_frozen_graph_cannot_write(tmp_path):
    nodes = tf.placeholder("x") + tf.const("k", "float_val: 1")
    nodes += tf.node("add", "AssignAddVariableOp", "k", "x") + tf.node("y", "Neg", "x", "^add")
    (path := tmp_path / "model.pbtxt").write_text(nodes)
    with pytest.raises(lowerline.UnsupportedOpError, match="outside a SavedModel"):
        lowerline.InferenceSession(path, backend="interp")
