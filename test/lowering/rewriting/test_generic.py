"""A `linalg.generic` means its loops in order, whatever its body, its maps and its outputs.

`PYTHONPATH=test/helpers python test/lowering/rewriting/test_generic.py 0 1000` tries those seeds.
"""

import operator
import sys
import tempfile
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from random import Random

import numpy as np
import pytest
from guard_pages import run_fenced

import lowerline

TYPES = {"f32": np.float32, "f64": np.float64, "i32": np.int32, "i64": np.int64}
SETTINGS = list(product(["interp", "interp-loops", "native"], [True, False]))
ON_FLOATS = {
    "addf": operator.add,
    "subf": operator.sub,
    "mulf": operator.mul,
    "divf": operator.truediv,
    "maximumf": np.maximum,
    "minimumf": np.minimum,
    "maxnumf": np.fmax,
    "minnumf": np.fmin,
}
ON_INTEGERS = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "maxsi": max,
    "minsi": min,
    "maxui": lambda a, b: max(a, b, key=lambda x: int(x) % 2**64),
    "andi": operator.and_,
    "ori": operator.or_,
    "xori": operator.xor,
}


@dataclass
class Generic:
    """Maps are Python in the loops i, j and k. The body's values are numbers and these names:

    i, j and k; x0, x1... for the inputs; y0, y1... for the outputs; t0, t1... for its steps.
    A step is an arith op and its operands, or `if_less a b then otherwise`.
    """

    sizes: tuple
    inputs: list
    outputs: list
    steps: list
    yields: str
    type: str = "f32"
    inits: list = field(default_factory=list)
    """For each output: `argument`, which is the default, `input`, `shared` or a number to fill."""
    iterators: str = ""
    """`p` or `r` for each loop; by default `p` for those of the first output."""

    def place(self, map, point):
        return eval(f"({map},)" if map else "()", dict(zip("ijk", point)))

    def arrays(self, seed):
        """One for each operand, just large enough."""
        rng, made = np.random.default_rng(seed), []
        points = list(np.ndindex(*(max(n, 1) for n in self.sizes)))
        for map in (*self.inputs, *self.outputs):
            ends = np.max([self.place(map, point) for point in points], 0)
            own = dict(zip("ijk", self.sizes))
            shape = [own.get(axis, end + 1) for axis, end in zip(map.split(", "), ends)]
            made.append(np.array(rng.integers(-3, 4, shape), TYPES[self.type]))
        if self.type[0] == "f" and any("num" in step or "imum" in step for step in self.steps):
            made[0][rng.random(made[0].shape) < 0.2] = np.nan
        return made

    def origins(self):
        """For each output, the operand whose array it starts as, or a string to fill it with."""
        first, found = len(self.inputs), []
        for k, init in enumerate([*self.inits, *["argument"] * len(self.outputs)]):
            shared = found[0] if found else None
            found.append({"argument": first + k, "input": 0, "shared": shared}.get(init, init))
        return found[: len(self.outputs)]

    def expected(self, arrays, buffers):
        """On memrefs, outputs that start as the same array are one, and so is their input."""
        number, first = TYPES[self.type], len(self.inputs)
        memory = {k: x.copy() for k, x in enumerate(arrays)}
        outputs = []
        for origin, like in zip(self.origins(), arrays[first:]):
            if origin not in memory:
                memory[origin] = np.full_like(like, float(origin))
            outputs.append(memory[origin] if buffers else memory[origin].copy())
        for point in np.ndindex(*self.sizes):
            values = {name: number(index) for name, index in zip("ijk", point)}
            for k, map in enumerate(self.inputs):
                values[f"x{k}"] = memory[k][self.place(map, point)]
            for k, map in enumerate(self.outputs):
                values[f"y{k}"] = outputs[k][self.place(map, point)]
            for k, step in enumerate(self.steps):
                op, *names = step.split()
                a, b, *arms = (values[x] if x in values else number(x) for x in names)
                with np.errstate(all="ignore"):
                    made = arms[not a < b] if arms else (ON_FLOATS | ON_INTEGERS)[op](a, b)
                values[f"t{k}"] = made
            for output, map, name in zip(outputs, self.outputs, self.yields.split()):
                output[self.place(map, point)] = values[name]
        return outputs

    def body(self):
        type, is_float, lines = self.type, self.type[0] == "f", []
        used = " ".join([*self.steps, self.yields]).split()
        for k, loop in enumerate("ijk"):
            if loop in used:
                convert = "sitofp" if is_float else "trunci" if type == "i32" else None
                lines.append(f"%at{k} = linalg.index {k} : index")
                lines.append(
                    f"%{loop}{'64' * bool(convert)} = arith.index_cast %at{k} : index to i64"
                )
                lines += [f"%{loop} = arith.{convert} %{loop}64 : i64 to {type}"] * bool(convert)
        for k, step in enumerate(self.steps):
            op, *names = step.split()
            for position, name in enumerate(names):
                if not name[0].isalpha():
                    names[position], number = f"c{k}n{position}", float(name) if is_float else name
                    lines.append(f"%c{k}n{position} = arith.constant {number} : {type}")
            a, b, *arms = (f"%{name}" for name in names)
            if arms:
                lines.append(
                    f"%b{k} = arith.{'cmpf o' if is_float else 'cmpi s'}lt, {a}, {b} : {type}"
                )
                lines.append(f"%t{k} = arith.select %b{k}, {', '.join(arms)} : {type}")
            else:
                lines.append(f"%t{k} = arith.{op} {a}, {b} : {type}")
        names = [f"x{k}" for k in range(len(self.inputs))]
        names += [f"y{k}" for k in range(len(self.outputs))]
        yields = self.yields.split()
        return f"""^body({", ".join(f"%{name}: {type}" for name in names)}):
            {" ".join(lines)}
            linalg.yield {", ".join(f"%{x}" for x in yields)} : {", ".join([type] * len(yields))}"""

    def text(self, arrays, dynamic, buffers):
        """A function that returns the outputs, and then what each of them started as."""
        kind, first, lines = "memref" if buffers else "tensor", len(self.inputs), []
        shapes = [["?" if dynamic else str(n) for n in x.shape] for x in arrays]
        types = [f"{kind}<{'x'.join([*shape, self.type])}>" for shape in shapes]
        names = {k: f"%a{k}" for k in range(len(arrays))}
        for origin, k in dict(zip(self.origins(), range(first, len(arrays)))).items():
            name, type, sizes = f"%init{k}", types[k], []
            for axis in range(arrays[k].ndim * dynamic):
                lines.append(f"%axis{k}n{axis} = arith.constant {axis} : index")
                lines.append(f"%n{k}n{axis} = {kind}.dim %a{k}, %axis{k}n{axis} : {type}")
                sizes.append(f"%n{k}n{axis}")
            new = f"{'memref.alloc' if buffers else 'tensor.empty'}({', '.join(sizes)}) : {type}"
            if isinstance(origin, str):
                number = float(origin) if self.type[0] == "f" else origin
                fill = f"linalg.fill ins(%v{k} : {self.type}) outs(%new{k} : {type})"
                lines += [f"%v{k} = arith.constant {number} : {self.type}", f"%new{k} = {new}"]
                lines.append(fill if buffers else f"{name} = {fill} -> {type}")
                names[origin] = f"%new{k}" if buffers else name
            elif buffers:
                copy = f'"memref.copy"(%a{origin}, {name}) : ({type}, {type}) -> ()'
                lines += [f"{name} = {new}", copy]
                names[origin] = name
        loops = "ijk"[: len(self.sizes)]
        maps = (x.replace("//", "floordiv").replace("%", "mod") for x in self.inputs + self.outputs)
        kinds = self.iterators or ["rp"[loop in self.outputs[0]] for loop in loops]
        iterators = ('"parallel"' if x == "p" else '"reduction"' for x in kinds)
        ins, outs = [names[k] for k in range(first)], [names[x] for x in self.origins()]
        given, results = ", ".join(types[first:]), [f"%r{k}" for k in range(len(outs))]
        maps = (f"affine_map<({', '.join(loops)}) -> ({x})>" for x in maps)
        generic = f"""linalg.generic {{
            indexing_maps = [{", ".join(maps)}],
            iterator_types = [{", ".join(iterators)}]}}
            ins({", ".join(ins)} : {", ".join(types[:first])}) outs({", ".join(outs)} : {given})
            {{ {self.body()} }}"""
        if buffers:
            results = list(dict.fromkeys(outs))
            given = ", ".join(types[first + outs.index(x)] for x in results)
            lines.append(generic)
        else:
            lines.append(f"{', '.join(results)} = {generic} -> ({given})")
            results, given = [*results, outs[0]], f"{given}, {types[first]}"
        arguments = ", ".join(f"%a{k}: {type}" for k, type in enumerate(types))
        return f"""func.func @main({arguments}) -> ({given}) {{
            {chr(10).join(lines)}
            func.return {", ".join(results)} : {given} }}"""


