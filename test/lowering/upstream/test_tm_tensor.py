"""torch-mlir's scans, scatters and sorts."""

import numpy as np
import pytest
from models import normal
from programs import check, module_of

import lowerline

X, T, POSITIONS = normal(4, 6), "tensor<?x6xf32>", "tensor<?x6xi64>"


def body(code):
    return f"{{ ^bb0(%a: f32, %b: f32): %r = {code} %a, %b : f32 tm_tensor.yield %r : f32 }}"


def scatter(region):
    return f"""func.func @main(%x: {T}, %u: tensor<3x2xf32>, %i: tensor<3x2xi64>) -> {T} {{
      %y = tm_tensor.scatter {{dimension_map = array<i64: 1, 0>}} unique_indices(false)
        ins(%u, %i : tensor<3x2xf32>, tensor<3x2xi64>) outs(%x : {T}) {region} -> {T}
      return %y : {T} }}"""


def test_scan():
    text = f"""func.func @main(%x: {T}, %s: tensor<6xf32>) -> {T} {{
      %y:2 = tm_tensor.scan dimension(0) inclusive(true) ins(%x : {T})
        outs(%x, %s : {T}, tensor<6xf32>) {body("arith.mulf")} -> {T}, tensor<6xf32>
      return %y#0 : {T} }}"""
    check(text, {"x": X, "s": X[0]}, X.cumprod(0))


def test_scatter():
    updates, places = normal(3, 2, seed=1), np.int64([[4, 1], [0, 3], [3, 1]])
    added, replaced = X.copy(), X.copy()
    for (column, row), update in zip(places, updates):
        added[row, column : column + 2] += update
        replaced[row, column : column + 2] = update
    feeds = {"x": X, "u": updates, "i": places}
    check(scatter(body("arith.addf")), feeds, added)
    check(scatter("{ ^bb0(%a: f32, %b: f32): tm_tensor.yield %a : f32 }"), feeds, replaced)


@pytest.mark.parametrize("order, sign", [("oge", -1), ("ole", 1)])
def test_sort_is_stable(order, sign):
    text = f"""func.func @main(%x: {T}, %i: {POSITIONS}) -> ({T}, {POSITIONS}) {{
      %y:2 = tm_tensor.sort dimension(0) outs(%x, %i : {T}, {POSITIONS}) {{
      ^bb0(%a: f32, %b: f32, %j: i64, %k: i64):
        %r = arith.cmpf {order}, %a, %b : f32 tm_tensor.yield %r : i1 }} -> {T}, {POSITIONS}
      return %y#0, %y#1 : {T}, {POSITIONS} }}"""
    x, rows = X.round() + 0, np.indices(X.shape)[0]
    moved = np.argsort(sign * x, 0, kind="stable")
    check(text, {"x": x, "i": rows}, np.take_along_axis(x, moved, 0), moved)


def test_a_slice_that_does_not_fit(backend):
    session = lowerline.InferenceSession(module_of(scatter(body("arith.addf"))), backend=backend)
    with pytest.raises(lowerline.RunError, match=r"index 5 is out of range \[0, 4\]"):
        session.run(None, {"x": X, "u": normal(3, 2), "i": np.int64([[5, 0]] * 3)})


def test_another_body_is_refused():
    with pytest.raises(
        lowerline.ModelError, match=r"tm_tensor.scatter\): its body must be one sum"
    ):
        lowerline.InferenceSession(module_of(scatter(body("arith.subf")))).prepare()
