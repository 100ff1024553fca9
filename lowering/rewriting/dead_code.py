"""Removes the ops whose results nothing uses."""

from xdsl.ir import Block, Operation

from lowerline.support.stack import recursive


def _has_effect(op: Operation) -> bool:
    """Loops count, since they may not end; so does whatever writes to a memref."""
    pending = [op]
    while pending:
        if (op := pending.pop()).name in ("scf.if", "scf.parallel"):
            pending += (x for region in op.regions for x in region.ops if x.next_op)
        elif not op.results or op.name in ("scf.while", "scf.for"):
            return True
    return False


@recursive
def remove_dead_code(block: Block) -> None:
    following = block.last_op
    while (op := following) is not None:
        following = op.prev_op
        for result in op.results:
            if result.first_use is not None:
                break
        else:
            if not _has_effect(op):
                block.detach_op(op)
                op.drop_all_references()
                continue
        if op.regions and op.name in ("scf.if", "scf.while", "scf.for"):
            for region in op.regions:
                for inner in region.blocks:
                    remove_dead_code(inner)