def check(folder, case, dynamic, buffers, settings=SETTINGS, seed=0):
    arrays = case.arrays(seed)
    expected = case.expected(arrays, buffers)
    if buffers:
        expected = list({id(x): x for x in expected}.values())
    else:
        origin = case.origins()[0]
        start = np.full_like(expected[0], float(origin)) if isinstance(origin, str) else None
        expected.append(arrays[origin].copy() if start is None else start)
    (path := folder / "m.mlir").write_text(text := case.text(arrays, dynamic, buffers))
    for backend, optimize in settings:
        session = lowerline.InferenceSession(path, backend=backend, optimize=optimize)
        feeds = {f"a{k}": x for k, x in enumerate(arrays)}
        for _ in range(2):  # the interpreter replays its first run
            results = (
                run_fenced(session, feeds) if backend == "native" else session.run(None, feeds)
            )
            for result, wanted in zip(results, expected, strict=True):
                exact = case.type[0] == "i"
                compare = np.testing.assert_array_equal if exact else assert_near
                compare(result, wanted, f"{backend}, {optimize=}\n{text}")


def assert_near(actual, expected, message):
    np.testing.assert_allclose(actual, expected, 1e-5, 1e-5, err_msg=message, strict=True)


def row_wise(steps, yields, outputs=1, sizes=(3, 5), **keywords):
    return Generic(sizes, ["i, j"], ["i"] * outputs, steps, yields, **keywords)


