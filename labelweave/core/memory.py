"""Refusing work that cannot fit in memory, before it starts."""

import psutil

from labelweave.core.errors import UserError


def require_memory(needed_bytes: float, what: str, alternative: str) -> None:
    total = psutil.virtual_memory().total
    if needed_bytes > 0.8 * total:
        raise UserError(
            f"{what} needs about {needed_bytes / 1e9:,.1f} GB of memory, and this machine has "
            f"{total / 1e9:,.1f} GB. {alternative}"
        )
