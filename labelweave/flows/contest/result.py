"""The result of a contest between a saved model and a challenger."""

from dataclasses import dataclass

from labelweave.core.metrics import ALL_METRICS
from labelweave.data.schema.names import counted
from labelweave.report.names import ALL_TITLES, metric_value

_TESTED_ON = {
    "new_rows": "that neither had seen",
    "old_rows": "in cross-validation, with a stand-in for the model",
    "old_and_new_rows": "(old and new)",
    "test_file": "of the test file",
}


@dataclass(frozen=True)
class Scores:
    """`accepted_share` is the share of new rows whose tags seem to be the champion's unchecked answers."""

    metric: str
    champion: float
    challenger: float
    test_rows: int
    tested_on: str
    accepted_share: float = 0.0
    tags_look_random: bool = False

    @property
    def challenger_wins(self) -> bool:
        lead = self.challenger - self.champion
        return (lead if ALL_METRICS[self.metric] else -lead) > 0 and not self.tags_look_random

    def describe(self) -> list[str]:
        rows = f"{counted(self.test_rows, 'row')} {_TESTED_ON[self.tested_on]}"
        sentences = [
            f"{ALL_TITLES[self.metric]} on {rows}: "
            f"{metric_value(self.champion)} for the model, "
            f"{metric_value(self.challenger)} for the challenger."
        ]
        if self.accepted_share:
            sentences.append(
                f"About {self.accepted_share:.0%} of the new rows seem to carry the model's own answers, "
                "which these scores allow for."
            )
        if self.tags_look_random:
            sentences.append(
                "Most tags have changed, and they no longer follow from the rows. Check the data."
            )
        return sentences
