"""What the ops of all source formats have in common: syntax, arity, attribute kinds and traits."""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from importlib import import_module
from typing import Any, ClassVar, Self

from xdsl.dialects.builtin import (
    ArrayAttr,
    BytesAttr,
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    FloatAttr,
    IntegerAttr,
    StringAttr,
    TensorType,
    UnrankedTensorType,
)
from xdsl.ir import Attribute, Operation, Region, TypeAttribute
from xdsl.irdl import (
    AnyAttr,
    AttrConstraint,
    IRDLOperation,
    OpDef,
    VerificationContext,
    base,
    irdl_op_definition,
    opt_prop_def,
    traits_def,
    var_operand_def,
    var_region_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    EffectInstance,
    HasCanonicalizationPatternsTrait,
    MemoryEffect,
    MemoryEffectKind,
)
from xdsl.utils.exceptions import VerifyException

from lowerline.dialects import ll
from lowerline.support.arrays import ArrayData
from lowerline.support.attributes import from_attribute
from lowerline.support.forks import compile_lock

INT = base(IntegerAttr)
FLOAT = base(FloatAttr)
STRING = base(StringAttr) | base(BytesAttr)
TENSOR = base(ArrayData) | base(DenseIntOrFPElementsAttr)
TYPE = base(TypeAttribute)
INTS = ArrayAttr.constr(INT) | base(DenseArrayBase)
FLOATS = ArrayAttr.constr(FLOAT) | base(DenseArrayBase)
STRINGS = ArrayAttr.constr(STRING)
ANY = AnyAttr()
_KINDS: dict[AttrConstraint, str] = {
    INT: "an integer",
    FLOAT: "a float",
    STRING: "a string",
    TENSOR: "a tensor",
    TYPE: "a type",
    INTS: "a list of integers",
    FLOATS: "a list of floats",
    STRINGS: "a list of strings",
}

NAMES = "ll.names"
"""The attribute with the exact tensor names of an op's results."""
ALIASES = "ll.aliases"
"""The attribute with a list of further names for each result."""

_NONE = type(ll.NONE)
_UNTYPED = ll.UnknownType, _NONE
_VALUE_TYPES = (
    *(*_UNTYPED, TensorType, UnrankedTensorType),
    *(ll.SequenceType, ll.OptionalType, ll.MapType),
)


@dataclass(frozen=True)
class _Named(AttrConstraint):
    """A constraint whose failure tells which attribute is meant."""

    name: str
    kind: AttrConstraint

    def verify(self, attr: Attribute, constraint_context: Any) -> None:
        try:
            self.kind.verify(attr, constraint_context)
        except VerifyException as error:
            expected = _KINDS.get(self.kind, "of another kind")
            raise VerifyException(f"the attribute {self.name} must be {expected}") from error

    def mapping_type_vars(self, type_var_mapping: Any) -> Self:
        return self


def attribute(name: str, kind: AttrConstraint) -> Any:
    """Declare an attribute. Defaults belong to the rules, since they change between versions."""
    return opt_prop_def(_Named(name, kind), prop_name=name)


def _by_rules(module: str) -> Any:
    """What only an op's rule can tell. The rules build on the dialects, so they are bound late, as
    MLIR's external interface models are; a compile of an imported model never asks."""
    return import_module(f"lowerline.lowering.passes.{module}")


class _PureUnlessRandom(MemoryEffect):
    """An op that may draw random numbers counts as allocating its results: so it goes once it is
    dead, like any source op, but is never merged with its equal."""

    @classmethod
    def get_effects(cls, op: Operation) -> Set[EffectInstance]:
        is_deterministic = _by_rules("trial").is_deterministic
        plain = ll.ConstantOp | ll.NoneOp | ll.YieldOp
        ops = (x for x in op.walk() if not isinstance(x, plain))
        if all(isinstance(x, SourceOp) and is_deterministic(x) for x in ops):
            return ll.PureUnderAnyName.get_effects(op)
        return {EffectInstance(MemoryEffectKind.ALLOC, x) for x in op.results}


class _Canonicalized(HasCanonicalizationPatternsTrait):
    @classmethod
    def get_canonicalization_patterns(cls) -> tuple[Any, ...]:
        return _by_rules("canonicalize").PATTERNS


