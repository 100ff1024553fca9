"""How compile time grows with the number of nodes, and memory with the weights.

    python scale.py [--nodes 5000 50000] [--kinds layers ...] [--gigabytes 0.4 4] [-e native,interp]

Each row is a process of its own, from loading the file to the first result, with an empty cache.
The time is CPU time. The peak counts the pages of mapped files too. Results are checked.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
from common import empty_cache, isolated, peak_bytes, relative_error
from compare import TOLERANCE, load

sys.path.insert(0, str(Path(__file__).parents[1] / "test" / "helpers"))
WIDTH = 2048


def measure(engine, folder):
    feeds = dict(np.load(folder / "feeds.npz"))
    start = time.process_time()
    run = load(engine, str(folder / "model.onnx"), 1)
    results = run(feeds)
    return time.process_time() - start, peak_bytes() / 1e9, results[-1:]


def many_nodes(folder, kind, nodes):
    import onnx
    from large_graphs import large_model

    model, feeds = large_model(kind, nodes)
    onnx.save(model, folder / "model.onnx")
    np.savez(folder / "feeds.npz", **feeds)


def many_weights(folder, gigabytes):
    """Dense layers, whose weights go to a file of external data one at a time."""
    import onnx
    from large_graphs import Graph

    g, size = Graph(), 4 * WIDTH**2
    x = g.input(g.normal(3, WIDTH), [None, WIDTH])
    with open(folder / "weights", "wb") as file:
        for _ in range(round(gigabytes * 1e9 / size)):
            w = onnx.TensorProto(name=next(g.names), data_type=1, dims=[WIDTH, WIDTH])
            w.data_location = w.EXTERNAL
            for key, value in {
                "location": "weights",
                "offset": file.tell(),
                "length": size,
            }.items():
                w.external_data.add(key=key, value=str(value))
            g.weights.append(w)
            file.write((g.normal(WIDTH, WIDTH) * WIDTH**-0.5).data)
            x = g.op("Tanh", g.op("MatMul", x, w.name))
    onnx.save(g.model([x]), folder / "model.onnx")
    np.savez(folder / "feeds.npz", **g.feeds)


def row(label, engines, write, *arguments):
    with empty_cache() as folder:
        write(folder, *arguments)
        expected = None
        for engine in engines:
            seconds, peak, results = isolated(measure, engine, folder)
            if not relative_error(results, expected := expected or results) <= TOLERANCE:
                sys.exit(f"{label}: {engine} and {engines[0]} give different results")
            print(f"{label:24}{engine:14}{seconds:8.1f} s{peak:8.2f} GB", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--nodes", type=int, nargs="*", default=[5000, 50000])
    parser.add_argument("--kinds", nargs="*", default=["layers"], help="of large_graphs.py")
    parser.add_argument("--gigabytes", type=float, nargs="*", default=[0.4, 4])
    parser.add_argument("-e", "--engines", default="onnxruntime,native,interp")
    args = parser.parse_args()
    engines = args.engines.split(",")
    for kind in args.kinds:
        for nodes in args.nodes:
            row(f"{kind}, {nodes} nodes", engines, many_nodes, kind, nodes)
    for gigabytes in args.gigabytes:
        row(f"{gigabytes} GB of weights", engines, many_weights, gigabytes)


if __name__ == "__main__":
    main()
