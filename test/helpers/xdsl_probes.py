"""For each patch in `support/xdsl_fixes/`, something that works only with it.

A probe's name starts with that of the patch's file. As a script, this imports nothing of ours, and
prints the probes that plain xDSL passes.
"""

import inspect
from functools import partial
from io import StringIO

from xdsl.context import Context
from xdsl.dialects import get_all_dialects
from xdsl.dialects.builtin import ModuleOp, StringAttr, i1
from xdsl.dialects.linalg.transforms.tiling import tile_structured_op
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.ir.core import BlockOps
from xdsl.parser import Parser
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.printer import Printer
from xdsl.transforms.common_subexpression_elimination import cse
from xdsl.transforms.convert_scf_to_cf import ConvertScfToCf
from xdsl.transforms.scf_parallel_loop_tiling import ScfParallelLoopTilingPass
from xdsl.utils.exceptions import PassFailedException
from xdsl.utils.mlir_lexer import MLIRLexer

ARGUMENTS = """%f: vector<4xf32>, %m: vector<4xi1>, %t: tensor<4xf32>, %u: tensor<f32>, %c: i1,
    %s: f32, %k: i32, %n: index, %b: memref<4xf32>, %d: memref<?xf32>, %shape: tensor<2xindex>"""
GENERIC = """linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>],
    iterator_types = ["parallel"]} outs(%t, %t : tensor<4xf32>, tensor<4xf32>) {
    ^bb0(%x: f32, %y: f32): linalg.yield %x, %y : f32, f32 } -> (tensor<4xf32>, tensor<4xf32>)"""
FILL = "linalg.fill ins(%n : index) outs(%shape : tensor<2xindex>) -> tensor<2xindex>"
TILED = """
    "scf.parallel"(%n, %n, %n) <{operandSegmentSizes = array<i32: 1, 1, 1, 0>}> ({
    ^i(%i: index):
    %r = "scf.parallel"(%n, %n, %n, %s) <{operandSegmentSizes = array<i32: 1, 1, 1, 1>}> ({
    ^j(%j: index): "scf.reduce"(%s) ({ ^sum(%x: f32, %y: f32): scf.reduce.return %x : f32 })
    : (f32) -> () }) : (index, index, index, f32) -> f32
    memref.store %r, %b[%i] : memref<4xf32>
    scf.reduce }) : (index, index, index) -> ()"""
BLOB = '{-# dialect_resources: { builtin: { w: "0x40000000%s" } } #-}'

