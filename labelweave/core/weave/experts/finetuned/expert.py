"""Fine-tunes an encoder on each inner fold for its out-of-fold scores, and then on all rows."""

import time
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from labelweave.core.arrays import Array, Matrix, blocks
from labelweave.core.encoders.encoder import Encoder
from labelweave.core.metrics import row_ranking
from labelweave.core.parallel.seeds import stream
from labelweave.core.stored import stored
from labelweave.core.weave.calibration import smoothed_rates
from labelweave.core.weave.experts.base import Candidate, Expert
from labelweave.core.weave.experts.finetuned.weights import (
    TOKENIZER,
    Pretrained,
    find_pretrained,
    require_libraries,
)
from labelweave.core.weave.inputs.scaling import Inputs
from labelweave.core.weave.splits import Splits
from labelweave.core.weave.text import encoding_seconds
from labelweave.core.weave.training import Training

_FEWEST_EPOCHS, _MOST_EPOCHS, _ROWS_SEEN = 3, 8, 12_000
_PATIENCE = 2
# A training step costs about as much as encoding its rows this many times.
_STEP_COST = 4
# Importing PyTorch and exporting the result take about this long, whatever the data.
_FIXED_SECONDS = 25.0
# Of a fit's time, this share goes to its steps, and the rest to loading and scoring.
_STEPS_SHARE = 0.7
_SAMPLE_ROWS = 64
_ROWS_PER_BLOCK = 64


@stored("weave.finetuned")
@dataclass
class FittedFinetuned:
    """The trained encoder as an ONNX graph, and its attention heads, so that it predicts without PyTorch."""

    encoder: Encoder
    vectors: Array  # width × q
    biases: Array

    def scores(self, inputs: Inputs) -> Array:
        assert inputs.texts is not None
        states = self.encoder.encode(inputs.texts)
        log_odds = np.empty((len(states), len(self.biases)))
        for rows in blocks(len(states), _ROWS_PER_BLOCK):
            part = states[rows]
            scores, firsts = part.vectors() @ self.vectors, part.starts[:-1]
            weights = np.exp(scores.clip(-300, 300))
            log_odds[rows] = np.add.reduceat(weights * scores, firsts) / np.add.reduceat(weights, firsts)
        return expit(log_odds + self.biases)[None]


@dataclass(frozen=True)
class _Task:
    """What every fit starts from."""

    pretrained: Pretrained
    texts: Array
    phrases: list[str]


class FinetunedExpert(Expert):
    name = "finetuned"
    reads_texts = True

    def suits(self, training: Training) -> bool:
        return training.text is not None and training.text.finetune

    def cost(self, training: Training) -> float:
        assert training.text
        return _STEP_COST * _epochs(training.Y.shape[0]) * encoding_seconds(training.text.texts)

    def fit(self, training: Training, allowance: float) -> Candidate | None:
        runner, text, splits = training.runner, training.text, training.splits
        assert text
        require_libraries()
        seconds = self.cost(training)
        each = (allowance - _FIXED_SECONDS) / (splits.folds + 1)
        # Under a third of an epoch would not pay for the time that the other experts lose.
        if each < seconds / _epochs(len(text.texts)) / 3:
            return None
        phrases = [
            name or long for name, long in zip(text.labels.names, text.labels.descriptions, strict=True)
        ]
        shared = _Task(find_pretrained(text.encoder_name), text.texts, phrases), training.Y, splits
        fits = runner.map(
            "fine-tune", _fit_fold, range(splits.folds), *shared,
            allowance=each, unit="inner folds", seconds=seconds,
        ).result()  # fmt: skip
        epochs = round(np.mean([best for _, best in fits]))
        model = runner.submit(
            "fine-tune", _fit_all, *shared, stop=epochs, allowance=each, detail="all rows", seconds=seconds
        ).result()
        out_of_fold = splits.join([scores for scores, _ in fits])[None]
        return Candidate(self.name, model, out_of_fold, (True,), reads_label_names=any(phrases))


def _epochs(rows: int) -> int:
    return int(np.clip(round(_ROWS_SEEN / rows), _FEWEST_EPOCHS, _MOST_EPOCHS))


class _Fit:
    """A network, and the iterator that trains it on `rows` an epoch at a time."""

    def __init__(
        self, task: _Task, Y: Matrix, rows: Array, rng: np.random.Generator, allowance: float
    ) -> None:
        require_libraries()
        from labelweave.core.weave.experts.finetuned.descent import train_epochs
        from labelweave.core.weave.experts.finetuned.network import Network

        started = time.monotonic()
        self.network = Network(task.pretrained, int(rng.integers(2**31)))
        texts = self.network.tokenize(task.texts[rows])
        sample = [texts[row] for row in rng.permutation(len(rows))[:_SAMPLE_ROWS]]
        self.network.start_head(task.phrases, smoothed_rates(Y[rows]), sample)
        seconds = max(_STEPS_SHARE * allowance - (time.monotonic() - started), 1e-3)
        self.epochs = train_epochs(self.network, texts, Y[rows], _epochs(Y.shape[0]), rng, seconds)


def _fit_fold(fold: int, task: _Task, Y: Matrix, splits: Splits, allowance: float) -> tuple[Array, int]:
    """The held-out rows' scores after the best epoch, and its number. It stops once they rank no better."""
    train, held = splits.split(fold)
    fit = _Fit(task, Y, train, stream(splits.seed, "fine-tune", fold), allowance)
    from labelweave.core.weave.experts.finetuned.descent import probabilities

    texts, truth = fit.network.tokenize(task.texts[held]), Y[held].toarray()
    best, best_epoch, best_merit = np.empty(0), 0, -np.inf
    for epoch in fit.epochs:
        scores = probabilities(fit.network, texts)
        # The log loss rises while the ranking still improves, and the stack calibrates the scores anyway.
        merit = (
            np.nan_to_num(row_ranking(truth, scores).average_precision).sum() - ((scores - truth) ** 2).sum()
        )
        if merit > best_merit:
            best, best_epoch, best_merit = scores, epoch, merit
        if epoch - best_epoch >= _PATIENCE:
            break
    return best, best_epoch


def _fit_all(task: _Task, Y: Matrix, splits: Splits, stop: int, allowance: float) -> FittedFinetuned:
    fit = _Fit(task, Y, np.arange(Y.shape[0]), stream(splits.seed, "fine-tune"), allowance)
    for epoch in fit.epochs:
        if epoch >= stop:
            break
    name, tokenizer = task.pretrained.name, task.pretrained.files[TOKENIZER].tobytes()
    encoder = Encoder.of(name, f"{name}, fine-tuned", fit.network.onnx_graph(), tokenizer)
    return FittedFinetuned(encoder, *fit.network.head())
