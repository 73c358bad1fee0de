"""Infers a column's type from its name and its cells."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from labelweave.data.schema.cells import (
    NO,
    NOT_A_VALUE,
    TEXT,
    YES,
    is_dated,
    is_numeric,
    is_text,
    matches,
    to_numpy,
    trimmed,
)
from labelweave.data.schema.dates import looks_like_date
from labelweave.data.schema.numbers import common_unit, looks_like_number

# "nominal" is a category whose values the file declares.
FEATURE_KINDS = ("number", "date", "category", "nominal", "yes/no", "text")

# A column with this share of numbers is one of numbers, and its other cells are mistakes.
_MOSTLY = 0.8
_SAMPLE_ROWS = 5000
_FEW_ROWS = 10
# Things that get a serial number. Joined to "id" or "number", they name an id however they are spelt.
_NUMBERED = (
    "ticket|case|issue|incident|request|order|invoice|claim|contract|policy|transaction|booking|account|"
    "customer|client|user|member|patient|employee|agent|record|row|doc|document|message|conversation|"
    "session|job|product|serial|tracking|reference"
)
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|key|ref|no|nr|#)\.?$|^id[\W_]|^__index_level)|[a-z]I[Dd]$"
    rf"|(?i:(^|[\W_])({_NUMBERED})[\W_]?(id|uuid|guid|key|ref|no|nr|number|#)$)"
)
_SURE_ID_NAME = re.compile(r"(?i)_?(id|uuid|guid)")
_PLAIN_WORDS = "aid|oid|acid|bid|covid|fluid|grid|humid|hybrid|lipid|liquid|rapid|solid|valid|oxid|chlorid"
# Names that are ids only over whole numbers that all differ.
_COUNTER_NAME = re.compile(
    r"(?i:(.*[\W_])?(index|row|number|num|ticket|record|case)|column1|unnamed: 0)|.*[a-z](Number|Num|No|Nr)"
    rf"|(?i:(?!.*({_PLAIN_WORDS})$).*[a-z]{{3}}(id|number)|({_NUMBERED})num)"
)
_DATE_NAME = re.compile(r"(?i)(^|[\W_])(date|created|opened|closed|updated|timestamp)($|[\W_])")
# 1982 to 2064, as a spreadsheet shows them once their format is lost.
_SERIAL_DAYS = 30_000, 60_000
_CODE = r"[-\w.:#/{}+=]*\d[-\w.:#/{}+=]*"
_UNSPACED_SCRIPTS = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"


def infer_kind(name: str, cells: pa.Array) -> str:
    """One of `FEATURE_KINDS`, "id" or "empty"."""
    if is_dated(cells):
        return "date" if cells.null_count < len(cells) else "empty"
    if is_numeric(cells) and not _ID_NAME.search(name):
        return _numeric_kind(name, to_numpy(cells.cast(pa.float64(), safe=False)))
    values = trimmed(cells).drop_null()
    if not len(values):
        return "empty"
    sample = values.take(np.linspace(0, len(values) - 1, min(len(values), _SAMPLE_ROWS)).astype(int))
    variety = len(sample.unique()) / len(sample)
    if _SURE_ID_NAME.fullmatch(name):
        return "id"
    if _ID_NAME.search(name) and _words_per_cell(sample) < 3 and not matches(sample, r"-?\d*[.,]\d+").any():
        return "id" if variety > 0.5 else "category"
    if pc.all(pc.is_in(pc.utf8_lower(values.unique()), pa.array(YES + NO, TEXT))).as_py():
        return "yes/no"
    return _number_or_date_kind(name, values, sample, variety) or _string_kind(sample, variety)


def measure_kind(cells: pa.Array) -> str:
    """Whether a column that must be one or the other holds dates or numbers."""
    return "date" if is_dated(cells) or looks_like_date(trimmed(cells[:_SAMPLE_ROWS])).any() else "number"


def unit_of(cells: pa.Array) -> str | None:
    """The unit that a column of numbers is typed with, if any."""
    if not is_text(cells):
        return None
    sample = trimmed(cells[:_SAMPLE_ROWS], NOT_A_VALUE).drop_null()
    return common_unit(sample) if len(sample) and matches(sample[:1], r".*\D")[0] else None


def is_id_name(name: str) -> bool:
    return bool(_ID_NAME.search(name))


def id_rank(name: str) -> int:
    """Lower for a column that is more likely to be the one that names the rows."""
    return 0 if _SURE_ID_NAME.fullmatch(name) else 1 if is_id_name(name) and name[:2] != "__" else 2


def _number_or_date_kind(name: str, values: pa.Array, sample: pa.Array, variety: float) -> str | None:
    sample = trimmed(sample, NOT_A_VALUE).drop_null()
    if not len(sample):
        return None
    if _mostly(looks_like_date(sample)):
        return "date"
    is_number = looks_like_number(sample)
    if np.count_nonzero(~is_number & matches(sample, r"\d+([,;|] ?\d+)+")) > 2:
        return "text"  # Lists of codes, such as 6,9,27.
    if not _mostly(is_number):
        return "number" if unit_of(sample) else None
    if not matches(sample, r"\d+").all():
        return "number"
    # Nobody writes a quantity with leading zeros, or with 16 digits.
    if matches(sample, r"0\d\d+|\d{16,}").any():
        return "id" if variety > 0.95 else "category"
    whole = values.filter(matches(values, r"\d+"))
    return _numeric_kind(name, to_numpy(whole.cast(pa.float64())))


def _mostly(fits: np.ndarray) -> bool:
    """In a short column, one mistake is a large share."""
    return bool(fits.mean() >= _MOSTLY or np.count_nonzero(~fits) == 1 < np.count_nonzero(fits))


def _numeric_kind(name: str, numbers: np.ndarray) -> str:
    numbers = numbers[~np.isnan(numbers)]
    if not len(numbers):
        return "empty"
    if _DATE_NAME.search(name) and _SERIAL_DAYS[0] < numbers.min() and numbers.max() < _SERIAL_DAYS[1]:
        return "date"
    if len(numbers) < _FEW_ROWS or not np.isfinite(numbers).all() or (numbers % 1).any():
        return "number"
    steps = np.diff(numbers)
    counts_rows = ((steps > 0).all() or (steps < 0).all()) and np.median(np.abs(steps)) == 1
    numbers_rows = _COUNTER_NAME.fullmatch(name) and len(np.unique(numbers)) == len(numbers)
    return "id" if counts_rows or numbers_rows else "number"


def _string_kind(sample: pa.Array, variety: float) -> str:
    if _words_per_cell(sample) >= 3 or matches(sample, r"\[.*\]").all():
        return "text"
    if len(sample) < _FEW_ROWS or variety <= 0.5:
        return "category"
    if matches(sample, _CODE).mean() > 0.5 and matches(sample, r"[!-~]+").all():
        return "id" if variety > 0.9 else "category"
    return "text"


def _words_per_cell(sample: pa.Array) -> float:
    spaced = pc.mean(pc.list_value_length(pc.utf8_split_whitespace(sample))).as_py()
    return spaced + pc.mean(pc.count_substring_regex(sample, _UNSPACED_SCRIPTS)).as_py() / 3
