"""Keras models that take raw text and features, and inputs for them."""

import numpy as np

WORDS = [np.base_repr(k * 7919, 36).lower() for k in range(30_000)]
CITIES = [f"city {k}" for k in range(1000)]
ITEMS = 100_000


def text_classifier():
    import keras
    from keras import layers

    text = keras.Input([1], dtype="string", name="text")
    ids = layers.TextVectorization(vocabulary=WORDS[:20_000], output_sequence_length=128)(text)
    x = layers.Conv1D(64, 5, activation="relu")(layers.Embedding(20_002, 64)(ids))
    x = layers.Dense(64, activation="relu")(layers.GlobalMaxPooling1D()(x))
    return keras.Model(text, layers.Dense(4)(x))


def texts(rng, batch):
    """Of 20 to 120 words, in sentences. A few words are frequent, and some are unknown."""

    def sentence():
        ranks = (len(WORDS) ** rng.random(10)).astype(int)
        return " ".join(WORDS[k] for k in ranks).capitalize() + rng.choice([*".,!"])

    rows = [[" ".join(sentence() for _ in range(rng.integers(2, 13)))] for _ in range(batch)]
    return {"text": np.array(rows, object)}


def recommender():
    import keras
    from keras import layers

    user, city = (keras.Input([1], dtype="string", name=name) for name in ("user", "city"))
    item = keras.Input([1], dtype="int64", name="item")
    numbers = keras.Input([8], name="numbers")
    ids = [
        (layers.Hashing(50_000)(user), 50_000),
        (layers.StringLookup(vocabulary=CITIES)(city), len(CITIES) + 1),
        (layers.IntegerLookup(vocabulary=np.arange(1, ITEMS) * 3)(item), ITEMS),
        (layers.HashedCrossing(10_000)((city, item)), 10_000),
    ]
    embedded = [layers.Flatten()(layers.Embedding(count, 32)(x)) for x, count in ids]
    x = layers.Concatenate()([*embedded, numbers])
    for width in (256, 128):
        x = layers.Dense(width, activation="relu")(x)
    inputs = {"user": user, "city": city, "item": item, "numbers": numbers}
    return keras.Model(inputs, layers.Dense(1)(x))


def features(rng, batch):
    return {
        "city": rng.choice([*CITIES, "elsewhere"], (batch, 1)).astype(object),
        "item": rng.integers(ITEMS, size=(batch, 1)) * 3,
        "numbers": rng.standard_normal((batch, 8), np.float32),
        "user": np.array([[f"user-{k}"] for k in rng.integers(10**9, size=batch)], object),
    }


MODELS = {
    f"{build.__name__}_b{batch}": (build, draw, batch)
    for build, draw in ((text_classifier, texts), (recommender, features))
    for batch in (1, 256)
}
