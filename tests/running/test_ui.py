"""The Prefect UI, in a real browser."""

import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from labelweave import flows, load_model
from labelweave.core.errors import UserError
from tests.servers import PATIENCE, eventually, schedule_command
from tests.toy_jobs import refuse, single

pytestmark = pytest.mark.slow
OFFLINE = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
]  # fmt: skip
LLSF = {"method": "llsf", "labels": "tags"}


@pytest.fixture(scope="module")
def page(shared_up):
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("chromium is not on PATH")
    address, outside = shared_up.prefect.url.removesuffix("/api"), []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        page = browser.new_page(base_url=address, viewport={"width": 1400, "height": 1000})
        page.set_default_timeout(PATIENCE * 1000)
        expect.set_options(timeout=PATIENCE * 1000)
        page.route(
            lambda url: not url.startswith(address), lambda to: (outside.append(to.request.url), to.abort())
        )
        page.goto("/")
        page.locator("input[type=password]").fill(shared_up.prefect.password)
        page.keyboard.press("Enter")
        expect(page.get_by_role("link", name="Deployments").first).to_be_visible()
        yield page
        browser.close()
    assert outside == []


@pytest.fixture
def terminal(up, monkeypatch):
    """Starts a job or command in this process, on a thread without Playwright's event loop."""
    monkeypatch.chdir(up.folder)
    with ThreadPoolExecutor(2) as threads:
        yield threads.submit


@pytest.fixture
def schedule(terminal):
    commands = schedule_command()
    run = commands.__enter__()
    yield lambda *words: terminal(run, *words).result()
    terminal(commands.__exit__, None, None, None).result()


