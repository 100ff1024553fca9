"""What a model's variables and lookup tables hold once TensorFlow has loaded it.

Loading runs the saver's restore op and then the init op. Here that run is traced: each node that it
reaches is copied, with the variables that it reads replaced by the values that they have by then.
A variable then starts from its last value, which folds to a constant when the model is compiled.
A table is the keys and the values that were last put into it.
"""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from lowerline.importers import tensorflow_protos as protos
from lowerline.importers import tensorflow_vocabulary as vocabulary
from lowerline.importers.graph import Graph, topological_order
from lowerline.importers.state import Variable
from lowerline.importers.tensorflow_checkpoint import Checkpoint
from lowerline.importers.tensorflow_graph import WRITES, Library
from lowerline.importers.tensorflow_nodes import Body, GraphNode, producer, with_port
from lowerline.importers.tensorflow_tables import READS, TABLES
from lowerline.support import limits
from lowerline.support.errors import ModelError
from lowerline.support.files import WeightFiles
from lowerline.support.stack import recursive
from lowerline.support.strings import as_bytes, as_string, quoted, string_array

_INIT_OP = "__saved_model_init_op"
_INIT_COLLECTIONS = ("saved_model_main_op", "legacy_init_op")
_ASSETS = "saved_model_assets"
_FILLS = re.compile(r"(InitializeTable(FromTextFile)?|LookupTableImport)(V2)?$")
_VARIABLES = ("VarHandleOp", "Variable", "VariableV2")
_ANONYMOUS = b"cd2c89b7-88b7-44c8-ad83-06c2a9158347"
"""As a `shared_name`, it shares nothing."""
_ASSIGNMENTS = {"Assign": None, "AssignAdd": "AddV2", "AssignSub": "Sub"}
_DRAWS = re.compile("Random|TruncatedNormal|Multinomial")
"""Copying one of these ops would give a variable a different value in each run."""


@dataclass(frozen=True)
class _Resource:
    container: bytes
    name: bytes

    @staticmethod
    def of(node: GraphNode) -> "_Resource":
        container, shared = (node.attribute(key).s for key in ("container", "shared_name"))
        return _Resource(container, node.name.encode() if shared in (b"", _ANONYMOUS) else shared)


_Value = str | _Resource
"""A tensor among the copies, or a reference to a variable or a table."""


@dataclass
class _Frame:
    """One run of the graph, or one call of a function."""

    nodes: Mapping[str, GraphNode]
    prefix: str
    checkpoint: Checkpoint | None
    """What RestoreV2 reads. Only the saver is given the folder's own."""
    values: dict[str, _Value] = field(default_factory=dict)
    done: set[str] = field(default_factory=set)


@dataclass
class _Table:
    node: GraphNode
    markers: Sequence[_Value]
    """Of a dense table: the keys of its empty and its deleted buckets."""
    contents: Sequence[str] = ()
    """Its keys and its values."""


