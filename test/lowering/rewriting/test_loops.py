"""Loops on memrefs mean their iterations in order, whatever they read and write."""

import numpy as np
import pytest
from guard_pages import run_fenced

import lowerline

ROW = "memref<40xi64>"
X = np.random.default_rng(0).integers(0, 9, 40)
CONSTANTS = " ".join(f"%c{k} = arith.constant {k} : index" for k in (0, 1, 2, 3, 39, 40))


def parallel(body, bounds="%c0, %c40, %c1"):
    return f""""scf.parallel"({bounds}) <{{operandSegmentSizes = array<i32: 1, 1, 1, 0>}}> ({{
        ^body(%i: index): {body} scf.reduce }}) : (index, index, index) -> ()"""


def reducing(combine, bounds="%c0, %c40, %c1", also=""):
    """`%t` is x, combined from 1 on. `combine` makes `%c` of `%a` and `%b`."""
    return f"""%one = arith.constant 1 : i64
        %t = "scf.parallel"({bounds}, %one) <{{operandSegmentSizes = array<i32: 1, 1, 1, 1>}}> ({{
        ^body(%k: index):
          {load("%e", "%x[%k]")} {also}
          scf.reduce(%e : i64) {{ ^step(%a: i64, %b: i64): {combine} scf.reduce.return %c : i64 }}
        }}) : (index, index, index, i64) -> i64 """


def load(name, place, type=ROW):
    return f"{name} = memref.load {place} : {type} "


def store(name, place, type=ROW):
    return f"memref.store {name}, {place} : {type} "


def copy(source, target, type=ROW):
    return f'"memref.copy"({source}, {target}) : ({type}, {type}) -> () '


def window(name, offset):
    type = f"memref<39xi64, strided<[1], offset: {offset}>>"
    return f"{name} = memref.subview %y[{offset}] [39] [1] : {ROW} to {type} ", type


def written(folder, code):
    """`%y` and `%z` start as copies of `%x`. Only a run can tell that `%yes` holds."""
    (path := folder / "m.mlir").write_text(
        f"""func.func @main(%x: {ROW}) -> ({ROW}, {ROW}) {{
            {CONSTANTS} %y = memref.alloc() : {ROW}  %z = memref.alloc() : {ROW}
            {copy("%x", "%y")} {copy("%x", "%z")} {load("%first", "%x[%c0]")}
            %hundred = arith.constant 100 : i64  %yes = arith.cmpi slt, %first, %hundred : i64
            {code}
            func.return %y, %z : {ROW}, {ROW} }}"""
    )
    return path


LAST, NEXT = "%h = arith.subi %i, %c1 : index ", "%n = arith.addi %i, %c1 : index "
ADD, SUM = "%s = arith.addi %u, %v : i64 ", "%c = arith.addi %a, %b : i64"
EITHER = f"%w = scf.if %yes -> ({ROW}) {{ scf.yield %y : {ROW} }} else {{ scf.yield %z : {ROW} }}"
(HEAD, HEAD_TYPE), (TAIL, TAIL_TYPE) = window("%head", 0), window("%tail", 1)

