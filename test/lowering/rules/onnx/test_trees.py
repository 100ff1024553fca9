"""Random ensembles, against a walk down each tree as the specification words it."""

import operator

import numpy as np
import pytest
from compiling import parsed, text_of
from models import node_model, run_node
from onnx.numpy_helper import from_array

import lowerline
from lowerline.lowering.rules.onnx.ml import walks

TESTS = [operator.le, operator.lt, operator.ge, operator.gt, operator.eq, operator.ne]
MEMBER = len(TESTS)
AVERAGE, SUM, MIN, MAX = range(4)


def awkward(dtype):
    """Features and thresholds come from these, so most tests are ties or near misses."""
    one, limits = dtype(1), np.finfo(dtype)
    sizes = [0, limits.smallest_subnormal, one, np.nextafter(one, 2), 2, 3, limits.max, np.inf]
    return np.array([*sizes, *np.negative(sizes), np.nan], dtype)


class Ensemble:
    def __init__(self, trees, size, targets, dtype, features=3, mixes_targets=True, chain=0.3):
        self.random = random = np.random.default_rng([trees, size, targets])
        self.numbers, self.targets, self.features = awkward(dtype), targets, features
        self.nodes, self.leaves, self.roots = [], [], []

        def grow(count, target):
            if not count:
                target = random.integers(targets) if mixes_targets else target
                self.leaves.append((int(target), random.integers(-99, 99)))
                return len(self.leaves) - 1, 1
            left = 0 if random.random() < chain else int(random.integers(count))
            children = grow(left, target), grow(count - 1 - left, target)
            mode, feature, missing = map(int, random.integers([MEMBER + 1, features, 2]))
            members = random.choice(self.numbers[:-1], random.integers(1, 7))
            threshold = random.choice(self.numbers)
            self.nodes.append((mode, feature, missing, threshold, members, *children))
            return len(self.nodes) - 1, 0

        for _ in range(trees):
            self.roots.append(grow(int(random.integers(1, size + 1)), random.integers(targets))[0])

    def rows(self, count):
        return self.random.choice(self.numbers, (count, self.features))

    def model(self, x, aggregate, dynamic):
        modes, features, missing, thresholds, members, if_true, if_false = zip(*self.nodes)
        sets = [[*each, np.nan] for mode, each in zip(modes, members) if mode == MEMBER]
        attributes = (
            {"membership_values": from_array(np.hstack(sets).astype(x.dtype))} if sets else {}
        )
        for side, children in (("true", if_true), ("false", if_false)):
            attributes[f"nodes_{side}nodeids"], attributes[f"nodes_{side}leafs"] = zip(*children)
        model, _ = node_model(
            "TreeEnsemble",
            [x],
            domain="ai.onnx.ml",
            dynamic=dynamic,
            aggregate_function=aggregate,
            n_targets=self.targets,
            tree_roots=self.roots,
            nodes_modes=from_array(np.uint8(modes)),
            nodes_featureids=features,
            nodes_missing_value_tracks_true=missing,
            nodes_splits=from_array(np.array(thresholds, x.dtype)),
            leaf_targetids=[target for target, _ in self.leaves],
            leaf_weights=from_array(np.array([weight for _, weight in self.leaves], x.dtype)),
            **attributes,
        )
        return model

    def leaf(self, at, row, is_leaf=False):
        while not is_leaf:
            mode, feature, missing, threshold, members, if_true, if_false = self.nodes[at]
            value = row[feature]
            holds = value in members if mode == MEMBER else TESTS[mode](value, threshold)
            at, is_leaf = if_true if (missing if np.isnan(value) else holds) else if_false
        return self.leaves[at]

    def scores(self, x, aggregate):
        scores = np.zeros((len(x), self.targets), x.dtype)
        combine = {MIN: min, MAX: max}.get(aggregate, sum)
        for row, own in zip(x, scores):
            votes = [self.leaf(root, row) for root in self.roots]
            for k in dict(votes):
                own[k] = combine(weight for target, weight in votes if target == k)
        return scores / len(self.roots) if aggregate == AVERAGE else scores


