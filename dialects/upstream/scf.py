"""`scf.forall`, and its terminator."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects import scf
from xdsl.dialects.builtin import ArrayAttr, DenseArrayBase, IndexType, TensorType, i64
from xdsl.dialects.utils import print_assignment
from xdsl.ir import Block, Region, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, NoTerminator

import lowerline.support.xdsl_fixes.scf  # noqa: F401
from lowerline.dialects.requirements import require
from lowerline.dialects.upstream.extension import extended, parse_mixed, print_mixed, require_mixed
from lowerline.support.xdsl_fixes.syntax import (
    parse_carried,
    parse_induction_variables,
    print_result_types,
    print_values,
    terminated,
)


@irdl_op_definition
class InParallelOp(IRDLOperation):
    name = "scf.forall.in_parallel"

    region = region_def("single_block")

    traits = traits_def(IsTerminator(), NoTerminator())

    def verify_(self) -> None:
        loop = self.parent_op()
        require(isinstance(loop, ForallOp), "it must end an scf.forall")
        assert isinstance(loop, ForallOp)
        shared = loop.body.block.args[len(loop.staticStep) :]
        for op in self.region.ops:
            is_insertion = op.name == "tensor.parallel_insert_slice" and op.operands[1] in shared
            require(is_insertion, "it may only insert slices into the loop's shared_outs")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        region = parser.parse_region([])
        return cls.create(regions=[region], attributes=parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_region(self.region, print_empty_block=False)
        printer.print_op_attributes(self.attributes)


@irdl_op_definition
class ForallOp(IRDLOperation):
    name = "scf.forall"

    dynamicLowerBound = var_operand_def(IndexType)
    dynamicUpperBound = var_operand_def(IndexType)
    dynamicStep = var_operand_def(IndexType)
    outputs = var_operand_def(TensorType)
    staticLowerBound = prop_def(DenseArrayBase.constr(i64))
    staticUpperBound = prop_def(DenseArrayBase.constr(i64))
    staticStep = prop_def(DenseArrayBase.constr(i64))
    mapping = opt_prop_def(ArrayAttr)
    res = var_result_def(TensorType)
    body = region_def("single_block")

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def _lists(self) -> list[tuple[Sequence[SSAValue], DenseArrayBase]]:
        return [
            (self.dynamicLowerBound, self.staticLowerBound),
            (self.dynamicUpperBound, self.staticUpperBound),
            (self.dynamicStep, self.staticStep),
        ]

    def verify_(self) -> None:
        for dynamic, static in self._lists():
            require_mixed(dynamic, static)
            require(len(static) == len(self.staticStep), "it needs two bounds and a step per loop")
        require(self.result_types == self.outputs.types, "its results must match its shared_outs")
        arguments = (IndexType(),) * len(self.staticStep) + self.outputs.types
        require(self.body.block.arg_types == arguments, "its region takes its indices and outputs")
        require(isinstance(self.body.block.last_op, InParallelOp), "it must end in in_parallel")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        variables = parse_induction_variables(parser)
        if parser.parse_optional_keyword("in"):
            zeros, ones = (DenseArrayBase.from_list(i64, [x] * len(variables)) for x in (0, 1))
            lists = [([], zeros), parse_mixed(parser), ([], ones)]
        else:
            lists = [parse_mixed(parser, keyword) for keyword in ("=", "to", "step")]
        arguments, outputs = parse_carried(parser, "shared_outs")
        body = parser.parse_region([*variables, *arguments])
        attributes = parser.parse_optional_attr_dict()
        properties = zip(("LowerBound", "UpperBound", "Step"), lists)
        return cls.build(
            operands=[*(dynamic for dynamic, _ in lists), outputs],
            result_types=[[x.type for x in outputs]],
            properties={f"static{name}": static for name, (_, static) in properties}
            | {"mapping": attributes.pop("mapping", None)},
            attributes=attributes,
            regions=[terminated(body, InParallelOp.create(regions=[Region(Block())]))],
        )

    def print(self, printer: Printer) -> None:
        arguments, count = self.body.block.args, len(self.staticStep)
        print_values(printer, " ", arguments[:count])
        if {*self.staticLowerBound.get_values()} <= {0} and {*self.staticStep.get_values()} <= {1}:
            print_mixed(printer, " in ", self.dynamicUpperBound, self.staticUpperBound)
        else:
            for keyword, each in zip((" = ", " to ", " step "), self._lists()):
                print_mixed(printer, keyword, *each)
        if self.outputs:
            with printer.delimited(" shared_outs(", ")"):
                pairs = zip(arguments[count:], self.outputs)
                printer.print_list(pairs, lambda pair: print_assignment(printer, *pair))
        print_result_types(printer, self.result_types, bare=False)
        printer.print_string(" ")
        printer.print_region(self.body, False, False, print_block_terminators=bool(self.outputs))
        mapping = {} if self.mapping is None else {"mapping": self.mapping}
        printer.print_op_attributes(mapping | self.attributes)


SCF = extended(scf.Scf, [ForallOp, InParallelOp])
