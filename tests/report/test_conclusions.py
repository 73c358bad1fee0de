import html
import shutil
import time

import numpy as np
import pandas as pd
import pytest
from numba.core import event
from playwright.sync_api import sync_playwright
from sklearn.dummy import DummyClassifier
from sklearn.neighbors import KNeighborsClassifier

from labelweave.flows import compare, evaluate
from labelweave.report.conclusions import study_conclusion
from labelweave.report.study import study_artifact
from tests.flows.tables import DIRECT, nearest_row, rule_table
from tests.report.test_study import made_up_study


def test_a_clear_winner_is_named_though_it_is_not_the_control():
    first = study_conclusion(made_up_study({"a": 0.5, "b": 0.9, "c": 0.6}, ["one"]))[0]
    assert first.startswith("On micro F1, b wins (0.900)")


def test_a_difference_within_the_noise_is_too_close_to_say():
    first = study_conclusion(made_up_study({"a": 0.9, "b": 0.9, "c": 0.6}, ["one"]))[0]
    assert "too close to say" in first
    assert first.endswith("It is significantly better than c.")


def test_two_data_sets_are_too_few_to_name_a_winner_by_ranks():
    assert "too close to say" in study_conclusion(made_up_study({"a": 0.9, "b": 0.5}, ["one", "two"]))[0]


def test_the_artifact_stays_narrow_however_many_methods_there_are():
    artifact = study_artifact(made_up_study({f"m{k}": k / 20 for k in range(12)}, ["one", "two"]))
    assert {line.count("|") for line in artifact.splitlines() if line.startswith("|")} == {4}


def test_an_evaluation_opens_with_its_quality_and_its_weak_labels(tmp_path):
    table = rule_table(200)
    table.loc[::12, "tags"] += ",whim"
    table.loc[:1, "tags"] += ",scarce"
    evaluate(table, tmp_path, labels="tags", method=nearest_row(), **DIRECT)
    page = html.unescape((tmp_path / "report.html").read_text())
    opening = page[page.index("<main>") : page.index('class="cards"')]
    assert "clearly better than guessing" in opening and "not clearly" not in opening
    assert "worst first: 'whim'." in opening
    assert "too few rows to judge: 'scarce'." in opening


class Compiling(DummyClassifier):
    def fit(self, X, y):
        with event.trigger_event("numba:compiler_lock"):
            time.pretend_elapsed += 1000
        return super().fit(X, y)


def test_compilation_is_not_counted_as_a_methods_time(monkeypatch):
    real = time.perf_counter
    monkeypatch.setattr(time, "pretend_elapsed", 0, raising=False)
    monkeypatch.setattr(time, "perf_counter", lambda: real() + time.pretend_elapsed)
    result = compare(rule_table(30), labels="tags", methods=[Compiling()], folds=2, **DIRECT)
    assert time.pretend_elapsed == 2000
    assert pd.DataFrame(result["results"])["fit_seconds"].max() < 1000


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
def test_no_column_is_out_of_sight_on_a_phone(tmp_path):
    methods = {f"neighbours {k}": KNeighborsClassifier(k) for k in np.arange(1, 6).tolist()}
    evaluate(rule_table(120, noise=0.1), tmp_path / "one", labels="tags", method="llsf", **DIRECT)
    compare(rule_table(120, noise=0.1), tmp_path / "two", labels="tags", methods=methods, **DIRECT)
    with sync_playwright() as playwright:
        options = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=options)
        page = browser.new_page(viewport={"width": 390, "height": 800})
        for name in ("one", "two"):
            page.goto((tmp_path / name / "report.html").as_uri())
            page.eval_on_selector_all("details", "all => all.forEach(one => one.open = true)")
            edges = page.eval_on_selector_all("td", "all => all.map(td => td.getBoundingClientRect().right)")
            assert len(edges) > 50 and min(edges) > 0 and max(edges) <= 390
