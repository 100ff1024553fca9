"""Lowered IR from a file stays within its buffers, whatever it says."""

from io import StringIO

import numpy as np
import pytest
from compiling import scheduled
from guard_pages import guard_pages
from models import parse
from processes import ctrl_c_after
from xdsl.printer import Printer

import lowerline
from lowerline.lowering import pipeline
from lowerline.lowering.cpu.bounds.insert import InsertBoundsChecks
from lowerline.native.emit.llvm import translate
from lowerline.support import target
from lowerline.tools import opt

BUFFER, VECTOR, MASK = "memref<?xf32>", "vector<4xf32>", "vector<4xi1>"
NUMBERS = "\n".join(f"%c{n} = arith.constant {n} : index" for n in range(9))
X = np.arange(8, dtype=np.float32)


def module(main="", kernel="", result="%y"):
    """`%y` starts as a buffer as long as `%x`; `%k` is a number that only a run tells."""
    return f"""builtin.module attributes {{ll.target = "sse"}} {{
      func.func @main(%x: {BUFFER}, %given: memref<i64>) -> {BUFFER} {{
        {NUMBERS}
        %wide = memref.load %given[] : memref<i64>
        %k = arith.index_cast %wide : i64 to index
        %n = memref.dim %x, %c0 : {BUFFER}
        %y = memref.alloc(%n) : {BUFFER}
        ll.launch @kernel(%x, %y, %k) tasks %n cost %c1 : ({BUFFER}, {BUFFER}, index) loc("n"("op"))
        {main}
        func.return {result} : {BUFFER}
      }}
      func.func private @kernel(
          %begin: index, %end: index, %thread: index, %x: {BUFFER}, %y: {BUFFER}, %k: index) {{
        {NUMBERS}
        %zero = arith.constant 0.0 : f32
        %zeros = vector.broadcast %zero : f32 to {VECTOR}
        scf.for %task = %begin to %end step %c1 {{ memref.store %zero, %y[%task] : {BUFFER} }}
        {kernel}
        func.return
      }}
    }}"""


@pytest.fixture(params=["as written", "saved with its checks"])
def compiled(request, tmp_path):
    def compile(text, backend="native"):
        (path := tmp_path / "m.mlir").write_text(text)
        if request.param != "as written":
            module = lowerline.import_model(path)
            pipeline.run_passes(module, [InsertBoundsChecks()], is_untrusted=True)
            Printer(saved := StringIO(), print_debuginfo=True).print_op(module)
            path.write_text(saved.getvalue())
        session = lowerline.InferenceSession(path, backend=backend)
        return lambda k: session.run(None, {"x": X, "given": np.array(k, np.int64)})[0]

    return compile


@pytest.fixture
def fenced():
    with guard_pages("end"):
        yield


def loop(body, start="%c0", end="%k", step="%c1"):
    return f"scf.for %i = {start} to {end} step {step} {{ {body} }}"


def copy(index="%i"):
    return f"%v = memref.load %x[{index}] : {BUFFER}  memref.store %v, %y[%c0] : {BUFFER}"


def masked(count, index):
    return f"""%m = vector.create_mask {count} : {MASK}
        %v = vector.maskedload %x[{index}], %m, %zeros : {BUFFER}, {MASK}, {VECTOR} into {VECTOR}
        vector.maskedstore %y[%c0], %m, %v : {BUFFER}, {MASK}, {VECTOR}"""


