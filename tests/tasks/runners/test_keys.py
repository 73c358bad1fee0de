import copy
import importlib
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from labelweave import LLSF
from labelweave.tasks.runners.keys import Keys

VALUES = [
    np.arange(6.0), np.arange(6.0).reshape(2, 3), np.arange(6), sparse.csr_array(np.eye(3)),
    sparse.csr_array(2 * np.eye(3)), np.array(["a", "b"], dtype=object), np.array(["a", "c"], dtype=object),
    pd.DataFrame({"a": ["x", "y"]}), pd.DataFrame({"a": ["x", "z"]}), pd.DataFrame({"b": ["x", "y"]}),
    LLSF(), LLSF(eta=1.0), LogisticRegression(), LogisticRegression(C=2), partial(max, 1), partial(max, 2),
    max, min, np.sum, np.mean, 1, 1.0, True, "1", [1], (1,), None,
]  # fmt: skip


def test_equal_values_share_a_key_and_others_do_not():
    keys = [Keys()(value) for value in VALUES]
    assert keys == [Keys()(copy.deepcopy(value)) for value in VALUES]
    assert len(set(keys)) == len(VALUES)


@given(st.integers(0, 19_999))
def test_an_array_changed_in_place_gets_a_new_key(position):
    keys, array = Keys(), np.zeros(20_000)
    before = keys(array)
    array[position] = 1
    assert keys(array) == Keys()(array.copy()) != before


def test_closures_never_share_a_key():
    def adder(step):
        return lambda x: x + step

    assert Keys()(adder(1)) != Keys()(adder(2))
    assert Keys()(partial(adder(1))) != Keys()(partial(adder(2)))


@pytest.mark.parametrize("edited", ["my_model", "my_helper"])
def test_editing_a_users_code_changes_the_key(tmp_path, monkeypatch, edited):
    (tmp_path / "my_helper.py").write_text("FACTOR = 1\n")
    (tmp_path / "my_model.py").write_text("import my_helper\nclass Model: pass\n")
    monkeypatch.syspath_prepend(tmp_path)
    try:
        model = importlib.import_module("my_model").Model()
        before = Keys()(model)
        assert Keys()(model) == before
        with (tmp_path / f"{edited}.py").open("a") as file:
            file.write("FACTOR = 2\n")
        assert Keys()(model) != before
    finally:
        del sys.modules["my_model"], sys.modules["my_helper"]
