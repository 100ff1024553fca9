"""Decision trees as a graph in which every test is `key > threshold`, on unsigned integers.

A number's key has the order of the number, and a missing value takes the least or the greatest key.
So one kind of step serves all branch modes; a test for a set becomes a binary search.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from lowerline.support.dtypes import I64, unsigned
from lowerline.support.errors import ModelError

MODES = [f"BRANCH_{x}" for x in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ", "MEMBER")] + ["LEAF"]
LEQ, LT, GTE, GT, EQ, NEQ, MEMBER, LEAF = range(len(MODES))


def key_of(bits: Any, select: Callable[..., Any] = np.where) -> Any:
    """From the bits of floats, as unsigned integers. Both zeros have one key."""
    sign = 1 << 8 * bits.dtype.itemsize - 1
    return select(bits >= sign, 0 - bits, bits | sign)


def _keys(numbers: np.ndarray) -> np.ndarray:
    return key_of(numbers.view(unsigned(numbers.dtype)))


@dataclass(frozen=True)
class Nodes:
    """The nodes of all trees as a model lists them, leaves included."""

    roots: np.ndarray
    modes: np.ndarray
    features: np.ndarray
    thresholds: np.ndarray
    if_true: np.ndarray
    if_false: np.ndarray
    missing_is_true: np.ndarray
    members: np.ndarray | None = None
    """The sets of the membership tests, each ended by NaN."""

    def sets(self, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of a node and a number that it tests for equality with."""
        single = np.flatnonzero((self.modes == EQ) | (self.modes == NEQ))
        owners, values = single, self.thresholds[single].astype(dtype)
        if (several := np.flatnonzero(self.modes == MEMBER)).size:
            members = np.empty(0) if self.members is None else self.members.ravel()
            ends = np.isnan(members := members.astype(dtype))
            if ends[:-1].sum() + 1 != len(several):
                raise ModelError(f"membership_values must have {len(several)} sets")
            owners = np.concatenate([owners, several[np.cumsum(ends)[~ends]]])
            values = np.concatenate([values, members[~ends]])
        owners, values = owners[values == values], values[values == values]
        order = np.lexsort((values, owners))
        owners, values, is_new = owners[order], values[order], np.ones(len(order), bool)
        is_new[1:] = (owners[1:] != owners[:-1]) | (values[1:] != values[:-1])
        return owners[is_new], values[is_new]

    def cuts(self, dtype: np.dtype) -> list[np.ndarray]:
        """Where the outcomes change along the keys, in order: the node, the last key before the
        change, and the children for the keys up to it and above it."""
        modes, thresholds = self.modes, self.thresholds.astype(dtype)
        is_inverse = np.isin(modes, (LEQ, LT, NEQ))[:, None]
        pairs = np.column_stack([self.if_false, self.if_true])
        sides = np.where(is_inverse, pairs[:, ::-1], pairs)  # for the least numbers, and the next
        ordered = np.flatnonzero((modes <= GT) & (thresholds == thresholds))
        at = _keys(thresholds[ordered]) - np.isin(modes[ordered], (LT, GTE))
        owners, values = self.sets(dtype)

        # Any other node takes missing values for the least, and may need a cut to tell them apart.
        missing, usual = self.for_missing(), np.where(modes == NEQ, self.if_true, self.if_false)
        is_apart = modes != LEAF
        is_apart[ordered], is_apart[owners] = False, missing[owners] != usual[owners]
        apart = np.flatnonzero(is_apart)
        least = _keys(np.full(len(apart), -np.inf, dtype)) - 1

        twice, edges = np.repeat(owners, 2), np.repeat(_keys(values), 2)
        edges[::2] -= 1
        turns = np.hstack([sides[owners], sides[owners, ::-1]]).reshape(-1, 2)
        nodes = np.concatenate([ordered, apart, twice])
        children = np.vstack([sides[ordered], np.column_stack([missing, usual])[apart], turns])
        order = np.argsort(nodes, kind="stable")
        return [x[order] for x in (nodes, np.concatenate([at, least, edges]), children)]

    def for_missing(self) -> np.ndarray:
        return np.where(self.missing_is_true, self.if_true, self.if_false)


class Forest:
    """Its vertices are the tests, and after those the leaves."""

    def __init__(self, nodes: Nodes, dtype: np.dtype) -> None:
        owners, self.thresholds, children = nodes.cuts(dtype)
        self.tests, is_leaf = len(owners), nodes.modes == LEAF
        self.leaves = int(is_leaf.sum())
        self.vertices = self.tests + np.cumsum(is_leaf) - 1
        """Of each of the model's nodes."""
        counts = np.bincount(owners, minlength=len(is_leaf))[~is_leaf]
        starts, ends = np.cumsum(counts) - counts, np.cumsum(counts)
        self.vertices[~is_leaf] = (starts + ends) // 2
        self.roots, self.children = self.vertices[nodes.roots], self.vertices[children]
        while starts.size:
            middles = (starts + ends) // 2
            starts, ends = np.stack([starts, middles + 1]), np.stack([middles, ends])
            sides, parents = np.nonzero(starts < ends)
            starts, ends = starts[sides, parents], ends[sides, parents]
            self.children[middles[parents], sides] = (starts + ends) // 2
        is_ordered = (nodes.modes <= GT) & (nodes.thresholds == nodes.thresholds)
        self.features = np.maximum(nodes.features[owners], 0, dtype=I64)  # a check refuses less
        self.missing_is_high = is_ordered[owners] & (nodes.for_missing()[owners] != children[:, 0])
        self._levels = self._sorted()
        self.depths = self.greatest(np.zeros(self.leaves, I64), 1)

    def _sorted(self) -> list[np.ndarray]:
        """The tests in levels. One joins a level once its last parent has: so only once."""
        parents = np.bincount(self.children.ravel(), minlength=self.tests + self.leaves)
        level, levels = np.flatnonzero(parents == 0), []
        while (level := level[level < self.tests]).size:
            levels.append(level)
            below, counts = np.unique(self.children[level], return_counts=True)
            parents[below] -= counts
            level = below[parents[below] == 0]
        if parents.any():
            raise ModelError("the nodes of a tree form a cycle")
        return levels

    def greatest(self, of_leaves: np.ndarray, per_step: int = 0) -> np.ndarray:
        """For each tree: the most of any leaf's number plus `per_step` times its depth."""
        numbers = np.concatenate([np.zeros(self.tests, I64), of_leaves])
        for level in reversed(self._levels):
            numbers[level] = np.maximum(*numbers[self.children[level].T]) + per_step
        return numbers[self.roots]
