"""Review sheets: rows handed to a person with suggested labels, and the answers that come back.

To write one, build its table with `review_table`, in the order in which the rows should be checked, and
pass it to `write_review_sheet`:

    table = review_table(
        dataset.id_name, ids, content={"text": texts}, suggested=[["bug"], []], why=["...", "..."]
    )
    notes = write_review_sheet("review.xlsx", table, dataset.label_names)

`check_review_path` refuses an unknown format, or a file with answers in it, before any work is done.
`content_columns` chooses the columns to show, and `read_content` reads their cells as they were written.
"""

from labelweave.data.review.content import content_columns, read_content
from labelweave.data.review.form import review_table
from labelweave.data.review.writing import check_review_path, write_review_sheet

__all__ = [
    "check_review_path",
    "content_columns",
    "read_content",
    "review_table",
    "write_review_sheet",
]
