import io
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

from labelweave.core.metrics import METRICS
from labelweave.report.study import study_files
from labelweave.report.study_results import Ranking, Study, Sweep
from labelweave.report.study_tables import outcome_table, sweep_table
from labelweave.report.tables import Best, ReportTable

ODD_METHOD, ODD_DATA = "<script>a|b_$1$</script>", "=1+1"


def made_up_study(values, datasets, failed=None):
    """Each method's metrics are its value, give or take a little."""
    rng = np.random.default_rng(0)
    rows = []
    for dataset in datasets:
        for method, value in values.items():
            for fold in range(1, 5):
                row = {
                    "dataset": dataset,
                    "method": method,
                    "repeat": 1,
                    "fold": fold,
                    "train_rows": 30,
                    "test_rows": 10,
                }
                if (dataset, method, fold) == failed:
                    rows.append({**row, "status": "failed", "error": "<img src=x> & more"})
                else:
                    metrics = dict.fromkeys(
                        [*METRICS, "fit_seconds", "predict_seconds"], value + rng.random() / 1e4
                    )
                    rows.append({**row, "status": "ok", "error": None, **metrics})
    ranking = Ranking("", list(values), next(iter(values)))
    return Study("Made up", ["4 folds."], pd.DataFrame(rows), [ranking], ["micro_f1", "hamming_loss"])


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.texts.append(data.strip())


def test_names_stay_text_in_every_file_and_a_part_finished_method_has_no_mean():
    study = made_up_study({"a": 0.5, ODD_METHOD: 0.7}, [ODD_DATA, "b"], failed=("b", ODD_METHOD, 2))
    files = study_files(study)
    page = Page(files["report.html"])
    assert not {"script", "img"} & set(page.tags)
    assert {ODD_METHOD, f"{ODD_METHOD} (1.50)", "<img src=x> & more"} <= set(page.texts)
    assert page.tags.count("svg") == 3
    assert set(pd.read_csv(io.StringIO(files["results.csv"]))["dataset"]) == {"'=1+1", "b"}
    assert r"| Data set | a | \<script\>a\|b\_\$1\$\</script\> |" in files["tables.md"]
    assert "| b | **0.500 ± 0.000** | failed |" in files["tables.md"]
    assert r"b & \textbf{0.500 $\pm$ 0.000} & failed \\" in files["tables.tex"]
    assert files["tables.tex"].isascii()


def test_latex_escapes_each_special_sign():
    latex = ReportTable("50%", ["a"], [[Best("[1] R&D #_{x}\n$ ~^\\")]]).latex()
    assert r"\caption{50\%." in latex
    assert (
        r"\textbf{{[}1{]} R\&D \#\_\{x\} \$ \textasciitilde{}\textasciicircum{}\textbackslash{}} \\" in latex
    )


@pytest.mark.parametrize("n_datasets", [1, 20])
def test_better_means_higher_for_a_score_and_lower_for_a_loss(n_datasets):
    study = made_up_study({"middle": 0.5, "high": 0.7, "low": 0.3}, [f"set {i}" for i in range(n_datasets)])
    rows = outcome_table(*study.tests[0]).rows
    tests = 1 if n_datasets == 1 else 2
    assert rows[0] == ["Micro F1", *["low", "high"] * tests]
    assert rows[1] == ["Hamming loss", *["high", "low"] * tests]


def test_no_pair_is_significant_unless_friedmans_test_is():
    study = made_up_study({"high": 0.7, "low": 0.3}, list("abcd"))
    ranking, tests = study.tests[0]
    assert tests[0].contrasts[0].holm_p < 0.05 < tests[0].friedman.p
    assert outcome_table(ranking, tests).rows[0] == ["Micro F1", *"––––"]


def test_a_long_sweep_shows_its_extremes():
    results = pd.DataFrame(
        {"dataset": "a", "point": range(20), "hamming_loss": np.arange(20) / 100, "error": None}
    )
    sweep = Sweep("Size", [{"k": k} for k in range(20)], ["hamming_loss"], results)
    assert sweep_table(sweep, "hamming_loss").rows == [["a", "0.0000", "k=0", "0.1900", "k=19", "0.1900"]]
