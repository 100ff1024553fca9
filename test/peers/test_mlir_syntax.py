"""Upstream MLIR, as IREE has it, reads what we print and means the same by its named ops."""

import subprocess
import sys
from pathlib import Path

import pytest
from xdsl.dialects.linalg.abstract_ops import LinalgStructuredOperation

from lowerline.dialects.context import new_context
from lowerline.dialects.text import parse_module
from lowerline.dialects.upstream import bodies
from lowerline.dialects.upstream.linalg import generalized
from lowerline.dialects.upstream.structured import NAMED

IREE_OPT = [sys.executable, "-m", "iree.compiler.tools.scripts.iree_opt"]
ROUND_TRIPS = Path(__file__).parents[1] / "dialects/upstream"


def upstream(text, *flags):
    done = subprocess.run([*IREE_OPT, *flags], input=text, capture_output=True, text=True)
    assert not done.returncode, done.stderr
    return done.stdout


def parsed(text):
    (module := parse_module(text, new_context())).verify()
    return module


def function(op, *types):
    arguments = ", ".join(f"%a{k}: {type}" for k, type in enumerate(types))
    inputs = f"{', '.join(f'%a{k}' for k in range(len(types) - 1))} : {', '.join(types[:-1])}"
    result, name = types[-1], f"f{abs(hash((op, types)))}"
    return f"""func.func @{name}({arguments}) -> {result} {{
        %r = {op} ins({inputs}) outs(%a{len(types) - 1} : {result}) -> {result}
        return %r : {result}
    }}"""


def uses(name, definition):
    """With steps that all differ, on floats and integers, with and without casts."""
    count = len(definition.window)
    steps = {"strides": [2, 3, 4], "dilations": [5, 6, 7]} if definition.properties else {}
    listed = [f"{k} = dense<{v[:count]}> : tensor<{count}xi64>" for k, v in steps.items() if count]
    pairs = (
        [("i8", "i32")] if "unsigned" in name else [("f16", "f32"), ("i8", "i32"), ("i8", "f32")]
    )
    pairs = {"linalg.fill": [("f32", "f32")], "linalg.fill_rng_2d": [("f64", "f32")]}.get(
        name, pairs
    )
    for narrow, wide in pairs:
        elements = [narrow] * (len(definition.operands) - 1) + [wide]
        elements[2:3] = ["i32"] if "rng" in name else elements[2:3]
        types = [
            f"tensor<{'?x' * len(axes)}{element}>" if axes or "dot" in name else element
            for axes, element in zip(definition.operands, elements)
        ]
        casts = (
            "cast" in definition.properties and "reduce" not in name
        )  # upstream ignores that one
        for cast in ["signed", "unsigned"] if casts else [None]:
            given = listed + [f"cast = #linalg.type_fn<cast_{cast}>"] * bool(cast)
            yield function(f"{name} {{{', '.join(given)}}}", *types)


def elementwise_uses():
    for kind, arity in bodies.ARITY.items():
        elements = ["i32"] if "unsigned" in kind else ["f32"]
        elements += ["i32"] * (arity == 2 and kind != "powf" and "unsigned" not in kind)
        for element in elements:
            types = ["tensor<2xi1>"] * (kind == "select") + [f"tensor<2x{element}>"] * min(arity, 2)
            yield function(f"linalg.elementwise <{kind}>", *types, types[-1])


def meaning(op):
    """Its maps, its iterators, and what it yields as a tree of ops."""

    def tree(value):
        if value in op.body.block.args:
            return value.index
        made = value.owner
        return made.name, str(value.type), made.properties.get("value"), [*map(tree, made.operands)]

    return op.indexing_maps, op.iterator_types, tree(op.body.block.last_op.operands[0])


def test_named_ops_generalize_as_they_do_upstream():
    current = [(name, x) for name, x in NAMED.items() if x.is_current or "nhwgc" in name]
    texts = [*(text for entry in current for text in uses(*entry)), *elementwise_uses()]
    ours = parsed("\n".join(texts))
    theirs = parsed(upstream(str(ours), "--linalg-generalize-named-ops"))
    named, generics = (
        [op for op in module.walk() if isinstance(op, LinalgStructuredOperation)]
        for module in (ours, theirs)
    )
    assert len(named) == len(generics) == len(texts)
    assert [x.name for x, y in zip(named, generics) if meaning(generalized(x)) != meaning(y)] == []


@pytest.mark.parametrize("name", ["linalg", "tensor", "loops", "memref", "scalar", "constants"])
def test_both_print_the_same_program(name):
    text = (ROUND_TRIPS / f"{name}.mlir").read_text()
    expected = upstream(text)
    for printed in (
        text,
        expected,
        upstream(text, "--mlir-print-op-generic", "--mlir-print-debuginfo"),
    ):
        assert upstream(str(parsed(printed))) == expected
