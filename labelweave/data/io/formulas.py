"""The apostrophe that keeps a spreadsheet from running a cell of text as a formula."""

import pyarrow as pa
import pyarrow.compute as pc

from labelweave.core.arrays import Array
from labelweave.data.schema.cells import matches

# Text that already looks guarded gets one more apostrophe, so that taking one off is always exact.
_FORMULA = r"'*(?:\s*[-=+@＝＋－＠][\s\S]*|[\t\r][\s\S]*)"
_SIGNED_NUMBER = r"[-+][0-9]+(\.[0-9]+)?"


def needs_guard(text: pa.Array) -> Array:
    return matches(text, _FORMULA) & ~matches(text, _SIGNED_NUMBER)


def guarded(text: pa.Array) -> pa.Array:
    return pc.if_else(needs_guard(text), pc.utf8_replace_slice(text, 0, 0, "'"), text)


def unguarded(text: pa.Array) -> pa.Array:
    """The text as it was before `guarded`."""
    rest = pc.utf8_slice_codeunits(text, 1)
    return pc.if_else(matches(text, r"'[\s\S]*") & needs_guard(rest), rest, text)
