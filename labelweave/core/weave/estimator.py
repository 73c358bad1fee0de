"""Weave, the default model."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from numbers import Integral, Real
from os import PathLike
from typing import Any, Self

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions

from labelweave.core.arrays import Array, Matrix, blocks, stored_values, take_rows
from labelweave.core.base import FeatureView, MultiLabelClassifier, Prediction
from labelweave.core.cascade.membership import Explanation
from labelweave.core.cascade.neighbourhood import THRESHOLD
from labelweave.core.encoders.encoder import Encoder
from labelweave.core.encoders.matrix import TextMatrix, texts_of, without_texts
from labelweave.core.errors import UserError
from labelweave.core.label_matrices import require_room_for_array, stack
from labelweave.core.linear.llsf import LLSF
from labelweave.core.parallel.seeds import resolve_seed
from labelweave.core.rules import Rules
from labelweave.core.runner import Runner, SerialRunner, running
from labelweave.core.stored import stored
from labelweave.core.weave.decisions.policy import PolicyOptions, clip_constant_labels
from labelweave.core.weave.decisions.thresholds import OBJECTIVES
from labelweave.core.weave.every_label import fit_on_every_label
from labelweave.core.weave.experts.catalogue import EXPERT_NAMES, find_experts
from labelweave.core.weave.experts.encoder.expert import FittedEncoder
from labelweave.core.weave.experts.partitioned.account import obstacle_to_partitions
from labelweave.core.weave.first_stage import FirstStage, FirstStageOutput
from labelweave.core.weave.fitting import Request
from labelweave.core.weave.inputs.partitions import Partitions
from labelweave.core.weave.inputs.training_rows import TrainingRows
from labelweave.core.weave.shortlist import sizes
from labelweave.core.weave.shortlist.cascade import SHORTLIST_EXPERTS, fit_on_shortlists
from labelweave.core.weave.shortlist.cells import cells_where, spread
from labelweave.core.weave.shortlist.meanings import FittedMeanings
from labelweave.core.weave.shortlist.stage import TreeStage
from labelweave.core.weave.splits import Splits
from labelweave.core.weave.stacking import Calibrator
from labelweave.core.weave.text import TrainingText, encoding_seconds, label_phrases

_ROWS_PER_BLOCK, _FEWEST_ROWS_PER_BLOCK = 4096, 256
_MOST_ROWS_WITH_TEXT = 512
_VALUES_PER_BLOCK = 2**20
_DOUBTFUL_ODDS = 2.0


@stored("Weave")
class Weave(MultiLabelClassifier):
    """A three-way cascade that sets itself up from out-of-fold predictions.

    LLSF scores every row. Its margins, membership and non-membership select the rows that go on to a stack
    of experts. Both paths end in calibrated probabilities. Features need no scaling, and may have gaps.
    With thousands of labels the first stage is a label tree, and the rest works on each row's shortlist.

    Parameters
    ----------
    optimize : "micro_f1", "macro_f1", "hamming_loss" or "subset_accuracy"
        What the thresholds are tuned for.
    defer : float or "auto"
        The share of rows that go to the experts. "auto" is the smallest share that is within 0.002 average
        precision, and 1% ranking loss, of the best.
    target_precision : float or None
        If set, rows are marked for review so that the tags of the others have this precision. If not, the
        mark goes to rows that expect more wrong labels than nine in ten training rows did.
    time_budget : float or None
        Seconds for `fit`. Experts are cut short or left out, and rows are sampled if need be.
    min_labels : int, default 0
    max_labels : int or None
        The least and most labels for a row.
    experts : "auto" or a list of "finetuned", "encoder", "lemll", "network", "forest", "logistic", "cckel"
        "auto" tries those that suit the data's shape, and keeps those that help. A list may also hold
        instances of `labelweave.core.weave.experts.base.Expert`.
    encoder : "auto", "none", a model's name on the Hugging Face hub, or a folder
        The pretrained encoder that reads the rows' texts, if `X` carries any, as it does in the flows.
    finetune : bool, default False
        Also try a copy of the encoder that is fine-tuned on these rows.
    label_descriptions : dict or None
        What labels mean, in words, by their names. The encoder compares them with the texts.
    random_state : int or None, default 0
        Governs the inner folds, the network and the forest.

    Attributes
    ----------
    base_ : LLSF
        Fitted to the scaled features, unless the labels are too many for it.
    thresholds_ : array of shape (q,)
    suspects_ : array of shape (m, 3)
        Training cells whose given value looks wrong: row, label and out-of-fold probability.

    Examples
    --------
    >>> from sklearn.datasets import make_multilabel_classification
    >>> X, Y = make_multilabel_classification(300, random_state=0)
    >>> Weave().fit(X, Y).predict(X[:2]).shape
    (2, 5)
    """

    _parameter_constraints = {
        **MultiLabelClassifier._parameter_constraints,
        "optimize": [StrOptions(set(OBJECTIVES))],
        "defer": [StrOptions({"auto"}), Interval(Real, 0, 1, closed="both")],
        "target_precision": [Interval(Real, 0, 1, closed="neither"), None],
        "time_budget": [Interval(Real, 0, None, closed="neither"), None],
        "min_labels": [Interval(Integral, 0, None, closed="left")],
        "max_labels": [Interval(Integral, 1, None, closed="left"), None],
        "experts": [StrOptions({"auto", *EXPERT_NAMES}), list, tuple],
        "encoder": [str, PathLike, Encoder, None],
        "finetune": ["boolean"],
        "label_descriptions": [dict, None],
    }
    _scores_are_probabilities = True
    _accepts_missing = True
    _takes_sparse_labels = True
    _takes_unknown_cells = True
    first_stage_: FirstStage | TreeStage
    calibration_: Calibrator

    def __init__(
        self,
        *,
        optimize: str = "micro_f1",
        defer: float | str = "auto",
        target_precision: float | None = None,
        time_budget: float | None = None,
        min_labels: int = 0,
        max_labels: int | None = None,
        experts: Any = "auto",
        encoder: Any = "auto",
        finetune: bool = False,
        label_descriptions: dict[str, str] | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.optimize = optimize
        self.defer = defer
        self.target_precision = target_precision
        self.time_budget = time_budget
        self.min_labels = min_labels
        self.max_labels = max_labels
        self.experts = experts
        self.encoder = encoder
        self.finetune = finetune
        self.label_descriptions = label_descriptions
        self.random_state = random_state
        self.n_jobs = n_jobs

    @property
    def feature_view(self) -> FeatureView:
        return "raw"

    @property
    def shortlists_labels(self) -> bool:
        stage = getattr(self, "first_stage_", None)
        return isinstance(stage, TreeStage) and stage.length is not None

    @property
    def base_(self) -> LLSF:
        if isinstance(self.first_stage_, TreeStage):
            raise AttributeError("With so many labels the first stage is a label tree, so there is no LLSF.")
        return self.first_stage_.model

    @property
    def thresholds_(self) -> Array:
        return self.policy_.decision.thresholds

    @property
    def encoder_(self) -> Encoder | None:
        """The encoder of the first expert that reads texts, or None if no such expert was kept."""
        return self.panel_.encoder

    @property
    def frozen_encoder_(self) -> Encoder | None:
        """The encoder as it was pretrained, if it was kept. One that is fine-tuned has seen the labels."""
        frozen = FittedEncoder | FittedMeanings
        return next((e.encoder for e in self.panel_.experts if isinstance(e, frozen)), None)

    def fit(
        self,
        X: Any,
        y: Any,
        groups: Any = None,
        label_names: Sequence[str] | None = None,
        sample_weight: Any = None,
        rules: Rules | None = None,
        partitions: Partitions | None = None,
    ) -> Self:
        """Learn from `X` (n × d) and `y` (n × q, 0/1, with NaN where a label is unknown).

        Give `groups` (n values) where rows of one customer or document resemble each other, and new rows
        will come from other ones. Probabilities and the review rule are then set on unseen groups.
        Copies of a row are always kept together in this way. The encoder reads `label_names` (q texts).

        `sample_weight` (n values) says how much each row counts, and 0 leaves it out. Every prediction
        keeps the `rules`. The flows give `partitions` for data that no process holds: `X` is then a sample.
        """
        extras = {
            "groups": groups,
            "texts": texts_of(X),
            "label_names": label_names,
            "partitions": partitions,
        }
        return self._check_and_fit(without_texts(X), y, sample_weight=sample_weight, rules=rules, **extras)

    def explain(self, X: Any) -> Explanation:
        """Each row's pseudo-labels, membership, non-membership and hesitation, and whether it is deferred."""
        X = self._check(without_texts(X))
        require_room_for_array((X.shape[0], self.n_labels_), "Explain fewer rows at a time.", 24)
        inputs = self.scaling_.transform(X)
        with running(self.n_jobs) as runner:
            output, mu, nu = self.first_stage_.read_with_degrees(inputs, runner, all_labels=True)
        deferred = self.policy_.selection.defers(output, self._cheap_probabilities(output))
        on = (output.llsf_scores >= THRESHOLD).astype(np.int64)
        if output.shortlist is not None:
            # A label that is not on a row's shortlist is surely off.
            on, lack, nu = (spread(M, output.shortlist, self.n_labels_).toarray() for M in (on, 1 - mu, nu))
            mu = 1 - lack
        return Explanation(on, mu, nu, deferred)

    def linear_view(self, X: Any) -> tuple[Matrix, Matrix]:
        X = self._check(without_texts(X))
        Z, W = self.first_stage_.linear_view(self.scaling_.transform(X))
        return (Z, W) if Z.shape[1] == X.shape[1] else (Z[:, : X.shape[1]], W[:, : X.shape[1]])

    def training_summary(self) -> dict[str, Any]:
        return self.summary_

    def _fit(
        self, X: Matrix, Y: Matrix, runner: Runner, groups: Any = None, texts: Array | None = None,
        label_names: Sequence[str] | None = None, sample_weight: Any = None, unknown: Array | None = None,
        rules: Rules | None = None, partitions: Partitions | None = None,
    ) -> None:  # fmt: skip
        seed = resolve_seed(self.random_state)
        given = TrainingRows.of(X, Y, unknown, groups, sample_weight, seed)
        self._check_request(given.Y)
        constant, share = given.constant_labels(), None if isinstance(self.defer, str) else self.defer
        if partitions is not None:
            if obstacle := obstacle_to_partitions(self, Y.shape[1]):
                raise UserError(f"This fit cannot use partitions: {obstacle}.")
            # The first stage sees only the sample, and may not know that a label exists.
            constant, share = partitions.constant_labels(), share or 1
        options = PolicyOptions(
            self.optimize, share, self.target_precision, self.min_labels, self.max_labels, rules
        )
        asked = [self.experts] if isinstance(self.experts, str) else list(self.experts)
        needs_every_label = asked != ["auto"] or self.finetune or given.unknown is not None
        shortlists = sizes.wants_shortlist(*given.Y.shape) and not needs_every_label and partitions is None
        experts = SHORTLIST_EXPERTS if shortlists else find_experts(asked)
        experts = [] if self.defer == 0 else experts
        text = None
        if texts is not None and any(expert.reads_texts for expert in experts):
            phrases = label_phrases(label_names, self.label_descriptions, Y.shape[1])
            text = TrainingText.of(texts[given.origins], phrases, self.encoder, self.finetune)
        if self.finetune and text is None:
            raise UserError("Fine-tuning needs a text column and an encoder. Leave out --finetune.")

        required, split = "auto" not in asked, Splits.thin if shortlists else Splits.of
        request = Request(
            given, text, partitions, constant, experts, required, options, self.time_budget, seed, split
        )
        fit = (fit_on_shortlists if shortlists else fit_on_every_label)(runner, request)
        self.scaling_, self.first_stage_, self.calibration_ = fit.scaling, fit.stage, fit.calibration
        self.panel_, self.policy_, self.constant_ = fit.stack, fit.policy, fit.constant
        self.summary_, self.suspects_ = fit.summary, fit.suspects

    def _check_request(self, Y: Matrix) -> None:
        n, q = Y.shape
        if n < 2:
            raise UserError(
                "Weave judges itself on held-out rows, so 1 sample is too few. Give it 30 or more."
            )
        if self.min_labels > min(q, self.max_labels or q):
            raise UserError(
                f"min_labels is {self.min_labels}, but a row can have {min(q, self.max_labels or q)} at most."
            )

    def _check(self, X: Any) -> Matrix:
        checked = super()._check(without_texts(X))
        if self.encoder_ is None or (texts := texts_of(X)) is None:
            return checked
        return TextMatrix.of(checked, [texts])

    def _cheap_probabilities(self, output: FirstStageOutput) -> Array:
        return clip_constant_labels(self.calibration_.probabilities(output.scores), self._constants(output))

    def _constants(self, output: FirstStageOutput) -> Array:
        return self.constant_ if output.shortlist is None else self.constant_[output.shortlist]

    def _read(self, X: Matrix, runner: Runner) -> tuple[Matrix, Array]:
        """Probabilities, and the rows that need review whatever their probabilities say."""
        # Wide rows go in smaller blocks, so that a block stays in the processor's cache from step to step.
        size = _VALUES_PER_BLOCK * X.shape[0] // max(1, stored_values(X))
        rows = blocks(X.shape[0], min(_ROWS_PER_BLOCK, max(_FEWEST_ROWS_PER_BLOCK, size)))
        seconds = (4e-5 + 2e-7 * min(self.n_labels_, sizes.ALWAYS_SCORED)) * X.shape[0] / len(rows)
        if (texts := texts_of(X)) is not None:
            rows = blocks(len(texts), min(rows[0].stop, _MOST_ROWS_WITH_TEXT))
            seconds = encoding_seconds(texts) * self.summary_["deferred_share"] / len(rows) + seconds
        elif self.encoder_ is not None:
            raise UserError(
                "This model's encoder reads the rows' texts, and these features carry none. "
                "Use Model.predict, or the matrix from Model.transform."
            )
        # Sent by itself, the encoder reaches the workers once for all the models that hold it.
        shared = without_texts(X), texts, _with_encoder(self, None), self.frozen_encoder_
        parts = runner.map("cascade", _read_rows, rows, *shared, unit="rows", seconds=seconds).result()
        return stack([part[0] for part in parts]), np.concatenate([part[1] for part in parts])

    def _scores(self, X: Matrix, runner: Runner) -> Matrix:
        return self._read(X, runner)[0]

    def _threshold(self) -> Array:
        return self.thresholds_

    def _predict(self, X: Matrix, runner: Runner) -> Prediction:
        probabilities, always_reviewed = self._read(X, runner)
        labels, doubt, review = self.policy_.apply(probabilities, always_reviewed)
        doubtful = cells_where(_are_doubtful, probabilities, self.thresholds_)
        return Prediction(labels, probabilities, doubtful, doubt, review)


