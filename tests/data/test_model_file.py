import json
import pickle
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import sparse
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler

import labelweave
from labelweave import LLSF, BinaryRelevance, UserError, load_model, read_dataset
from labelweave.core import stored
from labelweave.core.methods import METHODS
from labelweave.core.parallel.fingerprint import Fingerprints
from labelweave.data.io import limits
from labelweave.data.model import fit_model
from labelweave.data.model_file import read_summary, save_model
from labelweave.data.storage.packing import Packer, Unpacker
from tests.data.make_fixtures import FIXTURES
from tests.data.tables import tickets

FRAME = tickets()
DATA = read_dataset(FRAME, "tags")
FORMAT_1 = FIXTURES / "format1"


class Homemade(RidgeClassifier):
    pass


@pytest.fixture
def saved(tmp_path):
    save_model(load_model(FORMAT_1 / "llsf.model"), tmp_path / "m")
    return tmp_path / "m"


def rewrite(path, member, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members[member] = change(members[member])
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


@pytest.mark.parametrize("method", METHODS)
def test_a_file_of_format_1_opens_and_predicts_as_it_did(method):
    expected = json.loads((FORMAT_1 / f"{method}.json").read_text())
    with zipfile.ZipFile(FORMAT_1 / f"{method}.model") as archive:
        assert archive.namelist() == ["labelweave.json", "model.json", "arrays.bin"]
        names = json.loads(archive.read("model.json"))["state"]["steps"]["state"]["encoder"]["state"]["names"]
    model = load_model(FORMAT_1 / f"{method}.model")
    assert model.feature_names[: len(names)] == names
    found = model.predict_all(FORMAT_1 / "rows.csv")
    np.testing.assert_allclose(found.scores, expected["scores"], atol=1e-5)
    assert found.labels.tolist() == expected["labels"]
    assert read_dataset(FORMAT_1 / "rows.csv", like=model).row_hashes().tolist() == expected["row_hashes"]


@pytest.mark.parametrize("method", ["weave", "lift"])
def test_a_pipeline_of_format_1_opens_wherever_our_classes_now_live(method, tmp_path):
    stem = FIXTURES / "format1-pipelines" / method
    expected = json.loads(stem.with_suffix(".json").read_text())["scores"]
    save_model(old := load_model(stem.with_suffix(".model")), tmp_path / "m")
    for model in (old, load_model(tmp_path / "m")):
        np.testing.assert_allclose(model.predict_all(FORMAT_1 / "rows.csv").scores, expected, atol=1e-5)
    with zipfile.ZipFile(tmp_path / "m") as archive:
        assert b"labelweave.core" not in archive.read("estimator.skops")


leaves = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.text(max_size=3),
    arrays(st.sampled_from(["f4", "f8", "i1", "u8", "?"]), array_shapes(min_dims=0, min_side=0)).map(
        np.transpose
    ),
    arrays("i4", (3, 2)).map(sparse.csr_array),
)
keys = st.sampled_from(["array", "class", "x"])


@given(st.recursive(leaves, lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(keys, inner)))
def test_every_allowed_value_comes_back(value):
    packer = Packer()
    text = json.dumps(packer.pack(value), allow_nan=False)
    content = np.frombuffer(b"".join(packer.chunks), np.uint8).copy()
    assert not packer.foreign
    assert Fingerprints()(Unpacker(content, list).unpack(json.loads(text))) == Fingerprints()(value)


@pytest.mark.parametrize(
    "estimator", [LLSF(), BinaryRelevance(LogisticRegression()), make_pipeline(MaxAbsScaler(), LLSF())]
)
def test_a_model_predicts_the_same_after_loading(estimator):
    model = fit_model(DATA, estimator)
    save_model(model, "memory://models/m")
    assert (
        load_model("memory://models/m").predict(FRAME, scores=True).equals(model.predict(FRAME, scores=True))
    )
    assert read_summary("memory://models/m")["label_counts"] == DATA.Y.sum(axis=0).tolist()


def test_an_unknown_type_loads_only_with_trust(tmp_path):
    save_model(fit_model(DATA, Homemade()), tmp_path / "m")
    kind = f"{__name__}.Homemade"
    with pytest.raises(UserError, match=f"--trust {kind}"):
        load_model(tmp_path / "m")
    assert isinstance(load_model(tmp_path / "m", trust=kind).estimator, Homemade)


@pytest.mark.parametrize(
    ("member", "old", "new", "message"),
    [
        ("labelweave.json", b'"format": 1', b'"format": 99', "format 99, from a newer labelweave"),
        (
            "model.json",
            b'"class":"LLSF"',
            b'"class":"os.system"',
            "uses os.system, which this labelweave lacks",
        ),
        ("model.json", b'"<f8"', b'"O"', "damaged"),
        ("model.json", b'"at":0', b'"at":99999999', "damaged"),
        ("model.json", b'"estimator"', b'"other"', "damaged"),
    ],
)
def test_a_newer_or_altered_file_is_refused(write, member, old, new, message):
    path = write((FORMAT_1 / "llsf.model").read_bytes(), "m")
    rewrite(path, member, lambda content: content.replace(old, new))
    with pytest.raises(UserError, match=message):
        load_model(path)


def test_a_rewritten_zip_opens_only_if_its_content_is_the_same(saved):
    rewrite(saved, "arrays.bin", bytes)
    load_model(saved)
    rewrite(saved, "arrays.bin", lambda content: content[:-64] + bytes([content[-64] ^ 1]) + content[-63:])
    with pytest.raises(UserError, match=r"damaged.*changed after it was written"):
        load_model(saved)


def test_code_that_cannot_be_imported_is_not_called_damage(saved, monkeypatch):
    def fail(name):
        raise RuntimeError("no locator available")

    monkeypatch.delitem(stored._CLASSES, "LLSF")
    monkeypatch.setattr(stored, "import_module", fail)
    with pytest.raises(ImportError, match="no locator available"):
        load_model(saved)


def test_a_cut_or_a_flipped_byte_is_noticed_or_harmless(saved):
    whole, expected = saved.read_bytes(), load_model(saved).predict_all(DATA).scores
    refused = 0
    for at in [*range(0, len(whole), len(whole) // 30), *range(len(whole) - 200, len(whole), 3)]:
        for content in (whole[:at], whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :]):
            saved.write_bytes(content)
            try:
                model = load_model(saved)
            except UserError:
                refused += 1
            else:
                np.testing.assert_array_equal(model.predict_all(DATA).scores, expected)
    assert refused > 120


def test_a_pickle_is_never_opened(write):
    with pytest.raises(UserError, match="not a labelweave model"):
        load_model(write(pickle.dumps(RidgeClassifier()), "m"))


def test_a_file_that_unpacks_too_far_is_refused(saved, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 2**20)
    rewrite(saved, "arrays.bin", lambda content: bytes(2**24))
    with pytest.raises(UserError, match="The limits for a model"):
        load_model(saved)


def test_every_stored_class_is_found_without_the_optional_libraries():
    sources = Path(labelweave.__file__).parent.rglob("*.py")
    names = [name for file in sources for name in re.findall(r'@stored\("(.+)"\)', file.read_text())]
    script = (
        "import sys, labelweave.data.model_file; from labelweave.core.stored import stored_class;"
        "print([name for name in sys.argv[1:] if stored_class(name) is None], 'torch' in sys.modules)"
    )
    run = subprocess.run([sys.executable, "-c", script, "unknown", *names], capture_output=True, text=True)
    assert len(names) > 40
    assert run.stdout.strip() == "['unknown'] False", run.stderr
