"""TensorFlow's nodes as IR. Calls are inlined, and other functions become subgraphs."""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from xdsl.ir import Region

from lowerline.dialects.tf import OPS, Custom
from lowerline.importers import tensorflow_protos as protos
from lowerline.importers.calls import CallLimits
from lowerline.importers.graph import Graph, topological_order
from lowerline.importers.tensorflow_flow import raised
from lowerline.importers.tensorflow_nodes import (
    CALLS,
    Body,
    Context,
    GraphNode,
    given_attributes,
    own_attributes,
    producer,
    read_body,
)
from lowerline.support import limits
from lowerline.support.errors import ModelError
from lowerline.support.ports import Port
from lowerline.support.stack import recursive

_NO_EFFECT = ("DisableCopyOnRead", "NoOp", "PrintV2", "TensorArrayCloseV3")
_NO_EFFECT += ("Merge", "Placeholder", "VarHandleOp", "VariableV2")
_MAY_FAIL = ("Assert", "CheckNumerics", "CheckNumericsV2", "If", "Case", "While")
WRITES = re.compile(
    r"(Resource)?(StridedSlice)?Assign|(Resource)?((Sparse)?Apply|CountUpTo|Scatter(?!Nd$))"
    r"|DestroyResourceOp|Rng|Stateful(?!PartitionedCall)"
)
"""The ops that change a variable."""


class Library:
    """What all the graphs of one file share."""

    def __init__(self, graph: Any, ops: Iterable[Any] = ()) -> None:
        self.functions = {f.signature.name: f for f in graph.library.function}
        own = {op.name: op for op in (*ops, *(f.signature for f in self.functions.values()))}
        self.signatures = ChainMap(protos.signatures(), own)
        self.nodes = raised(read_body(graph.node, self.signatures).nodes or {})
        self.calls = CallLimits(self._contents)
        self._bodies: dict[str, Body] = {}
        self._holding: dict[tuple[re.Pattern[str], str], bool] = {}

    def body(self, name: str) -> Body:
        if name not in self.functions:
            raise ModelError(f'the function "{name}" is missing')
        if name not in self._bodies:
            function = self.functions[name]
            parameters = [x.name for x in function.signature.input_arg]
            results = [function.ret[x.name] for x in function.signature.output_arg]
            body = read_body(function.node_def, self.signatures, parameters, results)
            after = sorted(function.control_ret.values())
            self._bodies[name] = replace(body, nodes=raised(body.nodes or {}), after=after)
        return self._bodies[name]

    def callee(self, node: GraphNode) -> str | None:
        if node.op in CALLS:
            return node.attributes["f"].func.name
        return node.op if node.op in self.functions else None

    def called(self, call: GraphNode, function: str, inputs: int) -> Body:
        body = self.body(function)
        if (inputs, call.count) != (len(body.parameters), len(body.results)):
            raise ModelError(f'node "{call.name}" does not fit the function "{function}"')
        return body

    def _functions_of(self, op: str, attributes: Mapping[str, Any]) -> list[str]:
        given = (x for key, x in attributes.items() if not key.startswith("_"))
        names = (op, *(f.name for x in given for f in (x.func, *x.list.func) if f.name))
        return [name for name in names if name in self.functions]

    def _contents(self, function: Any) -> tuple[int, list[Any]]:
        names = (x for node in function.node_def for x in self._functions_of(node.op, node.attr))
        return len(function.node_def), [self.functions[x] for x in names]

    @recursive
    def runs(
        self, ops: re.Pattern[str], op: str, attributes: Mapping[str, Any], depth: int = 0
    ) -> bool:
        """Whether a node is one of these ops, or has one in its functions."""
        limits.NESTING.check(depth, "the model")
        functions = self._functions_of(op, attributes)
        for name in (x for x in functions if (ops, x) not in self._holding):
            self._holding[ops, name] = False  # for the calls in its own body
            nodes = self.functions[name].node_def
            self._holding[ops, name] = any(self.runs(ops, x.op, x.attr, depth + 1) for x in nodes)
        is_one = op not in self.functions and bool(ops.match(op))
        return is_one or any(self._holding[ops, name] for name in functions)

    def entering(self, function: str) -> AbstractContextManager[None]:
        return self.calls.entering(self.functions[function], f'the function "{function}"')


def _has_effect(node: GraphNode) -> bool:
    """Whether it matters that the node runs. Ops without a class might write variables."""
    is_known = ("tf", node.op) in OPS or node.op in _NO_EFFECT
    return node.op in _MAY_FAIL or is_write(node.op) or not is_known


def is_write(op: str) -> bool:
    """But for those that stand in for what cannot be imported."""
    return "<" not in op and bool(WRITES.match(op))