# The IR, and the same in Python.
CASES = {
    "a running sum": (
        parallel(
            LAST + load("%u", "%y[%h]") + load("%v", "%x[%i]") + ADD + store("%s", "%y[%i]"),
            "%c1, %c40, %c1",
        ),
        "for i in range(1, 40): y[i] = y[i - 1] + x[i]",
    ),
    "a sum in memory": (
        parallel(load("%u", "%y[%c3]") + load("%v", "%x[%i]") + ADD + store("%s", "%y[%c3]")),
        "for i in range(40): y[3] += x[i]",
    ),
    "a histogram": (
        parallel(
            load("%v", "%x[%i]")
            + "%at = arith.index_cast %v : i64 to index "
            + load("%u", "%y[%at]")
            + ADD
            + store("%s", "%y[%at]")
        ),
        "for i in range(40): y[x[i]] += x[i]",
    ),
    "a load before a store to it": (
        parallel(load("%u", "%y[%i]") + store("%hundred", "%y[%i]") + store("%u", "%z[%i]")),
        "y[:] = 100",
    ),
    "a conditional store": (
        parallel(
            load("%u", "%x[%i]")
            + f"%b = arith.cmpi slt, %u, %first : i64 scf.if %b {{ {store('%hundred', '%y[%i]')} }}"
        ),
        "y[x < x[0]] = 100",
    ),
    "a store with steps, backwards": (
        parallel(
            "%r = arith.subi %c39, %i : index " + load("%u", "%x[%i]") + store("%u", "%y[%r]"),
            "%c1, %c40, %c3",
        ),
        "for i in range(1, 40, 3): y[39 - i] = x[i]",
    ),
    "bounds that cross": (
        "%f = arith.index_cast %first : i64 to index"
        + parallel(store("%hundred", "%y[%i]"), "%c39, %f, %c1"),
        "",
    ),
    "a triangle": (
        parallel(reducing(SUM, "%c0, %i, %c1") + store("%t", "%y[%i]")),
        "for i in range(40): y[i] = 1 + x[:i].sum()",
    ),
    "an scf.for inside": (
        parallel(
            f"""%t = scf.for %k = %c0 to %c3 step %c1 iter_args(%u = %first) -> (i64) {{
                {load("%v", "%x[%i]")} {ADD} scf.yield %s : i64 }}"""
            + store("%t", "%y[%i]")
        ),
        "y[:] = x[0] + 3 * x",
    ),
    "a plain reduction": (reducing(SUM) + store("%t", "%y[%c0]"), "y[0] = 1 + x.sum()"),
    "a reduction of twice each": (
        reducing("%d = arith.addi %b, %b : i64 %c = arith.addi %a, %d : i64")
        + store("%t", "%y[%c0]"),
        "y[0] = 1 + 2 * x.sum()",
    ),
    "a difference for each element": (
        parallel(reducing("%c = arith.subi %b, %a : i64", "%c0, %c3, %c1") + store("%t", "%y[%i]")),
        "y[:] = x[2] - (x[1] - (x[0] - 1))",
    ),
    "a reduction that stores": (
        reducing(SUM, also=store("%e", "%z[%c1]")) + store("%t", "%y[%c0]"),
        "y[0], z[1] = 1 + x.sum(), x[39]",
    ),
    "another name from a branch": (
        EITHER + parallel(NEXT + load("%u", "%w[%i]") + store("%u", "%y[%n]"), "%c0, %c39, %c1"),
        "y[:] = x[0]",
    ),
    "another name in a loop": (
        f"""%p, %q = scf.for %k = %c0 to %c2 step %c1
            iter_args(%a = %z, %b = %y) -> ({ROW}, {ROW}) {{
            {parallel(NEXT + load("%u", "%a[%i]") + store("%u", "%b[%n]"), "%c0, %c39, %c1")}
            scf.yield %b, %b : {ROW}, {ROW} }}""",
        "y[:] = x[0]",
    ),
    "freed under another name": (
        f"""%m = memref.alloc() : {ROW} {parallel(store("%hundred", "%m[%i]"))}
        %w = scf.if %yes -> ({ROW}) {{ scf.yield %m : {ROW} }} else {{ scf.yield %z : {ROW} }}
        {copy("%w", "%y")} memref.dealloc %m : {ROW}""",
        "y[:] = 100",
    ),
    "a store to a subview": (TAIL + store("%hundred", "%tail[%c2]", TAIL_TYPE), "y[3] = 100"),
    "subviews that overlap": (
        HEAD
        + TAIL
        + parallel(
            load("%u", "%head[%i]", HEAD_TYPE) + store("%u", "%tail[%i]", TAIL_TYPE),
            "%c0, %c39, %c1",
        ),
        "y[:] = x[0]",
    ),
    "a copy onto itself": (
        f'{HEAD} {TAIL} "memref.copy"(%head, %tail) : ({HEAD_TYPE}, {TAIL_TYPE}) -> ()',
        "y[1:] = x[:-1]",
    ),
    "a generic that loads its output": (
        f"""linalg.generic {{indexing_maps = [affine_map<(i) -> (i)>],
            iterator_types = ["parallel"]}} outs(%y : {ROW}) {{ ^body(%u: i64):
            {load("%v", "%y[%c1]")} {ADD} linalg.yield %s : i64 }}""",
        "for i in range(40): y[i] += y[1]",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_order(tmp_path, name):
    code, python = CASES[name]
    expected = {"x": X, "y": X.copy(), "z": X.copy()}
    exec(python, expected)
    path, feeds = written(tmp_path, code), {"x": X}
    rebuilt = lowerline.lower(lowerline.import_model(path), "loops")
    for y, z in (
        lowerline.InferenceSession(path, backend="interp").run(None, feeds),
        lowerline.InferenceSession(rebuilt, backend="interp").run(None, feeds),
        run_fenced(lowerline.InferenceSession(path), feeds),
    ):
        assert (y.tolist(), z.tolist()) == (expected["y"].tolist(), expected["z"].tolist())


def test_a_loop_must_advance(tmp_path, backend):
    path = written(tmp_path, "scf.for %i = %c0 to %c3 step %c0 { }")
    with pytest.raises(lowerline.Error, match="step is not positive"):
        lowerline.InferenceSession(path, backend=backend).run(None, {"x": X})
