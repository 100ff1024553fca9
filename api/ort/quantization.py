"""`onnxruntime.quantization`, which some packages import though they only run models."""

from enum import Enum
from typing import NoReturn

from lowerline.ort.options import refuse

QuantType = Enum("QuantType", "QInt8 QUInt8 QFLOAT8E4M3FN QInt16 QUInt16 QInt4 QUInt4", start=0)
QuantFormat = Enum("QuantFormat", "QOperator QDQ", start=0)
QuantizationMode = Enum("QuantizationMode", "IntegerOps QLinearOps", start=0)
CalibrationMethod = Enum("CalibrationMethod", "MinMax Entropy Percentile Distribution", start=0)


class CalibrationDataReader:
    """Packages derive their readers from it."""


def quantize(*arguments: object, **keywords: object) -> NoReturn:
    refuse("quantizer", "quantize with ONNX Runtime in another process; its result runs here")


quantize_dynamic = quantize_static = quant_pre_process = quantize
