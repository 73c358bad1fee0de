"""The choice of engines for one job."""

import os
from dataclasses import dataclass
from typing import Any

from labelweave.core.errors import UserError


@dataclass(frozen=True)
class EngineSettings:
    """The keywords that every flow takes.

    Attributes
    ----------
    direct : run on threads of this process, with neither Prefect nor Dask.
    cluster : a Dask scheduler's address, or a Dask client or cluster object.
    workers : the size of the embedded cluster, or the number of threads when direct. All cores by default.
    tls : a folder with the `ca.pem`, `cert.pem` and `key.pem` for the scheduler at `cluster`.
    progress : show progress on standard error.
    fresh : compute every step again, whatever the checkpoints hold.
    """

    direct: bool = False
    cluster: Any = None
    workers: int | None = None
    tls: str | os.PathLike[str] | None = None
    progress: bool = False
    fresh: bool = False

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise UserError(f"--workers must be 1 or more, not {self.workers}.")
        if self.cluster is not None and self.direct:
            raise UserError("--direct uses no cluster. Leave out either --direct or --cluster.")
        if self.cluster is not None and self.workers is not None:
            raise UserError("--workers sizes the embedded cluster. Leave out either --workers or --cluster.")
        if self.tls is not None and not isinstance(self.cluster, str):
            raise UserError("--tls is for a scheduler's address. Add --cluster tls://HOST:PORT.")

    @property
    def threads(self) -> int:
        from joblib import cpu_count

        return self.workers or cpu_count()
