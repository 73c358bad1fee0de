import asyncio
import logging
import threading

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from labelweave import LLSF, UserError, read_dataset
from labelweave.data.model import fit_model
from labelweave.service import limits
from labelweave.service.app import create_app
from labelweave.service.protocol import PredictRequest
from labelweave.service.served_model import ServedModel
from labelweave.service.server import bind
from labelweave.service.watcher import ModelWatcher
from tests.data.tables import tickets

FRAME = tickets(40)[["id", "text", "amount", "tags"]]
ROW = {"text": "the app crashes", "amount": 2500.0}


def trained(frame):
    return fit_model(read_dataset(frame, "tags"), LLSF())


@pytest.fixture(scope="module")
def model():
    return trained(FRAME)


@pytest.fixture
def watcher(model, tmp_path):
    model.save(tmp_path / "m")
    return ModelWatcher(tmp_path / "m")


def client(app):
    return httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost:8000")


def call(app, path="/predict", **request):
    method = "POST" if {"json", "content"} & set(request) else "GET"
    return asyncio.run(client(app).request(method, path, **request))


def metrics(app):
    families = text_string_to_metric_families(call(app, "/metrics").text)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_answers_and_schema_are_the_models_own(model, watcher):
    app, rows = create_app(watcher), [{"id": "a", **ROW}, {"text": None, "amount": None}]
    for asked in ({}, {"scores": True, "explain": True, "top": 2}):
        found = call(app, json={"rows": rows, **asked}).json()["predictions"]
        assert found == model.predict(rows, **asked)
    assert "bug" in found[0]["labels"] and found[1]["review"]
    schemas = call(app, "/openapi.json").json()["components"]["schemas"]
    assert schemas["Row"]["required"] == ["text", "amount"] and schemas["Label"]["enum"] == model.label_names
    assert set(found[0]) == set(schemas["Prediction"]["properties"])


def test_a_bad_or_ambiguous_request_does_not_touch_those_in_its_batch(model, watcher):
    amounts = [2500, "lots", "1.600", "2,5", 3]
    requests = [PredictRequest(rows=[{**ROW, "amount": amount}], scores=True) for amount in amounts]
    outcomes = watcher.current.predict(requests)
    assert "row 1, column 'amount'" in str(outcomes.pop(1))
    assert outcomes == [model.predict([{**ROW, "amount": a}], scores=True) for a in (2500, 1.6, 2.5, 3)]
    assert watcher.current.predict(requests[2:4]) == outcomes[1:3]


def test_bad_requests_are_refused_with_their_cause_and_not_logged(watcher, caplog, monkeypatch):
    async def endless():
        while True:
            yield b" " * 2**20

    caplog.set_level(logging.DEBUG, "labelweave")
    app = create_app(watcher)
    for request, status, words in [
        ({"json": {"rows": [{"text": "secret"}]}}, 422, "'amount'"),
        ({"json": {"rows": [{**ROW, "amount": "secret"}]}}, 422, "column 'amount'"),
        ({"json": {"rows": [{**ROW, "id": 2**70}]}}, 422, "'id'"),
        ({"json": {"rows": [{**ROW, "id": True}]}}, 422, "'id'"),
        ({"json": {"rows": [ROW], "score": True}}, 422, "score"),
        ({"content": b'{"rows": [secret'}, 422, "Invalid JSON"),
        ({"content": b"[" * 10_000}, 422, "Invalid JSON"),
        ({"json": {"rows": [ROW] * 1001}}, 413, "limit is 1,000"),
        ({"content": b"", "headers": {"content-length": str(2**30)}}, 413, "4 MB"),
        ({"content": endless()}, 413, "4 MB"),
    ]:
        response = call(app, **request)
        assert (response.status_code, words in response.json()["detail"]) == (status, True), response.text
    monkeypatch.setattr(LLSF, "_scores", lambda *_: int(ROW["text"]))
    assert call(app, json={"rows": [ROW]}).status_code == 500
    assert "ValueError" in caplog.text and "secret" not in caplog.text and ROW["text"] not in caplog.text


