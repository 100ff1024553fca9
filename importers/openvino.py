"""OpenVINO IR: versions 10 and 11, and the Input, Gather and Concat layers of version 2."""

from collections.abc import Callable, Collection, Generator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar
from xml.etree.ElementTree import Element

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, Region, SSAValue
from xdsl.utils.exceptions import VerifyException

from lowerline.dialects import signature, source
from lowerline.dialects.ov import OPS, Custom
from lowerline.importers import openvino_tensors as tensors
from lowerline.importers.calls import CallLimits
from lowerline.importers.graph import Graph, topological_order
from lowerline.importers.openvino_xml import Layer, layers_of, names_in, parse, required
from lowerline.importers.state import KeptVariables, Variable
from lowerline.support.attributes import to_attribute
from lowerline.support.errors import ModelError
from lowerline.support.ports import Port, Shape
from lowerline.support.stack import recursive

_Port = TypeVar("_Port")
_CLASSES = {name.lower(): op_class for (_, name), op_class in OPS.items()}
_VERSION_2 = {"Gather": _CLASSES["legacygather"], "Concat": _CLASSES["concat"]}


def read(path: Path) -> ModuleOp:
    net = parse(path)
    if net.tag.lower() != "net":
        raise ModelError(f"not OpenVINO IR: the root element is <{net.tag}>, not <net>")
    if (version := required(net, "version")) not in ("2", "10", "11"):
        raise ModelError(f"IR version {version} is not supported; versions 2, 10 and 11 are")
    function = _Network(
        net, tensors.WeightsFile(path), CallLimits(_contents), int(version)
    ).function()
    metadata = {"graph_name": net.get("name") or net.get("Name", "")}
    return ModuleOp([function], {signature.METADATA: to_attribute(metadata)})


def _contents(net: Element) -> tuple[int, list[Element]]:
    layers = net.findall("layers/layer")
    return len(layers), [x for layer in layers for x in layer if x.tag.endswith("body")]


@contextmanager
def _about(layer: Layer) -> Generator[None]:
    try:
        yield
    except (ModelError, ValueError, VerifyException) as error:
        raise ModelError(f'layer "{layer.name}" ({layer.type}): {error}') from error


def _integer(text: str) -> int:
    return text.lower() == "true" if text.lower() in ("true", "false") else int(text)


def _list_of(item: Callable[[str], Any]) -> Callable[[str], list[Any]]:
    return lambda text: [item(part.strip()) for part in text.split(",") if part.strip()]


_PARSERS: dict[object, Callable[[str], Any]] = {
    source.INT: _integer,
    source.FLOAT: float,
    source.STRING: str,
    source.TYPE: tensors.element_type,
    source.INTS: _list_of(_integer),
    source.FLOATS: _list_of(float),
    source.STRINGS: _list_of(str),
}


def _guess(text: str) -> Any:
    """An attribute of an op that has no declaration: a number, a list of numbers, or text."""
    for parser in (_integer, float, _list_of(_integer), _list_of(float)):
        with suppress(ValueError):
            return parser(text)
    return text


def _attributes(layer: Layer, op_class: type[source.SourceOp]) -> dict[str, Any]:
    given = {key.rpartition(".")[2].replace("-", "_"): x for key, x in layer.data.attrib.items()}
    if op_class is Custom:
        return {key: _guess(text) for key, text in given.items()} | {"op_type": layer.type}
    declared = op_class.attribute_kinds()
    if "version" in declared:  # each layer has its own, so the module cannot hold it
        given["version"] = required(layer.element, "version").removeprefix("opset")
    if unknown := [key for key in given if declared.get(key) not in _PARSERS]:
        raise ModelError(f'unknown attribute "{unknown[0]}"')
    return {key: _PARSERS[declared[key]](text) for key, text in given.items()}


def _name(layer: Layer, port: Element, position: int) -> str:
    """The name that is shown; the layer's name is preferred, and stands in if there is none."""
    if names := names_in(port.get("names", "")):
        return layer.name if layer.name in names else names[0]
    return _after_layer(layer, position)


def _after_layer(layer: Layer, position: int) -> str:
    return layer.name if len(layer.outputs) == 1 else f"{layer.name}.{position}"


