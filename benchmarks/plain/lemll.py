"""LEMLL by reweighted least squares, in plain numpy, scipy and scikit-learn."""

import numpy as np
from scipy import linalg, sparse
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.neighbors import NearestNeighbors


def plain_lemll(X, Y, new, alpha=0.25, beta=1.0, gamma=0.25, epsilon=0.1, k=10):
    """Scores for the `new` rows, with the RBF kernel."""
    n, S = len(Y), 2.0 * Y - 1
    distances = euclidean_distances(X, squared=True)
    K = np.exp(-distances / distances.mean())
    nearest = NearestNeighbors(n_neighbors=k, metric="precomputed").fit(distances).kneighbors()[1]
    own = np.take_along_axis(distances, nearest, axis=1)
    local = (own[:, :, None] + own[:, None] - distances[nearest[:, :, None], nearest[:, None]]) / 2
    trace = np.einsum("ikk->i", local)
    local += np.where(trace > 1e-12, 1e-3 * trace, 1)[:, None, None] * np.eye(k)
    weights = np.linalg.solve(local, np.ones((n, k, 1)))[..., 0]
    weights /= weights.sum(axis=1, keepdims=True)
    rough = sparse.eye_array(n) - sparse.csr_array(
        (weights.ravel(), nearest.ravel(), np.arange(n + 1) * k), (n, n)
    )

    def row_weights(residuals):
        return np.maximum(1e-9, 1 - epsilon / np.maximum(np.linalg.norm(residuals, axis=1), 1e-12))

    U, F, last = S, np.zeros(S.shape), np.inf
    for _ in range(50):
        a = row_weights(U - F)
        solved = linalg.cho_solve(linalg.cho_factor(K + np.diag(alpha / a)), np.column_stack([U, np.ones(n)]))
        b = solved[:, :-1].sum(axis=0) / solved[:, -1].sum()
        C = solved[:, :-1] - np.outer(solved[:, -1], b)
        F = K @ C + b
        a = row_weights(U - F)[:, None]
        system = sparse.linalg.LinearOperator(
            (S.size, S.size),
            lambda v, a=a: ((a + beta) * (V := v.reshape(S.shape)) + gamma * (rough.T @ (rough @ V))).ravel(),
            dtype=float,
        )
        U = sparse.linalg.cg(system, (a * F + beta * S).ravel(), U.ravel(), rtol=1e-4)[0].reshape(S.shape)
        value = (np.maximum(0, np.linalg.norm(U - F, axis=1) - epsilon) ** 2).sum() + alpha * np.vdot(
            C, F - b
        )
        value += beta * ((U - S) ** 2).sum() + gamma * ((rough @ U) ** 2).sum()
        if last - value < 1e-6 * value:
            break
        last = value
    return (np.exp(-euclidean_distances(new, X, squared=True) / distances.mean()) @ C + b + 1) / 2