@contextmanager
def listening(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.fixture
def slow_data(up, terminal):
    """The address of tickets.csv, the event of its being asked for, and the event that lets it be sent."""
    asked, answer = Event(), Event()

    class Slow(SimpleHTTPRequestHandler):
        def do_GET(self):
            asked.set()
            answer.wait(PATIENCE)
            super().do_GET()

        def log_message(self, *_):
            pass

    with listening(partial(Slow, directory=up.folder)) as address:
        yield f"{address}/tickets.csv", asked, answer
        answer.set()


def deployment(up, flow, name="on-demand"):
    wanted = {"flows": {"name": {"any_": [flow]}}, "deployments": {"name": {"any_": [name]}}}
    (found,) = up.prefect.post("/deployments/filter", **wanted)
    return found


def state_of(up, run):
    return up.prefect.post("/flow_runs/filter", flow_runs={"id": {"any_": [run["id"]]}})[0]["state"]


def log_of(up, run):
    return "\n".join(line["message"] for line in up.prefect.of_run("logs", run))


def progress_of(up, run):
    (bar,) = eventually(lambda: [a for a in up.prefect.of_run("artifacts", run) if a["type"] == "progress"])
    return bar["data"], bar["description"]


def press(page, run, item, button, seconds=None):
    page.goto(f"/v2/runs/flow-run/{run['id']}")
    page.get_by_role("button", name="Open menu").first.click()
    page.get_by_role("menuitem", name=item, exact=True).click()
    if seconds:
        page.get_by_label("Timeout (seconds)").fill(str(seconds))
    with page.expect_response(lambda r: run["id"] in r.url and r.request.method != "GET") as answer:
        page.get_by_role("button", name=button, exact=True).click()
    assert answer.value.ok


def submit(page, form, name=None, **values):
    page.goto(f"/v2/deployments/deployment/{form['id']}/run")
    if name:
        page.locator("input[name=name]").fill(name)
    for field, value in values.items():
        label = page.locator("label", has_text=re.compile(rf"^{field}( \(Optional\))?$"))
        page.locator("div.group", has=label).last.locator("textarea").fill(value)
    with page.expect_response(re.compile("create_flow_run")) as answer:
        page.get_by_role("button", name="Submit").click()
    return answer.value.json()


def test_the_ui_tells_the_story_of_a_run(up, terminal, page):
    terminal(flows.evaluate, "tickets.csv", "report", folds=2, **LLSF).result()
    with pytest.raises(UserError):
        terminal(single, refuse, "x").result()
    evaluation, failure = up.prefect.run_in("COMPLETED", "evaluate"), up.prefect.run_in("FAILED", "single")
    page.goto(f"/v2/runs/flow-run/{evaluation['id']}")
    expect(page.get_by_text("evaluate · llsf · tickets.csv").first).to_be_visible()
    page.get_by_role("tab", name="Task Runs").click()
    expect(page.get_by_text(re.compile("fold . · label fit")).first).to_be_visible()
    page.get_by_role("tab", name="Artifacts").click()
    expect(page.get_by_text(re.compile(r"(\d+) of \1 tasks done")).first).to_be_visible()
    assert progress_of(up, evaluation)[0] == 100

    artifacts = {artifact["key"]: artifact["id"] for artifact in up.prefect.of_run("artifacts", evaluation)}
    page.goto(f"/v2/artifacts/artifact/{artifacts['evaluation']}")
    expect(page.locator("img[src^='data:image']").first).to_be_visible()
    page.goto(f"/v2/artifacts/artifact/{artifacts['metrics']}")
    expect(page.get_by_text("Micro F1").first).to_be_visible()
    page.goto(f"/v2/artifacts/artifact/{artifacts['dask-dashboard']}")
    expect(page.get_by_role("link", name="Dask dashboard")).to_have_attribute("href", up.service["dashboard"])

    page.goto(f"/v2/runs/flow-run/{failure['id']}?tab=Logs")
    expect(page.get_by_text(re.compile("which is not a number. In the task only step")).first).to_be_visible()


@pytest.mark.parametrize(
    ("item", "button", "word"), [("Cancel", "Cancel Flow Run", "cancelled"), ("Delete", "Delete", "deleted")]
)
def test_a_run_from_a_terminal_can_be_ended(up, terminal, page, slow_data, monkeypatch, item, button, word):
    from labelweave.tasks.dask.connection import Connection

    (url, asked, answer), told, end = slow_data, Event(), Connection.end
    monkeypatch.setattr(Connection, "end", lambda *arguments: (end(*arguments), told.set()))
    job = terminal(flows.train, url, f"{word}.model", **LLSF)
    assert asked.wait(PATIENCE)
    run = up.prefect.run_in("RUNNING", "train")
    press(page, run, item, button)
    assert told.wait(PATIENCE)
    answer.set()
    with pytest.raises(UserError, match=f"The run was {word} in Prefect"):
        job.result()
    assert not (up.folder / f"{word}.model").exists()
    if item == "Cancel":
        assert state_of(up, run)["type"] == "CANCELLED"
        assert progress_of(up, run) == (0, "Stopped before the end")


def test_a_run_from_a_terminal_waits_while_it_is_paused(up, terminal, page, slow_data):
    url, asked, answer = slow_data
    job = terminal(flows.train, url, "paused.model", fresh=True, **LLSF)
    assert asked.wait(PATIENCE)
    run = up.prefect.run_in("RUNNING", "train")
    press(page, run, "Pause", "Pause Flow Run")
    eventually(lambda: progress_of(up, run)[1].startswith("paused"))
    answer.set()
    page.goto(f"/v2/runs/flow-run/{run['id']}?tab=Logs")
    expect(page.get_by_text("The run was paused in Prefect.")).to_be_visible()
    assert not job.done() and up.prefect.of_run("task_runs", run) == []
    press(page, run, "Resume", "Resume")
    assert job.result().label_names == ["billing", "login", "outage"]
    assert state_of(up, run)["type"] == "COMPLETED"


def test_a_run_from_the_form_keeps_its_name_and_goes_on_after_a_pause(up, page, slow_data):
    url, asked, answer = slow_data
    run = submit(page, deployment(up, "train"), "first-try", data=url, out="form.model", **LLSF)
    assert asked.wait(PATIENCE)
    press(page, run, "Pause", "Pause Flow Run", seconds=5)
    eventually(lambda: "The run was paused" in log_of(up, run) or state_of(up, run)["type"] == "RUNNING")
    answer.set()
    finished = up.prefect.run_in("COMPLETED", "first-try")
    assert (finished["name"], finished["run_count"]) == ("first-try", 1)
    assert load_model(up.folder / "form.model").label_names == ["billing", "login", "outage"]


def test_a_mistake_in_the_form_gets_a_remedy_in_its_words(up, page):
    form = deployment(up, "train")
    run = submit(page, form, data="tickets.csv", out="never.model", labels="tgas")
    eventually(lambda: state_of(up, run)["type"] == "FAILED")
    assert "'tgas' for the field `labels`" in state_of(up, run)["message"]
    assert run["id"] in [named["id"] for named in up.prefect.runs("train · weave · tickets.csv")]
    page.goto(f"/v2/deployments/deployment/{form['id']}/run")
    expect(page.get_by_text(f"A relative path starts at {up.folder}.").first).to_be_visible()
    eventually(lambda: "Finished in state" in log_of(up, run) and not runs_in_progress(up))
    assert not re.search("Traceback|--labels", log_of(up, run))


def runs_in_progress(up):
    return [process for process in up.family() if "prefect.engine" in process.cmdline()]


def test_a_schedule_keeps_its_job_when_its_time_is_edited(up, schedule, page):
    job = "train tickets.csv --out m --method llsf --set eta=0.5 --labels tags --ignore a --delimiter ,"
    schedule("add", "edited", "--cron", "0 2 1 1 *", "--tz", "UTC", "--", *job.split())
    page.goto(f"/v2/deployments/deployment/{deployment(up, 'train', 'edited')['id']}")
    page.get_by_role("button", name="Open menu").last.click()
    page.get_by_role("menuitem", name="Edit").click()
    expect(page.get_by_text("Columns that are not features.").last).to_be_attached()
    page.get_by_role("dialog").locator("input[value='0 2 1 1 *']").fill("30 4 1 1 *")
    with page.expect_response(lambda response: response.request.method == "PATCH"):
        page.get_by_role("button", name="Save").click()
    (entry,) = deployment(up, "train", "edited")["schedules"]
    assert entry["parameters"] == {}
    (row,) = json.loads(schedule("list", "--json"))
    assert (row["when"], row["command"]) == ("30 4 1 1 * (UTC)", f"labelweave {job}")

    with page.expect_response(lambda response: response.request.method == "PATCH"):
        page.get_by_role("switch").last.click()
    eventually(lambda: json.loads(schedule("list", "--json"))[0]["when"] == "paused")


def test_a_schedule_with_nulls_from_an_older_form_runs_its_job(up, schedule):
    job = "train tickets.csv --out nulls.model --method llsf --labels tags --ignore a"
    schedule("add", "nulls", "--cron", "0 2 1 1 *", "--", *job.split())
    stored = deployment(up, "train", "nulls")
    edit = {"schedule": {"interval": 5}, "parameters": {"labels": None, "ignore": None, "seed": 3}}
    address = f"{up.prefect.url}/deployments/{stored['id']}/schedules/{stored['schedules'][0]['id']}"
    auth = tuple(up.prefect.password.split(":"))
    httpx.patch(address, json=edit, auth=auth, trust_env=False, timeout=PATIENCE).raise_for_status()
    assert json.loads(schedule("list", "--json"))[0]["command"] == f"labelweave {job} --seed 3"
    up.prefect.run_in("COMPLETED", "nulls · train")
    assert load_model(up.folder / "nulls.model").estimator.coef_.shape == (3, 5)


def test_a_bad_file_in_a_scheduled_folder_is_notified_and_the_run_completes(up, terminal, schedule):
    heard = []

    class Listener(BaseHTTPRequestHandler):
        def do_POST(self):
            heard.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_):
            pass

    terminal(flows.train, "tickets.csv", "inbox.model", direct=True, **LLSF).result()
    (inbox := up.folder / "inbox").mkdir()
    shutil.copy(up.folder / "tickets.csv", inbox / "good.csv")
    (inbox / "bad.csv").write_text("x,y\n1,2\n")
    schedule("add", "inbox", "--every", "1w", "--", "predict", "inbox.model", "inbox", "--out", "scored")
    with listening(Listener) as address:
        (schema,) = up.prefect.post("/block_types/filter", block_types={"slug": {"any_": ["custom-webhook"]}})
        kind = {"block_type_id": {"any_": [schema["id"]]}}
        block = up.prefect.post(
            "/block_documents/",
            name="listener",
            block_type_id=schema["id"],
            block_schema_id=up.prefect.post("/block_schemas/filter", block_schemas=kind)[0]["id"],
            data={"name": "listener", "url": address, "json_data": {"text": "{{body}}"}},
        )
        trigger = {
            "type": "event",
            "posture": "Reactive",
            "expect": ["labelweave.file.failed"],
            "threshold": 1,
        }
        body = "{{ event.payload.file }} could not be predicted."
        action = {"type": "send-notification", "block_document_id": block["id"], "body": body}
        up.prefect.post("/automations/", name="bad file", trigger=trigger, actions=[action])
        assert "completed. Could not predict bad.csv" in schedule("run", "inbox")
        assert eventually(lambda: heard) == [{"text": "bad.csv could not be predicted."}]
    assert len((up.folder / "scored" / "good.csv.predictions.csv").read_text().splitlines()) == 301
