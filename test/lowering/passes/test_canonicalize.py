"""xDSL's passes on imported graphs, and on the ops of users."""

import numpy as np
import pytest
from models import normal, parse
from xdsl.context import Context
from xdsl.transforms.canonicalize import CanonicalizePass
from xdsl.transforms.common_subexpression_elimination import cse

import lowerline
from lowerline.dialects import constants
from lowerline.dialects.source import SourceOp
from lowerline.tools import opt


def simplified(model):
    module = lowerline.import_model(model)
    CanonicalizePass().apply(Context(), module)
    cse(module)
    module.verify()
    return module, [op.op_type for op in module.walk() if isinstance(op, SourceOp)]


def test_tensor_names_do_not_keep_ops_apart():
    """This is the test of `xdsl_fixes.cse`."""
    model = parse(
        """g (float[n, 3] x) => (y) {
            "/a/0" = Mul(x, v)
            "/b/0" = Mul(x, w)
            y = Sub("/a/0", "/b/0")
        }""",
        v=np.float32([1, 2, 3]),
        w=np.float32([1, 2, 3]),
    )
    cse(module := lowerline.import_model(model))
    assert str(module).count("onnx.Mul") == 1


def test_zeros_of_either_sign_are_different_constants():
    zeros = [constants.make(np.float32(x)).value for x in (0.0, 0.0, -0.0)]
    assert zeros[0] == zeros[1] != zeros[2]


def test_a_constant_cannot_be_written_to():
    with pytest.raises(ValueError, match="read-only"):
        constants.value_of(constants.make(normal(3)).result)[0] = 1


@pytest.mark.parametrize(
    "rule, left",
    [
        (lambda b, x: x, ["Add"]),
        (lambda b, x: x * 2, ["Identity", "Add"]),
        (lambda b, x: b.RandomUniformLike(x, seed=1.0), ["Identity", "Identity", "Add"]),
    ],
)
def test_a_registered_rule_decides(private_rules, rule, left):
    lowerline.register_op("Identity")(rule)
    model = parse("g (float[3] x) => (y) { a = Identity(x) b = Identity(x) y = Add(a, b) }")
    assert simplified(model)[1] == left


def test_typed_ir_takes_other_shapes(tmp_path, capsys):
    typed = lowerline.lower(
        lowerline.import_model(parse("g (float[2] x) => (y) { y = Relu(x) }")), "onnx"
    )
    (path := tmp_path / "typed.mlir").write_text(str(typed))
    opt.main([str(path), "--shape", "x=5", "--lower-to", "onnx"])
    assert "(tensor<5xf32>) -> tensor<5xf32>" in capsys.readouterr().out
