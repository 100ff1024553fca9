from statistics import NormalDist

import numpy as np
import pytest
from models import assert_close, assert_matches_onnxruntime, node_model, normal, parse, run_node
from onnx.numpy_helper import from_array
from perturbed_onnx import assert_perturbations_are_safe

import lowerline

ML = "ai.onnx.ml"
NAN = float("nan")
X = np.array([[0, 0, 0], [1, -4, NAN], [2, 0.5, 3]], np.float32)
NAMES = np.array([["b", "?"], ["a", "b"]], object)
KERNEL = {"support_vectors": normal(6).tolist(), "kernel_params": [0.5, 1.0, 3.0]}


def stump(stem, modes):
    """One tree for each mode, which tests a feature against 1 and votes for both targets."""
    trees = range(len(modes))
    return {
        "nodes_treeids": np.repeat(trees, 3).tolist(),
        "nodes_nodeids": [5, 9, 2] * len(modes),
        "nodes_featureids": [f for tree in trees for f in (tree % 2 * 2, 0, 0)],
        "nodes_modes": [m for mode in modes for m in (f"BRANCH_{mode}", "LEAF", "LEAF")],
        "nodes_values": [1.0] * 3 * len(modes),
        "nodes_truenodeids": [2, 0, 0] * len(modes),
        "nodes_falsenodeids": [9, 0, 0] * len(modes),
        "nodes_missing_value_tracks_true": [m for t in trees for m in (int(t > 2), 0, 0)],
        f"{stem}_treeids": np.repeat(trees, 2).tolist(),
        f"{stem}_nodeids": [2, 9] * len(modes),
        f"{stem}_ids": [0, 1] * len(modes),
        f"{stem}_weights": normal(2 * len(modes)).tolist(),
    }


TREES = stump("target", ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"]) | {"n_targets": 3}
REPEATED_VOTES = {key: TREES[key] * 2 for key in ("target_treeids", "target_nodeids")} | {
    "target_ids": [0] * 24,
    "target_weights": normal(24).tolist(),
}

CASES = [
    ("ArrayFeatureExtractor", [X[2], np.array([[2], [0]])], {}),
    ("CategoryMapper", [NAMES], {"cats_strings": ["a", "b"], "cats_int64s": [7, 3]}),
    ("CategoryMapper", [[3, 4, 7]], {"cats_strings": ["a", "b"], "cats_int64s": [7, 3]}),
    ("FeatureVectorizer", [X[::2], X[::2]], {"inputdimensions": [2, 4]}),
    ("Imputer", [X], {"imputed_value_floats": [7.0, 8.0, 9.0], "replaced_value_float": NAN}),
    ("Imputer", [[[1, 2]]], {"imputed_value_int64s": [7], "replaced_value_int64": 2}),
    ("Normalizer", [X[:, :2]], {"norm": "L1"}),
    ("Normalizer", [X[:, :2]], {"norm": "MAX"}),
    ("Normalizer", [X], {"norm": "MAX"}),
    ("OneHotEncoder", [X[:, :2]], {"cats_int64s": [2, -4, 0]}),
    ("OneHotEncoder", [NAMES], {"cats_strings": ["a", "b"]}),
    ("Scaler", [[[1, 2]]], {"offset": [0.5, 1.0], "scale": [2.0, 3.0]}),
    (
        "LinearRegressor",
        [X[::2]],
        {"coefficients": normal(6).tolist(), "targets": 2, "post_transform": "SOFTMAX"},
    ),
    (
        "SVMRegressor",
        [X[::2]],
        KERNEL
        | {"coefficients": [1.0, -2.0], "rho": [0.1], "n_supports": 2, "kernel_type": "POLY"},
    ),
    ("TreeEnsembleRegressor", [X], TREES | {"post_transform": "SOFTMAX_ZERO"}),
    ("TreeEnsembleRegressor", [X], TREES | {"aggregate_function": "MIN"}),
    ("TreeEnsembleRegressor", [X], TREES | REPEATED_VOTES | {"n_targets": 1}),
    ("TreeEnsembleRegressor", [X], TREES | REPEATED_VOTES),
    (
        "TreeEnsembleRegressor",
        [X.astype(np.float64)],
        TREES | {"aggregate_function": "AVERAGE", "n_targets": 2, "base_values": [1.0, 2.0]},
    ),
]
VECTORS = KERNEL | {"classlabels_ints": [4, 5, 6], "vectors_per_class": [1, 0, 1]}
VECTORS |= {"coefficients": normal(4).tolist(), "rho": normal(3).tolist(), "kernel_type": "RBF"}
CLASSIFIERS = {
    "LinearClassifier": {
        "coefficients": normal(6).tolist(),
        "intercepts": [0.5, 1.0],
        "classlabels_strings": ["a", "b"],
    },
    "SVMClassifier": VECTORS | {"prob_a": [1.0, 2.0, 3.0], "prob_b": [0.5, 0.0, 1.0]},
    "TreeEnsembleClassifier": stump("class", ["LEQ", "GT"]) | {"classlabels_int64s": [7, 8, 9]},
}


def models_to_perturb():
    cases = [(op, inputs, 1, attributes) for op, inputs, attributes in CASES]
    cases += [(op, [X[::2]], 2, attributes) for op, attributes in CLASSIFIERS.items()]
    cases += [("ZipMap", [X], 1, {"classlabels_int64s": [4, 5, 6]})]
    return {
        f"{op} {k}": node_model(op, inputs, domain=ML, outputs=outputs, **attributes)
        for k, (op, inputs, outputs, attributes) in enumerate(cases)
    }


def test_perturbed_nodes_are_safe(request):
    assert_perturbations_are_safe(models_to_perturb(), request.config)


@pytest.mark.parametrize(("op", "inputs", "attributes"), CASES)
def test_matches_onnxruntime(backend, op, inputs, attributes):
    model = node_model(op, inputs, domain=ML, dynamic=True, **attributes)
    assert_matches_onnxruntime(backend, *model)


def test_labels_are_found_by_the_last_equal_key(backend):
    keys = {"keys_floats": [2.0, NAN, 0.0, 2.0, -4.0], "values_int64s": [1, 2, 3, 4, 5]}
    result = run_node(backend, "LabelEncoder", -X, domain=ML, **keys)
    assert result.tolist() == [[3, 3, 3], [-1, -1, 2], [-1, -1, -1]]
    assert run_node(backend, "LabelEncoder", X[1:, :2], domain=ML, **keys).tolist() == [
        [-1, 5],
        [4, -1],
    ]


def test_large_integer_keys_stay_exact(backend):
    keys = {"keys_int64s": [2**62 + 1, -(2**63), 2**62], "values_strings": ["a", "b", "c"]}
    result = run_node(backend, "LabelEncoder", [2**62, 2**62 + 2, -(2**63)], domain=ML, **keys)
    assert result.tolist() == ["c", "_Unused", "b"]


def test_probit_is_the_normal_quantile(backend):
    chances = np.array([[1e-6], [0.3], [0.5], [0.99]], np.float32)
    options = {"coefficients": [1.0], "post_transform": "PROBIT"}
    expected = np.vectorize(NormalDist().inv_cdf)(chances).astype(np.float32)
    assert_close([run_node(backend, "LinearRegressor", chances, domain=ML, **options)], [expected])


def test_maps_come_in_and_go_out(backend):
    graph = """g (map(string, float) m, map(int64, float) n)
        => (seq(map(int64, float)) z, int64[] dense, float[] sparse) {
      v = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a", "b", "c"]>(m)
      z = ai.onnx.ml.ZipMap<classlabels_int64s = [4, 5, 6]>(v)
      dense = ai.onnx.ml.CastMap<cast_to = "TO_INT64">(n)
      sparse = ai.onnx.ml.CastMap<map_form = "SPARSE", max_map = 4>(n)
    }"""
    model = lowerline.InferenceSession(parse(graph), backend=backend)
    z, dense, sparse = model.run(None, {"m": {"c": 2, "x": 9, "a": 0.5}, "n": {2: 1.5, 0: 3}})
    assert z == [{4: 0.5, 5: 0, 6: 2}]
    assert (dense.tolist(), sparse.tolist()) == ([[3, 1]], [[3, 0, 1.5, 0]])
    assert model.get_outputs()[0].type == "seq(map(int64,tensor(float)))"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"nodes_truenodeids": [5, 0, 0]}, "form a cycle"),
        ({"nodes_truenodeids": [4, 0, 0]}, "tree 0 has no node 4"),
        ({"nodes_featureids": [3, 0, 0]}, "tests feature 3, but there are 3"),
        ({"target_ids": [0, 2]}, "there is no target 2"),
        ({"nodes_values": [1.0]}, "the nodes differ in length"),
        ({"target_weights": [1.0]}, "the votes differ in length"),
        ({"nodes_nodeids": [5, 9, 9]}, "has the node 9 twice"),
        ({"target_treeids": [0, 2**32]}, "tree 4294967296 has no node 9"),
    ],
)
def test_a_malformed_tree_is_refused(change, message):
    attributes = stump("target", ["LEQ"]) | change
    with pytest.raises(lowerline.Error, match=message):
        run_node("interp", "TreeEnsembleRegressor", X, domain=ML, n_targets=2, **attributes)


