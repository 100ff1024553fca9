"""Chat with a language model that ONNX Runtime GenAI's builder has written, such as SmolLM2's.

    pip install 'tokenizers>=1'
    python examples/chat.py FOLDER [TEMPERATURE]

The turns are in ChatML, as SmolLM2 and Qwen expect them.
"""

import json
import sys
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

import lowerline

folder, temperature = Path(sys.argv[1]), float(sys.argv[2]) if sys.argv[2:] else 0.5
tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
config = json.loads((folder / "genai_config.json").read_text())["model"]
decoder, generator = config["decoder"], np.random.default_rng()
session = lowerline.InferenceSession(folder / decoder["filename"])
types = {port.name: port.dtype for port in session.get_inputs()}
shape = 1, decoder["num_key_value_heads"], 0, decoder["head_size"]
caches = {name: np.zeros(shape, types[name]) for name in types if name.startswith("past_key")}
stream = session.stream({x: x.replace("past_key_values", "present") for x in caches}, caches)
length = 0


def feeds(tokens: list[int]) -> dict[str, np.ndarray]:
    global length
    length += len(tokens)
    given = {"input_ids": tokens, "position_ids": np.arange(length - len(tokens), length)}
    given["attention_mask"] = np.ones(length, np.int64)
    return {name: np.asarray(x, types[name])[None] for name, x in given.items() if name in types}


def sample(logits: np.ndarray, choices: int = 40) -> int:
    """The largest of the best logits, each with Gumbel noise, is a draw from their softmax."""
    best = np.argpartition(logits, -choices)[-choices:]
    return int(best[np.argmax(logits[best] + temperature * generator.gumbel(size=choices))])


print("> ", end="", flush=True)
for line in sys.stdin:
    turn = f"<|im_start|>user\n{line.strip()}<|im_end|>\n<|im_start|>assistant\n"
    *prompt, token = tokenizer.encode(("<|im_end|>\n" if length else "") + turn).ids
    stream.feed(feeds(prompt))  # which computes no logits
    text = tokenizer.decode_stream(skip_special_tokens=True)
    while length < config["context_length"]:
        token = sample(stream.run(["logits"], feeds([token]))[0][0, -1])
        if token in np.ravel(config["eos_token_id"]):
            break
        print(text.step(token) or "", end="", flush=True)
    print("\n> ", end="", flush=True)
