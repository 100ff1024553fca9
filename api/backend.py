"""lowerline as an `onnx.backend.base.Backend`, which is what `onnx.backend.test` drives."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from lowerline.session import InferenceSession
from lowerline.support.errors import InputError


class Prepared(base.BackendRep):
    def __init__(self, session: InferenceSession) -> None:
        self.session = session

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Inputs by name, in order, or one array. The outputs can be indexed by name too."""
        if not isinstance(inputs, Mapping):
            ports = [*self.session.get_inputs(), *self.session.get_overridable_initializers()]
            inputs = [inputs] if isinstance(inputs, np.ndarray | np.generic) else list(inputs)
            if len(inputs) > len(ports):
                raise InputError(f"the model takes {len(ports)} inputs, not {len(inputs)}")
            inputs = {port.name: value for port, value in zip(ports, inputs)}
        results = self.session.run(None, inputs)
        names = [port.name for port in self.session.get_outputs()]
        return base.namedtupledict("Outputs", names)(*results)


class Backend(base.Backend):
    """Keywords such as `backend="interp"` go to `InferenceSession`."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> Prepared:
        if not cls.supports_device(device):
            raise InputError(f'the only device is "CPU", not "{device}"')
        # The test runner passes its tolerances along with the backend's options.
        options = {key: value for key, value in kwargs.items() if key not in ("rtol", "atol")}
        return Prepared(InferenceSession(model, **options))

    @classmethod
    def run_model(
        cls, model: onnx.ModelProto, inputs: Any, device: str = "CPU", **kwargs: Any
    ) -> tuple[Any, ...]:
        return cls.prepare(model, device, **kwargs).run(inputs)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype, tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Run one node, at `opset_version` or the newest. Absent inputs take no value."""
        names = [name for name in node.input if name]
        feeds = inputs if isinstance(inputs, Mapping) else dict(zip(names, inputs))
        untyped = [
            [onnx.ValueInfoProto(name=name) for name in dict.fromkeys(side) if name]
            for side in (node.input, node.output)
        ]
        version = kwargs.pop("opset_version", None)
        imports = [] if version is None else [helper.make_opsetid(node.domain, version)]
        graph = helper.make_graph([node], node.op_type, untyped[0], untyped[1])
        return cls.run_model(
            helper.make_model(graph, opset_imports=imports), feeds, device, **kwargs
        )


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
