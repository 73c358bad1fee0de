"""The record of a fit on partitions, extended to more partitions than were run.

The sample, the vocabulary and the size of the weights do not grow with the rows. So each further partition
adds a task to the survey and one to a round of the network, and these take as long as the recorded ones did.
"""

from copy import copy
from dataclasses import replace
from statistics import median_low

from benchmarks.simulation import Recorded, Recorder
from labelweave.core.weave.experts.partitioned.network import MOST_PARTITIONS_AT_RISK, plan_rounds
from labelweave.data.partitions.planning import PARTITION_ROWS

# What the job's process takes to hash the weights before it sends them back.
_SECONDS_PER_HASHED_BYTE = 1e-9


def stretched(record: Recorder, recorded: int, partitions: int) -> Recorder:
    longer = copy(record)
    longer.steps, longer.tasks = list(record.steps), list(record.tasks)
    survey, learn, add, merge = (
        _typical(record, name)
        for name in ("survey · partition", "network · partition", "network · sum", "network · merge")
    )
    after_survey = _thought_after(record, survey)

    def start(like: Recorded, *needs: Recorded, **arguments: int) -> Recorded:
        longer.tasks.append(task := replace(like, needs=list(needs), arguments=like.arguments | arguments))
        longer.steps.append(("start", task))
        return task

    def fetch(task: Recorded, thought: float) -> None:
        longer.steps += [("wait", task), ("think", thought)]
        longer.serial_seconds += thought

    for task in [start(survey) for _ in range(recorded, partitions)]:
        fetch(task, after_survey)
    needs, sent, at_risk = [merge], {}, 0
    for number, planned in enumerate(plan_rounds(list(range(partitions)), [PARTITION_ROWS] * partitions)):
        if not (width := sum(partition >= recorded for partition in planned)):
            continue
        changes = [start(learn, *needs, **sent) for _ in range(width)]
        while len(changes) > 1:
            changes = [*changes[2:], start(add, *changes[:2])]
        needs, sent, at_risk = [start(merge, *needs, *changes, **sent)], {}, at_risk + width
        if at_risk >= MOST_PARTITIONS_AT_RISK:
            fetch(needs[0], _SECONDS_PER_HASHED_BYTE * merge.size)
            needs, sent, at_risk = [], {f"weights {number}": merge.size}, 0
    return longer


def _typical(record: Recorder, name: str) -> Recorded:
    tasks = [task for task in record.tasks if task.name.startswith(name)]
    return sorted(tasks, key=lambda task: task.seconds)[len(tasks) // 2]


def _thought_after(record: Recorder, like: Recorded) -> float:
    """What the job's process usually does with the result of such a task."""
    pairs = zip(record.steps, record.steps[1:], strict=False)
    return median_low(then[1] for (kind, task), then in pairs if kind == "wait" and task.stage == like.stage)
