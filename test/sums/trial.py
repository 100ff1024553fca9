"""The promise: a sum is within 1e-4 of the magnitudes of its own terms, and exact for integers."""

from collections import Counter
from unittest.mock import patch

import numpy as np
from compiling import scheduling_for
from models import node_model
from sums import tensors

import lowerline
from lowerline.lowering.cpu.steps import winograd

CALLS = 8
_NORMAL_RANGE = 1e-30, 1e36  # beyond it, float32 itself underflows or overflows


def convolve(x, w, *, strides, dilations, pads, group):
    rank = x.ndim - 2
    x = np.pad(x, [(0, 0), (0, 0), *zip(pads[:rank], pads[rank:])])
    total = 0
    for taps in np.ndindex(w.shape[2:]):
        steps = zip(taps, w.shape[2:], x.shape[2:], dilations, strides)
        seen = x[:, :, *(slice(t * d, n - (k - 1 - t) * d, s) for t, k, n, d, s in steps)]
        rows = seen.reshape(len(x), group, w.shape[1], -1)
        sums = w[:, :, *taps].reshape(group, -1, w.shape[1]) @ rows
        total = total + sums.reshape(len(x), len(w), *seen.shape[2:])
    return total


def convolve_transposed(x, w, *, strides, dilations):
    reach = zip(x.shape[2:], strides, w.shape[2:], dilations)
    y = np.zeros([len(x), len(w), *((n - 1) * s + (k - 1) * d + 1 for n, s, k, d in reach)])
    for taps in np.ndindex(w.shape[2:]):
        steps = zip(taps, dilations, x.shape[2:], strides)
        hit = y[:, :, *(slice(t * d, t * d + (n - 1) * s + 1, s) for t, d, n, s in steps)]
        hit += (w[:, :, *taps] @ x.reshape(*x.shape[:2], -1)).reshape(hit.shape)
    return y


def convolution(rng):
    """An op, the shapes of data and weights, attributes, and the op on float64."""
    rank = rng.choice([1, 1, 2, 2, 2, 2, 3])
    kernel = [rng.choice([2, 3, 3, 5, 7] if rank == 1 else [3] * 6 + [2, 5])] * rank
    channels, filters = rng.choice([16, 24, 32, 35, 64, 130, 256][: 8 - rank]), rng.choice([32, 70])
    group = 1 if rng.random() < 0.9 else rng.choice([2, channels])
    channels, filters = (n + -n % group for n in (channels, filters))
    dilation = rng.choice([1, 1, 1, 2]) if rank < 3 else 1
    sizes = rng.integers(*[(150, 400), (18, 40), (9, 15)][rank - 1], rank)
    attributes = {
        "strides": [1 if rng.random() < 0.9 else 2] * rank,
        "dilations": [dilation] * rank,
        "pads": rng.choice([0, 1, 1, kernel[0] - 1], 2 * rank).tolist(),
        "group": group,
    }
    shapes = [rng.integers(1, 3), channels, *sizes], [filters, channels // group, *kernel]
    return "Conv", *shapes, attributes, lambda x, w: convolve(x, w, **attributes)


def transposed_convolution(rng):
    rank, channels = rng.integers(1, 3), rng.choice([16, 64])
    attributes = {"strides": [rng.integers(1, 4)] * rank, "dilations": [rng.integers(1, 3)] * rank}
    shapes = (
        [1, channels, *[[200], [20, 23]][rank - 1]],
        [32, channels, *[rng.integers(2, 6)] * rank],
    )
    return (
        "ConvTranspose",
        *shapes,
        attributes,
        lambda x, w: convolve_transposed(x, w, **attributes),
    )


def product(rng):
    depth = rng.choice([64, 512, 1536, 1537, 5000, 70_000, 600_000])
    rows, columns = (min(rng.choice([1, 3, 16, 100, 500]), 3_000_000 // depth) for _ in range(2))
    return "Gemm", [rows, depth], [columns, depth], {"transB": 1}, lambda x, w: x @ w.T


def check(seed):
    """Compile one layer, and run it on several inputs. Gives counts of what was tried."""
    rng = np.random.default_rng(seed)
    layer = rng.choice([convolution, transposed_convolution, product], p=[0.7, 0.1, 0.2])
    op, shape, filters, attributes, reference = layer(rng)
    w, traits = tensors.draw(rng, tensors.WEIGHTS, filters)
    stored = w.swapaxes(0, 1) if op == "ConvTranspose" else w
    is_constant, is_dynamic = rng.random() < (0.5 if op == "Gemm" else 0.95), rng.random() < 0.3
    operands, constant = [np.empty(shape, np.float32), stored], [1] * is_constant
    model, feeds = node_model(op, operands, constant=constant, dynamic=is_dynamic, **attributes)
    backend = rng.choice(["native", "interp", "interp-loops"], p=[0.86, 0.07, 0.07])
    cpu = str(rng.choice(["host", "host", "avx512", "neon"]))
    session = lowerline.InferenceSession(model, backend=str(backend))
    with (
        scheduling_for(cpu),
        patch.object(winograd, "even_tiles", side_effect=winograd.even_tiles) as guarded,
    ):
        session.prepare()
    for _ in range(CALLS):
        x, names = tensors.draw(rng, tensors.DATA, shape)
        (y,) = session.run(None, feeds | {"x0": x})
        what = f"{op} {attributes} of {x.shape} {names} and {w.shape} {traits} on {backend}, {cpu}"
        assert_promise(y, x, w, reference, what)
    return Counter({"layers": 1, "cases": CALLS, op: 1, "by Winograd": guarded.call_count})


def assert_promise(y, x, w, reference, what=""):
    x, w = x.astype(float), w.astype(float)
    with np.errstate(all="ignore"):
        right, magnitude = reference(x, w), reference(abs(x), abs(w))
        errors = abs(y - right)
    is_finite = np.isfinite(magnitude)
    assert not np.isfinite(y[~is_finite]).any(), f"NaN or infinities are lost: {what}"
    low, high = _NORMAL_RANGE
    is_normal = is_finite & (magnitude < high) & ((magnitude > low) | (magnitude == 0))
    allowed = 1e-4 * magnitude
    if all((np.nan_to_num(z) % 1 == 0).all() for z in (x, w)):
        allowed[magnitude <= 2**24] = 0
    breaches = is_normal & ~(errors <= allowed)
    assert not breaches.any(), (
        f"{breaches.sum()} breaches, such as {y[breaches][0]} for {right[breaches][0]}, "
        f"whose terms have the magnitude {magnitude[breaches][0]}: {what}"
    )
