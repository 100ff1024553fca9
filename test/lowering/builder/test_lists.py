import numpy as np
from models import assert_close, normal, parse

import lowerline
from lowerline.lowering.builder.lists import TensorList
from lowerline.lowering.builder.subgraphs import Step, iterate


def place_rows(b, x, places, count):
    rows = TensorList.unstack(b, x)

    def step(i, items):
        return Step([items.replaced(b.scalar(places[i]), rows.at(i))])

    (items,), _ = iterate(b, step, [TensorList.unset(b, x.dtype, count.item())], rows.length)
    return items.stacked(), b.constant(items.is_set(1)), b.constant(items.packed.used)


def test_items_are_set_in_any_order_and_reuse_their_room(backend, private_rules):
    lowerline.register_op("PlaceRows", "test.lists")(place_rows)
    graph = """g (float[?, ?] x, int64[?] places, int64 n) => (float[] y, bool set, int64 used) {
      y, set, used = test.lists.PlaceRows(x, places, n)
    }"""
    x, zeros = normal(4, 3), np.zeros(3, np.float32)
    model = lowerline.InferenceSession(parse(graph), backend=backend)
    results = model.run(None, {"x": x, "places": [3, 0, -1, 0], "n": 4})
    assert_close(results, [np.stack([x[3], zeros, zeros, x[2]]), np.array(False), np.array(6)], 0)


def swap_ends(b, x, last):
    items = TensorList.unstack(b, x).inserted(b.full(x.shape[1:], 0.0))
    first, final = items.at(0), items.at(last.item())
    return items.replaced(0, final).replaced(last.item(), first).stacked(), first


def test_an_item_that_was_read_outlives_its_place(backend, private_rules):
    lowerline.register_op("SwapEnds", "test.lists")(swap_ends)
    graph = """g (float[?, ?] x, int64 last) => (float[] y, float[] first) {
      y, first = test.lists.SwapEnds(x, last)
    }"""
    x, model = normal(2, 3), lowerline.InferenceSession(parse(graph), backend=backend)
    swapped = np.stack([x[1], x[0], np.zeros(3, np.float32)])
    assert_close(model.run(None, {"x": x, "last": 1}), [swapped, x[0]], 0)
