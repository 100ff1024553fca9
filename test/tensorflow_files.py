"""Writes small GraphDefs, in text form, and SavedModels without TensorFlow."""

from google.protobuf import text_format

from lowerline.importers import tensorflow_protos as protos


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


def checkpoint_index(header, entry):
    """Of one block, with the variable "k"."""

    def block(pairs):
        rows = b"".join(_varints(0, len(key), len(value)) + key + value for key, value in pairs)
        return rows + bytes([0, 0, 0, 0, 1, 0, 0, 0])

    data = block([(b"", header.SerializeToString()), (b"k", entry.SerializeToString())])
    index = block([(b"~", _varints(0, len(data)))])
    footer = _varints(0, 0, len(data) + 5, len(index)).ljust(40, b"\0")
    return data + bytes(5) + index + bytes(5) + footer + bytes.fromhex("57fb808b247547db")


def checkpoint_messages(weights):
    """The header, and the entry of a float vector that follows one other byte."""
    fields = {"dtype": 1, "shape": {"dim": [{"size": len(weights)}]}, "size": weights.nbytes}
    header = protos.message("BundleHeaderProto")(num_shards=1)
    return header, protos.message("BundleEntryProto")(offset=1, **fields)


def saved_model_files(weights, product=None):
    """Its signatures multiply by a variable and add it. `product` is other nodes for the first."""

    def signature(name, output):
        def info(key, tensor):
            return f'{{ key: "{key}" value {{ name: "{tensor}:0" dtype: DT_FLOAT }} }}'

        ports = f"inputs {info('in', 'x')} outputs {info('out', output)}"
        return f'signature_def {{ key: "{name}" value {{ {ports} }} }}'

    graph = (
        placeholder("x")
        + node("w", "VarHandleOp")
        + node("read", "ReadVariableOp", "w")
        + node("sum", "AddV2", "x", "read")
        + const("keys", 'string_val: "k"', "DT_STRING", [1])
        + node("restore", "RestoreV2", "keys", "keys", "keys", dtypes="list { type: DT_FLOAT }")
        + node("assign", "AssignVariableOp", "w", "restore")
        + (product or node("product", "Mul", "x", "read"))
    )
    signatures = signature("serving_default", "product") + signature("add", "sum")
    model = parsed("SavedModel", f"meta_graphs {{ graph_def {{ {graph} }} {signatures} }}")
    return {
        "saved_model.pb": model.SerializeToString(deterministic=True),
        "variables/variables.index": checkpoint_index(*checkpoint_messages(weights)),
        "variables/variables.data-00000-of-00001": b"?" + weights.tobytes(),
    }