CASES = {
    "two terms": row_wise(["mulf x0 x0", "addf y0 x0", "addf t1 t0"], "t2", inits=["0"]),
    "total twice": row_wise(["addf y0 y0", "addf t0 x0"], "t1"),
    "total on the right": row_wise(["subf x0 y0", "divf x0 t0"], "t1", inits=["0.25"]),
    "Horner": row_wise(["mulf y0 0.5", "addf t0 x0"], "t1"),
    "argmax": row_wise(["if_less y0 x0 x0 y0", "if_less y0 x0 j y1"], "t0 t1", 2, type="i64"),
    "one total sums another": row_wise(["addi y0 x0", "addi y1 t0"], "t0 t1", 2, type="i32"),
    "totals trade places": row_wise(["addf y0 x0", "mulf y1 x0"], "t1 t0", 2),
    "two plain sums": row_wise(["addf x0 y0", "maximumf y1 j"], "t0 t1", 2, inits=["1", "shared"]),
    "the last wins": row_wise([], "x0"),
    "the last of none": row_wise([], "x0", sizes=(3, 0)),
    "a sum of none": row_wise(["addf y0 x0"], "t0", sizes=(3, 0)),
    "maxnumf": row_wise(["maxnumf y0 x0", "maximumf y1 x0"], "t0 t1", 2),
    "a parallel loop left out": row_wise(["subf y0 x0"], "t0", iterators="pp"),
    "a reduction that keeps its axis": Generic((3, 5), ["i, j"], ["i, 0"], ["addf y0 x0"], "t0"),
    "to a scalar": Generic((3, 5), ["i, j"], [""], ["muli y0 3", "xori t0 x0"], "t1", "i32"),
    "a swap": Generic((3, 4), ["i, j"], ["j, i", "i, j"], ["addf y0 x0"], "y1 t0"),
    "a diagonal": Generic((4,), ["i"], ["i, i"], [], "x0"),
    "overlapping windows": Generic((4, 3), ["i, j"], ["i + j"], ["addf y0 x0"], "t0"),
    "in place, transposed": Generic(
        (4, 4), ["j, i"], ["i, j"], ["addf y0 x0"], "t0", inits=["input"]
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_bodies(tmp_path, request, name):
    """Without `--full`, the cases share the settings out among them."""
    turn = list(CASES).index(name)
    for dynamic in (False, True) if request.config.option.full else [turn % 2]:
        some = SETTINGS if request.config.option.full else SETTINGS[turn // 2 % 2 :: 2]
        check(tmp_path, CASES[name], dynamic, False, some)
        check(tmp_path, CASES[name], not dynamic, True, some[:1])


def test_a_product_that_is_large_enough_for_tiles_adds_to_its_output(tmp_path):
    case = Generic((26, 70, 5), ["i, k", "k, j"], ["i, j"], ["mulf x0 x1", "addf y0 t0"], "t1")
    check(tmp_path, case, False, True, SETTINGS[-1:])


def random_case(seed):
    rng = Random(seed)
    loops, type = "ijk"[: rng.randint(1, 3)], rng.choice(list(TYPES))
    sizes = tuple(rng.choice([0, 1, 2, 2, 3, 3, 4, 4, 5, 19][: 12 - len(loops)]) for _ in loops)

    def random_map():
        axes = rng.sample(loops, rng.randint(0, len(loops)))
        if all(sizes) and rng.random() < 0.25:
            a, b = rng.choices(loops, k=2)
            odd = rng.choice(
                [a, "0", f"{a} + {b}", f"2 * {a}", f"{a} // 2", f"{a} % 2", f"{a} + 1"]
            )
            axes.insert(rng.randint(0, len(axes)), odd)
        return ", ".join(axes)

    inputs = [", ".join(rng.sample(loops, len(loops))), *[random_map()] * rng.randint(0, 1)]
    outputs, inits = [], []
    for k in range(rng.choice([1, 1, 2, 3])):
        init = rng.choice(["argument", "argument", "input", str(k), *["shared"] * bool(k)])
        alike = init == "shared" or (k and rng.random() < 0.6)
        outputs.append(inputs[0] if init == "input" else outputs[0] if alike else random_map())
        inits.append(init)
    ops = [x for x in (ON_FLOATS if type[0] == "f" else ON_INTEGERS) if x != "divf"]
    totals = [f"y{k}" for k in range(len(outputs))]
    names = [*loops, *(f"x{k}" for k in range(len(inputs)))] + ["x0"] + totals * rng.randint(0, 2)
    steps = []
    for k in range(rng.randint(0, 4)):
        op = rng.choice([*ops, "if_less"])
        operands = rng.choices([*names, "2", "-1"], k=4 if op == "if_less" else 2)
        steps.append(" ".join([op, *operands]))
        names += [f"t{k}"] * 2
    yields = []
    for total in totals:  # mostly in the shape of a reduction, which it may or may not be
        if rng.random() < 0.7:
            steps.append(" ".join([rng.choice(ops), *rng.sample([total, rng.choice(names)], 2)]))
            names += [f"t{len(steps) - 1}"] * (rng.random() < 0.3)
            yields.append(f"t{len(steps) - 1}")
        else:
            yields.append(rng.choice(names))
    iterators = "".join(rng.choices("pr", k=len(loops))) if rng.random() < 0.3 else ""
    return Generic(sizes, inputs, outputs, steps, " ".join(yields), type, inits, iterators)


def check_seed(folder, seed):
    dynamic, buffers = seed % 2, seed % 3 == 0
    check(folder, random_case(seed), dynamic, buffers, SETTINGS[:: 2 if buffers else 1], seed)


def test_random(tmp_path, request):
    for seed in range(100 if request.config.option.full else 6):
        check_seed(tmp_path, seed)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        for seed in range(*map(int, sys.argv[1:])):
            try:
                check_seed(Path(temporary), seed)
            except (AssertionError, lowerline.Error) as error:
                print(seed, random_case(seed), str(error)[:400], flush=True)
