"""Memrefs: arguments that are written in place, views and globals."""

# ruff: noqa: E501  (MLIR has an op on each line)

import pickle

import numpy as np
import pytest
from models import normal
from programs import check, module_of

import lowerline
from lowerline.dialects.context import new_context
from lowerline.lowering.passes.upstream import ExportUpstream

X, Y = normal(4, 6), normal(6, 3)
M = "memref<4x6xf32>"
MATMUL = """func.func @main(%x: memref<?x?xf32>, %y: memref<?x?xf32>, %z: memref<?x?xf32>) {
  linalg.matmul ins(%x, %y : memref<?x?xf32>, memref<?x?xf32>) outs(%z : memref<?x?xf32>)
  return }"""


def view(shape):
    return f"memref<{shape}xf32, strided<[{', '.join('?' * len(shape.split('x')))}], offset: ?>>"


def test_the_caller_sees_writes(backend):
    session, whole = (
        lowerline.InferenceSession(module_of(MATMUL), backend=backend),
        np.ones((4, 6), "f4"),
    )
    assert session.get_outputs() == []
    for count in (1, 2):
        assert session.run(None, {"x": X, "y": Y, "z": whole[:, ::2]}) == []
        np.testing.assert_allclose(whole[:, ::2], 1 + count * X @ Y, 1e-5, 1e-5)
    assert (whole[:, 1::2] == 1).all()


def test_what_cannot_be_written_to():
    session, square = lowerline.InferenceSession(module_of(MATMUL), backend="interp"), normal(3, 3)
    with pytest.raises(lowerline.InputError, match='"z", which overlaps "y"'):
        session.run(None, {"x": normal(3, 3), "y": square, "z": square.T})
    with pytest.raises(lowerline.InputError, match='"z", which is read-only'):
        session.run(None, {"x": X, "y": Y, "z": np.broadcast_to(np.float32(0), (4, 3))})


@pytest.mark.parametrize("stage", ["loops", "kernels", "vector"])
def test_writes_last_through_each_stage(stage):
    lowered, z = lowerline.lower(module_of(MATMUL), stage), np.zeros((4, 3), np.float32)
    pickle.loads(pickle.dumps(lowerline.InferenceSession(lowered))).run(
        None, {"x": X, "y": Y, "z": z}
    )
    np.testing.assert_allclose(z, X @ Y, 1e-5, 1e-5)


def test_an_export_writes_in_place_too():
    ExportUpstream().apply(new_context(), module := lowerline.lower(module_of(MATMUL)))
    ones = np.ones((4, 3), np.float32)
    check(module, {"x": X, "y": Y, "z": ones}, updated={"z": 1 + X @ Y})


def test_in_place_with_an_axis_of_size_1():
    type = "memref<1x4x6xf32>"
    text = f"""func.func @main(%x: {type}) {{
        linalg.abs ins(%x : {type}) outs(%x : {type})
        return }}"""
    check(text, {"x": X[None]}, updated={"x": abs(X[None])})


def test_subviews():
    y = X.copy()
    y[1::2, ::2] = 9
    y[0, :4] += y[:, 5]
    y[2] = y[0, ::-1]
    check(
        f"""func.func @main(%x: {M}, %k: index) -> ({view("4")}, index) {{
          %nine = arith.constant 9.0 : f32
          %grid = memref.subview %x[1, 0] [2, 3] [%k, 2] : {M} to {view("2x3")}
          linalg.fill ins(%nine : f32) outs(%grid : {view("2x3")})
          %column = memref.subview %x[0, 5] [4, 1] [1, 1] : {M} to {view("4")}
          %row = memref.subview %x[0, 0] [1, 6] [1, 1] : {M} to {view("6")}
          %start = memref.subview %row[0] [4] [1] : {view("6")} to {view("4")}
          linalg.add ins(%start, %column : {view("4")}, {view("4")}) outs(%start : {view("4")})
          %back = memref.subview %x[%k, 5] [1, 6] [1, -1] : {M} to {view("6")}
          memref.copy %row, %back : {view("6")} to {view("6")}
          %n = memref.dim %column, %c0 : {view("4")}
          return %column, %n : {view("4")}, index }}""",
        {"x": X, "k": 2},
        *(y[:, 5], 4),
        updated={"x": y},
    )


def test_other_views():
    y = X.copy()
    y.reshape(-1)[7] = X[1, 5]
    windows = np.lib.stride_tricks.sliding_window_view(y.reshape(-1)[2:], 3)[:8:2]
    check(
        f"""func.func @main(%x: {M}) -> ({view("6x4")}, {view("4x3")}, {view("4x2x2")}, index, index) {{
          %flat = memref.collapse_shape %x [[0, 1]] : {M} into memref<24xf32>
          %cube = memref.expand_shape %flat [[0, 1, 2]] output_shape [2, 3, 4] : memref<24xf32> into memref<2x3x4xf32>
          %v = memref.load %cube[%c0, %c2, %c3] : memref<2x3x4xf32>
          memref.store %v, %flat[%c7] : memref<24xf32>
          %t = memref.transpose %x (i, j) -> (j, i) : {M} to {view("6x4")}
          %w = memref.reinterpret_cast %x to offset: [%c2], sizes: [4, 3], strides: [%c2, %c1] : {M} to {view("4x3")}
          %part = memref.subview %x[0, 1] [4, 4] [1, 1] : {M} to {view("4x4")}
          %split = memref.expand_shape %part [[0], [1, 2]] output_shape [4, 2, 2] : {view("4x4")} into {view("4x2x2")}
          %base, %offset, %sizes:2, %strides:2 = memref.extract_strided_metadata %part : {view("4x4")} -> memref<f32>, index, index, index, index, index
          return %t, %w, %split, %offset, %strides#0 : {view("6x4")}, {view("4x3")}, {view("4x2x2")}, index, index }}""",
        {"x": X},
        *(y.T, windows, y[:, 1:5].reshape(4, 2, 2), 1, 6),
        updated={"x": y},
    )


