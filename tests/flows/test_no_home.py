"""Jobs where labelweave's home cannot be written."""

import tempfile

import pytest

from labelweave.core.errors import UserError
from labelweave.flows import predict, retrain, train
from labelweave.flows.batch import inbox
from tests.flows.tables import DIRECT, rule_table, saved


@pytest.fixture(autouse=True)
def no_home(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("LABELWEAVE_HOME", str(tmp_path / "file" / "home"))
    monkeypatch.setattr(inbox, "SETTLING_SECONDS", 0)


@pytest.mark.parametrize(("temporary", "locks"), [(".", 1), ("file", 0)])
def test_direct_jobs_run(tmp_path, monkeypatch, temporary, locks):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / temporary))
    (tmp_path / "in").mkdir()
    data, model = saved(rule_table(40), tmp_path / "in" / "d.csv"), tmp_path / "model"
    assert retrain(data, model, labels="tags", method="llsf", **DIRECT)["outcome"] == "created"
    assert predict(model, data.parent, tmp_path / "out", **DIRECT)["predicted"]["d.csv"]["rows"] == 40
    assert len(list(tmp_path.glob("labelweave-*"))) == locks


def test_other_jobs_name_the_remedy():
    with pytest.raises(UserError, match=r"Set LABELWEAVE_HOME.*--direct"):
        train(rule_table(40), labels="tags")
