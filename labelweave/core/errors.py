"""The errors that callers are meant to handle."""


class UserError(ValueError):
    """A mistake in the user's input or settings. The message names the cause and the remedy."""


class Cancelled(Exception):
    """The run was cancelled while this piece of work was in progress."""


def quote_cell(value: str) -> str:
    """A value from the user's data, shortened, as a message shows it: between “ and ”.

    Only data gets these quotes, so whatever passes a message on to others can tell what to hide.
    """
    shown = value if len(value) <= 40 else value[:39] + "…"
    escaped = (c if c.isprintable() and c not in "“”" else ascii(c)[1:-1] for c in shown)
    return f"“{''.join(escaped)}”"
