"""Failures of the engines, as messages that name the cause and the remedy."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from labelweave.core.errors import UserError

RESUME = "Finished steps are checkpointed, so running the job again resumes it."


class EngineError(UserError):
    """The job could not go on for want of a server, a worker, memory or disk space."""


class RunCancelled(EngineError):
    """Someone cancelled the run in Prefect."""


@contextmanager
def explaining_shortages() -> Iterator[None]:
    """Turns a lack of memory or disk space into an `EngineError`."""
    try:
        yield
    except MemoryError as error:
        cause = f"The job ran out of memory. {error}".strip().rstrip(".")
        raise EngineError(f"{cause}. Use fewer --workers, or machines with more memory.") from error
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        where = f" at {error.filename}" if error.filename else ""
        raise EngineError(f"The disk is full{where}. Free some space and run the job again.") from error
