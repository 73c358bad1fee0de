"""The sparse labels object, from the file to the data set."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse

from labelweave import UserError, read_dataset
from labelweave.data.description import describe
from labelweave.data.labels import Labels


@pytest.mark.parametrize("rows", [[2, 0, 2], np.array([True, False, True]), slice(1, None), np.arange(0)])
def test_every_part_of_the_labels_follows_its_rows(rows):
    Y, unknown = np.array([[1, 0], [0, 0], [1, 1]]), np.array([[0, 1], [1, 1], [0, 0]])
    blank, weights = np.array([False, True, False]), np.array([1.0, 2.0, 3.0])
    taken = Labels(sparse.csr_array(Y), ["a", "b"], blank, sparse.csr_array(unknown), weights).take(rows)
    assert np.array_equal(taken.matrix.toarray(), Y[rows])
    assert np.array_equal(taken.unknown.toarray(), unknown[rows])
    assert np.array_equal(taken.blank, blank[rows]) and np.array_equal(taken.weights, weights[rows])
    assert np.array_equal(taken.counts(), Y[rows].sum(axis=0))


def test_the_fingerprint_is_the_one_that_stored_models_hold(write):
    data = read_dataset(write("x,tags\n1.5,b|a\n2.5,\n4,c\n"), "tags")
    assert data.Y.dtype == np.uint8 and data.Y.tolist() == [[1, 1, 0], [0, 0, 0], [0, 0, 1]]
    assert data.fingerprint() == "dcc4bf98a822105a646330ac719bda24"


@pytest.mark.parametrize("kind", ["{0,1}", "{no,yes}", "numeric", "libsvm"])
def test_sparse_files_are_read_and_described_without_a_dense_label_matrix(write, kind):
    n, q, on = 10_000, 3000, "yes" if "yes" in kind else "1"
    text = "".join(f"{row % q} 0:{row % 7 + 1}\n" for row in range(n))
    if kind != "libsvm":
        text = f"@relation 'r: -C {q}'\n" + "".join(f"@attribute y{j} {kind}\n" for j in range(q))
        text += "@attribute x numeric\n@data\n{5 ?}\n"
        text += "".join(f"{{{row % q} {on},{q} {row % 7 + 1}}}\n" for row in range(n))
    path = write(text, "wide.svm" if kind == "libsvm" else "wide.arff")
    tracemalloc.start()
    facts = describe(read_dataset(path, blank_labels="skip"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (facts["rows"], facts["labelsets"], facts["cardinality"]) == (n, q, 1) and peak < n * q
    if kind != "libsvm":
        with pytest.raises(UserError, match=f"line {q + 4}, column 'y5'"):
            read_dataset(path)


@pytest.mark.parametrize("tags", [["x", "y"], ["t", "y"], ["+", "on"], ["+", "on", "t", "y"]])
def test_different_marks_for_yes_in_one_column_are_tags(write, tags):
    data = read_dataset(write("a,tags\n0.5,\n" + "".join(f"1.5,{tag}\n" for tag in tags)), "tags")
    assert data.label_names == tags and np.array_equal(data.Y[1:], np.eye(len(tags)))
    later = read_dataset(write(f"a,tags\n1.5,{tags[1]}\n", "later.csv"), like=data)
    assert np.array_equal(later.Y, data.Y[[2]])


@pytest.mark.parametrize("cells", [["x", "X", ""], ["1", "1.0", ""], ["yes", "y", "no"]])
def test_one_mark_or_marks_beside_a_no_are_one_label(write, cells):
    data = read_dataset(write("a,bug\n" + "".join(f"1.5,{cell}\n" for cell in cells)), "bug")
    assert data.label_names == ["bug"] and data.Y.ravel().tolist() == [1, 1, 0]
