"""Trains digits.onnx and writes seven.json, an image that the training did not see.

    .venv/bin/python examples/train_digits.py    # after `make test`, which installs scikit-learn

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits", by E. Alpaydin
(1998), from the UCI Machine Learning Repository: 1,797 images of 8x8 pixels from 0 to 16.
"""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

GRAPH = """
<ir_version: 10, opset_import: ["": 21], producer_name: "train_digits.py">
digits (float[batch, 8, 8] image) => (int64[batch] digit, float[batch, 10] probabilities) {
    pixels = Flatten(image)
    scaled = Div(pixels, ink)
    sums = Gemm(scaled, weights1, bias1)
    hidden = Relu(sums)
    logits = Gemm(hidden, weights2, bias2)
    probabilities = Softmax(logits)
    digit = ArgMax<axis = 1, keepdims = 0>(logits)
}
"""


def main() -> None:
    pixels, labels = load_digits(return_X_y=True)
    train, held_out, train_labels, held_out_labels = train_test_split(
        pixels, labels, test_size=0.2, random_state=0
    )
    network = MLPClassifier([32], max_iter=1000, random_state=0).fit(train / 16, train_labels)
    print(f"right on {network.score(held_out / 16, held_out_labels):.1%} of the held-out images")

    weights = {"ink": 16}
    for layer, (matrix, bias) in enumerate(zip(network.coefs_, network.intercepts_), 1):
        weights |= {f"weights{layer}": matrix, f"bias{layer}": bias}
    model = onnx.parser.parse_model(GRAPH)
    for name, value in weights.items():
        array = np.asarray(value, np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    onnx.save(model, Path(__file__).with_name("digits.onnx"))

    seven = held_out[held_out_labels == 7][0].reshape(8, 8)
    rows = [f"[{', '.join(f'{pixel:2.0f}' for pixel in row)}]" for row in seven]
    Path(__file__).with_name("seven.json").write_text("[[" + ",\n  ".join(rows) + "]]\n")


if __name__ == "__main__":
    main()
