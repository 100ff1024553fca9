"""examples/chat.py, with today's tokenizers, on a model that answers by counting its cache."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
from models import parse
from tokenizers import Tokenizer, models, pre_tokenizers

CHAT = Path(__file__).parents[2] / "examples" / "chat.py"
GRAPH = """g (int64[1, n] input_ids, float[1, 1, m, 1] "past_key_values.0.key")
    => (float[1, 1, 64] logits, float[1, 1, k, 1] "present.0.key") <int64[2] axes = {1, 3}> {
    numbers = Cast<to = 1>(input_ids)
    keys = Unsqueeze(numbers, axes)
    "present.0.key" = Concat<axis = 2>("past_key_values.0.key", keys)
    length = Shape<start = 2, end = 3>("present.0.key")
    logits = Gather<axis = 1>(table, length)
}"""


def test_two_turns_share_a_cache(tmp_path):
    """A turn has three words, and then four. The answers end at the lengths 5 and 11."""
    table = 100 * np.eye(64, dtype=np.float32)[None]
    onnx.save(parse(GRAPH, table=table), tmp_path / "model.onnx")
    tokenizer = Tokenizer(models.WordLevel({f"w{k}": k for k in range(64)}, unk_token="w0"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    decoder = {"filename": "model.onnx", "num_key_value_heads": 1, "head_size": 1}
    config = {"decoder": decoder, "context_length": 60, "eos_token_id": [5, 11]}
    (tmp_path / "genai_config.json").write_text(json.dumps({"model": config}))
    printed = subprocess.check_output([sys.executable, CHAT, tmp_path], input="a\nb\n", text=True)
    assert printed == "> w3 w4\n> w9 w10\n> "
