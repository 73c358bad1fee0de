"""The main job on the embedded Prefect API and Dask cluster."""

import pytest

from labelweave import Weave
from labelweave.data.made_up import made_up_tickets
from labelweave.flows import evaluate, predict, train
from tests.flows.tables import read_predictions, saved


def test_results_are_the_same_direct_and_on_one_or_two_workers(tmp_path):
    data = saved(made_up_tickets(150), tmp_path / "tickets.csv")
    options = {"labels": "tags"}
    results = []
    for number, engine in enumerate([{"direct": True}, {"workers": 1}, {"workers": 2}]):
        model, out = tmp_path / f"{number}.model", tmp_path / f"{number}.csv"
        assert isinstance(train(data, model, **options, **engine, fresh=True).estimator, Weave)
        predict(model, data, out, scores=True, explain=True, **engine)
        results.append(read_predictions(out))
    assert results[0]["labels"].nunique() > 5
    assert results[0].equals(results[1])
    assert results[0].equals(results[2])

    direct, flow = (evaluate(data, folds=2, **options, direct=on, fresh=True)["mean"] for on in (True, False))
    assert flow == pytest.approx(direct, abs=1e-12)
