"""Every layer of `keras.layers`, exported and then run where TensorFlow cannot be imported.

An export is slow, so the layers of one family share a model. Random layers run as in training. They
draw TensorFlow's very numbers, except from a beta distribution: there, statistics are compared.
"""

import pickle
import subprocess
import sys
import tempfile

import numpy as np
import pytest
from models import normal
from tensorflow_graphs import assert_same, tf

keras = pytest.importorskip("keras")
L = keras.layers

NOT_RUN = {
    "FlaxLayer": "it needs Flax, and exports as one XlaCallModule op",
    "JaxLayer": "it exports as one XlaCallModule op",
    "TorchModuleWrapper": "it needs Keras's PyTorch backend, which writes no such SavedModel",
    "Layer": "a base class",
    "Wrapper": "a base class",
}
RNG = np.random.default_rng(0)
FEEDS = {
    "row": normal(2, 6),
    "other": normal(2, 6, seed=1),
    "d1": normal(2, 6, 4),
    "d2": normal(2, 6, 5, 4),
    "d3": normal(2, 4, 5, 4, 2),
    "d4": normal(2, 2, 3, 3, 3, 2),
    "image": RNG.uniform(0, 255, (4, 8, 8, 3)).astype(np.float32),
    "boxes": abs(normal(2, 3, 4)),
    "audio": normal(2, 256),
    "ids": np.int64([[3, 1, 0], [7, 2, 2]]),
    "id": np.int64([[-5], [123456789012]]),
    "words": np.array([["cat"], ["émeu"]], object),
    "texts": np.array([["The cat, the DOG; and the émeu!"], [""]], object),
}
WORDS = ["the", "cat", "dog", "the cat", "e", "é"]
FAMILIES = {}


def family(name, *uses):
    """Each use is the names of some feeds, and a function that makes the layers to give them to."""
    FAMILIES[name] = uses


def each(names, *arguments, **keywords):
    return [getattr(L, name)(*arguments, **keywords) for name in names.split()]


def spatial(n):
    return f"d{n}", lambda: [
        *each(f"Conv{n}D Conv{n}DTranspose", 3, 2, strides=2, padding="same"),
        *each(f"AveragePooling{n}D MaxPooling{n}D UpSampling{n}D", 2),
        *each(f"AdaptiveAveragePooling{n}D AdaptiveMaxPooling{n}D", 3),
        *each(f"GlobalAveragePooling{n}D GlobalMaxPooling{n}D Cropping{n}D ZeroPadding{n}D"),
        *(each(f"SeparableConv{n}D", 3, 2) + each(f"DepthwiseConv{n}D", 2) if n < 3 else []),
    ]


def reloaded():
    x = keras.Input([6])
    with tempfile.TemporaryDirectory() as folder:
        (model := keras.Model(x, L.Dense(2)(x))).export(folder, verbose=False)
        return [model, L.TFSMLayer(folder)]


