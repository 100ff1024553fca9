"""Which ops are a model's nodes, and names that tell them apart."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import reduce
from operator import and_

from xdsl.dialects import arith, func
from xdsl.dialects.builtin import ModuleOp, TensorType
from xdsl.ir import Operation

from lowerline.dialects import ll, signature
from lowerline.dialects.source import SourceOp
from lowerline.lowering.cpu.kernels.modules import kernels_in
from lowerline.support.locations import Origin, fused, node_location, origin, origins

_WORD = re.compile(r".{1,20}?(?:[/;:]+|[._-](?!\d)|$)|.{1,20}", re.DOTALL)
"""With the separator after it. A number stays with its word, as in `layer.3/`."""


def nodes_in(module: ModuleOp) -> list[Operation]:
    """Without constants and subgraphs. In upstream MLIR, they are the ops that make tensors, and at
    the stage `kernels`, the calls."""
    kernels = kernels_in(module)

    def is_node(op: Operation) -> bool:
        if isinstance(op, SourceOp):
            return op.op_type != "Constant"
        if isinstance(op, func.CallOp) and op.callee.string_value() in kernels:
            return True
        is_constant = isinstance(op, ll.ConstantOp | arith.ConstantOp)
        return not is_constant and any(isinstance(x, TensorType) for x in op.result_types)

    return [op for x in signature.entry_point(module).body.blocks for op in x.ops if is_node(op)]


def name_nodes(module: ModuleOp) -> None:
    """Give each node a location of its own: the second Conv named "c" becomes "c (2)"."""
    ops = [
        op
        for node in nodes_in(module)
        for op in node.walk()
        if op is node or isinstance(op, SourceOp)
    ]
    taken, counts = set(map(_origin, ops)), Counter[Origin]()
    for op in ops:
        name, kind = first = own = _origin(op)
        counts[first] += 1
        if counts[first] == 1:
            op.location = fused(node_location(*own), op.location)
            continue
        while (own := (f"{name} ({counts[first]})", kind)) in taken:
            counts[first] += 1
        taken.add(own)
        op.location = node_location(*own)


def _origin(op: Operation) -> Origin:
    if isinstance(op, func.CallOp) and not origins(op):
        return op.callee.string_value(), op.name
    return origin(op)


def short_names(nodes: Iterable[Origin], length: int) -> dict[Origin, str]:
    """Names of about that length. The words that most nodes of an op share go first, and a word
    stays if no other tells two of them apart. A last word that only repeats the op always goes.

    /encoder/layer.3/attention/self/query/MatMul   ->   layer.3/…query
    """
    by_op: dict[str, list[str]] = defaultdict(list)
    for name, op in dict.fromkeys(nodes):
        by_op[op].append(name)
    return {
        (name, op): short
        for op, names in by_op.items()
        for name, short in zip(names, _shortened(names, op.rpartition(".")[2], length))
    }


def _shortened(names: list[str], op: str, length: int) -> list[str]:
    words = [_words(name, op) for name in names]
    holders: dict[tuple[str, int], int] = defaultdict(int)  # with a bit for each name
    for k, own in enumerate(words):
        for word in own:
            holders[word] |= 1 << k

    def matches(kept: Iterable[tuple[str, int]]) -> int:
        return reduce(and_, map(holders.__getitem__, kept), (1 << len(names)) - 1)

    def spelled(own: list[tuple[str, int]], kept: set[tuple[str, int]]) -> str:
        text = "".join(word[0] if word in kept else "…" for word in own)
        return re.sub("…+", "…", text).strip("…/;:") or text

    def shorten(name: str, own: list[tuple[str, int]]) -> str:
        kept, alike, name = set(own), matches(own), name.lstrip("/") or name
        for word in sorted(own, key=lambda word: (word[0] != op, -holders[word].bit_count())):
            is_due = len(name) > length or word[0] == op
            if (
                is_due
                and any(x.strip("/") for x, _ in kept - {word})
                and matches(kept - {word}) == alike
            ):
                kept.remove(word)
                name = spelled(own, kept)
        return name

    shorts = [*map(shorten, names, words)]
    counts = Counter(shorts)  # names may differ only in the order of their words
    return [short if counts[short] == 1 else name for name, short in zip(names, shorts)]


def _words(name: str, op: str) -> list[tuple[str, int]]:
    """Each with the number of its equals before it. A last `/Add_1` is `Add` and `_1`."""
    words: list[str] = _WORD.findall(name)
    if len(words) > 2 and re.fullmatch(rf"{re.escape(op)}_\d+", words[-1]):
        words[-1:] = op, words[-1].removeprefix(op)
    return [(word, words[:k].count(word)) for k, word in enumerate(words)]
