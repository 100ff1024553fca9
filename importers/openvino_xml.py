"""The layers and edges in the XML of OpenVINO IR."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from lowerline.support.errors import ModelError


def parse(path: Path) -> Element:
    """Parse XML without entities: they need a DOCTYPE, which is refused."""

    def refuse(*_: object) -> None:
        raise ModelError("a document type, and so XML entities, are not allowed in OpenVINO IR")

    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.CharacterDataHandler, parser.StartDoctypeDeclHandler = builder.data, refuse
    try:
        parser.Parse(path.read_bytes(), True)
    except (expat.ExpatError, LookupError) as error:  # the second for an unknown encoding
        raise ModelError(f"not well-formed XML: {error}") from None
    return builder.close()


def required(element: Element, key: str) -> str:
    if (value := element.get(key)) is None:
        raise ModelError(f'<{element.tag}> lacks the attribute "{key}"')
    return value


def names_in(text: str) -> list[str]:
    """A list of tensor names, in which a backslash escapes a comma."""
    return [name.replace("\\,", ",") for name in re.split(r"(?<!\\),", text) if name]


@dataclass(eq=False)
class Layer:
    element: Element
    id: str
    name: str
    type: str
    inputs: dict[str, Element]
    """The ports, by id."""
    outputs: dict[str, Element]
    sources: dict[str, tuple["Layer", str]] = field(default_factory=dict)
    """For each input port, the layer and the output port that feed it."""

    @property
    def data(self) -> Element:
        """What holds the attributes. Version 2 also calls it `concat_data` and the like."""
        return next((x for x in self.element if x.tag.endswith("data")), Element("data"))

    def producers(self) -> list["Layer"]:
        return [source for source, _ in self.sources.values()]


def _layer(element: Element) -> Layer:
    id = required(element, "id")
    inputs, outputs = (
        {required(port, "id"): port for port in element.iterfind(f"{side}/port")}
        for side in ("input", "output")
    )
    return Layer(element, id, element.get("name") or id, required(element, "type"), inputs, outputs)


def layers_of(net: Element) -> list[Layer]:
    """The connected layers of a network or a body, as the file lists them."""
    layers: dict[str, Layer] = {}
    for layer in map(_layer, net.iterfind("layers/layer")):
        if layers.setdefault(layer.id, layer) is not layer:
            raise ModelError(f"two layers have the id {layer.id}")
    for edge in net.iterfind("edges/edge"):
        ends = [required(edge, key) for key in ("from-layer", "from-port", "to-layer", "to-port")]
        source, target = layers.get(ends[0]), layers.get(ends[2])
        if not (source and target and ends[1] in source.outputs and ends[3] in target.inputs):
            raise ModelError("the edge from {}:{} to {}:{} joins no two ports".format(*ends))
        target.sources[ends[3]] = source, ends[1]
    for layer in layers.values():
        if loose := [port for port in layer.inputs if port not in layer.sources]:
            raise ModelError(f'no edge leads to port {loose[0]} of the layer "{layer.name}"')
    return list(layers.values())
