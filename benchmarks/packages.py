"""Runs packages that were written for ONNX Runtime on it and on lowerline, and compares them.

    pip install fastembed silero-vad kokoro-onnx optimum-onnx sentence-transformers magika \
        rapidocr faster-whisper piper-tts
    python benchmarks/packages.py [CASE ...] [--python A_PYTHON_WITH_ONNXRUNTIME]

With `--python`, this environment needs no onnxruntime. Each case runs in a process of its own.
"""

import argparse
import os
import pickle
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

FOLDER = Path.home() / ".cache" / "lowerline-packages"
TEXT = "The ferry left the harbour at dawn. By noon, nobody on board could see the coast."
SENTENCES = [" ".join(TEXT.split()[: 3 + k % 13] * (1 + k % 3)) for k in range(64)]
MINILM, KOKORO = "Xenova/all-MiniLM-L6-v2", "onnx-community/Kokoro-82M-v1.0-ONNX"


def download(repository, name):
    from huggingface_hub import hf_hub_download

    return hf_hub_download(repository, name)


def spectrum(waveform):
    """The median over frames: a vocoder's phases amplify rounding, and a random voice clicks."""
    frames = np.lib.stride_tricks.sliding_window_view(waveform, 128)[::64]
    return np.median(abs(np.fft.rfft(frames * np.hanning(128))), 0)


def speech():
    """At 16 kHz. ONNX Runtime goes first, so both engines hear what it made."""
    if not (path := FOLDER / "speech.npy").exists():
        x = piper()()[0]
        np.save(path, np.interp(np.arange(0, len(x), 22050 / 16000), np.arange(len(x)), x))
    return np.concatenate([np.load(path), np.zeros(16000)] * 2).astype(np.float32)


def fastembed(name="onnx/model.onnx"):
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    source = ModelSource(hf=MINILM)
    TextEmbedding.add_custom_model(MINILM, PoolingType.MEAN, True, source, 384, name)
    model = TextEmbedding(MINILM, cache_dir=str(FOLDER))
    return lambda: [np.array([*model.embed(SENTENCES)])]


def silero():
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad

    model, x = load_silero_vad(onnx=True), torch.from_numpy(speech())
    return lambda: [get_speech_timestamps(x, model), model.audio_forward(x[::2], 8000).numpy()]


def kokoro(name="onnx/model.onnx"):
    from kokoro_onnx import Kokoro

    style = np.random.default_rng(0).normal(0, 0.1, (510, 1, 256)).astype(np.float32)
    np.savez(voices := FOLDER / "voices.npz", any=style)
    model = Kokoro(download(KOKORO, name), str(voices))
    return lambda: [spectrum(model.create(TEXT, "any", trim=False)[0])]


def piper():
    from piper import PiperVoice, SynthesisConfig

    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    voice = PiperVoice.load(*(download("rhasspy/piper-voices", name + x) for x in ("", ".json")))
    config = SynthesisConfig(noise_scale=0, noise_w_scale=0)
    return lambda: [np.concatenate([x.audio_float_array for x in voice.synthesize(TEXT, config)])]


def optimum_model(task, repository, binds):
    import optimum.onnxruntime

    kind = getattr(optimum.onnxruntime, f"ORTModelFor{task}")
    if not (folder := FOLDER / repository).exists():
        kind.from_pretrained(repository, export=True).save_pretrained(folder)
    return kind.from_pretrained(folder, use_io_binding=binds)


def tokens(repository, text):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(repository)
    return tokenizer(text, padding=isinstance(text, list), return_tensors="pt")


def classifier(binds):
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    model, x = optimum_model("SequenceClassification", name, binds), tokens(name, SENTENCES[:8])
    return lambda: [model(**x).logits.numpy().copy()]


def generator(task, name, prompt, binds):
    model, x = optimum_model(task, name, binds), tokens(name, prompt)
    return lambda: [model.generate(**x, max_new_tokens=24, num_beams=1).tolist()]


def whisper(binds):
    from transformers import AutoProcessor

    model = optimum_model("SpeechSeq2Seq", name := "openai/whisper-tiny", binds)
    x = AutoProcessor.from_pretrained(name)(speech(), sampling_rate=16000, return_tensors="pt")
    return lambda: [model.generate(x.input_features, language="en").tolist()]


