"""The forms in which estimators want their features. An estimator names one as its `feature_view`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from labelweave.core.arrays import Matrix
from labelweave.data.features.scaling import Scaler

View = Literal["scaled", "tree", "raw", "plain"]


@dataclass(frozen=True)
class ViewRules:
    """What one view wants of categories, gaps, scaling and terms."""

    # Whether a category becomes a 0/1 column for each value, or stays one column of codes.
    one_hot: bool = True
    # What fills gaps and scales a table that is "dense", "mostly zeros" or from a "sparse file".
    # Without an entry, values stay as they are and gaps stay NaN.
    scalers: dict[str, Callable[[Matrix], Scaler]] = field(default_factory=dict)
    # Whether columns beside text are filled and scaled, so that they neither drown it nor vanish.
    balances_text: bool = False
    # Whether terms are weighted by TF-IDF, or are 0/1 for whether a text holds them.
    tf_idf: bool = True
    # The limit for all text columns together. It is low for methods whose cost grows fast with width.
    most_terms: int = 250_000
    # Whether the rows of a sparse matrix are scaled to length 1.
    unit_rows: bool = False
    # Whether the matrix carries the texts themselves, for an encoder.
    carries_texts: bool = False


VIEWS: dict[View, ViewRules] = {
    "plain": ViewRules(),
    "raw": ViewRules(
        scalers={"mostly zeros": Scaler.filling, "sparse file": Scaler.filling},
        balances_text=True,
        carries_texts=True,
    ),
    "scaled": ViewRules(
        scalers={
            "dense": Scaler.standardising,
            "mostly zeros": Scaler.by_largest,
            "sparse file": Scaler.filling,
        },
        balances_text=True,
        most_terms=5000,
        unit_rows=True,
    ),
    "tree": ViewRules(one_hot=False, tf_idf=False, most_terms=5000),
}
