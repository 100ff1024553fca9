"""Turns the blocks of a region, and the branches between them, into `scf.if` and `scf.while`.

The graph is reduced until one block is left. A block takes in each successor that only it leads
to, and a block that leads to itself becomes a loop. That ends for any reducible graph.
"""

from collections.abc import Sequence
from functools import reduce
from operator import and_

from xdsl.dialects import cf, scf
from xdsl.dialects.builtin import UnrealizedConversionCastOp
from xdsl.ir import Block, Operation, Region, SSAValue

from lowerline.lowering.expr.nodes import FALSE, TRUE
from lowerline.lowering.upstream.site import Site
from lowerline.support.errors import ModelError
from lowerline.support.limits import Limit
from lowerline.support.locations import at_op

BLOCKS = Limit(10_000, "blocks in one region")


class _Edge:
    """Of those that leave a block, exactly one is taken. It uses its values as an op does."""

    def __init__(self, is_taken: SSAValue, arguments: Sequence[SSAValue]) -> None:
        self._user = UnrealizedConversionCastOp.create(operands=[is_taken, *arguments])

    def take(self) -> list[SSAValue]:
        """Whether it is taken, and its arguments. It then uses them no longer."""
        values, self._user.operands = list(self._user.operands), ()
        return values


def structure(root: Operation) -> bool:
    """Leave a single block in each region. Tell whether any had more."""
    found = [(op, x) for op in root.walk() for x in op.regions if x.first_block is not x.last_block]
    for op, region in reversed(found):
        with at_op(op):
            _FlowGraph(op, region).reduce()
    return bool(found)


def _successors(block: Block) -> Sequence[Block]:
    return block.last_op.successors if block.last_op else ()


def _postorder(entry: Block) -> list[Block]:
    """The blocks that it leads to, each after its successors, but for the headers of loops."""
    order, seen, path = [], {entry}, [(entry, iter(_successors(entry)))]
    while path:
        if (block := next((x for x in path[-1][1] if x not in seen), None)) is None:
            order.append(path.pop()[0])
        else:
            seen.add(block)
            path.append((block, iter(_successors(block))))
    return order


