"""Lets ops with lists of values, such as loops and branches, carry a value as several parts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from xdsl.ir import Attribute, Block, Operation, SSAValue

from lowerline.lowering.upstream.site import Site

CONTROL_FLOW = ("scf.if", "scf.for", "scf.while", "scf.yield", "scf.condition")


@dataclass(frozen=True)
class Splitting:
    types: Callable[[SSAValue], Sequence[Attribute]]
    """Those of a value's parts; none, if it stays whole."""
    parts: Callable[[Site, SSAValue], Sequence[SSAValue]]
    join: Callable[[Sequence[SSAValue], Attribute], Operation]
    """An op that gives a value of that type."""

    def applies_to(self, op: Operation) -> bool:
        arguments = (x for region in op.regions for block in region.blocks for x in block.args)
        return any(map(self.types, (*op.operands, *op.results, *arguments)))

    def __call__(
        self, b: Site, op: Operation, properties: Mapping[str, Attribute] = {}
    ) -> Sequence[SSAValue]:
        """A rule: the same op, with the parts in place of each operand, result and argument."""
        operands = [y for x in op.operands for y in (self.parts(b, x) if self.types(x) else [x])]
        types = [type for x in op.results for type in self.types(x) or [x.type]]
        new = b.create(op.__class__, operands, types, {**op.properties, **properties})
        for region in op.regions:
            new.add_region(op.detach_region(region))
            for block in region.blocks:
                self._split_arguments(block)
        given, results = iter(new.results), []
        for x in op.results:
            parts = [next(given) for _ in self.types(x)]
            results.append(b.add(self.join(parts, x.type)).results[0] if parts else next(given))
        return results

    def _split_arguments(self, block: Block) -> None:
        for old in [*filter(self.types, block.args)]:
            parts = [block.insert_arg(type, old.index) for type in self.types(old)]
            block.insert_op_before(joined := self.join(parts, old.type), next(iter(block.ops)))
            old.replace_all_uses_with(joined.results[0])
            block.erase_arg(old)
