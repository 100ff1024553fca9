"""`IOBinding`: the inputs and the output buffers of later runs."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

from lowerline.ort.value import OrtValue, array_at, require_cpu
from lowerline.support.elements import name_of
from lowerline.support.errors import InputError
from lowerline.support.ports import format_shape


class IOBinding:
    """Each run reads the inputs where they are, and then copies its results into the buffers."""

    def __init__(self, session: object) -> None:
        self.session = session
        self.feeds: dict[str, Any] = {}
        self.outputs: dict[str, Any] = {}
        """In the order of binding: a buffer, the last result, or None before the first run."""
        self._buffers: set[str] = set()
        self._shown: set[str] = set()
        """The results that the caller has seen, and may expect the next run to update."""

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        self.feeds[name] = arr_on_cpu

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        require_cpu(device_type)
        self.feeds[name] = array_at(buffer_ptr, element_type, shape)

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.feeds[name] = _content(ortvalue)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        require_cpu(device_type)
        if buffer_ptr is not None and (element_type is None or shape is None):
            raise InputError(
                f'the buffer for the output "{name}" needs an element_type and a shape'
            )
        buffer = None if buffer_ptr is None else array_at(buffer_ptr, element_type, shape)
        self.bind_ortvalue_output(name, OrtValue(buffer))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        content = _content(ortvalue)
        is_buffer = OrtValue(content).is_tensor()
        if is_buffer and not content.flags.writeable:
            raise InputError(f'the buffer for the output "{name}" is read-only')
        self.outputs[name] = content
        self._shown.discard(name)
        (self._buffers.add if is_buffer else self._buffers.discard)(name)

    def get_outputs(self) -> list[OrtValue]:
        values = {name: OrtValue(content) for name, content in self.outputs.items()}
        self._shown.update(name for name, value in values.items() if value.is_tensor())
        return list(values.values())

    get_outputs_as_ortvaluevector = get_outputs

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [deepcopy(content) for content in self.outputs.values()]

    def clear_binding_inputs(self) -> None:
        self.feeds = {}

    def clear_binding_outputs(self) -> None:
        self.outputs, self._buffers, self._shown = {}, set(), set()

    def synchronize_inputs(self) -> None:
        """There is no device to wait for."""

    synchronize_outputs = synchronize_inputs

    def receive(self, names: Sequence[str], results: list[Any]) -> list[Any]:
        """No buffer is written to unless all fit."""
        named, outputs = dict(zip(names, results)), self.outputs
        for name in self._buffers:
            if not _are_alike(outputs[name], named[name]):
                raise InputError(
                    f'the buffer for the output "{name}" is {_described(outputs[name])}, '
                    f"but the result is {_described(named[name])}"
                )
        self._shown = {name for name in self._shown if _are_alike(outputs[name], named[name])}
        for name, result in named.items():
            if name in self._buffers or name in self._shown:
                outputs[name][...] = result
            else:
                outputs[name] = result
        return results


def _content(value: Any) -> Any:
    """It may be ONNX Runtime's own."""
    if not hasattr(value, "is_tensor"):
        raise InputError(f"expected an OrtValue, not a {type(value).__name__}")
    return value.content if isinstance(value, OrtValue) else value.numpy()


def _are_alike(buffer: Any, result: Any) -> bool:
    return hasattr(result, "shape") and (buffer.shape, buffer.dtype) == (result.shape, result.dtype)


def _described(value: Any) -> str:
    if not hasattr(value, "shape"):
        return "no tensor"
    return f"{format_shape(value.shape)} of {name_of(value.dtype)}"
