"""The options of TFLite operators, as attributes."""

import re
from typing import Any

import numpy as np
from circle_schema.v0_10 import circle

from lowerline.importers.tflite_tables import unpack_map


def enum_names(enum: str) -> dict[int, str]:
    """The members of one of the schema's enums, by value."""
    members = vars(getattr(getattr(circle, enum), enum))
    return {code: name for name, code in members.items() if not name.startswith("_")}


ENUMS = {
    "fusedActivationFunction": enum_names("ActivationFunctionType"),
    "kernelType": enum_names("LSTMKernelType"),
    "mode": enum_names("MirrorPadMode"),
    "padding": enum_names("Padding"),
    "quantizedBiasType": enum_names("TensorType"),
    "weightsFormat": enum_names("FullyConnectedOptionsWeightsFormat"),
}
"""The fields whose values become names."""


def attribute_name(field: str) -> str:
    return re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", field)


def builtin_options(operator: Any) -> dict[str, Any]:
    """What the op's options table says, less the features that are turned off."""
    table = operator.builtinOptions or operator.builtinOptions2
    options = {}
    for field, value in vars(table).items() if table else ():
        if field in ENUMS and not isinstance(table, circle.RoPEOptions.RoPEOptionsT):
            value = ENUMS[field].get(value, str(value))
        elif isinstance(value, np.ndarray):
            value = value.tolist()
        if value is not False and value not in (None, "NONE", "DEFAULT"):
            options[attribute_name(field)] = value
    return options


def custom_options(data: bytes) -> dict[str, Any]:
    """The entries of a FlexBuffers map. Anything else is the op's to decode."""
    if (entries := unpack_map(data)) is not None:
        return entries
    return {"custom_options": data} if data else {}
