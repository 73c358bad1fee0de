"""The interface of a feature step, and the description of a feature."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

from labelweave.core.arrays import Matrix
from labelweave.core.runner import Handle, Runner
from labelweave.data.features.typed import Features
from labelweave.data.features.views import ViewRules

_NAME_FORMS = {
    "number": "{}",
    "category": "{}",
    "level": "{}={}",
    "missing": "{} (missing)",
    "word": "{}: {}",
    "fragment": "{}: …{}…",
}


class Feature(NamedTuple):
    """What one column of a block means, and which `column` of the user's table it comes from.

    `kind` is "number", "category" (a code), "level" (0/1 for the category in `detail`), "missing" (0/1 for
    a gap), "word" or "fragment" (the n-gram in `detail`), or another measure, such as a part of a "date".
    """

    column: str
    kind: str
    detail: str = ""

    @property
    def name(self) -> str:
        return _NAME_FORMS.get(self.kind, "{} ({})").format(self.column, self.detail)


class FeatureStep(ABC):
    """Learns from the training rows, and turns any rows into one block: a dense or sparse matrix.

    A step hands its work to the runner and returns handles, so that all steps run at the same time.
    A fitted step goes into the model file, so its class must be `@stored`.
    """

    block_name: ClassVar[str]

    @classmethod
    @abstractmethod
    def suits(cls, features: Features) -> bool:
        """Whether the table has anything for this step to read."""

    @classmethod
    @abstractmethod
    def fit(cls, features: Features, rules: ViewRules, runner: Runner) -> tuple[Handle[Any], Handle[Matrix]]:
        """The fitted step, and its block for these training rows."""

    @abstractmethod
    def transform(self, features: Features, runner: Runner) -> Handle[Matrix]:
        """The block for these rows. A row's values must not depend on the other rows."""

    @abstractmethod
    def describe(self) -> list[Feature]:
        """One description for each column of the block."""
