"""Write the benchmark models and their inputs: `python make_zoo.py [--other] [FOLDER]`.

Run it once, in an environment of its own:

    python -m venv build/zoo-env
    build/zoo-env/bin/pip install torch==2.13.0 transformers onnx onnxscript

A workload is MODEL.onnx with the inputs in MODEL.CASE.npz. Weights are the published ones where
a model is loaded by name, and seeded random ones where it is built from a configuration.

`--other` fills a second folder, for `compare.py --zoo`, with architectures and image sizes that
the compiler was not tuned on.
"""

import shutil

import numpy as np
import torch
import transformers as hf
from common import ZOO, save_inputs, zoo_arguments
from huggingface_hub import hf_hub_download
from torch import nn

rng = np.random.default_rng(0)


def normal(*shape):
    return rng.standard_normal(shape, dtype=np.float32)


def tokens(*shape):
    return rng.integers(1000, 20000, shape)


class FirstOutput(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, x):
        return self.model(x)[0]


class DecodeStep(nn.Module):
    """A decoder whose key/value cache is passed in and out as plain tensors."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, ids, *past):
        cache = hf.DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        out = self.model(ids, past_key_values=cache, use_cache=True)
        present = [t for layer in out.past_key_values.layers for t in (layer.keys, layer.values)]
        return out.logits, *present


class UNet(nn.Module):
    """Each level halves the image and doubles the channels; the way up rejoins what it skipped."""

    def __init__(self, inputs, width, levels):
        super().__init__()
        self.down = self.block(inputs, width)
        self.inner = None
        if levels:
            self.inner = nn.Sequential(
                nn.MaxPool2d(2),
                UNet(width, 2 * width, levels - 1),
                nn.ConvTranspose2d(2 * width, width, 2, stride=2),
            )
            self.up = self.block(2 * width, width)

    @staticmethod
    def block(inputs, width):
        def layer(channels):
            return nn.Conv2d(channels, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU()

        return nn.Sequential(*layer(inputs), *layer(width))

    def forward(self, x):
        x = self.down(x)
        return x if self.inner is None else self.up(torch.cat([x, self.inner(x)], 1))


def calibrated(model, x):
    """Give a randomly initialised network the batch statistics that keep its activations O(1)."""
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = None
    with torch.no_grad():
        model.train()(torch.from_numpy(x))
    return model


def export(folder, name, model, cases, dynamic=None, dynamo=False):
    save_inputs(folder, name, cases)
    feeds = next(iter(cases.values()))
    args = tuple(torch.from_numpy(a) for a in feeds.values())
    options = {"external_data": False} if dynamo else {"opset_version": 17, "dynamic_axes": dynamic}
    path = str(folder / f"{name}.onnx")
    torch.onnx.export(model.eval(), args, path, input_names=list(feeds), dynamo=dynamo, **options)


def download(folder, name, repo, file, cases):
    save_inputs(folder, name, cases)
    shutil.copyfile(hf_hub_download(repo, file), folder / f"{name}.onnx")


def sentence(batch, length):
    ids = tokens(batch, length)
    mask = np.arange(length) < length - 3 * np.arange(batch)[:, None]  # later rows are padded
    return {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": ids * 0}


def export_decoder(folder, name, model, layers, heads, width, lengths):
    past = [f"past_{i}" for i in range(2 * layers)]
    cases = {
        f"past{n}": {"ids": tokens(1, 1), **{p: normal(1, heads, n, width) for p in past}}
        for n in lengths
    }
    dynamic = {"ids": {1: "new"}, **{p: {2: "past"} for p in past}}
    export(folder, name, DecodeStep(model), cases, dynamic)


def main_zoo(folder):
    batch = {"x": {0: "batch"}}
    image = {"b1": {"x": normal(1, 3, 224, 224)}}
    images = {**image, "b8": {"x": normal(8, 3, 224, 224)}}
    sample = normal(4, 3, 224, 224)

    resnet18 = hf.ResNetConfig(
        layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], num_labels=1000
    )
    net = FirstOutput(hf.ResNetForImageClassification(resnet18))
    export(folder, "resnet18", calibrated(net, sample), images, batch)
    net = FirstOutput(hf.ResNetForImageClassification.from_pretrained("microsoft/resnet-50"))
    export(folder, "resnet50", net, image, batch)
    mobilenet = hf.MobileNetV2Config(num_labels=1000, tf_padding=False)
    net = FirstOutput(hf.MobileNetV2ForImageClassification(mobilenet))
    export(folder, "mobilenetv2", calibrated(net, sample), image, batch)
    net = FirstOutput(hf.AutoModel.from_pretrained("facebook/dinov2-small"))
    export(folder, "dinov2", net, image, dynamo=True)

    minilm = "Xenova/all-MiniLM-L6-v2"
    sentences = {"s16": sentence(1, 16), "s128": sentence(1, 128), "b8s64": sentence(8, 64)}
    download(folder, "minilm", minilm, "onnx/model.onnx", sentences)
    download(
        folder, "minilm_int8", minilm, "onnx/model_quantized.onnx", {"s128": sentences["s128"]}
    )

    gpt = hf.AutoModelForCausalLM.from_pretrained(
        "distilbert/distilgpt2", attn_implementation="eager"
    )
    export_decoder(folder, "distilgpt2", gpt, layers=6, heads=12, width=64, lengths=[128])

    phonemes = {
        "input": rng.integers(1, 100, (1, 48)),
        "input_lengths": np.array([48]),
        "scales": np.array([0, 1, 0], np.float32),  # no noise, so that runs are comparable
    }
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    download(folder, "piper", "rhasspy/piper-voices", voice, {"p48": phonemes})

    lstm = FirstOutput(nn.LSTM(64, 128, num_layers=2))
    export(folder, "lstm", lstm, {"t100": {"x": normal(100, 1, 64)}}, {"x": {0: "time"}})
    layers = [nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 8)]
    rows = {"b1": {"x": normal(1, 32)}, "b4096": {"x": normal(4096, 32)}}
    export(folder, "mlp", nn.Sequential(*layers, nn.Softmax(-1)), rows, batch)


def other_zoo(folder):
    def vision(name, model, side):
        calibrated(model, normal(4, 3, side, side))
        cases = {f"i{side}": {"x": normal(1, 3, side, side)}}
        export(folder, name, model, cases, {"x": {0: "batch"}})

    # With the usual layer scale of 1e-6, the blocks would leave no trace in the result.
    convnext = hf.ConvNextConfig(num_labels=1000, layer_scale_init_value=0.5)
    vision("convnext", FirstOutput(hf.ConvNextForImageClassification(convnext)), 160)
    b0 = hf.EfficientNetConfig(
        width_coefficient=1.0, depth_coefficient=1.0, hidden_dim=1280, num_labels=1000
    )
    net = hf.EfficientNetForImageClassification(b0)
    for module in net.modules():  # its own initialisation scales the activations away
        if isinstance(module, nn.Conv2d | nn.BatchNorm2d):
            module.reset_parameters()
    vision("efficientnet", FirstOutput(net), 192)
    vision("unet", nn.Sequential(UNet(3, 16, levels=3), nn.Conv2d(16, 4, 1)), 256)

    tiny = hf.WhisperConfig(max_source_positions=500, attn_implementation="eager")
    ten_seconds = {"t1000": {"x": normal(1, tiny.num_mel_bins, 1000)}}
    encoder = FirstOutput(hf.WhisperModel(tiny).encoder)
    export(folder, "whisper", encoder, ten_seconds, {"x": {0: "batch"}})


if __name__ == "__main__":
    folder, is_other = zoo_arguments(__doc__, ZOO)
    torch.manual_seed(0)
    (other_zoo if is_other else main_zoo)(folder)
