"""Our patches to xDSL work, and xDSL still needs each. `helpers/xdsl_probes.py` has the cases."""

import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
import xdsl_probes
from xdsl.dialects import get_all_dialects
from xdsl.ir import Block
from xdsl.utils.exceptions import VerifyException

import lowerline
from lowerline.dialects import ll, upstream
from lowerline.dialects.context import new_context
from lowerline.importers import checked, mlir
from lowerline.support import xdsl_fixes
from lowerline.support.xdsl_fixes import hint

ARGUMENTS = "%f: vector<4xf32>, %i: vector<4xi32>, %m: vector<4xi1>, %c: i1, %s: f32"
FILES = {path.stem for path in Path(xdsl_fixes.__path__[0]).glob("[!_]*.py")} - {"formats"}
REPLACED = {  # xDSL's classes for these lack casts, maps, properties or several operands
    "linalg": """add broadcast conv_2d_nchw_fchw conv_2d_ngchw_fgchw conv_2d_ngchw_gfchw
        conv_2d_nhwc_fhwc conv_2d_nhwc_hwcf conv_2d_nhwgc_gfhwc copy exp log matmul max min mul
        pooling_nchw_max quantized_matmul reduce select sqrt sub transpose""",
    "ml_program": "global_load_const",
}


@pytest.mark.parametrize("name", xdsl_probes.PROBES)
def test_it_works_with_the_patch(name):
    import_module(f"{xdsl_fixes.__name__}.{name.partition(':')[0]}")
    assert xdsl_probes.PROBES[name](lambda text: mlir.parse(text.encode(), new_context()))


def test_xdsl_still_needs_each_patch():
    passed = subprocess.check_output([sys.executable, xdsl_probes.__file__], text=True)
    assert not passed, f"plain xDSL passes these now, so remove their patches:\n{passed}"


def test_each_file_of_patches_has_a_probe():
    assert {name.partition(":")[0] for name in xdsl_probes.PROBES} == FILES - {"lazy_formats"}


@pytest.mark.parametrize("first, is_parsed", [("sys", True), (xdsl_fixes.__name__, False)])
def test_only_we_parse_formats_on_first_use(first, is_parsed):
    """It depends on who imports a dialect first, so it takes a process of its own."""
    script = f"""import inspect, {first}, xdsl.dialects.memref as memref
print(*map(type, inspect.getclosurevars(memref.DeallocOp.print).nonlocals.values()))"""
    types = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert ("FormatProgram" in types) == is_parsed


def test_xdsl_still_lacks_the_ops_that_we_declare():
    theirs, context = get_all_dialects(), new_context()
    for name in {path.stem for path in Path(upstream.__path__[0]).glob("*.py")} & theirs.keys():
        ours = set(context.get_dialect(name).operations)
        replaced = {op.name.partition(".")[2] for op in set(theirs[name]().operations) - ours}
        assert replaced == set(REPLACED.get(name, "").split()), f"xDSL's {name} has changed"
    assert "index" not in theirs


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


def test_text_that_is_not_ascii_parses_back():
    line = '%y = ll.constant {ll.names = ["größe"]} tensor<!ll.string> = ["é"] loc("ü"("x"))'
    printed = reprinted(line)
    (constant, _) = mlir.parse(printed.encode(), new_context()).ops.first.body.ops
    assert constant.attributes["ll.names"].data[0].data == "größe"
    assert constant.value.data.item() == "é"
