import gzip

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from labelweave import UserError, read_dataset
from labelweave.core.arrays import dense
from labelweave.data.io.formats.arff import reader as arff

HEADER = """% A comment
@RELATION 'toy: -C 2' % another

@attribute a {0,1}
@attribute 'b c' {0, 1}
@attribute x NUMERIC
@attribute colour {red,'dark, blue',green}
@data
"""
DIGITS = "@relation '-C 1'\n@attribute a {0,1}\n@attribute x real\n@attribute k {2,10,1}\n@data\n"

# Rows, features, labels and cardinality.
PUBLIC = {
    "birds": (645, 260, 19, 1.014), "emotions": (593, 72, 6, 1.868), "enron": (1702, 1001, 53, 3.378),
    "genbase": (662, 1185, 27, 1.252), "languagelog": (1460, 1004, 75, 1.180), "flags": (194, 19, 7, 3.392),
    "scene": (2407, 294, 6, 1.074), "yeast": (2417, 103, 14, 4.237), "bibtex": (7395, 1836, 159, 2.402),
    "slashdot": (3782, 1079, 22, 1.181), "medical": (978, 1449, 45, 1.245), "cal500": (502, 68, 174, 26.044),
    "delicious": (16105, 500, 983, 19.020), "tmc2007-500": (28596, 500, 22, 2.158),
    "ohsumed": (13929, 1002, 23, 1.663),
}  # fmt: skip


@pytest.mark.parametrize(
    "rows",
    [
        "1,0,1.5,red\n0,1,?,'dark, blue'\n0,0,0,?\n",
        '1, 0, 1.5, red % why\r\n\r\n0 1 ? "dark, blue"\r\n0,0,0,?',
        "{0 1,2 1.5}\n{1 1, 2 ?, 3 'dark, blue'}\n{3 ?}\n",
        "{2 1.5,0 1}\n0,1,?,'dark, blue'\n{ 3 ? }\n",
    ],
)
def test_every_way_of_writing_rows_gives_the_same_values(write, rows):
    data = read_dataset(write(gzip.compress((HEADER + rows).encode()), "toy.arff.gz"))
    assert (data.name, data.label_names) == ("toy", ["a", "b c"])
    assert data.Y.tolist() == [[1, 0], [0, 1], [0, 0]]
    assert data.feature_names == ["x", "colour=red", "colour=dark, blue", "colour=green"]
    np.testing.assert_array_equal(dense(data.X), [[1.5, 1, 0, 0], [np.nan, 0, 1, 0], [0, 0, 0, 0]])


def test_numbers_that_are_nominal_values_become_their_codes(write):
    data = read_dataset(write(DIGITS + "1,-2e3,10\n0,.5,1\n1,7,2\n", "d.arff"))
    assert data.features.values.tolist() == [[-2000, 1], [0.5, 2], [7, 0]]


def test_the_xml_beside_the_file_wins_over_the_relation(write):
    write('<labels xmlns="x"><label name="b c"/></labels>', "toy.xml")
    for name in ("toy.arff", "toy-train.arff"):
        data = read_dataset(write(HEADER + "1,0,1,red\n0,1,2,red\n", name))
        assert (data.label_names, data.features.names) == (["b c"], ["a", "x", "colour"])


def test_a_negative_count_takes_the_last_attributes_and_strings_and_dates_are_read(write):
    header = "@relation 'r: -C -1'\n@attribute note string\n@attribute day date 'dd/MM/yyyy'\n"
    header += "@attribute y {no,yes}\n"
    data = read_dataset(write(header + "@data\n'it\\'s 100% wet',02/01/1970,yes\n'a b c',?,no\n", "d.arff"))
    assert data.Y.tolist() == [[1], [0]]
    assert data.column("note").tolist() == ["it's 100% wet", "a b c"]
    np.testing.assert_array_equal(data.column("day"), [86400, np.nan])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEADER + "1,0,1,red\n1,0,1\n", "line 10: the row has 3 values, and the header has 4"),
        (HEADER + "1,0,,red\n", "line 9, attribute 'x': “” is not a number"),
        (HEADER + "\n1,0,ten,red\n", "line 10, attribute 'x': “ten” is not a number"),
        (HEADER + "1,0,inf,red\n", "line 9, attribute 'x': “inf” is infinite"),
        (HEADER + "1,0,1,pink\n", "line 9, attribute 'colour': “pink” is not among its values"),
        (HEADER + "1,0,1,'red\n", "line 9: a quote is not closed"),
        (HEADER + "{0 1}\n{4 1}\n", "line 10: index 4 is past the last attribute"),
        (HEADER + "{2 1,2 3}\n", "line 9: the row gives an index twice"),
        (HEADER + "{0 1,2 1", "line 9: the sparse row has no closing }"),
        (HEADER + "{0,1 2 1}", "line 9: expected an index and a value"),
        (HEADER + "1,0,1,red,{2}\n", "line 9: this row has a weight"),
        (HEADER + "1,0,1,red\n0,?,1,red\n", "line 10, column 'b c'.*--blank-labels"),
        (DIGITS + "1,2,3\n", "line 6, attribute 'k': “3” is not among"),
        (DIGITS + "1,2\n1,1,2,1\n", "line 6: the row has 2 values"),
        (HEADER, "no rows of data"),
        (HEADER.replace("@data\n", ""), "no @data line"),
        (HEADER.replace("NUMERIC", "relational"), "line 6: attribute 'x' has the type “relational”"),
        (HEADER.replace("colour", "x"), "two attributes above are called 'x'"),
        (HEADER.replace("-C 2", "-C 9"), "says -C 9"),
        (HEADER.replace("-C 2", "") + "1,0,1,red\n0,1,1,red\n", "--labels. Likely: 'a', 'b c'"),
    ],
)
def test_a_malformed_file_gets_its_line_and_cause(write, content, message):
    with pytest.raises(UserError, match=message):
        read_dataset(write(content, "bad.arff"))


