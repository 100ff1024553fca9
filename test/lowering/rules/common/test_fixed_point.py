"""The short forms of a fixed-point product equal its definition, which rounds twice."""

import numpy as np
import pytest
from models import integers, parse

import lowerline
from lowerline.lowering.rules.common.fixed_point import multiplier, scaled, scaled_steps
from lowerline.support.dtypes import I32

FACTORS = [0.0, 2.0**-33, 2.0**-31, 1e-7, 2.0**-9, 3e-3, 3 / 16, 0.25, 0.4999999, 0.5, 0.9]


def twice_rounded(x, factor):
    fraction, exponent = np.frexp(factor)
    mantissa, shift = (int(fraction * 2**31 + 0.5), -int(exponent)) if exponent > -32 else (0, 0)
    high = (x.astype(np.int64) * mantissa + 2**30) >> 31
    return np.sign(high) * ((abs(high) + (1 << shift >> 1)) >> shift)


@pytest.mark.parametrize("backend", ["interp", "native"])
def test_each_form(backend, private_rules):
    def rescale(b, x, steps):
        results = []
        for each in FACTORS:
            factor = multiplier(b, each)
            results += [
                b.map(scaled, x, *factor),
                b.map(lambda v: b.maximum(scaled(v, *factor, is_rectified=True), 0), x),
                b.map(lambda v: scaled_steps(v, 20, factor), steps),
            ]
        by_channel = multiplier(b, np.resize(FACTORS[:-2], int(x.size)))
        return b.concat([*results, b.map(scaled, x, *by_channel)], 0)

    lowerline.register_op("Rescale", "test.fixed")(rescale)
    steps = np.arange(-383, 384, dtype=I32)
    x = np.concatenate([steps, steps << 8, integers(I32, 500), I32.type([-(2**31), 2**31 - 1])])
    graph = f"g (int32[{x.size}] x, int32[767] s) => (y) {{ y = test.fixed.Rescale(x, s) }}"
    (y,) = lowerline.InferenceSession(parse(graph), backend=backend).run(None, {"x": x, "s": steps})
    expected = []
    for factor in FACTORS:
        exact = twice_rounded(x, factor)
        expected += [exact, exact.clip(0), twice_rounded(steps << 20, factor)]
    expected.append(list(map(twice_rounded, x, np.resize(FACTORS[:-2], x.size))))
    np.testing.assert_array_equal(y, np.concatenate(expected))
