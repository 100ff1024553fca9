"""Write a 4-bit language model for generate.py: `python make_language_model.py [REPO [FOLDER]]`.

It runs in the environment of make_zoo.py, with onnxruntime-genai, onnx-ir and gguf added. The ONNX
model is as GenAI's builder writes it, and llama.cpp gets the same weights in its own 4-bit form.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import gguf
import transformers as hf
from generate import FOLDER


def language_model(folder, repo):
    with tempfile.TemporaryDirectory() as scratch:
        builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-m", repo]
        options = ["-o", folder, "-p", "int4", "-e", "cpu", "-c", scratch]
        subprocess.run([*builder, *options, "--extra_options", "hf_token=false"], check=True)
    write_gguf(folder / "model.gguf", hf.AutoModelForCausalLM.from_pretrained(repo))


def write_gguf(path, model):
    """For timing only: it has no vocabulary, and its rotary halves are not reordered."""
    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("no_vocab")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weights in model.named_parameters():
        array = weights.detach().float().numpy()
        kind = gguf.GGMLQuantizationType.Q4_0 if array.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(
            names.get_name(name, [".weight"]), gguf.quantize(array, kind), raw_dtype=kind
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    repo = sys.argv[1] if sys.argv[1:] else "HuggingFaceTB/SmolLM2-135M-Instruct"
    language_model(Path(sys.argv[2]) if sys.argv[2:] else FOLDER, repo)
