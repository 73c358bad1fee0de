"""The share of a job that is done and the time left, from the work that the job has declared so far.

A job declares work in three ways: in an outline, as branches that are alike, such as folds, or as many tasks
at once. Other work that is handed out a task at a time has no known end, and gets no forecast.
"""

from dataclasses import dataclass, field

from labelweave.core.parallel.outline import RESERVE, Part

LEAST_TASKS_IN_BATCH = 4


@dataclass
class Branches:
    """Branches of about equal size. Those that have ended show how much work the others hold."""

    works: list[Part]

    def share_done(self) -> float | None:
        ended = [work.planned for work in self.works if work.ended]
        if not ended:
            return None
        if not (usual := sum(ended) / len(ended)):
            return len(ended) / len(self.works)
        running = [work for work in self.works if not work.ended]
        expected = sum(ended) + sum(max(usual, work.planned / (1 - RESERVE)) for work in running)
        return sum(work.done for work in self.works) / expected


@dataclass
class Batch:
    """Tasks outside any branch, from one moment with none of them open to the next."""

    work: Part = field(default_factory=Part)
    tasks: int = 0
    open: int = 0
    most_open: int = 0

    def share_done(self) -> float | None:
        # In a stream, each task that ends is followed by a new one, so few are ever open at once.
        declared = self.most_open >= max(LEAST_TASKS_IN_BATCH, self.tasks / 2)
        return self.work.done / self.work.planned if declared and self.open else None


@dataclass(frozen=True)
class Forecast:
    share: float
    seconds_left: float

    def __str__(self) -> str:
        return f"{int(100 * self.share)}% · about {in_round_units(self.seconds_left)} left"


class Step:
    """Declared work, with the times from which its pace is measured."""

    def __init__(self, parts: Part | Branches | Batch, now: float) -> None:
        self.parts, self.started = parts, now
        self._since, self._share_then, self._highest = now, 0.0, 0.0
        # The time and share of the first forecast.
        self._first: tuple[float, float] | None = None

    def restart_clock(self, now: float) -> None:
        """Leaves the work so far out of the pace, as when it came from checkpoints."""
        self._since, self._share_then = now, self.parts.share_done() or 0.0
        self._first = None

    def forecast(self, job_started: float, now: float) -> Forecast | None:
        share = self.parts.share_done()
        if share is None or share <= self._share_then or now <= self._since:
            return None
        self._first = self._first or (now, share)
        first_at, first_share = self._first
        # The first tasks also pay for imports and compilation, so the pace after them is the better guide.
        if share >= 2 * first_share and now > first_at:
            self._since, self._share_then = self._first
        whole = (now - self._since) / (share - self._share_then)
        before = self.started - job_started
        self._highest = max(self._highest, min((before + share * whole) / (before + whole), 0.99))
        return Forecast(self._highest, (1 - share) * whole)


def in_round_units(seconds: float) -> str:
    if seconds < 90:
        return f"{max(5, 5 * round(seconds / 5))} s"
    return f"{round(seconds / 60)} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
