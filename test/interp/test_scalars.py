"""The definitions of arith and math: known values, and agreement with what `normalize` writes."""

import numpy as np
import pytest
from compiling import parsed, plain_interpreter

import lowerline
from lowerline.support import dtypes

TYPES = {"i1": "bool", "i8": "int8", "i32": "int32", "i64": "int64"}
TYPES |= {"bf16": "bfloat16", "f16": "float16", "f32": "float", "f64": "double"}


@pytest.mark.parametrize(
    "text, types, operands, expected",
    [
        ("arith.addi %a, %b : i1", "i1 i1 -> i1", [True, True], [False]),
        ("arith.cmpi slt, %a, %b : i1", "i1 i1 -> i1", [True, False], [True]),
        ("arith.extsi %a : i1 to i8", "i1 -> i8", [True], [-1]),
        ("arith.sitofp %a : i1 to f32", "i1 -> f32", [True], [-1]),
        ("arith.uitofp %a : i8 to f32", "i8 -> f32", [-1], [255]),
        ("arith.index_castui %a : i8 to index", "i8 -> index", [-1], [255]),
        ("arith.addi %a, %b : i4", "i4 i4 -> i4", [7, 2], [-7]),
        ("arith.divui %a, %b : i4", "i4 i4 -> i4", [-1, 2], [7]),
        ("arith.ceildivsi %a, %b : i8", "i8 i8 -> i8", [-7, 2], [-3]),
        ("arith.ceildivui %a, %b : i8", "i8 i8 -> i8", [-1, 2], [-128]),
        ("arith.addui_extended %a, %b : i8, i1", "i8 i8 -> i8 i1", [-1, 2], [1, True]),
        ("arith.mulsi_extended %a, %b : i64", "i64 i64 -> i64 i64", [-(2**62), 8], [0, -2]),
        ("arith.mului_extended %a, %b : i8", "i8 i8 -> i8 i8", [-1, -1], [1, -2]),
        ("arith.addf %a, %b : bf16", "bf16 bf16 -> bf16", [256, 1], [256]),
        ("arith.remf %a, %b : f32", "f32 f32 -> f32", [-7, 2], [-1]),
        ("arith.cmpf one, %a, %b : f32", "f32 f32 -> i1", [np.nan, 1], [False]),
        ("arith.cmpf ult, %a, %b : f32", "f32 f32 -> i1", [np.nan, 1], [True]),
        ("math.ctlz %a : i8", "i8 -> i8", [5], [5]),
        ("math.cttz %a : i32", "i32 -> i32", [0], [32]),
        ("math.ctpop %a : i64", "i64 -> i64", [-2], [63]),
        ("math.ipowi %a, %b : i32", "i32 i32 -> i32", [-1, -3], [-1]),
        ("math.ipowi %a, %b : i32", "i32 i32 -> i32", [2, -1], [0]),
        ("math.round %a : f32", "f32 -> f32", [-2.5], [-3]),
        ("math.round %a : f32", "f32 -> f32", [0.49999997], [0]),
        ("index.ceildivs %a, %b", "index index -> index", [7, 2], [4]),
        ("index.cmp ult(%a, %b)", "index index -> i1", [-1, 2], [False]),
    ],
)
def test_known_values(text, types, operands, expected):
    takes, gives = (side.split() for side in types.split("->"))
    names = ", ".join(f"%r{k}" for k in range(len(gives)))
    module = parsed(f"""
        func.func @main({", ".join(f"%{x}: {type}" for x, type in zip("ab", takes))})
            -> ({", ".join(gives)}) {{
          {names} = {text}
          return {names} : {", ".join(gives)} }}""")
    assert [*plain_interpreter(module).call_op("main", tuple(operands))] == expected


def integer_ops(T, bits):
    """Each with the types of its results. `%s` is a valid shift, and `%d` a valid divisor."""
    plain = "addi subi muli andi ori xori maxsi minsi maxui minui".split()
    yield from ((f"arith.{x} %a, %b : {T()}", [T()]) for x in plain)
    yield from ((f"arith.{x} %a, %s : {T()}", [T()]) for x in ("shli", "shrsi", "shrui"))
    signed = "divsi remsi floordivsi ceildivsi".split() * (bits > 1)
    yield from (
        (f"arith.{x} %a, %d : {T()}", [T()]) for x in (*signed, "divui", "remui", "ceildivui")
    )
    for x in "eq ne slt sle sgt sge ult ule ugt uge".split():
        yield f"arith.cmpi {x}, %a, %b : {T()}", [T("i1")]
    yield from ((f"math.{x} %a : {T()}", [T()]) for x in ("absi", "ctlz", "cttz", "ctpop"))
    yield from [(f"math.ipowi %d, %b : {T()}", [T()])] * (bits > 1)
    yield from ((f"arith.mul{x}i_extended %a, %b : {T()}", [T(), T()]) for x in "su")
    yield f"arith.addui_extended %a, %b : {T()}, {T('i1')}", [T(), T("i1")]
    casts = [
        ("sitofp", "f32"),
        ("uitofp", "f64"),
        ("index_cast", "index"),
        ("index_castui", "index"),
    ]
    casts += [("extsi", "i64"), ("extui", "i64")] * (bits < 64) + [("trunci", "i1")] * (bits > 1)
    yield from ((f"arith.{x} %a : {T()} to {T(to)}", [T(to)]) for x, to in casts)


