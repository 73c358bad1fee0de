"""The encoder expert: encodes the training texts once, and fits its heads on them."""

from dataclasses import dataclass

import numpy as np

from labelweave.core.arrays import Array, Matrix, blocks
from labelweave.core.encoders.encoder import Encoder
from labelweave.core.encoders.states import TokenStates
from labelweave.core.stored import stored
from labelweave.core.weave.experts.base import Candidate, Expert
from labelweave.core.weave.experts.encoder.base import EncodedRows, Head
from labelweave.core.weave.experts.encoder.kernels import fit_kernels
from labelweave.core.weave.scaling import Inputs
from labelweave.core.weave.text import encoding_seconds
from labelweave.core.weave.training import Training

_ROWS_PER_BLOCK = 256
_MOST_ROWS = 8000


@stored("weave.encoder")
@dataclass
class FittedEncoder:
    encoder: Encoder
    heads: list[Head]

    def scores(self, inputs: Inputs) -> Array:
        assert inputs.texts is not None
        rows = EncodedRows(self.encoder.encode(inputs.texts), inputs.quantile_or_idf)
        return np.concatenate([head.scores(rows) for head in self.heads])


class EncoderExpert(Expert):
    name = "encoder"
    reads_texts = True

    def suits(self, training: Training) -> bool:
        return training.text is not None and training.text.encoder is not None

    def cost(self, training: Training) -> float:
        return encoding_seconds(training.text.texts) if training.text else 0.0

    def fit(self, training: Training, allowance: float) -> Candidate | None:
        runner, text, splits = training.runner, training.text, training.splits
        assert text and text.encoder
        if self.cost(training) > allowance or len(text.texts) > _MOST_ROWS:
            return None
        parts = blocks(len(text.texts), _ROWS_PER_BLOCK)
        seconds = [encoding_seconds(text.texts[part]) for part in parts]
        states = runner.map("encode", _encode, parts, text.texts, text.encoder, unit="rows", seconds=seconds)
        head, left_out = runner.submit(
            "encoder kernels", _fit, states, training.inputs, training.Y, splits.groups
        ).result()
        return Candidate(self.name, FittedEncoder(text.encoder, [head]), left_out, (False,))


def _encode(rows: slice, texts: Array, encoder: Encoder) -> TokenStates:
    return encoder.encode(texts[rows], remember=True)


def _fit(states: list[TokenStates], inputs: Inputs, Y: Matrix, groups: Array | None) -> tuple[Head, Array]:
    return fit_kernels(EncodedRows(TokenStates.join(states), inputs.quantile_or_idf), Y, groups)
