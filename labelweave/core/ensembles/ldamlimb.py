"""Label topics as extra features, for imbalanced labels."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils._param_validation import Interval

from labelweave.core.arrays import Array, Matrix
from labelweave.core.ensembles.balancing import undersample
from labelweave.core.ensembles.base import mean_probabilities
from labelweave.core.ensembles.cocoa import COCOA
from labelweave.core.ensembles.learners import FittedModels, Learner, Subproblem
from labelweave.core.ensembles.topics import topic_bits, topic_shares
from labelweave.core.parallel.seeds import resolve_seed, stream
from labelweave.core.runner import Runner
from labelweave.core.stored import stored


@stored("LDAMLIMB")
class LDAMLIMB(COCOA):
    """LDAML-IMB (Peng et al., 2019), partly reconstructed.

    Topics are found among the labels, and a model for each learns whether a row has it. `COCOA` is then
    fitted on the features and the true topics, and predicts from the features and the predicted topics.
    The topic step follows the authors' earlier LDAML. Balanced samples for the topics, COCOA as the final
    model, and the defaults are reconstructed. Scores are n × q.

    Parameters
    ----------
    n_topics : int, default=2
    doc_topic_prior, topic_word_prior : float, default=None
        The Dirichlet priors on a row's topics and on a topic's labels. None is 1 / n_topics.
    n_partners : int, default=10
        See `COCOA`.
    estimator, categorical_features, random_state, n_jobs
        See `Ensemble`.

    Attributes
    ----------
    topic_models_ : Forest or Members
    """

    _parameter_constraints: dict[str, Any] = {
        **COCOA._parameter_constraints,
        "n_topics": [Interval(Integral, 1, None, closed="left")],
        "doc_topic_prior": [Interval(Real, 0, None, closed="neither"), None],
        "topic_word_prior": [Interval(Real, 0, None, closed="neither"), None],
    }

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_topics: int = 2,
        doc_topic_prior: float | None = None,
        topic_word_prior: float | None = None,
        n_partners: int = 10,
        categorical_features: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            estimator,
            n_partners=n_partners,
            categorical_features=categorical_features,
            random_state=random_state,
            n_jobs=n_jobs,
        )
        self.n_topics = n_topics
        self.doc_topic_prior = doc_topic_prior
        self.topic_word_prior = topic_word_prior

    def _fit_models(self, X: Matrix, Y: Array, runner: Runner) -> None:
        seed, self.n_topics_ = resolve_seed(self.random_state), int(self.n_topics)
        uniform = 1 / self.n_topics_
        topics = runner.submit(
            "find topics",
            _find_topics,
            Y,
            self.n_topics_,
            row_prior=float(self.doc_topic_prior or uniform),
            label_prior=float(self.topic_word_prior or uniform),
            seed=seed,
            seconds=1e-5 * len(Y),
        )
        learner, prepared = self._prepare(X, runner, n_extra=self.n_topics_)
        each, cost = range(self.n_topics_), learner.seconds(X)
        models = runner.map(
            "train topics", _fit_topic, each, learner, prepared, topics, seed, unit="topics", seconds=cost
        )
        self._fit_couples(X, Y, runner, learner, prepared, seed, extra=topics)
        self.topic_models_ = learner.join(models.result())

    def _scores(self, X: Matrix, runner: Runner) -> Array:
        topics = {"topic_models": self.topic_models_, "n_topics": self.n_topics_}
        return self._by_blocks(
            runner, _scores_with_topics, X, width=self.n_labels_, targets=self._targets(), **topics
        )


def _find_topics(Y: Array, n_topics: int, row_prior: float, label_prior: float, seed: int) -> Array:
    return topic_bits(topic_shares(Y, n_topics, row_prior, label_prior, seed))


def _fit_topic(topic: int, learner: Learner, prepared: Any, topics: Array, seed: int) -> Any:
    weights = undersample(topics[:, topic], 2, stream(seed, "topic sample", topic))
    return learner.fit(prepared, Subproblem(("topic", topic), topics[:, topic], 2, weights))


def _scores_with_topics(
    X: Matrix, models: FittedModels, targets: Array, topic_models: FittedModels, n_topics: int
) -> Array:
    topics = mean_probabilities(X, topic_models, np.arange(n_topics)) > 0.5
    return mean_probabilities(X, models, targets, extra=topics.astype(np.uint8))
