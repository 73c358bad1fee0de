"""From how many labels Weave changes its first stage, and how long a shortlist is."""

import numpy as np

from labelweave.core.arrays import Matrix
from labelweave.core.weave.inputs.scaling import Shape

# On sparse data with more labels than this, machines that share their rows are far quicker than LLSF.
_MOST_LABELS_FOR_LLSF = 256
# Up to the first number of labels, every label is scored. Past the second, only a shortlist is.
ALWAYS_SCORED, NEVER_SCORED = 1000, 5000
# In between, every label is scored while the cells are so few, since more experts can then be had.
_FEW_CELLS = 5 * 10**6
NEAREST_LABELS = 32
_FEWEST_LISTED, _MOST_LISTED = 64, 256


def uses_llsf(shape: Shape, q: int, has_partitions: bool = False) -> bool:
    """LLSF's weights are dense. Beside the wide vocabulary of partitions, they would fill a small worker."""
    return not shape.is_sparse or (q <= _MOST_LABELS_FOR_LLSF and not has_partitions)


def wants_shortlist(n: int, q: int) -> bool:
    return q > NEVER_SCORED or (q > ALWAYS_SCORED and n * q > _FEW_CELLS)


def shortlist_length(Y: Matrix, fewest_labels: int) -> int:
    """Room for several times the labels that all but a tenth of the rows have."""
    usual = np.quantile(np.diff(Y.indptr), 0.9)
    length = np.clip(NEAREST_LABELS + 5 * usual, _FEWEST_LISTED, _MOST_LISTED)
    return int(min(max(length, fewest_labels), Y.shape[1]))
