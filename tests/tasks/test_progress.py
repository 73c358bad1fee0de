"""The share done and the time left, on a clock that the tests move."""

from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from labelweave import flows
from labelweave.core.parallel.outline import divide, inside
from labelweave.data.io import blocks
from labelweave.flows.batch import streaming
from labelweave.tasks.progress import TaskProgress
from labelweave.tasks.runners.direct import DirectRunner
from tests.servers import write_tickets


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


def work_for(progress, clock, seen, tasks):
    for _ in range(tasks):
        number = plan(progress, 10)
        clock.now += 10
        progress.finish(number)
        seen.append(figures(progress))


def test_an_outline_gives_the_share_of_the_whole_job_from_its_first_task(progress, clock):
    seen = []
    with inside(progress.outline):
        first, second = divide([20, 40], rest=40)
        with inside(first):
            progress.finish(plan(progress, 0))
        assert progress.outline.share_done() == 0
        first.run(work_for, progress, clock, seen, 1)  # Half of what was expected.
        second.run(work_for, progress, clock, seen, 2)
        (last,) = divide([3], rest=1)
        last.run(list)
        seen.append(figures(progress))
    assert seen[0] == (0.1, 90)
    assert [pair.expected[0] for pair in seen] == pytest.approx([0.1, 0.3, 0.4, 0.9])


def test_a_part_that_outgrows_its_estimate_is_never_taken_for_done(progress, clock):
    seen = []
    with inside(progress.outline):
        divide([10])[0].run(work_for, progress, clock, seen, 5)
    assert [pair.expected[0] for pair in seen] == pytest.approx([0.95] * 5)


@pytest.fixture
def shares(monkeypatch):
    """The share of the job's outline that is done, as each task ends."""
    seen, finish = [], TaskProgress.finish

    def finish_and_look(self, *arguments, **keywords):
        finish(self, *arguments, **keywords)
        seen.append(self.outline.share_done())

    monkeypatch.setattr(TaskProgress, "finish", finish_and_look)
    return seen


@pytest.mark.slow
def test_train_and_tune_count_all_of_their_work_and_evaluate_takes_no_fit_for_the_whole(shares, tmp_path):
    data, how = (
        write_tickets(tmp_path / "t.csv"),
        {"labels": "tags", "direct": True, "workers": 1, "fresh": True},
    )
    weave = {"experts": ["lemll", "logistic"]}
    flows.train(data, settings=weave, **how)
    known = [share for share in shares if share is not None]
    assert known == sorted(known) and known[-1] <= 1 and len(set(known)) >= 4

    shares.clear()
    flows.tune(data, method="mlknn", space={"k": list(range(1, 31))}, **how)
    known = [share for share in shares if share is not None]
    # Rounds of 30, 10 and 4 fits, and 2 for the final one. None counts in full before it has ended.
    assert known[0] < 30 / 46 < known[-1] and any(30 / 46 < share < 40 / 46 for share in known)

    shares.clear()
    flows.evaluate(data, settings=weave, folds=2, **how)
    assert set(shares) == {None}


@pytest.mark.parametrize("name", ["new.csv", "new.jsonl", "new.xlsx", "new.parquet", "parts", "frame"])
@pytest.mark.slow
def test_predict_counts_the_rows_that_it_has_written(name, tmp_path, monkeypatch):
    model = flows.train(write_tickets(tmp_path / "t.csv"), labels="tags", method="llsf", direct=True)
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(40_000, 6)), columns=list("abcdef"))
    source = rows if name == "frame" else tmp_path / name
    if name == "parts":
        source.mkdir()
        rows[:10_000].to_parquet(source / "1.parquet")
        rows[10_000:].to_parquet(source / "2.parquet")
    elif name == "new.jsonl":
        rows.to_json(source, orient="records", lines=True)
    elif name == "new.xlsx":
        rows.round(1).to_excel(source, index=False)
    elif name != "frame":
        getattr(rows, f"to_{source.suffix[1:]}")(source, index=False)
    reached = []
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 5000)
    monkeypatch.setattr(streaming, "reach", reached.append)
    flows.predict(model, source, direct=True)
    assert reached == pytest.approx(np.arange(1, 9) / 8, abs=0.05)
