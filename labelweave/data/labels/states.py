"""What a cell means when it stands for one label: on, off, a score, or blank."""

import re
from typing import Any

import numpy as np

from labelweave.data.labels.source import BLANKS
from labelweave.data.schema.cells import NO, YES
from labelweave.data.schema.names import fold

OFF, ON, BLANK, MINUS_ONE, OTHER = range(5)
_MARKS = ("x", "✓", "✔", "✔️", "✅", "☑", "√", "*", "+", "•", "×", "checked", "on")
STATES = {
    **dict.fromkeys(BLANKS, BLANK),
    **dict.fromkeys((*YES, *_MARKS, "1", "+1", "1.0", "1,0", "1.00", "1,00"), ON),
    **dict.fromkeys((*NO, "0", "0.0", "0,0", "0.00", "0,00", "☐", "unchecked", "off"), OFF),
    **dict.fromkeys(("-1", "-1.0", "-1,0", "-1.00", "\N{MINUS SIGN}1"), MINUS_ONE),
}
NUMBER = r"[-+]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][-+]?[0-9]+)? ?%?"
_NUMBER = re.compile(NUMBER)
_SCORES = {OFF: 0.0, ON: 1.0, BLANK: np.nan}


def score_of(value: Any) -> float | None:
    """A number, or a word for yes or no, as a number. A gap is NaN, and anything else None."""
    text = fold(str(value))
    if _NUMBER.fullmatch(text):
        return float(text.rstrip(" %").replace(",", ".")) / (100 if text.endswith("%") else 1)
    return _SCORES.get(STATES.get(text, OTHER))
