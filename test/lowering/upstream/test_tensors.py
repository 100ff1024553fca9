"""The `tensor` and `linalg` dialects."""

# ruff: noqa: E501  (MLIR has an op on each line)

import numpy as np
import pytest
from models import normal
from programs import check, module_of

import lowerline

X, Y = normal(4, 6), normal(6, 3)
T, ANY = "tensor<4x6xf32>", "tensor<?x?xf32>"


def test_slices():
    strided, row, one = X.copy(), X.copy(), X.copy()
    strided[1::2, 1::2], row[:, 2], one[2, 1] = X[:2, :3], X[2, :4], 7
    check(
        f"""func.func @main(%x: {ANY}, %k: index, %v: f32) -> (tensor<2x?xf32>, tensor<4xf32>, {ANY}, {ANY}, {ANY}, tensor<3xf32>) {{
          %a = tensor.extract_slice %x[1, 0] [2, %k] [2, %k] : {ANY} to tensor<2x?xf32>
          %b = tensor.extract_slice %x[%k, 0] [1, 4] [1, 1] : {ANY} to tensor<4xf32>
          %p = tensor.extract_slice %x[0, 0] [2, 3] [1, 1] : {ANY} to tensor<2x3xf32>
          %s = tensor.insert_slice %p into %x[1, 1] [2, 3] [%k, 2] : tensor<2x3xf32> into {ANY}
          %r = tensor.insert_slice %b into %x[0, %k] [4, 1] [1, 1] : tensor<4xf32> into {ANY}
          %o = tensor.insert %v into %x[%k, %c1] : {ANY}
          %n = tensor.extract_slice %x[0, 5] [1, 3] [1, -2] : {ANY} to tensor<3xf32>
          return %a, %b, %s, %r, %o, %n : tensor<2x?xf32>, tensor<4xf32>, {ANY}, {ANY}, {ANY}, tensor<3xf32> }}""",
        {"x": X, "k": 2, "v": np.float32(7)},
        *(X[1::2, :4:2], X[2, :4], strided, row, one, X[0, ::-2]),
    )


def test_shapes():
    check(
        f"""func.func @main(%x: {ANY}, %s: tensor<2xi32>, %k: index) -> (tensor<?x2x?xf32>, {ANY}, {ANY}, index, tensor<?xindex>) {{
          %flat = tensor.collapse_shape %x [[0, 1]] : {ANY} into tensor<?xf32>
          %a = tensor.expand_shape %flat [[0, 1, 2]] output_shape [%c3, 2, %c4] : tensor<?xf32> into tensor<?x2x?xf32>
          %b = tensor.reshape %x(%s) : ({ANY}, tensor<2xi32>) -> {ANY}
          %c = tensor.concat dim(1) %x, %x : ({ANY}, {ANY}) -> {ANY}
          %d = tensor.dim %x, %k : {ANY}
          %rank = tensor.rank %x : {ANY}
          %e = tensor.splat %rank[%d] : tensor<?xindex>
          return %a, %b, %c, %d, %e : tensor<?x2x?xf32>, {ANY}, {ANY}, index, tensor<?xindex> }}""",
        {"x": X, "s": np.int32([8, 3]), "k": 1},
        *(X.reshape(3, 2, 4), X.reshape(8, 3), np.hstack([X, X]), 6, [2] * 6),
    )


def test_pad_and_generate():
    ramp = np.broadcast_to(np.arange(9, dtype=np.float32), (6, 9)).copy()
    ramp[2:, 1:7] = X
    check(
        f"""func.func @main(%x: {T}, %k: index) -> ({ANY}, {ANY}, tensor<?x3xindex>) {{
          %a = tensor.pad %x low[%k, 1] high[0, %k] {{ ^bb0(%i: index, %j: index):
            %v = arith.constant 1.5 : f32
            tensor.yield %v : f32 }} : {T} to {ANY}
          %b = tensor.pad %x low[%k, 1] high[0, %k] {{ ^bb0(%i: index, %j: index):
            %n = arith.index_cast %j : index to i32
            %v = arith.sitofp %n : i32 to f32
            tensor.yield %v : f32 }} : {T} to {ANY}
          %c = tensor.generate %k {{ ^bb0(%i: index, %j: index):
            %v = affine.apply affine_map<(i, j)[k] -> ((i - j * 2) mod 5 + k ceildiv 4)>(%i, %j)[%k]
            tensor.yield %v : index }} : tensor<?x3xindex>
          return %a, %b, %c : {ANY}, {ANY}, tensor<?x3xindex> }}""",
        {"x": X, "k": 2},
        *(np.pad(X, [(2, 0), (1, 2)], constant_values=1.5), ramp, [[1, 4, 2], [2, 5, 3]]),
    )


def test_gather_and_scatter():
    scattered = X.copy()
    scattered[:, [5, 0]] = -X[:, [5, 0]]
    check(
        f"""func.func @main(%x: {T}, %at: tensor<2x1xindex>) -> (tensor<2x4xf32>, {T}) {{
          %a = tensor.gather %x[%at] gather_dims([1]) : ({T}, tensor<2x1xindex>) -> tensor<2x4xf32>
          %n = arith.negf %a : tensor<2x4xf32>
          %b = tensor.scatter %n into %x[%at] scatter_dims([1]) unique : (tensor<2x4xf32>, {T}, tensor<2x1xindex>) -> {T}
          return %a, %b : tensor<2x4xf32>, {T} }}""",
        {"x": X, "at": [[5], [0]]},
        *(X[:, [5, 0]].T, scattered),
    )