class _FlowGraph:
    def __init__(self, op: Operation, region: Region) -> None:
        BLOCKS.check(len(region.blocks), "it")
        self.op, self.region, self.order = op, region, _postorder(region.blocks[0])
        self.sources: dict[Block, set[Block]] = {x: set() for x in self.order}
        for block in [x for x in region.blocks if x not in self.sources]:
            region.detach_block(block).drop_all_references()
        for block in self.order:
            for target in _successors(block):
                self.sources[target].add(block)
        self.loops: dict[Block, set[Block]] = {x: set() for x in self.order}
        """The headers of the loops that are around each block, and are still branches."""
        self.members: dict[Block, set[Block]] = {}
        self._find_loops()
        ends = [x.last_op for x in self.order if x.last_op and not x.last_op.successors]
        if not ends:
            raise ModelError("its branches never reach an end")
        self.end = ends[0].clone()
        self.exit = Block(arg_types=self.end.operand_types)
        self.end.operands, self.sources[self.exit] = self.exit.args, set()
        self.edges = {block: self._take_edges(block) for block in self.order}

    def _find_loops(self) -> None:
        bits = {block: 1 << k for k, block in enumerate(self.order)}
        dominators: dict[Block, int] = {}
        for block in reversed(self.order):  # once is enough, if the graph is reducible
            earlier = [dominators[x] for x in self.sources[block] if x in dominators]
            dominators[block] = bits[block] | reduce(and_, earlier or [0])
        for block in self.order:
            for value in (x for op in block.walk() for x in op.operands):
                home = self.region.find_ancestor_block_in_region(_block_of(value))
                if home is not None and not dominators[block] & bits[home]:
                    raise ModelError(f"%{value.name_hint or ''} is not defined on every path")
            for header in (x for x in _successors(block) if bits[x] >= bits[block]):
                if not dominators[block] & bits[header]:
                    raise ModelError("a loop of branches with several entries is not supported")
                members, pending = self.members.setdefault(header, {header}), [block]
                while pending:
                    if (member := pending.pop()) not in members:
                        members.add(member)
                        pending += self.sources[member]
        for header, members in self.members.items():
            for member in members:
                self.loops[member].add(header)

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
                own, (either, *others) = arguments, known.take()
                arguments = b.branch(b.emit(taken), lambda: own, lambda: others)
                taken = taken | b[either]
            edges[target] = _Edge(b.emit(taken), list(arguments))
            self.sources[target].add(block)
        b.finish(None)
        block.erase_op(last)
        return edges

    def reduce(self) -> None:
        for block in self.order:
            while self._reduce_at(block):
                pass
        entry = self.order[-1]
        self.end.operands = self.edges[entry][self.exit].take()[1:]
        entry.add_op(self.end)

    def _reduce_at(self, block: Block) -> bool:
        """What follows a loop stays out of it until the loop is whole."""
        edges = self.edges[block]
        own = (x for x in edges if x not in (block, self.exit) and self.sources[x] == {block})
        ready = [x for x in own if self.loops[block] <= self.loops[x]]
        latches = self.sources[block] & self.members.get(block, set())
        if not ready and latches == {block}:
            self._loop(block, block)
        elif len(ready) == 1 and latches == {*ready} and list(self.edges[ready[0]]) == [block]:
            self._loop(block, ready[0])
        elif ready:
            self._merge(block, ready if len(edges) == 2 else ready[:1])
        else:
            return False
        return True

    def _merge(self, block: Block, arms: Sequence[Block]) -> None:
        """Move one successor into the block, or both of its two."""
        b, edges = Site(self.op), self.edges[block]
        is_certain, conditions = len(edges) == 1, [self._enter(x, edges.pop(x)) for x in arms]
        leaving = [self._remove(arm, block) for arm in arms]
        if is_certain:
            _move(arms[0], block)
            edges.update(leaving[0])
            return
        targets = list(dict.fromkeys(x for each in leaving for x in each))
        if len(arms) == 1:
            leaving.append({x: edges.pop(x) for x in targets if x in edges})
        passed = [{target: edge.take() for target, edge in each.items()} for each in leaving]
        live = [x for arm in arms for x in _used_elsewhere(arm)]
        uses = [[u for u in x.uses if not _block_of(x).is_ancestor(u.operation)] for x in live]

        def yielded(k: int) -> list[SSAValue]:
            own = arms[k] if k < len(arms) else None
            values = [x if _block_of(x) is own else b.undefined(x.type) for x in live]
            for x in targets:
                values += passed[k].get(x) or [b.emit(FALSE), *map(b.undefined, x.arg_types)]
            if own is not None:
                _move(own, b.scopes[-1].block)
            return values

        results = iter(b.branch(conditions[0], lambda: yielded(0), lambda: yielded(1)))
        _move(b.scopes[0].block, block)
        for each, new in zip(uses, results):
            for use in each:
                use.operation.operands[use.index] = new
        for target in targets:
            edges[target] = _Edge(next(results), [next(results) for _ in target.args])

    def _loop(self, header: Block, body: Block) -> None:
        """`header` is the test of an `scf.while`. If it is also the `body`, that is empty."""
        b, edges = Site(self.op), self.edges[header]
        if body is header:
            again, *back = edges.pop(header).take()
        else:
            again = self._enter(body, edges.pop(body))
            _, *back = self._remove(body, header)[header].take()
        self.sources[header].discard(header)
        for member in self.members.pop(header):
            self.loops[member].discard(header)
        if not edges:
            raise ModelError("it has a loop that never ends")
        if len(edges) == 1:  # there is no need to remember which way out was taken
            edges.update({x: _Edge(b.emit(TRUE), edge.take()[1:]) for x, edge in edges.items()})
        after = Block()
        if body is not header:
            _move(body, after)
        after.add_op(scf.YieldOp(*back))
        live, before = [*header.args, *_used_elsewhere(header)], Block(arg_types=header.arg_types)
        _move(header, before)
        before.add_op(scf.ConditionOp(again, *live))
        carried = [after.insert_arg(x.type, k) for k, x in enumerate(live)]
        loop = b.create(scf.WhileOp, (), after.arg_types, {}, [before, after])
        for old, tested, given, result in zip(
            live, [*before.args, *live[len(header.args) :]], carried, loop.results
        ):
            for use in list(old.uses):
                is_before, is_after = (x.is_ancestor(use.operation) for x in (before, after))
                use.operation.operands[use.index] = (
                    tested if is_before else given if is_after else result
                )
        loop.operands = header.args
        _move(b.scopes[0].block, header)

    def _enter(self, block: Block, edge: _Edge) -> SSAValue:
        """Let the only edge to a block give its arguments. Give the edge's condition."""
        is_taken, *values = edge.take()
        for argument, value in zip(block.args, values):
            argument.replace_all_uses_with(value)
        return is_taken

    def _remove(self, block: Block, heir: Block) -> dict[Block, _Edge]:
        """Take a block out of the graph, and give its edges, which now start at `heir`."""
        self.region.detach_block(block)
        for target in self.edges[block]:
            self.sources[target].discard(block)
            self.sources[target].add(heir)
        return self.edges.pop(block)


def _used_elsewhere(block: Block) -> list[SSAValue]:
    results = (x for op in block.ops for x in op.results)
    return [x for x in results if not all(block.is_ancestor(use.operation) for use in x.uses)]


def _block_of(value: SSAValue) -> Block:
    owner = value.owner
    block = owner if isinstance(owner, Block) else owner.parent
    assert block is not None
    return block


def _move(source: Block, target: Block) -> None:
    target.add_ops([source.detach_op(op) for op in source.ops])
