"""Takes the kernels stage to the vector stage, with no further decision."""

from collections.abc import Generator, Hashable, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any, Protocol

import numpy as np
from blake3 import blake3
from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import LocationAttr, ModuleOp, SymbolRefAttr
from xdsl.ir import Operation, Region
from xdsl.passes import ModulePass

from lowerline.dialects import ll, signature
from lowerline.lowering.builder import Expr, Tensor
from lowerline.lowering.cpu.choose import ChooseSchedules
from lowerline.lowering.cpu.kernels.modules import KernelNames, calls_in, kernels_in
from lowerline.lowering.cpu.kernels.signature import Parameter, Signature
from lowerline.lowering.cpu.kernels.writer import scalar_type
from lowerline.lowering.cpu.outline import OutlineKernels
from lowerline.lowering.cpu.steps.constants import Derived, contents
from lowerline.lowering.cpu.steps.kernels import plan_kernel
from lowerline.lowering.cpu.steps.plan import LaunchPlan, Write
from lowerline.lowering.cpu.vector.reductions import KernelWriter
from lowerline.lowering.expr.nodes import as_index, forget, settle
from lowerline.lowering.expr.tensor import map_loads
from lowerline.lowering.expr.traversal import substitute_all
from lowerline.lowering.rewriting.dead_code import remove_dead_code
from lowerline.lowering.rewriting.nest import Nest
from lowerline.lowering.rewriting.rebuilder import Rebuilder
from lowerline.support.errors import ModelError
from lowerline.support.locations import at_line
from lowerline.support.target import HOST
from lowerline.support.types import INDEX
from lowerline.support.xdsl_fixes import release


class CodeSink(Protocol):
    """Makes machine code of each function as soon as it is written, or has it already."""

    def reuse(self, name: str, key: str) -> bool: ...

    def add(self, function: func.FuncOp, key: str) -> None: ...


class _VectorFunctions:
    """Writes each distinct function of vector code once."""

    def __init__(self, module: ModuleOp, sink: CodeSink | None) -> None:
        self._module, self._sink, self._names = module, sink, KernelNames(module)
        self._known: dict[Hashable, SymbolRefAttr] = {}
        self.kernel: func.FuncOp
        """The one that is being planned."""

    def symbol(self, suffix: str, signature: Signature, write: Write) -> SymbolRefAttr:
        if (symbol := self._known.get(key := signature.key())) is None:
            name = self._names.fresh("_".join(filter(None, (self.kernel.sym_name.data, suffix))))
            digest = blake3(repr(key).encode()).hexdigest()
            if not self._sink or not self._sink.reuse(name, digest):
                settle()
                self._add(_function(name, signature, write, self.kernel.location), digest)
            symbol = self._known[key] = SymbolRefAttr(name)
        return symbol

    def _add(self, function: func.FuncOp, digest: str) -> None:
        if self._sink:
            self._sink.add(function, digest)
            release(function, is_isolated=True)
        else:
            self._module.body.block.add_op(function)


def _function(name: str, signature: Signature, write: Write, location: LocationAttr) -> func.FuncOp:
    w = KernelWriter()
    w.location, block = location, w.scopes[0].block
    for x in signature.buffers:
        assert isinstance(x, Parameter)
        x.bind(w, block.insert_arg(w.type_for(x.dtype, [None]), len(block.args)))
    for x in signature.scalars:
        w.bind(x, block.insert_arg(scalar_type(x), len(block.args)))
    write(w)
    w.create(func.ReturnOp)
    remove_dead_code(block)
    function = func.FuncOp(name, (block.arg_types, ()), Region(block), "private")
    function.location = location
    return function


@contextmanager
def _naming(kernel: str) -> Generator[None]:
    try:
        yield
    except ModelError as error:
        if error.names_op:
            raise
        raise ModelError(f"@{kernel}: {error}") from error


