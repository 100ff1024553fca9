"""Upstream programs as they are written, on a plain interpreter: what `normalize` must keep."""

import numpy as np
import pytest
from compiling import parsed, plain_interpreter
from xdsl.interpreter import InterpreterFunctions, OpCounter, impl_external, register_impls

import lowerline

X = np.arange(12, dtype=np.float32).reshape(3, 4)
T, M = "tensor<3x4xf32>", "memref<3x4xf32>"
WINDOW = "memref<2x2xf32, strided<[4, 2], offset: 5>>"
CONSTANTS = " ".join(f"%c{k} = arith.constant {k} : index" for k in range(5))
SOFTMAX = np.exp(X) / np.exp(X).sum(0)
PROGRAMS = {  # the type of %x, the type of %y, the body, and the result
    "named ops": (
        T,
        "tensor<3xf32>",
        f"""%e = tensor.empty() : tensor<4x3xf32>
        %t = linalg.transpose ins(%x : {T}) outs(%e : tensor<4x3xf32>) permutation = [1, 0]
        %i = arith.constant -1 : i8  %s = tensor.empty() : tensor<3x3xf32>
        %f = linalg.fill ins(%i : i8) outs(%s : tensor<3x3xf32>) -> tensor<3x3xf32>
        %m = linalg.matmul ins(%x, %t : {T}, tensor<4x3xf32>) outs(%f : tensor<3x3xf32>)
            -> tensor<3x3xf32>
        %z = arith.constant dense<0.0> : tensor<3xf32>
        %y = linalg.reduce {{ arith.addf }} ins(%m : tensor<3x3xf32>) outs(%z : tensor<3xf32>)
            dimensions = [1]""",
        (X @ X.T - 1).sum(1),
    ),
    "softmax": (
        T,
        T,
        f"%y = linalg.softmax dimension(0) ins(%x : {T}) outs(%x : {T}) -> {T}",
        SOFTMAX,
    ),
    "pack": (
        T,
        "tensor<4x2x2xf32>",
        f"""%e = tensor.empty() : tensor<4x2x2xf32>
        %p = linalg.pack %x padding_value(%one : f32) outer_dims_perm = [1, 0] inner_dims_pos = [0]
            inner_tiles = [2] into %e : {T} -> tensor<4x2x2xf32>
        %u = linalg.unpack %p outer_dims_perm = [1, 0] inner_dims_pos = [0] inner_tiles = [2]
            into %x : tensor<4x2x2xf32> -> {T}
        %y = linalg.pack %u padding_value(%one : f32) outer_dims_perm = [1, 0] inner_dims_pos = [0]
            inner_tiles = [2] into %e : {T} -> tensor<4x2x2xf32>""",
        np.vstack([X, [1] * 4]).T.reshape(4, 2, 2),
    ),
    "slices": (
        T,
        "tensor<2x6xf32>",
        f"""%s = tensor.extract_slice %x[%c1, 1] [1, 2] [1, 2] : {T} to tensor<2xf32>
        %i = tensor.insert_slice %s into %x[0, %c0] [2, 1] [2, 1] : tensor<2xf32> into {T}
        %n = tensor.insert %one into %i[%c2, %c3] : {T}
        %f = tensor.collapse_shape %n [[0, 1]] : {T} into tensor<12xf32>
        %y = tensor.expand_shape %f [[0, 1]] output_shape [2, 6]
            : tensor<12xf32> into tensor<2x6xf32>""",
        [[5, 1, 2, 3, 4, 5], [6, 7, 7, 9, 10, 1]],
    ),
    "pad, generate and concat": (
        T,
        "tensor<5x5xf32>",
        f"""%p = tensor.pad %x low[1, 0] high[0, 1] {{ ^b(%i: index, %j: index):
          tensor.yield %one : f32 }} : {T} to tensor<4x5xf32>
        %g = tensor.generate {{ ^b(%i: index, %j: index):
          %n = arith.index_cast %j : index to i32  %v = arith.sitofp %n : i32 to f32
          tensor.yield %v : f32 }} : tensor<1x5xf32>
        %y = tensor.concat dim(0) %p, %g : (tensor<4x5xf32>, tensor<1x5xf32>) -> tensor<5x5xf32>""",
        np.vstack([np.pad(X, [(1, 0), (0, 1)], constant_values=1), range(5)]),
    ),
    "gather and scatter": (
        T,
        T,
        f"""%from = arith.constant dense<[[3], [0]]> : tensor<2x1xindex>
        %to = arith.constant dense<[[1], [2]]> : tensor<2x1xindex>
        %g = tensor.gather %x[%from] gather_dims([1]) : ({T}, tensor<2x1xindex>) -> tensor<2x3xf32>
        %y = tensor.scatter %g into %x[%to] scatter_dims([1]) unique
            : (tensor<2x3xf32>, {T}, tensor<2x1xindex>) -> {T}""",
        X[:, [0, 3, 0, 3]],
    ),
    "forall": (
        T,
        T,
        f"""%y = scf.forall (%i) in (3) shared_outs(%o = %x) -> ({T}) {{
          %j = affine.apply affine_map<(i)[n] -> (n - i)>(%i)[%c2]
          %row = tensor.extract_slice %x[%j, 0] [1, 4] [1, 1] : {T} to tensor<4xf32>
          scf.forall.in_parallel {{
            tensor.parallel_insert_slice %row into %o[%i, 0] [1, 4] [1, 1] : tensor<4xf32> into {T}
          }} }}""",
        X[::-1],
    ),
    "a discarded load out of range": (
        T,
        "f32",
        f"""%no = arith.constant false  %v = tensor.extract %x[%c4, %c0] : {T}
        %y = arith.select %no, %v, %one : f32""",
        1,
    ),
    "complex": (
        T,
        "complex<f32>",
        f"""%v = tensor.extract %x[%c0, %c3] : {T}
        %z = complex.create %v, %one : complex<f32>  %y = complex.mul %z, %z : complex<f32>""",
        (3 + 1j) ** 2,
    ),
    "branches": (
        M,
        "f32",
        f"""cf.br ^test(%c0, %one : index, f32)
        ^test(%i: index, %y: f32):
          %k = arith.index_cast %i : index to i32
          cf.switch %k : i32, [default: ^step, 4: ^end]
        ^step:
          %v = memref.load %x[%c1, %i] : {M}  %t = arith.addf %y, %v : f32
          %j = arith.addi %i, %c1 : index
          cf.br ^test(%j, %t : index, f32)
        ^end:""",
        23,
    ),
    "affine": (
        M,
        "f32",
        f"""%y = affine.for %i = 0 to min affine_map<()[n] -> (n, 3)>()[%c4] iter_args(%t = %one)
            -> f32 {{
          %top = affine.parallel (%j) = (0) to (%i + 1) reduce ("maximumf") -> f32 {{
            %v = affine.load %x[%i, 3 - %j] : {M}
            affine.yield %v : f32 }}
          %n = affine.if affine_set<(i) : (i mod 2 == 0)>(%i) -> f32 {{
            %s = arith.addf %t, %top : f32
            affine.yield %s : f32 }} else {{ affine.yield %t : f32 }}
          affine.yield %n : f32 }}""",
        1 + 3 + 11,
    ),
    "linearized indices": (
        M,
        "f32",
        f"""%k = affine.linearize_index [%c2, %c1] by (3, 3) : index
        %i, %j = affine.delinearize_index %k into (3, %c4) : index, index
        %y = memref.load %x[%i, %j] : {M}""",
        7,
    ),
    "views": (
        M,
        "memref<2x2xf32>",
        f"""%s = memref.subview %x[1, 1] [2, 2] [1, 2] : {M} to {WINDOW}
        %base, %at, %m, %n, %down, %across = memref.extract_strided_metadata %s
            : {WINDOW} -> memref<f32>, index, index, index, index, index
        %r = memref.reinterpret_cast %base to offset: [%at], sizes: [2, 2],
            strides: [%across, %down] : memref<f32> to memref<2x2xf32, strided<[?, ?], offset: ?>>
        %y = memref.alloc() : memref<2x2xf32>
        memref.copy %r, %y : memref<2x2xf32, strided<[?, ?], offset: ?>> to memref<2x2xf32>
        %old = memref.atomic_rmw addf %one, %y[%c0, %c0] : (f32, memref<2x2xf32>) -> f32""",
        [[6, 9], [7, 11]],
    ),
}


