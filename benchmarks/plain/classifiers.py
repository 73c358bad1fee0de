"""LIFT, ACkEL, MLTSVM and GLOCAL, written from their papers with numpy and scikit-learn alone.

They are the peers of the speed table and the independent answers of the tests. Each takes training
features and labels and test features, and returns test scores. Nothing here uses labelweave.
"""

import warnings
from itertools import combinations
from math import ceil

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, cg
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import euclidean_distances, rbf_kernel
from sklearn.svm import SVC, LinearSVC
from sklearn.utils.extmath import safe_sparse_dot


def summed_variance(X):
    squares = X.multiply(X) if sparse.issparse(X) else X**2
    return float(np.sum(squares.mean(axis=0) - X.mean(axis=0) ** 2))


def with_ones(X):
    ones = np.ones((X.shape[0], 1))
    return sparse.hstack([X, ones], format="csr") if sparse.issparse(X) else np.hstack([X, ones])


def standardised(X, X_test):
    unit = np.sqrt(summed_variance(X))
    if not sparse.issparse(X):
        X, X_test = X - X.mean(axis=0), X_test - X.mean(axis=0)
    return with_ones(X / unit), with_ones(X_test / unit)


def clusters(X, k, seed):
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return KMeans(k, init="random", n_init=1, max_iter=100, random_state=seed).fit(X)


def lift(X, Y, X_test, C, ratio=0.1, seed=0):
    scores = np.tile(Y.mean(axis=0), (X_test.shape[0], 1))
    for label, y in enumerate(Y.T):
        minority = int(min(y.sum(), len(y) - y.sum()))
        if minority == 0:
            continue
        k = ceil(round(ratio * minority, 9))
        centres = np.vstack([clusters(X[y == side], k, seed).cluster_centers_ for side in (1, 0)])
        everything = np.arange(len(y))
        folds = min(5, minority) if minority > 1 else [(everything, everything)]
        model = CalibratedClassifierCV(SVC(kernel="linear", C=C), cv=folds, ensemble=False)
        model.fit(euclidean_distances(X, centres), y)
        scores[:, label] = model.predict_proba(euclidean_distances(X_test, centres))[:, 1]
    return scores


def labelset_classes(Y, labelset):
    return np.unique(Y[:, list(labelset)] @ (1 << np.arange(len(labelset))), return_inverse=True)


def labelset_merit(K, Y, labelset):
    """Separability, balance and the number of classes."""
    codes, class_of = labelset_classes(Y, labelset)
    c, sizes = len(codes), np.bincount(class_of)
    if c == 1:
        return 0.0, 0.0, 1
    E = np.eye(c)[class_of] / sizes
    means = E.T @ K @ E
    within = (1 - np.diag(means)).sum()
    between = c * np.trace(means) - means.sum()
    shares = sizes / len(Y)
    return between / within if within > 1e-12 else 0.0, -(shares @ np.log(shares)) / np.log(c), c


