"""Folders that are one table: partitioned Parquet, Delta, and those that are refused."""

import sys

import fsspec
import pandas as pd
import pyarrow as pa
import pytest

from labelweave import UserError, read_dataset
from labelweave.data.io.formats import is_table_folder

FRAME = pd.DataFrame(
    {"id": range(12), "x": [0.5, 1.5] * 6, "shop": ["007", "a/b c", None] * 4, "tags": ["a", "b", "a,b"] * 4}
)


@pytest.fixture
def lake(tmp_path):
    """A Delta table whose first four rows were deleted, and whose row 5 was corrected."""
    deltalake = pytest.importorskip("deltalake")
    path = tmp_path / "lake"
    for start in (0, 4, 8):
        rows = pa.Table.from_pandas(FRAME[start : start + 4], preserve_index=False)
        deltalake.write_deltalake(path, rows, partition_by=["shop"], mode="append")
    table = deltalake.DeltaTable(path)
    table.delete("id < 4")
    table.update(new_values={"x": 9.5}, predicate="id = 5")
    return path


def test_a_delta_table_has_only_its_current_rows_and_in_one_order(lake):
    data = read_dataset(lake, "tags")
    found = dict(
        zip(map(int, data.ids), zip(data.column("x"), data.column("shop"), strict=True), strict=True)
    )
    assert len(data) == 8 and is_table_folder(lake)
    assert found == {i: (9.5 if i == 5 else FRAME.x[i], ["007", "a/b c", ""][i % 3]) for i in range(4, 12)}
    for _ in range(5):
        assert read_dataset(lake, "tags", format="parquet").ids.tolist() == data.ids.tolist()


def test_the_files_of_a_delta_table_are_never_read_without_its_log(lake, monkeypatch):
    for folder in (lake.parent, lake / "shop=007"):
        with pytest.raises(UserError, match="files of the Delta table 'lake'"):
            read_dataset(folder, "tags")
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(UserError, match=r"install labelweave\[delta\]"):
        read_dataset(lake, "tags")


@pytest.mark.parametrize(
    ("kind", "log"), [("Iceberg", "metadata/00001-a.metadata.json"), ("Hudi", ".hoodie/hoodie.properties")]
)
def test_iceberg_and_hudi_tables_are_refused(tmp_path, kind, log):
    for name in (log, "data/a.parquet"):
        (tmp_path / name).parent.mkdir()
        FRAME.to_parquet(tmp_path / name)
    assert is_table_folder(tmp_path)
    for folder in (tmp_path, tmp_path / "data"):
        with pytest.raises(UserError, match=f"the {kind} table"):
            read_dataset(folder, "tags")


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (["day=1/a.parquet"], True),
        (["part-0.snappy.parquet", "_SUCCESS"], True),
        (["part.0.parquet", "_metadata"], True),
        (["monday.parquet", "tuesday.parquet"], False),
        (["a=b.csv", "metadata/notes.json", "_SUCCESS.txt"], False),
        (["part-0.csv", "_SUCCESS"], False),
    ],
)
def test_a_table_is_told_from_a_folder_of_files(tmp_path, files, expected):
    for name in files:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert is_table_folder(tmp_path) == expected
    assert not is_table_folder(tmp_path / files[0])


def test_partitions_at_a_url_come_in_natural_order_as_they_were_written():
    shops = ["007", "9", "10", "__HIVE_DEFAULT_PARTITION__", "a%2Fb%20c"]
    for row, shop in enumerate(shops):
        with fsspec.open(f"memory://year=1/sales/shop={shop}/0.parquet", "wb") as stream:
            stream.write(FRAME[row : row + 1].drop(columns="shop").to_parquet())
    data = read_dataset("memory://year=1/sales", "tags", types={"shop": "category"})
    assert is_table_folder("memory://year=1/sales") and data.features.names == ["x", "shop"]
    assert data.column("shop").tolist() == ["007", "9", "10", "", "a/b c"]


def test_hidden_and_other_files_are_passed_over_and_a_damaged_part_is_named(tmp_path):
    root = tmp_path / "_exports" / "day=1"
    for name in ("b=2/part10.parquet", "b=2/part9.parquet", "_tmp/0.parquet", "b=2/.0.parquet"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        FRAME[:3].assign(x=len(name) + 0.5).to_parquet(root / name)
    (root / "README.txt").write_text("notes")
    data = read_dataset(root, "tags")
    assert data.column("x").tolist() == [17.5] * 3 + [18.5] * 3 and data.layout.names == [*FRAME, "b"]
    (root / "b=2/part11.parquet").write_text("cut")
    with pytest.raises(UserError, match=r"b=2/part11\.parquet is cut short"):
        read_dataset(root, "tags")
