"""TFLite and Circle models. Circle's schema extends TFLite's, so it reads both."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from circle_schema.v0_10 import circle
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Region, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from lowerline.dialects import signature
from lowerline.dialects.source import SourceOp
from lowerline.dialects.tfl import OPS, Custom
from lowerline.dialects.variables import TFLITE_STATES
from lowerline.importers import tflite_tensors as tensors
from lowerline.importers.calls import CallLimits
from lowerline.importers.graph import Graph
from lowerline.importers.state import Threader, Variable
from lowerline.importers.tflite_options import builtin_options, custom_options, enum_names
from lowerline.importers.tflite_tables import BLOCKWISE, unpack_model
from lowerline.importers.tflite_tensors import integers
from lowerline.support.attributes import to_attribute
from lowerline.support.dtypes import I16
from lowerline.support.errors import ModelError
from lowerline.support.mapped_files import mapped
from lowerline.support.ports import Port
from lowerline.support.stack import recursive

_BUILTINS = enum_names("BuiltinOperator")
_RESCALING = ("QUANTIZE", "DEQUANTIZE")
_INT16_OPTIONS = {"pot_scale_int16", "quantized_bias_type"}
"""Every file has them, but they mean nothing for other types."""
_VARIABLE_OPS = {
    "ASSIGN_VARIABLE": (2, 0),
    "CALL_ONCE": (0, 0),
    "READ_VARIABLE": (1, 1),
    "VAR_HANDLE": (0, 1),
}
"""With their numbers of inputs and outputs. None of them stays in the IR."""
_TABLE_OPS = {
    "HASHTABLE": (0, 1),
    "HASHTABLE_FIND": (3, 1),
    "HASHTABLE_IMPORT": (3, 0),
    "HASHTABLE_SIZE": (1, 1),
}
"""Those that read a table stay, with its keys and values in place of its handle."""
_ASSIGNED = "(assigned)"
_MOST_READ = 2 * 10**9  # bytes; a larger file is mapped
_Item = TypeVar("_Item")


def read(path: Path) -> ModuleOp:
    is_large = path.stat().st_size > _MOST_READ
    return read_bytes(mapped(path).data if is_large else path.read_bytes())


def read_bytes(data: bytes | memoryview) -> ModuleOp:
    """One public function for each signature; `main` if there are none."""
    model = unpack_model(data)
    if not model.subgraphs:
        raise ModelError("not a TFLite or Circle model: it has no subgraph")
    file = _ModelImporter(model, data)
    definitions = model.signatureDefs or [circle.SignatureDef.SignatureDefT()]
    file.calls.check_inlined_size(
        file.subgraph(definition.subgraphIndex) for definition in definitions
    )
    metadata = {"description": _text(model.description), "version": model.version}
    functions = [file.function(definition) for definition in definitions]
    return ModuleOp(functions, {signature.METADATA: to_attribute(metadata)})


def _text(data: Any) -> str:
    return (data or b"").decode(errors="replace")


def _at(items: Sequence[_Item] | None, index: int, what: str) -> _Item:
    if not items or not 0 <= index < len(items):
        raise ModelError(f"the file refers to {what} {index}, but has {len(items or ())}")
    return items[index]


class _ModelImporter:
    def __init__(self, model: Any, data: bytes | memoryview) -> None:
        self.model, self.data = model, np.frombuffer(data, np.uint8)
        self.calls = CallLimits(self.contents)
        self.tables: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        """The keys and values of each hash table that has been filled."""
        # These three belong to the function that is being built.
        self.variables: dict[object, Variable] = {}
        self.handles: dict[SSAValue, Variable] = {}
        self.initializers: dict[int, Region] = {}
        self.has_variables = False

    def function(self, definition: Any) -> FuncOp:
        """A signature renames a subgraph's inputs and outputs, which keep their order."""
        self.variables, self.handles, self.initializers = {}, {}, {}
        aliases = {entry.tensorIndex: _text(entry.name) for entry in definition.inputs or ()}
        subgraph = _SubgraphImporter(self, definition.subgraphIndex, aliases)
        for index in subgraph.inputs:
            tensors.known_dtype(*subgraph.tensor(index))
        graph = subgraph.graph([tensors.port(*subgraph.tensor(i)) for i in subgraph.inputs])
        listed = [(entry.tensorIndex, _text(entry.name)) for entry in definition.outputs or ()]
        positions = {index: position for position, index in enumerate(subgraph.outputs)}
        listed.sort(key=lambda entry: positions.get(entry[0], len(positions)))
        listed = listed or [(index, subgraph.tensor(index)[0]) for index in subgraph.outputs]
        ports = [tensors.port(name, subgraph.tensor(index)[1]) for index, name in listed]
        results = [subgraph.operand(graph, index) for index, _ in listed]
        function = graph.function(_text(definition.signatureKey) or "main", ports, results)
        if self.has_variables or self.handles:
            start = next(iter(graph.block.ops))
            for region in self.initializers.values():
                Rewriter.erase_op(list(region.ops)[-1])
                Rewriter.inline_block(region.block, InsertPoint.before(start))
            Threader(function, self.handles).run(start)
        return function

    def initialize_with(self, index: int) -> None:
        """What CALL_ONCE runs comes before all else, as it does in the files of the converter."""
        if index not in self.initializers:
            self.initializers[index] = region = self.region(index)
            if region.block.args:
                raise ModelError("the subgraph of a CALL_ONCE cannot have inputs")

    def handle(self, graph: Graph, name: str, key: object, variable: Variable) -> None:
        """Add one for the variable of this key. `variable` is that, if there is none yet."""
        (value,) = graph.node(Custom, "", [], [name], {"op_type": "VAR_HANDLE"}).results
        self.handles[value] = self.variables.setdefault(key, variable)

    def region(self, index: int) -> Region:
        """A subgraph that an op calls. Its stored shapes may be stale, so they are left out."""
        subgraph = _SubgraphImporter(self, index, {})
        inputs = map(subgraph.tensor, subgraph.inputs)
        graph = subgraph.graph([Port(name, tensors.dtype(tensor), None) for name, tensor in inputs])
        return graph.subgraph([subgraph.operand(graph, index) for index in subgraph.outputs])

    def subgraph(self, index: int) -> Any:
        return _at(self.model.subgraphs, index, "subgraph")

    def kind(self, operator: Any) -> tuple[str, type[SourceOp], Any]:
        """An operator's type and class, and its entry in the table of codes."""
        code = _at(self.model.operatorCodes, operator.opcodeIndex, "operator code")
        number = code.builtinCode or code.deprecatedBuiltinCode
        op_type = _BUILTINS.get(number, f"BUILTIN_{number}")
        return op_type, OPS.get(("tfl", op_type), Custom), code

    def called(self, operator: Any) -> list[int]:
        """The indices of an operator's subgraphs."""
        _, op_class, _ = self.kind(operator)
        names = [] if op_class is Custom else op_class.GRAPHS.split()
        keys = (f"{name.removesuffix('_branch')}_subgraph_index" for name in names)
        return [builtin_options(operator).get(key, 0) for key in keys]

    def contents(self, subgraph: Any) -> tuple[int, list[Any]]:
        """A subgraph's size and callees. Tensors count too, since each call names them all."""
        operators = subgraph.operators or ()
        called = [self.subgraph(index) for x in operators for index in self.called(x)]
        return max(len(operators), len(subgraph.tensors or ()), 1), called

    def stored(self, inline: Any, offset: int, size: int) -> np.ndarray:
        """A buffer. Large files keep it after the FlatBuffer, whose offsets have 32 bits."""
        if offset > 1:
            if offset + size > len(self.data):
                raise ModelError(f"the file is cut short: it has data up to byte {offset + size}")
            return self.data[offset : offset + size]
        return self.data[:0] if inline is None else inline


