"""A model's inputs and outputs, which are called ports."""

import math
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lowerline.support.elements import name_of
from lowerline.support.errors import InputError

Shape = list[int | str | None]
"""A size is a number, the name of a dynamic dimension, or None for one without a name."""


@dataclass(frozen=True)
class Port:
    """One input or output, with the fields of ONNX Runtime's NodeArg."""

    name: str
    dtype: np.dtype | None
    shape: Shape | None
    """None where not even the rank is known."""
    containers: tuple[str, ...] = ()
    """What holds the tensors, outermost first: "optional", "seq", or "map:" and a key type."""
    aliases: tuple[str, ...] = ()
    """Further names: an OpenVINO tensor may have several."""

    @property
    def element(self) -> "Port":
        """What the outermost container holds."""
        return replace(self, containers=self.containers[1:])

    @property
    def is_complex(self) -> bool:
        return self.dtype is not None and self.dtype.kind == "c"

    @property
    def parts(self) -> "Port":
        """Complex numbers are passed as their real and imaginary parts, along a further axis."""
        assert self.dtype is not None
        return Port(self.name, np.dtype(f"f{self.dtype.itemsize // 2}"), [*(self.shape or ()), 2])

    @property
    def type(self) -> str:
        text = f"tensor({name_of(self.dtype) or 'undefined'})"
        for container in reversed(self.containers):
            kind, _, key = container.partition(":")
            text = f"{kind}({key},{text})" if key else f"{kind}({text})"
        return text


def matching_name(name: str, known: Container[str]) -> str:
    """The name as `known` has it: TensorFlow calls one tensor both `x` and `x:0`."""
    spellings = (name, f"{name}:0", str(name).removesuffix(":0"))
    return next((spelling for spelling in spellings if spelling in known), name)


def positions(ports: Sequence[Port]) -> dict[str, int]:
    """Each port's position, by each of its names."""
    aliases = {alias: k for k, port in enumerate(ports) for alias in port.aliases}
    return aliases | {port.name: k for k, port in enumerate(ports)}


def positions_of(ports: Sequence[Port], names: Iterable[str], side: str) -> list[int]:
    """The positions of the ports that have these names. `side` is "input" or "output"."""
    known = positions(ports)
    names = [matching_name(name, known) for name in names]
    if unknown := [name for name in names if name not in known]:
        listed = ", ".join(port.name for port in ports)
        raise InputError(f'there is no {side} "{unknown[0]}"; the {side}s are: {listed}')
    return [known[name] for name in names]


def format_shape(shape: object) -> str:
    """Sizes as in messages: `2x?x3`."""
    assert isinstance(shape, list | tuple)
    sizes = [str(size) if isinstance(size, int | str | np.integer) else "?" for size in shape]
    return "x".join(sizes) or "a scalar"


def _checked_shape(shape: object) -> Shape:
    listed = shape.tolist() if isinstance(shape, np.ndarray) else shape
    if not isinstance(listed, list | tuple | range) or not all(
        isinstance(size, int | np.integer | str | None) for size in listed
    ):
        raise InputError(f"a shape is a list of integers, names and Nones, not {shape!r}")
    sizes = [s if s is None or isinstance(s, str) else int(s) if s >= 0 else None for s in listed]
    if math.prod(size or 1 for size in sizes if isinstance(size, int)) >= 1 << 63:
        raise InputError(f"the shape {format_shape(sizes)} is too large")
    return sizes


def with_shape(
    ports: Sequence[Port], name: str, shape: Sequence[int | str | None] | None
) -> list[Port]:
    """The ports, with another shape for one. A negative size is a dynamic one."""
    (position,) = positions_of(ports, [name], "input")
    sizes = None if shape is None else _checked_shape(shape)
    return [replace(port, shape=sizes) if k == position else port for k, port in enumerate(ports)]