class _Tracer:
    def __init__(self, library: Library, files: WeightFiles) -> None:
        self.library, self.files = library, files
        self.tables: dict[_Resource, _Table] = {}
        self.copies: dict[str, GraphNode] = {}
        self.state: dict[_Resource, str] = {}
        self.depth = 0

    def add(self, node: GraphNode) -> str:
        """Add a node to the trace, and return its first output."""
        self.copies[node.name] = node
        return f"{node.name}:0"

    def constant(self, name: str, read: Callable[[], np.ndarray]) -> str:
        return self.add(GraphNode(name, "Const", [], read=cache(read)))

    def unsupported(self, name: str, op: str, why: str, count: int = 1) -> str:
        """A node that has no rule, so that only the signatures which need it are refused."""
        return self.add(GraphNode(name, f"{op}<{why}>", [], count=count))

    def read(self, value: _Value) -> str:
        if isinstance(value, str):
            return value
        if value in self.state:
            return self.state[value]
        name = f"{value.name.decode(errors='replace')} (variable)"
        return self.unsupported(name, "Variable", "never initialized")

    def run(self, frame: _Frame, targets: Iterable[str]) -> None:
        """Trace nodes. The file's order decides where no dependency orders a read and a write."""

        def needs(name: str) -> list[str]:
            if name not in frame.nodes:
                raise ModelError(f'there is no node "{name}"')
            return [x for x in frame.nodes[name].sources if x not in frame.done]

        limits.NESTING.check(self.depth, "the model")
        self.depth += 1
        needed = set(topological_order((x for x in targets if x not in frame.done), needs))
        for name in topological_order((x for x in frame.nodes if x in needed), needs):
            if name not in frame.done:  # a branch may have run it since
                node = frame.nodes[name]
                self.library.calls.count_node(name, node.count)
                frame.values.update(zip(node.outputs, self.step(frame, node)))
                frame.done.add(name)
        self.depth -= 1

    def step(self, frame: _Frame, node: GraphNode) -> Sequence[_Value]:
        name, inputs = frame.prefix + node.name, [frame.values[x] for x in node.inputs]
        if node.op in _VARIABLES:
            return [_Resource.of(node)]
        if TABLES.match(node.op):
            self.tables.setdefault(_Resource.of(node), _Table(node, inputs))
            return [_Resource.of(node)]
        if _FILLS.match(node.op) and (table := self.tables.get(inputs[0])):  # pyright: ignore
            table.contents = self.filled(name, node, table, inputs[1:])
            return []
        if node.op == "ReadFile" and (path := self.known(inputs[0])) is not None:
            data = as_string(self.file(path, "the file")[0])
            return [self.constant(name, partial(string_array, [data], ()))]
        if node.op in ("Identity", "IdentityN"):
            return inputs
        if node.op == "ReadVariableOp":
            return [self.read(inputs[0])]
        if node.op in ("VarIsInitializedOp", "IsVariableInitialized"):
            return [self.constant(name, partial(np.array, inputs[0] in self.state))]
        if (op := node.op.removesuffix("VariableOp")) in _ASSIGNMENTS:
            return [self.assign(name, _ASSIGNMENTS[op], *inputs[:2])]
        if node.op == "RestoreV2" and frame.checkpoint:
            return self.restore(frame.checkpoint, name, node, inputs)
        if callee := self.library.callee(node):
            return self.call(frame, node, callee, inputs)
        if node.op in ("If", "StatelessIf") and (arm := self.arm_taken(inputs[0])):
            if arm in node.bodies:
                return self.results(frame, node.bodies[arm])
            return self.call(frame, node, node.attribute(arm).func.name, inputs[1:])
        return self.copy(frame, name, node, inputs)

    def assign(self, name: str, op: str | None, target: _Value, value: _Value) -> _Resource:
        if not isinstance(target, _Resource):
            raise ModelError(f'cannot tell which variable node "{name}" assigns')
        new = self.read(value)
        self.state[target] = self.add(GraphNode(name, op, [self.read(target), new])) if op else new
        return target

    def known(self, value: _Value) -> np.ndarray | None:
        node = self.copies.get(producer(self.read(value)))
        return node.array if node and node.op == "Const" else None

    def restore(
        self, checkpoint: Checkpoint, name: str, node: GraphNode, inputs: Sequence[_Value]
    ) -> list[str]:
        keys, slices = (self.known(x) for x in inputs[1:3])
        if keys is None or slices is None or not keys.size == slices.size == node.count:
            raise ModelError(f'node "{node.name}" does not name all that it restores')

        def read(port: int) -> np.ndarray:
            texts = keys.flat[port], slices.flat[port]
            array = checkpoint.read(*map(as_bytes, texts))
            if array.dtype != protos.dtype(node.attribute("dtypes").list.type[port]):
                raise ModelError(f'the variable "{texts[0]}" is saved with another element type')
            return array

        return [self.constant(f"{name}/{k}", partial(read, k)) for k in range(node.count)]

    def file(self, path: np.ndarray, kind: str) -> tuple[bytes, str]:
        """Its bytes, and what messages call it."""
        if path.size != 1 or not isinstance(name := path.item(), str | bytes):
            raise ModelError(f"the name of {kind} must be one string")
        subject = f"{kind} {quoted(name)}"
        return self.files.read(os.fsdecode(name), subject).tobytes(), subject

    def types(self, table: _Table) -> list[np.dtype]:
        return [protos.dtype(table.node.attribute(x).type) for x in ("key_dtype", "value_dtype")]

    def filled(
        self, name: str, node: GraphNode, table: _Table, inputs: Sequence[_Value]
    ) -> Sequence[str]:
        """The contents that an initializer or the saver gives a table."""
        known: list[Any] = [self.known(x) for x in (*inputs, *table.markers)]
        kind, is_known = table.node.op, all(x is not None for x in known)
        if "TextFile" in node.op and is_known:
            data, subject = self.file(known[0], "the vocabulary file")
            contents = vocabulary.read_vocabulary(data, node, self.types(table), subject)
        elif "Dense" in kind and is_known and all(x.ndim == 0 for x in known[2:]):
            shape = protos.shape(table.node.attribute("value_shape").shape) or []
            contents = vocabulary.occupied((known[0], known[1]), known[2:], shape)
        elif "TextFile" in node.op:
            return [self.unsupported(name, node.op, "of a file whose name is computed")] * 2
        elif "Dense" in kind:
            return [self.unsupported(name, kind, "whose keys are vectors")] * 2
        elif "Mutable" not in kind and is_known:
            contents = vocabulary.distinct(*known[:2], subject=f'the table "{table.node.name}"')
        else:
            return [self.read(x) for x in inputs[:2]]
        return [self.constant(f"{name}/{k}", x.view) for k, x in enumerate(contents)]

    def table(self, node: GraphNode) -> GraphNode:
        """What stands for a table: it gives a token for a handle, the keys and the values."""
        table, name = self.tables.get(_Resource.of(node), _Table(node, ())), f"({node.name})"
        if not table.contents and "Mutable" in node.op:
            shapes = [0], [0, *protos.sizes_of(node.attribute("value_shape").shape, name)]
            arrays = enumerate(map(np.zeros, shapes, self.types(table)))
            table.contents = [self.constant(f"{name}/{k}", x.view) for k, x in arrays]
        contents = table.contents or [self.unsupported(name, node.op, "never initialized")] * 2
        token = self.constant(f"{name}/handle", partial(np.array, False))
        return GraphNode(node.name, "IdentityN", [token, *contents], count=3)

    def with_tables(self) -> dict[str, GraphNode]:
        """The file's nodes with their tables as they are now, and the copies."""
        nodes = self.library.nodes
        tables = {name: self.table(x) for name, x in nodes.items() if TABLES.match(x.op)}
        return {**nodes, **self.copies, **tables}

    def arm_taken(self, condition: _Value) -> str | None:
        """An initializer that reads another variable first asks whether that one is initialized."""
        while (node := self.copies[producer(self.read(condition))]).op == "Squeeze":
            condition = node.inputs[0]
        if (holds := self.known(condition)) is None or holds.ndim:
            return None
        return "then_branch" if holds else "else_branch"

    def results(self, frame: _Frame, body: Body) -> list[_Value]:
        self.run(frame, [*map(producer, body.results), *body.after])
        return [frame.values[x] for x in body.results]

    @recursive
    def call(
        self, frame: _Frame, node: GraphNode, function: str, inputs: Sequence[_Value]
    ) -> list[_Value]:
        body = self.library.called(node, function, len(inputs))
        given = dict(zip(body.parameters, inputs))
        prefix, done = f"{frame.prefix}{node.name}/", set(map(producer, given))
        with self.library.entering(function):
            return self.results(
                _Frame(body.nodes or {}, prefix, frame.checkpoint, given, done), body
            )

    def copy(
        self, frame: _Frame, name: str, node: GraphNode, inputs: Sequence[_Value]
    ) -> list[str]:
        def runs(ops: re.Pattern[str], node: GraphNode) -> bool:
            return self.library.runs(ops, node.op, node.attributes)

        count = max(node.count, 1)
        written = [x for x in inputs if isinstance(x, _Resource) and runs(WRITES, node)]
        inside = (x for x in frame.nodes.values() if x.context > node.context)
        if node.bodies and any(runs(WRITES, x) for x in inside):
            written = list(self.state)  # a body of TensorFlow 1 reaches any variable
        tables = [self.tables[x] for x in inputs if x in self.tables]
        if written or tables or node.bodies or runs(_DRAWS, node):
            unknown = self.unsupported(name, node.op, "while loading", count)
            for table in () if READS.match(node.op) else tables:
                table.contents = [unknown] * 2
            self.state |= dict.fromkeys(written, unknown)
        else:
            operands = [self.read(x) for x in inputs]
            self.add(GraphNode(name, node.op, operands, [], node.attributes, count))
        return self.copies[name].outputs