@dataclass
class GraphImporter:
    """Adds the nodes of one graph or function to a block, as far as they are needed."""

    library: Library
    graph: Graph
    nodes: Mapping[str, GraphNode]
    prefix: str = ""
    context: Context = frozenset()
    outer: GraphImporter | None = None
    """For a branch or a loop of TensorFlow 1: the scope of the nodes that are not inside it."""
    tokens: dict[str, list[str]] = field(default_factory=dict)
    """For each node added here, its *control tokens*: tensors that depend on its having run."""
    is_stateful: bool = False
    """Whether variables change. Then every control input counts, since it may order a read."""

    def bind(self, tensor: str, value: str) -> None:
        """Map a tensor of this graph to an existing value of the IR."""
        self.graph.values[self.prefix + tensor] = self.graph[value]
        self.tokens[producer(tensor)] = []

    def tensors(self, names: Sequence[str]) -> list[str]:
        """Add what the tensors need, and give their names in the IR."""
        self.add(map(producer, names))
        return [self.prefix + name for name in names]

    def add(self, names: Iterable[str]) -> None:
        def missing(names: Iterable[str]) -> list[str]:
            return [name for name in names if self._scope_with(name) is None]

        for name in topological_order(missing(names), lambda name: missing(self._needs(name))):
            if self._scope_with(name) is None:  # a loop may have added it since
                self._scope_for(self.nodes[name])._add(self.nodes[name])

    def _needs(self, name: str) -> list[str]:
        if name not in self.nodes:
            raise ModelError(f'there is no node "{name}"')
        node = self.nodes[name]
        return [*map(producer, node.inputs), *self._awaited(node.after), *self._captures(node)]

    def _awaited(self, names: Sequence[str]) -> list[str]:
        return [x for x in names if x in self.nodes] if self.is_stateful else self._effects(names)

    def writes(self, tensors: Sequence[str]) -> bool:
        """Whether a variable changes on the way to these tensors."""
        pending, seen = [*map(producer, tensors)], set(self.tokens)
        while pending:
            if (name := pending.pop()) not in seen and (node := self.nodes.get(name)):
                if self.library.runs(WRITES, node.op, node.attributes):
                    return True
                seen.add(name)
                pending += node.sources
                pending += (producer(x) for body in node.bodies.values() for x in body.results)
        return False

    def _captures(self, node: GraphNode) -> Sequence[str]:
        """The outer nodes that its bodies use. Adding them first avoids deep recursion."""

        def needs(name: str) -> list[str]:
            is_inside = name in self.nodes and self.nodes[name].context > node.context
            return self._needs(name) if is_inside and name not in variables else []

        if node.captures is None:
            variables = {producer(x) for body in node.bodies.values() for x in body.parameters}
            results = (producer(x) for body in node.bodies.values() for x in body.results)
            reached = (self.nodes[x] for x in topological_order(results, needs) if x in self.nodes)
            node.captures = [x.name for x in reached if x.context <= node.context]
        return node.captures

    def _scope_with(self, name: str) -> GraphImporter | None:
        return self if name in self.tokens else self.outer and self.outer._scope_with(name)

    def _scope_for(self, node: GraphNode) -> GraphImporter:
        return (
            self.outer._scope_for(node)
            if self.outer and node.context <= self.outer.context
            else self
        )

    def _effects(self, names: Sequence[str]) -> list[str]:
        """The nodes with side effects that a control dependency on these nodes implies.

        Behind an op that computes, only writes count: the rest may lie beyond a signature's inputs.
        """

        def forwards(name: str) -> list[str]:
            node = self.nodes[name]
            stops = node.effects is not None or node.op == "Merge" or _has_effect(node)
            return [] if stops else [x for x in node.sources if x in self.nodes]

        def joined(names: Iterable[str]) -> list[str]:
            return list(dict.fromkeys(x for name in names for x in self.nodes[name].effects or ()))

        def writes(name: str) -> bool:
            return self.library.runs(WRITES, self.nodes[name].op, self.nodes[name].attributes)

        known = [name for name in names if name in self.nodes]
        for name in topological_order(known, forwards):
            if (node := self.nodes[name]).effects is None:
                behind = joined(forwards(name))
                if node.op not in ("Const", "Identity", "NoOp"):
                    behind = list(filter(writes, behind))[:1]
                node.effects = behind + [name] * _has_effect(node)
        return joined(known)

    def _tokens(self, names: Sequence[str]) -> list[str]:
        self.add([*self._awaited(names), *(effects := self._effects(names))])
        tokens = (x for name in effects for x in (self._scope_with(name) or self).tokens[name])
        return list(dict.fromkeys(tokens))

    def _after_tokens(self, name: str, tensors: list[str], tokens: list[str]) -> list[str]:
        """Express control inputs as data flow: an IdentityN takes the tensors and the tokens."""
        if not tokens or not tensors:
            return tensors
        outputs = [
            f"{self.prefix}{name}/after:{port}" for port in range(len(tensors) + len(tokens))
        ]
        self.graph.node(OPS["tf", "IdentityN"], "", [*tensors, *tokens], outputs, {})
        return outputs[: len(tensors)]

    def _add(self, node: GraphNode) -> None:
        name, outputs = self.prefix + node.name, [self.prefix + x for x in node.outputs]
        self.library.calls.count_node(node.name, node.count)
        tokens = self._tokens(node.after)
        inputs = self._after_tokens(node.name, [self.prefix + x for x in node.inputs], tokens)
        if callee := self.library.callee(node):
            tokens += self._inline(node, callee, inputs, outputs)
            # Merge the tokens into one, or they would pile up along a chain of calls.
            self.tokens[node.name] = self._after_tokens(f"{node.name}/done", tokens[:1], tokens[1:])
            return
        if self.is_stateful and node.op in _NO_EFFECT and not outputs:
            self.tokens[node.name] = []
            return
        outputs = outputs or [f"{name}:done"]
        self.tokens[node.name] = outputs[:1] + ([] if inputs else tokens)
        try:
            if node.op == "Const":
                self.graph.constant(outputs[0], node.array)
            else:
                self._op(node, inputs, outputs)
        except protos.UnsupportedType as error:  # it is refused only if an output needs it
            self.graph.node(Custom, name, inputs, outputs, {"op_type": f"{node.op}<{error.name}>"})

    def _op(self, node: GraphNode, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        if is_write(node.op) and not self.is_stateful:
            node = replace(node, op=f"{node.op}<outside a SavedModel>", attributes={})
        op_class = OPS.get(("tf", node.op), Custom)
        signature = self.library.signatures.get(node.op)
        given = given_attributes(node.attributes, signature, op_class is Custom)
        if signature:
            order = [a.name for a in own_attributes(signature) if "func" in a.type]
        else:
            order = [key for key, x in given.items() if x.HasField("func") or x.list.func]
        graphs = [(key, self._region(body)) for key, body in node.bodies.items()]
        for key in (key for key in order if key in given):
            functions = given.pop(key)
            graphs += [(f"{key}*", self._function(f.name)) for f in functions.list.func]
            graphs += [(key, self._function(functions.func.name))] if functions.func.name else []
        attributes = {
            key: x for key, item in given.items() if (x := protos.value(item)) is not None
        }
        if op_class is Custom:
            attributes |= {"op_type": node.op} | (
                {"op_graphs": [key for key, _ in graphs]} if graphs else {}
            )
        regions = [region for _, region in graphs]
        self.graph.node(op_class, self.prefix + node.name, inputs, outputs, attributes, regions)

    def _inner(self, body: Body, graph: Graph, prefix: str) -> GraphImporter:
        nodes = body.nodes or {}
        return GraphImporter(self.library, graph, nodes, prefix, is_stateful=self.is_stateful)

    @recursive
    def _inline(
        self, call: GraphNode, function: str, inputs: Sequence[str], outputs: Sequence[str]
    ) -> list[str]:
        """Inline a call, and return the control tokens of its side effects."""
        body = self.library.called(call, function, len(inputs))
        inner = self._inner(body, self.graph, f"{self.prefix}{call.name}/")
        for parameter, value in zip(body.parameters, inputs):
            inner.bind(parameter, value)
        with self.library.entering(function):
            results, tokens = inner.tensors(body.results), inner._tokens(body.after)
        for output, result in zip(outputs, inner._after_tokens("return", results, tokens)):
            self.graph.node(OPS["tf", "Identity"], self.prefix + call.name, [result], [output], {})
        return tokens

    def _function(self, function: str) -> Region:
        body = self.library.body(function)
        with self.library.entering(function):
            return self._inner(body, self._graph(body, ""), "")._finished(body)

    @recursive
    def _region(self, body: Body) -> Region:
        graph = self._graph(body, self.prefix)
        inner = replace(
            self, graph=graph, context=self.context | body.context, outer=self, tokens={}
        )
        return inner._finished(body)

    def _graph(self, body: Body, prefix: str) -> Graph:
        return Graph([Port(prefix + name, None, None) for name in body.parameters], self.graph)

    def _finished(self, body: Body) -> Region:
        self.tokens |= {producer(name): [] for name in body.parameters}
        if not (results := self.tensors(body.results)):  # an op needs a result to be kept
            self.graph.constant("return:done", np.array(True))
            results = ["return:done"]
        first = self._after_tokens("return", results[:1], self._tokens(body.after))
        return self.graph.subgraph([*first, *results[1:]])
