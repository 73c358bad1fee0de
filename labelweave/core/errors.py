"""The errors that callers are meant to handle, and messages that mark which of their words may be data."""

import re
from collections.abc import Iterator

# What `quote_cell` and `explain` put around text that may hold data.
MARKED = re.compile("“[^”]*”?")
# A failure that is kept as text gives a foreign error's type, and then its words.
FOREIGN_FAILURE = re.compile(r"(\w*(?:Error|Exception): ).*", re.DOTALL)


class UserError(ValueError):
    """A mistake in the user's input or settings. The message names the cause and the remedy."""


class NoRowsLeft(UserError):
    """Every row was left out, as blank or weightless. In one partition of many, that is no mistake."""


class Cancelled(Exception):
    """The run was cancelled while this piece of work was in progress."""


def quote_cell(value: str) -> str:
    """A value from the user's data, shortened, as a message shows it: between “ and ”.

    Only data gets these quotes, so whatever passes a message on to others can tell what to hide.
    """
    shown = value if len(value) <= 40 else value[:39] + "…"
    escaped = (c if c.isprintable() and c not in "“”" else ascii(c)[1:-1] for c in shown)
    return f"“{''.join(escaped)}”"


def explain(error: BaseException) -> str:
    """An error as text, with the words that are not labelweave's own marked as a cell is."""
    if not isinstance(error, UserError):
        kind = f"{type(error).__name__}: "
        return kind + (str(error) if FOREIGN_FAILURE.match(kind) else _mark(str(error)))
    foreign = sorted(set(_foreign_words(error)), key=len, reverse=True)
    # Cells are matched too, so that nothing inside one is marked a second time.
    parts = re.compile("|".join([*map(re.escape, foreign), MARKED.pattern]))
    return parts.sub(lambda part: _mark(part[0]) if part[0] in foreign else part[0], str(error))


def remember_causes(error: BaseException) -> None:
    """Lets `explain` work on an error that has come from another process, perhaps without its causes."""
    if isinstance(error, UserError):
        vars(error)["foreign_words"] = list(_foreign_words(error))


def _foreign_words(error: BaseException) -> Iterator[str]:
    """The messages of the errors, other than ours, that led to `error`."""
    link: BaseException | None = error
    seen = set()
    while link is not None and id(link) not in seen:
        seen.add(id(link))
        yield from getattr(link, "foreign_words", ())
        if not isinstance(link, UserError) and str(link):
            yield str(link)
        link = link.__cause__ or link.__context__


def _mark(words: str) -> str:
    return "“" + re.sub("[“”]", '"', words) + "”"
