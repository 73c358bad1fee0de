"""What is read from partitions, beside what reading the same data whole gives."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from labelweave import read_dataset
from labelweave.core.errors import UserError
from labelweave.core.runner import SerialRunner
from labelweave.data.dataset import first_request
from labelweave.data.options import DataOptions
from labelweave.data.partitions import planning
from labelweave.data.partitions.mixing import alike_partitions
from labelweave.data.partitions.rows import Apart
from labelweave.data.safeguards.row_filter import RowFilter
from tests.flows.partitioned.tables import counts_of, saved_in_parts, surveyed, texts

RUNNER = SerialRunner()


def whole_counts(data, **options):
    whole = read_dataset(data, labels="tags", **options)
    return len(whole), dict(zip(whole.label_names, whole.labels.counts().tolist(), strict=True))


def rows_in(data, parts, *conditions):
    reading = data.where(RUNNER, *conditions).reading if conditions else data.reading
    found = (reading.rows_of(data.source.deliver(part, RUNNER).result())[2] for part in parts)
    return [rows for rows in found if rows]


@pytest.mark.parametrize("kind", ["folder", "row group", "glob", "dask", "frame"])
def test_every_kind_of_source_gives_the_counts_of_the_whole_and_the_same_sample(kind, tmp_path):
    frame = texts(900)
    frame.loc[899, "tags"] = "late|t1"
    data = {
        "folder": lambda: saved_in_parts(frame, tmp_path, 70),
        "row group": lambda: saved_in_parts(frame, tmp_path, 900),
        "glob": lambda: saved_in_parts(frame, tmp_path, 450, "csv"),
        "dask": lambda: dd.from_pandas(frame, npartitions=2),
        "frame": lambda: frame,
    }[kind]()
    found = surveyed(data)
    assert (len(found), counts_of(found)) == whole_counts(frame)
    assert found.sample.label_names == ["late", "t0", "t1", "t2", "t3"]
    assert max(sum(len(piece.rows) for piece in part) for part in found.source.partitions) <= 200
    assert 110 < len(found.sample) < 190
    assert found.sample.column("text").tolist() == frame["text"][found.survey.positions].tolist()
    assert found.fingerprint() == surveyed(frame[::-1]).fingerprint() != surveyed(frame[1:]).fingerprint()


def test_only_the_size_decides_whether_a_source_is_partitioned(tmp_path, monkeypatch):
    data, request = saved_in_parts(texts(900), tmp_path), first_request(DataOptions())
    monkeypatch.setattr(planning, "_SURELY_SMALL_BYTES", 0)
    monkeypatch.setattr(planning, "MOST_ROWS_READ_WHOLE", 900)
    assert planning.plan(data, request, RUNNER) is None
    monkeypatch.setattr(planning, "MOST_ROWS_READ_WHOLE", 899)
    assert planning.plan(data, request, RUNNER).rows == 900
    assert planning.plan(data, request, RUNNER, partitioned=False) is None


@pytest.mark.parametrize("same_texts", [True, False])
def test_ids_in_several_files_are_settled_as_when_they_are_read_whole(same_texts, tmp_path):
    frame = texts(600).assign(id=[f"r{n}" for n in range(600)])
    later = frame[150:450:2].assign(tags="t0|fixed")
    later["text"] = later["text"] if same_texts else texts(150, seed=1)["text"].to_numpy()
    data = saved_in_parts(pd.concat([frame, later, later[:20].assign(tags="again")]), tmp_path, 150, "csv")
    found = surveyed(data)
    assert (len(found), counts_of(found)) == whole_counts(data)
    assert len(found) == (600 if same_texts else 750)


def test_blank_rows_weights_and_rules_count_as_in_the_whole(tmp_path):
    frame = texts(1000).assign(w=np.arange(1000) % 3)
    frame.loc[200:799, "tags"] = ""
    frame.loc[998, "tags"] = "late"
    options = {"blank_labels": "skip", "weight": "w", "rules": {"implies": {"late": ["t0", "t1"]}}}
    found = surveyed(saved_in_parts(frame, tmp_path, 100), **options)
    assert (len(found), counts_of(found)) == whole_counts(frame, **options)
    assert len(found.sample) > 120
    assert found.sample.labels.weights.tolist() == frame["w"][found.survey.positions].tolist()


def test_a_column_that_copies_the_labels_is_left_out(tmp_path):
    frame = texts(600)
    found = surveyed(saved_in_parts(frame.assign(topics=frame["tags"]), tmp_path))
    assert found.sample.layout.named("ignored") == ["topics"] and not found.sample.features.names


def test_a_bad_cell_is_named_by_its_file_and_line(tmp_path):
    frame = texts(1400).assign(size=np.arange(1400) % 97 * 1.5).astype({"size": object})
    frame.loc[1399, "size"] = "many"
    with pytest.raises(UserError, match=r"part1.csv, line 701, column 'size'"):
        surveyed(saved_in_parts(frame, tmp_path, 700, "csv"), types={"size": "number"})


def test_a_file_without_labels_or_one_that_changes_is_refused(tmp_path):
    data = saved_in_parts(texts(600), tmp_path, suffix="csv")
    found = surveyed(data)
    texts(200)[["text"]].to_csv(tmp_path / "part2.csv", index=False)
    with pytest.raises(UserError, match=r"part2.csv has changed since the job began"):
        found.where(RUNNER, Apart(np.zeros(0, np.uint64), None))
    with pytest.raises(UserError, match=r"part2.csv lacks the labels"):
        surveyed(data)


def test_held_out_rows_take_their_copies_and_groups_with_them(tmp_path):
    frame = texts(500).assign(customer=[f"c{n % 250}" for n in range(500)])
    frame = pd.concat([frame, frame.assign(customer="")], ignore_index=True)
    found = surveyed(saved_in_parts(frame, tmp_path), group="customer")
    held = frame.iloc[found.survey.positions[::5]]
    is_apart = ~frame["text"].isin(held["text"]) & ~frame["customer"].isin(set(held["customer"]) - {""})
    kept = rows_in(found, found.source.partitions, found.apart_from(np.arange(0, len(found.sample), 5)))
    assert np.concatenate([rows.positions for rows in kept]).tolist() == frame.index[is_apart].tolist()


def test_sorted_files_are_mixed_and_others_are_not(tmp_path):
    frame = texts(1000)
    found = surveyed(saved_in_parts(frame, tmp_path / "shuffled"))
    assert alike_partitions(found.source, found.survey.tallies, found.total)[0] == found.source.partitions
    found = surveyed(saved_in_parts(frame.sort_values("tags"), tmp_path / "sorted"))
    parts = rows_in(found, alike_partitions(found.source, found.survey.tallies, found.total)[0])
    assert sorted(np.concatenate([rows.positions for rows in parts])) == list(range(1000))
    for rows in parts:
        np.testing.assert_allclose(
            rows.dataset.labels.counts() / 200, found.total.positives / 1000, atol=0.03
        )


def test_the_row_filter_holds_every_key_and_few_others():
    added, others = np.random.default_rng(0).integers(2**64, size=(2, 50_000), dtype=np.uint64)
    seen = RowFilter.for_rows(len(added))
    seen.add(added)
    assert seen.holds(added).all()
    assert seen.holds(others).mean() == pytest.approx(seen.false_share, rel=0.25)
    assert seen.false_share < 1 / 190