class _Network:
    """The whole model, or the body of a loop or branch."""

    def __init__(
        self, net: Element, weights: tensors.WeightsFile, calls: CallLimits, version: int = 11
    ) -> None:
        self.weights, self.calls, self.version = weights, calls, version
        self.is_legacy = version == 2
        self.layers = layers_of(net)
        self.precision = net.get("precision", "FP32")
        kind = "Input" if self.is_legacy else "Parameter"
        self.parameters = [layer for layer in self.layers if layer.type == kind]
        self.results = [layer for layer in self.layers if layer.type == "Result"]
        self.names: dict[tuple[Layer, str], str] = {}
        taken = {""}
        for layer in dict.fromkeys(self.parameters + self.layers):
            calls.count_node(layer.name, len(layer.outputs))
            for position, (id, port) in enumerate(layer.outputs.items()):
                name = _name(layer, port, position)
                while name in taken:
                    name += f"#{layer.id}" + f".{position}" * bool(position)
                taken.add(self.names.setdefault((layer, id), name))
        self.graph = Graph([self.input(layer) for layer in self.parameters])
        self.reads: dict[Operation, Variable] = {}
        self.assigned: dict[str, Operation] = {}
        ends = {*self.parameters, *self.results}
        with calls.entering(net, "a body"):
            for layer in topological_order(self.layers, Layer.producers, lambda layer: layer.name):
                if layer not in ends:
                    with _about(layer):
                        op = self.add(layer)
                    signature.set_aliases(op, [self.aliases(layer, id) for id in layer.outputs])

    def aliases(self, layer: Layer, id: str) -> list[str]:
        names = names_in(layer.outputs[id].get("names", ""))
        return [name for name in names if name != self.names[layer, id]]

    def port(
        self, layer: Layer, id: str, dtype: Any, shape: Shape | None, given: Sequence[str] = ()
    ) -> Port:
        """An input or output. In version 10, it also answers to the name of its layer."""
        names = [*given, self.names[layer, id], *self.aliases(layer, id)]
        if self.version == 10:
            names.append(_after_layer(layer, list(layer.outputs).index(id)))
        name, *aliases = dict.fromkeys(names)
        return Port(name, dtype, shape, aliases=tuple(aliases))

    def input(self, layer: Layer) -> Port:
        with _about(layer):
            id, port = _only(layer.outputs.items(), "output")
            precision = port.get("precision") or layer.element.get("precision", self.precision)
            type = layer.data.get("element_type", precision)
            dtype = None if type in ("dynamic", "undefined") else tensors.element_type(type)
            shape = tensors.shape(layer.data.get("shape", _dims(port)))
        return self.port(layer, id, dtype, shape)

    def add(self, layer: Layer) -> Operation:
        outputs = [self.names[layer, port] for port in layer.outputs]
        if layer.type == "Const" and not self.is_legacy:
            type, shape = (required(layer.data, key) for key in ("element_type", "shape"))
            offset, size = (int(required(layer.data, key)) for key in ("offset", "size"))
            return self.graph.constant(
                _only(outputs, "output"), self.weights.array(type, shape, offset, size)
            )
        if layer.type in ("ReadValue", "Assign") and not self.is_legacy:
            return self.variable_node(layer, outputs)
        known = _VERSION_2.get(layer.type) if self.is_legacy else _CLASSES.get(layer.type.lower())
        op_class = known or Custom
        attributes, regions = _attributes(layer, op_class), []
        if self.is_legacy and not known:  # today's op of that name takes other inputs
            attributes["op_domain"] = "ov.v2"
        for name in known.GRAPHS.split() if known else ():
            region, wiring = self.body(layer, name)
            attributes |= wiring
            regions.append(region)
        inputs = [self.names[layer.sources[port]] for port in layer.inputs]
        op = self.graph.node(op_class, layer.name, inputs, outputs, attributes, regions)
        op.verify_()
        return op

    def variable_node(self, layer: Layer, outputs: Sequence[str]) -> Operation:
        """An Identity, whose operand `keep_state` replaces if it reads a variable."""
        name = required(layer.data, "variable_id")
        inputs = [self.names[layer.sources[port]] for port in layer.inputs]
        if layer.type == "Assign":
            operand = _only(inputs, "input")
            op = self.graph.node(
                _CLASSES["identity"], layer.name, [operand], outputs or [name + "/next"], {}
            )
            if self.assigned.setdefault(name, op) is not op:
                raise ModelError(f'the variable "{name}" is assigned twice')
            return op
        port, type = _only(layer.outputs.values(), "output"), layer.data.get("variable_type")
        type = required(port, "precision") if type in (None, "dynamic", "undefined") else type
        shape = tensors.shape(layer.data.get("variable_shape", "..."))
        shape = tensors.shape(_dims(port)) if shape is None else shape
        first = self.graph[_only(inputs, "input")] if inputs else None
        op = self.graph.node(_CLASSES["identity"], layer.name, [""], outputs, {})
        self.reads[op] = Variable(name, first, [Port(name, tensors.element_type(type), shape)])
        return op

    def keep_state(self, function: func.FuncOp) -> None:
        """A ReadValue gives what the run before has assigned, wherever the Assign stands."""
        state, entries = KeptVariables(function), dict[str, SSAValue]()
        for op, variable in self.reads.items():
            if variable.name not in entries:
                entries[variable.name] = state.entry(variable)
            op.operands = [entries[variable.name]]
        last = entries | {name: op.operands[0] for name, op in self.assigned.items()}
        state.finish(lambda variable: last[variable.name])

    @recursive
    def body(self, layer: Layer, name: str) -> tuple[Region, dict[str, Any]]:
        """A subgraph, and its port map as lists: see the rules of If and Loop."""
        prefix = name.removesuffix("body")
        net, port_map = layer.element.find(name), layer.element.find(f"{prefix}port_map")
        if net is None or port_map is None:
            raise ModelError(f"<{name}> or <{prefix}port_map> is missing")
        body = _Network(net, self.weights, self.calls)
        if body.reads or body.assigned:
            raise ModelError("ReadValue and Assign are not supported inside a body")
        feeds = {required(x, "internal_layer_id"): x for x in port_map.iterfind("input")}
        takes = {int(required(x, "external_port_id")): x for x in port_map.iterfind("output")}
        if loose := [x.name for x in body.parameters if x.id not in feeds]:
            raise ModelError(f'the port map leaves out the parameter "{loose[0]}"')
        inputs = [feeds[x.id] for x in body.parameters]
        outputs = [takes[port] for port in sorted(takes) if port >= 0]
        port = _finder(["-1", *layer.inputs], "input port")
        result = _finder([x.id for x in body.results], "Result layer")
        wiring: dict[str, Any] = {
            f"{prefix}inputs": [port(x, "external_port_id") - 1 for x in inputs],
            f"{prefix}outputs": [result(x, "internal_layer_id") for x in outputs],
        }
        if not prefix:
            edges = layer.element.iterfind("back_edges/edge")
            back = {required(x, "to-layer"): result(x, "from-layer") for x in edges}
            wiring["back_edges"] = [back.get(x.id, -1) for x in body.parameters]
            wiring["slices"], wiring["concatenations"] = _parts(inputs), _parts(outputs)
            if -1 in takes:
                wiring["condition"] = result(takes[-1], "internal_layer_id")
        return body.graph.subgraph([body.names[_fed(x)] for x in body.results]), wiring

    def function(self) -> func.FuncOp:
        if self.is_legacy:  # the outputs are what nothing reads
            used = {end for layer in self.layers for end in layer.sources.values()}
            ends = [("", end) for end in self.names if end not in used]
        else:
            ends = [(x.element.get("output_names", ""), _fed(x)) for x in self.results]
        if not ends:
            raise ModelError("the model has no outputs")
        ports = []
        for names, (layer, id) in ends:
            port, dtype = layer.outputs[id], None
            with suppress(ModelError):  # only a hint: the inferred type wins
                dtype = tensors.element_type(port.get("precision", ""))
            # A scalar and a tensor of unknown rank are written alike.
            shape = tensors.shape(_dims(port)) or None
            ports.append(self.port(layer, id, dtype, shape, names_in(names)))
        function = self.graph.function("main", ports, [self.names[end] for _, end in ends])
        self.keep_state(function)
        return function


def _dims(port: Element) -> str:
    return ",".join(dim.text or "?" for dim in port.iterfind("dim"))


def _fed(result: Layer) -> tuple[Layer, str]:
    with _about(result):
        return _only(result.sources.values(), "input")


def _only(ports: Collection[_Port], side: str) -> _Port:
    if len(ports) != 1:
        raise ModelError(f"it must have one {side}, not {len(ports)}")
    return next(iter(ports))


def _finder(ids: list[str], what: str) -> Callable[[Element, str], int]:
    """Gives the position of the id that an attribute of an element names."""
    positions = {id: position for position, id in enumerate(ids)}

    def find(element: Element, key: str) -> int:
        if (id := required(element, key)) not in positions:
            raise ModelError(f"there is no {what} with the id {id}")
        return positions[id]

    return find


def _parts(entries: list[Element]) -> list[int]:
    """For each port that is sliced along an axis: its position, and the slicing."""
    defaults = {"axis": 0, "start": 0, "end": -1, "stride": 1, "part_size": 1}
    return [
        number
        for position, entry in enumerate(entries)
        if "axis" in entry.attrib
        for number in (position, *(int(entry.get(key, x)) for key, x in defaults.items()))
    ]
