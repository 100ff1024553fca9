"""Ops that only a plug-in's interpreter function can run. They become host calls."""

from functools import lru_cache

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, TensorType
from xdsl.ir import Operation

from lowerline.dialects.context import new_context
from lowerline.dialects.signature import entry_point
from lowerline.interp.execute import interpreter
from lowerline.interp.host import host_function
from lowerline.support import plugins
from lowerline.support.errors import RunError
from lowerline.support.objects import Objects


def is_plugin_op(op: Operation) -> bool:
    """Whether it is an op on tensors that a plug-in can interpret."""
    known = (op_class for x in plugins.added("functions") for op_class, _ in x._impls())
    types = (*op.operand_types, *op.result_types)
    return type(op) in known and all(isinstance(x, TensorType) for x in types)


def outlined(op: Operation) -> str:
    """A module of just this op. It is text, so that the host call can be saved and run later."""
    function = func.FuncOp("main", (op.operand_types, op.result_types))
    copy = op.clone()
    copy.operands = function.args
    function.body.block.add_ops([copy, func.ReturnOp(*copy.results)])
    return str(ModuleOp([function]))


@lru_cache(256)
def _parsed(text: str, *functions: object) -> ModuleOp:
    """`functions` is only a cache key: a plug-in that is loaded again has new op classes."""
    from lowerline.dialects.text import parse_module  # a first compile need not wait for it

    (module := parse_module(text, new_context())).verify()
    if not all(map(is_plugin_op, list(entry_point(module).body.ops)[:-1])):
        raise RunError("its op is not one that a plug-in interprets")
    return module


@host_function
def interpreted(*arrays: np.ndarray, module: str) -> tuple[np.ndarray, ...]:
    function = entry_point(_parsed(module, *map(type, plugins.added("functions"))))
    return tuple(interpreter(function)(arrays, Objects()))
