"""Turns the blocks of a region, and the branches between them, into `scf.if` and `scf.while`.

The graph is reduced until one block is left. A block takes in each successor that only it leads
to, and a block that leads to itself becomes a loop. That ends for any reducible graph.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

from xdsl.dialects import cf, scf
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.irdl.dominance import DominanceInfo

from lowerline.lowering.expr.nodes import FALSE, TRUE
from lowerline.lowering.upstream.site import Site
from lowerline.support.errors import ModelError
from lowerline.support.locations import at_op


@dataclass
class _Edge:
    """Of those that leave a block, exactly one is taken."""

    is_taken: SSAValue
    arguments: Sequence[SSAValue]


def structure(root: Operation) -> bool:
    """Leave a single block in each region. Tell whether any had more."""
    found = [(op, x) for op in root.walk() for x in op.regions if x.first_block is not x.last_block]
    for op, region in reversed(found):
        with at_op(op):
            _FlowGraph(region).reduce()
    return bool(found)


def _successors(block: Block) -> Sequence[Block]:
    return block.last_op.successors if block.last_op else ()


def _remove_unreachable(region: Region) -> None:
    reached, pending = set[Block](), [region.blocks[0]]
    while pending:
        if (block := pending.pop()) not in reached:
            reached.add(block)
            pending += _successors(block)
    for block in [x for x in region.blocks if x not in reached]:
        region.detach_block(block).drop_all_references()


class _FlowGraph:
    def __init__(self, region: Region) -> None:
        _remove_unreachable(region)
        self.region, self.blocks = region, list(region.blocks)
        self.sources: dict[Block, set[Block]] = {x: set() for x in self.blocks}
        for block in self.blocks:
            for target in _successors(block):
                self.sources[target].add(block)
        self.loops: dict[Block, set[Block]] = {x: set() for x in self.blocks}
        """The headers of the loops that are around each block, and are still branches."""
        self.order = self._find_loops(DominanceInfo(region))
        ends = [x.last_op for x in self.blocks if x.last_op and not x.last_op.successors]
        if not ends:
            raise ModelError("its branches never reach an end")
        self.end = ends[0].clone()
        self.exit = Block(arg_types=self.end.operand_types)
        self.end.operands, self.sources[self.exit] = self.exit.args, set()
        self.edges = {block: self._take_edges(block) for block in self.blocks}

    def _find_loops(self, dominance: DominanceInfo) -> list[Block]:
        """Give the blocks, each after all that it leads to other than by going round a loop."""
        forward: dict[Block, list[Block]] = {x: [] for x in self.blocks}
        for block in self.blocks:
            for value in (x for op in block.walk() for x in op.operands):
                home = self.region.find_ancestor_block_in_region(_block_of(value))
                if home is not None and not dominance.dominates(home, block):
                    raise ModelError(f"%{value.name_hint or ''} is not defined on every path")
            for target in _successors(block):
                if not dominance.dominates(target, block):
                    forward[block].append(target)
                    continue
                self.loops[target].add(target)
                pending = [block]
                while pending:
                    if target not in self.loops[member := pending.pop()]:
                        self.loops[member].add(target)
                        pending += self.sources[member]
        try:
            return list(TopologicalSorter(forward).static_order())
        except CycleError:
            raise ModelError("a loop of branches with several entries is not supported") from None

    def _take_edges(self, block: Block) -> dict[Block, _Edge]:
        """Remove its terminator. Two edges to one block become one."""
        last = block.last_op
        assert last is not None
        b, edges = Site(last), dict[Block, _Edge]()
        match last:
            case cf.ConditionalBranchOp():
                taken = b[last.cond]
                ways = [(taken, last.then_arguments), (~taken, last.else_arguments)]
            case cf.SwitchOp():
                cases = last.case_values.get_values() if last.case_values else ()
                rest, ways = TRUE, []
                for number, arguments in zip(cases, last.case_operand):
                    ways.append((rest & (b[last.flag] == number), arguments))
                    rest = rest & (b[last.flag] != number)
                ways.insert(0, (rest, last.default_operands))
            case _ if isinstance(last, cf.BranchOp) or not last.successors:
                ways = [(TRUE, last.operands)]
            case _:
                raise ModelError(f"{last.name} is not supported")
        for target, (taken, arguments) in zip(last.successors or [self.exit], ways):
            if [x.type for x in arguments] != list(target.arg_types):
                raise ModelError(f"{last.name} must give a value for each argument of its block")
            if known := edges.get(target):
                own, others = arguments, known.arguments
                arguments = b.branch(b.emit(taken), lambda: own, lambda: others)
                taken = taken | b[known.is_taken]
            edges[target] = _Edge(b.emit(taken), list(arguments))
            self.sources[target].add(block)
        b.finish(None)
        block.erase_op(last)
        return edges

    def reduce(self) -> None:
        for block in self.order:
            while self._reduce_at(block):
                pass
        entry = self.blocks[0]
        self.end.operands = self.edges[entry][self.exit].arguments
        entry.add_op(self.end)

    def _reduce_at(self, block: Block) -> bool:
        edges = self.edges[block]
        ready = [
            x
            for x in edges
            if x is not block and x is not self.exit and self.sources[x] == {block}
            if self.loops[block] <= self.loops[x]
        ]
        if block in edges and not ready and self.sources[block] & self._members(block) == {block}:
            self._loop(block, block)
        elif len(ready) == 1 and block not in edges and self._is_body(ready[0], block):
            self._loop(block, ready[0])
        elif ready:
            self._merge(block, ready if len(edges) == 2 else ready[:1])
        else:
            return False
        return True

    def _members(self, header: Block) -> set[Block]:
        return {x for x in self.sources[header] if header in self.loops[x]}

    def _is_body(self, body: Block, header: Block) -> bool:
        """Whether the two are a whole loop, which only the header leaves."""
        return list(self.edges[body]) == [header] and self._members(header) == {body}

    def _site(self) -> Site:
        parent = self.region.parent
        assert parent is not None
        return Site(parent)

    def _merge(self, block: Block, arms: Sequence[Block]) -> None:
        """Move one successor into the block, or both of its two."""
        b, edges = self._site(), self.edges[block]
        is_certain, entering = len(edges) == 1, [edges.pop(x) for x in arms]
        for arm, edge in zip(arms, entering):
            self._rename(dict(zip(arm.args, edge.arguments)))
        leaving = [self._remove(arm, block) for arm in arms]
        if is_certain:
            _move(arms[0], block)
            edges.update(leaving[0])
            return
        targets = list(dict.fromkeys(x for each in leaving for x in each))
        live = [x for arm in arms for x in self._used_elsewhere(arm)]

        def yielded(own: Block | None, given: dict[Block, _Edge]) -> list[SSAValue]:
            values = [x if _block_of(x) is own else b.undefined(x.type) for x in live]
            for target in targets:
                edge = given.get(target)
                edge = edge or _Edge(b.emit(FALSE), [*map(b.undefined, target.arg_types)])
                values += [edge.is_taken, *edge.arguments]
            if own is not None:
                _move(own, b.scopes[-1].block)
            return values

        other = (arms[1], leaving[1]) if arms[1:] else (None, edges)
        then, otherwise = (lambda: yielded(arms[0], leaving[0])), (lambda: yielded(*other))
        results = b.branch(entering[0].is_taken, then, otherwise)
        self._place(b, block, results, live, targets)

    def _loop(self, header: Block, body: Block) -> None:
        """`header` is the test of an `scf.while`. If it is also the `body`, that is empty."""
        b, edges = self._site(), self.edges[header]
        again = edges.pop(body)
        back = again if body is header else self._remove(body, header)[header]
        self.sources[header].discard(header)
        for loops in self.loops.values():
            loops.discard(header)
        if not edges:
            raise ModelError("it has a loop that never ends")
        if body is not header:
            self._rename(dict(zip(body.args, again.arguments)))
        # With a single way out, there is no need to remember which was taken.
        exits = [x for edge in edges.values() for x in edge.arguments]
        exits += [edge.is_taken for edge in edges.values()] if len(edges) > 1 else []
        wanted = [*self._used_elsewhere(header), *back.arguments, *exits]
        live = [x for x in dict.fromkeys([*header.args, *wanted]) if _block_of(x) is header]
        before, after = Block(arg_types=header.arg_types), Block(arg_types=[x.type for x in live])
        _move(header, before)
        before.add_op(scf.ConditionOp(again.is_taken, *live))
        if body is not header:
            _move(body, after)
        after.add_op(scf.YieldOp(*back.arguments))
        inside: dict[SSAValue, SSAValue] = dict(zip(header.args, before.args))
        loop = b.create(scf.WhileOp, (), after.arg_types, {}, [before, after])
        for old, carried, result in zip(live, after.args, loop.results):
            for use in list(old.uses):
                is_before, is_after = (x.is_ancestor(use.operation) for x in (before, after))
                new = inside.get(old, old) if is_before else carried if is_after else result
                use.operation.operands[use.index] = new
        self._rename_in_edges(dict(zip(live, loop.results)))
        loop.operands = header.args
        if len(edges) == 1:
            next(iter(edges.values())).is_taken = b.emit(TRUE)
        _move(b.scopes[0].block, header)

    def _place(
        self,
        b: Site,
        block: Block,
        results: Sequence[SSAValue],
        live: Sequence[SSAValue],
        targets: Sequence[Block],
    ) -> None:
        """Let the results of a branch stand for the live values, and then for the edges."""
        _move(b.scopes[0].block, block)
        branch, rest = block.last_op, iter(results[len(live) :])
        assert branch is not None
        for old, new in zip(live, results):
            old.replace_uses_with_if(new, lambda use: not branch.is_ancestor(use.operation))
        self._rename_in_edges(dict(zip(live, results)))
        for target in targets:
            self.edges[block][target] = _Edge(next(rest), [next(rest) for _ in target.args])

    def _remove(self, block: Block, heir: Block) -> dict[Block, _Edge]:
        """Take a block out of the graph, and give its edges, which now start at `heir`."""
        self.region.detach_block(block)
        for target in self.edges[block]:
            self.sources[target] = self.sources[target] - {block} | {heir}
        return self.edges.pop(block)

    def _used_elsewhere(self, block: Block) -> list[SSAValue]:
        """Its values that other blocks, or the edges of other blocks, use."""
        others = (edges for x, edges in self.edges.items() if x is not block)
        passed = {x for edges in others for e in edges.values() for x in (e.is_taken, *e.arguments)}
        return [
            x
            for op in block.ops
            for x in op.results
            if x in passed or not all(block.is_ancestor(use.operation) for use in x.uses)
        ]

    def _rename(self, new: dict[SSAValue, SSAValue]) -> None:
        for old, value in new.items():
            old.replace_all_uses_with(value)
        self._rename_in_edges(new)

    def _rename_in_edges(self, new: dict[SSAValue, SSAValue]) -> None:
        for edge in (x for edges in self.edges.values() for x in edges.values()) if new else ():
            edge.is_taken = new.get(edge.is_taken, edge.is_taken)
            edge.arguments = [new.get(x, x) for x in edge.arguments]


def _block_of(value: SSAValue) -> Block:
    owner = value.owner
    block = owner if isinstance(owner, Block) else owner.parent
    assert block is not None
    return block


def _move(source: Block, target: Block) -> None:
    target.add_ops([source.detach_op(op) for op in source.ops])