def sentence_transformers():
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(
        MINILM, backend="onnx", model_kwargs={"file_name": "onnx/model.onnx"}
    )
    return lambda: [model.encode(SENTENCES)]


def magika():
    from magika import Magika

    model, files = Magika(), sorted(Path(np.__file__).parent.glob("*.*"))[:32]

    def run():
        found = model.identify_paths(files)
        return [[str(x.output.label) for x in found], np.array([x.score for x in found])]

    return run


def rapidocr():
    from PIL import Image, ImageDraw
    from rapidocr import RapidOCR

    model, page = RapidOCR(), Image.new("RGB", (900, 400), "white")
    for line, text in enumerate(SENTENCES[:12:3]):
        ImageDraw.Draw(page).text((20, 30 + 80 * line), text, "black", font_size=28)

    def run():
        found = model(np.array(page))
        return [found.txts, np.array(found.scores), found.boxes]

    return run


def faster_whisper_vad():
    from faster_whisper.vad import get_speech_timestamps, get_vad_model

    x = speech()
    return lambda: [get_speech_timestamps(x), get_vad_model()(x[: len(x) // 512 * 512])]


OPTIMUM = {
    "distilbert": classifier,
    "distilgpt2": partial(generator, "CausalLM", "distilbert/distilgpt2", TEXT),
    "t5": partial(generator, "Seq2SeqLM", "google-t5/t5-small", f"translate to German: {TEXT}"),
    "whisper": whisper,
}
CASES = {
    "fastembed": fastembed,
    "fastembed-int8": partial(fastembed, "onnx/model_quantized.onnx"),
    "silero-vad": silero,
    "kokoro": kokoro,
    "kokoro-int8": partial(kokoro, "onnx/model_quantized.onnx"),
    **{f"optimum-{name}": partial(case, False) for name, case in OPTIMUM.items()},
    **{f"optimum-{name}-bound": partial(case, True) for name, case in OPTIMUM.items()},
    "sentence-transformers": sentence_transformers,
    "piper": piper,
    "magika": magika,
    "rapidocr": rapidocr,
    "faster-whisper-vad": faster_whisper_vad,
}


def measure(name, engine, path):
    """Saves the answer, the seconds up to the first one, and those of the quickest later one."""
    start = time.perf_counter()
    if engine == "lowerline":
        import lowerline

        lowerline.replace_onnxruntime()
    (run := CASES[name]())()
    first, times = time.perf_counter() - start, []
    while len(times) < 2 or sum(times) < 1:
        start, answer = time.perf_counter(), run()
        times.append(time.perf_counter() - start)
    Path(path).write_bytes(pickle.dumps((answer, first, min(times))))


def difference(ours, theirs):
    """Relative to the largest number. Text, tokens and times must be equal."""
    if not isinstance(theirs, np.ndarray):
        return 0 if ours == theirs else np.inf
    return abs(ours - theirs).max() / abs(theirs).max() if ours.shape == theirs.shape else np.inf


def compare(name, python):
    with tempfile.TemporaryDirectory() as folder:
        path, results = os.path.join(folder, "result"), []
        for engine, command in (("onnxruntime", python), ("lowerline", sys.executable)):
            command = [command, __file__, name, "--child", engine, path]
            if (child := subprocess.run(command, capture_output=True, text=True)).returncode:
                return f"fails on {engine}:\n{child.stderr[-2000:]}"
            results.append(pickle.loads(Path(path).read_bytes()))
    (theirs, their_first, their_time), (ours, our_first, our_time) = results
    return (
        f"{their_time * 1e3:.1f} | {our_time * 1e3:.1f} | {their_first:.1f} | {our_first:.1f} | "
        f"{max(map(difference, ours, theirs)):.0e} |"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=[*CASES])
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    FOLDER.mkdir(parents=True, exist_ok=True)
    sys.path.remove(str(Path(__file__).parent))  # whose scripts would hide packages
    if arguments.child:
        sys.exit(measure(*arguments.cases, *arguments.child))
    print("| Case | ONNX Runtime, ms | lowerline, ms | Its start, s | Ours, s | Difference |")
    for name in arguments.cases:
        print(f"| {name} | {compare(name, arguments.python)}", flush=True)
