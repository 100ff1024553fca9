"""`onnxruntime.transformers.io_binding_helper.TypeHelper`, which callers of `IOBinding` use."""

from importlib import import_module
from typing import Any

import numpy as np

from lowerline.ort.value import CODES
from lowerline.session import InferenceSession
from lowerline.support.elements import named
from lowerline.support.errors import InputError
from lowerline.support.ports import Port, positions_of


def _element_name(ort_type: str) -> str:
    if (name := ort_type.removeprefix("tensor(").removesuffix(")")) not in CODES:
        raise InputError(f"{ort_type} is not the type of a tensor")
    return name


def _type_of(ports: list[Port], name: str, side: str) -> str:
    return ports[positions_of(ports, [name], side)[0]].type


def _by_port(convert: Any) -> Any:
    def types(ort_session: InferenceSession) -> dict[str, Any]:
        ports = [*ort_session.get_inputs(), *ort_session.get_outputs()]
        return {port.name: convert(port.type) for port in ports}

    return staticmethod(types)


class TypeHelper:
    @staticmethod
    def get_input_type(ort_session: InferenceSession, name: str) -> str:
        return _type_of(ort_session.get_inputs(), name, "input")

    @staticmethod
    def get_output_type(ort_session: InferenceSession, name: str) -> str:
        return _type_of(ort_session.get_outputs(), name, "output")

    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> type:
        return named(_element_name(ort_type)).type

    @staticmethod
    def ort_type_to_onnx_type(ort_type: str) -> int:
        return CODES[_element_name(ort_type)]

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> Any:
        return TypeHelper.numpy_type_to_torch_type(named(_element_name(ort_type)))

    @staticmethod
    def numpy_type_to_torch_type(numpy_type: Any) -> Any:
        """Only a caller that has PyTorch asks. Its types have numpy's names."""
        return getattr(import_module("torch"), np.dtype(numpy_type).name)

    @staticmethod
    def torch_type_to_numpy_type(torch_type: Any) -> type:
        return np.dtype(str(torch_type).removeprefix("torch.")).type

    get_io_numpy_type_map = _by_port(ort_type_to_numpy_type)
    get_io_onnx_type_map = _by_port(ort_type_to_onnx_type)
    get_io_torch_type_map = _by_port(ort_type_to_torch_type)
