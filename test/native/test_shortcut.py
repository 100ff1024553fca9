"""Calls that repeat the last one's shapes."""

import sys
from collections import OrderedDict
from unittest.mock import patch

import numpy as np
import pytest
from models import parse

import lowerline
from lowerline.native.runtime import contexts
from lowerline.native.runtime.program import Program

X, AT = np.arange(6, dtype=np.float32).reshape(2, 3), np.array(1)


@pytest.fixture
def session(monkeypatch):
    monkeypatch.setattr(contexts, "_watched", {})  # as if no large model had run, the quickest case
    graph = "g (float[m, n] x, int64 at) => (y, z) { y = Gather(x, at) z = NonZero(x) }"
    (made := lowerline.InferenceSession(parse(graph))).run(None, {"x": X, "at": AT})
    return made


def check(session, feeds):
    y, z = session.run(None, feeds)
    np.testing.assert_array_equal(y, np.array(feeds["x"])[feeds["at"]])
    np.testing.assert_array_equal(z, np.nonzero(feeds["x"]))


def test_it_stays_out_of_python_and_leaks_no_reference(session):
    before = sys.getrefcount(X), sys.getrefcount(AT)
    with patch.object(Program, "__call__", None):
        results = session.run(None, {"x": X, "at": AT})
        check(session, {"x": X, "at": AT})
        check(session, {"x": X + 1, "at": AT})  # a result of another shape
    counts = sys.getrefcount(results), sys.getrefcount(results[0])
    after = sys.getrefcount(X), sys.getrefcount(AT)
    assert counts == (2, 2) and after == before


@pytest.mark.parametrize("x", [X.reshape(3, 2), X[::-1], np.asfortranarray(X), X.tolist()])
@pytest.mark.parametrize("kind", [dict, OrderedDict])
def test_other_feeds(session, x, kind):
    check(session, kind(x=x, at=AT))


@pytest.mark.parametrize(
    "feeds",
    [
        {"x": X, "at": np.array(2)},
        {"x": X.view(np.int32), "at": AT},
        {"x": X[None], "at": AT},
        {"x": X, "other": AT},
        {"x": X, "at": AT, "other": AT},
        [X, AT],
    ],
)
def test_bad_feeds(session, feeds):
    with pytest.raises(lowerline.Error):
        session.run(None, feeds)
    check(session, {"x": X, "at": AT})