OPS = {  # each must read, verify, print and read again; a second item must be in what is printed
    "affine: if": "affine.if affine_set<(i) : (i >= 0)>(%n) {}",
    "affine: parallel": 'affine.parallel (%i) = (0) to (4) reduce ("addf") -> f32 '
    "{ affine.yield %s : f32 }",
    "affine: symbols": "affine.load %b[symbol(%n)] : memref<4xf32>",
    "arith: comparisons": "%r = arith.cmpf olt, %f, %f : vector<4xf32> "
    "arith.andi %r, %m : vector<4xi1>",
    "arith: exact": "arith.divsi %k, %k exact : i32",
    "arith: fastmath of casts": "arith.extf %s fastmath<fast> : f32 to f64",
    "arith: nneg": "arith.extui %k nneg : i32 to i64",
    "arith: overflow": "arith.trunci %k overflow<nsw> : i32 to i8",
    "arith: rounding": "arith.addf %s, %s to_nearest_even : f32",
    "arith: shapes of casts": "arith.fptosi %t : tensor<4xf32> to tensor<4xi32>",
    "bufferization: clone": "bufferization.clone %b : memref<4xf32> to memref<4xf32, strided<[?]>>",
    "bufferization: layouts": "bufferization.to_buffer %t : tensor<4xf32> "
    "to memref<4xf32, strided<[?]>>",
    "bufferization: one type": "bufferization.to_tensor %b : memref<4xf32>",
    "calls: no_inline": '"func.func"() <{function_type = () -> (), sym_name = "g", no_inline, '
    'sym_visibility = "private"}> ({}) : () -> ()',
    "calls: weights": "cf.cond_br %c weights([1, 2]), ^a, ^a ^a:",
    "memref: alignment": '"memref.load"(%b, %n) <{alignment = 4}> : (memref<4xf32>, index) -> f32',
    "memref: atomic_rmw": "memref.atomic_rmw addf %s, %b[%n] : (f32, memref<4xf32>) -> f32",
    "memref: copy": '"memref.copy"(%b, %d) : (memref<4xf32>, memref<?xf32>) -> ()',
    "memref: global": "builtin.module { memref.global @g : memref<4xf32> }",
    "memref: pointer": "memref.extract_aligned_pointer_as_index %b : memref<4xf32> -> index",
    "memref: rank": "memref.rank %b : memref<4xf32>",
    "memref: space": "memref.memory_space_cast %b : memref<4xf32> to memref<4xf32, 1>",
    "parser: bits of floats": ("arith.constant dense<0xFF800000> : tensor<2xf32>", "0xff800000"),
    "parser: complex numbers": "arith.constant dense<(0x7F800000, 1.0)> : tensor<complex<f32>>",
    "parser: fused locations": 'memref.alloc() : memref<f32> loc(fused<"x">["a", "b"])',
    "parser: packed i1": 'arith.constant dense<"0x0501"> : tensor<9xi1>',
    "parser: properties": "memref.alloc() alignment = 64 : memref<f32>",
    "parser: ranges": 'memref.alloc() : memref<f32> loc("a":1:2 to :5)',
    "parser: semi-affine maps": "affine.apply affine_map<(i)[n] -> (i * n)>(%n)[%n]",
    "printer: aliases": ("affine.apply affine_map<(i) -> (i * 2 - 1)>(%n)", "> (d0 * 2 - 1)>\n"),
    "printer: long lists of i1": (f"arith.constant dense<{[0, 1] * 60}> : tensor<120xi1>", "true"),
    "printer: reassociation": (
        "tensor.expand_shape %t [[0, 1]] output_shape [2, 2] : tensor<4xf32> into tensor<2x2xf32>",
        "[[0, 1]]",
    ),
    "printer: signs of zeros": ("arith.constant dense<[0.0, -0.0]> : tensor<2xf32>", "-0.0"),
    "scf: execute_region": "scf.execute_region no_inline { scf.yield }",
    "scf: for": "scf.for %i = %n to %n step %n iter_args(%x = %s) -> f32 { scf.yield %x : f32 }",
    "scf: if": "scf.if %c -> f32 { scf.yield %s : f32 } else { scf.yield %s : f32 }",
    "scf: index_switch": "scf.index_switch %n default {}",
    "scf: while": "scf.while : () -> () { scf.condition(%c) } do { scf.yield }",
    "syntax: cast": "memref.cast %b : memref<4xf32> to memref<?xf32>",
    "syntax: copy": "memref.copy %b, %b : memref<4xf32> to memref<4xf32>",
    "syntax: generic": GENERIC,
    "syntax: parallel": "scf.parallel (%i) = (%n) to (%n) step (%n) {}",
    "syntax: select": "arith.select %m, %f, %f : vector<4xi1>, vector<4xf32>",
    "verifiers: expand_shape": "tensor.expand_shape %u [] output_shape [1] "
    ": tensor<f32> into tensor<1xf32>",
    "verifiers: fill": FILL,
    "verifiers: index": '"linalg.fill"(%s, %t) <{operandSegmentSizes = array<i32: 1, 1>}> ({ '
    "^bb0(%x: f32, %y: f32): linalg.index 0 : index linalg.yield %x : f32 "
    "}) : (f32, tensor<4xf32>) -> tensor<4xf32>",
    "verifiers: pad": "tensor.pad %t low[%n] high[0] { ^bb0(%i: index): tensor.yield %s : f32 } "
    ": tensor<4xf32> to tensor<5xf32>",
    "verifiers: reshape": "tensor.reshape %t(%shape) "
    ": (tensor<4xf32>, tensor<2xindex>) -> tensor<?x2xf32>",
    "verifiers: shapes": '"arith.fptosi"(%f) : (vector<4xf32>) -> vector<4xi32>',
}


def function(ops):
    return f"func.func @f({ARGUMENTS}) {{\n{ops}\nfunc.return\n}}"


def printed(module, **options):
    (printer := Printer(text := StringIO(), **options)).print_op(module)
    printer.print_metadata(context().loaded_dialects)
    return text.getvalue()


def round_trip(ops, parse):
    ops, expected = (ops, "") if isinstance(ops, str) else ops
    (module := parse(function(ops))).verify()
    return expected in str(module) and str(parse(str(module))) == str(module)


def text_that_is_not_ascii(parse):
    module = ModuleOp([], {"a": StringAttr("größe")})
    return parse(str(module)).attributes == module.attributes


def located_loop(parse):
    loop = "scf.while () : () -> () { scf.condition(%c) } do { scf.yield }"
    return parse(printed(parse(function(loop)), print_debuginfo=True))