def test_a_long_cycle_is_found():
    """Every node is a root, so following the trees level by level would visit each at each."""
    count = 200_000
    nodes = {f"nodes_{name}": [0] * count for name in ("featureids", "trueleafs", "falseleafs")}
    nodes |= {f"nodes_{side}nodeids": [*range(1, count), 0] for side in ("true", "false")}
    arrays = {"nodes_modes": np.zeros(count, np.uint8), "nodes_splits": np.zeros(count, np.float32)}
    nodes |= {name: from_array(x) for name, x in (arrays | {"leaf_weights": X[0, :1]}).items()}
    with pytest.raises(lowerline.Error, match="form a cycle"):
        run_node(
            "interp",
            "TreeEnsemble",
            X,
            domain=ML,
            tree_roots=range(count),
            leaf_targetids=[0],
            **nodes,
        )


def test_targets_without_votes_cost_nothing_to_compile():
    attributes = stump("target", ["LEQ"]) | {"n_targets": 2**36}
    model, _ = node_model("TreeEnsembleRegressor", [X], domain=ML, **attributes)
    session = lowerline.InferenceSession(model, backend="interp")
    session.prepare()
    assert session.get_outputs()[0].shape == [3, 2**36]


@pytest.mark.parametrize(
    ("op", "change", "message"),
    [
        ("SVMClassifier", {"vectors_per_class": [2**40, 0, 1]}, "add up to the 2 support vectors"),
        ("SVMClassifier", {"rho": [0.5]}, "rho must have 3 values, not 1"),
        ("SVMClassifier", {"prob_b": [0.5]}, "prob_b must have 3 values, not 1"),
        ("SVMClassifier", {"kernel_params": [0.5]}, "kernel_params must have 3 values, not 1"),
    ],
)
def test_a_malformed_classifier_is_refused(op, change, message):
    with pytest.raises(lowerline.Error, match=message):
        run_node("interp", op, X, domain=ML, outputs=2, **CLASSIFIERS[op] | change)