family(
    "core",
    ("row", reloaded),
    ("row", lambda: each("ActivityRegularization ELU Identity LeakyReLU PReLU ReLU Softmax")),
    ("row", lambda: [L.Activation("gelu"), L.Lambda(lambda x: x * x), L.RepeatVector(2)]),
    ("row", lambda: [*each("Dense TernaryDense", 3), L.EinsumDense("ab,bc->ac", 3)]),
    ("row", lambda: [L.SpectralNormalization(L.Dense(3)), L.Reshape([3, 2])]),
    ("row other", lambda: each("Add Average Concatenate Maximum Minimum Multiply Subtract")),
    ("row other", lambda: [L.Dot(1, normalize=True)]),
    ("d1", lambda: each("BatchNormalization LayerNormalization RMSNormalization")),
    ("d1", lambda: [*each("Flatten Masking UnitNormalization"), L.GroupNormalization(2)]),
    ("d1", lambda: [L.Permute([2, 1]), L.TimeDistributed(L.Dense(2))]),
    ("d1 d1", lambda: each("AdditiveAttention Attention")),
    ("d1 d1", lambda: [L.MultiHeadAttention(2, 3), L.GroupQueryAttention(2, 4, 2)]),
    ("ids", lambda: each("Embedding ReversibleEmbedding", 8, 3)),
)
family("spatial", *map(spatial, (1, 2, 3)))
family(
    "recurrent",
    ("d1", lambda: [*each("GRU LSTM SimpleRNN", 3), L.Bidirectional(L.SimpleRNN(2))]),
    ("d1", lambda: [L.RNN(L.StackedRNNCells(each("GRUCell LSTMCell SimpleRNNCell", 2)))]),
    *((f"d{n + 1}", lambda n=n: each(f"ConvLSTM{n}D", 2, 2)) for n in (1, 2, 3)),
)
family(
    "features",
    ("row", lambda: [L.Discretization([-1.0, 0.0, 1.0]), L.Normalization(mean=1, variance=4)]),
    ("row", lambda: [L.Discretization([0.0], output_mode="one_hot"), L.Rescaling(2, 1)]),
    ("ids", lambda: [L.CategoryEncoding(8, mode) for mode in ("one_hot", "multi_hot", "count")]),
    ("ids", lambda: [L.IntegerLookup(vocabulary=[7, 3], num_oov_indices=2, mask_token=0)]),
    ("ids", lambda: [L.IntegerLookup(vocabulary=[7, 3], output_mode="multi_hot")]),
    ("ids", lambda: [L.StringLookup(vocabulary=WORDS, invert=True), L.Hashing(5, mask_value=0)]),
    ("words", lambda: [L.StringLookup(vocabulary=WORDS, num_oov_indices=3), L.Hashing(99)]),
    ("words", lambda: [L.StringLookup(vocabulary=WORDS, output_mode="one_hot")]),
    ("words", lambda: [L.Hashing(99, salt=[1, 2])]),
    ("words id", lambda: [L.HashedCrossing(99), L.HashedCrossing(5, "one_hot")]),
    (
        "texts",
        lambda: [
            L.TextVectorization(vocabulary=WORDS, **options)
            for options in (
                {"output_sequence_length": 9},
                {"split": "character"},
                {"ngrams": 2, "output_mode": "count"},
                {"output_mode": "tf_idf", "idf_weights": np.arange(6.0)},
            )
        ],
    ),
)
family(
    "audio",
    ("audio", lambda: [L.MelSpectrogram(64, 32, num_mel_bins=8)]),
    ("d1", lambda: [L.STFTSpectrogram("log", 4, 2, 4)]),
)
family(
    "images",
    ("image", lambda: [*each("AutoContrast Equalization"), L.CenterCrop(4, 6)]),
    ("image", lambda: [L.ContrastLimitedAdaptiveHistogramEqualization(tile_grid_size=(2, 2))]),
    ("image", lambda: [L.Resizing(5, 11, x) for x in ("bilinear", "nearest", "lanczos3")]),
    ("image", lambda: [L.Pipeline([L.Resizing(3, 3, "bicubic", antialias=True)])]),
    ("image boxes", lambda: [L.MaxNumBoundingBoxes(4, bounding_box_format="xyxy")]),
)
family(
    "random",
    ("d1", lambda: each("AlphaDropout Dropout GaussianDropout GaussianNoise", 0.4, seed=1)),
    *((f"d{n}", lambda n=n: each(f"SpatialDropout{n}D", 0.4, seed=1)) for n in (1, 2, 3)),
    ("image", lambda: each("RandomBrightness RandomColorDegeneration RandomContrast", 0.4, seed=1)),
    ("image", lambda: each("RandomHue RandomSaturation RandomSharpness", 0.4, seed=1)),
    ("image", lambda: each("RandomErasing RandomGaussianBlur RandomGrayscale", seed=1)),
    ("image", lambda: [L.RandomInvert(seed=1), L.RandomPosterization(4, seed=1)]),
    ("image", lambda: [L.Solarization(0.2, 0.5, seed=1)]),
    ("image", lambda: [L.RandomColorJitter((0, 255), 0.2, 0.2, 0.2, 0.2, seed=1)]),
)
family(
    "random geometry",
    ("image", lambda: each("RandomElasticTransform RandomFlip RandomPerspective", seed=1)),
    ("image", lambda: each("RandomShear RandomTranslation RandomZoom", 0.2, 0.3, seed=1)),
    ("image", lambda: [L.RandomRotation(0.2, seed=1), L.RandomCrop(4, 5, seed=1)]),
)
family("random choice", ("image", lambda: [L.RandAugment(num_ops=1, seed=1)]))
family(
    "random mixtures",
    ("image", lambda: each("CutMix MixUp Mosaic", seed=1)),
    ("image", lambda: [L.AugMix(num_chains=1, chain_depth=1, all_ops=False, seed=1)]),
)
WITHOUT_TENSORFLOW = """
import pickle, sys
sys.modules["tensorflow"] = sys.modules["keras"] = None
import lowerline
folder, feeds, runs = pickle.load(sys.stdin.buffer)
session = lowerline.InferenceSession(folder, threads=1)
pickle.dump([session.run(None, feeds) for _ in range(runs)], sys.stdout.buffer)
"""


