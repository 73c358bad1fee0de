"""Weave with many labels, beside Omikuji and napkinXC at their defaults.

    python -m benchmarks.many_labels [cooking | delicious | ROWSxLABELS ...] [--only METHOD ...]

Each method gets the same TF-IDF matrix, and runs in a process of its own, on one thread. Times are CPU
seconds, and leave out compiling and the passing of data through files. Peak memory includes the data.
"""

import argparse
import os
import pickle
import resource
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

from benchmarks.harness import print_table
from benchmarks.many_labels_data import Split, documents, load

CASES = ["cooking", "delicious", "20000x2000", "100000x10000", "200000x100000"]
_KS = (1, 3, 5)


class Result(NamedTuple):
    best: np.ndarray  # test rows × 5 labels
    fit_seconds: float
    predict_seconds: float
    model_bytes: int


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    started = time.process_time()
    return work(), time.process_time() - started


def weave(data: Split, folder: Path) -> Result:
    from labelweave import Weave
    from labelweave.core.label_matrices import top_labels

    for labels in (300, 6000):
        X, Y = documents(300, labels)
        Weave().fit(X, Y).predict_top_k(X, 5)
    model, fit = timed(lambda: Weave().fit(data.X, data.Y))
    top, predict = timed(lambda: model.predict_top_k(data.test_X, 5))
    with (folder / "weave").open("wb") as stream:
        pickle.dump(model, stream, protocol=5)
    return Result(top_labels(top, 5).labels, fit, predict, _size(folder / "weave"))


def omikuji(data: Split, folder: Path) -> Result:
    import omikuji
    from sklearn.datasets import dump_svmlight_file

    path = folder / "rows.txt"
    with path.open("wb") as stream:
        stream.write(b"%d %d %d\n" % (*data.X.shape, data.Y.shape[1]))
        dump_svmlight_file(normalize(data.X), data.Y, stream, multilabel=True)
    rows, reading = timed(lambda: omikuji.lib.load_omikuji_data_set(bytes(path), omikuji.ffi.NULL))
    omikuji.lib.free_omikuji_data_set(rows)
    model, fit = timed(lambda: omikuji.Model.train_on_data(str(path), n_threads=1))
    model.save(str(folder / "omikuji"))
    # Its makers advise this before predicting.
    model.densify_weights(0.1)
    X = normalize(data.test_X)
    pairs = [
        list(zip(X.indices[a:b].tolist(), X.data[a:b].tolist(), strict=True)) for a, b in pairwise(X.indptr)
    ]
    found, predict = timed(lambda: [model.predict(row, top_k=5) for row in pairs])
    best = np.array([[label for label, _ in row] for row in found])
    return Result(best, fit - reading, predict, _size(folder / "omikuji"))


def napkinxc(data: Split, folder: Path) -> Result:
    from napkinxc.models import PLT

    X, test_X = (sparse.csr_matrix(normalize(M), dtype=np.float32) for M in (data.X, data.test_X))
    labels = [row.tolist() for row in np.split(data.Y.indices, data.Y.indptr[1:-1])]
    model = PLT(str(folder / "napkinxc"), threads=1)
    _, fit = timed(lambda: model.fit(X, labels))
    model.predict(test_X[:1], top_k=5)
    best, predict = timed(lambda: model.predict(test_X, top_k=5))
    return Result(np.array(best), fit, predict, _size(folder / "napkinxc"))


METHODS = {"Weave": weave, "Omikuji": omikuji, "napkinXC": napkinxc}


def _size(path: Path) -> int:
    return sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())


def _save(case: str, folder: Path) -> None:
    (folder / "data").write_bytes(pickle.dumps(load(case)))


def _measure(method: str, folder: Path) -> list[str]:
    # The peers draw progress bars from compiled code.
    with (folder / "log").open("w") as log:
        os.dup2(log.fileno(), 1)
    data = pickle.loads((folder / "data").read_bytes())
    with threadpool_limits(1):
        result = METHODS[method](data, folder)
    n = len(result.best)
    hits = data.test_Y[np.repeat(np.arange(n), 5), result.best.ravel()].reshape(n, 5)
    return [
        " / ".join(f"{hits[:, :k].mean():.3f}" for k in _KS),
        f"{result.fit_seconds:.1f}",
        f"{1e6 * result.predict_seconds / n:,.0f}",
        f"{result.model_bytes / 1e6:,.0f}",
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f}",
    ]


def _alone(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def rows(cases: list[str], methods: list[str]) -> Iterator[list[str]]:
    for case in cases:
        with TemporaryDirectory() as folder:
            _alone(_save, case, Path(folder))
            yield from ([case, method, *_alone(_measure, method, Path(folder))] for method in methods)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--only", nargs="+", choices=METHODS, default=list(METHODS))
    arguments = parser.parse_args()
    header = ["data", "method", "precision at 1 / 3 / 5", "fit, s", "µs a row", "model, MB", "peak, GB"]
    print_table(header, rows(arguments.cases, arguments.only))
