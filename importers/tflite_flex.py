"""Flex ops: nodes of TensorFlow's inside a TFLite file, which become ops of the tf dialect."""

from typing import Any

from lowerline.dialects.source import SourceOp
from lowerline.dialects.tf import OPS, Custom
from lowerline.importers import tensorflow_protos as protos
from lowerline.importers.tensorflow_nodes import given_attributes
from lowerline.importers.tflite_tables import unpack_strings
from lowerline.support.errors import ModelError


def flex_op(op_type: str, options: bytes) -> tuple[type[SourceOp], dict[str, Any]]:
    """Its class and attributes. The options list the op's name and its NodeDef."""
    if len(strings := unpack_strings(options)) != 2:
        raise ModelError(f"the options of Flex{op_type} hold no TensorFlow node")
    node, op_class = protos.parse("NodeDef", strings[1]), OPS.get(("tf", op_type), Custom)
    given = given_attributes(node.attr, protos.signatures().get(op_type), op_class is Custom)
    try:
        attributes = {
            key: x for key, item in given.items() if (x := protos.value(item)) is not None
        }
    except protos.UnsupportedType as error:
        return Custom, {"op_type": f"{op_type}<{error.name}>"}
    return op_class, attributes | ({"op_type": op_type} if op_class is Custom else {})
