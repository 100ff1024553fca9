"""Write the zoo's models as people ship them: `python make_deployed.py [--other] [FOLDER]`.

That is quantized, halved, with long inputs, and tree ensembles. Run make_zoo.py first, and then
this in its environment, with onnxruntime and the packages of make_trees.py added. Then:

    python benchmarks/compare.py --zoo ~/.cache/lowerline-deployed

`--other` does the same to the models of `make_zoo.py --other`, and needs no tree library.
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import onnx
from common import ZOO, save_inputs, zoo_arguments
from make_zoo import sentence
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.float16 import convert_float_to_float16


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, cases):
        self.left = iter(cases.values())

    def get_next(self):
        return next(self.left, None)


def static_int8(source, path, cases, only=()):
    """QuantizeLinear and DequantizeLinear around each op, or `only` before those with weights."""
    model = onnx.load(source)
    if model.opset_import[0].version < 13:  # which has the scales for channels
        model = onnx.version_converter.convert_version(model, 13)
    with tempfile.TemporaryDirectory() as scratch:
        plain, ready = f"{scratch}/float.onnx", f"{scratch}/ready.onnx"
        onnx.save(model, plain)
        quantization.quant_pre_process(plain, ready, skip_symbolic_shape=True)
        nodes = onnx.load(ready).graph.node
        computed = {name for node in nodes for name in node.output}
        chosen = [x.name for x in nodes if x.op_type in only and x.input[1] not in computed]
        quantization.quantize_static(
            ready,
            path,
            Calibration(cases),
            per_channel=True,
            op_types_to_quantize=list(only),
            nodes_to_quantize=chosen,
            extra_options={"OpTypesToExcludeOutputQuantization": list(only)},
            activation_type=quantization.QuantType.QUInt8,
        )


def dynamic_int8(source, path, cases):
    quantization.quantize_dynamic(source, path, ["MatMul"], per_channel=True)


def halved(source, path, cases):
    onnx.save(convert_float_to_float16(onnx.load(source), keep_io_types=True), path)


def four_bits(source, path, cases):
    quantizer = MatMulNBitsQuantizer(onnx.load(source), block_size=32, accuracy_level=4)
    quantizer.process()
    onnx.save(quantizer.model.model, path)


def unchanged(source, path, cases):
    shutil.copyfile(source, path)


def write(folder, source, suffix, convert, cases=None, **options):
    """By default, with the inputs that the source has."""
    stored = source.parent.glob(f"{source.stem}.*.npz")
    cases = cases or {path.name.split(".")[1]: dict(np.load(path)) for path in stored}
    convert(source, folder / f"{source.stem}{suffix}.onnx", cases, **options)
    save_inputs(folder, source.stem + suffix, cases)


def main_zoo(folder):
    import make_trees

    for name in ("resnet50", "mobilenetv2"):
        write(folder, ZOO / f"{name}.onnx", "_int8", static_int8)
    minilm, sentences = ZOO / "minilm.onnx", {"s16": sentence(1, 16), "s128": sentence(1, 128)}
    sample = {"s128": dict(np.load(ZOO / "minilm.s128.npz"))}
    write(folder, minilm, "_static_int8", static_int8, sample, only=["MatMul"])
    write(folder, minilm, "_fp16", halved, sentences)
    write(folder, minilm, "_int4", four_bits, sentences)
    write(folder, minilm, "", unchanged, {"b4s512": sentence(4, 512)})
    make_trees.usual_ensembles(folder)


def other_zoo(folder):
    names = "convnext", "efficientnet", "unet", "whisper"
    convnext, efficientnet, unet, whisper = (Path(f"{ZOO}-other/{name}.onnx") for name in names)
    write(folder, efficientnet, "_int8", static_int8)
    write(folder, unet, "_int8", static_int8)
    write(folder, convnext, "_int8", static_int8, only=["Conv", "MatMul"])
    write(folder, whisper, "_static_int8", static_int8, only=["MatMul"])
    write(folder, whisper, "_int8", dynamic_int8)
    for source in (convnext, whisper):
        write(folder, source, "_int4", four_bits)
    for source in (convnext, efficientnet, unet, whisper):
        write(folder, source, "_fp16", halved)


if __name__ == "__main__":
    folder, is_other = zoo_arguments(__doc__, ZOO.with_name("lowerline-deployed"))
    (other_zoo if is_other else main_zoo)(folder)
