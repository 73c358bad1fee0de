import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from labelweave.core.errors import UserError
from labelweave.core.methods import METHODS, make_estimator
from labelweave.core.tuning.spaces import (
    DEFAULT_SPACES,
    PAPER_SPACES,
    candidates_of,
    entry_for,
    resolved,
    space_for,
)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_has_a_valid_default_space_that_starts_at_its_defaults(method):
    estimator = make_estimator(method)
    space = space_for(estimator, "default")
    assert space == space_for(estimator, space)
    # Each sampler has one of the two settings that are listed for samplers.
    assert len(space) == len(entry_for(estimator, DEFAULT_SPACES)) - hasattr(estimator, "sampler")
    assert len(candidates_of(space)) > 1
    defaults = estimator.get_params()
    assert all(values[0] == defaults[name] for name, values in space.items() if name in defaults)


@pytest.mark.parametrize(
    ("method", "points"),
    [
        ("llsf", 441),
        ("iftwle", 2),
        ("lift", 5),
        ("mltsvm", 117),
        ("ackel", 75),
        ("cckel", 400),
        ("lemll", 343),
    ],
)
def test_the_papers_grids_are_whole_and_valid(method, points):
    estimator = make_estimator(method)
    assert len(candidates_of(space_for(estimator, entry_for(estimator, PAPER_SPACES)))) == points


def test_a_named_space_leaves_out_what_is_fixed_or_does_not_apply():
    assert list(space_for(make_estimator("mlknn"), "default", fixed=["k"])) == ["smoothing"]
    assert list(space_for(make_estimator("rakel", {"estimator": LogisticRegression()}), "default")) == ["k"]


def test_values_may_be_arrays_ranges_or_single():
    given = {"k": range(2, 4), "lambda1": np.array([0.5]), "lambda2": 3}
    assert space_for(make_estimator("cckel"), given) == {"k": [2, 3], "lambda1": [0.5], "lambda2": [3]}


def test_a_share_of_the_labels_is_rounded_down_to_at_least_one():
    assert resolved({"a": "q/3", "b": "q/20", "c": "auto"}, 14) == {"a": 4, "b": 1, "c": "auto"}


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"kk": [1]}, "Did you mean 'k'"),
        ({"k": [3, 0]}, "'k' parameter"),
        ({"k": []}, "no values for k"),
        ({"smoothing": [1, 2]}, "both set and in the grid"),
        ({"k": range(1, 20_000)}, "limit is 10,000"),
        ("papers", "'default', 'paper'"),
    ],
)
def test_a_wrong_space_is_refused_with_its_cause(space, message):
    with pytest.raises(UserError, match=message):
        space_for(make_estimator("mlknn"), space, fixed=["smoothing"])
