"""Tree ensembles. All samples walk down all trees together, one level at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.rules.common.arguments import one_of
from lowerline.lowering.rules.onnx.lookup import positions_in, searcher
from lowerline.lowering.rules.onnx.ml.scores import (
    ML,
    TRANSFORMS,
    best_label,
    both_classes,
    class_labels,
    feature_rows,
    transformed,
)
from lowerline.lowering.rules.registry import rule
from lowerline.support.dtypes import F32, F64, I32, I64
from lowerline.support.errors import ModelError

_MODES = {
    "BRANCH_LEQ": (1, 1, 0),
    "BRANCH_LT": (1, 0, 0),
    "BRANCH_GTE": (0, 1, 1),
    "BRANCH_GT": (0, 0, 1),
    "BRANCH_EQ": (0, 1, 0),
    "BRANCH_NEQ": (1, 0, 1),
    "BRANCH_MEMBER": (0, 1, 0),
    "LEAF": (0, 0, 0),
}
"""By code: whether a node's test holds for a feature below, at and above its threshold."""
_MEMBER, _LEAF = 6, 7
_AT, _MISSING = 1, 3
_AGGREGATES = ("AVERAGE", "SUM", "MIN", "MAX")
_COMBINERS = {"MIN": (np.minimum, np.inf), "MAX": (np.maximum, -np.inf)}


def _within(values: Any, count: int, what: str) -> np.ndarray:
    array = np.asarray(values, I64)
    if (outside := array[(array < 0) | (array >= count)]).size:
        raise ModelError(f"there is no {what} {outside[0]}")
    return array


def _same_length(what: str, *lists: Any) -> None:
    if len(shapes := {np.shape(values) for values in lists}) > 1 or len(shapes.pop()) != 1:
        raise ModelError(f"the lists that describe the {what} differ in length")


@dataclass(frozen=True)
class _Forest:
    """The nodes of all trees, leaves included."""

    roots: np.ndarray
    modes: np.ndarray
    features: np.ndarray
    thresholds: np.ndarray
    if_true: np.ndarray
    if_false: np.ndarray
    missing_is_true: np.ndarray
    members: np.ndarray | None = None
    """The sets of the membership tests, each ended by NaN."""

    def __post_init__(self) -> None:
        _same_length("nodes", self.modes, self.features, self.thresholds, self.missing_is_true)

    def successors(self) -> np.ndarray:
        """Where each node leads for a feature below, at or above its threshold, or missing.

        A leaf leads to itself, so that trees of any depths can take the same number of steps.
        """
        holds = np.column_stack([np.array([*_MODES.values()])[self.modes], self.missing_is_true])
        children = np.where(holds, self.if_true[:, None], self.if_false[:, None])
        return np.where(self.modes[:, None] == _LEAF, np.arange(len(holds))[:, None], children)

    def depth(self) -> int:
        """Of the deepest tree. A node joins a level once its last parent has: so only once."""
        is_inner, children = self.modes != _LEAF, np.column_stack([self.if_true, self.if_false])
        parents = np.bincount(children[is_inner].ravel(), minlength=len(is_inner))
        level, depth = np.flatnonzero(parents == 0), 0
        while (level := level[is_inner[level]]).size:
            below, counts = np.unique(children[level], return_counts=True)
            parents[below] -= counts
            level, depth = below[parents[below] == 0], depth + 1
        if parents.any():
            raise ModelError("the nodes of a tree form a cycle")
        return depth

    def leaves(self, b: Builder, x: Tensor) -> Tensor:
        """The leaf that each sample reaches in each tree."""
        used = np.where(self.modes == _LEAF, 0, self.features)
        for feature in (int(used.min(initial=0)), int(used.max(initial=0))):
            exists = (feature >= 0) & (feature < x.shape[1])
            b.check(exists, "a tree tests feature {}, but there are {}", feature, x.shape[1])
        features, successors = b.constant(used, I32), b.constant(self.successors(), I32)
        thresholds, is_member = b.constant(self.thresholds, x.dtype), self._membership(b, x)

        def step(nodes: Tensor, n: Expr, tree: Expr) -> Expr:
            node = nodes[n, tree]
            value, threshold = x[n, features[node]], thresholds[node]
            side = (value >= threshold).cast(I32) + (value > threshold).cast(I32)
            if is_member:
                side = b.select(is_member(node, n, features[node]), _AT, side)
            return successors[node, b.select(value.isnan(), _MISSING, side)]

        shape = [x.shape[0], len(self.roots)]
        return b.repeat(
            self.depth(),
            lambda _, nodes: [b.compute(shape, lambda n, tree: step(nodes, n, tree))],
            [b.broadcast_to(b.constant(self.roots, I32), shape)],
        )[0]

    def _membership(self, b: Builder, x: Tensor) -> Any:
        """Tells whether a node's set holds a feature, by one search among all such pairs."""
        nodes = np.flatnonzero(self.modes == _MEMBER)
        if not nodes.size:
            return None
        members = np.empty(0) if self.members is None else self.members.astype(x.dtype)
        ends = np.isnan(members)
        if ends[:-1].sum() + 1 != len(nodes):
            raise ModelError(f"membership_values must have {len(nodes)} sets")
        values, numbers = np.unique(members[~ends], return_inverse=True)
        radix, found = len(values) + 1, positions_in(b, values, x)
        search = searcher(b, nodes[np.cumsum(ends)[~ends]] * radix + numbers)
        return lambda node, n, feature: search(node.cast(I64) * radix + found[n, feature]) >= 0


