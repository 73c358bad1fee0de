"""ML-ROS, ML-RUS and MLSMOTE, written from their papers with numpy and scikit-learn alone."""

import numpy as np
from scipy import sparse
from sklearn.neighbors import NearestNeighbors


def imbalance(Y):
    """The minority labels, each label's count, and MeanIR."""
    counts = Y.sum(axis=0).astype(int)
    ratios = np.where(counts > 0, counts.max() / np.maximum(counts, 1), np.nan)
    return np.flatnonzero(ratios > np.nanmean(ratios)), counts, np.nanmean(ratios)


def mlros(X, Y, share=0.1, seed=0):
    rng = np.random.default_rng(seed)
    minority, counts, mean_ratio = imbalance(Y)
    largest, budget, copies = counts.max(), int(share * len(Y)), []
    bags = {label: np.flatnonzero(Y[:, label]) for label in minority}
    while bags and len(copies) < budget:
        for label, bag in list(bags.items()):
            if largest / counts[label] <= mean_ratio:
                del bags[label]
            elif len(copies) < budget:
                copies.append(bag[rng.integers(len(bag))])
                counts += Y[copies[-1]]
    rows = np.r_[np.arange(len(Y)), np.array(copies, int)]
    return X[rows], Y[rows]


def mlrus(X, Y, share=0.1, seed=0):
    common = np.flatnonzero(~Y[:, imbalance(Y)[0]].any(axis=1))
    dropped = np.random.default_rng(seed).permutation(common)[: int(share * len(Y))]
    rows = np.delete(np.arange(len(Y)), dropped)
    return X[rows], Y[rows]


def mlsmote(X, Y, k=5, seed=0):
    """Columns of only 0 and 1 are nominal, and all others numeric."""
    rng = np.random.default_rng(seed)
    is_sparse = sparse.issparse(X)
    if is_sparse:
        ranges = X.max(axis=0).toarray() - X.min(axis=0).toarray()
        numeric = np.bincount(X.indices[X.data != 1], minlength=X.shape[1]) > 0
    else:
        ranges, numeric = np.ptp(X, axis=0), ((X != 0) & (X != 1)).any(axis=0)
    new_X, new_Y = [X], [Y]
    for label in imbalance(Y)[0]:
        bag = np.flatnonzero(Y[:, label])
        if len(bag) < 2:
            continue
        rows, count = X[bag].toarray() if is_sparse else X[bag], min(k, len(bag) - 1)
        search = NearestNeighbors(n_neighbors=count).fit(rows / np.where(ranges > 0, ranges, 1))
        neighbours = search.kneighbors(return_distance=False)
        partners = neighbours[np.arange(len(bag)), rng.integers(count, size=len(bag))]
        new = np.empty_like(rows)
        amounts, flags = rows[:, numeric], rows[:, ~numeric].astype(bool)
        new[:, numeric] = amounts + rng.random(amounts.shape) * (amounts[partners] - amounts)
        new[:, ~numeric] = 2 * flags[neighbours].sum(axis=1) + flags > count
        new_X.append(sparse.csr_array(new) if is_sparse else new)
        new_Y.append(2 * (Y[bag] + Y[bag[neighbours]].sum(axis=1)) > count + 1)
    return sparse.vstack(new_X, format="csr") if is_sparse else np.vstack(new_X), np.vstack(new_Y)
