"""What the user may say about how a file is read."""

import codecs
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from labelweave.core.errors import UserError

COLUMN_TYPES = ("number", "category", "date", "text")
CHOICES = {
    "format": ("csv", "tsv", "xlsx", "parquet", "jsonl", "arff", "libsvm", "fasttext"),
    "decimal": ("point", "comma"),
    "date_order": ("dmy", "mdy", "ymd"),
    "blank_labels": ("no", "skip", "unknown"),
}
_CHARACTER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "bar": "|"}


@dataclass(frozen=True)
class DataOptions:
    """Whatever is left unset is worked out from the file.

    Attributes
    ----------
    labels : str or sequence of str
        A column of tags, 0/1 columns, or a Mulan XML file. Columns go by name, glob or number from 1.
    id, group, time : str
        The columns that name a row, that keep rows together in a fold, and that put rows in order.
    ignore : str or sequence of str
        Columns that are not features.
    types : dict
        Column to "number", "category", "date" or "text".
    format, encoding, delimiter, header, sheet
        How the file was saved.
    decimal : "point" or "comma"
        Settles 1.234 and 1,234.
    date_order : "dmy", "mdy" or "ymd"
        Settles 01/02/2024 and 24/01/31.
    tag_separator : str
    blank_labels : "no", "skip" or "unknown"
        Whether blank and unknown labels mean "no", have their rows left out, or count as neither yes nor no.
    label_cutoff : float, default 0.5
        The score, or the share of annotators, from which a label is on.
    label_names : str
        A file with one name a line, for tags that are numbers from 0, or for the places of 0/1 lists.
    weight : str
        The column that says how much each row counts in training. Rows with 0 are left out.
    rules : str or dict
        A TOML file of rules that every prediction keeps, or its content.
    corrections : path or sequence of paths
        Review sheets, Label Studio's exports, or globs of them. Checked rows overrule the data's labels.
    """

    labels: Sequence[str] = ()
    id: str | None = None
    ignore: Sequence[str] = ()
    group: str | None = None
    time: str | None = None
    types: dict[str, str] = field(default_factory=dict)
    format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    header: bool | None = None
    sheet: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    tag_separator: str | None = None
    blank_labels: str | None = None
    label_names: str | None = None
    label_cutoff: float | None = None
    weight: str | None = None
    rules: str | dict[str, Any] | None = None
    corrections: Sequence[str] = ()

    def __post_init__(self) -> None:
        tidied = vars(self)
        if hasattr(self.corrections, "columns"):
            raise UserError("Corrections are read from files. Save this data frame, and give its path.")
        for name in ("labels", "ignore", "corrections"):
            tidied[name] = _as_names(tidied[name])
        for name in ("id", "group", "time", "sheet", "label_names", "weight"):
            tidied[name] = None if tidied[name] is None else str(tidied[name])
        if not isinstance(self.rules, dict | None):
            tidied["rules"] = str(self.rules)
        for name in ("delimiter", "tag_separator"):
            tidied[name] = _CHARACTER_NAMES.get(tidied[name], tidied[name])
        tidied["decimal"] = {".": "point", ",": "comma"}.get(tidied["decimal"], tidied["decimal"])
        tidied["types"] = {str(column): kind for column, kind in self.types.items()}
        self._check()

    def _check(self) -> None:
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                raise UserError(f"{flag(name)} is one of {', '.join(choices)}, not {value!r}.")
        for column, kind in self.types.items():
            if kind not in COLUMN_TYPES:
                raise UserError(f"The type of {column!r} is one of {', '.join(COLUMN_TYPES)}, not {kind!r}.")
        cutoff = self.label_cutoff
        if cutoff is not None and not (isinstance(cutoff, (int, float)) and 0 < cutoff < float("inf")):
            raise UserError(f"--label-cutoff is a number above 0, such as 0.5, not {cutoff!r}.")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise UserError(f"--delimiter is one character, such as ';' or tab, not {self.delimiter!r}.")
        if self.encoding is not None:
            try:
                codecs.lookup(self.encoding)
                "a".encode(self.encoding)
            except LookupError:
                raise UserError(f"There is no encoding {self.encoding!r}. Try utf-8 or cp1252.") from None

    @classmethod
    def of(cls, options: "DataOptions | Mapping[str, Any] | None" = None, **overrides: Any) -> "DataOptions":
        """`options` in any of its forms, with those `overrides` that are set."""
        values = options.to_dict() if isinstance(options, DataOptions) else dict(options or {})
        known = [option.name for option in fields(cls)]
        for name in {*values, *overrides}.difference(known):
            raise UserError(f"There is no data option {name!r}. Choose from: {', '.join(known)}.")
        return cls(**{**_only_set(values), **_only_set(overrides)})

    def to_dict(self) -> dict[str, Any]:
        """The options that are set, as JSON values."""
        return {k: list(v) if isinstance(v, tuple) else v for k, v in _only_set(asdict(self)).items()}


def flag(option: str) -> str:
    return "--" + option.replace("_", "-")


def _as_names(value: Any) -> tuple[str, ...]:
    if isinstance(value, str) or not hasattr(value, "__iter__"):
        return () if value is None else (str(value),)
    return tuple(map(str, value))


def _only_set(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None and _as_names(value)}
