"""Attributes and operands at the edge of what makes sense, and beyond it."""

import numpy as np
import pytest
from models import assert_close, assert_matches_onnxruntime, node_model, normal, parse, run_node

import lowerline

IMAGE, LARGEST = normal(1, 2, 4, 5), 2**63 - 1


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("op", "inputs", "options", "message"),
    [
        ("Conv", [IMAGE, normal(1, 2, 1, 5)], {"dilations": [1, 2**62]}, "large for dilations"),
        ("MaxPool", [IMAGE], {"kernel_shape": [1, 1], "pads": [0, LARGEST] * 2}, "large for pads"),
        (
            "CausalConvWithState",
            [IMAGE[0], normal(4, 1, 5)],
            {"dilation": 2**62, "outputs": 2},
            "too large",
        ),
        ("ConvTranspose", [IMAGE, normal(2, 1, 0, 1)], {}, "window of .* is empty"),
        ("DeformConv", [np.ones([1] * 30, np.float32)] * 3, {}, "6 spatial axes at most"),
        ("Split", [IMAGE], {"num_outputs": 2**40}, "1099511627776 parts for 1 outputs"),
        ("Einsum", [normal(1, 3)], {"equation": "ii->i"}, "has no diagonal i"),
        ("Add", [IMAGE, IMAGE[0, 0]], {"opset": 6, "axis": 3}, "from axis 3 on"),
        ("ReduceSum", [IMAGE], {"keepdims": 2}, "keepdims must be one of 0, 1, not 2"),
        ("LayerNormalization", [normal(2, 1), normal(3)], {}, "scaled input must have the shape"),
        ("Attention", [*[IMAGE] * 3, *[None] * 3, [5]], {}, r"amount of keys 5 is out of range"),
        ("Range", [-LARGEST, LARGEST, 1], {}, "too large"),
        ("Reshape", [IMAGE, [1] * 1000], {}, "the shape exceeds the limit of 32 dimensions"),
        ("Expand", [IMAGE, [1] * 1000], {}, "the shape exceeds the limit of 32 dimensions"),
        ("Slice", [IMAGE, None, [1]], {}, "the starts or the ends are missing"),
        ("Attention", [IMAGE[:, :0]] * 3, {}, "0 query heads cannot share 0 key heads"),
        ("CumSum", [np.array(["a", "b"], object), 0], {}, "there is no add of string"),
        ("TopK", [np.array(["a", "b"], object), [2]], {"outputs": 2}, "cannot be sorted"),
    ],
)
def test_refusals(op, inputs, options, message, dynamic):
    with pytest.raises(lowerline.Error, match=message):
        run_node("interp", op, *inputs, dynamic=dynamic, **options)


@pytest.mark.parametrize("constant", [(), (0, 1, 2)])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_range_that_spans_all_of_int64(backend, sign, constant):
    ends = -sign * LARGEST, sign * LARGEST, sign * 2**62
    assert run_node(backend, "Range", *ends, constant=constant).tolist() == [*range(*ends)]


def test_a_constant_label_may_be_ignored(backend):
    inputs, options = [normal(1, 3), [-100], normal(3)], {"ignore_index": -100, "reduction": "sum"}
    assert run_node(backend, "NegativeLogLikelihoodLoss", *inputs, constant=[1], **options) == 0


def test_a_window_wider_than_all_channels_costs_no_more(backend):
    result = run_node(backend, "LRN", IMAGE, size=2**40, alpha=2.0**40, beta=1.0, dynamic=True)
    assert_close([result], [IMAGE / (1 + (IMAGE**2).sum(1, keepdims=True))])


@pytest.mark.parametrize("mode", ["avg", "max"])
def test_regions_much_larger_than_the_image(backend, mode):
    rois = np.float32([[-60, -70, 50, 90], [1, 2, 99, 3], [-99, -99, -40, 2], [0, 0, 3, 3]])
    options = {"mode": mode, "output_height": 2, "dynamic": True}
    model = node_model("RoiAlign", [IMAGE, rois, np.zeros(4, np.int64)], **options)
    assert_matches_onnxruntime(backend, *model, 1e-4)
    vast = np.float32([[0, 0, 1e9, 1e9]])
    assert abs(run_node(backend, "RoiAlign", IMAGE, vast, [0])).max() < 1e-12


@pytest.mark.parametrize(
    ("op", "options", "combine"),
    [
        ("Sum", {}, np.sum),
        ("Mean", {}, np.mean),
        ("Max", {}, np.max),
        ("Einsum", {"equation": ",".join("i" * 300) + "->i"}, np.prod),
    ],
)
def test_very_many_operands(op, options, combine):
    inputs = 1 + normal(300 if options else 1200, 40) / 100
    assert_close([run_node("interp", op, *inputs, **options)], [combine(inputs, 0)])


def test_a_long_chain_of_insertions():
    nodes = " ".join(f"s{k + 1} = SequenceInsert(s{k}, x)" for k in range(260))
    graph = f"g (float[2] x) => (s260) {{ s0 = SequenceEmpty() {nodes} }}"
    session = lowerline.InferenceSession(parse(graph), backend="interp")
    np.testing.assert_array_equal(session.run(None, {"x": normal(2)})[0], [normal(2)] * 260)