@pytest.mark.parametrize("row", ["1,2,10\n", "1, 2, 10\n", "{1 2}\n\n", "1,2,'1'\n\n\n"])
def test_lines_are_counted_across_blocks(write, monkeypatch, row):
    monkeypatch.setattr(arff, "_BLOCK_CHARACTERS", 23)
    step = row.count("\n")
    assert read_dataset(write(DIGITS + row * 30, "d.arff")).row_numbers.tolist() == [
        *range(6, 6 + 30 * step, step)
    ]


def quoted(text):
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


names = st.text("abé ,'\"%{}?\\", min_size=1, max_size=4)
numbers = st.one_of(st.floats(-1e30, 1e30), st.sampled_from([0.0, 1.0, np.nan]))


@settings(max_examples=60)
@given(
    levels=st.one_of(st.just(["3", "0", "12"]), st.lists(names, min_size=3, max_size=3, unique=True)),
    rows=st.lists(st.tuples(st.integers(0, 1), numbers, st.integers(0, 2), numbers), min_size=1, max_size=8),
    is_sparse=st.booleans(),
    comma=st.sampled_from([",", ", "]),
)
def test_what_is_written_is_read_back(tmp_path_factory, levels, rows, is_sparse, comma):
    spelt = [level if level.isalnum() else quoted(level) for level in levels]
    lines = ["@relation '-C 1'", "@attribute y {0,1}", "@attribute u numeric"]
    lines += ["@attribute c {" + comma.join(spelt) + "}", "@attribute v numeric", "@data"]
    for row in rows:
        cells = [str(row[0]), repr(row[1]), spelt[row[2]], repr(row[3])]
        cells = ["?" if cell == "nan" else cell for cell in cells]
        pairs = [f"{i} {cell}" for i, cell in enumerate(cells) if row[i] != 0]
        lines.append("{" + comma.join(pairs) + "}" if is_sparse else comma.join(cells))
    path = tmp_path_factory.getbasetemp() / "round.arff"
    path.write_text("\n".join(lines), encoding="utf-8")
    data = read_dataset(path)
    np.testing.assert_array_equal(np.hstack([data.Y, dense(data.features.values)]), np.array(rows))
    assert data.features.levels == {1: levels}
    assert sparse.issparse(data.features.values) == is_sparse


@pytest.mark.parametrize(
    "valid",
    [
        HEADER + "1,0,1.5,red\n0,1,?,'dark, blue'\n",
        HEADER + "{0 1,2 1.5}\n{1 1,3 green}\n",
        DIGITS + "1,2.5,10\n0,3,2\n",
    ],
)
def test_a_mangled_file_is_read_or_gets_a_clean_error(write, valid):
    rng = np.random.default_rng(0)
    pieces = [bytes([byte]) for byte in b"{},'\"%?\\ \n\r\t@-019e.\0\xff"] + [b"", b"9" * 25, "²".encode()]
    refused = 0
    for _ in range(250):
        content = valid.encode()
        for _ in range(rng.integers(1, 4)):
            # Half of the changes go to the rows, which are a small part of the file.
            at = rng.integers(rng.choice([0, len(content) - 25]), len(content))
            content = content[:at] + pieces[rng.integers(len(pieces))] + content[at + rng.integers(2) :]
        try:
            data = read_dataset(write(content, "fuzz.arff"))
        except UserError as error:
            assert "fuzz.arff" in str(error)
            refused += 1
        else:
            assert data.X.shape[0] == len(data.Y) and data.Y.max() <= 1
    assert 50 < refused < 250


@pytest.mark.parametrize("name", PUBLIC)
def test_public_data_sets_have_their_published_shape(real_data, name):
    data = read_dataset(real_data / f"{name}.arff.gz")
    assert (len(data), len(data.features.names), len(data.label_names)) == PUBLIC[name][:3]
    assert data.Y.sum() / len(data) == pytest.approx(PUBLIC[name][3], abs=6e-4)


def test_genbase_has_ids_and_no_is_zero(real_data):
    data = read_dataset(real_data / "genbase.arff.gz")
    assert (data.id_name, data.ids[0]) == ("protein", "O00060")
    assert data.X.nnz == gzip.decompress((real_data / "genbase.arff.gz").read_bytes()).count(b" YES")
    assert len(set(data.row_hashes())) == 206
