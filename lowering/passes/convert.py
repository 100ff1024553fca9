"""Source dialects to linalg: one forward sweep that runs each op's rule, and so types it too."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import (
    AnyFloat,
    ModuleOp,
    TensorType,
    UnitAttr,
    UnrealizedConversionCastOp,
)
from xdsl.ir import Attribute, Operation, Region
from xdsl.passes import ModulePass

from lowerline.dialects import ll, signature
from lowerline.dialects.signature import LOWERED
from lowerline.dialects.source import SourceOp
from lowerline.dialects.variables import RUNS
from lowerline.lowering.builder import Dim, Tensor, flattening
from lowerline.lowering.builder.builder import Node, ValueNeeded
from lowerline.lowering.builder.lists import TensorList
from lowerline.lowering.builder.subgraphs import Subgraph
from lowerline.lowering.passes.probes import Probe, parse_answers
from lowerline.lowering.passes.streams import Reconvert, StreamBody
from lowerline.lowering.rewriting.rebuilder import Rebuilder
from lowerline.lowering.rules import registry
from lowerline.support.attributes import to_attribute
from lowerline.support.dtypes import F32, HALVES, NAMES, is_half, storage
from lowerline.support.errors import Error, ModelError, UnsupportedOpError
from lowerline.support.locations import at_line, named, op_error, origin, subject_of
from lowerline.support.ports import Port
from lowerline.support.types import dtype_of
from lowerline.support.xdsl_fixes import hint

ROUNDS = "ll.rounds"
"""On an ONNX op that stands for one of TensorFlow's: it rounds float16 and bfloat16 results."""


def check_supported(function: func.FuncOp, opsets: dict[str, int]) -> None:
    """Raise one error for all the ops that have no rule."""
    uses: dict[tuple[str, str], list[SourceOp]] = {}
    for op in function.walk():
        if isinstance(op, SourceOp):
            uses.setdefault((op.domain, op.op_type), []).append(op)
    missing = {
        name if domain == registry.ONNX else f"{domain}.{name}": ops
        for (domain, name), ops in uses.items()
        if not registry.find(domain, name, opsets.get(domain, registry.NEWEST))
    }
    if missing:
        listed = ", ".join(
            f'{name} (node "{origin(op)[0]}"{f" and {len(others)} more" if others else ""})'
            for name, (op, *others) in missing.items()
        )
        with at_line(next(iter(missing.values()))[0]):
            raise UnsupportedOpError(
                f"{len(missing)} unsupported op{'s' if len(missing) > 1 else ''}: {listed}\n"
                "  note: add ops with lowerline.register_op; see docs/extending.md"
            )


def is_partly_lowered(function: func.FuncOp) -> bool:
    """Whether it has ops of later stages among its source ops, as after legalization."""
    plain = SourceOp | ll.ConstantOp | ll.NoneOp | func.ReturnOp
    return not all(isinstance(op, plain) for op in function.body.block.ops)


def _is_real(type: Attribute) -> bool:
    return isinstance(type, TensorType) and isinstance(type.element_type, AnyFloat)


def _unrounded_types(op: SourceOp, operands: Sequence[Any]) -> list[str]:
    """ONNX Runtime and OpenVINO compute in float32 what comes in as float16 or bfloat16, and leave
    it so for the next op. TensorFlow and LiteRT round each op's results.
    """
    if op.domain in ("tf", "tfl") or ROUNDS in op.attributes:
        return []
    given = {NAMES[x.dtype] for x in operands if isinstance(x, Tensor | TensorList)}
    return [name for name in HALVES if op.regions or name in given]


