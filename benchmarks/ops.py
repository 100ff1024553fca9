"""Time every family of ops at a small and a large size, beside ONNX Runtime.

    python ops.py [--backend native] [--sizes small,large] [FAMILY ...]

Idle thread pools spin, so the engines take turns: ONNX Runtime's process has ended before ours
starts. `x` is ONNX Runtime's time over ours: above 1, we are ahead.
"""

import argparse
import statistics
import sys

from common import CORES, Failed, brief, empty_cache, isolated, median_seconds, relative_error
from compare import TOLERANCE, load
from op_cases import FAMILIES


def cases(family, sizes):
    return [(size, case) for size in sizes for case in FAMILIES[family](size == "large")]


def measure(engine, case, args):
    """The median time in microseconds and the results, or why there are none."""
    model, feeds = case.model()
    try:
        run = load(engine, model.SerializeToString(), args.threads)
        results = run(feeds)
    except Exception as error:
        return brief(error)
    return median_seconds(run, [feeds], args.seconds) * 1e6, results


def measure_family(engine, family, args):
    return [measure(engine, case, args) for _, case in cases(family, args.sizes)]


def measurements(engine, args):
    """Those of each family, from a process of its own, so that a crash costs one family."""
    for family in args.families:
        try:
            yield isolated(measure_family, engine, family, args)
        except Failed as failure:
            yield [str(failure)] * len(cases(family, args.sizes))


def agrees(actual, expected):
    return relative_error([actual], [expected]) <= (TOLERANCE if expected.dtype.kind == "f" else 0)


def judged(ours, theirs):
    """The cells of a row, and our lead: 0 for a failure or a wrong result."""
    if failure := next((x for x in (ours, theirs) if isinstance(x, str)), None):
        return f"| | {'we' if failure is ours else 'ONNX Runtime'} failed: {failure}", 0.0
    right = all(agrees(*pair) for pair in zip(ours[1], theirs[1], strict=True))
    lead = theirs[0] / ours[0] if right else 0.0
    return f"{ours[0]:.1f} | {theirs[0]:.1f} | {f'{lead:.2f}' if right else 'WRONG'}", lead


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("families", nargs="*", default=list(FAMILIES), help=", ".join(FAMILIES))
    parser.add_argument("--backend", default="native")
    parser.add_argument("--sizes", type=lambda text: text.split(","), default="small,large")
    parser.add_argument("--threads", type=int, default=CORES)
    parser.add_argument("--seconds", type=float, default=0.1, help="for each op, size and engine")
    args = parser.parse_args()
    if unknown := (set(args.families) - set(FAMILIES)) | (set(args.sizes) - {"small", "large"}):
        parser.error(f"there is no family or size {min(unknown)}")
    print(f"| Family | Op | First input | {args.backend} (µs) | ONNX Runtime (µs) | x |")
    print("|---|---|---|--:|--:|--:|")
    leads = {size: [] for size in args.sizes}
    with empty_cache():
        peer = list(measurements("onnxruntime", args))
        for *seen, family in zip(measurements(args.backend, args), peer, args.families):
            for (size, case), ours, theirs in zip(cases(family, args.sizes), *seen):
                cells, lead = judged(ours, theirs)
                leads[size].append((lead, case.op))
                print(f"| {family} | {case.label} | {cells} |", flush=True)
    print()
    for size, found in leads.items():
        worst, op = min(found)
        mean = statistics.geometric_mean(lead for lead, _ in found) if worst else 0.0
        print(f"{size}: geometric mean {mean:.2f}x, worst {worst:.2f}x ({op})")
    sys.exit(not all(min(found)[0] for found in leads.values()))


if __name__ == "__main__":
    main()