def test_overload_is_refused_and_waiting_requests_share_a_batch(watcher, monkeypatch):
    release, batches, predict = threading.Event(), [], ServedModel.predict

    def held(self, requests):
        batches.append(len(requests))
        release.wait(30)
        return predict(self, requests)

    async def burst(http):
        posts = [asyncio.create_task(http.post("/predict", json={"rows": [ROW]})) for _ in range(7)]
        refused, _ = await asyncio.wait(posts, return_when=asyncio.FIRST_COMPLETED)
        assert refused.pop().result().headers["retry-after"] == "1"
        assert (await http.get("/health")).status_code == 200
        release.set()
        return sorted(response.status_code for response in await asyncio.gather(*posts))

    monkeypatch.setattr(limits, "OPEN_REQUESTS", 6)
    monkeypatch.setattr(ServedModel, "predict", held)
    app = create_app(watcher)
    assert asyncio.run(burst(client(app))) == [200] * 6 + [503]
    assert sum(batches) == 6 and len(batches) <= 2
    assert call(app, json={"rows": [ROW]}).status_code == 200


def test_other_sites_and_callers_without_the_token_are_refused(watcher):
    local, public = create_app(watcher), create_app(watcher, "sesame", on_loopback=False)
    for app, path, headers, status in [
        (local, "/metrics", {"host": "[::1]:8000"}, 200),
        (local, "/metrics", {"origin": "http://localhost:8000"}, 200),
        (local, "/metrics", {"host": "localhost.example.org"}, 403),
        (local, "/metrics", {"origin": "http://localhost:3000"}, 403),
        (local, "/predict", {"origin": "null"}, 403),
        (public, "/health", {"host": "example.org"}, 200),
        (public, "/", {}, 200),
        (public, "/predict", {}, 401),
        (public, "/openapi.json", {"authorization": "Bearer sesam"}, 401),
        (public, "/metrics", {"authorization": "Bearer sesame", "host": "example.org"}, 200),
    ]:
        assert call(app, path, headers=headers).status_code == status, (path, headers)
    with pytest.raises(UserError, match="needs a token"):
        bind("0.0.0.0", 0, has_token=False)


def test_a_good_file_is_taken_over_and_a_bad_one_is_not(watcher, tmp_path, caplog):
    app, path = create_app(watcher), tmp_path / "m"

    def state():
        watcher.check()
        labels = call(app, json={"rows": [ROW]}).json()["predictions"][0]["labels"]
        return "defect" in labels, metrics(app)["labelweave_model_stale",]

    assert state() == (False, 0)
    trained(FRAME.assign(tags=FRAME.tags.str.replace("bug", "defect"))).save(path)
    whole = path.read_bytes()
    assert state() == (True, 0)
    path.write_bytes(whole[:-100])
    assert state() == (True, 1)
    path.unlink()
    assert state() == (True, 1)
    trained(FRAME.assign(size=FRAME.amount / 3)).save(path)
    assert state() == (True, 1) and "needs 'size'" in caplog.text
    path.write_bytes(whole)
    assert state() == (True, 0)


def test_metrics_count_rows_and_notice_drift(model, watcher):
    app = create_app(watcher)
    rows = FRAME[["text", "amount"]].fillna(0).to_dict("records")
    reviewed = sum(answer["review"] for answer in call(app, json={"rows": rows}).json()["predictions"])
    found = metrics(app)
    assert found["labelweave_rows_total",] == 40 and found["labelweave_request_seconds_count", "200"] == 1
    assert found["labelweave_review_share",] == reviewed / 40 and found["labelweave_drift",] == 0
    call(app, json={"rows": [ROW] * 500})
    found = metrics(app)
    assert found["labelweave_drift",] == found["labelweave_label_drift", "bug"] == 1
