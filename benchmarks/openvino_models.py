"""Time models saved as OpenVINO IR, beside the same models from ONNX and beside OpenVINO.

    python openvino_models.py [--zoo FOLDER] [WORKLOAD ...]

The IR is made from the models of make_zoo.py, with float32 weights, and kept in the zoo's
`openvino` folder. Results are checked against OpenVINO's.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from common import CORES, ZOO, empty_cache, relative_error
from compare import TOLERANCE, one_round, onnx_model

WORKLOADS = ["resnet18.b1", "mobilenetv2.b1", "minilm.s128"]


def saved_as_ir(inputs):
    """The IR of a workload's model, which is converted unless that was done before."""
    source = onnx_model(inputs)
    path = source.parent / "openvino" / f"{source.stem}.xml"
    if not path.exists() or path.stat().st_mtime < source.stat().st_mtime:
        import openvino

        with tempfile.TemporaryDirectory(dir=source.parent) as scratch:
            draft = Path(scratch) / path.name
            openvino.save_model(openvino.convert_model(source), draft, compress_to_fp16=False)
            path.parent.mkdir(exist_ok=True)
            for suffix in (".bin", ".xml"):  # the .xml last: it marks the pair as complete
                draft.with_suffix(suffix).replace(path.with_suffix(suffix))
    return path


def row(inputs, args):
    """Print one workload's row, and return whether its results are right."""
    ir = saved_as_ir(inputs)
    runs = [(args.backend, ir), (args.backend, None), ("openvino", ir)]
    results, times = [None] * len(runs), [float("inf")] * len(runs)
    for _ in range(args.rounds):
        for k, (engine, model) in enumerate(runs):
            seen = one_round(engine, inputs, args, args.seconds, model)
            if isinstance(seen, str):
                sys.exit(f"{inputs.stem} failed on {engine}: {seen}")
            results[k], times[k] = seen["results"], min(times[k], seen["ms"])
    error = max(relative_error(ours, results[2]) for ours in results[:2])
    verdict = f"{error:.0e}" if error <= TOLERANCE else f"{error:.0e} WRONG"
    print(f"| {inputs.stem} | {' | '.join(f'{ms:.2f}' for ms in times)} | {verdict} |", flush=True)
    return error <= TOLERANCE


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", default=WORKLOADS)
    parser.add_argument("--backend", default="native")
    parser.add_argument("--zoo", type=Path, default=ZOO)
    parser.add_argument("--threads", type=int, default=CORES)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=1.0)
    parser.add_argument("--timeout", type=int, default=120)
    args = parser.parse_args()
    workloads = [args.zoo / f"{name}.npz" for name in args.workloads]
    if missing := [inputs.stem for inputs in workloads if not inputs.exists()]:
        sys.exit(f"no workload {missing[0]} in {args.zoo}, which make_zoo.py fills")
    print("| Workload | From IR (ms) | From ONNX (ms) | OpenVINO (ms) | Largest error |")
    print("|---|--:|--:|--:|--:|")
    with empty_cache():
        sys.exit(not all([row(inputs, args) for inputs in workloads]))


if __name__ == "__main__":
    main()