def _init_op(meta: Any) -> list[str]:
    """The name of the init op's node, if there is one."""
    if _INIT_OP in meta.signature_def:
        names = [x.name for x in meta.signature_def[_INIT_OP].outputs.values()]
    elif keys := [key for key in _INIT_COLLECTIONS if key in meta.collection_def]:
        names = meta.collection_def[keys[0]].node_list.value
    else:
        return []
    if len(names) != 1:
        raise ModelError(f"a SavedModel can have one init op, but this one has {len(names)}")
    return [producer(with_port(names[0]))]


def _assets(meta: Any) -> dict[str, str]:
    """The tensors that loading feeds with the paths of the files in the folder `assets`."""
    packed = meta.collection_def[_ASSETS].any_list.value if _ASSETS in meta.collection_def else ()
    listed = meta.asset_file_def or [protos.parse("AssetFileDef", x.value) for x in packed]
    return {with_port(x.tensor_info.name): f"assets/{x.filename}" for x in listed}


def handles(nodes: Mapping[str, GraphNode], graph: Graph) -> dict[SSAValue, Variable]:
    """Those that a signature's graph has. Each is the value that loading has given its variable."""
    variables: dict[_Resource, Variable] = {}
    declared = {graph.values.get(x.outputs[0]): x for x in nodes.values() if x.op in _VARIABLES}
    found = {}
    for value in (x for op in graph.block.ops for x in op.results if x in declared):
        node = declared[value]
        if (key := _Resource.of(node)) not in variables:
            name, types = key.name.decode(errors="replace"), []
            if {"dtype", "shape"} <= node.attributes.keys():
                with suppress(protos.UnsupportedType):
                    shape = protos.shape(node.attributes["shape"].shape)
                    types.append(protos.port(name, node.attributes["dtype"].type, shape))
            variables[key] = Variable(name, value, types, node.op == "VarHandleOp")
        found[value] = variables[key]
    return found


