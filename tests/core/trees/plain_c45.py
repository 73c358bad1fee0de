"""C4.5 written as plainly as possible, as an independent answer for the compiled one."""

from dataclasses import dataclass, field
from itertools import pairwise
from math import log2, sqrt
from statistics import NormalDist

import numpy as np

CLOSE = 1e-6


def entropy(weights):
    total = sum(weights)
    return -sum(w / total * log2(w / total) for w in weights if w > 0)


@dataclass
class Node:
    weights: np.ndarray  # of all training rows; 0 for those that are elsewhere
    feature: int = -1
    threshold: float = 0.0
    children: list = field(default_factory=list)
    shares: list = field(default_factory=list)

    def leaves(self):
        return [leaf for child in self.children for leaf in child.leaves()] or [self]


class PlainC45:
    prunes_again = True

    def __init__(self, nominal=(), min_leaf=2, confidence=0.25, prune=True, subtree_raising=True):
        self.nominal, self.min_leaf, self.confidence = set(nominal), min_leaf, confidence
        self.prune, self.subtree_raising, self.raises = prune, subtree_raising, 0

    def fit(self, X, y, weights=None):
        self.X, self.y, self.n_classes = X, y, y.max() + 1
        self.levels = [np.unique(column[~np.isnan(column)]) for column in X.T]
        weights = np.ones(len(y)) if weights is None else weights
        many = {j for j in self.nominal if len(self.levels[j]) >= 0.3 * weights.sum()}
        self.out_of_mean = many if len(many) < X.shape[1] else set()
        self.root = self._grow(weights)
        self._collapse(self.root)
        if self.prune:
            self._prune(self.root)
        return self

    def predict_proba(self, X):
        return np.array([self._distribution(self.root, x) for x in X])

    def _counts(self, weights):
        return np.bincount(self.y, weights, self.n_classes)

    def _errors(self, weights):
        return weights.sum() - self._counts(weights).max()

    def _branches(self, feature, threshold, values):
        if feature in self.nominal:
            return [values == level for level in self.levels[feature]]
        return [values <= threshold, values > threshold]

    def _gain(self, weights, branches):
        parts = [self._counts(weights * branch) for branch in branches]
        known = sum(parts)
        before, after = known.sum() * entropy(known), sum(part.sum() * entropy(part) for part in parts)
        return (before - after) / weights.sum()

    def _best_split(self, weights, feature):
        """The gain and the threshold, or None."""
        values = self.X[:, feature]
        if feature in self.nominal:
            branches = self._branches(feature, None, values)
            valid = sum(weights @ branch >= self.min_leaf - CLOSE for branch in branches) >= 2
            return (self._gain(weights, branches), None) if valid else None
        known = ~np.isnan(values) & (weights > 0)
        least = max(self.min_leaf, min(0.1 * weights[known].sum() / self.n_classes, 25))
        present, best, middle, cuts = np.unique(values[known]), 0, None, 0
        for low, high in pairwise(present):
            branches = self._branches(feature, low, values)
            if low + 1e-5 < high and all(weights @ branch >= least - CLOSE for branch in branches):
                cuts += 1
                if (gain := self._gain(weights, branches)) > best + CLOSE:
                    best, middle = gain, (low + high) / 2
        if cuts and (gain := best - log2(cuts) / weights.sum()) > CLOSE:
            return gain, self.levels[feature][self.levels[feature] <= middle].max()
        return None

    def _grow(self, weights):
        node = Node(weights)
        if weights.sum() < 2 * self.min_leaf - CLOSE or self._errors(weights) < CLOSE:
            return node
        splits = {j: split for j in range(self.X.shape[1]) if (split := self._best_split(weights, j))}
        gains, best = [gain for j, (gain, _) in splits.items() if j not in self.out_of_mean], 0
        for feature, (gain, threshold) in splits.items() if gains else ():
            sizes = [weights @ branch for branch in self._branches(feature, threshold, self.X[:, feature])]
            ratio = gain / entropy([*sizes, weights @ np.isnan(self.X[:, feature])])
            if gain >= np.mean(gains) - 1e-3 and ratio > best + CLOSE:
                best, node.feature, node.threshold = ratio, feature, threshold
                node.shares = np.array(sizes) / sum(sizes)
        if best:
            node.children = [self._grow(part) for part in self._divide(node, weights)]
        return node

    def _divide(self, node, weights):
        values = self.X[:, node.feature]
        branches = self._branches(node.feature, node.threshold, values)
        return [
            weights * (b + share * np.isnan(values)) for b, share in zip(branches, node.shares, strict=True)
        ]

    def _collapse(self, node):
        if sum(self._errors(leaf.weights) for leaf in node.leaves()) >= self._errors(node.weights) - 1e-3:
            node.children = []
        for child in node.children:
            self._collapse(child)

    def _limit(self, n, errors):
        if n < CLOSE:
            return 0
        if errors < 1:
            none = n * (1 - self.confidence ** (1 / n))
            return none + errors * (self._limit(n, 1) - none)
        if errors + 0.5 >= n:
            return max(n, errors)
        f, z = (errors + 0.5) / n, NormalDist().inv_cdf(1 - self.confidence)
        return n * (f + z * z / (2 * n) + z * sqrt(f * (1 - f) / n + z * z / (4 * n * n))) / (1 + z * z / n)

    def _estimate(self, node, weights):
        if not node.children:
            return self._limit(weights.sum(), self._errors(weights))
        return sum(map(self._estimate, node.children, self._divide(node, weights)))

    def _refill(self, node, weights):
        node.weights = weights
        for child, part in zip(
            node.children, self._divide(node, weights) if node.children else (), strict=True
        ):
            self._refill(child, part)

    def _prune(self, node):
        if not node.children:
            return
        for child in node.children:
            self._prune(child)
        largest = max(reversed(node.children), key=lambda child: round(child.weights.sum(), 6))
        as_leaf, as_tree = self._estimate(Node(None), node.weights), self._estimate(node, node.weights)
        as_raised = self._estimate(largest, node.weights) if self.subtree_raising else np.inf
        if as_leaf <= min(as_tree, as_raised) + 0.1 + CLOSE:
            node.children = []
        elif as_raised <= as_tree + 0.1 + CLOSE:
            self.raises += 1
            vars(node).update(vars(largest), weights=node.weights)
            self._refill(node, node.weights)
            if self.prunes_again:
                self._prune(node)

    def _distribution(self, node, x):
        filled = [child for child in node.children if child.weights.any()]
        if filled and np.isnan(x[node.feature]):
            return sum(c.weights.sum() * self._distribution(c, x) for c in filled) / node.weights.sum()
        if filled:
            taken = self._branches(node.feature, node.threshold, x[node.feature])
            for child, goes in zip(node.children, taken, strict=True):
                if goes and child.weights.any():
                    return self._distribution(child, x)
        return self._counts(node.weights) / node.weights.sum()