class _SubgraphImporter:
    def __init__(self, file: _ModelImporter, index: int, aliases: Mapping[int, str]) -> None:
        self.file, self.index, self.table = file, index, file.subgraph(index)
        self.inputs, self.outputs = integers(self.table.inputs), integers(self.table.outputs)
        self.tensors: list[tuple[str, Any]] = []
        self.table_ids: dict[int, int] = {}
        """Of the tensors that are handles of hash tables."""
        taken = set(aliases.values())
        for position, tensor in enumerate(self.table.tensors or ()):
            name = _text(tensor.name) or f"tensor{position}"
            while name in taken:
                name += f"_{position}"
            self.tensors.append((aliases.get(position) or name, tensor))
            taken.add(name)

    def tensor(self, index: int) -> tuple[str, Any]:
        """A name that no other tensor has, and the tensor."""
        return _at(self.tensors, index, "tensor")

    @recursive
    def graph(self, inputs: Sequence[Port]) -> Graph:
        graph = Graph(inputs)
        with self.file.calls.entering(self.table, f"subgraph {self.index}"):
            for operator in self.table.operators or ():
                self.node(graph, operator)
        return graph

    def operand(self, graph: Graph, index: int) -> str:
        """The name of a tensor that is about to be read. A constant is added at its first use."""
        if index == -1:
            return ""
        name, tensor = self.tensor(index)
        if name not in graph.values and (array := self.contents(name, tensor)) is not None:
            if tensor.isVariable:  # a state for one row serves any batch
                sizes = [None if (k, n) == (0, 1) else n for k, n in enumerate(array.shape)]
                variable = Variable(name, array, [Port(name, None, [*sizes])], is_resource=False)
                self.file.handle(graph, name, (self.index, index), variable)
            else:
                graph.constant(name, array)
        return name

    def is_state(self, index: int) -> bool:
        return index != -1 and self.tensor(index)[1].isVariable and index not in self.inputs

    def assign(self, graph: Graph, handle: str, value: str) -> None:
        graph.node(Custom, "", [handle, value], [_ASSIGNED], {"op_type": "ASSIGN_VARIABLE"})

    def variable_node(self, graph: Graph, op_type: str, operator: Any) -> None:
        inputs, outputs = integers(operator.inputs), integers(operator.outputs)
        self.file.has_variables = True
        options, operands = builtin_options(operator), [self.operand(graph, i) for i in inputs]
        results = [self.tensor(index)[0] for index in outputs]
        if op_type == "CALL_ONCE":
            self.file.initialize_with(options.get("init_subgraph_index", 0))
        elif op_type == "VAR_HANDLE":
            key = options.get("container") or b"", options.get("shared_name") or b""
            self.file.handle(graph, results[0], key, Variable(_text(key[1]) or "variable"))
        elif op_type == "READ_VARIABLE":
            graph.node(Custom, "", operands, results, {"op_type": op_type})
        else:
            self.assign(graph, *operands)
            port = tensors.port(*self.tensor(inputs[1]))
            type = signature.port_type(replace(port, shape=port.shape or []))
            Rewriter.replace_value_with_new_type(graph[_ASSIGNED], type)

    def table_node(self, graph: Graph, op_type: str, operator: Any) -> None:
        """As in LiteRT, only a table's first import counts, and only the first of equal keys."""
        inputs, outputs = integers(operator.inputs), integers(operator.outputs)
        if op_type == "HASHTABLE":
            self.table_ids[outputs[0]] = builtin_options(operator).get("table_id", 0)
            return
        name, tables = self.tensor(inputs[0])[0], self.file.tables
        if (table := self.table_ids.get(inputs[0])) is None:
            raise ModelError(f'the table "{name}" must come from a HASHTABLE in the same subgraph')
        if op_type == "HASHTABLE_IMPORT":
            keys, values = (self.contents(*self.tensor(index)) for index in inputs[1:])
            if keys is None or values is None or keys.shape != values.shape:
                raise ModelError(f'the table "{name}" must be filled from constants of one shape')
            firsts = np.unique(keys, return_index=True)[1]
            tables.setdefault(table, (keys.ravel()[firsts], values.ravel()[firsts]))
            return
        if table not in tables:
            raise ModelError(f'the table "{name}" is read before it is filled')
        parts = [f"{name}/keys", f"{name}/values"]
        for part, array in zip(parts, tables[table]):
            if part not in graph.values:
                graph.constant(part, array)
        operands = [*parts, *(self.operand(graph, index) for index in inputs[1:])]
        graph.node(OPS["tfl", op_type], "", operands, [self.tensor(outputs[0])[0]], {})

    def contents(self, name: str, tensor: Any) -> np.ndarray | None:
        if tensor.compressionType:  # in TFLite, this slot names an external buffer
            raise ModelError(f'the tensor "{name}" is compressed or external: not supported')
        buffers, shape = self.file.model.buffers, integers(tensor.shape)
        buffer = _at(buffers or [circle.Buffer.BufferT()], tensor.buffer, "buffer")
        data = self.file.stored(buffer.data, buffer.offset, buffer.size)
        if len(data) or 0 in shape or tensor.sparsity:
            return tensors.array(name, tensor, data)
        return tensors.initial_state(name, tensor) if tensor.isVariable else None

    def node(self, graph: Graph, operator: Any) -> None:
        op_type, op_class, code = self.file.kind(operator)
        inputs, outputs = integers(operator.inputs), integers(operator.outputs)
        self.file.calls.count_node(op_type, len(outputs))
        if counts := _VARIABLE_OPS.get(op_type) or _TABLE_OPS.get(op_type):
            if (len(inputs), len(outputs)) != counts or -1 in inputs:
                raise ModelError(f"a {op_type} has the wrong number of inputs or outputs")
            add = self.table_node if op_type in _TABLE_OPS else self.variable_node
            return add(graph, op_type, operator)
        attributes = builtin_options(operator)
        regions = [self.file.region(index) for index in self.file.called(operator)]
        if op_class is not Custom:
            declared = set(op_class.get_irdl_definition().properties)
            if all(tensors.dtype(self.tensor(index)[1]) != I16 for index in outputs):
                declared -= _INT16_OPTIONS
            attributes = {key: value for key, value in attributes.items() if key in declared}
            if "out_type" in declared and outputs:
                attributes["out_type"] = tensors.known_dtype(*self.tensor(outputs[-1]))
        elif op_type == "CUSTOM":
            large = operator.largeCustomOptionsOffset, operator.largeCustomOptionsSize
            options = self.file.stored(operator.customOptions, *large).tobytes()
            if (name := _text(code.customCode)).startswith("Flex"):
                flex = import_module("lowerline.importers.tflite_flex")  # few files need protobuf
                op_class, attributes = flex.flex_op(name.removeprefix("Flex"), options)
            else:
                attributes = custom_options(options) | {"op_type": name}
        else:
            attributes["op_type"] = op_type
        if op_class.dialect_name() == "tfl":
            attributes |= self.quantization(inputs, outputs, op_type in _RESCALING)
        operands = [self.operand(graph, index) for index in inputs]
        states = [inputs[k] for k in TFLITE_STATES.get(op_type, ()) if k < len(inputs)]
        states = states if any(map(self.is_state, states)) else []
        written = [index for index in (*outputs, *states) if self.is_state(index)]
        after = {index: f"{self.operand(graph, index)}/next" for index in written}
        results = [after.get(index) or self.tensor(index)[0] for index in outputs]
        results += [after.get(index, "") for index in states]
        graph.node(op_class, "", operands, results, attributes, regions)
        for index, value in after.items():
            self.assign(graph, self.tensor(index)[0], value)

    def encoding(self, index: int, wide: bool) -> dict[str, Any]:
        """The scales and zero points of blocks are tensors of their own."""
        name, tensor = self.tensor(index)
        if not isinstance(given := getattr(tensor.quantization, "details", None), BLOCKWISE):
            return tensors.quantization(name, tensor, wide)
        scales, zero_points = (
            np.zeros(1, np.int8) if k == -1 else self.contents(*self.tensor(k))
            for k in (given.scales, given.zeroPoints)
        )
        return tensors.blocks(name, given.blockSize, scales, zero_points)

    def quantization(
        self, inputs: Sequence[int], outputs: Sequence[int], rescales: bool
    ) -> dict[str, Any]:
        """The attributes that say what the integers of an op's inputs and outputs stand for."""
        wide = rescales or any(self.tensor(i)[1].isVariable for i in inputs if i != -1)
        taken = [self.encoding(i, wide) if i != -1 else {} for i in inputs]
        given = [
            entry | {"type": tensors.dtype(tensor)} if entry else {}
            for name, tensor in map(self.tensor, outputs)
            for entry in [tensors.quantization(name, tensor, rescales)]
        ]
        both = {"input_quantization": taken, "output_quantization": given}
        return {key: entries for key, entries in both.items() if any(entries)}
