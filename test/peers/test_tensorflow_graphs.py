"""Control flow, lists and functions, against TensorFlow."""

import numpy as np
import pytest
from models import normal
from tensorflow_graphs import Model, check, check_refused, tf

import lowerline

v1, raw = tf.compat.v1, tf.raw_ops
X = normal(4, 3)


@pytest.fixture(params=["functions", "switches"])
def form(request):
    if request.param == "switches":
        v1.disable_control_flow_v2()
    yield request.param
    v1.enable_control_flow_v2()


def count(n):
    return np.array(n, np.int32)


def growing_loop(x, n):
    def body(i, total, rows):
        return i + 1, total * 0.5 + x, tf.concat([rows, total[:1]], 0)

    shapes = [tf.TensorShape([]), tf.TensorShape([None, None]), tf.TensorShape([None, None])]
    return tf.while_loop(lambda i, *_: i < n, body, [0, x, x[:0]], shapes)


def nested_branches(x, n):
    def inner():
        return tf.cond(n > 2, lambda: (x[:1], n * 2), lambda: (-x, tf.constant(7)))

    first, second = tf.cond(n > 0, inner, lambda: (x + 1, n))
    return tf.cond(n > 0, lambda: first * 2, lambda: first), second


def branch_in_loops(x, n):
    def inner(i, y):
        step = tf.cond(i % 2 > 0, lambda: tf.tanh(y), lambda: y + x)
        return i + 1, step

    def outer(k, y):
        return k + 1, tf.while_loop(lambda i, _: i <= k, inner, [0, y])[1]

    return tf.while_loop(lambda k, _: k < n, outer, [0, x])[1]


def loop_in_branch(x, n):
    def loop():
        return tf.while_loop(lambda y: tf.reduce_max(y) < 50, lambda y: [y * 2], [abs(x)])[0]

    return tf.cond(n > 0, loop, lambda: x)


def scan(x, n):
    return tf.scan(lambda total, row: tf.tanh(total + row), x[: n + 1]), tf.map_fn(tf.reduce_sum, x)


def growing_array(x, n):
    def body(i, items):
        return i + 1, items.write(i, x[: i + 1])

    empty = tf.TensorArray(
        tf.float32, 0, dynamic_size=True, infer_shape=False, clear_after_read=False
    )
    items = tf.while_loop(lambda i, _: i <= n, body, [0, empty])[1]
    return items.concat(), items.size(), items.read(n)


@pytest.mark.parametrize("n", [0, 3])
@pytest.mark.parametrize(
    "function",
    [growing_loop, nested_branches, branch_in_loops, loop_in_branch, scan, growing_array],
)
def test_control_flow(backend, form, function, n):
    model = check(backend, function, X, count(n))
    assert any(op.type == "Merge" for op in model.graph.get_operations()) == (form == "switches")


@pytest.mark.parametrize("n", [-1, 0, 1, 2, 7])
def test_case(backend, n):
    check(
        backend,
        lambda x, n: tf.switch_case(n, [lambda: x[:1], lambda: -x, lambda: x * x]),
        X,
        count(n),
    )


def test_the_branch_that_is_not_taken_cannot_fail(backend, form):
    check(backend, lambda x, n: tf.cond(n < 4, lambda: x[n], lambda: x[0]), X, count(9))


def guarded(x, n):
    with tf.control_dependencies([tf.debugging.assert_less(n, 3, message="too many")]):
        return v1.Print(x, [n], first_n=0) * 2


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function])
def test_assertions_run(backend, form, wrap):
    check(backend, wrap(guarded), X, count(2))
    check_refused(backend, "assertion failed: too many", wrap(guarded), X, count(3))


def test_nested_calls(backend):
    top = tf.function(lambda x: tuple(tf.math.top_k(x, 2))[::-1])
    halves = tf.function(lambda x: [top(part) for part in tf.split(x, 2)][::-1])
    check(backend, lambda x: [halves(x), halves(-x)], X)


def test_lists(backend):
    def lists(x, order):
        typed = {"element_dtype": tf.float32, "element_shape": [3]}
        items = raw.TensorListFromTensor(tensor=x, element_shape=[3])
        shorter, last = raw.TensorListPopBack(input_handle=items, **typed)
        pushed = raw.EmptyTensorList(max_num_elements=-1, **typed)
        sparse = raw.TensorListScatterV2(
            tensor=x[:2], indices=order, element_shape=[3], num_elements=5
        )
        made = [
            shorter,
            sparse,
            raw.TensorListPushBack(input_handle=pushed, tensor=last),
            raw.TensorListResize(input_handle=items, size=6),
            raw.TensorListScatter(tensor=x[:2], indices=order, element_shape=[3]),
            raw.TensorListScatterIntoExistingList(input_handle=items, tensor=x[2:], indices=order),
            raw.TensorListReserve(num_elements=2, **typed),
        ]
        pieces = raw.TensorListSplit(
            tensor=x, element_shape=[-1, 3], lengths=tf.constant([1, 3], tf.int64)
        )
        return [
            [raw.TensorListStack(input_handle=handle, **typed) for handle in made],
            raw.TensorListGetItem(input_handle=sparse, index=1, **typed),
            raw.TensorListGather(input_handle=items, indices=order, **typed),
            raw.TensorListLength(input_handle=shorter),
            raw.TensorListConcatV2(
                input_handle=pieces,
                element_shape=[-1, 3],
                leading_dims=tf.zeros(0, tf.int64),
                element_dtype=tf.float32,
            ),
        ]

    check(backend, lists, X, count([3, 0]))


def test_items_that_were_never_set_concatenate_as_zeros(backend, form):
    def concatenated(x, at):
        return tf.TensorArray(tf.float32, 3, element_shape=[4, 3]).write(at, x).concat()

    check(backend, concatenated, X, count(1))


def test_an_op_that_is_added_gets_its_attributes_and_outputs(private_rules):
    model = Model(tf.function(lambda x: raw.Qr(input=x)[1]), [X], dynamic=False)
    with pytest.raises(lowerline.UnsupportedOpError, match="tf.Qr"):
        model.actual("interp")

    @lowerline.register_op("Qr", "tf")
    def swap(b, x, *, full_matrices):
        return x, b.Neg(x)

    np.testing.assert_array_equal(model.actual("interp"), [-X])
