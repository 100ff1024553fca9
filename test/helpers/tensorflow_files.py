"""Writes small GraphDefs, in text form, and SavedModels without TensorFlow."""

import cramjam
from google.protobuf import text_format

from lowerline.importers import tensorflow_protos as protos
from lowerline.importers.tensorflow_table import slice_key


def node(name, op, *inputs, field="node", **attributes):
    listed = "".join(f' input: "{x}"' for x in inputs)
    listed += "".join(f' attr {{ key: "{k}" value {{ {v} }} }}' for k, v in attributes.items())
    return f'{field} {{ name: "{name}" op: "{op}"{listed} }}\n'


def _shape(sizes):
    return " ".join(f"dim {{ size: {size} }}" for size in sizes)


def placeholder(name, type="DT_FLOAT", shape=None):
    declared = {} if shape is None else {"shape": f"shape {{ {_shape(shape)} }}"}
    return node(name, "Placeholder", dtype=f"type: {type}", **declared)


def const(name, values, type="DT_FLOAT", shape=(), after=()):
    tensor = f"tensor {{ dtype: {type} tensor_shape {{ {_shape(shape)} }} {values} }}"
    return node(name, "Const", *after, value=tensor)


def function(name, body, result="last:y:0", type="DT_FLOAT", effects=()):
    ports = f'input_arg {{ name: "x" type: DT_FLOAT }} output_arg {{ name: "y" type: {type} }}'
    ends = f'ret {{ key: "y" value: "{result}" }}'
    ends += "".join(f' control_ret {{ key: "{x}" value: "{x}" }}' for x in effects)
    return f'function {{ signature {{ name: "{name}" {ports} }} {body} {ends} }}\n'


def library(*functions):
    return f"library {{ {''.join(functions)} }}"


def loop_around_a_branch(x, y):
    """while x < 100: x = x * x if x > 1 else x + 1"""
    return (
        node(f"{y}enter", "Enter", x, frame_name=f's: "{y}loop"')
        + node(f"{y}merge", "Merge", f"{y}enter", f"{y}next")
        + const(f"{y}limit", "float_val: 100", after=[f"^{y}merge"])
        + node(f"{y}less", "Less", f"{y}merge", f"{y}limit")
        + node(f"{y}again", "LoopCond", f"{y}less")
        + node(f"{y}switch", "Switch", f"{y}merge", f"{y}again")
        + node(y, "Exit", f"{y}switch")
        + node(f"{y}body", "Identity", f"{y}switch:1")
        + const(f"{y}one", "float_val: 1", after=[f"^{y}body"])
        + node(f"{y}large", "Greater", f"{y}body", f"{y}one")
        + node(f"{y}fork", "Switch", f"{y}body", f"{y}large")
        + node(f"{y}square", "Square", f"{y}fork:1")
        + node(f"{y}plus", "AddV2", f"{y}fork", f"{y}one")
        + node(f"{y}join", "Merge", f"{y}square", f"{y}plus")
        + node(f"{y}next", "NextIteration", f"{y}join")
    )


def parsed(kind, text):
    return text_format.Parse(text, protos.message(kind)())


def _varints(*numbers):
    groups = [[n >> at & 0x7F for at in range(0, n.bit_length() or 1, 7)] for n in numbers]
    return b"".join(bytes([*(x | 0x80 for x in group[:-1]), group[-1]]) for group in groups)


def checkpoint_index(messages, compress=None):
    """Of one block, which holds the messages by key."""

    def block(pairs):
        rows = b"".join(_varints(0, len(key), len(value)) + key + value for key, value in pairs)
        return rows + bytes([0, 0, 0, 0, 1, 0, 0, 0])

    data = block((key, x.SerializeToString()) for key, x in sorted(messages.items()))
    data = compress(data) if compress else data
    index = block([(b"~", _varints(0, len(data)))])
    footer = _varints(0, 0, len(data) + 5, len(index)).ljust(40, b"\0")
    trailer = bytes([bool(compress), 0, 0, 0, 0])
    return data + trailer + index + bytes(5) + footer + bytes.fromhex("57fb808b247547db")


def snappy(data):
    return bytes(cramjam.snappy.compress_raw(data))


def checkpoint_messages(weights, slices=()):
    """The header, and the entry "k" of a float vector that follows one other byte.

    `slices` are the starts and lengths of the parts that it is saved in.
    """

    def entry(start, length, **fields):
        fields |= {"shape": {"dim": [{"size": length}]}, "offset": 1 + 4 * start}
        return protos.message("BundleEntryProto")(dtype=1, size=4 * length, **fields)

    extents = [{"extent": [{"start": start, "length": length}]} for start, length in slices]
    return {
        b"": protos.message("BundleHeaderProto")(num_shards=1),
        b"k": entry(0, len(weights), slices=extents),
        **{slice_key(b"k", [extent]): entry(*extent) for extent in slices},
    }


def meta_graph(product=None, more='saver_def { restore_op_name: "assign" }'):
    """Its signatures multiply by a variable and add it. `product` is other nodes for the first."""

    def signature(name, output):
        def info(key, tensor):
            return f'{{ key: "{key}" value {{ name: "{tensor}:0" dtype: DT_FLOAT }} }}'

        ports = f"inputs {info('in', 'x')} outputs {info('out', output)}"
        return f'signature_def {{ key: "{name}" value {{ {ports} }} }}'

    graph = (
        placeholder("x")
        + node("k", "VarHandleOp")
        + node("read", "ReadVariableOp", "k")
        + node("sum", "AddV2", "x", "read")
        + const("keys", 'string_val: "k"', "DT_STRING", [1])
        + const("whole", 'string_val: ""', "DT_STRING", [1])
        + node("restore", "RestoreV2", "keys", "keys", "whole", dtypes="list { type: DT_FLOAT }")
        + node("assign", "AssignVariableOp", "k", "restore")
        + (product or node("product", "Mul", "x", "read"))
    )
    signatures = signature("serving_default", "product") + signature("add", "sum")
    return f"meta_graphs {{ graph_def {{ {graph} }} {signatures} {more} }}"


def saved_model_files(weights, graphs=None, index=None):
    model = parsed("SavedModel", graphs or meta_graph())
    return {
        "saved_model.pb": model.SerializeToString(deterministic=True),
        "variables/variables.index": index or checkpoint_index(checkpoint_messages(weights)),
        "variables/variables.data-00000-of-00001": b"?" + weights.tobytes(),
    }