def program(given, result, body, *others):
    return parsed(f"""func.func @main(%x: {given}) -> {result} {{
        {CONSTANTS}  %one = arith.constant 1.0 : f32
        {body}
        func.return %y : {result} }}
        {" ".join(others)}""")


@pytest.mark.parametrize("name", PROGRAMS)
def test_programs(name):
    *parts, expected = PROGRAMS[name]
    (result,) = plain_interpreter(module := program(*parts)).call_op("main", (X.copy(),))
    np.testing.assert_allclose(result, expected, 1e-6)
    (normalized,) = lowerline.InferenceSession(module, backend="interp").run(None, {"x": X})
    np.testing.assert_allclose(normalized, result, 1e-6, strict=True)


def test_listeners_see_the_bodies_of_named_ops():
    module = program(*PROGRAMS["named ops"][:3])
    plain_interpreter(module, counter := OpCounter()).call_op("main", (X,))
    assert (counter.ops["linalg.matmul"], counter.ops["arith.mulf"]) == (1, 3 * 3 * 4)


@pytest.mark.parametrize("order", "CF")
def test_arguments_and_globals_are_written_in_place(order):
    body = f"""%g = memref.get_global @count : memref<f32>  %old = memref.load %g[] : memref<f32>
        %y = arith.addf %old, %one : f32  memref.store %y, %g[] : memref<f32>
        %flat = memref.collapse_shape %x [[0, 1]] : {M} into memref<12xf32>
        memref.store %y, %flat[%c4] : memref<12xf32>"""
    declared = 'memref.global "private" @count : memref<f32> = dense<40.0>'
    interpreter, x = plain_interpreter(program(M, "f32", body, declared)), X.copy(order)
    assert [interpreter.call_op("main", (x,)) for _ in range(2)] == [(41,), (42,)]
    assert x[1].tolist() == [42, 5, 6, 7]