def two_blobs_of_one_name(parse):
    constant = function("arith.constant dense_resource<w> : tensor<i8>")
    return all(f"{x}" in printed(parse(constant + BLOB % x)) for x in ("A1", "B2"))


def equal_but_for_names(parse):
    sums = [f'%{x} = arith.addf %s, %s {{ll.names = ["{x}"]}} : f32' for x in "xy"]
    stores = [f"memref.store %{x}, %b[%n] : memref<4xf32>" for x in "xy"]
    cse(module := parse(function("\n".join(sums + stores))))
    return str(module).count("arith.addf") == 1


def tiles_around_a_reduction(parse):
    module = parse(function(TILED))
    ScfParallelLoopTilingPass((2,)).apply(Context(), module)
    return str(module).count("scf.parallel") == 3


def parallel_loops_become_branches(parse):
    ConvertScfToCf().apply(Context(), module := parse(function(TILED)))
    return "scf." not in str(module)


def branch_in_a_while(parse):
    branch = "scf.if %c { memref.store %s, %b[%n] : memref<4xf32> }"
    loop = f"scf.while () : () -> () {{ {branch} scf.condition(%c) }} do {{ scf.yield }}"
    ConvertScfToCf().apply(Context(), module := parse(function(loop)))
    return module.verify() is None


def tiled(parse, index):
    module = parse(
        function(f"""linalg.generic {{iterator_types = ["parallel", "reduction"], indexing_maps = [
            affine_map<(i, j) -> ({index})>, affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i)>]}}
            ins(%b, %d : memref<4xf32>, memref<?xf32>) outs(%b : memref<4xf32>) {{
            ^bb0(%x: f32, %y: f32, %z: f32): linalg.yield %x : f32 }}""")
    )
    (op,) = (x for x in module.walk() if x.name == "linalg.generic")
    tile_structured_op(PatternRewriter(op), op, [3])
    return module


def refuses_to_tile_a_quotient(parse):
    try:
        tiled(parse, "i floordiv 2")
    except PassFailedException as error:
        return "floordiv" in str(error)


def names_of_tensors(parse):
    """Then `hint` is not needed."""
    (value,) = Block(arg_types=[i1]).args
    value.name_hint = "/layer_0"
    return value.name_hint == "/layer_0"


def is_python(member):
    return inspect.isfunction(getattr(member, "fget", member))


PROBES = {name: partial(round_trip, ops) for name, ops in OPS.items()} | {
    "branches: in a while": branch_in_a_while,
    "cse: names": equal_but_for_names,
    "lexer: not ASCII": text_that_is_not_ascii,
    "lexer: possessive": lambda _: "++" in MLIRLexer._unescaped_characters_regex.pattern,
    "parallel: branches": parallel_loops_become_branches,
    "parallel: tiling": tiles_around_a_reduction,
    "parser: external resources": lambda parse: parse(
        function("") + '{-# external_resources: { mlir_reproducer: { pipeline: "a" } } #-}'
    ),
    "parser: trailing aliases": lambda parse: parse(function("") + ' loc(#a) #a = loc("a":1:2)'),
    "parser: located variable": lambda parse: parse(
        function('affine.for %i loc("a":1:2) = 0 to 4 { affine.yield }')
    ),
    "resources: one name": two_blobs_of_one_name,
    "speed: getters": lambda _: not is_python(SSAValue.type),
    "speed: identity": lambda _: not is_python(Operation.__hash__),
    "speed: ops": lambda _: inspect.isgeneratorfunction(BlockOps.__iter__),
    "speed: recursion": lambda _: hasattr(Region.verify, "__wrapped__"),
    "speed: walk": lambda _: not inspect.isgeneratorfunction(Operation.walk),
    "syntax: located while": located_loop,
    "tiling: dynamic sizes": lambda parse: "memref.dim" in str(tiled(parse, "i")),
    "tiling: quotients": refuses_to_tile_a_quotient,
}
HELPERS = {"syntax: hint": names_of_tensors}
"""What our helpers work around, with xDSL left as it is."""


def context():
    known = Context()
    for name, load in get_all_dialects().items():
        known.register_dialect(name, load)
    known.load_registered_dialect("builtin")
    return known


if __name__ == "__main__":
    for name, probe in (PROBES | HELPERS).items():
        try:
            passes = probe(lambda text: Parser(context(), text).parse_module())
        except Exception:
            continue
        if passes:
            print(name)
