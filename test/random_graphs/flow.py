"""The steps that have subgraphs or sequences."""

import numpy as np
from onnx import helper
from random_graphs import steps
from random_graphs.oracle import require
from random_graphs.steps import axis_of, step


def _chain(g, x, choices, same_type=False):
    for _ in range(g.random.randint(0, 2)):
        y = g.attempt(choices, x)
        x = y if y and (not same_type or (y.shape, y.dtype) == (x.shape, x.dtype)) else x
    return x


def _condition(g, x):
    if not x.size or g.random.random() < 0.5:
        return g.source(np.array(g.random.random() < 0.5), g.random.random() < 0.1)
    return g.op("Gather", g.op("Reshape", steps.compared(g, x), [-1]), g.random.choice([0, -1]))


def _if(g, x, choices, same_type):
    (then, a), (otherwise, b) = (
        g.subgraph([], lambda: [_chain(g, x, choices, same_type)]) for _ in range(2)
    )
    require(a[0].ndim == b[0].ndim and a[0].dtype == b[0].dtype)
    return g.op("If", _condition(g, x), inner=a + b, then_branch=then, else_branch=otherwise)


@step(2)
def branch(g, x):
    choices = [steps.unary, steps.binary, steps.concat, steps.slice, steps.scatter, steps.pad]
    return _if(g, x, [*choices, steps.matmul, steps.gather, steps.curve, branch, loop], False)


def _even_branch(g, x):
    return _if(g, x, [steps.unary, steps.binary, steps.scatter], True)


def _iterated(g, x):
    """Only the first iteration is judged, so these steps keep a value exact, and of its type."""
    choices = [steps.unary, steps.binary, steps.scatter, steps.where, steps.clip, _even_branch]
    require(x.is_exact)
    y = _chain(g, x, [*choices, _even_branch, loop], same_type=True)
    require(y.is_exact)
    return y


def _loop(g, carried, build, scans=0):
    """`build` takes the iteration's number and the carried values, and gives the next ones."""
    number, going = g.value(np.int64(0)), g.value(True)
    arguments = [g.value(0) for _ in carried]
    for argument, x in zip(arguments, carried):
        vars(argument).update(vars(x), name=argument.name)

    def body():
        results = build(number, *arguments)
        if g.random.random() < 0.7:
            return [going, *results]
        is_early = g.op("Less", number, g.source(np.array(g.random.randint(0, 2))))
        return [g.op("Or", is_early, _condition(g, results[-1])), *results]

    graph, inner = g.subgraph([number, going, *arguments], body)
    trips = g.source(np.array(g.random.randint(0, 3)))
    count = len(carried) + scans
    results = g.op("Loop", trips, True, *carried, outputs=count, inner=inner, body=graph)
    return results if count == 1 or trips.array else results[: len(carried)]


@step(2)
def loop(g, x):
    """Two carried values that trade places, and a scan output."""

    def build(_, first, second):
        other = g.random.choice([x, second, first])
        y = _iterated(g, g.op("Xor" if x.dtype == bool else "Add", first, other))
        return [g.random.choice([second, x]), y, g.random.choice([first, y])]

    return g.random.choice(_loop(g, [x, g.operand(x.shape, x.dtype)], build, scans=1))


@step(1)
def growing_loop(g, x):
    k = axis_of(g, x)

    def build(_, grown):
        pieces = [grown, steps.unary(g, g.random.choice([x, grown]))]
        return [g.op("Concat", *g.random.sample(pieces, 2), axis=k)]

    return _loop(g, [x], build)


@step(1)
def scan(g, x):
    k, pick = axis_of(g, x), g.random.choice
    require(x.size)
    initial = g.operand(np.take(x.array, 0, k).shape, x.dtype)
    state, row = g.value(initial.array, initial.precision), g.value(np.take(x.array, 0, k))

    def body():
        y = _iterated(g, g.op(pick(["Add", "Sub", "Max"]), state, row))
        return [y, pick([y, state, row])]

    graph, inner = g.subgraph([state, row], body)
    attributes = {"scan_input_axes": [k], "scan_output_axes": [axis_of(g, x)]}
    attributes |= {f"scan_{x}_directions": [pick([0, 1])] for x in ("input", "output")}
    return pick(
        g.op(
            "Scan", initial, x, outputs=2, inner=inner, body=graph, num_scan_inputs=1, **attributes
        )
    )


@step(2)
def sequence(g, x):
    k, pick = axis_of(g, x), g.random.choice
    require(x.size)

    def piece():
        return pick([x, g.operand(steps.resized(x.shape, k, g.size()), x.dtype)])

    def position():
        return g.source(np.array(pick([0, -1])))

    match g.random.randrange(4):
        case 0:
            items = g.op("SequenceConstruct", x, piece())
        case 1:
            items = g.op("SplitToSequence", x, *pick([[], [2]]), axis=k)
        case _:
            type = helper.np_dtype_to_tensor_dtype(x.dtype)
            items = g.op("SequenceInsert", g.op("SequenceEmpty", dtype=type, holds=x.dtype), x)
    match g.random.randrange(4):
        case 0:
            items = g.op("SequenceInsert", items, piece(), position())
        case 1:
            items = g.op("SequenceErase", g.op("SequenceInsert", items, piece()), position())
        case 2:

            def build(_, items, y):
                return [g.op("SequenceInsert", items, y), _iterated(g, y)]

            items = _loop(g, [items, x], build)[0]
    if g.random.random() < 0.15:
        g.outputs.append(items)
    if g.random.random() < 0.4:
        return g.op("SequenceAt", items, position())
    return g.op("ConcatFromSequence", items, axis=k)