class Converter(Rebuilder):
    """Runs the rule of each source op, in order. Ops of later stages are rebuilt as they are."""

    def __init__(
        self,
        function: func.FuncOp,
        opsets: dict[str, int],
        general: bool,
        answers: Mapping[str, np.ndarray] | None = None,
        may_probe: bool = False,
        equal_sizes: bool = False,
    ) -> None:
        super().__init__(function)
        self.opsets, self.may_probe = opsets, may_probe
        self.b.general, self.b.equal_sizes, self.b.answers = general, equal_sizes, answers or {}
        self.positions = {op: position for position, op in enumerate(function.walk())}
        self.named_sizes: dict[str, Dim] = {}
        self.builds: Counter[Region] = Counter()
        """How often each subgraph has been built, for `limits.BUILDS`."""

    def sweep(self, stream: StreamBody | None = None) -> list[Any] | Probe:
        """The function's results, or the first run-time value that a rule needs and lacks."""
        ports = stream.inputs if stream else signature.inputs_of(self.function)
        arguments = [self.input(port) for port in ports]  # all of them, before any probe
        try:
            parts = zip(ports, map(iter, arguments))
            values = [flattening.assemble(self.b, *pair) for pair in parts]
            for k, argument in enumerate(self.function.args):
                if ports[k].is_complex and _is_real(argument.type):  # `normalize` has split it
                    (values[k],) = arguments[k]
            self.b.runs = next(
                (x for port, (x, *_) in zip(ports, arguments) if port.name == RUNS), None
            )
            if stream:
                return stream.results(values)
            return self.block(self.function.body.block, values)
        except ValueNeeded as needed:
            return Probe(needed.key, needed.tensor, needed.subject)

    def convert(self) -> str | None:
        """If the function has become a probe, give its key."""
        function, key = self.function, None
        inputs, outputs = signature.inputs_of(function), signature.outputs_of(function)
        if stream := self._stream():
            inputs, outputs = stream.inputs, stream.outputs
        if isinstance(results := self.sweep(stream), Probe):
            if not self.may_probe:
                raise ModelError(
                    f"{results.subject}its code depends on a value that only a run can tell; "
                    "make that value a constant, fix the inputs' shapes, or run the model"
                )
            key, results, outputs = results.key, [results.tensor], [Port("probe", None, None)]
        elif stream:
            function.attributes[signature.IN_PLACE] = to_attribute(stream.in_place)
        outputs = self.outputs(outputs, results)
        self.finish([part for x in results for part in flattening.flatten(self.b, x)])
        signature.set_ports(function, signature.INPUTS, inputs)
        signature.set_ports(function, signature.OUTPUTS, outputs)
        function.attributes[LOWERED] = UnitAttr()
        function.attributes.pop(signature.STREAM, None)
        return key

    def _stream(self) -> StreamBody | None:
        if signature.STREAM not in self.function.attributes:
            return None
        return StreamBody(self, not is_partly_lowered(self.function))

    def input(self, port: Port) -> list[Tensor]:
        """Add the arguments of a port."""
        return [self._argument(part) for part in flattening.parts_of(port)]

    def _argument(self, port: Port) -> Tensor:
        """Sizes of one name may be assumed to be equal."""
        if port.dtype is None or port.shape is None:
            raise ModelError(f'the input "{port.name}" has no type or shape; give it a shape')
        b, block = self.b, self.b.scopes[0].block
        argument = block.insert_arg(b.type_for(port.dtype, port.shape), len(block.args))
        hint(argument, port.name)
        x = b.wrap(argument, port.dtype)
        for name, size in zip(port.shape, x.shape):
            if isinstance(name, str):
                first = self.named_sizes.setdefault(name, size)
                b.assume_equal(size, first, "the sizes named {}", name)
        return x

    def outputs(self, declared: Sequence[Port], results: Sequence[Any]) -> list[Port]:
        """The ports as computed, with the names of sizes where they are known."""
        names = {self.b.resolve(size): name for name, size in self.named_sizes.items()}
        return [self.output(port, x, names) for port, x in zip(declared, results)]

    def output(self, declared: Port, x: Any, names: Mapping[Dim, str]) -> Port:
        if x is None:
            raise ModelError(f'the output "{declared.name}" is absent: its op gives no value')
        if not isinstance(x, Tensor):
            return flattening.port_of(declared.name, x)
        if declared.is_complex and (x.dtype, x.shape[-1:]) == (declared.parts.dtype, (2,)):
            return declared
        fits = declared.shape is not None and len(declared.shape) == x.rank
        given = declared.shape if declared.shape and fits else [None] * x.rank
        shape = [
            size
            if isinstance(size, int)
            else names.get(size, name if isinstance(name, str) else None)
            for size, name in zip(x.shape, given)
        ]
        return replace(declared, dtype=x.dtype, shape=shape, containers=())

    def type_of(self, x: Any) -> Attribute:
        """The source type of what a rule has given."""
        return signature.port_type(self.output(Port("", None, None), x, {}))

    def op(self, op: Operation, operands: Sequence[Any]) -> Sequence[Any]:
        if isinstance(op, ll.NoneOp):
            return [None]
        if isinstance(op, UnrealizedConversionCastOp):
            return [self._retyped(operands[0], dtype_of(op.results[0].type))]
        if not isinstance(op, SourceOp):
            return super().op(op, operands)
        opset = self.opsets.get(op.domain, registry.NEWEST)
        rule = registry.find(op.domain, op.op_type, opset)
        assert rule is not None
        attributes = op.keywords()
        for name, region in zip(op.graph_names(), op.regions):
            if name.endswith("*"):
                attributes.setdefault(name[:-1], []).append(Subgraph(self, region))
            else:
                attributes[name] = Subgraph(self, region)
        node = Node(opset, [type != ll.NONE for type in op.result_types], str(self.positions[op]))
        outer = self.b.subject, self.b.unrounded
        self.b.unrounded = _unrounded_types(op, operands)
        self.b.subject = subject_of(op)
        try:
            return self.b.call(rule, node, operands, attributes)
        except Error as error:
            error.args, error.names_op = (f"{named(op)}: {error}",), True
            raise
        except (MemoryError, RecursionError):
            raise
        except Exception as error:  # a rule may crash on a malformed node
            raise op_error(op, f"invalid inputs or attributes ({error!r})") from error
        finally:
            self.b.subject, self.b.unrounded = outer

    def _retyped(self, x: Tensor, dtype: np.dtype) -> Tensor:
        """Cast between a source type and its storage type: float32, for an unrounded half."""
        if x.dtype == F32 and is_half(dtype):
            return self.b.defer(x, dtype)
        if is_half(x.dtype) and dtype == F32:
            return self.b.widened(x)
        if storage(x.dtype) != storage(dtype):  # format version 1 held narrow types as integers
            return x.bitcast(dtype)
        return Tensor(self.b, dtype, x.shape, lambda: x.value, x.scope)


