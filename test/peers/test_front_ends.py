"""PyTorch, through torch-mlir, and JAX, through StableHLO, with the examples' own code."""

import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from jax import lax
from models import normal
from torch import nn

EXAMPLES = Path(__file__).parents[2] / "examples"


def example(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


def assert_gives(session, feeds, expected):
    results = session.run(None, {port.name: x for port, x in zip(session.get_inputs(), feeds)})
    for actual, wanted in zip(results, map(np.asarray, expected), strict=True):
        np.testing.assert_allclose(actual, wanted, 1e-4, 1e-5 * abs(wanted).max(), strict=True)


@pytest.mark.parametrize("name", ["pytorch_module", "jax_network"])
def test_the_example_runs(name, capsys):
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    assert float(capsys.readouterr().out.split()[-1]) < 1e-5


def convolution(inputs, outputs, size, stride):
    norm = nn.BatchNorm2d(outputs)
    for x, low in ((norm.running_mean, -0.5), (norm.running_var, 0.5), (norm.weight.data, 1)):
        x.uniform_(low, low + 1)
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), norm)


class Residual(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        first = convolution(inputs, outputs, 3, stride := outputs // inputs)
        self.long = nn.Sequential(first, nn.ReLU(), convolution(outputs, outputs, 3, 1))
        self.short = convolution(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x):
        return torch.relu(self.long(x) + self.short(x))


def test_resnet18():
    torch.manual_seed(0)
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    module = nn.Sequential(
        *(convolution(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)),
        *map(Residual, widths, widths[1:]),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000)),
    )
    x = torch.randn(1, 3, 224, 224)
    session = example("pytorch_module")["compiled"](module, x)
    assert_gives(session, [x.numpy()], [module(x).detach()])


def test_a_transformer_of_any_length(backend):
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(32, 4, 64, activation="gelu", batch_first=True)
    encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
    module = nn.Sequential(nn.Embedding(100, 32), encoder, nn.Linear(32, 10))
    options = {"dynamic_shapes": [{1: torch.export.Dim("length")}], "backend": backend}
    session = example("pytorch_module")["compiled"](module, torch.randint(100, (1, 9)), **options)
    for length in (5, 20):
        ids = torch.randint(100, (1, length))
        assert_gives(session, [ids.numpy()], [module(ids).detach()])


class Indexing(nn.Module):
    def forward(self, x, i):
        added = x.index_put((i[:, 0],), x, accumulate=True)
        return x.cumsum(1), *x.topk(2), x.argsort(0), x.scatter_reduce(1, i, x, "amax"), added


def test_scans_sorts_and_scatters(backend):
    torch.manual_seed(0)
    feeds = torch.randn(4, 5), torch.randint(4, (4, 5))
    session = example("pytorch_module")["compiled"](Indexing(), *feeds, backend=backend)
    assert_gives(session, [x.numpy() for x in feeds], Indexing()(*feeds))


def recurrent(w, xs):
    return lax.scan(lambda h, x: (jnp.tanh(h @ w + x), h.argmax()), jnp.zeros(4), xs)


def rearranged(x, k):
    padded = lax.pad(x, 1.5, [(1, 2, 1), (-1, 0, 2)])
    return padded, x[k], lax.dynamic_update_slice(x, x[:2, ::-3], (k[0], k[1])), x.cumsum(1)


Z = normal(5) + 1j * normal(5, seed=1)
FUNCTIONS = {
    "gradient": (
        jax.grad(lambda w, x: (jax.nn.gelu(x @ w) ** 2).sum()),
        normal(5, 4),
        normal(3, 5),
    ),
    "attention": (
        lambda x: jax.nn.dot_product_attention(x, x, x, is_causal=True),
        normal(2, 6, 2, 8),
    ),
    "recurrent": (recurrent, normal(4, 4), normal(5, 4)),
    "rearranged": (rearranged, normal(4, 7), np.int32([3, 1, 0])),
    "complex": (lambda z: (jnp.exp(z) / z, z @ z, abs(z)), Z),
    "random": (lambda seed: jax.random.normal(jax.random.key(seed), (5,)), np.int32(7)),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_jax(name, backend):
    function, *feeds = FUNCTIONS[name]
    session = example("jax_network")["compiled"](function, *feeds, backend=backend)
    assert_gives(session, feeds, jax.tree.leaves(jax.jit(function)(*feeds)))