class _Launcher(Rebuilder):
    """Replaces each call of a kernel by the launches of its plan."""

    def __init__(self, function: func.FuncOp, plans: dict[str, LaunchPlan]) -> None:
        super().__init__(function)
        self.plans = plans
        self.packed: dict[tuple[Tensor, ...], Tensor] = {}
        """By a derived constant and a call's constants: calls with the same weights share it."""
        self.scalars: dict[Hashable, list[Expr]] = {}
        """A plan's sizes and launch arguments, by the sizes of a call: layers share them."""

    @cached_property
    def threads(self) -> Expr:
        with self.b.inside(self.b.scopes[0]):
            return self.b.pinned(self.b.result(ll.ThreadsOp, (), INDEX), is_size=True)

    def nest(self, nest: Nest) -> None:
        raise ModelError("at the kernels stage, each loop nest must be in a kernel")

    def op(self, op: Operation, operands: Sequence[Any]) -> Sequence[Any]:
        if type(op) is not func.CallOp or (name := op.callee.root_reference.data) not in self.plans:
            return super().op(op, operands)
        with _naming(name):
            self._launch(self.plans[name], operands)
        return []

    def _launch(self, plan: LaunchPlan, operands: Sequence[Any]) -> None:
        b, buffers, values = self.b, dict[Tensor, Tensor](), dict[Expr, Any]()
        for parameter, x in zip(plan.kernel.parameters, operands):
            if isinstance(parameter, Tensor):
                buffers[parameter] = x
                values |= {a: n for a, n in zip(parameter.shape, x.shape) if isinstance(a, Expr)}
            else:
                values[parameter] = x
                if x.low < parameter.low or x.high > parameter.high:
                    fits = (x >= parameter.low) & (x <= parameter.high)
                    b.check(fits, "the IR passes {} to a kernel, outside its ll.range", x)
        values[plan.threads] = self.threads
        key = (plan, *(as_index(x).serial for x in values.values()))
        if key not in self.scalars:
            formulas = [*plan.sizes.values(), *(x for each in plan.launches for x in each.scalars)]
            self.scalars[key] = substitute_all([*map(as_index, formulas)], values)
        known = iter(self.scalars[key])
        buffers |= {x: b.empty([next(known)], x.dtype) for x in plan.sizes}
        self._pack(plan, buffers)
        for launch in plan.launches:
            tasks, *scalars = islice(known, len(launch.scalars))
            tasks = b.pin(map_loads(tasks, lambda x: buffers[x.tensor].load([as_index(0)])))
            arguments = [*map(b.typed, (tasks, *scalars), launch.types)]
            arguments[2:2] = [buffers[x.root].value for x in launch.buffers]
            b.create(ll.LaunchOp, arguments, (), {"kernel": launch.symbol})
        for x in plan.sizes:
            self.free(buffers[x])

    def _pack(self, plan: LaunchPlan, buffers: dict[Tensor, Tensor]) -> None:
        arrays: dict[Tensor, np.ndarray] = {}
        for parameter, x in buffers.items():
            if parameter.is_constant and x.array is not None:
                arrays[parameter] = x.array
        for x in (x for launch in plan.launches for x in launch.buffers):
            if isinstance(x, Derived):
                if (key := (x, *(buffers[root] for root in x.roots()))) not in self.packed:
                    self.packed[key] = self.b.constant(contents(x, arrays))
                buffers[x] = self.packed[key]


@dataclass(frozen=True)
class EmitSchedules(ModulePass):
    """Write each kernel as the vector code that its schedule describes, and pack its weights.

        func.call @neg_8(%x, %y)   ->   ll.launch @neg_8(%x, %y) tasks %n cost %c
                                        func.func private @neg_8(%begin, %end, %thread, ...)

    Loop nests that are not outlined yet are first outlined and scheduled for the `target`.
    """

    name = "schedule"
    target: str = HOST
    sink: CodeSink | None = field(default=None, init=False, compare=False)

    def into(self, sink: CodeSink) -> "EmitSchedules":
        """The same pass, with the vector code going to the sink and not into the module."""
        object.__setattr__(step := copy(self), "sink", sink)
        return step

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if signature.STAGE not in op.attributes:
            OutlineKernels(self.target).apply(ctx, op)
            ChooseSchedules().apply(ctx, op)
        called, plans = calls_in(op), dict[str, LaunchPlan]()
        for kernel in (kernels := kernels_in(op)).values():
            kernel.detach()
        functions = _VectorFunctions(op, self.sink)
        for name, functions.kernel in kernels.items():
            if name in called:
                with at_line(functions.kernel), _naming(name):
                    plans[name] = plan_kernel(functions.kernel, functions)
                forget()  # no other kernel has these expressions, and the collector would walk them
        for function in signature.public_functions(op):
            _Launcher(function, plans).run()
        del op.attributes[signature.STAGE]
