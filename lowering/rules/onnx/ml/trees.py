"""Tree ensembles: their attributes, and how the votes of their leaves are combined."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.rules.common.arguments import one_of
from lowerline.lowering.rules.common.tables import positions_in
from lowerline.lowering.rules.onnx.ml.forest import LEAF, MEMBER, MODES, Forest, Nodes
from lowerline.lowering.rules.onnx.ml.scores import (
    ML,
    TRANSFORMS,
    best_label,
    both_classes,
    class_labels,
    feature_rows,
    transformed,
)
from lowerline.lowering.rules.onnx.ml.walks import Walker
from lowerline.lowering.rules.registry import rule
from lowerline.support.dtypes import F32, F64, I32, I64, U32
from lowerline.support.errors import ModelError

_AGGREGATES = ("AVERAGE", "SUM", "MIN", "MAX")
_COMBINERS = {"MIN": (np.minimum, np.inf), "MAX": (np.maximum, -np.inf)}
_MOST_DENSE = 16  # targets in a table of leaves that each vote for just one


def _within(values: Any, count: int, what: str) -> np.ndarray:
    array = np.asarray(values, I64)
    if (outside := array[(array < 0) | (array >= count)]).size:
        raise ModelError(f"there is no {what} {outside[0]}")
    return array


def _same_length(what: str, *lists: Any) -> None:
    if len(shapes := {np.shape(values) for values in lists}) > 1 or len(shapes.pop()) != 1:
        raise ModelError(f"the lists that describe the {what} differ in length")


def _by_target(targets: np.ndarray, depths: np.ndarray, count: int) -> np.ndarray:
    """The trees of each target, by depth, in a row that is filled up with -1."""
    order, sizes = np.lexsort((depths, targets)), np.bincount(targets, minlength=count)
    rows = np.full((count, sizes.max()), -1)
    rows[np.arange(sizes.max()) < sizes[:, None]] = order
    return rows


def _totals(
    b: Builder, x: Tensor, forest: Forest, votes: Sequence[np.ndarray], count: int, aggregate: str
) -> Tensor:
    """For `count` targets. One more leaf than the forest has votes for nothing."""
    leaves, targets, weights = votes
    combine, neutral = _COMBINERS.get(aggregate, (np.add, 0.0))
    first, last = np.full(forest.leaves, count), np.zeros(forest.leaves, I64)
    np.minimum.at(first, leaves, targets)
    np.maximum.at(last, leaves, targets)

    def table(width: int, columns: Any) -> np.ndarray:
        combined = np.full((forest.leaves + 1, width), neutral, x.dtype)
        combine.at(combined, (leaves, columns), weights)
        return combined

    def fold(trees: np.ndarray, payloads: np.ndarray, term: Callable[..., Expr]) -> Tensor:
        def element(found: Tensor, n: Expr, k: Expr) -> Expr:
            combiner = aggregate.lower() if neutral else "add"
            return b.fold(combiner, trees.shape[-1:], lambda tree: term(found, n, k, tree))

        def combined(found: Tensor) -> Tensor:
            return b.compute([found.shape[0], count], partial(element, found))

        return Walker(b, forest, trees.ravel(), payloads).in_chunks(x, count, combined)

    if (-forest.greatest(-first) >= (own := forest.greatest(last))).all():  # as in boosting
        trees = _by_target(own, forest.depths, count)
        return fold(trees, table(1, 0)[:, 0], lambda found, n, k, t: found[n, k * len(trees.T) + t])
    is_sparse = count > _MOST_DENSE and (first >= last).all()
    values = b.constant(table(1, 0) if is_sparse else table(count, targets))
    chosen = b.constant(np.append(last, 0), I32)

    def vote(found: Tensor, n: Expr, k: Expr, tree: Expr) -> Expr:
        leaf = found[n, tree].cast(I64)
        if is_sparse:
            return b.select(chosen[leaf].cast(I64) == k, values[leaf, 0], neutral)
        return values.load([leaf, k])

    trees = np.arange(len(forest.roots))  # in their own order, so that ties round as elsewhere
    return fold(trees, np.arange(forest.leaves + 1, dtype=U32), vote)


def _scores(
    b: Builder,
    x: Tensor,
    nodes: Nodes,
    votes: tuple[np.ndarray, Any, np.ndarray],
    targets: int,
    aggregate: str,
) -> Tensor:
    """`votes` lists leaves, and the target and the weight that each adds to."""
    _same_length("nodes", nodes.modes, nodes.features, nodes.thresholds, nodes.missing_is_true)
    one_of("aggregate_function", aggregate, *_AGGREGATES)
    _same_length("votes", *votes)
    counts = nodes.modes[votes[0]] == LEAF
    voted, columns = np.unique(_within(votes[1], targets, "target")[counts], return_inverse=True)
    used = np.where(nodes.modes == LEAF, 0, nodes.features)
    for feature in (int(used.min(initial=0)), int(used.max(initial=0))):
        exists = (feature >= 0) & (feature < x.shape[1])
        b.check(exists, "a tree tests feature {}, but there are {}", feature, x.shape[1])
    forest = Forest(nodes, x.dtype)
    if not len(voted) or not len(forest.roots):
        return b.full([x.shape[0], targets], 0, x.dtype)
    leaves = forest.vertices[votes[0][counts]] - forest.tests
    total = _totals(b, x, forest, (leaves, columns, votes[2][counts]), len(voted), aggregate)
    if aggregate in _COMBINERS:  # none of the leaves that were reached may have voted for a target
        total = b.select(total == _COMBINERS[aggregate][1], 0, total)
    total = total / len(forest.roots) if aggregate == "AVERAGE" else total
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

    modes = _within(nodes_modes, LEAF, "mode")
    listed = Nodes(
        _within(tree_roots, inner, "node"),
        with_leaves(modes, LEAF),
        with_leaves(nodes_featureids),
        with_leaves(nodes_splits),
        children(nodes_truenodeids, nodes_trueleafs),
        children(nodes_falsenodeids, nodes_falseleafs),
        with_leaves(nodes_missing_value_tracks_true or [0] * inner),
        membership_values,
    )
    rows = feature_rows(b, x, F64 if x.dtype == F64 else F32)
    votes = inner + np.arange(count), leaf_targetids, leaf_weights
    aggregate = _AGGREGATES[_within(aggregate_function, len(_AGGREGATES), "aggregate_function")]
    targets = n_targets or max(leaf_targetids, default=0) + 1
    scores = _scores(b, rows, listed, votes, targets, aggregate)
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

    codes = {mode: code for code, mode in enumerate(MODES) if code != MEMBER}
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

    listed = Nodes(
        np.unique(trees, return_index=True)[1],
        modes,
        integers("nodes_featureids"),
        _floats(attributes, "nodes_values"),
        find(trees, if_true, modes != LEAF),
        find(trees, if_false, modes != LEAF),
        np.array(attributes.get("nodes_missing_value_tracks_true") or [0] * len(modes)),
    )
    voters = integers(f"{stem}_treeids"), integers(f"{stem}_nodeids")
    _same_length("votes", *voters)
    votes = find(*voters), integers(f"{stem}_ids"), _floats(attributes, f"{stem}_weights")
    if targets == 1:  # skl2onnx lists a leaf's vote once for each class; ONNX Runtime counts one
        _same_length("votes", *votes)
        first = np.unique(votes[0], return_index=True)[1]
        votes = votes[0][first], votes[1][first], votes[2][first]
    rows = feature_rows(b, x, F64 if F64 in (x.dtype, listed.thresholds.dtype) else F32)
    scores = _scores(b, rows, listed, votes, targets, aggregate)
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
