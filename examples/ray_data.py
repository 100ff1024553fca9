"""Batch inference with Ray Data: `pip install 'ray[data]'`, then `python examples/ray_data.py`.

The session travels to each actor with its weights and compiles for the CPU that it finds there, so
the nodes need lowerline but not the model's file.
"""

import json
from pathlib import Path

import numpy as np
import ray

import lowerline


class Classifier:
    def __init__(self, session: lowerline.InferenceSession) -> None:
        self.session = session
        session.prepare()

    def __call__(self, batch: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        digit, probabilities = self.session.run(None, {"image": batch["data"]})
        return {"digit": digit, "confidence": probabilities.max(axis=1)}


here = Path(__file__).parent
seven = np.float32(json.loads((here / "seven.json").read_text()))
images = seven + np.random.default_rng(0).normal(0, 0.5, (10_000, 8, 8)).astype(np.float32)

# Ray does not confine an actor to the CPUs that it reserves, so `threads` must match `num_cpus`.
session = lowerline.InferenceSession(here / "digits.onnx", threads=1)
predictions = ray.data.from_numpy(np.split(images, 10)).map_batches(
    Classifier,
    fn_constructor_args=[session],
    compute=ray.data.ActorPoolStrategy(size=2),
    num_cpus=1,
    batch_size=500,
)
rows = predictions.take_all()
print(f"{sum(row['digit'] == 7 for row in rows)} of {len(rows)} noisy sevens were recognized")
