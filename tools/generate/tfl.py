"""Prints dialects/tfl.py. Attributes come from Circle's schema, a superset of TFLite's.

The schema says nothing of inputs and outputs, nor of which table holds an op's options.
"""

from circle_schema.v0_10 import circle

from lowerline.importers.tflite_options import ENUMS, attribute_name
from lowerline.tools.generate.declarations import Declaration, dialect_source


def _lstm(prefix: str = "") -> str:
    gates = ("input", "forget", "cell", "output")
    names = [f"{source}_to_{gate}" for source in ("input", "recurrent") for gate in gates]
    names += [f"cell_to_{gate}" for gate in gates if gate != "cell"]
    names += [*(f"{gate}_bias" for gate in gates), "projection", "projection_bias"]
    return " ".join(f"{prefix}{name}?" for name in names)


_LSTM = f"x {_lstm()} output_state cell_state input_norm? forget_norm? cell_norm? output_norm?"
_RNN = "x weights recurrent_weights bias state"
_NMS = "boxes scores max_output_size iou_threshold score_threshold"

# Each op's options table, if it has one, follows a colon. The outputs are `y` unless given.
_SIGNATURES = {
    "x": """
        ABS AVERAGE_POOL_2D:Pool2D BITCAST BUCKETIZE:Bucketize CAST CEIL COMPLEX_ABS COS
        DENSIFY DEPTH_TO_SPACE:DepthToSpace DEQUANTIZE ELU EXP FAKE_QUANT:FakeQuant FLOOR
        GELU:Gelu HARD_SWISH IMAG L2_NORMALIZATION:L2Norm L2_POOL_2D:Pool2D LEAKY_RELU:LeakyRelu
        LOCAL_RESPONSE_NORMALIZATION:LocalResponseNormalization LOG LOGICAL_NOT LOGISTIC
        LOG_SOFTMAX MATRIX_DIAG MAX_POOL_2D:Pool2D NEG QUANTIZE RANK REAL RELU RELU6 RELU_0_TO_1
        RELU_N1_TO_1 ROUND RSQRT SHAPE SIGN SIN SOFTMAX:Softmax SPACE_TO_DEPTH:SpaceToDepth SQRT
        SQUARE SQUEEZE:Squeeze TANH WHERE ZEROS_LIKE
    """,
    "lhs rhs": """
        ADD:Add ATAN2 BATCH_MATMUL:BatchMatMul BITWISE_XOR BROADCAST_ARGS DIV:Div EQUAL FLOOR_DIV
        FLOOR_MOD GREATER GREATER_EQUAL LESS LESS_EQUAL LOGICAL_AND LOGICAL_OR MAXIMUM MINIMUM
        MUL:Mul NOT_EQUAL POW RIGHT_SHIFT SQUARED_DIFFERENCE SUB:Sub
    """,
    "x axes": """
        MEAN:Reducer REDUCE_ALL:Reducer REDUCE_ANY:Reducer REDUCE_MAX:Reducer REDUCE_MIN:Reducer
        REDUCE_PROD:Reducer REVERSE_V2 SUM:Reducer
    """,
    "x axis": "ARG_MAX ARG_MIN CUMSUM:Cumsum EXPAND_DIMS",
    "x weights bias?": """
        CONV_2D:Conv2D CONV_3D:Conv3D DEPTHWISE_CONV_2D:DepthwiseConv2D
        FULLY_CONNECTED:FullyConnected
    """,
    "output_shape weights x bias?": "CONV_3D_TRANSPOSE:Conv3D TRANSPOSE_CONV:TransposeConv",
    "x alpha": "PRELU",
    "x gamma": "RMS_NORM:RmsNorm",
    "x gamma beta": "INSTANCE_NORM:InstanceNorm",
    "x size": "RESIZE_BILINEAR:ResizeBilinear RESIZE_NEAREST_NEIGHBOR:ResizeNearestNeighbor",
    "xs*": "ADD_N CONCATENATION:Concatenation PACK:Pack",
    "x -> ys*": "UNPACK:Unpack",
    "axis x -> ys*": "SPLIT:Split",
    "x sizes axis -> ys*": "SPLIT_V:SplitV",
    "x shape?": "RESHAPE:Reshape",
    "x shape": "BROADCAST_TO",
    "x permutation": "TRANSPOSE",
    "x multiples": "TILE",
    "x begin size": "SLICE",
    "x begin end strides": "STRIDED_SLICE:StridedSlice",
    "x paddings value?": "PAD PADV2",
    "x paddings": "MIRROR_PAD:MirrorPad",
    "x dilations value": "DILATE",
    "x block_shape margins": "BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND",
    "x lengths": "REVERSE_SEQUENCE:ReverseSequence",
    "x diagonal": "MATRIX_SET_DIAG",
    "x update start": "DYNAMIC_UPDATE_SLICE",
    "x indices": "GATHER:Gather GATHER_ND",
    "indices table": "EMBEDDING_LOOKUP",
    "lookups keys values -> y hits": "HASHTABLE_LOOKUP",
    "keys values x default": "HASHTABLE_FIND",
    "keys values": "HASHTABLE_SIZE",
    "x fft_length": "RFFT2D",
    "indices updates shape": "SCATTER_ND",
    "indices shape values default": "SPARSE_TO_DENSE",
    "indices depth on off": "ONE_HOT:OneHot",
    "shape value": "FILL",
    "shape": "RANDOM_STANDARD_NORMAL:Random RANDOM_UNIFORM:Random",
    "logits count": "MULTINOMIAL:Random",
    "start limit delta": "RANGE",
    "condition lhs rhs": "SELECT SELECT_V2",
    "x segments": "SEGMENT_SUM",
    "x segments count": """
        UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_SUM
    """,
    "x k -> values indices": "TOPK_V2",
    "x -> values indices": "UNIQUE",
    f"{_NMS} -> indices count": "NON_MAX_SUPPRESSION_V4",
    f"{_NMS} sigma -> indices scores count": "NON_MAX_SUPPRESSION_V5",
    f"{_RNN} -> y next_state?": "RNN:RNN UNIDIRECTIONAL_SEQUENCE_RNN:SequenceRNN",
    "x feature_weights time_weights bias? state -> y next_state?": "SVDF:SVDF",
    f"{_LSTM} -> y next_states*": """
        LSTM:LSTM UNIDIRECTIONAL_SEQUENCE_LSTM:UnidirectionalSequenceLSTM
    """,
    "x parameters* -> y backward? next_states*": """
        BIDIRECTIONAL_SEQUENCE_LSTM:BidirectionalSequenceLSTM
        BIDIRECTIONAL_SEQUENCE_RNN:BidirectionalSequenceRNN
    """,
    "condition xs* -> ys*": "IF",
    "xs* -> ys*": "STABLEHLO_COMPOSITE WHILE",
}
_GRAPHS = {
    "IF": "then_branch else_branch",
    "STABLEHLO_COMPOSITE": "decomposition",
    "WHILE": "cond body",
}
_TYPED = """
    ARG_MAX ARG_MIN BATCH_MATMUL BITCAST CAST EMBEDDING_LOOKUP MULTINOMIAL SHAPE TOPK_V2 UNIQUE
""".split()
"""Ops that the type of their last output tells what to do."""
_REDUNDANT = ("depth_multiplier", "values_count")
_KINDS = {bool: "INT", int: "INT", float: "FLOAT", type(None): "INTS"}


def _attributes(name: str, table: str) -> dict[str, str]:
    kinds = {"input_quantization": "ANY", "output_quantization": "ANY"}
    if name in _TYPED:
        kinds["out_type"] = "TYPE"
    if table:
        options = getattr(getattr(circle, f"{table}Options"), f"{table}OptionsT")()
        for field, default in vars(options).items():
            kinds[attribute_name(field)] = "STRING" if field in ENUMS else _KINDS[type(default)]
    if name == "BUCKETIZE":
        kinds["boundaries"] = "FLOATS"
    return {key: kind for key, kind in kinds.items() if key not in _REDUNDANT}


def generate() -> str:
    ops = []
    for signature, listed in _SIGNATURES.items():
        inputs, _, outputs = signature.partition("->")
        for name, _, table in (entry.partition(":") for entry in listed.split()):
            values = inputs.split(), outputs.split() or ["y"]
            graphs = _GRAPHS.get(name, "").split()
            ops.append(Declaration(name, *values, _attributes(name, table), graphs))
    return dialect_source("tfl", "tfl", "generate.tfl", sorted(ops, key=lambda op: op.name))


if __name__ == "__main__":
    print(generate(), end="")