def test_linalg():
    padded, e = np.pad(X, [(0, 0), (0, 2)], constant_values=2), np.exp(X)
    check(
        f"""func.func @main(%x: {T}, %y: tensor<6x3xf32>) -> (tensor<4x3xf32>, tensor<6xf32>, {T}, tensor<2x2x4x2xf32>, {T}) {{
          %two = arith.constant 2.0 : f32
          %twos = arith.constant dense<2.0> : tensor<4x3xf32>
          %a = linalg.matmul ins(%x, %y : {T}, tensor<6x3xf32>) outs(%twos : tensor<4x3xf32>) -> tensor<4x3xf32>
          %row = tensor.splat %two : tensor<6xf32>
          %b = linalg.reduce {{ arith.mulf }} ins(%x : {T}) outs(%row : tensor<6xf32>) dimensions = [0]
          %c = linalg.softmax dimension(1) ins(%x : {T}) outs(%x : {T}) -> {T}
          %e = tensor.empty() : tensor<2x2x4x2xf32>
          %d = linalg.pack %x padding_value(%two : f32) outer_dims_perm = [1, 0] inner_dims_pos = [1, 0] inner_tiles = [4, 2] into %e : {T} -> tensor<2x2x4x2xf32>
          %f = linalg.unpack %d outer_dims_perm = [1, 0] inner_dims_pos = [1, 0] inner_tiles = [4, 2] into %c : tensor<2x2x4x2xf32> -> {T}
          return %a, %b, %c, %d, %f : tensor<4x3xf32>, tensor<6xf32>, {T}, tensor<2x2x4x2xf32>, {T} }}""",
        {"x": X, "y": Y},
        *(X @ Y + 2, 2 * X.prod(0), e / e.sum(1, keepdims=True)),
        *(padded.reshape(2, 2, 2, 4).transpose(2, 0, 3, 1), X),
    )


def test_a_maximum_that_ignores_nan():
    x, start = X.copy(), np.float32([np.nan, 9, np.nan, np.nan])
    x[:3, ::2], x[2] = np.nan, np.nan
    check(
        f"""func.func @main(%x: {T}, %start: tensor<4xf32>) -> tensor<4xf32> {{
          %y = linalg.reduce {{ arith.maxnumf }} ins(%x : {T}) outs(%start : tensor<4xf32>) dimensions = [1]
          return %y : tensor<4xf32> }}""",
        {"x": x, "start": start},
        np.fmax(start, np.fmax.reduce(x, 1)),
    )


GATHER = f"""func.func @main(%x: {T}, %at: tensor<?xi64>) -> tensor<?x6xf32> {{
  %n = tensor.dim %at, %c0 : tensor<?xi64>
  %e = tensor.empty(%n) : tensor<?x6xf32>
  %y = linalg.generic {{indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>],
      iterator_types = ["parallel", "parallel"]}} ins(%at : tensor<?xi64>) outs(%e : tensor<?x6xf32>) {{
  ^bb0(%k: i64, %out: f32):
    %i = arith.index_cast %k : i64 to index
    %j = linalg.index 1 : index
    %fits = arith.cmpi ult, %i, %c4 : index
    %zero = arith.constant 0.0 : f32
    %v = tensor.extract %x[%i, %j] : {T}
    USE
  }} -> tensor<?x6xf32>
  return %y : tensor<?x6xf32> }}"""


def test_an_assertion_in_a_generic(backend):
    text = GATHER.replace("USE", 'cf.assert %fits, "no {} row" linalg.yield %v : f32')
    session = lowerline.InferenceSession(module_of(text), backend=backend)
    np.testing.assert_array_equal(session.run(None, {"x": X, "at": [3, 0]})[0], X[[3, 0]])
    assert session.run(None, {"x": X, "at": np.int64([])})[0].shape == (0, 6)
    with pytest.raises(lowerline.RunError, match=r"cf.assert.*no \{ \} row"):
        session.run(None, {"x": X, "at": [3, 4]})


def test_a_speculative_read():
    use = "%s = arith.select %fits, %v, %zero : f32 linalg.yield %s : f32"
    check(GATHER.replace("USE", use), {"x": X, "at": [1, 1 << 40, -1]}, X[1] * [[1], [0], [0]])


@pytest.mark.parametrize(
    "code, message",
    [
        (f"%r = arith.addf %x, %y : {ANY}", "give the loop d0 the sizes"),
        (f"%r = tensor.extract_slice %x[2, 0] [%c3, %c1] [1, 1] : {ANY} to {ANY}", "do not fit"),
        (
            f"%r = tensor.insert_slice %y into %x[0, 0] [%c6, %c3] [1, 1] : {ANY} into {ANY}",
            "not fit",
        ),
        (f"%r = tensor.concat dim(0) %x, %y : ({ANY}, {ANY}) -> {ANY}", "cannot concatenate"),
        (f"%t = tensor.cast %y : {ANY} to {T} %r = tensor.cast %t : {T} to {ANY}", "6x3 is no"),
    ],
)
def test_sizes_that_do_not_fit(backend, code, message):
    text = f"func.func @main(%x: {ANY}, %y: {ANY}) -> {ANY} {{\n{code} return %r : {ANY} }}"
    with pytest.raises(lowerline.RunError, match=message):
        lowerline.InferenceSession(module_of(text), backend=backend).run(None, {"x": X, "y": Y})


def test_only_dynamic_sizes_can_be_set():
    type = "tensor<?x6xf32>"
    text = (
        f"func.func @main(%x: {type}) -> {type} {{ %y = math.exp %x : {type} return %y : {type} }}"
    )
    session = lowerline.InferenceSession(module_of(text), backend="interp")
    session.set_input_shape("x", [4, 6])
    session.prepare()
    assert session.get_outputs()[0].shape == [4, 6]
    session.set_input_shape("x", [4, 7])
    with pytest.raises(lowerline.InputError, match=r"fixes the shape .* \?x6"):
        session.prepare()
