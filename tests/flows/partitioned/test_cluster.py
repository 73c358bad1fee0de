"""Partitions on worker processes: read there, sent there, and read again after a worker's death."""

import logging
import os
import signal

import dask.dataframe as dd
import pandas as pd
import pytest
from distributed import Client, LocalCluster

from labelweave.core.weave.experts.partitioned import network
from labelweave.core.weave.inputs import shards
from labelweave.core.weave.shortlist import sizes
from labelweave.data.partitions.source import Piece
from labelweave.flows import predict, train
from labelweave.flows.batch import inbox
from tests.flows.partitioned.tables import QUICK, saved_in_parts, texts
from tests.shortlists import tagged_texts

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": logging.CRITICAL}
    with LocalCluster(n_workers=2, threads_per_worker=1, memory_limit=0, **options) as cluster:  # noqa: SIM117
        with Client(cluster, set_as_default=False) as client:
            yield client


def in_this_process_alone(frame, name):
    for first in range(0, len(frame), 200):
        frame[first : first + 200].to_parquet(f"memory://{name}/part{first}.parquet", index=False)
    return f"memory://{name}"


def test_the_model_is_the_same_wherever_the_rows_are_read_and_if_a_worker_dies(
    client, tmp_path, monkeypatch, caplog
):
    frame, test = texts(1400), texts(100, seed=1)
    data = saved_in_parts(frame, tmp_path)
    expected = train(data, **QUICK, direct=True, fresh=True).predict(test, scores=True)

    def predictions(source):
        return train(source, **QUICK, cluster=client, fresh=True).predict(test, scores=True)

    assert predictions(in_this_process_alone(frame, "training")).equals(expected)
    assert "sends the rows" in caplog.text

    # From here on, a read in the job's own process would fail.
    monkeypatch.delattr(Piece, "read")
    assert predictions(dd.from_pandas(frame, npartitions=7)).equals(expected)
    workers, sum_in_pairs = list(client.run(os.getpid).values()), network._sum_in_pairs

    def sum_and_kill(*arguments):
        change = sum_in_pairs(*arguments)
        change.wait()
        if len(workers) == 2:
            (holder, *_) = client.who_has(change.future)[change.future.key]
            workers.remove(pid := client.run(os.getpid)[holder])
            os.kill(pid, signal.SIGKILL)
        return change

    monkeypatch.setattr(network, "_sum_in_pairs", sum_and_kill)
    assert predictions(data).equals(expected) and len(workers) == 1


def test_workers_write_predictions_where_they_can(client, tmp_path, monkeypatch):
    frame = texts(500)
    model = train(frame, labels="tags", method="llsf", direct=True)
    expected, data = model.predict(frame)["labels"].tolist(), saved_in_parts(frame, tmp_path / "in")
    options = {"cluster": client, "out_format": "parquet"}
    predict(model, f"{data}/*.parquet", "memory://predictions", **options)
    assert list(map(list, pd.read_parquet("memory://predictions")["labels"])) == expected

    monkeypatch.delattr(Piece, "read")
    monkeypatch.delattr("labelweave.data.output._ParquetWriter")
    predict(model, f"{data}/*.parquet", tmp_path / "out", **options)
    assert list(map(list, pd.read_parquet(tmp_path / "out")["labels"])) == expected

    monkeypatch.setattr(inbox, "LEAST_BYTES_FOR_WORKERS", 0)
    monkeypatch.setattr(inbox, "SETTLING_SECONDS", 0)
    (tmp_path / "in" / "part9.parquet").write_text("PAR1, and then cut short")
    result = predict(model, data, tmp_path / "each", **options)
    assert list(result["failed"]) == ["part9.parquet"]
    written = pd.concat(pd.read_parquet(entry["out"]) for entry in result["predicted"].values())
    assert list(map(list, written["labels"])) == expected
    assert not predict(model, data, tmp_path / "each", **options)["predicted"]


def test_a_label_tree_grows_from_shards_on_the_workers_as_it_does_here(client, monkeypatch):
    frame, test = tagged_texts(400, 130), tagged_texts(50, 130, seed=1)
    monkeypatch.setattr(sizes, "NEVER_SCORED", 100)
    expected = train(frame, labels="tags", direct=True, fresh=True)
    monkeypatch.setattr(shards, "_FEWEST_VALUES", 0)
    model = train(frame, labels="tags", cluster=client, fresh=True)
    assert model.shortlists_labels
    assert model.predict(test, scores=True).equals(expected.predict(test, scores=True))
