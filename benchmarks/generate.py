"""Time a 4-bit language model beside ONNX Runtime GenAI and llama.cpp, and check its perplexity.

    python benchmarks/generate.py [FOLDER]

FOLDER comes from make_language_model.py. It needs the packages onnxruntime-genai and tokenizers 1,
and llama.cpp from `build_llama_bench`. That reads its own 4-bit form of the same weights, keeps
a float16 cache, and runs with flash attention on and off.
"""

import argparse
import json
import subprocess
import time
from pathlib import Path

import numpy as np
from common import CORES, ZOO, empty_cache, isolated, median_seconds, peak_bytes

FOLDER = ZOO.with_name("lowerline-deployed") / "smollm2"
LLAMA = ZOO.with_name("lowerline-llama") / "bin" / "llama-bench"
PROMPT, DEPTHS, STEPS, TEXT = 512, (128, 2048), 48, 2000
RATES = ["prompt, tokens/s", *(f"decoding at {depth}, tokens/s" for depth in DEPTHS)]
TOKENS = np.random.default_rng(0).integers(100, 2000, max(DEPTHS) + STEPS)


def caches(folder, length=0):
    decoder = json.loads((folder / "genai_config.json").read_text())["model"]["decoder"]
    shape = 1, decoder["num_key_value_heads"], length, decoder["head_size"]
    layers = range(decoder["num_hidden_layers"])
    names = (f"past_key_values.{n}.{kind}" for n in layers for kind in ("key", "value"))
    return {name: np.zeros(shape, np.float32) for name in names}


def feeds(tokens, start, stop):
    return {"input_ids": tokens[None, start:stop], "attention_mask": np.ones((1, stop), np.int64)}


def lowerline(folder):
    """A function that starts a sequence, and gives a function that takes its next tokens."""
    import lowerline

    session = lowerline.InferenceSession(folder / "model.onnx", threads=CORES)
    first = caches(folder)
    carried = {name: name.replace("past_key_values", "present") for name in first}

    def begin(tokens):
        def take(start, stop):
            if stop - start > 1:
                stream.feed(feeds(tokens, start, stop - 1))
            return stream.run(["logits"], feeds(tokens, stop - 1, stop))[0][0, -1]

        stream = session.stream(carried, first)
        return take

    return begin


def genai(folder):
    import onnxruntime_genai as og

    config = og.Config(str(folder))
    options = {"session_options": {"intra_op_num_threads": CORES}}
    config.overlay(json.dumps({"model": {"decoder": options}}))
    model = og.Model(config)

    def begin(tokens):
        def take(start, stop):
            generator.append_tokens(tokens[start:stop].astype(np.int32))
            return generator.get_logits()[0, -1]

        parameters = og.GeneratorParams(model)
        parameters.set_search_options(max_length=len(tokens) + 1)
        generator = og.Generator(model, parameters)
        return take

    return begin


def seconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def measure(engine, folder):
    start = time.perf_counter()
    (begin := engine(folder))(TOKENS)(0, 8)
    first = time.perf_counter() - start
    rates = [PROMPT / min(seconds(begin(TOKENS), 0, PROMPT) for _ in range(2))]
    for depth in DEPTHS:
        (take := begin(TOKENS))(0, depth)
        rates.append(STEPS / sum(seconds(take, at, at + 1) for at in range(depth, depth + STEPS)))
    return dict(zip(RATES, rates)) | {"first token, s": first, "peak, MB": peak_bytes() / 2**20}


def llama(folder):
    command = [LLAMA, "-m", folder / "model.gguf", "-t", CORES, "-r", 2, "-fa", "0,1", "-o", "json"]
    jobs = [["-p", PROMPT, "-n", 0], *(["-p", 0, "-n", STEPS, "-d", depth] for depth in DEPTHS)]
    outputs = (json.loads(subprocess.check_output(map(str, command + job))) for job in jobs)
    return {name: max(run["avg_ts"] for run in runs) for name, runs in zip(RATES, outputs)}


def perplexity(engine, folder):
    """Of the start of Python's language reference, a token at a time."""
    from pydoc_data.topics import topics

    from tokenizers import Tokenizer

    text = " ".join(topics["compound"].split())
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
    tokens = np.array(tokenizer.encode(text).ids[:TEXT])
    take, losses = engine(folder)(tokens), []
    for at, token in enumerate(tokens[1:]):
        logits = take(at, at + 1).astype(float)
        losses.append(np.log(np.exp(logits - logits[token]).sum()))
    return np.exp(np.mean(losses))


def read_rate(size):
    """Bytes a second, of the plainest loop over so many."""
    import onnx.parser

    import lowerline

    graph = "g (int32[n,1024] x) => (int32[n] y) { y = ReduceMax<axes = [1], keepdims = 0>(x) }"
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 13]> {graph}')
    session, x = lowerline.InferenceSession(model), np.ones((size // 4096, 1024), np.int32)
    return x.nbytes / median_seconds(lambda x: session.run(None, {"x": x}), [x], 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path, default=FOLDER)
    parser.add_argument("--rounds", type=int, default=2)
    args = parser.parse_args()
    folder, engines = args.folder, (lowerline, genai)
    with empty_cache() as scratch:
        cold = isolated(measure, lowerline, folder)["first token, s"]
        weights = max(x.stat().st_size for x in (scratch / "cache").iterdir())
        rounds = [
            [*(isolated(measure, x, folder) for x in engines), llama(folder)]
            for _ in range(args.rounds)
        ]
        perplexities = [isolated(perplexity, x, folder) for x in engines]
    best = [
        {name: (max if name in RATES else min)(x[name] for x in runs) for name in runs[0]}
        for runs in zip(*rounds)
    ]
    print(f"{'':28}{'lowerline':>10}{'GenAI':>10}{'llama.cpp':>10}")
    for name in best[0]:
        ours, *theirs = row = [x[name] for x in best if name in x]
        lead = f"{ours / max(theirs):8.2f}x" if name in RATES else ""
        print(f"{name:28}" + "".join(f"{x:10.4g}" for x in row) + lead)
    print(f"{'perplexity':28}" + "".join(f"{x:10.4f}" for x in perplexities))
    print(f"With an empty cache, the first token takes {cold:.1f} s.")
    for depth, name in zip(DEPTHS, RATES[1:]):
        size = weights + sum(x.nbytes for x in caches(folder, depth + STEPS // 2).values())
        rate, most = size * best[0][name], isolated(read_rate, size)
        print(f"At {depth}, decoding reads {rate / 1e9:.0f} of {most / 1e9:.0f} GB/s.")


if __name__ == "__main__":
    main()
