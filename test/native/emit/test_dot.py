"""`ll.dot` and `vector.bitcast`, whatever their types."""

import numpy as np
import pytest
from compiling import parsed, plain_interpreter
from dots import dot_products, launching
from models import integers

import lowerline
from lowerline.native.emit.llvm import translate
from lowerline.native.runtime.objects import compile_object
from lowerline.support.target import FAMILIES, find_target
from lowerline.tools import opt

LANES = [1, 2, 3, 4, 8, 16, 32]


def run(text, x, folder, how="host"):
    (path := folder / "m.mlir").write_text(text)
    if how == "interpreter":
        return plain_interpreter(lowerline.import_model(path)).call_op("main", (x,))[0]
    if how == "export":
        opt.main([str(path), "-p", "export-upstream", "-o", str(path)])
        how = "host"
    session = lowerline.InferenceSession(path, cpu=how)
    return session.run(None, {session.get_inputs()[0].name: x})[0]


@pytest.mark.parametrize("how", ["interpreter", "export"])
def test_each_form_means_the_same_elsewhere(how, tmp_path):
    text, x, y = dot_products([3, 8])
    np.testing.assert_array_equal(run(text, x, tmp_path, how), y)


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.name)
def test_each_form_on_each_cpu(family, tmp_path):
    """LLVM would end the process for an instruction that the CPU lacks."""
    text, x, y = dot_products(LANES)
    if find_target().lacks(family):
        assert compile_object(translate(parsed(text), family).text, family.triple)
    else:
        np.testing.assert_array_equal(run(text, x, tmp_path, family.name), y)


def through(type):
    """Twelve bytes are cast to that type and back."""
    kernel = f"""%bytes = vector.load %x[%start] : memref<?xi8>, vector<12xi8>
        %odd = vector.bitcast %bytes : vector<12xi8> to vector<{type}>
        %back = vector.bitcast %odd : vector<{type}> to vector<12xi8>
        vector.store %back, %y[%start] : memref<?xi8>, vector<12xi8>"""
    return launching(kernel, "12xi8", "12xi8")


@pytest.mark.parametrize("how", ["host", "interpreter", "export"])
def test_the_first_lane_is_the_low_part_of_a_wider_one(how, tmp_path):
    kernel = """%words = vector.load %x[%start] : memref<?xi32>, vector<3xi32>
        %floats = vector.bitcast %words : vector<3xi32> to vector<3xf32>
        %halves = vector.bitcast %floats : vector<3xf32> to vector<6xi16>
        %bytes = vector.bitcast %halves : vector<6xi16> to vector<12xi8>
        vector.store %bytes, %y[%start] : memref<?xi8>, vector<12xi8>"""
    y = integers(np.int8, 12)
    result = run(launching(kernel, "3xi32", "12xi8"), y.view(np.int32), tmp_path, how)
    np.testing.assert_array_equal(result, y)


ODD = """96xi1 48xi2 24xi4 32xi3 4xi24 1xi96 12xui8 12xsi8 6xf16 6xbf16 12xf8E4M3FN 24xf4E2M1FN
    3x1xi32 [3]xi32 3xindex 2xi64 0xi32 i32""".split()


@pytest.mark.parametrize("how", ["host", "interpreter"])
@pytest.mark.parametrize("type", ODD)
def test_an_odd_cast_keeps_the_bits_or_is_refused(type, how, tmp_path):
    x = integers(np.int8, 12)
    try:
        np.testing.assert_array_equal(run(through(type), x, tmp_path, how), x)
    except lowerline.Error as error:
        assert "m.mlir" in str(error)


@pytest.mark.parametrize("type", "0xi32 i32 2x4xi32 [4]xi32 100000xi32 4xi16 4xf32 4xui32".split())
def test_an_odd_dot_product_is_refused(type, tmp_path):
    kernel = f"""%v = vector.load %x[%start] : memref<?xi32>, vector<{type}>
        %sums = ll.dot "us" %v, %v, %v : vector<{type}>
        vector.store %sums, %y[%start] : memref<?xi32>, vector<{type}>"""
    with pytest.raises(lowerline.Error, match="m.mlir"):
        run(launching(kernel, "8xi32", "8xi32"), integers(np.int32, 8), tmp_path)