def initialized(library: Library, path: Path) -> Mapping[str, GraphNode]:
    """The nodes of a GraphDef, once the initializers of its tables have run."""
    tracer, nodes = _Tracer(library, WeightFiles(path)), library.nodes
    frame = _Frame(nodes, "(init)/", None)
    for node in (x for x in nodes.values() if _FILLS.match(x.op) and not x.context):
        try:
            tracer.run(frame, [node.name])
        except ModelError as error:  # it matters only if an output needs the table
            unknown = tracer.unsupported(frame.prefix + node.name, node.op, str(error))
            if table := tracer.tables.get(frame.values.get(node.inputs[0])):  # pyright: ignore
                table.contents = [unknown] * 2
            tracer.depth = 0
    return tracer.with_tables()


def loaded(library: Library, meta: Any, path: Path) -> Mapping[str, GraphNode]:
    """The nodes of a meta graph, in which each variable and table is what loading makes it."""
    tracer, nodes, checkpoint = _Tracer(library, WeightFiles(path)), library.nodes, Checkpoint(path)
    assets = {
        tensor: tracer.constant(f"(asset)/{producer(tensor)}", partial(string_array, [file], ()))
        for tensor, file in _assets(meta).items()
    }

    def frame(prefix: str, checkpoint: Checkpoint | None) -> _Frame:
        return _Frame(nodes, prefix, checkpoint, dict(assets), set(map(producer, assets)))

    variables = {name: _Resource.of(x) for name, x in nodes.items() if x.op in _VARIABLES}
    if restore := meta.saver_def.restore_op_name:
        tracer.run(frame("(restore)/", checkpoint), [producer(with_port(restore))])
    else:  # TensorFlow makes a saver, whose keys are the names of the nodes
        for name, variable in variables.items():
            read = partial(checkpoint.read, name.encode())
            tracer.state[variable] = tracer.constant(f"(restore)/{name}", read)
    tracer.run(frame("(init)/", None), _init_op(meta))

    def final(name: str, variable: _Resource) -> GraphNode:
        source = tracer.copies[producer(value := tracer.read(variable))]
        return (
            replace(source, name=name)
            if source.op == "Const"
            else GraphNode(name, "Identity", [value])
        )

    values = {name: final(name, variable) for name, variable in variables.items()}
    return tracer.with_tables() | values