def _scores(
    b: Builder,
    x: Tensor,
    forest: _Forest,
    votes: tuple[np.ndarray, Any, np.ndarray],
    targets: int,
    aggregate: str,
) -> Tensor:
    """`votes` lists leaves, and the target and the weight that each adds to."""
    one_of("aggregate_function", aggregate, *_AGGREGATES)
    combine, neutral = _COMBINERS.get(aggregate, (np.add, 0.0))
    nodes, columns, weights = votes
    _same_length("votes", *votes)
    voted, columns = np.unique(_within(columns, targets, "target"), return_inverse=True)
    table = np.full((len(forest.modes), len(voted)), neutral, x.dtype)
    combine.at(table, (nodes, columns), weights)
    values, leaves, trees = b.constant(table), forest.leaves(b, x), len(forest.roots)
    combiner = aggregate.lower() if neutral else "add"
    total = b.compute(
        [x.shape[0], len(voted)],
        lambda n, k: b.fold(combiner, [trees], lambda tree: values[leaves[n, tree], k]),
    )
    if neutral:  # none of the leaves that were reached voted for the target
        total = b.select(total == neutral, 0, total)
    total = total / trees if aggregate == "AVERAGE" else total
    if len(voted) == targets:
        return total
    places = positions_in(b, voted, b.compute([targets], lambda k: k))
    return b.compute([x.shape[0], targets], lambda n, k: total.get([n, places[k]]))


@rule("TreeEnsemble", domain=ML)
def tree_ensemble(
    b: Builder,
    x: Tensor,
    *,
    leaf_targetids: Sequence[int],
    leaf_weights: np.ndarray,
    nodes_falseleafs: Sequence[int],
    nodes_falsenodeids: Sequence[int],
    nodes_featureids: Sequence[int],
    nodes_modes: np.ndarray,
    nodes_splits: np.ndarray,
    nodes_trueleafs: Sequence[int],
    nodes_truenodeids: Sequence[int],
    tree_roots: Sequence[int],
    aggregate_function: int = 1,
    membership_values: np.ndarray | None = None,
    n_targets: int | None = None,
    nodes_hitrates: np.ndarray | None = None,
    nodes_missing_value_tracks_true: Sequence[int] = (),
    post_transform: int = 0,
) -> Tensor:
    branches = nodes_truenodeids, nodes_trueleafs, nodes_falsenodeids, nodes_falseleafs
    _same_length("nodes", nodes_modes, nodes_splits, *branches)
    inner, count = len(nodes_modes), leaf_weights.size

    def with_leaves(values: Any, filler: int = 0) -> np.ndarray:
        return np.pad(np.asarray(values), (0, count), constant_values=filler)

    def children(ids: Sequence[int], are_leaves: Sequence[int]) -> np.ndarray:
        ids_, is_leaf = np.array(ids, I64), np.array(are_leaves, bool)
        _within(ids_[is_leaf], count, "leaf")
        _within(ids_[~is_leaf], inner, "node")
        return with_leaves(ids_ + inner * is_leaf)

    modes = _within(nodes_modes, _LEAF, "mode")
    forest = _Forest(
        _within(tree_roots, inner, "node"),
        with_leaves(modes, _LEAF),
        with_leaves(nodes_featureids),
        with_leaves(np.where(modes == _MEMBER, np.nan, nodes_splits)),  # equal to nothing
        children(nodes_truenodeids, nodes_trueleafs),
        children(nodes_falsenodeids, nodes_falseleafs),
        with_leaves(nodes_missing_value_tracks_true or [0] * inner),
        membership_values,
    )
    rows = feature_rows(b, x, F64 if x.dtype == F64 else F32)
    votes = inner + np.arange(count), leaf_targetids, leaf_weights
    aggregate = _AGGREGATES[_within(aggregate_function, len(_AGGREGATES), "aggregate_function")]
    targets = n_targets or max(leaf_targetids, default=0) + 1
    scores = _scores(b, rows, forest, votes, targets, aggregate)
    transform = TRANSFORMS[_within(post_transform, len(TRANSFORMS), "post_transform")]
    return transformed(b, scores, transform).cast(x.dtype)