def ackel_labelsets(K, Y, k, beta, disjoint, rng):
    q, known = Y.shape[1], {}

    def quality(labelset):
        if labelset not in known:
            separability, balance, c = labelset_merit(K, Y, labelset)
            known[labelset] = beta * separability + (1 - beta) * balance, c
        return known[labelset][0]

    chosen = []
    if disjoint:
        unused = list(range(q))
        for _ in range(q // k - 1):
            labelset = (unused.pop(rng.integers(len(unused))),)
            for _ in range(k - 1):
                labelset += (unused.pop(np.argmax([quality((*labelset, label)) for label in unused])),)
            chosen.append(labelset)
        return [*chosen, tuple(unused)]

    subsets = np.array(list(combinations(range(q), k)))
    qualities = np.full(len(subsets), -np.inf)
    unused, uses = np.ones(len(subsets), bool), np.zeros(q, int)
    pick, bar = rng.integers(len(subsets)), -np.inf
    while True:
        chosen.append(tuple(subsets[pick]))
        bar = max(bar, quality(chosen[-1]))
        unused[pick] = False
        uses[subsets[pick]] += 1
        if len(chosen) == min(q, len(subsets)):
            return chosen
        held = uses[subsets]
        least = uses.min() + ((held == uses.min()).sum(axis=1) == (uses == uses.min()).sum())
        ranges = np.maximum(uses.max(), held.max(axis=1) + 1) - least
        kept = np.flatnonzero(unused & (ranges == ranges[unused].min()))
        for pick in rng.choice(kept, min(5, len(kept)), replace=False):
            qualities[pick] = quality(tuple(subsets[pick]))
            if qualities[pick] > bar and known[tuple(subsets[pick])][1] == 2**k:
                break
        else:
            pick = kept[qualities[kept].argmax()]


def ackel(X, Y, X_test, gamma, C=1.0, k=3, beta=0.7, disjoint=False, seed=0, labelsets=None):
    """Test scores and the threshold."""
    K = rbf_kernel(X, gamma=gamma)
    labelsets = labelsets or ackel_labelsets(K, Y, k, beta, disjoint, np.random.default_rng(seed))
    both = np.vstack([K, rbf_kernel(X_test, X, gamma=gamma)])
    votes, voters = np.zeros((len(both), Y.shape[1])), np.zeros(Y.shape[1])
    for labelset in labelsets:
        codes, class_of = labelset_classes(Y, labelset)
        coefficients, intercepts = np.zeros((len(Y), len(codes))), np.zeros(len(codes))
        for number in range(len(codes) if len(codes) > 1 else 0):
            machine = SVC(kernel="precomputed", C=C).fit(K, class_of == number)
            coefficients[machine.support_, number] = machine.dual_coef_[0]
            intercepts[number] = machine.intercept_[0]
        winners = codes[(both @ coefficients + intercepts).argmax(axis=1)]
        votes[:, list(labelset)] += (winners[:, None] >> np.arange(len(labelset))) & 1
        voters[list(labelset)] += 1
    scores = votes / np.maximum(voters, 1)

    def f_measure(threshold):
        on = scores[: len(Y)] >= threshold
        hits = (on * Y).sum(axis=1)
        precision, recall = (np.mean(hits / np.maximum(side.sum(axis=1), 1)) for side in (on, Y))
        return 2 * precision * recall / max(precision + recall, 1e-12)

    return scores[len(Y) :], 0.5 if disjoint else max((0.3, 0.5, 0.7), key=f_measure)


def twin_plane(X, positive, c, ridge, tol, sweeps=500):
    """After whitening by (HᵀH + λI)^−½ this is an SVM with no intercept, which liblinear solves."""
    H, G = X[positive], X[~positive]
    factor = linalg.cholesky(
        safe_sparse_dot(H.T, H, dense_output=True) + ridge * np.eye(X.shape[1]), lower=True
    )
    whitened = linalg.solve_triangular(factor, (G.toarray() if sparse.issparse(G) else G).T, lower=True).T
    # liblinear wants two classes. Turning a row and its sign round changes nothing.
    signs = np.where(np.arange(len(whitened)) % 2, 1.0, -1.0)
    # Its tolerance is on the range of the violations, which is up to twice the largest.
    svm = LinearSVC(C=c, loss="hinge", fit_intercept=False, tol=2 * tol, max_iter=sweeps, random_state=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        svm.fit(-signs[:, None] * whitened, signs)
    return linalg.solve_triangular(factor.T, svm.coef_[0])


def mltsvm(X, Y, X_test, c, ridge, gamma=None, tol=0.01, sweeps=500):
    """f(x) + 1. With `gamma`, the RBF form."""
    if gamma is None:
        X, X_test = standardised(X, X_test)
    else:
        X, X_test = with_ones(rbf_kernel(X, gamma=gamma)), with_ones(rbf_kernel(X_test, X, gamma=gamma))
    scores = np.tile(Y.mean(axis=0), (X_test.shape[0], 1))
    for label, y in enumerate(Y.T):
        if 0 < y.sum() < len(y):
            scores[:, label] = X_test @ twin_plane(X, y == 1, c, ridge, tol, sweeps) + 1
    return scores


def _solve(apply, right, start):
    shape = start.shape
    operator = LinearOperator((start.size,) * 2, lambda flat: apply(flat.reshape(shape)).ravel(), dtype=float)
    return cg(operator, right.ravel(), start.ravel(), rtol=1e-5, maxiter=60)[0].reshape(shape)


def _unit_rows(Z):
    return Z / np.linalg.norm(Z, axis=1, keepdims=True)


def glocal(X, Y, X_test, rank, regularization, lambda_global=1e-3, lambda_local=1e-5, n_groups=3, seed=0):
    """(XWUᵀ + 1) / 2, by 15 rounds without the correlations and 15 with them."""
    (X, X_test), S = standardised(X, X_test), 2.0 * Y - 1
    (n, d), q, eye = X.shape, Y.shape[1], np.eye(rank)
    fit, overall, local = q / rank, lambda_global * q / n, lambda_local * q * n_groups**2 / n
    ridge_U, ridge_V, ridge_W = (regularization * n * q / (rank * size) for size in (q, n, d))
    group_of = clusters(X, n_groups, seed).labels_
    parts = [X[group_of == group] for group in np.unique(group_of)]
    grams = [safe_sparse_dot(part.T, part, dense_output=True) for part in parts]
    gram = sum(grams)
    As = [overall * part.shape[0] / n * gram + local * own for part, own in zip(parts, grams, strict=True)]
    curvature_W = fit * gram + ridge_W * np.eye(d)
    factor = linalg.cho_factor(curvature_W)

    rng = np.random.default_rng(seed)
    U, V, W = rng.random((q, rank)), rng.random((n, rank)), np.zeros((d, rank))
    Zs = [_unit_rows(rng.random((q, rank))) for _ in parts]

    def best_V():
        return (S @ U + fit * (X @ W)) @ np.linalg.inv(U.T @ U + (fit + ridge_V) * eye)

    def best_U():
        curvature, Ls = V.T @ V + ridge_U * eye, [Z @ Z.T for Z in Zs]
        return _solve(
            lambda U: U @ curvature + sum(L @ U @ B for L, B in zip(Ls, Bs, strict=True)), S.T @ V, U
        )

    def best_W():
        Cs = [U.T @ Z @ Z.T @ U for Z in Zs]
        right = fit * (X.T @ V)
        return _solve(
            lambda W: curvature_W @ W + sum(A @ W @ C for A, C in zip(As, Cs, strict=True)), right, W
        )

    for _ in range(15):
        U = S.T @ V @ np.linalg.inv(V.T @ V + ridge_U * eye)
        V = best_V()
        W = linalg.cho_solve(factor, fit * (X.T @ V))
    for _ in range(15):
        Bs = [W.T @ A @ W for A in As]
        for group, B in enumerate(Bs):
            M = U @ B @ U.T
            step = 1 / max(2 * np.linalg.norm(M), 1e-12)
            for _ in range(60):
                before, Zs[group] = Zs[group], _unit_rows(Zs[group] - step * (M @ Zs[group]))
                if np.linalg.norm(Zs[group] - before) < 1e-5 * step:
                    break
        V = best_V()
        U = best_U()
        W = best_W()
    return (X_test @ W @ U.T + 1) / 2