CASES = {
    "one tree": ((1, 40, 1, np.float32), {}, SUM),
    "three trees in float64": ((3, 20, 2, np.float64), {}, AVERAGE),
    "a target for each tree": ((37, 9, 5, np.float32), {"mixes_targets": False}, SUM),
    "the least of each target": ((11, 9, 9, np.float64), {"mixes_targets": False}, MIN),
    "chains": ((9, 60, 3, np.float32), {"chain": 1}, MAX),
    "many targets": ((20, 12, 40, np.float32), {}, SUM),
    "few of the features": ((12, 2, 1, np.float32), {"features": 200}, SUM),
    "a key for missing values": ((5, 1, 1, np.float64), {"features": 9}, SUM),
    "more features than steps": ((1, 400, 1, np.float32), {"features": 300, "chain": 0}, SUM),
}


@pytest.mark.parametrize("case", CASES)
def test_random_ensembles(backend, case, monkeypatch):
    monkeypatch.setattr(walks, "_CHUNK_ELEMENTS", 0)
    sizes, options, aggregate = CASES[case]
    x = (ensemble := Ensemble(*sizes, **options)).rows(300)
    session = lowerline.InferenceSession(ensemble.model(x, aggregate, True), backend=backend)
    expected = ensemble.scores(x, aggregate)
    for rows in (300, 1, 0, 13):
        (scores,) = session.run(None, {"x0": x[:rows]})
        np.testing.assert_array_equal(scores, expected[:rows], strict=True)


@pytest.mark.parametrize("stage", ["linalg", "loops", "kernels", "vector"])
@pytest.mark.parametrize("rows", [1, 5])
def test_each_stage_runs_from_its_text(stage, rows):
    x = (ensemble := Ensemble(12, 30, 3, np.float32)).rows(rows)
    module = lowerline.import_model(ensemble.model(x, SUM, rows > 1))
    text = text_of(lowerline.lower(module, stage))
    for backend in ["native"] if stage == "vector" else ["interp", "native"]:
        (scores,) = lowerline.InferenceSession(parsed(text), backend=backend).run(None, {"x0": x})
        np.testing.assert_array_equal(scores, ensemble.scores(x, SUM))


def test_links_too_long_for_32_bits():
    """Stumps that each test a feature of their own."""
    count, random = 33_000, np.random.default_rng(0)
    x, splits = random.standard_normal((2, 3, count), np.float32)
    model, feeds = node_model(
        "TreeEnsemble",
        [x],
        domain="ai.onnx.ml",
        tree_roots=range(count),
        nodes_modes=from_array(np.zeros(count, np.uint8)),
        nodes_featureids=range(count),
        nodes_splits=from_array(splits[0]),
        nodes_truenodeids=[0] * count,
        nodes_falsenodeids=[1] * count,
        nodes_trueleafs=[1] * count,
        nodes_falseleafs=[1] * count,
        leaf_targetids=[0, 0],
        leaf_weights=from_array(np.float32([1, -1])),
    )
    (scores,) = lowerline.InferenceSession(model).run(None, feeds)
    assert scores[:, 0].tolist() == np.where(x <= splits[0], 1, -1).sum(1).tolist()


def test_classes_with_equally_many_votes_tie_exactly(backend):
    """Or the label would follow the rounding, instead of being the first of them."""
    ensemble = Ensemble(40, 3, 4, np.float32)
    ensemble.leaves = [(target, 1 / 40) for target, _ in ensemble.leaves]
    x = ensemble.rows(200)
    session = lowerline.InferenceSession(ensemble.model(x, SUM, True), backend=backend)
    (scores,) = session.run(None, {"x0": x})
    assert len(np.unique(scores)) == len(np.unique(np.round(scores * 40)))


def test_trees_that_are_only_leaves(backend):
    nodes = {f"nodes_{x}ids": [0, 0] for x in ("node", "feature", "truenode", "falsenode")}
    nodes |= {"nodes_treeids": [0, 1], "nodes_modes": ["LEAF"] * 2, "nodes_values": [0.0] * 2}
    votes = {"target_treeids": [0, 1], "target_nodeids": [0, 0], "target_ids": [0, 0]}
    options = {"domain": "ai.onnx.ml", "dynamic": True, "target_weights": [1.0, 2.0]}
    x = np.zeros((3, 2), np.float32)
    scores = run_node(backend, "TreeEnsembleRegressor", x, **nodes, **votes, **options)
    assert scores.tolist() == [[3]] * 3
