"""Time Whisper's merged decoder in a stream beside ONNX Runtime, and compare their texts.

    optimum-cli export onnx --model openai/whisper-tiny FOLDER
    python benchmarks/whisper.py FOLDER [--at-least 1.5]

It needs `tokenizers` 1, and makes its speech with espeak-ng and sox. A decode is every
step from the start of the transcript to its end. Both engines get the same encoded sound.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from common import CORES, isolated

SPEECH = """
The ferry leaves the harbor every morning at seven, and it takes about two hours to reach the
island. Most of the passengers drink coffee and read the news, while the children stand outside
and look for whales. When the weather is bad, the captain stays close to the coast, and the trip
takes much longer. In the evening, the same boat brings back fresh fish, letters, and a few tired
visitors.
"""
RATE, SECONDS, WINDOW, HOP, BANDS = 16000, 30, 400, 160, 80
MOST_TOKENS = 200


def sound():
    wave = subprocess.check_output(
        ["espeak-ng", "--stdout", "-v", "en-us", " ".join(SPEECH.split())]
    )
    convert = f"sox -R -t wav - -t f32 -r {RATE} -c 1 - gain -3".split()
    samples = np.frombuffer(subprocess.check_output(convert, input=wave), np.float32)
    return np.pad(samples, (0, RATE * SECONDS))[: RATE * SECONDS]


def log_mel(samples):
    """On Slaney's scale, which is linear up to 1 kHz, or 15 mels."""
    frames = np.lib.stride_tricks.sliding_window_view(
        np.pad(samples, WINDOW // 2, "reflect"), WINDOW
    )
    power = np.abs(np.fft.rfft(frames[:-1:HOP] * np.hanning(WINDOW + 1)[:-1])) ** 2
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2000) / step, BANDS + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp(step * (mels - 15)))
    bins = np.fft.rfftfreq(WINDOW, 1 / RATE)
    triangles = (edges[k : k + 3] for k in range(BANDS))
    filters = np.array([np.interp(bins, x, [0, 2 / (x[2] - x[0]), 0]) for x in triangles])
    levels = np.log10(np.maximum(filters @ power.T, 1e-10))
    return np.float32((np.maximum(levels, levels.max() - 8) + 4) / 4)[None]


def onnxruntime_session(path):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = CORES, 3
    return onnxruntime.InferenceSession(path, options)


def encode(folder):
    encoder = onnxruntime_session(folder / "encoder_model.onnx")
    return encoder.run(None, {"input_features": log_mel(sound())})[0]


def caches(session, kind):
    """The output for each input, and empty values."""
    ports = [port for port in session.get_inputs() if f".{kind}." in port.name]
    outputs = {port.name: port.name.replace("past_key_values", "present") for port in ports}
    return outputs, {x.name: np.zeros((1, x.shape[1], 0, x.shape[3]), np.float32) for x in ports}


def native(path):
    """The session, and a function that starts a decode: it gives the function for each step."""
    import lowerline

    session = lowerline.InferenceSession(path, threads=CORES)
    return session, lambda: session.stream(*caches(session, "decoder")).run


def onnxruntime(path):
    session = onnxruntime_session(path)

    def begin():
        carried, state = caches(session, "decoder")

        def run(names, feeds):
            results = session.run([*names, *carried.values()], feeds | state)
            state.update(zip(carried, results[len(names) :]))
            return results[: len(names)]

        return run

    return session, begin


def decode(session, run, encoded, prompt, end):
    """The first step also gives the encoder's keys and values, which the others are fed."""
    fixed, empty = caches(session, "encoder")
    feeds = {"input_ids": np.array([prompt]), "encoder_hidden_states": encoded, **empty}
    logits, *values = run(
        ["logits", *fixed.values()], feeds | {"use_cache_branch": np.array([False])}
    )
    feeds |= dict(zip(fixed, values), use_cache_branch=np.array([True]))
    tokens = []
    while (token := int(logits[0, -1].argmax())) != end and len(tokens) < MOST_TOKENS:
        tokens.append(token)
        (logits,) = run(["logits"], feeds | {"input_ids": np.array([[token]])})
    return tokens


def measure(engine, folder, encoded):
    config = json.loads((folder / "generation_config.json").read_text())
    task = config["lang_to_id"]["<|en|>"], config["task_to_id"]["transcribe"]
    prompt = [config["decoder_start_token_id"], *task, config["no_timestamps_token_id"]]
    (session, begin), times, tokens = engine(folder / "decoder_model_merged.onnx"), [], []
    for _ in range(4):  # the first compiles
        start = time.perf_counter()
        tokens = decode(session, begin(), encoded, prompt, config["eos_token_id"])
        times.append(time.perf_counter() - start)
    return min(times), tokens


def main():
    from tokenizers import Tokenizer

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--at-least", type=float, default=0)
    args = parser.parse_args()
    tokenizer = Tokenizer.from_file(str(args.folder / "tokenizer.json")).compile()
    encoded, results = isolated(encode, args.folder), []
    for engine in (native, onnxruntime):
        results.append(isolated(measure, engine, args.folder, encoded))
        seconds, tokens = results[-1]
        print(f"{engine.__name__}: {len(tokens)} tokens in {1000 * seconds:.0f} ms")
        print(f" {tokenizer.decode(tokens)}")
    (ours, text), (theirs, expected) = results
    print(f"{theirs / ours:.2f}x, with {'the same' if text == expected else 'another'} text")
    sys.exit(text != expected or theirs / ours < args.at_least)


if __name__ == "__main__":
    main()