KERNELS = {  # the code, a number that keeps it just inside, its first result then, and bad numbers
    "load": (copy("%k"), 7, 7, [8, -1, 2**61]),
    "vector": (
        f"""%v = vector.load %x[%k] : {BUFFER}, {VECTOR}
        vector.store %v, %y[%c0] : {BUFFER}, {VECTOR}""",
        *(4, 4, [5, -1]),
    ),
    "store": (f"vector.store %zeros, %y[%k] : {BUFFER}, {VECTOR}", 4, 0, [5, -1]),
    "neighbours": (
        f"%a = arith.subi %k, %c2 : index  %w = memref.load %x[%k] : {BUFFER} {copy('%a')}",
        *(7, 5, [8, 1]),
    ),
    "mask": (masked("%k", "%c6"), 2, 6, [3]),
    "masked off": (masked("%k", "%c8"), 0, 0, [1]),
    "gather": (
        f"""%m = vector.create_mask %k : {MASK}
        %at = arith.constant dense<[7, 0, 8, -1]> : vector<4xindex>
        %v = ll.gather(%x, %at, %m) : ({BUFFER}, vector<4xindex>, {MASK}) -> {VECTOR}
        vector.store %v, %y[%c0] : {BUFFER}, {VECTOR}""",
        *(2, 7, [3]),
    ),
    "view": (
        f"""%w = ll.view %x[%k] (%c8) : {BUFFER} to {BUFFER}
        %v = memref.load %w[%c3] : {BUFFER}  memref.store %v, %y[%c0] : {BUFFER}""",
        *(-3, 0, [-4, 5]),
    ),
    "stack": (
        "%s = memref.alloca() : memref<3xf32>  memref.store %zero, %s[%k] : memref<3xf32>",
        *(2, 0, [3]),
    ),
    "loop": (loop(copy()), 8, 7, [9, 2**63 - 1]),
    "no iterations": (loop(copy("%c8")), 0, 0, [1]),
    "first iteration": (loop(copy(), "%k", "%c8", "%c3"), 0, 6, [-1, -(2**63)]),
    "stride": (  # with the last of them, the first and the last iteration wrap to one address
        loop(f"%at = arith.muli %i, %k : index {copy('%at')}", end="%c5"),
        *(1, 4, [2, -1, 2**60]),
    ),
    "square": (loop(f"%at = arith.muli %i, %i : index {copy('%at')}"), 3, 4, [4]),
    "step": (loop(copy(), end="%c8", step="%k"), 5, 5, [0, -1, 2**63 - 1]),
    "tests of its own": (
        f"""%true = arith.constant true  ll.check %true, "the IR reads outside a buffer"  ll.poll
        %at = ll.mul_sat %k, %c1 {copy("%at")}""",
        *(7, 7, [8]),
    ),
    "select": (
        f"""%short = memref.alloca() : memref<3xf32>  %low = arith.cmpi slt, %k, %c5 : index
        %s = ll.view %short[%c0] (%c8) : memref<3xf32> to {BUFFER}
        %w = arith.select %low, %s, %x : {BUFFER} {copy("%k").replace("%x", "%w")}""",
        *(5, 5, [4, 8]),
    ),
    "carried": (
        f"""%w = scf.for %i = %c0 to %k step %c1 iter_args(%u = %x) -> ({BUFFER}) {{
          %next = ll.view %u[%c1] (%c8) : {BUFFER} to {BUFFER}  scf.yield %next : {BUFFER}
        }} {copy("%c0").replace("%x", "%w")}""",
        *(7, 7, [8]),
    ),
    "input": (loop(f"memref.store %zero, %x[%i] : {BUFFER}"), 0, 0, [1]),
}


@pytest.mark.parametrize("name", KERNELS)
def test_kernels(compiled, fenced, name):
    code, good, expected, bad = KERNELS[name]
    run = compiled(module(kernel=code))
    for k in bad:
        with pytest.raises(lowerline.RunError, match=r'node "n" \(op\): the IR (reads|writes|has)'):
            run(k)
    assert run(good)[0] == expected


FREE = f"memref.dealloc %t : {BUFFER}"
NEW = f"%t = memref.alloc(%n) : {BUFFER}"
MAINS = {
    "reads outside": (copy("%n"), "%y"),
    "read-only": (
        """%w = ll.constant memref<1xf32> = [1.0]  %v = memref.load %w[%c0] : memref<1xf32>
        memref.store %v, %w[%c0] : memref<1xf32>""",
        "%y",
    ),
    "has freed": (
        f"{NEW} {FREE} %u = memref.alloc(%n) : {BUFFER} {copy('%c0').replace('%x', '%t')}",
        "%u",
    ),
    "that it has freed": (f"{NEW} {loop(FREE, end='%c2')}", "%y"),
    "a buffer that it has freed": (
        f"""{NEW} %last = scf.for %i = %c0 to %c3 step %c1 iter_args(%u = %t) -> ({BUFFER}) {{
          {FREE.replace("%t", "%u")} {NEW.replace("%t", "%new")} scf.yield %new : {BUFFER}
        }} {copy("%c0").replace("%x", "%t")}""",
        "%y",
    ),
    "frees an input": (FREE.replace("%t", "%x"), "%y"),
    "a result": (FREE.replace("%t", "%y"), "%y"),
    "a part of": (
        f"{NEW} %w = ll.view %t[%c1] (%c1) : {BUFFER} to {BUFFER} {FREE.replace('%t', '%w')}",
        "%y",
    ),
    "sizes that do not fit": (f"%w = ll.view %y[%c1] (%n) : {BUFFER} to {BUFFER}", "%w"),
}