class Layers(keras.Model):
    def __init__(self, family):
        super().__init__()
        uses = [(names, layer) for names, make in FAMILIES[family] for layer in make()]
        self.feeds, self.uses = map(list, zip(*uses))
        self.is_random, self.built = "random" in family, True

    def call(self, feeds):
        results = {}
        for names, layer in zip(self.feeds, self.uses, strict=True):
            inputs = [feeds[name] for name in names.split()]
            if isinstance(layer, L.MaxNumBoundingBoxes):
                boxes = {"boxes": inputs[1], "labels": inputs[1][..., 0]}
                y = layer({"images": inputs[0], "bounding_boxes": boxes})["bounding_boxes"]["boxes"]
            elif isinstance(layer, L.MultiHeadAttention | L.GroupQueryAttention):
                y = layer(*inputs, use_causal_mask=True)
            else:
                y = layer(inputs if inputs[1:] else inputs[0], training=self.is_random)
            results[layer.name] = y
        return results


def test_the_families_have_every_layer():
    used = {type(x) for name in FAMILIES for x in Layers(name)._flatten_layers()}
    classes = {name: x for name, x in vars(L).items() if isinstance(x, type)}
    left = {name for name, x in classes.items() if issubclass(x, L.Layer) and x not in used}
    assert left == NOT_RUN.keys()


@pytest.mark.parametrize("name", FAMILIES)
def test_family(name, tmp_path):
    keras.utils.set_random_seed(0)
    model, runs = Layers(name), 200 if name == "random mixtures" else 2
    feeds = {key: FEEDS[key] for names in model.feeds for key in names.split()}
    model(tensors := {key: tf.constant(x) for key, x in feeds.items()})
    specs = {key: tf.TensorSpec([None, *x.shape[1:]], x.dtype, key) for key, x in tensors.items()}
    model.export(tmp_path, verbose=False, input_signature=[specs])
    command, job = [sys.executable, "-c", WITHOUT_TENSORFLOW], pickle.dumps((tmp_path, feeds, runs))
    ours = pickle.loads(
        subprocess.run(command, input=job, stdout=subprocess.PIPE, check=True).stdout
    )
    loaded = tf.saved_model.load(str(tmp_path))
    theirs = [loaded.signatures["serving_default"](**tensors) for _ in range(runs)]
    different = []
    for position, layer in enumerate(sorted(theirs[0])):
        actual = np.stack([run[position] for run in ours])
        expected = np.stack([run[layer].numpy() for run in theirs])
        try:
            if name == "random mixtures":
                assert_alike(actual, expected)
            else:
                assert_same(actual, expected, 1e-4)
        except AssertionError as error:
            different.append(f"{layer}: {error}")
    assert not different, "\n".join(different)


def assert_alike(actual, expected):
    """In the mean over the runs of each statistic, to four standard errors."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    for statistic in (np.mean, np.std, lambda y: abs(y - FEEDS["image"]).mean()):
        ours, theirs = (np.float64([*map(statistic, runs)]) for runs in (actual, expected))
        error = np.sqrt((ours.var() + theirs.var()) / len(ours))
        assert abs(ours.mean() - theirs.mean()) <= 4 * error + 1e-3
