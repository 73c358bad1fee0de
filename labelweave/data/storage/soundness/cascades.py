"""Checks of the parts of IFTWLE and Weave."""

from typing import Any

import numpy as np
from scipy import sparse

from labelweave.core.stored import stored_name
from labelweave.data.storage.soundness.arrays import indices, numbers, require, within
from labelweave.data.storage.soundness.encoders import check_encoder, check_encoder_expert
from labelweave.data.storage.soundness.label_trees import check_shortlist_stages, check_tree_stage

# These are fixed by the file format: what the scaling, the calibration and the selection read.
_QUANTILE_MARKS, _BLEND_FEATURES, _SIGNS_OF_DOUBT = (9, 65), 11, 9


def check_profiles(profiles: list[Any], d: int, q: int) -> None:
    done = 0
    for profile in profiles:
        count = len(profile.neighbourhoods)
        require(profile.first_label == done, profile, "labels")
        done += count
        n, _ = numbers(profile, "reference", None, d)
        numbers(profile, "radii", 3, count)
        if profile.origin is not None:
            numbers(profile, "origin", d)
        numbers(profile.centres, "norms", 3, count)
        if stored_name(type(profile.centres)) == "cascade.rbf_centres":
            numbers(profile.centres, "decays", count)
        else:
            numbers(profile.centres, "selected", d, count)
            numbers(profile.centres, "centres", d, 3 * count)
        for label in profile.neighbourhoods:
            indices(label, "features", d, None)
            numbers(label, "scores", len(indices(label, "members", n, None)))
            require(indices(label, "class_sizes", 2**48, 2).any(), label, "class_sizes")
            numbers(label, "radius", infinite=True)
            numbers(label, "reach", infinite=True)
    require(done == q, profiles, "labels")


def check_views(scaling: Any, d: int) -> int:
    """Checks a scaling of `d` features, and returns how many columns it makes of them."""
    if stored_name(type(scaling)) == "weave.sparse_scaling":
        for name in ("damped", "shifts", "scales", "rarity"):
            numbers(scaling, name, d)
        numbers(scaling, "floors", 2)
        return d
    width = d + len(indices(scaling, "gappy", d, None))
    numbers(scaling, "medians", d)
    require(numbers(scaling, "quantiles", width, None)[1] in _QUANTILE_MARKS, scaling, "quantiles")
    numbers(scaling, "limits", 2, width, infinite=True)
    numbers(scaling, "means", width)
    numbers(scaling, "deviations", width, infinite=True)
    return width


def check_weave_stages(model: Any, d: int, q: int) -> None:
    """Checks all that follows Weave's linear model, for `d` scaled features."""
    stage, experts = model.first_stage_, model.panel_.experts
    is_tree = stored_name(type(stage)) == "weave.tree_stage"
    n_scores = check_tree_stage(stage, d, q) if is_tree else _check_first_stage(stage, d, q)
    if is_tree and stage.length is not None:
        check_shortlist_stages(model, n_scores, d, q)
    else:
        _check_calibration(model.calibration_, n_scores, q)
        if experts:
            n_scores += sum(_check_expert(expert, d, q) for expert in experts)
            _check_calibration(model.panel_.calibration, n_scores, q)
    policy = model.policy_
    numbers(policy.selection, "weights", _SIGNS_OF_DOUBT)
    numbers(policy.selection, "boost")
    numbers(policy.selection, "cutoff", infinite=True)
    numbers(policy.decision, "thresholds", q)
    numbers(policy.review, "cutoff", infinite=True)


def _check_first_stage(stage: Any, d: int, q: int) -> int:
    """Checks all but its linear model, and returns how many scores it gives each cell."""
    check_profiles(stage.profiles, d if stage.columns is None else len(indices(stage, "columns", d, None)), q)
    if (affinity := stage.affinity) is None:
        return 1
    numbers(affinity, "sums", d, q)
    numbers(affinity, "mean_row", d)
    for name in ("counts", "scales", "offsets"):
        numbers(affinity, name, q)
    return 2


def _check_calibration(calibration: Any, n_scores: int, q: int) -> None:
    numbers(calibration, "rates", q)
    require(0 < calibration.rates.min() <= calibration.rates.max() < 1, calibration, "rates")
    numbers(calibration, "probabilistic", n_scores)
    numbers(calibration, "blend", n_scores)
    numbers(calibration, "weights", _BLEND_FEATURES + (4 if calibration.interactions else 2) * n_scores)
    numbers(calibration, "intercept")
    if calibration.factors is not None:
        numbers(calibration, "factors", n_scores, q)


def _check_expert(expert: Any, d: int, q: int) -> int:
    """Checks an expert, and returns how many scores it gives each cell."""
    match stored_name(type(expert)):
        case "weave.kernel":
            basis = expert.basis
            _, m = numbers(basis, "columns", d, None)
            numbers(basis, "norms", m if sparse.issparse(basis.columns) else 0)
            numbers(basis, "mean_distance")
            penalties, _ = numbers(expert, "intercepts", None, q)
            numbers(expert, "weights", m, penalties * q)
            return penalties
        case "weave.network":
            _, hidden = numbers(expert, "inputs", d, None)
            numbers(expert, "hidden_bias", hidden)
            numbers(expert, "outputs", q, hidden)
            numbers(expert, "output_bias", q)
        case "weave.network_and_keywords":
            require(stored_name(type(expert.network)) == "weave.network", expert, "network")
            numbers(expert, "weights", d, q)
            require(sparse.issparse(expert.weights) and expert.weights.format == "csr", expert, "weights")
            return 1 + _check_expert(expert.network, d, q)
        case "weave.logistic":
            numbers(expert, "weights", d, q)
            numbers(expert, "intercepts", q)
        case "weave.encoder":
            return check_encoder_expert(expert, d, q)
        case "weave.finetuned":
            numbers(expert, "vectors", check_encoder(expert.encoder), q)
            numbers(expert, "biases", q)
        case "weave.forest":
            _check_random_trees(expert, d, q)
        case "weave.labelsets":
            require((expert.model.n_features_in_, expert.model.n_labels_) == (d, q), expert, "model")
    return 1


def _check_random_trees(forest: Any, d: int, q: int) -> None:
    width = d if forest.columns is None else len(indices(forest, "columns", d, None))
    nodes = indices(forest, "nodes", 2**31, None, 3, start=-1)
    require(len(indices(forest, "roots", len(nodes), None)) and forest.n_labels == q, forest, "roots")
    (entries,) = numbers(forest, "leaf_shares", len(indices(forest, "leaf_labels", q, None)))
    column, first, last = nodes.T
    # A split's children stand after it, so every path ends. A leaf has a range of entries in their place.
    split = (np.arange(len(nodes)) < last) & (last < len(nodes) - 1)
    leaf = (first >= 0) & (first <= last) & (last <= entries)
    require(within(column, width, start=-1) and np.where(column < 0, leaf, split).all(), forest, "nodes")
