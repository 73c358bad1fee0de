"""Finding the columns that hold the labels."""

import re
from collections import Counter
from collections.abc import Sequence

from labelweave.core.errors import UserError
from labelweave.data.io.formats.arff.header import mulan_labels
from labelweave.data.io.table import Table
from labelweave.data.labels.literals import parse_literal
from labelweave.data.labels.source import is_blank
from labelweave.data.labels.splitting import split_tags, tidy
from labelweave.data.labels.states import BLANK, MINUS_ONE, OFF, ON, OTHER, STATES, score_of
from labelweave.data.options import DataOptions
from labelweave.data.schema.cells import as_text, distinct
from labelweave.data.schema.layout import Layout
from labelweave.data.schema.names import fold, listing, locate, name_key, select

_LABEL_WORDS = ("tag", "label", "topic", "categor", "class", "genre", "keyword", "theme", "target")
# Label Studio writes one choice as text and several as an object, so its labels fill two columns.
_CHOICES = ("choices", "taxonomy")
_TAG_MEMBERS = (*_CHOICES, "responses", "name")
_REPEAT = re.compile(r" \([0-9]+\)$|\.(choices|taxonomy)$")


def find_label_columns(table: Table, options: DataOptions) -> list[int]:
    """The columns that the user or the file names as labels, less any that are ignored."""
    patterns = [pattern for pattern in options.labels if not pattern.lower().endswith(".xml")]
    names = [name for xml in options.labels if xml not in patterns for name in mulan_labels(xml)]
    positions = [position for pattern in patterns for position in _select(table, pattern)]
    positions += _require(table, names if options.labels else table.label_columns)
    return sorted(set(positions) - set(select(options.ignore, table.names, "--ignore", table.source)))


def later_label_columns(table: Table, layout: Layout, known: Sequence[str]) -> list[int]:
    """The label columns of a later file. It may repeat a column of tags more or less often."""
    trained = layout.named("label")
    if set(trained) <= set(known):
        return _require(table, trained) + layout.new_label_columns(table)
    stems = {name_key(_REPEAT.sub("", name)): name for name in reversed(trained)}
    others = set(locate(layout.named(*set(layout.kinds) - {"label"}), table.names))
    found = {p: name_key(_REPEAT.sub("", name)) for p, name in enumerate(table.names) if p not in others}
    positions = [position for position, stem in found.items() if stem in stems]
    lacking = [name for stem, name in stems.items() if stem not in found.values()]
    for pattern in layout.options["labels"]:
        if any(name_key(name).startswith(f"{name_key(pattern)}.") for name in trained):
            members = _members(table, pattern) or [p for p in locate([pattern], table.names) if p is not None]
            positions, lacking = positions + members, [] if members else lacking
    _require(table, lacking)
    return sorted({*positions, *layout.new_label_columns(table)})


def ask_for_labels(table: Table) -> str:
    """A message that lists the columns that could be labels."""
    tags, binary = [], []
    for position in sorted({*table.cells, *table.levels})[-2000:]:
        name = table.names[position]
        cells, codes = distinct(as_text(table.column(position)[:2000]))
        states = {STATES.get(fold(cell), OTHER) for cell in cells}
        if ON in states and len(states) > 1 and states <= {OFF, ON, BLANK, MINUS_ONE}:
            binary.append(name)
            continue
        rows = [
            [tag for tag in map(tidy, map(str, parse_literal(cell) or pieces)) if not is_blank(tag)]
            for cell, pieces in zip(cells, split_tags(cells)[0], strict=True)
        ]
        uses = Counter(tag for code in codes for tag in rows[code])
        repeats = uses.total() >= 3 * len(uses) and any(len(row) > 1 for row in rows)
        if repeats or name == "annotations" or any(word in name.lower() for word in _LABEL_WORDS):
            tags.append(name)
    likely = [f"{listing(found)} ({what})" for found, what in ((tags, "tags"), (binary, "0/1")) if found]
    columns = f"Likely: {'; '.join(likely)}." if likely else f"Its columns are {listing(table.names, 20)}."
    return f"Say where the labels of {table.source} are, with --labels. {columns}"


def _select(table: Table, pattern: str) -> list[int]:
    """The columns that a pattern stands for. The name of a nested object stands for its members."""
    members = _members(table, pattern)
    if members and locate([pattern], table.names) == [None]:
        return members
    positions = select([pattern], table.names, "--labels", table.source)
    if members and not table.names[members[0]].endswith(_CHOICES):
        # Rows that have the object leave the plain column empty. If others fill it, they would be misread.
        plain = [as_text(table.column(position)).to_pylist() for position in (positions[0], members[0])]
        if not any(plain[1]) or any(all(cells) for cells in zip(*plain, strict=True)):
            return positions
        if any(plain[0]):
            raise UserError(
                f"{table.source} writes {pattern!r} in two ways: some rows have members such as "
                f"{table.names[members[0]]!r}, and others do not. Write every row in the same way."
            )
        return members
    return positions + members


def _members(table: Table, parent: str) -> list[int]:
    prefix = f"{name_key(parent)}."
    keys = {p: name_key(name) for p, name in enumerate(table.names) if "." in name}
    members = {key.removeprefix(prefix): p for p, key in keys.items() if key.startswith(prefix)}
    for name in filter(members.__contains__, _TAG_MEMBERS):
        cells = distinct(as_text(table.column(members[name])))[0]
        # A member called "name" that holds scores is one label among the others.
        if name != "name" or None in map(score_of, cells):
            return [members[name]]
    return list(members.values())


def _require(table: Table, names: Sequence[str]) -> list[int]:
    positions = locate(names, table.names)
    if missing := [name for name, position in zip(names, positions, strict=True) if position is None]:
        raise UserError(f"{table.source} lacks the labels: it has no column {listing(missing)}.")
    return [position for position in positions if position is not None]
