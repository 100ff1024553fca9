"""OpenVINO IR."""

from copy import deepcopy
from xml.etree.ElementTree import fromstring, tostring

import numpy as np
from damaged.mutations import INTEGERS, another, reworded
from damaged.trials import Format
from models import normal
from openvino_ir import constant, layer, network, parameter, result

WEIGHTS = np.int64([-1, 3, 1]).tobytes() + normal(36).tobytes()
OPSET_8 = {"version": "opset8"}


def files(*layers, version=11):
    return {"m.xml": tostring(network(*layers, version=version)), "m.bin": WEIGHTS}


def port_map(tag, inputs, outputs):
    entries = [f"<input {x}/>" for x in inputs] + [f"<output {x}/>" for x in outputs]
    return fromstring(f"<{tag}>{''.join(entries)}</{tag}>")


def link(port, inner):
    return f'external_port_id="{port}" internal_layer_id="{inner}"'


def arm(side, type):
    body = network(parameter("a", "3"), layer(type, "b", "a"), result("b"), tag=f"{side}_body")
    return body, port_map(f"{side}_port_map", [link(2, 0)], [link(0, 2)])


def seeds():
    yield files(
        parameter("x", "?,3"),
        layer("Exp", "first", "x"),
        layer(
            "ReadValue", "old", "first", variable_id="v", variable_type="f32", variable_shape="?,3"
        ),
        layer("Concat", "y", "old", "x", axis=0),
        layer("Assign", "write", "y", variable_id="v"),
        result("y"),
    )
    window = {"strides": "1,1", "pads_begin": "1,1", "pads_end": "0,0"}
    yield files(
        parameter("x", "1,2,5,5"),
        constant("w", "2,2,3,3", 144, 24),
        layer("Convolution", "c", "x", "w", dilations="1,1", **window),
        layer("MaxPool", "y", "c", kernel="2,2", dims=[1, 2, 4, 4], **window),
        result("y"),
    )
    yield files(
        parameter("x", "?,6", names="in"),
        constant("shape", "2", 16, 0, "i64"),
        layer("Reshape", "rows", "x", "shape", special_zero="false"),
        constant("stored", "4,3", 6, 30, "u4"),
        layer("Convert", "w", "stored", destination_type="f32"),
        layer("MatMul", "p", "rows", "w", transpose_a="false", transpose_b="true"),
        constant("low", "", 4, 0, "i32"),
        layer("Gather", "y", "p", "shape", "low", batch_dims=0, header=OPSET_8),
        result("y", output_names="out"),
        version=10,
    )
    yield files(
        parameter("x", "3"),
        constant("low", "1", 4, 24),
        constant("high", "1", 4, 28),
        layer("FakeQuantize", "q", "x", "low", "high", "low", "high", levels=256),
        parameter("c", "", "boolean"),
        layer("If", "y", "c", "q", parts=[*arm("then", "ReLU"), *arm("else", "Abs")]),
        result("y"),
    )
    body = parameter("a", "1,3"), parameter("s", "1,3"), layer("Add", "t", "a", "s"), result("t")
    parts = [
        network(*body, tag="body"),
        port_map("port_map", [f'{link(1, 0)} axis="0" stride="1"', link(2, 1)], [link(0, 3)]),
        fromstring('<back_edges><edge from-layer="3" to-layer="1"/></back_edges>'),
    ]
    yield files(
        parameter("x", "4,3"),
        constant("start", "1,3", 12, 24),
        layer("TensorIterator", "y", "x", "start", parts=parts),
        result("y"),
    )
    yield files(
        layer("Input", "d", dims=[3, 2]),
        layer("Input", "i", dims=[2], header={"precision": "I32"}),
        layer("Gather", "y", "d", "i", axis=0),
        version=2,
    )


def change(random, files):
    if random.random() < 0.3:
        return files | {"m.xml": reworded(random, files["m.xml"])}
    net = fromstring(files["m.xml"])
    for _ in range(random.choice([1, 1, 2])):
        parent, element = random.choice([(x, child) for x in net.iter() for child in x])
        if element.attrib and random.random() < 0.8:
            key = random.choice(sorted(element.attrib))
            items = element.get(key).split(",")
            peers = [x.get(key) for x in net.iter() if key in x.attrib]
            numeric = items[0].lstrip("-").isdigit() and random.random() < 0.6
            new = str(random.choice(INTEGERS)) if numeric else another(random, "", peers)
            items[random.randrange(len(items))] = new
            element.set(key, ",".join(items))
        elif random.random() < 0.5 and len(net) + len(parent) > 2:
            parent.remove(element)
        else:
            random.choice([parent, *net.iter()]).append(deepcopy(element))
    return files | {"m.xml": tostring(net)}


def traps():
    start = '<layers><layer id="0" type="Loop" version="opset5"><port_map/><body>'
    end = "</body></layer></layers>"
    laughs = "".join(f'<!ENTITY e{k + 1} "{f"&e{k};" * 10}">' for k in range(10))
    texts = [
        ("limit of 100 levels", f'<net version="11">{start * 20_000}{end * 20_000}</net>'),
        ("entities", f'<!DOCTYPE net [<!ENTITY e0 "ha">{laughs}]><net version="&e10;"/>'),
        ("unknown encoding", '<?xml version="1.0" encoding="none"?><net/>'),
    ]
    return [
        *((pattern, {"m.xml": text.encode()}) for pattern, text in texts),
        ("limit of .* elements", files(constant("w", f"0,{2**62},8", 0), result("w"))),
        ("lie outside m.bin", files(constant("w", f"{2**40}", 2**42), result("w"))),
    ]


FORMATS = [Format("openvino", lambda: list(seeds()), change, traps)]
