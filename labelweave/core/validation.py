"""Input checks, which convert features and labels to the one form that every algorithm expects."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import get_tags
from sklearn.utils.validation import check_array, validate_data

from labelweave.core.arrays import Array, Matrix, dense
from labelweave.core.errors import UserError
from labelweave.core.label_matrices import keep_cells, require_room_for_array

_WITHOUT_UNKNOWN_CELLS = (
    "Unknown labels need one. Give --blank-labels skip to leave those rows out, or --blank-labels no to read "
    "the cells as 'no'."
)


def check_features(estimator: Any, X: Any, *, reset: bool) -> Matrix:
    """Checks `X` and returns it as a float64 `Matrix`, without a copy if it already is one."""
    if _needs_no_conversion(estimator, X, reset):
        if reset:
            estimator.n_features_in_ = X.shape[1]
        return _canonical(X) if sparse.issparse(X) else X
    if hasattr(X, "dtypes") and hasattr(X, "columns"):
        _refuse_text_columns(X)
    finite = "allow-nan" if get_tags(estimator).input_tags.allow_nan else True
    X = validate_data(
        estimator, X, reset=reset, accept_sparse="csr", dtype=np.float64, order="C", ensure_all_finite=finite
    )
    return _canonical(X) if sparse.issparse(X) else X


def require_room_for_labels(estimator: Any, shape: tuple[int, int]) -> None:
    """Raises if `estimator` would make the labels dense, and they would not fit in memory."""
    if not getattr(estimator, "_takes_sparse_labels", False):
        advice = f"{type(estimator).__name__} needs one. Use --method weave, which keeps labels sparse."
        # scikit-learn's estimators are given 64-bit integers.
        require_room_for_array(shape, advice, 3 if hasattr(estimator, "_takes_sparse_labels") else 9)


def has_unknown(Y: Matrix) -> bool:
    """Whether an array or sparse matrix of labels has NaN, which marks a cell as unknown."""
    values = Y.data if sparse.issparse(Y) else Y
    return bool(values.dtype.kind == "f" and np.isnan(values).any())


def split_unknown(Y: Any) -> tuple[Any, Array | None]:
    """`Y` with "no" in place of NaN, and an n × q mask of those cells; or `Y` itself and None."""
    if sparse.issparse(Y):
        values = None
        if has_unknown(Y.tocsr()):
            require_room_for_array(Y.shape, _WITHOUT_UNKNOWN_CELLS, bytes_per_cell=12)
            values = Y.toarray()
    else:
        try:
            values = Y.to_numpy(np.float32, na_value=np.nan) if hasattr(Y, "iloc") else np.asarray(Y)
        except (ValueError, TypeError):
            values = None  # `check_labels` names the fault.
    if values is None or not values.ndim or not has_unknown(values):
        return Y, None
    unknown = np.isnan(values)
    return np.where(unknown, -1 if (values == -1).any() else 0, values), unknown.reshape(len(values), -1)


def split_sparse_unknown(Y: Any) -> tuple[Matrix, Matrix | None]:
    """As `split_unknown`, but gives checked labels and their mask as CSR matrices."""
    if sparse.issparse(Y) and has_unknown(Y := sparse.csr_array(Y)):
        Y = _canonical(Y)
        missing = np.isnan(Y.data)
        Y, unknown = keep_cells(Y, ~missing), keep_cells(Y, missing, missing)
    else:
        Y, unknown = split_unknown(Y)
    return check_sparse_labels(Y, np.shape(Y)[0]), None if unknown is None else sparse.csr_array(unknown)


def check_labels(Y: Any, n_rows: int) -> Array:
    """`Y` as a C-ordered n × q array of uint8. Takes 0/1, booleans or ±1; a vector is one label."""
    if Y is None:
        raise UserError("Training requires y to be passed, but the target y is None.")
    integers = type(Y) is np.ndarray and Y.ndim == 2 and len(Y) == n_rows and Y.size and Y.dtype.kind in "biu"
    if integers and Y.max() <= 1 and (Y.dtype.kind != "i" or Y.min() >= 0):
        return np.ascontiguousarray(Y, dtype=np.uint8)
    if sparse.issparse(Y) and (labels := _as_csr_labels(Y, n_rows)) is not None:
        return labels.toarray()
    if split_unknown(Y)[1] is not None:
        raise UserError(
            "Input y contains NaN, which marks a label as unknown. Only Weave learns from partly unknown "
            "labels. For another method, leave those rows out, or put 0 where you mean 'no'."
        )
    try:
        Y = check_array(dense(Y), ensure_2d=False, dtype="numeric", input_name="y")
    except (ValueError, TypeError) as error:
        raise UserError(
            f"Y must be a rows × labels matrix of 0 and 1. Turn lists of tags into one with "
            f"scikit-learn's MultiLabelBinarizer, or use labelweave.read_dataset. ({error})"
        ) from error
    if Y.ndim == 1:
        Y = Y[:, None]
    if len(Y) != n_rows:
        raise UserError(f"X and Y have inconsistent numbers of samples: {n_rows} and {len(Y)} rows.")
    on = Y == 1
    if not ((on | (Y == 0)).all() or (on | (Y == -1)).all()):
        found = ", ".join(f"{value:g}" for value in np.unique(Y)[:5].astype(float))
        raise UserError(
            f"Unknown label type: Y must hold only 0 and 1, one column for each label, but it has {found}. "
            "Only binary classification is supported for each label, not classes or continuous values."
        )
    return np.ascontiguousarray(on).view(np.uint8)


def check_sparse_labels(Y: Any, n_rows: int) -> Matrix:
    """`Y` as a CSR matrix of uint8. Valid sparse labels are never made dense."""
    if sparse.issparse(Y) and (labels := _as_csr_labels(Y, n_rows)) is not None:
        return labels
    Y = check_labels(Y, n_rows)
    q = Y.shape[1]
    cells = np.flatnonzero(Y.view(bool))
    starts = np.searchsorted(cells, np.arange(n_rows + 1) * q)
    indices = (cells % q).astype(np.int32), starts.astype(np.int32)
    return sparse.csr_array((np.ones(len(cells), np.uint8), *indices), shape=Y.shape)


def _as_csr_labels(Y: Any, n_rows: int) -> Matrix | None:
    """Sparse n × q 0/1 labels as CSR, or else None, so that the dense checks can name the fault."""
    if Y.ndim != 2 or Y.shape[0] != n_rows or not Y.shape[1]:
        return None
    Y = _canonical(Y)
    return Y.astype(np.uint8, copy=False) if (Y.data == 1).all() else None


def _needs_no_conversion(estimator: Any, X: Any, reset: bool) -> bool:
    """Whether scikit-learn's checks would change nothing. They cost more than predicting one row."""
    if type(X) not in (np.ndarray, sparse.csr_array) or X.dtype != np.float64 or X.ndim != 2 or 0 in X.shape:
        return False
    if hasattr(estimator, "feature_names_in_") or not (reset or X.shape[1] == estimator.n_features_in_):
        return False
    values = X.data if sparse.issparse(X) else X
    return bool(values.flags.c_contiguous and np.isfinite(np.vdot(values, values)))


def _refuse_text_columns(frame: Any) -> None:
    for name, dtype in zip(frame.columns, frame.dtypes, strict=True):
        if getattr(getattr(getattr(dtype, "categories", dtype), "dtype", dtype), "kind", "f") in "OUSMm":
            try:
                if dtype.kind not in "Mm":
                    frame[name].astype(float)
                    continue
            except (ValueError, TypeError):
                pass
            raise UserError(
                f"Column {name!r} is not numeric. Estimators take numbers; labelweave.flows.train "
                "takes a table with text, categories and dates."
            )


def _canonical(X: Any) -> Matrix:
    if not isinstance(X, sparse.csr_array):
        X = sparse.csr_array(X)
    if not X.has_canonical_format or not X.data.all():
        X = X.copy()
        X.sum_duplicates()
        X.eliminate_zeros()
    # One index type means that each kernel is compiled once.
    if X.indices.dtype != np.int32 and max(X.nnz, *X.shape) < 2**31:
        X = sparse.csr_array((X.data, X.indices.astype(np.int32), X.indptr.astype(np.int32)), shape=X.shape)
    return X
