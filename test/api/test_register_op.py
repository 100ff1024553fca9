import numpy as np
import pytest
from models import parse
from onnx import helper

import lowerline

pytestmark = pytest.mark.usefixtures("private_rules")
X = np.float32([1, -2, 3])


def session(body, backend="interp", outputs="y", version=1):
    model = parse(f"g (float[3] x) => ({outputs}) {{ {body} }}")
    model.opset_import.append(helper.make_opsetid("com.acme", version))
    return lowerline.InferenceSession(model, backend=backend)


def run(*arguments, **options):
    return [y.tolist() for y in session(*arguments, **options).run(None, {"x": X})]


def test_custom_domain_with_attributes(backend):
    @lowerline.register_op("Affine", "com.acme")
    def affine(b, x, scale, *, shift=0.0, mode, table):
        assert (mode, table.tolist()) == ("fast", [4, 5])
        return b.Mul(x, scale) + shift

    body = 'y = com.acme.Affine<scale=2.0, mode="fast", table=int64[2] {4, 5}>(x)'
    assert run(body, backend) == [[2, -4, 6]]


def test_new_op_in_the_default_domain():
    lowerline.register_op("Double", "")(lambda b, x: x + x)
    assert run("y = Double(x)") == [[2, -4, 6]]


def test_last_registration_wins_even_after_a_compile(backend):
    assert run("y = Add(x, x)", backend) == [[2, -4, 6]]
    lowerline.register_op("Add")(lambda b, x, y: b.Sub(x, y))
    assert run("y = Add(x, x)", backend) == [[0, 0, 0]]
    lowerline.register_op("Add")(lambda b, x, y: b.Mul(x, y))
    assert run("y = Add(x, x)", backend) == [[1, 4, 9]]


def test_override_can_use_the_built_in_and_leaves_other_ops_alone():
    lowerline.register_op("Add")(lambda b, x, y: b.Add(x, y) + 1)
    assert run("y = Add(x, x) z = Sum(x, x)", outputs="y, z") == [[3, -3, 7], [2, -4, 6]]


def test_since_picks_the_rule():
    lowerline.register_op("F", "com.acme", since=2)(lambda b, x: x * 2)
    lowerline.register_op("F", "com.acme", since=5)(lambda b, x: x * 5)
    assert [run("y = com.acme.F(x)", version=v)[0][0] for v in (2, 4, 5, 9)] == [2, 2, 5, 5]
    with pytest.raises(lowerline.UnsupportedOpError):
        session("y = com.acme.F(x)", version=1)


def test_absent_inputs_and_outputs_are_none(backend):
    @lowerline.register_op("F", "com.acme")
    def f(b, first, middle, last, trailing):
        assert middle is None and trailing is None
        assert [b.wants(i) for i in range(4)] == [True, False, True, False]
        return first * last, None, first + last

    assert run('y, "", z = com.acme.F(x, "", x)', backend, "y, z") == [[1, 4, 9], [2, -4, 6]]


def test_named_output_that_the_rule_leaves_out():
    lowerline.register_op("F", "com.acme")(lambda b, x: (x, None))
    assert run("t, low = com.acme.F(x) y = Clip(t, low)") == [[1, -2, 3]]
    with pytest.raises(lowerline.ModelError, match='the output "y" is absent'):
        run("t, y = com.acme.F(x)")


def test_no_rewrite_bypasses_an_override():
    lowerline.register_op("Exp")(lambda b, x: x / x / 4)
    assert run("e = Exp(x) s = ReduceSum(e) y = Log(s)") == [[pytest.approx(np.log(0.75))]]


def test_any_number_of_inputs():
    lowerline.register_op("F", "com.acme")(lambda b, *xs: b.Sum(*(x for x in xs if x is not None)))
    assert run('y = com.acme.F("", x, x, "", x)') == [[3, -6, 9]]


@pytest.mark.parametrize(
    "rule, message",
    [
        (lambda b: None, "do not fit the op"),
        (lambda b, x: x, "do not fit the op.*gain"),
        (lambda b, x, gain: None, "no output 0"),
        (lambda b, x, gain: X, "gave a ndarray"),
        (lambda b, x, gain: b.Nothing(x), "no rule for Nothing"),
        (lambda b, x, gain: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_faulty_rule_is_reported_at_its_node(rule, message):
    lowerline.register_op("F", "com.acme")(rule)
    with pytest.raises(lowerline.ModelError, match=f'node "y" .*F.*{message}'):
        run("y = com.acme.F<gain=2.0>(x)")


def test_decorator_needs_a_name():
    with pytest.raises(TypeError, match="name first"):
        lowerline.register_op(lambda b, x: x)


def test_is_op_supported():
    assert all(lowerline.is_op_supported("Sum", v, "ai.onnx") for v in (1, 13, 100))
    assert lowerline.is_op_supported("Sum") and lowerline.is_op_supported("Sum", 1, "")
    assert not lowerline.is_op_supported("Sum", 1, "com.acme")
    assert not lowerline.is_op_supported("F", 3, "com.acme")
    lowerline.register_op("F", "com.acme", since=3)(lambda b, x: x)
    assert lowerline.is_op_supported("F", 3, "com.acme")
    assert not lowerline.is_op_supported("F", 2, "com.acme")
    assert not lowerline.is_op_supported("F", 3)


def test_one_error_lists_all_unsupported_ops():
    body = """a = Fake(x) b = com.acme.Add(a, a) c = com.acme.Add(b, b)
        y = If(c) <then_branch = t () => (p) { p = Inner(x) }, else_branch = e () => (x) {}>"""
    with pytest.raises(lowerline.UnsupportedOpError) as caught:
        session(body)
    assert str(caught.value).splitlines()[0] == (
        '3 unsupported ops: Fake (node "a"), com.acme.Add (node "b" and 1 more), Inner (node "p")'
    )


def test_unsupported_op_that_no_output_needs():
    assert run("y = Neg(x) unused = Fake(x)") == [[-1, 2, -3]]
