"""The encoder expert for shortlists: how near a text is, in meaning, to each label's name and to its rows."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix, blocks
from labelweave.core.encoders.encoder import Encoder
from labelweave.core.encoders.states import unit
from labelweave.core.parallel.compiled import kernel
from labelweave.core.runner import Gathered, Handle, Runner
from labelweave.core.stored import stored
from labelweave.core.weave.experts.base import Candidate, Expert
from labelweave.core.weave.experts.encoder.sample import further_rows
from labelweave.core.weave.inputs.scaling import Inputs
from labelweave.core.weave.text import encoding_seconds, estimated_tokens
from labelweave.core.weave.training import Training

_TEXTS_PER_TASK = 256
# No number of a unit vector from an encoder is near 1, so a byte can have finer steps than 1/127.
_STEPS = 256


@stored("weave.meanings")
@dataclass
class FittedMeanings:
    encoder: Encoder
    centre: Array  # of the training rows, which all have much in common
    # q × width, unit vectors in steps of 1/`_STEPS`. A label with no words, or no encoded row, has zeros.
    names: Array
    centroids: Array

    def scores(self, inputs: Inputs) -> Array:
        assert inputs.texts is not None and inputs.shortlist is not None
        return self.compare(unit(self.encoder.encode(inputs.texts).means()), inputs.shortlist)

    def compare(self, meanings: Array, shortlist: Array) -> Array:
        """Both cosines for each cell, and how far each is behind the best in its row."""
        cosines = np.array(
            [
                _products(meanings, self.names, shortlist),
                _products(unit(meanings - self.centre), self.centroids, shortlist),
            ]
        )
        return np.concatenate([cosines, cosines - cosines.max(axis=2, keepdims=True)]) / _STEPS


class MeaningsExpert(Expert):
    name = "encoder"
    reads_texts = True

    def suits(self, training: Training) -> bool:
        return training.text is not None and training.text.encoder is not None

    def cost(self, training: Training) -> float:
        assert training.text
        phrases = np.array(training.text.labels.names + training.text.labels.descriptions, object)
        return encoding_seconds(training.text.texts[_sample(training)]) + encoding_seconds(
            phrases[phrases != ""]
        )

    def fit(self, training: Training, allowance: float) -> Candidate | None:
        runner, text, splits = training.runner, training.text, training.splits
        assert text and text.encoder
        if self.cost(training) > allowance:
            return None
        rows = _sample(training)
        meanings = _encode(runner, text.texts[rows], text.encoder, "rows")
        phrases = [np.array(part, object) for part in (text.labels.names, text.labels.descriptions)]
        names = Gathered([_encode(runner, part, text.encoder, "labels") for part in phrases])
        model, held_out = runner.submit(
            "label meanings", _fit, text.encoder, meanings, names, training.Y[rows],
            splits.fold_of_row[rows], splits.folds, training.shortlist, seconds=1.0,
        ).result()  # fmt: skip
        return Candidate(self.name, model, held_out, (False,) * len(held_out))


def _sample(training: Training) -> Array:
    assert training.text
    splits = training.splits
    others = further_rows(splits, estimated_tokens(training.text.texts))
    return np.sort(np.concatenate([splits.validation_rows, others]))


def _encode(runner: Runner, texts: Array, encoder: Encoder, what: str) -> Handle[list[Array]]:
    parts = blocks(len(texts), _TEXTS_PER_TASK)
    seconds = [encoding_seconds(texts[part][texts[part] != ""]) for part in parts]
    return runner.map("encode", _meanings, parts, texts, encoder, unit=what, seconds=seconds)


def _meanings(part: slice, texts: Array, encoder: Encoder) -> Array:
    """A unit vector for each text, and zeros for an empty one."""
    own = texts[part]
    meanings = np.zeros((len(own), encoder.width), np.float32)
    if (given := own != "").any():
        meanings[given] = unit(encoder.encode(own[given], remember=True).means())
    return meanings


def _fit(
    encoder: Encoder, parts: list[Array], phrases: list[list[Array]], Y: Matrix, fold_of_row: Array,
    folds: int, shortlist: Array,
) -> tuple[FittedMeanings, Array]:  # fmt: skip
    meanings = np.concatenate(parts)
    centre, names = meanings.mean(axis=0), _as_bytes(np.sum([np.concatenate(p) for p in phrases], axis=0))

    def fitted(rows: Array | slice) -> FittedMeanings:
        sums = sparse.csr_array(Y[rows].T, dtype=np.float32) @ unit(meanings[rows] - centre)
        return FittedMeanings(encoder, centre, names, _as_bytes(sums))

    held_out, fold_of_held = np.empty((4, *shortlist.shape), np.float32), fold_of_row[fold_of_row < folds]
    for fold in range(folds):
        held, own = fold_of_row == fold, fold_of_held == fold
        held_out[:, own] = fitted(~held).compare(meanings[held], shortlist[own])
    return fitted(slice(None)), held_out


def _as_bytes(vectors: Array) -> Array:
    return np.rint(_STEPS * unit(vectors)).clip(-127, 127).astype(np.int8)


@kernel(fastmath=True)
def _products(vectors: Array, of_labels: Array, shortlist: Array) -> Array:
    products = np.empty(shortlist.shape, np.float32)
    for row in range(len(shortlist)):
        for at in range(shortlist.shape[1]):
            total, label = np.float32(0), shortlist[row, at]
            for j in range(vectors.shape[1]):
                total += vectors[row, j] * np.float32(of_labels[label, j])
            products[row, at] = total
    return products
