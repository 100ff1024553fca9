"""One test for each workaround. Remove the workaround when its test passes without it."""

from io import StringIO

import pytest
from xdsl.ir import Block
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

import lowerline
from lowerline.dialects import ll
from lowerline.dialects.context import new_context
from lowerline.importers import checked, mlir
from lowerline.support.xdsl_fixes import hint

ARGUMENTS = "%f: vector<4xf32>, %i: vector<4xi32>, %m: vector<4xi1>, %c: i1, %s: f32"


def reprinted(line, arguments=ARGUMENTS):
    text = f"func.func @f({arguments}) {{\n{line}\nfunc.return\n}}"
    return str(checked(lambda: mlir.parse(text.encode(), new_context())))


@pytest.mark.parametrize(
    "name, expected",
    [("/a/b", "a_b"), ("x:0", "x.0"), ("past_0", "past.0"), ("12", "v12"), ("é", "v")],
)
def test_any_name_gives_a_hint(name, expected):
    (value,) = Block(arg_types=[ll.UNKNOWN]).args
    hint(value, name)
    assert value.name_hint == expected


def test_verifier_names_the_op_and_prints_no_module():
    with pytest.raises(lowerline.ModelError) as caught:
        reprinted("%y = onnx.Add() : () -> tensor<f32>")
    assert str(caught.value) == 'node "y" (onnx.Add): the input A is missing'


def test_other_users_of_xdsl_keep_its_errors():
    module = mlir.parse(b"func.func @f() -> f32 {\nfunc.return\n}", new_context())
    with pytest.raises(VerifyException, match=r"^Expected arguments") as caught:
        module.verify()
    assert "builtin.module" in caught.value.__notes__[0]


@pytest.mark.parametrize(
    "line",
    [
        "%r = arith.fptosi %f : vector<4xf32> to vector<4xi32>",
        "%r = arith.fptoui %f : vector<4xf32> to vector<4xi32>",
        "%r = arith.sitofp %i : vector<4xi32> to vector<4xf32>",
        "%r = arith.uitofp %i : vector<4xi32> to vector<4xf32>",
        "%r = arith.extsi %i : vector<4xi32> to vector<4xi64>",
        "%r = arith.extui %i : vector<4xi32> to vector<4xi64>",
        "%r = arith.trunci %i : vector<4xi32> to vector<4xi8>",
        "%r = arith.index_cast %i : vector<4xi32> to vector<4xindex>",
        "%r = arith.select %m, %f, %f : vector<4xi1>, vector<4xf32>",
        "%r = arith.select %c, %f, %f : vector<4xf32>",
        "%r = arith.select %c, %s, %s : f32",
    ],
)
def test_casts_and_selects_of_vectors(line):
    assert line in reprinted(line)


def test_lanes_must_agree():
    with pytest.raises(lowerline.ModelError, match="same number of lanes"):
        reprinted("%r = arith.fptosi %f : vector<4xf32> to vector<8xi32>")


@pytest.mark.parametrize(
    "comparison", ["cmpf olt, %f, %f : vector<4xf32>", "cmpi slt, %i, %i : vector<4xi32>"]
)
def test_comparison_of_vectors_gives_a_mask(comparison):
    text = reprinted(f"%r = arith.{comparison}\n%both = arith.andi %r, %m : vector<4xi1>")
    assert comparison in text


def test_text_that_is_not_ascii_parses_back():
    line = '%y = ll.constant {ll.names = ["größe"]} tensor<!ll.string> = ["é"] loc("ü"("x"))'
    printed = reprinted(line)
    (constant, _) = mlir.parse(printed.encode(), new_context()).ops.first.body.ops
    assert constant.attributes["ll.names"].data[0].data == "größe"
    assert constant.value.data.item() == "é"


def test_while_with_a_location_parses_back():
    loop = """%r = scf.while (%a = %s) : (f32) -> f32 { scf.condition(%c) %a : f32 }
        do { ^bb0(%b: f32): scf.yield %b : f32 } loc("loop"("onnx.Loop"))"""
    saved = StringIO()
    Printer(saved, print_debuginfo=True).print_op(
        mlir.parse(reprinted(loop).encode(), new_context())
    )
    assert "scf.while" in str(mlir.parse(saved.getvalue().encode(), new_context()))


def test_reshape_to_dynamic_sizes():
    line = "%r = tensor.reshape %x(%shape) : (tensor<6xf32>, tensor<2xindex>) -> tensor<?x2xf32>"
    assert line in reprinted(line, "%x: tensor<6xf32>, %shape: tensor<2xindex>")
