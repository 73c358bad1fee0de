"""Trains a `Network` with AdamW, a warm-up and a linear decay of the learning rate."""

import time
from collections.abc import Iterator

import numpy as np
import torch

from labelweave.core.arrays import Array, Matrix, blocks
from labelweave.core.runner import check_cancelled
from labelweave.core.weave.experts.finetuned.network import Network

_BODY_RATE, _HEAD_RATE, _BIAS_RATE = 1e-4, 3e-2, 3e-3
_WARM_UP = 0.1
_MOST_ROWS_FOR_SMALL_BATCHES = 3000
# Rows are sorted by length within this many batches, which spares most padding.
_BATCHES_SORTED_TOGETHER = 8
_ROWS_SCORED_AT_ONCE = 64


def train_epochs(
    network: Network, texts: list[list[int]], Y: Matrix, epochs: int, rng: np.random.Generator, seconds: float
) -> Iterator[int]:
    """Yields each epoch's number at its end. If `seconds` are too few, the rate decays to 0 within them."""
    groups = [
        {"params": network.body.parameters(), "lr": _BODY_RATE},
        {"params": [network.vectors], "lr": _HEAD_RATE, "weight_decay": 0.0},
        {"params": [network.biases], "lr": _BIAS_RATE, "weight_decay": 0.0},
    ]
    rates = [_BODY_RATE, _HEAD_RATE, _BIAS_RATE]
    optimiser = torch.optim.AdamW(groups, fused=True)
    lengths, started = np.array([len(text) for text in texts]), time.monotonic()
    for epoch in range(epochs):
        batches = _batches(lengths, rng)
        for step, rows in enumerate(batches):
            check_cancelled()
            done = max((epoch + (step + 0.5) / len(batches)) / epochs, (time.monotonic() - started) / seconds)
            if done >= 1:
                yield epoch + 1
                return
            for group, rate in zip(optimiser.param_groups, rates, strict=True):
                group["lr"] = rate * min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))
            network.drops_out = True
            log_odds = network([texts[row] for row in rows])
            truth = torch.from_numpy(Y[rows].toarray()).to(log_odds)
            loss = torch.nn.functional.binary_cross_entropy_with_logits(log_odds, truth, reduction="sum")
            (loss / len(rows)).backward()
            optimiser.step()
            optimiser.zero_grad()
        yield epoch + 1


@torch.no_grad()
def probabilities(network: Network, texts: list[list[int]]) -> Array:
    network.drops_out = False
    order = np.argsort([len(text) for text in texts], kind="stable")
    found = np.empty((len(texts), len(network.biases)), np.float32)
    for part in blocks(len(order), _ROWS_SCORED_AT_ONCE):
        check_cancelled()
        found[order[part]] = network([texts[row] for row in order[part]]).sigmoid().cpu().numpy()
    return found


def _batches(lengths: Array, rng: np.random.Generator) -> list[Array]:
    size = 16 if len(lengths) <= _MOST_ROWS_FOR_SMALL_BATCHES else 32
    shuffled, batches = rng.permutation(len(lengths)), []
    for part in blocks(len(shuffled), size * _BATCHES_SORTED_TOGETHER):
        rows = shuffled[part][np.argsort(lengths[shuffled[part]], kind="stable")]
        batches += [rows[batch] for batch in blocks(len(rows), size)]
    return [batches[place] for place in rng.permutation(len(batches))]
