"""Runs a source op for a plain xDSL interpreter: as a model of that one node, by its rule."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.interpreter import Interpreter
from xdsl.ir import Block, Region, SSAValue

from lowerline.compiler import Compiler
from lowerline.dialects import ll, signature
from lowerline.dialects.source import SourceOp
from lowerline.interp.analysis import captured
from lowerline.interp.registry import Run, state_of
from lowerline.support.ports import Port
from lowerline.variants import Variants


def prepare(op: SourceOp) -> Run:
    def run(interpreter: Interpreter, args: Sequence[Any]) -> Sequence[Any]:
        inner, known = captured(op), state_of(interpreter).ports
        given = dict(zip((*op.operands, *inner), (*args, *interpreter.get_values(inner))))
        block, ports, feeds = Block(), list[Port](), list[Any]()
        new: dict[SSAValue, SSAValue] = {}
        for x, value in given.items():
            if isinstance(x.owner, ll.ConstantOp | ll.NoneOp):
                block.add_op(x.owner.clone(new))
                continue
            port = replace(known.get(x) or signature.port_of("", x.type), name=f"x{len(ports)}")
            if isinstance(value, np.ndarray) and not port.containers:
                port = replace(port, dtype=value.dtype, shape=[*value.shape])
            ports.append(port)
            feeds.append(value)
            new[x] = block.insert_arg(signature.port_type(port), len(block.args))
        present = [x for x in op.results if x.type != ll.NONE]
        block.add_ops([op.clone(new), func.ReturnOp(*(new[x] for x in present))])
        function = func.FuncOp("main", (block.arg_types, [x.type for x in present]), Region(block))
        signature.set_ports(function, signature.INPUTS, ports)
        module = ModuleOp([function], dict(interpreter.module.attributes))
        compiler = Compiler(module, "interp", threads=1, optimize=False)
        outputs, results, _ = Variants(compiler).run(ports, feeds)
        known.update(zip(present, outputs))
        return [*map(dict(zip(present, results)).get, op.results)]

    return run
