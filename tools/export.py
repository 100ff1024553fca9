"""`--export`: an object file, its C header, and the weights."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lowerline.compiler import Compiler, first_contents
from lowerline.dialects import ll, signature
from lowerline.native.runtime.standalone import standalone
from lowerline.support import dtypes
from lowerline.support.atomic import AtomicFiles
from lowerline.support.errors import ModelError
from lowerline.support.locations import describe, origin
from lowerline.support.ports import Port, format_shape

_HEADER = """\
/* Written by opt-tool --export. Link with {name}.o -lm -lpthread. */
#ifndef LOWERLINE_{name}_H
#define LOWERLINE_{name}_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

/* Tensors are dense and in row-major order. Give every size, the fixed ones too. */
typedef struct {{
{inputs}
}} {name}_inputs;

/* The data belong to the model, and last until it is run again or closed.
   They, or parts of them, may be inputs of that next run. */
typedef struct {{
{outputs}
}} {name}_outputs;

typedef struct {name}_model {name}_model;

/* Takes the path of {name}.weights, and how many threads to use, or 0 for all cores.
   Gives NULL if the file cannot be read or belongs to another export. */
{name}_model *{name}_open(const char *weights, int threads);

/* Gives NULL, or else a message that says what went wrong. A model serves one call at a time. */
const char *{name}_run({name}_model *model, const {name}_inputs *inputs, {name}_outputs *outputs);

/* A model keeps its variables from one run that succeeds to the next. This starts them again. */
void {name}_reset({name}_model *model);

/* Closing the last model ends the threads, after which the code may be unloaded. */
void {name}_close({name}_model *model);

#ifdef __cplusplus
}}
#endif

#endif
"""


def _identifier(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_")[:60]


def _comment(text: str) -> str:
    """With nothing that could end the comment or its line, or form a trigraph."""
    return re.sub(r"[^ -~]|[*\\]|\?(?=\?)", lambda found: f"\\x{ord(found[0]):02x}", text)


def _c_type(dtype: np.dtype) -> str:
    """Types that C lacks are given as their bits."""
    if dtype in (dtypes.F32, dtypes.F64):
        return dtypes.NAMES[dtype]
    return f"{'' if dtype.kind == 'i' else 'u'}int{8 * dtype.itemsize}_t"


def _members(prefix: str, ports: Sequence[Port]) -> str:
    """The prefix keeps names apart from C's keywords and macros."""
    lines, taken = [], set[str]()
    for position, port in enumerate(ports):
        assert port.dtype is not None and port.shape is not None
        name = f"{prefix}_{_identifier(port.name) or position}"
        while name in taken:
            name += f"_{position}"
        taken.add(name)
        about = f'"{port.name}": {dtypes.NAMES[port.dtype]}, {format_shape(port.shape)}'
        shape = f" int64_t shape[{len(port.shape)}];" if port.shape else ""
        lines.append(f"    /* {_comment(about)} */")
        lines.append(f"    struct {{ const {_c_type(port.dtype)} *data;{shape} }} {name};")
    return "\n".join(lines) or "    char unused;"


def export(compiler: Compiler, folder: Path, stem: str, files: AtomicFiles) -> str:
    """Takes IR at the vector stage, and tells which files it has written."""
    function = signature.entry_point(compiler.module)
    hosts = {describe(*origin(op)): None for op in function.walk() if isinstance(op, ll.HostOp)}
    if hosts:
        raise ModelError(f"cannot export what runs in Python: {', '.join(hosts)}")
    inputs, outputs = signature.inputs_of(function), signature.outputs_of(function)
    if odd := [x for x in (*inputs, *outputs) if x.containers or x.dtype.kind in "Oc"]:  # pyright: ignore
        listed = ", ".join(f'"{port.name}" is a {port.type}' for port in odd)
        raise ModelError(f"an export takes and gives only tensors of numbers, but {listed}")
    variables, first = signature.variable_ports(function), first_contents(function)
    for port, result in zip(variables, outputs[len(outputs) - len(variables) :]):
        if (port.dtype, len(port.shape or ())) != (result.dtype, len(result.shape or ())):
            raise ModelError(f'a run gives the variable "{port.name}" another type or rank')
    inputs, outputs = signature.fed_inputs(function), signature.fetched_outputs(function)
    name = _identifier(stem)
    name = name if name[:1].isalpha() else f"model{name}"
    translation = compiler.native().portable_translation(compiler.module)
    image = standalone(translation, name, inputs, variables, first)
    header = _HEADER.format(
        name=name, inputs=_members("in", inputs), outputs=_members("out", outputs)
    )
    parts = {"h": header.encode(), "o": image.code, "weights": image.weights.data.data}
    folder.mkdir(parents=True, exist_ok=True)
    for suffix, content in parts.items():
        with files.open(folder / f"{name}.{suffix}") as file:
            file.write(content)
    return "".join(f"{folder / name}.{suffix}\n" for suffix in parts)