class SourceOp(IRDLOperation):
    """One node of a model: `%y = onnx.Elu(%x) {alpha = 2.0 : f32} : (tensor<2xf32>) -> ...`

    An absent input is an `ll.none` and an absent output has the type `none`; trailing ones may be
    left out. Subgraphs follow the attributes, each after its name. The op's rule verifies its
    types, unless its results are still `!ll.unknown`, as importers leave them.
    """

    inputs = var_operand_def()
    outputs = var_result_def()
    graphs = var_region_def("single_block")
    traits = traits_def(_PureUnlessRandom(), _Canonicalized())

    DOMAIN: ClassVar[str] = ""
    """Where the op's rule is registered; by default, under the name of its dialect."""
    INPUTS: ClassVar[str] = "*"
    """Names, each followed by `?` if it is optional or by `*` if there may be any number."""
    OUTPUTS: ClassVar[str] = "*"
    GRAPHS: ClassVar[str] = ""
    """The names of the subgraphs; a last one with `*` takes the rest as a list."""

    @property
    def domain(self) -> str:
        return self.DOMAIN or self.dialect_name()

    @property
    def op_type(self) -> str:
        return self.name.partition(".")[2]

    def graph_names(self) -> list[str]:
        if "op_graphs" in self.properties:  # the op's subgraphs are optional, or not declared
            return from_attribute(self.properties["op_graphs"])
        names = self.GRAPHS.split()
        return (names + names[-1:] * len(self.regions))[: len(self.regions)]

    def keywords(self) -> dict[str, Any]:
        """The attributes as the op's rule takes them."""
        own = {key: value for key, value in self.properties.items() if key != "op_graphs"}
        return {key: from_attribute(value) for key, value in own.items()}

    def result_names(self) -> list[str]:
        if NAMES in self.attributes:
            return from_attribute(self.attributes[NAMES])
        return [result.name_hint or "" for result in self.results]

    def verify_(self) -> None:
        _verify_values("input", self.INPUTS, self.operand_types)
        _verify_values("output", self.OUTPUTS, types := self.result_types)
        if "*" not in self.GRAPHS and len(self.regions) != len(self.GRAPHS.split()):
            raise VerifyException(f"expected the subgraphs ({', '.join(self.GRAPHS.split())})")
        for type in types:
            if not isinstance(type, _UNTYPED):
                return _by_rules("trial").verify_types(self)

    @classmethod
    def attribute_kinds(cls) -> dict[str, AttrConstraint]:
        """Each declared attribute's kind, for formats whose values are all text."""
        constraints = (field.constr for field in cls.get_irdl_definition().properties.values())
        return {x.name: x.kind for x in constraints if isinstance(x, _Named)}

    @classmethod
    def split_attributes(cls, named: dict[str, Attribute]) -> dict[str, dict[str, Attribute]]:
        """Names without a dialect prefix are the op's own, so a misspelt one does not verify."""
        own = cls.get_irdl_definition().properties
        if issubclass(cls, CustomOp):
            properties = {key: value for key, value in named.items() if key in own}
        else:
            properties = {key: value for key, value in named.items() if "." not in key}
        rest = {key: value for key, value in named.items() if key not in properties}
        return {"properties": properties, "attributes": rest}

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        position = parser.pos
        operands = parser.parse_op_args_list()
        named = cls.split_attributes(parser.parse_optional_attr_dict())
        regions: list[Region] = []
        labels: list[str] = []
        while label := parser.parse_optional_identifier():
            labels.append(label)
            regions.append(parser.parse_region())
        parser.parse_punctuation(":")
        type = parser.parse_function_type()
        op = cls.create(
            operands=parser.resolve_operands(operands, type.inputs.data, position),
            result_types=type.outputs.data,
            regions=regions,
            properties=named["properties"],
            attributes=named["attributes"],
        )
        for label, name in zip(labels, (name.rstrip("*?") for name in op.graph_names())):
            if label != name:
                parser.raise_error(f"expected the subgraph {name}, not {label}", position)
        return op

    def print(self, printer: Printer) -> None:
        printer.print_operands(self.operands)
        printer.print_op_attributes(self.properties | self.attributes)
        for name, region in zip(self.graph_names(), self.regions):
            printer.print_string(f" {name.rstrip('*?')} ")
            printer.print_region(region)
        printer.print_string(" : ")
        printer.print_function_type(self.operand_types, self.result_types)


class GeneratedOp(SourceOp):
    """An op of a generated dialect. A model uses few of them, so each is defined on first use."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        cls.get_irdl_definition()
        return super().__new__(cls)

    @classmethod
    def get_irdl_definition(cls) -> OpDef:
        with compile_lock():
            if "get_irdl_definition" not in vars(cls):  # or another thread was first
                irdl_op_definition(cls).verify_ = GeneratedOp._verify
        return cls.get_irdl_definition()

    def _verify(self) -> None:
        """IRDL's verifier is slow, and in most ops it has only the attributes to check."""
        definition = self.get_irdl_definition()
        declared = definition.properties
        if self.regions or self.successors or not self.properties.keys() <= declared.keys():
            definition.verify(self)
        for name, value in self.properties.items():
            declared[name].constr.verify(value, VerificationContext())
        SourceOp.verify_(self)


class CustomOp(SourceOp):
    """A node whose op has no class of its own. Its attributes can have any names."""

    custom_type = opt_prop_def(StringAttr, prop_name="op_type")
    custom_domain = opt_prop_def(StringAttr, prop_name="op_domain")
    custom_graphs = opt_prop_def(STRINGS, prop_name="op_graphs")
    GRAPHS: ClassVar[str] = "graph*"

    @property
    def domain(self) -> str:
        return self.custom_domain.data if self.custom_domain else self.DOMAIN

    @property
    def op_type(self) -> str:
        return self.custom_type.data if self.custom_type else ""

    def keywords(self) -> dict[str, Any]:
        own = {key: value for key, value in self.attributes.items() if not key.startswith("ll.")}
        return {key: from_attribute(value) for key, value in own.items()}


def _verify_values(what: str, signature: str, types: Sequence[Attribute]) -> None:
    names = signature.split()
    if len(types) > len(names) and "*" not in signature:
        raise VerifyException(f"expected at most {len(names)} {what}s, got {len(types)}")
    for position, name in enumerate(x for x in names if x[-1] != "*"):  # a list may be empty
        if name[-1] != "?" and (position >= len(types) or isinstance(types[position], _NONE)):
            raise VerifyException(f"the {what} {name} is missing")
    for type in types:
        if not isinstance(type, _VALUE_TYPES):
            raise VerifyException(f"an {what} must be a tensor, not {type}")