def test_views_that_loops_and_branches_carry():
    y, row = X.copy(), view("6")
    for k in range(1, 4):
        y[k] += y[k - 1]
    check(
        f"""func.func @main(%x: {M}, %first: i1) -> f32 {{
          %top = memref.subview %x[0, 0] [1, 6] [1, 1] : {M} to {row}
          %last = scf.for %i = %c1 to %c4 step %c1 iter_args(%above = %top) -> {row} {{
            %row = memref.subview %x[%i, 0] [1, 6] [1, 1] : {M} to {row}
            linalg.add ins(%above, %row : {row}, {row}) outs(%row : {row})
            scf.yield %row : {row} }}
          %either = arith.select %first, %top, %last : {row}
          %v = memref.load %either[%c2] : {row}
          return %v : f32 }}""",
        {"x": X, "first": False},
        y[3, 2],
        updated={"x": y},
    )


def test_allocations():
    check(
        """func.func @main(%at: memref<5xindex>) -> (memref<4xi32>, f32) {
          %zero = arith.constant 0 : i32
          %one = arith.constant 1 : i32
          %few = memref.alloc() {alignment = 64} : memref<2xi32>
          linalg.fill ins(%one : i32) outs(%few : memref<2xi32>)
          %counts = memref.realloc %few : memref<2xi32> to memref<4xi32>
          memref.store %zero, %counts[%c2] : memref<4xi32>
          memref.store %zero, %counts[%c3] : memref<4xi32>
          scf.parallel (%i) = (%c0) to (%c5) step (%c1) {
            %own = memref.alloca() : memref<index>
            %k = memref.load %at[%i] : memref<5xindex>
            memref.store %k, %own[] : memref<index>
            %again = memref.load %own[] : memref<index>
            %old = memref.atomic_rmw addi %one, %counts[%again] : (i32, memref<4xi32>) -> i32
            scf.reduce }
          %bytes = memref.alloc() : memref<64xi8>
          %all = memref.view %bytes[%c0][] : memref<64xi8> to memref<4x4xf32>
          %tail = memref.view %bytes[%c16][%c3] : memref<64xi8> to memref<?xf32>
          %half = arith.constant 0.5 : f32
          linalg.fill ins(%half : f32) outs(%tail : memref<?xf32>)
          %v = memref.load %all[%c1, %c2] : memref<4x4xf32>
          memref.dealloc %bytes : memref<64xi8>
          return %counts, %v : memref<4xi32>, f32 }""",
        {"at": [3, 0, 3, 3, 1]},
        *([2, 2, 0, 3], 0.5),
    )


def test_globals(backend):
    module = module_of("""
        memref.global "private" constant @steps : memref<2xi32> = dense<[1, 10]>
        memref.global "private" @total : memref<2xi32> = dense<5>
        func.func @main() -> i32 {
          %steps = memref.get_global @steps : memref<2xi32>
          %total = memref.get_global @total : memref<2xi32>
          linalg.add ins(%total, %steps : memref<2xi32>, memref<2xi32>) outs(%total : memref<2xi32>)
          %again = memref.get_global @total : memref<2xi32>
          %v = memref.load %again[%c1] : memref<2xi32>
          return %v : i32 }""")
    for each in (module, lowerline.lower(module)):
        session = lowerline.InferenceSession(each, backend=backend)
        assert (session.get_inputs(), len(session.get_outputs())) == ([], 1)
        assert [session.run(None, {}) for _ in range(3)] == [[15], [25], [35]]


def test_tensors_beside_memrefs():
    tensor = "tensor<4x6xf32>"
    check(
        f"""func.func @main(%x: {tensor}, %out: {M}) -> {tensor} {{
          %old = bufferization.to_tensor %out restrict : {M} to {tensor}
          %sum = arith.addf %x, %old : {tensor}
          bufferization.materialize_in_destination %sum in writable %out : ({tensor}, {M}) -> ()
          %buffer = bufferization.to_buffer %old : {tensor} to {M}
          linalg.softmax dimension(0) ins(%out : {M}) outs(%buffer : {M})
          %y = bufferization.to_tensor %buffer restrict : {M} to {tensor}
          return %y : {tensor} }}""",
        {"x": X, "out": 2 * X},
        np.exp(3 * X) / np.exp(3 * X).sum(0),
        updated={"out": 3 * X},
    )
