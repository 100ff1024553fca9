"""The `arith`, `math` and `complex` dialects, against Python and numpy."""

# ruff: noqa: E501  (MLIR has an op on each line)

import math
import operator
from itertools import product

import ml_dtypes
import numpy as np
import pytest
from programs import check


def elementwise(types, lines, feeds, expected, **options):
    """Each line is the results' elements and an op on %a and %b, with `<T>` for a tensor of T."""
    count, names, results, body = len(feeds[0]), [], [], []
    for elements, op in lines:
        own = [f"%r{len(names) + k}" for k in range(len(elements.split()))]
        body.append(f"{', '.join(own)} = {op}")
        names, results = names + own, results + [f"<{x}>" for x in elements.split()]
    arguments = ", ".join(f"%{name}: <{type}>" for name, type in zip("ab", types))
    text = f"""func.func @main({arguments}) -> ({", ".join(results)}) {{
        {" ".join(body)} return {", ".join(names)} : {", ".join(results)} }}"""
    text = text.replace(" <", f" tensor<{count}x").replace("(<", f"(tensor<{count}x")
    check(text, dict(zip("ab", feeds)), *expected, **options)


@pytest.mark.parametrize("bits", [1, 4, 8, 64])
def test_integers(bits):
    half, type = 1 << bits - 1, f"i{bits}"

    def signed(x):
        return (x + half) % (2 * half) - half

    def unsigned(x):
        return x % (2 * half)

    def array(numbers):
        dtype = {1: bool, 4: ml_dtypes.int4}.get(bits) or f"i{bits // 8}"
        return np.array([signed(int(x)) for x in numbers]).astype(dtype)

    numbers = sorted({*map(signed, (0, 1, -1, 3, -6, half - 1, -half, half // 3))})
    pairs = [
        (a, b) for a, b in product(numbers, numbers) if b and (bits == 1 or (a, b) != (-half, -1))
    ]
    binary = {
        "arith.addi": operator.add,
        "arith.subi": operator.sub,
        "arith.maxsi": max,
        "arith.ceildivsi": lambda a, b: -(-a // b),
        "arith.ceildivui": lambda a, b: -(-unsigned(a) // unsigned(b)),
        "arith.remui": lambda a, b: unsigned(a) % unsigned(b),
    }
    unary = {
        "math.ctpop": lambda a: unsigned(a).bit_count(),
        "math.ctlz": lambda a: bits - unsigned(a).bit_length(),
        "math.cttz": lambda a: (a & -a).bit_length() - 1 if a else bits,
    }
    lines = [(type, f"{name} %a, %b : <{type}>") for name in binary]
    lines += [(type, f"{name} %a : <{type}>") for name in unary]
    expected = [array(f(*x) for x in pairs) for f in binary.values()]
    expected += [array(f(a) for a, _ in pairs) for f in unary.values()]
    for name, read in (("mulsi", signed), ("mului", unsigned)):
        lines.append((f"{type} {type}", f"arith.{name}_extended %a, %b : <{type}>"))
        expected += [array(read(a) * read(b) >> k for a, b in pairs) for k in (0, bits)]
    lines += [
        (f"{type} i1", f"arith.addui_extended %a, %b : <{type}>, <i1>"),
        ("i1", f"arith.cmpi slt, %a, %b : <{type}>"),
        ("f64", f"arith.sitofp %a : <{type}> to <f64>"),
        ("index", f"arith.index_cast %a : <{type}> to <index>"),
        ("index", f"arith.index_castui %a : <{type}> to <index>"),
    ]
    expected += [
        array(a + b for a, b in pairs),
        [unsigned(a) + unsigned(b) >= 2 * half for a, b in pairs],
        [a < b for a, b in pairs],
        *[[a for a, _ in pairs]] * 2,
        [a if bits == 64 else unsigned(a) for a, _ in pairs],
    ]
    elementwise([type] * 2, lines, [*map(array, zip(*pairs))], expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats(dtype):
    numbers = [0, -0.5, 0.49999997, 2.5, -27, 4.25, 1e-40, np.inf, np.nan]
    (a, b), type = np.array([*product(numbers, numbers)], dtype).T, f"f{np.finfo(dtype).bits}"
    unordered = np.isnan(a) | np.isnan(b)
    with np.errstate(all="ignore"):
        cases = {
            "arith.remf %a, %b": np.fmod(a, b),
            "math.rsqrt %a": 1 / np.sqrt(a),
            "math.cbrt %a": np.cbrt(a),
            "math.round %a": np.copysign(np.floor(np.float64(abs(a)) + 0.5), a),
            "math.isnan %a": np.isnan(a),
            "math.isinf %a": np.isinf(a),
            "math.isfinite %a": np.isfinite(a),
            "math.isnormal %a": np.isfinite(a) & (abs(a) >= np.finfo(dtype).tiny),
            "arith.cmpf one, %a, %b": (a != b) & ~unordered,
            "arith.cmpf ord, %a, %b": ~unordered,
            "arith.cmpf uno, %a, %b": unordered,
            **{
                f"arith.cmpf u{x}, %a, %b": getattr(operator, x)(a, b) | unordered
                for x in ("eq", "lt", "le", "gt", "ge")
            },
        }
    lines = [("i1" if x.dtype == bool else type, f"{op} : <{type}>") for op, x in cases.items()]
    elementwise([type] * 2, lines, [a, b], cases.values(), tolerance=8 * np.finfo(dtype).eps)


def test_the_tail_of_erfc():
    x = np.linspace(-3, 12, 31)
    lines = [("f64", "math.erfc %a : <f64>"), ("f64", "math.log %r0 : <f64>")]
    expected = np.array([*map(math.erfc, x)])
    elementwise(["f64"], lines, [x], [expected, np.log(expected)], tolerance=1e-12)


def test_a_negative_index_as_an_unsigned_one():
    lines = [("index", f"arith.{name} %a, %b : <index>") for name in ("divui", "remui")]
    elementwise(["index"] * 2, lines, [[-4], [3]], [[x] for x in divmod(2**64 - 4, 3)])


def test_powers():
    a, b = np.int32([2, -1, -3, 0, 5, -1]), np.int32([10, -3, 3, 0, -1, (1 << 30) + 1])
    lines = [
        ("i32", "math.ipowi %a, %b : <i32>"),
        ("f32", "arith.sitofp %a : <i32> to <f32>"),
        ("f32", "math.fpowi %r1, %b : <f32>, <i32>"),
    ]
    expected = [[1024, -1, -27, 1, 0, -1], a, [1024, -1, -27, 1, 0.2, -1]]
    elementwise(["i32"] * 2, lines, [a, b], expected)


def test_bfloat16_rounds_each_result():
    a, b = np.random.default_rng(0).normal(size=(2, 50)).astype(ml_dtypes.bfloat16)
    lines = [
        ("bf16", "arith.mulf %a, %b : <bf16>"),
        ("bf16", "arith.addf %r0, %a : <bf16>"),
        ("i1", "arith.cmpf olt, %a, %b : <bf16>"),
        ("i32", "arith.fptosi %a : <bf16> to <i32>"),
        ("f64", "arith.extf %a : <bf16> to <f64>"),
    ]
    expected = [a * b, a * b + a, a < b, a.astype(int), a.astype(float)]
    elementwise(["bf16"] * 2, lines, [a, b], expected)


def test_unsigned_types():
    a = np.uint8([200, 3])
    lines = [
        ("i8", "builtin.unrealized_conversion_cast %a : <ui8> to <i8>"),
        ("i8", "arith.addi %r0, %r0 : <i8>"),
        ("ui8", "builtin.unrealized_conversion_cast %r1 : <i8> to <ui8>"),
    ]
    elementwise(["ui8"], lines, [a], [[-56, 3], [-112, 6], [144, 6]])


def test_complex_functions():
    z, w = np.random.default_rng(0).normal(size=(2, 12, 2)).view(complex)[..., 0]
    z[:2] = 0.001 - 0.002j, -4
    unary = "conj cos exp expm1 log log1p sign sin sqrt tan tanh abs angle".split()
    cases = {f"{name} %z": getattr(np, name)(z) for name in unary}
    cases |= {"neg %z": -z, "rsqrt %z": 1 / np.sqrt(z), "re %z": z.real, "im %z": z.imag}
    cases |= {"add %z, %w": z + w, "sub %z, %w": z - w, "mul %z, %w": z * w, "div %z, %w": z / w}
    cases |= {"pow %z, %w": z**w}
    given, body, types = "tensor<12xcomplex<f64>>", [], []
    for k, (op, y) in enumerate(cases.items()):
        types.append(
            type := f"tensor<12x{(element := 'f64' if y.dtype == float else 'complex<f64>')}>"
        )
        body.append(f"""%e{k} = tensor.empty() : {type}
            %r{k} = linalg.map ins(%a, %b : {given}, {given}) outs(%e{k} : {type})
            (%z: complex<f64>, %w: complex<f64>) {{
              %y = complex.{op} : complex<f64> linalg.yield %y : {element} }}""")
    names, listed = ", ".join(f"%r{k}" for k in range(len(types))), ", ".join(types)
    text = f"""func.func @main(%a: {given}, %b: {given}) -> ({listed}) {{
        {" ".join(body)} return {names} : {listed} }}"""
    check(text, {"a": z, "b": w}, *cases.values(), tolerance=1e-12)


def test_complex_tensors_and_memrefs():
    z, type = np.complex64([[1 + 2j, 3], [-1j, 2 - 1j]]), "2x2xcomplex<f32>"
    check(
        f"""func.func @main(%z: tensor<{type}>, %s: complex<f32>) -> tensor<3x2xcomplex<f32>> {{
          %w = arith.constant dense<[[(1.0, 1.0), (0.0, 2.0)], [(3.0, 0.0), (1.0, 0.0)]]> : tensor<{type}>
          %f = linalg.fill ins(%s : complex<f32>) outs(%z : tensor<{type}>) -> tensor<{type}>
          %p = linalg.matmul ins(%z, %w : tensor<{type}>, tensor<{type}>) outs(%f : tensor<{type}>) -> tensor<{type}>
          %y = tensor.pad %p low[1, 0] high[0, 0] {{ ^bb0(%i: index, %j: index):
            tensor.yield %s : complex<f32> }} : tensor<{type}> to tensor<3x2xcomplex<f32>>
          return %y : tensor<3x2xcomplex<f32>> }}""",
        {"z": z, "s": np.complex64(1j)},
        np.vstack([[0, 0], z @ [[1 + 1j, 2j], [3, 1]]]) + 1j,
    )
    check(
        f"""func.func @main(%z: memref<{type}>) -> complex<f32> {{
          %start = complex.constant [0.0 : f32, 1.0 : f32] : complex<f32>
          %y = scf.for %i = %c0 to %c2 step %c1 iter_args(%t = %start) -> complex<f32> {{
            %x = memref.load %z[%i, %i] : memref<{type}>
            %n = complex.mul %t, %x : complex<f32>
            memref.store %n, %z[%i, %i] : memref<{type}>
            scf.yield %n : complex<f32> }}
          return %y : complex<f32> }}""",
        {"z": z},
        -3 + 4j,
        updated={"z": [[-2 + 1j, 3], [-1j, -3 + 4j]]},
    )
