"""Places the graph's boxes and edges, with Graphviz's dot.

A model is far taller than wide, so it is cut into columns, which read like a newspaper's. An edge
to another column, or to a box far below, ends in a label that stands for its other end. That also
bounds dot's time, which grows quickly with the number of groups and the length of the edges.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

from lowerline.support.errors import InputError

_BOX, _LABEL, _MARGIN, _GUTTER = (128, 24), (104, 16), 15, 48
_LEAST_RANKS, _LONGEST_EDGE, _MOST_GROUPS = 24, 32, 256
_COLUMN_RANKS = 8  # a column is about as wide as so many ranks are tall
_POINTS = 72  # of an inch

Rectangle = tuple[float, float, float, float]
"""Left, top, width and height."""


@dataclass
class Drawing:
    width: float = 0
    height: float = 0
    boxes: dict[int, Rectangle] = field(default_factory=dict)
    outlines: dict[int, Rectangle] = field(default_factory=dict)
    """Of each group, by its leader."""
    labels: list[tuple[int, list[int], Rectangle]] = field(default_factory=list)
    """The node that a label is tied to, and those that it stands for."""
    edges: list[tuple[int, list[int], list[float]]] = field(default_factory=list)
    """The node at one end, those at the other, and each x and y of a cubic Bézier curve."""


def lay_out(reads: Mapping[int, Sequence[int]], leaders: Mapping[int, int]) -> Drawing:
    """`reads` has the sources of each box, which have lower numbers."""
    ranks = _ranks(reads)
    groups: dict[int, list[int]] = defaultdict(list)
    for node in reads:
        groups[leaders.get(node, node)].append(node)
    starts = _column_starts(reads, ranks, groups)
    columns: list[dict[int, list[int]]] = [{} for _ in starts]
    for leader, members in groups.items():
        last = max(ranks[x] for x in members)
        columns[sum(start <= last for start in starts) - 1][leader] = members
    readers: dict[int, list[int]] = defaultdict(list)
    for node, sources in reads.items():
        for source in sources:
            readers[source].append(node)
    layout = Drawing()
    for column in columns:
        for start in range(0, len(column), _MOST_GROUPS):
            part = dict([*column.items()][start : start + _MOST_GROUPS])
            _add_column(layout, part, reads, readers, ranks)
    return layout


def _ranks(reads: Mapping[int, Sequence[int]]) -> dict[int, int]:
    """Each box is just above its first reader, and one that has none just below its sources."""
    ranks: dict[int, int] = {}
    rank = 0  # a box with no sources starts beside the one before it
    for node, sources in reads.items():
        rank = ranks[node] = max((ranks[x] + 1 for x in sources), default=rank)
    latest: dict[int, int] = {}
    for node in reversed([*reads]):
        ranks[node] = latest.get(node, ranks[node])
        for x in reads[node]:
            latest[x] = min(latest.get(x, ranks[node]), ranks[node] - 1)
    return ranks


def _column_starts(
    reads: Mapping[int, Sequence[int]], ranks: Mapping[int, int], groups: Mapping[int, list[int]]
) -> list[int]:
    """For a drawing that is about square. A column starts where it cuts the fewest edges."""
    count = 1 + max(ranks.values(), default=0)
    spans = [(ranks[x], ranks[node]) for node, sources in reads.items() for x in sources]
    spans += [(min(own := [ranks[x] for x in members]), max(own)) for members in groups.values()]
    changes = [0] * (count + 1)
    for top, bottom in spans:
        changes[top + 1] += 1
        changes[bottom + 1] -= 1
    cut, height = [*accumulate(changes)], max(_LEAST_RANKS, math.isqrt(count * _COLUMN_RANKS))
    starts = [0]
    while (due := starts[-1] + height) + height // 4 < count:
        nearby = range(due - height // 4, due + height // 4)
        starts.append(min(nearby, key=lambda rank: (cut[rank], abs(rank - due))))
    return starts


def _add_column(
    layout: Drawing,
    groups: Mapping[int, list[int]],
    reads: Mapping[int, Sequence[int]],
    readers: Mapping[int, Sequence[int]],
    ranks: Mapping[int, int],
) -> None:
    """Graphviz gets only numbers, and no text from the model."""
    try:
        from pygraphviz import AGraph
    except ImportError as error:
        raise InputError(f"cannot load Graphviz: {error}") from error

    graph: Any = AGraph(
        directed=True, ranksep=0.2, nodesep=0.2, newrank=True, nslimit=8, mclimit=0.5
    )
    graph.node_attr.update(shape="box", fixedsize=True, label="")
    graph.edge_attr.update(arrowhead="none")
    leaders = {node: leader for leader, members in groups.items() for node in members}
    labels: dict[str, tuple[int, list[int]]] = {}
    edges: dict[tuple[str, str], tuple[int, list[int]]] = {}

    def add_box(name: str, size: tuple[int, int]) -> str:
        graph.add_node(name, width=size[0] / _POINTS, height=size[1] / _POINTS)
        return name

    def add_label(node: int, others: list[int]) -> str:
        labels[name := f"label{len(labels)}"] = node, others
        return add_box(name, _LABEL)

    def is_near(source: int, reader: int) -> bool:
        are_here = source in leaders and reader in leaders
        return are_here and ranks[reader] - ranks[source] <= _LONGEST_EDGE

    for node in sorted(leaders):
        add_box(str(node), _BOX)
        edges |= {(str(x), str(node)): (x, [node]) for x in reads[node] if is_near(x, node)}
        if far := [x for x in reads[node] if not is_near(x, node)]:
            edges[add_label(node, far), str(node)] = node, far
        if far := [x for x in readers[node] if not is_near(node, x)]:
            edges[str(node), add_label(node, far)] = node, far
    for (tail, head), (node, (other, *_)) in edges.items():
        graph.add_edge(tail, head, weight=4 if abs(ranks[other] - ranks[node]) == 1 else 1)
    clusters = {
        leader: graph.add_subgraph([*map(str, members)], f"cluster{leader}", margin=_MARGIN)
        for leader, members in groups.items()
        if len(members) > 1
    }
    graph.layout("dot")

    *_, width, height = _numbers(graph.graph_attr["bb"])
    left = layout.width + _GUTTER * bool(layout.width)
    layout.width, layout.height = left + width, max(layout.height, height)

    def points(text: str | None) -> list[float]:
        """Graphviz's y goes up."""
        return [round(height - x if k % 2 else left + x, 1) for k, x in enumerate(_numbers(text))]

    def around(name: str, size: tuple[int, int]) -> Rectangle:
        x, y = points(graph.get_node(name).attr["pos"])
        return round(x - size[0] / 2, 1), round(y - size[1] / 2, 1), *size

    layout.boxes |= {node: around(str(node), _BOX) for node in leaders}
    layout.labels += [(*ends, around(name, _LABEL)) for name, ends in labels.items()]
    layout.edges += [(*ends, points(graph.get_edge(*x).attr["pos"])) for x, ends in edges.items()]
    for leader, cluster in clusters.items():
        x, bottom, right, y = points(cluster.graph_attr["bb"])
        layout.outlines[leader] = x, y, round(right - x, 1), round(bottom - y, 1)


def _numbers(text: str | None) -> list[float]:
    return [*map(float, (text or "").replace(",", " ").split())]