def _are_doubtful(probabilities: Array, thresholds: Array) -> Array:
    odds = thresholds / (1 - thresholds)
    low, high = odds / (_DOUBTFUL_ODDS + odds), _DOUBTFUL_ODDS * odds / (1 + _DOUBTFUL_ODDS * odds)
    return (probabilities > low) & (probabilities < high)


def _with_encoder(model: Weave, encoder: Any) -> Weave:
    """The model with this in the place of its frozen encoder. The given model does not change."""
    panel = model.panel_
    if any(isinstance(expert, FittedEncoder) for expert in panel.experts):
        model = copy(model)
        experts = [replace(e, encoder=encoder) if isinstance(e, FittedEncoder) else e for e in panel.experts]
        model.panel_ = replace(panel, experts=experts)
    return model


def _read_rows(
    rows: slice, X: Matrix, texts: Array | None, model: Weave, encoder: Encoder | None
) -> tuple[Matrix, Array]:
    model = _with_encoder(model, encoder)
    inputs = model.scaling_.transform(take_rows(X, rows))
    if texts is not None:
        inputs = replace(inputs, texts=texts[rows])
    output = model.first_stage_.read(inputs, SerialRunner())
    probabilities = model._cheap_probabilities(output)
    deferred = model.policy_.selection.defers(output, probabilities)
    if deferred.any():
        inputs = inputs if output.shortlist is None else replace(inputs, shortlist=output.shortlist)
        doubtful = inputs if deferred.all() else inputs[deferred]
        second = model.panel_.probabilities(doubtful, output.scores[:, deferred])
        probabilities[deferred] = second
        clip_constant_labels(probabilities, model._constants(output))
    if output.shortlist is not None:
        probabilities = spread(probabilities, output.shortlist, model.n_labels_)
    return probabilities, output.needs_review(deferred)