def float_ops(T, bits):
    plain = "addf subf mulf divf remf maximumf minimumf maxnumf minnumf".split()
    yield from ((f"arith.{x} %a, %b : {T()}", [T()]) for x in plain)
    for x in "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true".split():
        yield f"arith.cmpf {x}, %a, %b : {T()}", [T("i1")]
    unary = """absf acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1
        floor log log10 log1p log2 round roundeven rsqrt sin sinh sqrt tan tanh trunc"""
    yield from ((f"math.{x} %a : {T()}", [T()]) for x in unary.split())
    yield from ((f"math.{x} %a, %b : {T()}", [T()]) for x in ("atan2", "copysign", "powf"))
    for x in ("isfinite", "isinf", "isnan", "isnormal"):
        yield f"math.{x} %a : {T()}", [T("i1")]
    yield f"math.sincos %a : {T()}", [T(), T()]
    yield f"arith.flush_denormals %a : {T()}", [T()]
    yield f"math.fpowi %a, %s : {T()}, {T('i32')}", [T()]


def operands_of(dtype):
    """All pairs of some values at the edges."""
    if dtypes.is_float(dtype):
        small = float(dtypes.info(dtype).tiny) / 2
        edges = [0, 1, -1, 0.5, -2.5, 0.3, 7, -100, small, np.inf, -np.inf, np.nan]
    else:
        low, high = dtypes.integer_range(dtype)
        edges = [x for x in (0, 1, -1, 2, -3, 7, 100) if low <= x <= high] + [low, high]
    a, b = (x.ravel() for x in np.meshgrid(*[np.array(edges).astype(dtype)] * 2))
    if dtypes.is_float(dtype):
        return a, b, np.arange(a.size, dtype=np.int32) % 7 - 3, b
    shifts = np.arange(a.size) % (1 if dtype.kind == "b" else dtypes.bits(dtype))
    return a, b, shifts.astype(dtype), np.where((b == 0) | (b == -1), 3, b).astype(dtype)


@pytest.mark.parametrize("type", TYPES)
def test_normalized_ops_agree_with_their_definitions(type):
    inputs = operands_of(dtype := dtypes.named(TYPES[type]))

    def T(element=type):
        return f"tensor<{inputs[0].size}x{element}>"

    is_float, lines, results = dtypes.is_float(dtype), [], []
    for k, (text, types) in enumerate(
        (float_ops if is_float else integer_ops)(T, int(type.lstrip("bfi")))
    ):
        results += [(f"%r{k}_{n}x", each, text) for n, each in enumerate(types)]
        lines.append(f"{', '.join(name for name, *_ in results[-len(types) :])} = {text}")
    names, types, texts = zip(*results)
    module = parsed(f"""
        func.func @main(%a: {T()}, %b: {T()}, %s: {T("i32" if is_float else type)}, %d: {T()})
            -> ({", ".join(types)}) {{
          {chr(10).join(lines)}
          return {", ".join(names)} : {", ".join(types)} }}""")
    expected = plain_interpreter(module).call_op("main", inputs)
    actual = lowerline.InferenceSession(module, backend="interp").run(
        None, dict(zip("absd", inputs))
    )
    wrong = []
    for text, ours, theirs in zip(texts, actual, expected, strict=True):
        assert ours.dtype == theirs.dtype, text
        agrees = ours == theirs
        if dtypes.is_float(ours.dtype):
            info, a, b = dtypes.info(ours.dtype), ours.astype(float), theirs.astype(float)
            agrees = np.isclose(a, b, 8 * float(info.eps), float(info.smallest_subnormal), True)
        for k in np.flatnonzero(~agrees)[:1]:
            wrong.append(f"{text} of {[x[k] for x in inputs]} is {ours[k]}, not {theirs[k]}")
    assert not wrong, "\n".join(wrong)