@dataclass(frozen=True)
class ConvertToLinalg(ModulePass):
    """Replace every source op by what its rule builds. Constants and shape arithmetic fold away.

        %y = onnx.Relu(%x)   ->   %y = linalg.generic ins(%x) outs(%empty) { arith.maximumf }

    Rules assume the usual case behind a guard, such as that no size in a Reshape is 0, unless it is
    to be `general`. Dynamic sizes broadcast; with `equal_sizes`, they are assumed to be equal.

    A rule may need a run-time value at compile time. It is taken on trust from `answers`. If it is
    not among them, that is an error; or with `probe`, the function computes just that value.
    """

    name = "convert-onnx-to-linalg"
    general: bool = False
    equal_sizes: bool = False
    probe: bool = False
    answers: tuple[str, ...] = ()

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        self.convert(op)

    def convert(self, module: ModuleOp) -> str | None:
        """If a function has become a probe, give the key that its result answers."""
        opsets, key = signature.opsets_of(module), None
        for function in signature.public_functions(module):
            if LOWERED not in function.attributes:
                check_supported(function, opsets)
                key = self._convert_function(function, opsets) or key
        return key

    def _convert_function(self, function: func.FuncOp, opsets: dict[str, int]) -> str | None:
        general = self.general
        while True:
            converter = Converter(
                function, opsets, general, parse_answers(self.answers), self.probe, self.equal_sizes
            )
            try:
                return converter.convert()
            except Reconvert:
                pass
            except ModelError:
                if not converter.b.has_assumed:
                    raise
                general = True  # an assumption may have caused the error
