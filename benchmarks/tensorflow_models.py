"""Check and time the native backend beside TensorFlow, on GraphDefs and SavedModels.

    python benchmarks/tensorflow_models.py [--zoo FOLDER] [--check interp] [MODEL_PREFIX ...]

The models are made on first use: five from Keras with random weights, each frozen and as a
SavedModel, those of feature_models.py, and the SavedModel in the basic-pitch wheel, which pip
downloads. Each engine runs in a process of its own. Calls alternate between two inputs, and the
median counts.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import feature_models
import numpy as np
from common import (
    CORES,
    ZOO,
    calibrate_keras,
    isolated,
    median_seconds,
    relative_error,
    unpack_wheel,
)

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

TOLERANCE = 1e-4  # of the largest output
IMAGE = (1, 224, 224, 3)
KERAS = {"resnet50": IMAGE, "mobilenet_v3": IMAGE, "efficientnet_b0": IMAGE}
KERAS["attention_gru"] = (1, 64, 128)
KERAS |= {"keywords_b1": (1, 16000), "keywords_b256": (256, 16000)}
SHAPES = {f"{name}{suffix}": KERAS[name] for name in KERAS for suffix in (".pb", "")}
SHAPES["basic_pitch"] = (1, 43844, 1)
NAMES = [*SHAPES, *feature_models.MODELS]


def sample(shape, seed):
    return np.random.default_rng(seed).uniform(-1, 1, shape).astype(np.float32)


def cepstra(audio):
    import tensorflow as tf

    magnitudes = tf.abs(tf.signal.stft(audio, 480, 320, 512))
    mels = magnitudes @ tf.signal.linear_to_mel_weight_matrix(40, 257, 16000, 20, 7600)
    return tf.signal.mfccs_from_log_mel_spectrograms(tf.math.log(mels + 1e-6))[..., :13, None]


def keyword_spotter(audio):
    """A second of sound, its MFCCs, and a small network of separable convolutions."""
    from keras import Model, layers

    x = layers.Conv2D(64, (10, 4), 2, "same", activation="relu")(layers.Lambda(cepstra)(audio))
    for _ in range(4):
        x = layers.SeparableConv2D(64, 3, padding="same", activation="relu")(x)
    return Model(audio, layers.Dense(12)(layers.Flatten()(x)))


def keras_model(name):
    import keras

    keras.utils.set_random_seed(0)
    if name in feature_models.MODELS:
        return feature_models.MODELS[name][0]()
    x = keras.Input(KERAS[name][1:], name="x")
    if name.startswith("keywords"):
        return keyword_spotter(x)
    if name == "attention_gru":
        attended = keras.layers.MultiHeadAttention(4, 32)(x, x)
        states = keras.layers.GRU(128, return_sequences=True)(
            keras.layers.LayerNormalization()(x + attended)
        )
        return keras.Model(x, keras.layers.Dense(10)(states))
    networks = {
        "resnet50": keras.applications.ResNet50,
        "mobilenet_v3": keras.applications.MobileNetV3Large,
        "efficientnet_b0": keras.applications.EfficientNetB0,
    }
    model = networks[name](weights=None, input_tensor=x, classifier_activation=None)
    calibrate_keras(model, np.concatenate([inputs_for(name, seed) for seed in range(2, 6)]))
    return model


def inputs_for(name, seed):
    """Images have a brightness and a contrast of their own, as pixels from 0 to 255."""
    if SHAPES[name] != IMAGE:
        return sample(SHAPES[name], seed)
    coarse = sample((1, 7, 7, 3), seed).repeat(32, 1).repeat(32, 2)
    return 128 + 96 * coarse + 31 * sample(IMAGE, seed)


def feeds_for(name, seed):
    """In the order of their names."""
    if name not in feature_models.MODELS:
        return [inputs_for(name, seed)]
    _, draw, batch = feature_models.MODELS[name]
    return [x for _, x in sorted(draw(np.random.default_rng(seed), batch).items())]


def build(zoo, names):
    import tensorflow as tf
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    for name in sorted({name.removesuffix(".pb") for name in names}):
        with tempfile.TemporaryDirectory(dir=zoo) as draft:
            if name == "basic_pitch":
                unpack_wheel("basic-pitch==0.4.0", draft)
                Path(draft, "basic_pitch/saved_models/icassp_2022/nmp").rename(zoo / name)
                continue
            model = keras_model(name)
            if not (zoo / name).exists():
                model.export(f"{draft}/model", verbose=False)
                Path(draft, "model").rename(zoo / name)
            if name not in KERAS:
                continue
            function = tf.function(lambda x: model(x, training=False))
            concrete = function.get_concrete_function(
                tf.TensorSpec(model.inputs[0].shape, name="x")
            )
            graph = convert_variables_to_constants_v2(concrete, lower_control_flow=False).graph
            tf.io.write_graph(graph.as_graph_def(), draft, "model.pb", as_text=False)
            Path(draft, "model.pb").rename(zoo / f"{name}.pb")


def load(engine, path, threads):
    """A function from the inputs to the outputs, both in the order of their names."""
    if engine != "tensorflow":
        import lowerline

        session = lowerline.InferenceSession(path, backend=engine, threads=threads)
        names = [port.name for port in session.get_inputs()]
        return lambda inputs: session.run(None, dict(zip(names, inputs)))
    import tensorflow as tf

    v1, feeds, fetches = tf.compat.v1, ["x:0"], ["Identity:0"]
    with tf.Graph().as_default():  # a session, as TensorFlow Serving has: it costs least per call
        session = v1.Session(config=v1.ConfigProto(intra_op_parallelism_threads=threads))
        if path.is_dir():
            graph = v1.saved_model.load(session, ["serve"], str(path))
            signature = graph.signature_def["serving_default"]
            feeds = [info.name for _, info in sorted(signature.inputs.items())]
            fetches = [info.name for _, info in sorted(signature.outputs.items())]
        else:
            tf.import_graph_def(v1.GraphDef.FromString(path.read_bytes()), name="")
        run = session.make_callable(fetches, feeds)
        return lambda inputs: run(*inputs)


def measure(engine, paths, threads, seconds):
    """For each model: the outputs for both inputs, and the median time of a call."""
    results = []
    for path in paths:
        run, inputs = load(engine, path, threads), [feeds_for(path.name, seed) for seed in (0, 1)]
        outputs = [[np.asarray(y) for y in run(x)] for x in inputs]
        results.append((outputs, seconds and median_seconds(run, inputs, seconds)))
    return results


def error_of(actual, expected):
    """The largest difference, over the largest magnitude of that output."""
    for first, second in zip(*expected):
        assert np.abs(first - second).max() > 0.01 * np.abs(first).max(), "the model is flat"
    return np.max([*map(relative_error, actual, expected)])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", default=[""], help=", ".join(NAMES))
    parser.add_argument("--zoo", type=Path, default=f"{ZOO}-tf")
    parser.add_argument("--threads", type=int, default=CORES)
    parser.add_argument("--seconds", type=float, default=1.5, help="to time each model for")
    parser.add_argument("--check", metavar="BACKEND", help="only check this backend's results")
    args = parser.parse_args()
    names = [name for name in NAMES if name.startswith(tuple(args.models))]
    args.zoo.mkdir(parents=True, exist_ok=True)
    if missing := [name for name in names if not (args.zoo / name).exists()]:
        isolated(build, args.zoo, missing)
    job = [args.zoo / name for name in names], args.threads, 0 if args.check else args.seconds
    theirs = isolated(measure, "tensorflow", *job)
    ours = isolated(measure, args.check or "native", *job)
    timed = [] if args.check else ["native ms", "TensorFlow ms", "Speed-up"]
    print("| " + " | ".join(["Model", "Form", "Error", *timed]) + " |")
    print("|---|---|" + "--:|" * (1 + len(timed)))
    errors = []
    for name, (actual, our_time), (expected, their_time) in zip(names, ours, theirs):
        errors.append(error_of(actual, expected))
        form = "GraphDef" if name.endswith(".pb") else "SavedModel"
        cells = [name.removesuffix(".pb"), form, f"{errors[-1]:.1e}"]
        if timed:
            cells += [f"{1e3 * our_time:.2f}", f"{1e3 * their_time:.2f}"]
            cells.append(f"{their_time / our_time:.2f}")
        print("| " + " | ".join(cells) + " |")
    if not all(error <= TOLERANCE for error in errors):
        sys.exit(f"some results differ from TensorFlow's by more than {TOLERANCE}")


if __name__ == "__main__":
    main()
