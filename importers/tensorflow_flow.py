"""Raises the control flow of TensorFlow 1 to If and While nodes.

There, a Switch sends a tensor down one of two paths and a Merge forwards whichever arrives. A loop
is a cycle of them that tensors Enter and Exit. So a node's *context*, the branches and loops that
enclose it, follows from its inputs.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from lowerline.importers.graph import topological_order
from lowerline.importers.tensorflow_nodes import Body, Context, GraphNode, origin, producer
from lowerline.support import limits

_FLOW = ("Switch", "Merge", "Enter", "Exit", "NextIteration", "LoopCond")
_LOOP = -1
"""In a context, it is paired with a loop's name, as a branch's port is with its predicate."""


def raised(nodes: Mapping[str, GraphNode]) -> Mapping[str, GraphNode]:
    """The graph without cycles. Nodes that fit no pattern stay, as ops that have no rule."""
    if not any(node.op.removeprefix("Ref") in _FLOW for node in nodes.values()):
        return nodes
    return _Raiser(nodes).run()


class _Raiser:
    def __init__(self, nodes: Mapping[str, GraphNode]) -> None:
        self.nodes = {name: replace(x, op=x.op.removeprefix("Ref")) for name, x in nodes.items()}
        self.frames: dict[str, str] = {}
        """The loop of each Enter, and of each Merge and Switch of a loop's variables."""
        self.levels: dict[str, int] = {}
        """The most Merges on any path to each node. Merges of one level are independent."""
        self.loops: dict[str, list[GraphNode]] = defaultdict(list)
        self.exits: dict[str, list[GraphNode]] = defaultdict(list)
        self.predicates: dict[str, str] = {}
        self.branches: dict[tuple[Context, str, int], list[GraphNode]] = defaultdict(list)

    def source(self, tensor: str) -> GraphNode:
        name = producer(tensor)
        return self.nodes.get(name) or GraphNode(name, "Parameter", [])

    def context(self, tensor: str) -> Context:
        node = self.source(tensor)
        if node.op != "Switch" or node.name in self.frames:
            return node.context
        return node.context | {(origin(self.nodes, node.inputs[1]), int(tensor[-1]))}

    def forward_sources(self, name: str) -> list[str]:
        sources = (x for x in self.nodes[name].sources if x in self.nodes)
        is_merge = self.nodes[name].op == "Merge"
        return [x for x in sources if not (is_merge and self.nodes[x].op == "NextIteration")]

    def run(self) -> dict[str, GraphNode]:
        result = dict(self.nodes)
        copies: dict[str, str] = {}  # the Switches' outputs, which consumers can bypass
        for node in map(
            self.nodes.__getitem__, topological_order(self.nodes, self.forward_sources)
        ):
            self.place(node)
            if node.op == "Switch":
                copies |= dict.fromkeys(node.outputs, copies.get(node.inputs[0], node.inputs[0]))
                result[node.name] = replace(node, op="NoOp", inputs=[], count=0)
            elif node.op in ("Enter", "NextIteration", "LoopCond"):
                result[node.name] = replace(node, op="Identity", attributes={})
        for frame, merges in self.loops.items():
            result |= self.loop(frame, merges) if frame in self.predicates else {}
        for (_, predicate, _), merges in self.branches.items():
            result |= self.branch(predicate, merges)

        def direct(tensors: Sequence[str]) -> list[str]:
            return [copies.get(x, x) for x in tensors]

        for node in result.values():
            node.inputs, node.origin = direct(node.inputs), None
            for body in node.bodies.values():
                body.results = direct(body.results)
        return result

    def place(self, node: GraphNode) -> None:
        """Find a node's context, and note the Merges."""
        sources = self.forward_sources(node.name)
        self.levels[node.name] = max(map(self.levels.__getitem__, sources), default=0)
        node.context = frozenset().union(
            *map(self.context, node.inputs), *(self.nodes[x].context for x in node.after)
        )
        limits.NESTING.check(len(node.context), "the model")
        first = producer(node.inputs[0]) if node.inputs else ""
        if node.op == "Enter":
            self.frames[node.name] = frame = node.attributes["frame_name"].s.decode("latin-1")
            node.context |= {(frame, _LOOP)}
        elif node.op == "Switch" and (condition := self.source(node.inputs[1])).op == "LoopCond":
            if frame := self.frames.get(first):
                self.frames[node.name], self.predicates[frame] = frame, condition.inputs[0]
        elif node.op == "Exit" and first in self.frames:
            node.context -= {(self.frames[first], _LOOP)}
            self.exits[self.frames[first]].append(node)
        elif node.op == "Merge":
            self.levels[node.name] += 1
            if len(node.inputs) != 2 or not self.note_merge(node):
                node.context = frozenset()

    def note_merge(self, node: GraphNode) -> bool:
        """Whether it fits a pattern. Its initial or false input is put first."""
        for inputs in (node.inputs, node.inputs[::-1]):
            if [self.source(x).op for x in inputs] == ["Enter", "NextIteration"]:
                node.inputs = inputs
                self.frames[node.name] = frame = self.frames[producer(inputs[0])]
                self.loops[frame].append(node)
                return True
            false, true = map(self.context, inputs)
            for predicate in sorted(p for p, port in false if port == 0 and (p, 1) in true):
                node.inputs = inputs
                node.context -= {(predicate, 0), (predicate, 1)}
                self.branches[node.context, predicate, self.levels[node.name]].append(node)
                return True
        return False

    def loop(self, frame: str, merges: Sequence[GraphNode]) -> dict[str, GraphNode]:
        inside = frozenset().union(*(merge.context for merge in merges))
        variables = [merge.outputs[0] for merge in merges]
        loop = GraphNode(
            f"{merges[0].name} loop",
            "While",
            [self.source(merge.inputs[0]).inputs[0] for merge in merges],
            count=len(merges),
            context=inside - {(frame, _LOOP)},
            bodies={
                "cond": Body(variables, [self.predicates[frame]], context=inside),
                "body": Body(variables, [merge.inputs[1] for merge in merges], context=inside),
            },
        )
        made, last = {loop.name: loop}, dict(zip(variables, loop.outputs))
        for node in self.exits[frame]:
            if result := last.get(self.source(node.inputs[0]).inputs[0]):
                made[node.name] = GraphNode(node.name, "Identity", [result], context=loop.context)
        return made

    def branch(self, predicate: str, merges: Sequence[GraphNode]) -> dict[str, GraphNode]:
        outside = merges[0].context
        bodies = {
            name: Body([], [x.inputs[port] for x in merges], context=outside | {(predicate, port)})
            for name, port in (("then_branch", 1), ("else_branch", 0))
        }
        branch = GraphNode(
            f"{merges[0].name} branch", "If", [predicate], [], {}, len(merges), outside, bodies
        )
        results = zip(merges, branch.outputs)
        made = [GraphNode(merge.name, "Identity", [x], context=outside) for merge, x in results]
        return {node.name: node for node in (branch, *made)}
