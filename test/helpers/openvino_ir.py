"""Writes small OpenVINO IR files without OpenVINO."""

from xml.etree.ElementTree import Element, ElementTree, SubElement


def layer(type, name, *inputs, dims=(), names="", header=None, parts=(), **data):
    """Its inputs are the names of other layers. `header` adds to the attributes of <layer>.

    `parts` are further elements in it: bodies and port maps.
    """
    header = {"name": name, "type": type, "version": "opset1"} | (header or {})
    return header, inputs, dims, names, data, parts


def parameter(name, shape, type="f32", **options):
    return layer("Parameter", name, shape=shape, element_type=type, **options)


def constant(name, shape, size, offset=0, type="f32"):
    return layer("Const", name, shape=shape, element_type=type, offset=offset, size=size)


def result(source, **header):
    return layer("Result", f"{source}/sink", source, header=header)


def network(*layers, tag="net", version=11):
    """Each layer but a Result has one output."""
    net = Element(tag, name="test", version=str(version))
    listed, edges = SubElement(net, "layers"), SubElement(net, "edges")
    ids = {header["name"]: str(id) for id, (header, *_) in enumerate(layers)}
    for id, (header, inputs, dims, names, data, parts) in enumerate(layers):
        element = SubElement(listed, "layer", header, id=str(id))
        element.extend(parts)
        SubElement(element, "data", {key: str(value) for key, value in data.items()})
        ports = SubElement(element, "input")
        for port, source in enumerate(inputs, 1):
            SubElement(ports, "port", id=str(port))
            ends = {"from-layer": ids[source], "from-port": "0"}
            SubElement(edges, "edge", ends | {"to-layer": str(id), "to-port": str(port)})
        if header["type"] != "Result":
            port = SubElement(SubElement(element, "output"), "port", id="0", names=names)
            for size in dims:
                SubElement(port, "dim").text = str(size)
    return net


def write(folder, *layers, weights=None, version=11):
    ElementTree(network(*layers, version=version)).write(path := folder / "model.xml")
    if weights is not None:
        path.with_suffix(".bin").write_bytes(bytes(weights))
    return path
