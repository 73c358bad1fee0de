"""What all runners must do alike."""

import operator
from contextlib import closing

import numpy as np
import pytest

from labelweave.core.runner import Gathered, running
from labelweave.tasks.progress import TaskProgress
from labelweave.tasks.runners.checkpoints import Checkpoints
from labelweave.tasks.runners.direct import DirectRunner
from labelweave.tasks.runners.timeout import attempt
from tests.tasks.runners.test_dask import on_dask


def direct(checkpoints):
    return closing(DirectRunner(2, checkpoints, TaskProgress()))


RUNNERS = {
    "serial": lambda _: running(1),
    "threads": lambda _: running(2),
    "direct": direct,
    "dask": lambda checkpoints: on_dask(checkpoints, workers=2),
}


def received(*arguments, **keywords):
    return arguments, keywords


@pytest.mark.parametrize("kind", RUNNERS)
def test_keywords_arrive_by_name_and_handles_among_them_as_values(kind, tmp_path):
    with RUNNERS[kind](Checkpoints(tmp_path, 1e9)) as runner:
        three = runner.submit("add", operator.add, 1, 2)
        keywords = {"both": Gathered([three, three]), "stage": "x", "handle": three}
        expected = {"both": [3, 3], "stage": "x", "handle": 3}
        one = runner.submit("one", received, three, detail="not passed on", seconds=1, **keywords)
        each = runner.map("each", received, "ab", three, seconds=1, **keywords)
        large = runner.submit("large", np.sum, a=np.ones((5000, 2)), axis=0)
        assert one.result() == ((3,), expected)
        assert each.result() == [(("a", 3), expected), (("b", 3), expected)]
        assert large.result().tolist() == [5000, 5000]


def test_a_checkpoint_key_covers_keywords_but_not_the_time_limit(tmp_path, monkeypatch):
    with direct(Checkpoints(tmp_path, 1e9)) as runner:
        monkeypatch.setattr(runner, "start", lambda task: runner.key_of(task, runner.argument_keys(task)))
        calls = [((1,), {}), ((2,), {}), ((), {"a": 1}), ((), {"b": 1}), ((), {"a": 2})]
        assert len({runner.submit("step", received, *a, **k) for a, k in calls}) == len(calls)
        limited = [runner.submit("step", attempt, limit, abs, x) for limit, x in [(5, 1), (9, 1), (5, 2)]]
        assert limited[0] == limited[1] != limited[2]
