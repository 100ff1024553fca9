"""Compiles a JAX function through StableHLO. It needs `pip install jax iree-base-compiler`."""

import subprocess
import tempfile
from pathlib import Path

import jax
import numpy as np
from iree.compiler.tools.binaries import find_tool

import lowerline

TO_LINALG = (
    "inline, func.func(chlo-legalize-to-stablehlo, iree-stablehlo-legalize-control-flow,"
    "iree-stablehlo-preprocessing-gather-to-torch-index-select,"
    "iree-stablehlo-legalize-shape-computations), iree-stablehlo-to-iree-input, canonicalize"
)


def compiled(function, *examples, **options):
    """A session for a function, by way of StableHLO and its lowering to linalg."""
    stablehlo = jax.jit(function).lower(*examples).as_text()
    command = [find_tool("iree-opt"), f"--pass-pipeline=builtin.module({TO_LINALG})"]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.mlir")
        subprocess.run([*command, "-o", path], input=stablehlo, text=True, check=True)
        return lowerline.InferenceSession(path, **options)


rng = np.random.default_rng(0)
FILTERS, WEIGHTS = (rng.normal(0, 0.2, x).astype(np.float32) for x in ((3, 3, 1, 8), (128, 10)))


def network(images):
    layout = ("NHWC", "HWIO", "NHWC")
    x = jax.nn.relu(
        jax.lax.conv_general_dilated(images, FILTERS, (1, 1), "SAME", None, None, layout)
    )
    x = jax.lax.reduce_window(x, -np.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
    return jax.nn.softmax(x.reshape(len(x), -1) @ WEIGHTS)


if __name__ == "__main__":
    images = rng.random((4, 8, 8, 1), np.float32)
    session = compiled(network, images)
    (y,) = session.run(None, {session.get_inputs()[0].name: images})
    print("largest difference from JAX:", np.abs(y - network(images)).max())
