"""The flows give a model with sparse predictions the results of its dense twin, and never widen them."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from labelweave import LLSF, CCkEL, MLkNN, RAkEL, Tagger, UserError, read_dataset
from labelweave.core import metrics
from labelweave.core.parallel.fingerprint import Fingerprints
from labelweave.data import dataset as dataset_module
from labelweave.data.io.formats import read_tables
from labelweave.data.io.table import Request
from labelweave.data.options import DataOptions
from labelweave.data.safeguards.leaks import find_leaks
from labelweave.flows import audit, compare, evaluate, predict, retrain, train, tune
from labelweave.report import analysis
from labelweave.report.drift import Totals, measure_drift
from labelweave.service.openapi import describe_api
from labelweave.service.served_model import ServedModel
from tests.core.test_sparse_predictions import shortlisted
from tests.flows.tables import DIRECT
from tests.shortlists import Centroids, tagged_texts

OLD, NEW = tagged_texts(200, 40), tagged_texts(90, 44, seed=1)
READ = {"labels": "tags", "options": {"types": {"text": "text"}}, **DIRECT}


@pytest.fixture(scope="module")
def twins():
    return [train(OLD, method=Centroids(as_arrays=as_arrays), **READ) for as_arrays in (False, True)]


@pytest.fixture(scope="module")
def wide():
    """A model of more labels than get a column each, and some of its rows."""
    frame = tagged_texts(700, 4100, tags_a_row=7)
    return train(frame, method=Centroids(threshold=0.3), **READ), frame[:30]


def test_evaluation_equals_the_dense_one_and_hides_what_a_shortlist_spoils(twins, tmp_path):
    found, expected = (
        evaluate(NEW, tmp_path, model=twins[0], **DIRECT),
        evaluate(NEW, model=twins[1], **DIRECT),
    )
    for name in ("micro_f1", "macro_f1", "hamming_loss", "subset_accuracy", "one_error"):
        assert found["mean"][name] == pytest.approx(expected["mean"][name]) and found["mean"][name] > 0
        assert found["interval"][name] == pytest.approx(expected["interval"][name])
    assert pd.DataFrame(found["labels"]).equals(pd.DataFrame(expected["labels"]))
    assert found["baseline"] == pytest.approx(expected["baseline"], abs=0.01, rel=0.01)

    test = read_dataset(NEW, like=twins[0])
    scores, counts = twins[0].predict_all(test).scores, read_dataset(OLD, "tags").Y.sum(axis=0)
    weights = metrics.inverse_propensities(np.pad(counts, (0, len(test.unseen_labels))), len(OLD))
    assert found["top_k"]["mean"] == pytest.approx(metrics.top_k_metrics(test.Y, scores, weights))
    assert found["shortlist"]["recall"] == pytest.approx((scores.toarray()[test.Y == 1] > 0).mean())
    page = (tmp_path / "report.html").read_text()
    assert "Propensity-scored nDCG" in page and ">Ranking loss<" not in page and "shortlist" not in expected


@pytest.mark.parametrize("seed", range(3))
def test_suspects_and_bands_follow_from_sparse_cells(seed):
    rng = np.random.default_rng(seed)
    Y = (rng.random((400, 8)) < 0.2).astype(np.float32)
    scores = np.where(Y == 1, 0.9, 0.05 * (rng.random(Y.shape) < 0.5))
    scores[:3], Y[:3] = 0, 0
    Y[0, 1], scores[1, 2], scores[2, 3], Y[2, 3] = 1, 0.9, 0.9, np.nan
    found = analysis.suspect_cells(sparse.csr_array(Y), sparse.csr_array(scores))
    assert {cell[:2] for cell in found} == {(0, 1), (1, 2)}

    Y, labels, _ = shortlisted(seed)
    common, rare = analysis.frequency_bands(np.repeat([50, 3], 6), Y, sparse.csr_array(labels))
    assert (common.fewest, common.most, common.labels, rare.fewest) == (10, 50, 6, 1)
    assert rare.f1 == pytest.approx(metrics.label_metrics(Y[:, 6:], labels[:, 6:])["micro_f1"])


def test_predictions_equal_the_dense_ones(twins):
    found, expected = (predict(model, NEW, scores=True, explain=True, top=1, **DIRECT) for model in twins)
    assert found["because"].map(len).sum() > 50
    pd.testing.assert_frame_equal(found, expected)
    row = NEW.iloc[0].to_dict()
    assert twins[0].predict(row, True, explain=True, top=1) == twins[1].predict(
        row, True, explain=True, top=1
    )


@pytest.mark.slow
def test_workbooks_equal_the_dense_ones(twins, tmp_path):
    for at, model in enumerate(twins):
        predict(model, NEW, tmp_path / f"{at}.xlsx", **DIRECT)
    found, expected = (next(read_tables(tmp_path / f"{at}.xlsx", Request(DataOptions()))) for at in range(2))
    assert len(found) == len(NEW) and found.cells == expected.cells


def test_scores_of_very_many_labels_are_the_shortlist(wide, tmp_path):
    model, rows = wide
    scores = model.predict_all(rows).scores
    expected = {
        model.label_names[c]: score for c, score in zip(scores[[0]].indices, scores[[0]].data, strict=True)
    }
    result = predict(model, rows, tmp_path / "p.jsonl", scores=True, **DIRECT)
    first = json.loads((tmp_path / "p.jsonl").read_text().splitlines()[0])
    assert first["scores"] == sorted(first["scores"], reverse=True) and len(first) < 10
    assert dict(zip(first["scored_labels"], first["scores"], strict=True)) == pytest.approx(
        expected, abs=1e-6
    )
    assert model.predict(rows.iloc[0].to_dict(), scores=True)["scores"] == pytest.approx(expected)
    assert list(model.predict(rows[:0], scores=True)) == list(model.predict(rows, scores=True))
    assert len(result["drift"]["labels"]) < 300


def test_a_rare_label_that_drifts_is_listed(wide):
    model = wide[0]
    counts = np.array(model.summary["label_counts"])
    rare = counts.argmin()
    counts[rare] = 300
    drifted = [
        rate["label"] for rate in measure_drift(model, Totals(counts, 700))["labels"] if rate["drifted"]
    ]
    assert drifted == [model.label_names[rare]]


def test_the_server_takes_many_rows_and_lists_no_labels(wide):
    served = ServedModel(wide[0])
    served.warm_up()
    assert served.most_rows == 1000 and len(json.dumps(describe_api(served, False))) < 10_000


@pytest.mark.parametrize("corrected", [False, True])
def test_retraining_equals_the_dense_one(twins, tmp_path, corrected):
    data = OLD.assign(tags=OLD["tags"].str.replace("t0|", "t1|")) if corrected else pd.concat([OLD, NEW])
    results = []
    for at, model in enumerate(twins):
        model.save(path := tmp_path / f"{at}.model")
        result = retrain(data, path, metric="ps_precision_at_1", min_new_rows=5, **DIRECT)
        results.append({name: value for name, value in result.items() if name not in ("model", "message")})
    assert results[0] == results[1] and results[0]["metric"] == "ps_precision_at_1"
    assert results[0]["corrected_rows"] == corrected * OLD["tags"].str.contains("t0|", regex=False).sum()


@pytest.mark.slow
def test_tuning_for_a_metric_at_k():
    model = tune(OLD, method=Centroids(), space={"length": [1, 5]}, metric="precision_at_3", folds=2, **READ)
    assert model.summary["tuning"]["best"] == {"length": 5}


@pytest.mark.slow
def test_comparing_gives_no_verdict_on_what_a_shortlist_spoils(twins, tmp_path):
    result = compare(NEW, tmp_path, models={"sparse": twins[0], "dense": twins[1]}, **DIRECT)
    gaps = result["differences"]["dense"]
    assert gaps["micro_f1"]["difference"] == 0 and np.isnan(gaps["coverage"]["difference"])
    assert "Precision at 3" in (tmp_path / "report.html").read_text()
    study = compare(OLD, methods={"sparse": Centroids(), "dense": Centroids(as_arrays=True)}, folds=2, **READ)
    means = next(iter(study["mean"].values()))
    assert np.isnan(means["dense"]["coverage"]) and means["dense"]["micro_f1"] == means["sparse"]["micro_f1"]


def test_tagger_takes_and_gives_sparse_matrices():
    dataset = read_dataset(OLD, "tags")
    tagger = Tagger(Centroids()).fit(OLD["text"], dataset.truth)
    scores = tagger.predict_scores(OLD["text"])
    np.testing.assert_array_equal(
        tagger.predict_top_k(OLD["text"], 1).max(axis=1).toarray(), scores.max(axis=1)
    )
    np.testing.assert_array_equal(tagger.predict(OLD["text"]), scores > 0.4)


@pytest.mark.parametrize("unknown", [False, True])
def test_the_fingerprint_is_that_of_the_dense_labels_until_they_are_too_many(monkeypatch, unknown):
    dataset = read_dataset(tagged_texts(700, 500), "tags")
    if unknown:
        dataset = dataset.relabelled(np.where(np.eye(700, 500), np.nan, dataset.Y))
    released = Fingerprints()([dataset.row_hashes(), dataset.Y, dataset.label_names])
    assert dataset.fingerprint() == released
    monkeypatch.setattr(dataset_module, "_MOST_CELLS_TO_HASH", 1000)
    other = dataset.relabelled(dataset.Y[::-1])
    for stored in (released, dataset.fingerprint()):
        assert dataset.has_fingerprint(stored) and not other.has_fingerprint(stored)
    assert dataset.fingerprint() != released


@pytest.mark.slow
def test_what_would_not_fit_is_refused_with_a_way_out():
    X, Y = sparse.eye_array(10**6, format="csr"), sparse.eye_array(10**6, dtype=np.uint8, format="csr")
    for method in (MLkNN, LLSF, RAkEL, CCkEL):
        with pytest.raises(UserError, match="--method weave"):
            method().fit(X, Y)
    model = Centroids().fit(X, Y)
    with pytest.raises(UserError, match="predict_top_k"):
        model.predict(X)
    assert (model.predict_top_k(X, 3) != Y).nnz == 0


@pytest.mark.parametrize(("with_own_word", "is_leak"), [(3, False), (100, True)])
def test_a_few_of_many_labels_may_have_a_word_of_their_own(with_own_word, is_leak):
    tags = np.arange(3000) % 300
    texts = [f"word{tag} here" if tag < with_own_word else "nothing here" for tag in tags]
    dataset = read_dataset(
        pd.DataFrame({"id": range(3000), "text": texts, "tags": tags}), "tags", types={"text": "text"}
    )
    assert bool(find_leaks(dataset)) == is_leak


@pytest.mark.slow
def test_an_audit_of_too_many_labels_is_refused():
    with pytest.raises(UserError, match="5,000 of these rows have 4,"):
        audit(tagged_texts(5000, 4100), encoder="none", **READ)
