"""For a longer trial, with counts: `python -m tests.data.test_soundness TRIES_PER_METHOD`."""

import json
import sys
import tempfile
import warnings
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

from labelweave import UserError, load_model, read_dataset
from labelweave.core.methods import METHODS, make_estimator
from labelweave.core.stored import stored_within
from labelweave.data.model import fit_model
from labelweave.data.model_file import save_model
from labelweave.data.storage.soundness.estimators import CHECKS, check_estimator
from tests.data.make_fixtures import FIXTURES
from tests.data.tables import tickets
from tests.samples import dense_problem, sparse_problem

FORMAT_1 = FIXTURES / "format1"


def packed_arrays(node):
    if isinstance(node, dict) and "array" in node:
        return [node] if np.prod(node["shape"]) else []
    children = node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    return [array for child in children for array in packed_arrays(child)]


def alter(source, target, rng):
    """Copies a model to a valid zip in which one array has lost a row or holds a wrong value."""
    with zipfile.ZipFile(source) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    objects, content = json.loads(members["model.json"]), bytearray(members["arrays.bin"])
    node = rng.choice(packed_arrays(objects))
    values = np.frombuffer(content, node["array"], np.prod(node["shape"]), node["at"])
    if rng.random() < 0.2:
        node["shape"][rng.integers(len(node["shape"]))] -= 1
    else:
        wrong = [np.nan, np.inf, -np.inf] if values.dtype.kind == "f" else [-(2**30), -1, 0, 1, 7, 99, 2**30]
        places = rng.integers(len(values)) if rng.random() < 0.7 else slice(None)
        values[places] = np.array(rng.choice(wrong)).astype(values.dtype)
    with zipfile.ZipFile(target, "w") as archive:
        for name, member in (members | {"model.json": json.dumps(objects), "arrays.bin": content}).items():
            archive.writestr(name, member)


def outcomes(source, rows, folder, tries):
    rng = np.random.default_rng(0)
    for _ in range(tries):
        alter(source, folder / "altered", rng)
        try:
            model = load_model(folder / "altered")
        except UserError as error:
            yield "damaged" if "is damaged" in str(error) else repr(error)
            continue
        try:
            with warnings.catch_warnings(action="ignore"):
                yield "finite" if np.isfinite(model.predict_all(rows).scores).all() else "not finite"
        except Exception as error:
            yield "NaN refused" if "(NaN)" in str(error) else repr(error)


def trial(method, folder, tries):
    source = FORMAT_1 / f"{method}.model"
    rows = read_dataset(FORMAT_1 / "rows.csv", like=load_model(source))
    return Counter(outcomes(source, rows, folder, tries))


@pytest.mark.parametrize("method", METHODS)
def test_an_altered_array_is_refused_or_still_gives_scores(method, tmp_path):
    found = trial(method, tmp_path, 15)
    assert "damaged" in found
    assert found.keys() <= {"damaged", "finite", "NaN refused"}


def test_every_method_has_a_check():
    assert {name for name, _ in METHODS.values()} == CHECKS.keys()


def tree_arrays(model):
    return model.estimator.models_.arrays


def random_trees(model):
    return model.estimator.panel_.experts[1]


@pytest.mark.parametrize(
    ("method", "array", "place", "value"),
    [
        ("cckel", lambda model: tree_arrays(model)["first"], 0, 0),  # the root is its own child
        ("cckel", lambda model: tree_arrays(model)["feature"], 0, 7),  # there are 7 features
        ("cckel", lambda model: tree_arrays(model)["share"], slice(None), 0),
        ("cckel", lambda model: model.estimator.ballots_.first_class, 0, 1),
        ("cckel", lambda model: model.estimator.ballots_.patterns.indptr, -1, 0),
        ("ecc", lambda model: model.estimator.orders_, (0, 0), 3),
        ("weave", lambda model: random_trees(model).nodes, (0, 2), 0),
        ("weave", lambda model: random_trees(model).leaf_labels, 0, 3),
        ("weave", lambda model: model.estimator.first_stage_.model.coef_, (0, 0), np.inf),
        ("iftwle", lambda model: model.estimator.profiles_[0].neighbourhoods[0].members, 0, 36),
        ("mlros", lambda model: model.estimator.estimator_.models_.roots, 1, 0),
        ("llsf", lambda model: model.steps["columns"].encoder.categories, 0, 1),  # a column of numbers
        ("llsf", lambda model: model.steps["terms"].vocabularies[0].idf, 0, np.nan),
    ],
)
def test_a_value_just_out_of_range_is_refused_despite_its_checksum(method, array, place, value, tmp_path):
    model = load_model(FORMAT_1 / f"{method}.model")
    array(model)[place] = value
    save_model(model, tmp_path / "m")
    with pytest.raises(UserError, match=r"is damaged.*impossible"):
        load_model(tmp_path / "m")


def test_our_estimator_is_checked_inside_a_pipeline(tmp_path):
    model = fit_model(read_dataset(tickets(), "tags", ignore="text"), make_pipeline(make_estimator("br")))
    model.estimator[0].models_.roots[1] = 10**6
    save_model(model, tmp_path / "m")
    with pytest.raises(UserError, match="impossible roots"):
        load_model(tmp_path / "m")


VARIANTS = [
    *((method, {}) for method in METHODS),
    *((method, {"estimator": GaussianNB()}) for method in ("cckel", "ecc", "ldamlimb")),
    ("weave", {"experts": ["lemll", "network", "forest", "logistic", "cckel"]}),
    ("weave", {"defer": 0}),
    ("iftwle", {"kernel": "rbf"}),
    ("iftwle", {"reference": "batch"}),
    ("lemll", {"kernel": "linear"}),
    ("lemll", {"max_exact": 20}),
    ("mltsvm", {"kernel": "rbf"}),
    ("rakel", {"k": 1, "n_labelsets": 1}),
]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("method", "settings"), VARIANTS)
def test_whatever_training_makes_is_sound(method, settings):
    X, Y = dense_problem(80, q=5)
    problems = [(X, Y), sparse_problem(80, d=300, density=0.03), (X[:2], Y[:2]), (X, Y[:, :1]), (0 * X, Y)]
    problems += [(X, 0 * Y), (X, np.column_stack([Y, np.ones(80), np.zeros(80)]))]
    problems += [(sparse.csr_array((80, 300)), Y)]
    if make_estimator(method, settings)._accepts_missing:
        problems.append((np.where(X > 1, np.nan, X), Y))
    for problem in problems:
        parts = stored_within(make_estimator(method, settings).fit(*problem))
        fitted = [part for part in parts if hasattr(part, "n_features_in_")]
        assert fitted
        for part in fitted:
            check_estimator(part)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(sum((trial(method, Path(scratch), int(sys.argv[1])) for method in METHODS), Counter()))
