"""Data and weights that are hard on sums. Axis 1 holds the channels; in weights, 0 the filters."""

import numpy as np

DATA, WEIGHTS = {}, {}


def kind(table):
    return lambda function: table.setdefault(function.__name__, function)


def along(rng, x, axis, numbers):
    """One of `numbers` for each place along an axis."""
    return rng.choice(numbers, [n if k == axis else 1 for k, n in enumerate(x.shape)])


def pixels(x):
    return (x.shape[0], 1, *x.shape[2:])


def boxes(rng, shape, count):
    """A mask that is on in a few random boxes."""
    mask = np.zeros(shape, bool)
    for _ in range(count):
        ends = [np.sort(rng.choice(n + 1, 2, replace=False)) for n in shape]
        mask[tuple(slice(*pair) for pair in ends)] = True
    return mask


def huge(rng):
    return rng.choice([-9999, 300, 65535, 1e6, 1.7e9, -1e20, 1e30])


@kind(DATA)
@kind(WEIGHTS)
def normal(rng, x):
    return x


@kind(DATA)
@kind(WEIGHTS)
def positive(rng, x):
    return abs(x)


@kind(DATA)
def rectified(rng, x):
    return np.maximum(x - rng.choice([0, 1, 2]), 0)


@kind(DATA)
@kind(WEIGHTS)
def integers(rng, x):
    low, high = [(0, 2), (-2, 3), (1, 10), (-128, 128)][rng.integers(4)]
    return rng.integers(low, high, x.shape)


@kind(DATA)
@kind(WEIGHTS)
def constant(rng, x):
    return np.full(x.shape, rng.choice([1, 0.1, rng.random()]))


@kind(DATA)
@kind(WEIGHTS)
def sparse(rng, x):
    return x * (rng.random(x.shape) < rng.choice([0.002, 0.02, 0.1, 0.5, 0.9, 0.97]))


@kind(DATA)
@kind(WEIGHTS)
def heavy_tails(rng, x):
    return x * np.exp(rng.choice([0.5, 1, 3]) * rng.standard_normal(x.shape))


@kind(DATA)
@kind(WEIGHTS)
def mixed_channels(rng, x):
    return x * along(rng, x, 1, np.logspace(-1, 1, 20) ** rng.choice([1, 3, 6]))


@kind(DATA)
@kind(WEIGHTS)
def dead_channels(rng, x):
    return x * along(rng, x, 1, [rng.choice([0, 1e-12]), 1, 1, 1])


@kind(DATA)
@kind(WEIGHTS)
def scaled(rng, x):
    return x * rng.choice([1e-9, 1e-4, 1e4])


@kind(DATA)
def masked(rng, x):
    return x * (boxes(rng, pixels(x), 4) == rng.integers(2))


@kind(DATA)
def masked_in_some_channels(rng, x):
    return x * ~(boxes(rng, pixels(x), 4) & along(rng, x, 1, [False, *[True] * 7]))


@kind(DATA)
def mixed_regions(rng, x):
    return np.where(boxes(rng, pixels(x), 3), x * rng.choice([10, 30, 100, 1e3, 1e5]), x)


@kind(DATA)
def mixed_pixels(rng, x):
    return x * np.exp(rng.choice([1, 2, 5]) * rng.standard_normal(pixels(x)))


@kind(DATA)
def one_hot(rng, x):
    return x == x.max(1, keepdims=True)


@kind(DATA)
def sentinels(rng, x):
    shape = [x.shape, pixels(x)][rng.integers(2)]
    return np.where(rng.random(shape) < rng.choice([3, 30]) / np.prod(shape), huge(rng), x)


@kind(DATA)
def lattice_of_sentinels(rng, x):
    """Each window holds about one."""
    channels = slice(rng.choice([1, 2, 5, x.shape[1]]))
    x[(slice(None), channels, *[slice(None, None, rng.integers(2, 4))] * (x.ndim - 2))] = huge(rng)
    return x


@kind(DATA)
def timestamps(rng, x):
    x[:, : rng.integers(1, 4)] = huge(rng)
    return x


@kind(DATA)
def one_large_then_small(rng, x):
    """Each further term is just too small to change a float32 sum."""
    x[:], x[:, 0] = 0.99 * 2.0**-24, 1
    return x


@kind(DATA)
def not_finite(rng, x):
    x.flat[rng.integers(x.size, size=3)] = rng.choice([np.inf, -np.inf, np.nan], 3)
    return x


@kind(WEIGHTS)
def dead_filters(rng, w):
    return w * along(rng, w, 0, [rng.choice([0, 1e-12]), 1, 1, 1])


@kind(WEIGHTS)
def mixed_filters(rng, w):
    return w * along(rng, w, 0, np.logspace(-5, 3, 20))


@kind(WEIGHTS)
def filters_that_ignore_channels(rng, w):
    w[:: rng.choice([2, len(w)]), : rng.choice([1, 2, 3, w.shape[1] // 2])] *= rng.choice([0, 1e-4])
    return w


@kind(WEIGHTS)
def filters_that_ignore_taps(rng, w):
    kept = rng.random((1, 1, *w.shape[2:])) < rng.choice([0.2, 0.9])
    w[:: rng.choice([1, len(w)])] *= np.where(kept, 1, rng.choice([0, 1e-3, 0.1]))
    return w


@kind(WEIGHTS)
def near_identity(rng, w):
    w *= rng.choice([1e-4, 1e-2, 0.05])
    filters = np.arange(len(w))
    w[(filters, filters % w.shape[1], *(n // 2 for n in w.shape[2:]))] = 1
    return w


def draw(rng, table, shape):
    """A tensor with one or two traits, and their names."""
    x, names = rng.standard_normal(shape), rng.choice(list(table), rng.integers(1, 3)).tolist()
    with np.errstate(all="ignore"):
        for name in names:
            x = table[name](rng, x).astype(float)
        return x.astype(np.float32), names
