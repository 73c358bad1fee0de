"""The estimates of time that decide a result: which experts are tried, and how large a fit may be.

They are formulas in the data's size, so without a time budget every machine chooses alike. Changing a number
here changes models. Estimates elsewhere, given to the runner as `seconds=`, only group work into tasks.
"""

from labelweave.core.weave.inputs.scaling import Shape

# An expert that is estimated to take less than this is cheap enough, whatever the others cost.
NEGLIGIBLE_SECONDS = 2.0
# How many times the network's cost the logistic expert may have.
LOGISTIC_OVER_NETWORK = 15
# Shares of a time budget: what the first stage may take, and by when the experts must be done.
FIRST_STAGE_SHARE, EXPERTS_SHARE = 0.35, 0.8


def routine_seconds(shape: Shape, q: int) -> float:
    """What one expert may take without first showing that it helps: a seventh of boosting each label."""
    if shape.is_sparse:
        return q * (0.01 + 1.2e-6 * shape.values) / 7
    return q * (0.02 + 8e-4 * shape.columns + 5e-6 * shape.rows + 2e-7 * shape.values) / 7


def first_stage_seconds(values: int, n: int, q: int) -> float:
    return 5e-8 * (values + n) * q


def network_seconds(shape: Shape, q: int, passes: float) -> float:
    return 2e-8 * (shape.values + shape.rows * (2 * q + 30)) * passes


def kernel_seconds(shape: Shape, q: int, basis_rows: int) -> float:
    n, m = shape.rows, basis_rows
    per_value = 1e-10 * shape.values / n
    return n * m * (6e-9 + per_value + 2e-10 * q) + 2e-11 * n * m**2 + 3e-11 * m**3 * (m < n)


def logistic_seconds(shape: Shape, q: int) -> float:
    return q * (5e-4 + 2e-8 * (shape.values + 2 * shape.rows + shape.columns))


def cckel_seconds(shape: Shape, q: int) -> float:
    # Trees on sparse data grow deeper, and search longer at each node, the more columns there are.
    per_value = 3e-8 * (1 + shape.columns / 1000) if shape.is_sparse else 1e-7
    return q * (shape.values * per_value + 1e-3)
