"""Reading ARFF beside liac-arff, and the memory of prediction as the file grows."""

import gzip
import re
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet
from scipy import sparse

from benchmarks.harness import TEN, Row, cpu_seconds, data_file
from labelweave import LLSF, read_dataset
from labelweave.core.arrays import dense
from labelweave.data.dataset import Dataset
from labelweave.data.model import fit_model
from labelweave.data.model_file import save_model

_SPARSE_FILES = ("medical", "enron", "slashdot", "bibtex")
_CHUNK_ROWS = 10_000
# Linux counts a parent's memory in its child's `ru_maxrss`, but not in VmHWM.
_PREDICT = """
import re, sys
from pathlib import Path
from labelweave.flows import predict
predict(*sys.argv[1:4], direct=True, workers=1)
print(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])
"""


def arff_reading(quick: bool) -> list[Row]:
    """Both read the unpacked file into a matrix of numbers. Quality is the share of equal values."""
    rows = {kind: Row(f"reading {kind} ARFF", "liac-arff", 5) for kind in ("dense", "sparse")}
    with tempfile.TemporaryDirectory() as folder:
        for name in ("emotions", "medical") if quick else TEN:
            path = Path(folder) / f"{name}.arff"
            text = gzip.decompress(data_file(f"{name}.arff.gz").read_bytes())
            # liac-arff refuses a comment at the end of the relation's line.
            path.write_bytes(re.sub(rb"(?m)^(@relation '.*') *%.*", rb"\1", text))
            if data_file(f"{name}.xml").exists():
                shutil.copy(data_file(f"{name}.xml"), folder)
            ours, dataset = cpu_seconds(partial(read_dataset, path))
            theirs, matrix = cpu_seconds(partial(_read_with_liac, path, name in _SPARSE_FILES))
            row = rows["sparse" if name in _SPARSE_FILES else "dense"]
            row.ratios[name] = theirs / ours
            row.quality[name] = _agreement(dataset, matrix), 1.0
    return list(rows.values())


def prediction_memory(quick: bool) -> list[Row]:
    """The peak memory of `predict` for a small file over that for one of ten times the rows."""
    small = 20_000 if quick else 200_000
    row = Row(f"peak memory, predicting {10 * small:,} rows", f"{small:,} rows", 1 / 1.2)
    peaks = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        save_model(fit_model(read_dataset(_made_up_rows(0), "tags"), LLSF()), folder / "model")
        for suffix in ("csv",) if quick else ("csv", "parquet", "jsonl"):
            few, many = (_peak_kilobytes(folder, suffix, count) for count in (small, 10 * small))
            row.ratios[suffix] = few / many
            peaks.append(f"{suffix} {few / 1024:.0f} and {many / 1024:.0f} MB")
    row.note = "; ".join(peaks)
    return [row]


def _read_with_liac(path: Path, is_sparse: bool) -> object:
    import arff

    with path.open(encoding="utf-8") as stream:
        loaded = arff.load(stream, encode_nominal=True, return_type=arff.COO if is_sparse else arff.DENSE)
    if not is_sparse:
        return np.array(loaded["data"], dtype=float)
    values, rows, columns = loaded["data"]
    return sparse.csr_array((values, (rows, columns)), (max(rows) + 1, len(loaded["attributes"])), float)


def _agreement(dataset: Dataset, matrix: object) -> float:
    kinds = np.array(dataset.layout.kinds)
    theirs = dense(matrix)[
        :, np.r_[np.flatnonzero(~np.isin(kinds, ("label", "id"))), np.flatnonzero(kinds == "label")]
    ]
    return float(np.mean(np.hstack([dense(dataset.features.values), dataset.Y]) == theirs))


def _made_up_rows(start: int) -> pd.DataFrame:
    rng = np.random.default_rng(start)
    amount, age = rng.normal(size=(2, _CHUNK_ROWS)).round(3)
    return pd.DataFrame(
        {
            "id": np.arange(start, start + _CHUNK_ROWS),
            "amount": amount,
            "age": age,
            "channel": rng.choice(["email", "chat", "phone"], _CHUNK_ROWS),
            "tags": np.char.add(np.where(amount > 0, "billing,", ""), np.where(age > 1, "old", "")),
        }
    )


def _peak_kilobytes(folder: Path, suffix: str, count: int) -> int:
    path = folder / f"rows.{suffix}"
    chunks = map(_made_up_rows, range(0, count, _CHUNK_ROWS))
    if suffix == "parquet":
        parquet.write_table(pa.concat_tables(map(pa.Table.from_pandas, chunks)), path)
    else:
        with path.open("w", encoding="utf-8") as stream:
            for number, chunk in enumerate(chunks):
                if suffix == "csv":
                    chunk.to_csv(stream, index=False, header=not number)
                else:
                    chunk.to_json(stream, orient="records", lines=True)
    command = [sys.executable, "-c", _PREDICT, folder / "model", path, folder / "predictions.csv"]
    return int(subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()[-1])


BENCHMARKS = {"arff": arff_reading, "memory": prediction_memory}