def test_deep_recursion_and_external_functions():
    @register_impls
    class Outside(InterpreterFunctions):
        @impl_external("twice")
        def twice(self, interpreter, op, args):
            return (2 * args[0],)

    body = """%more = arith.cmpi sgt, %x, %c0 : index
        %y = scf.if %more -> index {
          %n = arith.subi %x, %c1 : index  %r = func.call @main(%n) : (index) -> index
          %d = func.call @twice(%x) : (index) -> index  %s = arith.addi %r, %d : index
          scf.yield %s : index } else { scf.yield %c0 : index }"""
    module = program("index", "index", body, "func.func private @twice(index) -> index")
    (interpreter := plain_interpreter(module)).register_implementations(Outside())
    assert interpreter.call_op("main", (500,)) == (500 * 501,)


def test_a_loop_of_branches_keeps_few_scopes():
    class Depths(OpCounter):
        def will_interpret_op(self, op, args):
            self.ops[len([*interpreter.scope_names()])] += 1

    interpreter = plain_interpreter(program(*PROGRAMS["branches"][:3]), depths := Depths())
    interpreter.call_op("main", (X,))
    assert max(depths.ops) == 3


@pytest.mark.parametrize(
    "body, message",
    [
        (f"%y = memref.load %x[%c3, %c0] : {M}", r"3:\d+: .*memref.load.*reads at 3"),
        (
            f"""%r = memref.reinterpret_cast %x to offset: [1], sizes: [12], strides: [1]
                : {M} to memref<12xf32, strided<[1], offset: 1>>
            %y = arith.negf %one : f32""",
            "takes a view at 12",
        ),
        (
            '%no = arith.constant false  cf.assert %no, "too late"  %y = arith.negf %one : f32',
            r"cf.assert.*: too late",
        ),
    ],
)
def test_errors_name_the_op(body, message):
    with pytest.raises(lowerline.RunError, match=message):
        plain_interpreter(program(M, "f32", body)).call_op("main", (np.vstack([X, X])[:3],))
