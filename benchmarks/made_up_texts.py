"""Short made-up texts with tags, in any number, as a table or a folder of Parquet files."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

_WORDS, _WORDS_PER_LABEL, _WORDS_PER_TEXT = 50_000, 400, 10
_TELLING_SHARE, _RELATED_SHARE = 0.4, 0.5
_ROWS_PER_FILE = 50_000


def _power_law(rng: np.random.Generator, size: int, shape: tuple[int, ...], power: float = 1) -> np.ndarray:
    chances = 1 / np.arange(2, size + 2) ** power
    return rng.choice(size, shape, p=chances / chances.sum())


def made_up_texts(rows: int, seed: int, labels: int = 100) -> pa.Table:
    """The columns `text` and `tags`. Every seed speaks the same language.

    Labels and words fall off as power laws. A label has words of its own and related labels, and most words
    of a text are noise.
    """
    language, rng = np.random.default_rng(0), np.random.default_rng([1, seed])
    syllables = np.array([first + second for first in "bdfghklmnprstvz" for second in "aeiou"])
    words = pa.array(["".join(language.choice(syllables, size)) for size in language.integers(2, 5, _WORDS)])
    own_words = language.integers(200, _WORDS, (labels, _WORDS_PER_LABEL))
    related = language.integers(labels, size=(labels, 3))

    tags = _power_law(rng, labels, (rows, 3))
    near = related[tags[:, :1], rng.integers(3, size=(rows, 2))]
    tags[:, 1:] = np.where(rng.random((rows, 2)) < _RELATED_SHARE, near, tags[:, 1:])
    tags[:, 1:] = np.where(rng.random((rows, 2)) < 0.5, tags[:, 1:], tags[:, :1])
    shape = rows, _WORDS_PER_TEXT
    about = np.take_along_axis(tags, rng.integers(3, size=shape), axis=1)
    telling = own_words[about, _power_law(rng, _WORDS_PER_LABEL, shape, 0.8)]
    chosen = np.where(rng.random(shape) < _TELLING_SHARE, telling, _power_law(rng, _WORDS, shape))

    tags.sort(axis=1)
    is_first = np.diff(tags, prepend=-1) > 0
    names = pa.array([f"t{label}" for label in range(labels)]).take(tags[is_first])
    texts = pa.ListArray.from_arrays(np.arange(rows + 1) * _WORDS_PER_TEXT, words.take(chosen.ravel()))
    tag_lists = pa.ListArray.from_arrays(np.append(0, is_first.sum(axis=1).cumsum()), names)
    return pa.table({"text": pc.binary_join(texts, " "), "tags": pc.binary_join(tag_lists, "|")})


def write_texts(folder: Path, rows: int, labels: int = 100) -> Path:
    """A folder of Parquet files. A smaller folder holds the first files of a larger one."""
    folder.mkdir(parents=True)
    for number, first in enumerate(range(0, rows, _ROWS_PER_FILE), 1):
        table = made_up_texts(min(_ROWS_PER_FILE, rows - first), number, labels)
        parquet.write_table(table, folder / f"part-{number}.parquet")
    return folder
