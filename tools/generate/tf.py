"""Prints dialects/tf.py from TensorFlow's signatures of the ops that have rules.

With the argument `schemas`, it prints importers/tensorflow_schemas.py instead. Needs TensorFlow.
"""

import base64
import re
import sys
import textwrap
import zlib
from importlib import import_module
from typing import Any

from lowerline.importers.tensorflow_nodes import own_attributes
from lowerline.lowering.rules import registry
from lowerline.tools.generate.declarations import Declaration, dialect_source

_KINDS = {
    "bool": "INT",
    "float": "FLOAT",
    "int": "INT",
    "list(float)": "FLOATS",
    "list(int)": "INTS",
    "list(shape)": "ANY",
    "list(string)": "STRINGS",
    "list(type)": "ANY",
    "shape": "INTS",
    "string": "STRING",
    "tensor": "TENSOR",
    "type": "TYPE",
}
_PROTOS = ("saved_model", "tensor_bundle")
_NOT_IN_MODELS = re.compile(r"Dataset|TPU|Xla|Collective|BoostedTrees|Apply|Nccl|SparseCore|^_")


def _signatures() -> dict[str, Any]:
    find = import_module("tensorflow.python.framework.op_def_registry").get
    return {
        name: op for name in sorted(dir(import_module("tensorflow").raw_ops)) if (op := find(name))
    }


def _names(arguments: Any) -> list[str]:
    """A table's contents stand in for its handle."""
    names: list[str] = [x.name + "*" * bool(x.number_attr or x.type_list_attr) for x in arguments]
    return " ".join(names).replace("table_handle", "table_keys table_values").split()


def _declare(op: Any) -> Declaration:
    kinds = {attribute.name: attribute.type for attribute in own_attributes(op)}
    return Declaration(
        op.name,
        _names(op.input_arg),
        _names(op.output_arg) or ["done?"],
        {name: _KINDS[kind] for name, kind in kinds.items() if "func" not in kind},
        [name + "*" * (kind != "func") for name, kind in kinds.items() if "func" in kind],
    )


def generate() -> str:
    signatures = _signatures()
    names = [name for domain, name, _ in registry.registered() if domain == "tf"]
    ops = [_declare(signatures[name]) for name in names if name in signatures]
    return dialect_source("tf", "tf", "generate.tf", ops)


def _packed(name: str, meaning: str, message: Any) -> str:
    text = base64.b64encode(zlib.compress(message.SerializeToString(deterministic=True), 9))
    return f'{name} = """\n{textwrap.fill(text.decode(), 100)}\n"""\n"""{meaning}"""\n'


def schemas() -> str:
    files = import_module("google.protobuf.descriptor_pb2").FileDescriptorSet()

    def add(file: Any) -> None:
        for dependency in file.dependencies:
            add(dependency)
        if all(known.name != file.name for known in files.file):
            files.file.add().ParseFromString(file.serialized_pb)
            files.file[-1].ClearField("options")

    for name in _PROTOS:
        add(import_module(f"tensorflow.core.protobuf.{name}_pb2").DESCRIPTOR)
    ops = import_module("tensorflow.core.framework.op_def_pb2").OpList()
    ops.op.extend(op for name, op in _signatures().items() if not _NOT_IN_MODELS.search(name))
    for op in ops.op:
        op.ClearField("deprecation")
        for attribute in op.attr:
            attribute.ClearField("allowed_values")
    return (
        '"""TensorFlow\'s file layouts and op signatures, in zlib and base64.\n\n'
        "From TensorFlow (Apache-2.0), by `python -m lowerline.tools.generate.tf schemas`.\n"
        '"""\n\n'
        + _packed("MESSAGES", "A FileDescriptorSet.", files)
        + _packed("OPS", "An OpList.", ops)
    )


if __name__ == "__main__":
    print(schemas() if sys.argv[1:] == ["schemas"] else generate(), end="")