def _floats(attributes: dict[str, Any], name: str) -> np.ndarray:
    tensor = attributes.get(f"{name}_as_tensor")
    return np.array(attributes.get(name, ()), F32) if tensor is None else tensor.ravel()


def _listed_scores(
    b: Builder, x: Tensor, attributes: dict[str, Any], stem: str, targets: int, aggregate: str
) -> Tensor:
    """The older ops name each node by its tree and a number, and list the votes by those names."""

    def integers(name: str) -> np.ndarray:
        if name not in attributes:
            raise ModelError(f"the attribute {name} is missing")
        return np.array(attributes[name], I64)

    codes = {mode: code for code, mode in enumerate(_MODES) if code != _MEMBER}
    if unknown := set(attributes.get("nodes_modes", ())).difference(codes):
        raise ModelError(f'there is no mode "{min(unknown)}"')
    modes = np.array([codes[mode] for mode in attributes.get("nodes_modes", ())], I64)
    trees, numbers = integers("nodes_treeids"), integers("nodes_nodeids")
    if_true, if_false = integers("nodes_truenodeids"), integers("nodes_falsenodeids")
    _same_length("nodes", trees, numbers, if_true, if_false, modes)
    if not len(trees):
        raise ModelError("there are no trees")
    names = (trees << 32) + numbers
    order = np.argsort(names, kind="stable")
    if (twice := order[1:][np.diff(names[order]) == 0]).size:
        raise ModelError(f"tree {trees[twice[0]]} has the node {numbers[twice[0]]} twice")

    def find(tree: np.ndarray, number: np.ndarray, needed: Any = True) -> np.ndarray:
        wanted = (tree << 32) + number
        found = order[np.minimum(np.searchsorted(names, wanted, sorter=order), len(names) - 1)]
        differs = (trees[found] != tree) | (numbers[found] != number)
        if (lost := np.flatnonzero(differs & needed)).size:
            raise ModelError(f"tree {tree[lost[0]]} has no node {number[lost[0]]}")
        return found

    forest = _Forest(
        np.unique(trees, return_index=True)[1],
        modes,
        integers("nodes_featureids"),
        _floats(attributes, "nodes_values"),
        find(trees, if_true, modes != _LEAF),
        find(trees, if_false, modes != _LEAF),
        np.array(attributes.get("nodes_missing_value_tracks_true") or [0] * len(modes)),
    )
    voters = integers(f"{stem}_treeids"), integers(f"{stem}_nodeids")
    _same_length("votes", *voters)
    votes = find(*voters), integers(f"{stem}_ids"), _floats(attributes, f"{stem}_weights")
    if targets == 1:  # skl2onnx lists a leaf's vote once for each class; ONNX Runtime counts one
        _same_length("votes", *votes)
        first = np.unique(votes[0], return_index=True)[1]
        votes = votes[0][first], votes[1][first], votes[2][first]
    rows = feature_rows(b, x, F64 if F64 in (x.dtype, forest.thresholds.dtype) else F32)
    scores = _scores(b, rows, forest, votes, targets, aggregate)
    if (base := _floats(attributes, "base_values")).size not in (0, 1, targets):
        raise ModelError(f"there are {base.size} base values for {targets} targets")
    return scores + b.constant(base, scores.dtype) if base.size else scores


@rule("TreeEnsembleRegressor", domain=ML)
def tree_ensemble_regressor(
    b: Builder,
    x: Tensor,
    *,
    aggregate_function: str = "SUM",
    n_targets: int = 1,
    post_transform: str = "NONE",
    **nodes: Any,
) -> Tensor:
    scores = _listed_scores(b, x, nodes, "target", n_targets, aggregate_function)
    return transformed(b, scores, post_transform).cast(F32)


@rule("TreeEnsembleClassifier", domain=ML)
def tree_ensemble_classifier(
    b: Builder,
    x: Tensor,
    *,
    classlabels_int64s: Sequence[int] = (),
    classlabels_strings: Sequence[str] = (),
    post_transform: str = "NONE",
    **nodes: Any,
) -> tuple[Tensor, Tensor]:
    labels = class_labels(classlabels_int64s, classlabels_strings)
    scores = _listed_scores(b, x, nodes, "class", len(labels), "SUM")
    if len(labels) == 2 and len(voted := set(nodes["class_ids"])) == 1:
        is_probability = post_transform in ("NONE", "PROBIT")
        is_probability &= bool((_floats(nodes, "class_weights") >= 0).all())
        scores = both_classes(b, b.slice(scores, 1, voted.pop(), 1), int(is_probability))
    return best_label(b, scores, labels), transformed(b, scores, post_transform).cast(F32)
