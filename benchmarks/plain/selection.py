"""IFTWLE's membership, non-membership and selection, as the paper's equations have them: all pairs."""

import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import euclidean_distances


def plain_degrees(reference, rows, weights, intercepts, radius, kernel="linear", epsilon=1e-12):
    """μ and ν of `rows`. With `rows=None` they are the reference rows, which is the published rule."""
    batch = rows is None
    rows = reference if batch else rows
    n = reference.shape[0]
    known, pseudo = (X @ weights.T + intercepts >= 0.5 for X in (reference, rows))
    mu, nu = np.zeros(pseudo.shape), np.zeros(pseudo.shape)
    for c, on in enumerate(known.T):
        features = np.flatnonzero(weights[c])
        R, Z = (X[:, features].toarray() if sparse.issparse(X) else X[:, features] for X in (reference, rows))
        everyone = _ratios(R, Z, np.ones(n, dtype=bool), kernel, epsilon)
        for side in (False, True):
            size = (on == side).sum()
            p = 2 * size / (size + n)
            own = _ratios(R, Z, on == side, kernel, epsilon) if size else 0
            mu[:, c] = np.where(pseudo[:, c] == side, 1 - (p * own + (1 - p) * everyone), mu[:, c])
        if not len(features) or on.all() or not on.any():
            continue
        near = euclidean_distances(Z, R, squared=True) <= radius**2
        positive = np.count_nonzero(near[:, on], axis=1) + (pseudo[:, c] & (not batch))
        negative = np.count_nonzero(near, axis=1) + (not batch) - positive
        a, b = on.mean() * negative, (1 - on.mean()) * positive
        nu[:, c] = (1 - mu[:, c]) * np.where(pseudo[:, c], a, b) / np.where(a + b > 0, a + b, 1)
    return mu, nu


def plain_selection(mu, nu):
    counts = ((mu > nu) & (nu > 0)).sum(axis=1)
    return counts >= counts[counts > 0].mean() if counts.any() else counts > 0


def _ratios(R, Z, members, kernel, epsilon):
    """Each row's distance to the centre of `R[members]`, over the largest such distance among those."""

    def distances(rows):
        if kernel == "linear":
            return np.linalg.norm(rows - R[members].mean(axis=0), axis=1)
        decay = 1 / (2 * R.var(axis=0).sum() or 1)

        def mean_kernel(A):
            return np.exp(-decay * ((A[:, None] - R[members]) ** 2).sum(axis=2)).mean(axis=1)

        return np.sqrt(np.maximum(0, 1 - 2 * mean_kernel(rows) + mean_kernel(R[members]).mean()).round(14))

    return np.minimum(1, distances(Z) / (distances(R[members]).max() + epsilon))
