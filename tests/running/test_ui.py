"""The Prefect UI, in a real browser."""

import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from labelweave import flows
from labelweave.core.errors import UserError
from tests.servers import PATIENCE
from tests.toy_jobs import refuse, single

pytestmark = pytest.mark.slow
OFFLINE = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
]  # fmt: skip


@pytest.fixture
def runs(up, tmp_path):
    flows.evaluate(up.folder / "tickets.csv", tmp_path / "report", method="llsf", labels="tags", folds=2)
    with pytest.raises(UserError):
        single(refuse, "x")
    return up.prefect.run_in("COMPLETED", "evaluate"), up.prefect.run_in("FAILED", "single")


@pytest.fixture
def page(up, runs):
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("chromium is not on PATH")
    address, outside = up.prefect.url.removesuffix("/api"), []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        page = browser.new_page(base_url=address, viewport={"width": 1400, "height": 1000})
        page.set_default_timeout(PATIENCE * 1000)
        expect.set_options(timeout=PATIENCE * 1000)
        page.route(
            lambda url: not url.startswith(address), lambda to: (outside.append(to.request.url), to.abort())
        )
        page.goto("/")
        page.locator("input[type=password]").fill(up.prefect.password)
        page.keyboard.press("Enter")
        expect(page.get_by_role("link", name="Deployments").first).to_be_visible()
        yield page
        browser.close()
    assert outside == []


def test_the_ui_tells_the_story_of_a_run_and_starts_another(up, runs, page):
    evaluation, failure = runs
    page.goto(f"/v2/runs/flow-run/{evaluation['id']}")
    expect(page.get_by_text("evaluate · llsf · tickets.csv").first).to_be_visible()
    page.get_by_role("tab", name="Task Runs").click()
    expect(page.get_by_text(re.compile("fold . · label fit")).first).to_be_visible()
    page.get_by_role("tab", name="Artifacts").click()
    expect(page.get_by_text(re.compile(r"(\d+) of \1 tasks done")).first).to_be_visible()

    artifacts = {artifact["key"]: artifact["id"] for artifact in up.prefect.of_run("artifacts", evaluation)}
    page.goto(f"/v2/artifacts/artifact/{artifacts['evaluation']}")
    expect(page.locator("img[src^='data:image']").first).to_be_visible()
    page.goto(f"/v2/artifacts/artifact/{artifacts['metrics']}")
    expect(page.get_by_text("Micro F1").first).to_be_visible()
    page.goto(f"/v2/artifacts/artifact/{artifacts['dask-dashboard']}")
    expect(page.get_by_role("link", name="Dask dashboard")).to_have_attribute("href", up.service["dashboard"])

    page.goto(f"/v2/runs/flow-run/{failure['id']}?tab=Logs")
    expect(page.get_by_text(re.compile("which is not a number. In the task only step")).first).to_be_visible()

    wanted = {"flows": {"name": {"any_": ["predict"]}}, "deployments": {"name": {"any_": ["on-demand"]}}}
    (deployment,) = up.prefect.post("/deployments/filter", **wanted)
    flows.train(up.folder / "tickets.csv", up.folder / "ui.model", method="llsf", labels="tags", direct=True)
    page.goto(f"/v2/deployments/deployment/{deployment['id']}/run")
    for number, value in enumerate(["ui.model", "tickets.csv", "ui.csv"]):
        page.locator("textarea").nth(number).fill(value)
    with page.expect_response(re.compile("create_flow_run")):
        page.get_by_role("button", name="Submit").click()
    up.prefect.run_in("COMPLETED", "predict · tickets.csv")
    assert len((up.folder / "ui.csv").read_text().splitlines()) == 301
