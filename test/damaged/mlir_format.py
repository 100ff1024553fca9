"""IR at each stage."""

import re
from pathlib import Path

import numpy as np
from compiling import text_of
from damaged.mutations import INTEGERS, reworded
from damaged.onnx_format import models
from damaged.trials import Format, run_model
from models import parse

import lowerline
from lowerline.lowering.pipeline import STAGES

ALIKE = [
    "addi subi muli divui remui minsi maxsi floordivsi shli",
    "eq ne slt sle ult",
    "f16 f32 f64 i1 i8 i32 i64 index",
    "parallel reduction",
    "d0 d1 d2",
]


def more_models():
    yield parse(
        """g (float[n, 5] x) => (y, z) {
            t = Cast<to = 8>(x)  u = StringConcat(t, t)  y = Equal(t, u)
            c = CumSum(x, one)  z = ScatterElements<axis = 1>(c, at, v) }""",
        one=np.array(1),
        at=np.int64([[3]]),
        v=np.float32([[2]]),
    )
    yield parse(
        """g (float[n, 20] x) => (y, s) {
            y = Softmax(x)  e = SequenceConstruct(x)  s = SequenceInsert(e, y) }"""
    )


def seeds():
    chosen = [*(model for model, _ in zip(models(), range(5))), *more_models()]
    modules = map(lowerline.import_model, chosen)
    lowered = (lowerline.lower(module, stage) for module in modules for stage in STAGES)
    return [{"m.mlir": text_of(module).encode()} for module in lowered]


def upstream_seeds():
    programs = Path(__file__).parents[1] / "lowering/upstream/programs.mlir"
    return [{"m.mlir": text} for text in programs.read_bytes().split(b"// -----")]


def _replaced(random, text, pattern, new):
    if not (found := list(re.finditer(pattern, text))):
        return text
    old = random.choice(found)
    return text[: old.start()] + new(old, found) + text[old.end() :]


def _edited(random, text):
    """Most of these leave IR that parses and verifies."""

    def number(old, _):
        return str(
            random.choice([int(old[0]) + random.choice([1, -1, 16]), random.choice(INTEGERS)])
        )

    def neighbour(old, _):
        """An earlier value whose line ends in the same type."""
        types = dict(re.findall(r"(?m)^ *(%\S+) = .* (\S+)$", text[: old.start()]))
        alike = [name for name, type in types.items() if type == types.get(old[0], "index")]
        return random.choice(alike[-6:] or old.group(0, 0))

    match random.randrange(8):
        case 0 | 1:
            return _replaced(random, text, r"(?<=arith.constant )-?\d+(?= :)", number)
        case 2 | 3:
            return _replaced(random, text, r"%[\w.]++(?! =|:)", neighbour)
        case 4:  # one type, wherever it stands
            old = random.choice(re.findall(r"<[\dx?]*\w+>", text))
            return text.replace(old, _replaced(random, old, r"(?<![a-wyz\d])\d+", number))
        case 5:
            line = r"(?m)^ *(ll.check|ll.launch|memref.dealloc|memref.store) .*\n"
            return _replaced(
                random,
                text,
                line,
                lambda old, all: random.choice(["", random.choice(all)[0] + old[0]]),
            )
        case 6:
            words = random.choice(ALIKE).split()
            return _replaced(
                random, text, rf"\b({'|'.join(words)})\b", lambda *_: random.choice(words)
            )
    return reworded(random, text.encode()).decode()


def restructure(random, files):
    text = files["m.mlir"].decode()
    for _ in range(random.choice([1, 1, 2])):
        text = _edited(random, text)
    return {"m.mlir": text.encode()}


def function(body, attributes="ll.lowered"):
    return f"""func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> attributes {{{attributes}}} {{
        {body}
        func.return %x : tensor<4xf32> }}"""


def traps():
    doubling = "".join(f"#a{k + 1} = [#a{k}, #a{k}]\n" for k in range(60))
    chain = "".join(f"#a{k + 1} = [#a{k}]\n" for k in range(5000))
    port = 'll.lowered, ll.inputs = [{{name = "x", type = {}}}]'
    for pattern, text in [
        ("closing string", function("", f'a = "{"x" * 100}')),
        ("levels of brackets", function("", f"a = {'[' * 10**5}")),
        ("levels of brackets", function("", f"a = {'!ll.sequence<' * 10**5}")),
        ("levels of brackets", function("scf.execute_region {" * 10**5)),
        ("256 operators", function("", f"a = affine_map<(d0) -> ({'d0 + ' * 10**5}1)>")),
        ("added by the aliases", f"#a0 = 1\n{doubling}{function('', 'a = #a60')}"),
        ("levels of aliases", f"#a0 = 1\n{chain}{function('', 'a = #a5000')}"),
        ("not spelled out", function("%c = arith.constant dense<0> : tensor<9999999999xi8>")),
        ("exceeds .* elements", function(f"%e = tensor.empty() : tensor<{2**40}x{2**40}xf32>")),
        ("before it is defined", function("%a = arith.addi %a, %a : index")),
        ('says that "x" is', function("", port.format("tensor<2xf32>"))),
        ('says that "x" is', function("", port.format("tensor<4xi8>"))),
        ("describes 0 values", function("", "ll.inputs = []")),
        ("list of names with types", function("", "ll.outputs = [1]")),
        ("no function @k", function("%n = ll.threads ll.launch @k() tasks %n cost %n : ()")),
        ("arguments of @main", function("%n = ll.threads ll.launch @main() tasks %n cost %n : ()")),
        ("recursion", function("func.call @main(%x) : (tensor<4xf32>) -> tensor<4xf32>")),
        (
            "name the element type",
            function('ll.host "entropy" [] to ["uint8"] {}() : () -> tensor<i64>'),
        ),
    ]:
        yield pattern, {"m.mlir": text.encode()}


def use(path, backend):
    run_model(path, "native" if b"ll.target" in path.read_bytes() else backend)


FORMATS = [
    Format("mlir", seeds, restructure, traps, use),
    Format("upstream", upstream_seeds, restructure),
]
