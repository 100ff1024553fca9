import numpy as np
from models import assert_close, normal, parse

import lowerline
from lowerline.lowering.builder.lists import TensorList
from lowerline.lowering.flow import Step, iterate


def place_rows(b, x, places, count):
    rows = TensorList.unstack(b, x)

    def step(i, items):
        return Step([items.replaced(b.scalar(places[i]), rows.at(i))])

    (items,), _ = iterate(b, step, [TensorList.unset(b, x.dtype, count.item())], rows.length)
    return items.stacked(), b.constant(items.is_set(1)), b.constant(items.packed.used)


def test_items_are_set_in_any_order_and_reuse_their_room(backend, private_rules):
    lowerline.register_op("PlaceRows", "test.lists")(place_rows)
    graph = """g (float[?, ?] x, int64[?] places, int64 count) => (float[] y, bool set, int64 used) {
      y, set, used = test.lists.PlaceRows(x, places, count)
    }"""
    x, zeros = normal(4, 3), np.zeros(3, np.float32)
    model = lowerline.InferenceSession(parse(graph), backend=backend)
    results = model.run(None, {"x": x, "places": [3, 0, -1, 0], "count": 4})
    assert_close(results, [np.stack([x[3], zeros, zeros, x[2]]), np.array(False), np.array(6)], 0)