@pytest.mark.parametrize("message", MAINS)
def test_main_functions(compiled, fenced, message):
    code, result = MAINS[message]
    with pytest.raises(lowerline.RunError, match=message):
        compiled(module(code, result=result))(0)


@pytest.mark.parametrize(
    "code, message",
    [
        ("%s = memref.alloca() : memref<100000000xf32>", "stack"),
        (f"%s = memref.alloca(%k) : {BUFFER}", "stack"),
        ("%v = vector.broadcast %zero : f32 to vector<1000000xf32>", "no type vector<1000000"),
        ("%v = arith.constant 18446744073709551616 : index", "64 bits"),
    ],
)
def test_kernels_that_are_refused(compiled, code, message):
    with pytest.raises(lowerline.ModelError, match=message):
        compiled(module(kernel=code))(0)


@pytest.mark.parametrize("leaks", [0, 3000])
def test_loops_may_allocate_without_end(compiled, leaks):
    fill = f"%v = memref.load %x[%c5] : {BUFFER}  memref.store %v, %t[%c0] : {BUFFER}"
    use = copy("%c0").replace("%x", "%t").replace("%v", "%w")
    steady = loop(f"{NEW} {fill} {use} {FREE}", end="%many")
    main = f"%many = arith.constant 3000 : index {loop(NEW)} {steady}"
    assert compiled(module(main))(leaks)[0] == 5


def test_a_check_in_a_kernel_fails_its_launch(compiled):
    run = compiled(module(kernel='%ok = arith.cmpi ne, %k, %c3 : index  ll.check %ok, "not three"'))
    with pytest.raises(lowerline.RunError, match=r'node "n" \(op\): not three'):
        run(3)
    assert run(2)[0] == 0


def test_a_masked_load_fills_in_what_it_is_given(compiled):
    code = f"""%m = vector.create_mask %k : {MASK}
        %nines = arith.constant dense<9.0> : {VECTOR}
        %v = vector.maskedload %x[%c1], %m, %nines : {BUFFER}, {MASK}, {VECTOR} into {VECTOR}
        vector.store %v, %y[%c0] : {BUFFER}, {VECTOR}"""
    assert compiled(module(kernel=code))(2)[:4].tolist() == [1, 2, 9, 9]


@pytest.mark.parametrize("place", ["main", "kernel"])
def test_ctrl_c_ends_an_endless_loop(compiled, place):
    run = compiled(module(**{place: loop(copy("%c3"))}))
    assert run(1)[0] == 3
    with pytest.raises(KeyboardInterrupt), ctrl_c_after(0.05):
        run(2**62)
    assert run(1)[0] == 3


def test_an_export_has_the_tests_too(tmp_path):
    (path := tmp_path / "m.mlir").write_text(module(kernel=copy("%k")))
    opt.main([str(path), "--export", str(tmp_path)])
    assert b'node "n" (op): the IR reads outside a buffer' in (tmp_path / "m.o").read_bytes()


@pytest.mark.parametrize("host", ["avx512-vnni", "avx2"])
def test_instructions_that_the_cpu_lacks_are_left_out(host):
    """LLVM would end the process."""
    graph = "g (uint8[4,64] a) => (y) { y = MatMulInteger(a, w) }"
    lowered = scheduled(parse(graph, w=np.ones((64, 16), np.int8)), "avx512-vnni")
    assert ("vpdpbusd" in translate(lowered, target.find_target(host)).text) == (
        host == "avx512-vnni"
    )


def test_new_memory_holds_nothing_from_before(compiled, fenced):
    main = f"%fresh = memref.alloc(%n) : {BUFFER}"
    np.testing.assert_array_equal(compiled(module(main, result="%fresh"))(0), 0 * X)
    kernel = f"""%own = "memref.alloca"() <{{operandSegmentSizes = array<i32: 0, 0>}}>
            : () -> memref<4xf32>
        %old = memref.load %own[%k] : memref<4xf32>
        memref.store %old, %y[%begin] : {BUFFER}"""
    np.testing.assert_array_equal(compiled(module(kernel=kernel))(3), 0 * X)
