"""The encoder expert: encodes the training texts once, and fits its heads on the frozen tokens."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from labelweave.core.arrays import Array, Matrix, blocks
from labelweave.core.encoders.encoder import Encoder
from labelweave.core.encoders.states import TokenStates
from labelweave.core.stored import stored
from labelweave.core.weave.calibration import blend_weights
from labelweave.core.weave.experts.base import Candidate, Expert
from labelweave.core.weave.experts.encoder.attention import Attention, fit_attention
from labelweave.core.weave.experts.encoder.kernels import KernelHead, fit_kernel
from labelweave.core.weave.experts.encoder.names import NameMatcher
from labelweave.core.weave.experts.encoder.sample import Sample
from labelweave.core.weave.inputs.scaling import Inputs
from labelweave.core.weave.text import encoding_seconds
from labelweave.core.weave.training import Training

_ROWS_PER_TASK = 256
_LEAST_ATTENTION = 0.15
# The share of the squared error that it must remove, to be worth its size and its time.
_LEAST_GAIN = 0.005


@stored("weave.encoder")
@dataclass
class FittedEncoder:
    encoder: Encoder
    kernel: KernelHead
    attention: Attention
    names: NameMatcher

    def scores(self, inputs: Inputs) -> Array:
        assert inputs.texts is not None
        return self.encoder.encode(inputs.texts).by_blocks(self._scores_of)

    def attended_words(self, texts: Array, labels: Array) -> dict[tuple[int, int], list[str]]:
        """For each row and label that is on in `labels`, the words that held its attention, most first."""
        found = {}
        for part in blocks(len(texts), _ROWS_PER_TASK):
            states = self.encoder.encode(texts[part])
            for at, row in enumerate(range(part.start, part.stop)):
                words, weights = self.encoder.words(texts[row]), self.attention.weights(states[at : at + 1])
                for label in np.flatnonzero(labels[row]).tolist():
                    found[row, label] = _heaviest(words, weights[:, label])
        return found

    def _scores_of(self, states: TokenStates) -> Array:
        learnt = self.kernel.scores(states), expit(self.attention.log_odds(states))
        return np.array([*learnt, *self.names.scores(states)], np.float32)


class EncoderExpert(Expert):
    """Gives the stack a kernel's scores, an attention head's and, if labels have names, how those match."""

    name = "encoder"
    reads_texts = True

    def suits(self, training: Training) -> bool:
        return training.text is not None and training.text.encoder is not None

    def cost(self, training: Training) -> float:
        return Sample.of(training).seconds

    def fit(self, training: Training, allowance: float) -> Candidate | None:
        runner, text = training.runner, training.text
        assert text and text.encoder
        if (sample := Sample.of(training, allowance)).seconds > allowance:
            return None
        texts, Y = text.texts[sample.rows], training.Y[sample.rows]
        parts = blocks(len(texts), _ROWS_PER_TASK)
        seconds = [encoding_seconds(texts[part]) for part in parts]
        encoded = runner.map("encode", _encode, parts, texts, text.encoder, unit="rows", seconds=seconds)
        states = runner.submit("encode", TokenStates.join, encoded, detail="join")
        del encoded  # Workers can then free the parts.
        names = runner.submit("label names", NameMatcher.of, text.encoder, text.labels, states, Y)
        kernel = runner.submit(
            "encoder kernel", fit_kernel, states, Y, names, sample, seconds=sample.kernel_seconds
        )
        attention = runner.map(
            "attention", _fit_fold, sample.attention_folds, states, Y, names, sample,
            unit="inner folds", seconds=sample.attention_seconds,
        )  # fmt: skip
        matches = runner.submit("label names", _match, names, states, sample, detail="matches")

        (kernel_head, kernel_scores), (*held_out, attention_head) = kernel.result(), attention.result()
        attention_scores = training.splits.join(held_out)
        model = FittedEncoder(text.encoder, kernel_head, attention_head, names.result())
        scores = np.array([kernel_scores, attention_scores, *matches.result()], np.float32)
        probabilistic = (False,) + (True,) * (len(scores) - 1)
        return Candidate(self.name, model, scores, probabilistic, reads_label_names=model.names.has_words)

    def finish(
        self, training: Training, fitted: Candidate, earlier: list[Candidate], required: bool
    ) -> Candidate | None:
        """Withdraws unless it improves a blend with the `earlier` scores."""
        if required:
            return fitted
        others = [candidate.out_of_fold for candidate in earlier]
        helps = training.runner.submit(
            "encoder gain", _improves, fitted.out_of_fold, others, training.validation_labels
        )
        return fitted if helps.result() else None


def _improves(own: Array, others: list[Array], Y: Array) -> bool:
    def error(*parts: Array) -> float:
        scores = np.concatenate(parts)
        return float(np.square(np.tensordot(blend_weights(scores, Y), scores, 1) - Y).mean())

    # Each label's rate is in both blends, so that knowing only that is no gain.
    rates = np.broadcast_to(Y.mean(axis=0, dtype=np.float32), (1, *Y.shape))
    return error(rates, *others, own) < (1 - _LEAST_GAIN) * error(rates, *others)


def _heaviest(words: list[str], weights: Array) -> list[str]:
    totals: dict[str, float] = defaultdict(float)
    for word, weight in zip(words, weights, strict=True):
        totals[word.lower()] += weight
    heavy = [
        word for word, total in totals.items() if total >= _LEAST_ATTENTION and any(map(str.isalnum, word))
    ]
    return sorted(heavy, key=totals.__getitem__, reverse=True)


def _encode(rows: slice, texts: Array, encoder: Encoder) -> TokenStates:
    return encoder.encode(texts[rows], remember=True)


def _fit_fold(fold: int | None, states: TokenStates, Y: Matrix, names: NameMatcher, sample: Sample) -> Any:
    """Held-out scores for a fold or, for None, the head that is fitted to all rows."""
    held = sample.fold_of_row == fold
    head = fit_attention(states, Y, np.flatnonzero(~held), names, sample.seed)
    return head if fold is None else expit(states.by_blocks(head.log_odds, np.flatnonzero(held)))


def _match(names: NameMatcher, states: TokenStates, sample: Sample) -> Array:
    return states.by_blocks(names.scores, sample.validation_rows)
