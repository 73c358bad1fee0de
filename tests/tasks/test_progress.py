"""The share done and the time left, on a clock that the tests move."""

from contextlib import closing
from types import SimpleNamespace

import pytest

from labelweave.tasks.progress import TaskProgress
from labelweave.tasks.runners.direct import DirectRunner


@pytest.fixture
def clock():
    return SimpleNamespace(now=0.0)


@pytest.fixture
def progress(clock):
    return TaskProgress(lambda: clock.now)


def plan(progress, seconds=1.0):
    return progress.plan(SimpleNamespace(name="step", seconds=seconds))


def figures(progress):
    forecast = progress.forecast()
    return forecast and pytest.approx((forecast.share, forecast.seconds_left))


def test_folds_that_plan_a_task_at_a_time_give_the_true_share(progress, clock):
    seen = {}

    def fold():
        for _ in range(4):
            seen[clock.now] = figures(progress)
            number = plan(progress)
            clock.now += 10
            progress.finish(number)

    with closing(DirectRunner(1, None, progress)) as runner:
        runner.concurrently(
            {f"fold {n}": lambda: runner.concurrently({"a": fold, "b": list}) for n in range(5)}
        )
    # Five folds of 40 s. Nothing is known until the first has ended.
    assert seen == {now: None if now < 40 else (now / 200, 200 - now) for now in range(0, 200, 10)}


def test_unlike_branches_give_no_forecast(progress, clock):
    def quick():
        clock.now += 1

    with closing(DirectRunner(1, None, progress)) as runner:
        assert runner.concurrently({"a": quick, "b": progress.forecast}, named=False) == [None, None]


def test_tasks_planned_together_count_by_their_estimates(progress, clock):
    numbers = [plan(progress, seconds) for seconds in (1, 2, 3, 4)]
    clock.now = 120
    progress.finish(numbers[3])
    assert figures(progress) == (0.4, 180)
    assert str(progress) == "40% · about 3 min left · 1 task done · step"


def test_tasks_from_checkpoints_count_as_done_but_not_for_the_pace(progress, clock):
    numbers = [plan(progress) for _ in range(10)]
    for number in numbers[:6]:
        progress.finish(number, reused=True)
    clock.now = 30
    progress.finish(numbers[6])
    assert figures(progress) == (0.7, 90)


def test_a_stream_of_unknown_length_gives_no_forecast(progress, clock):
    in_flight = [plan(progress), plan(progress)]
    for _ in range(50):
        in_flight.append(plan(progress))
        clock.now += 1
        progress.finish(in_flight.pop(0))
        assert progress.forecast() is None
    assert str(progress) == "50 tasks done · step"


def test_a_slow_start_is_left_out_of_the_pace(progress, clock):
    numbers = [plan(progress) for _ in range(10)]
    for number, now in zip(numbers, (300, 310, 320), strict=False):
        clock.now = now
        progress.finish(number)
        latest = figures(progress)
    assert latest == (0.3, 70)
