"""The errors that callers are meant to handle."""


class UserError(ValueError):
    """A mistake in the user's input or settings. The message names the cause and the remedy."""


class Cancelled(Exception):
    """The run was cancelled while this piece of work was in progress."""
