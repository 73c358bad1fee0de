"""The usual way to tag text: all-MiniLM-L6-v2 fine-tuned in PyTorch, with a linear head on its mean token."""

from collections.abc import Callable

import numpy as np
import torch
from scipy.special import logit
from transformers import AutoModel, AutoTokenizer, get_linear_schedule_with_warmup

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def fit(texts, Y: np.ndarray, seed: int = 0) -> Callable[[list[str]], np.ndarray]:
    """Trains on one thread, and returns the function that scores new texts."""
    torch.manual_seed(seed)
    torch.set_num_threads(1)
    tokenizer, body = AutoTokenizer.from_pretrained(MODEL), AutoModel.from_pretrained(MODEL)
    head = torch.nn.Linear(body.config.hidden_size, Y.shape[1])
    head.bias.data = torch.tensor(logit((Y.sum(axis=0) + 0.5) / (len(Y) + 1)), dtype=torch.float32)
    has_bfloat16 = torch.cpu.get_capabilities().get("avx512_bf16", False)

    def log_odds(batch) -> torch.Tensor:
        inputs = tokenizer(list(batch), padding=True, truncation=True, max_length=128, return_tensors="pt")
        with torch.autocast("cpu", torch.bfloat16, enabled=has_bfloat16):
            tokens = body(**inputs).last_hidden_state.float()
        mask = inputs["attention_mask"][..., None]
        return head((tokens * mask).sum(dim=1) / mask.sum(dim=1))

    is_large = len(Y) > 3000
    size = 32 if is_large else 16
    epochs = int(np.clip(50_000 // len(Y), 2, 4) if is_large else np.clip(6000 // len(Y), 6, 20))
    groups = [{"params": body.parameters(), "lr": 1e-4}, {"params": head.parameters()}]
    optimiser = torch.optim.AdamW(groups, lr=3e-3 if is_large else 1e-2, fused=True)
    steps = epochs * -(-len(Y) // size)
    schedule = get_linear_schedule_with_warmup(optimiser, steps // 10, steps)
    texts, truth, rng = np.asarray(texts, object), torch.tensor(Y).float(), np.random.default_rng(seed)
    body.train()
    for _ in range(epochs):
        for rows in np.array_split(rng.permutation(len(Y)), steps // epochs):
            torch.nn.functional.binary_cross_entropy_with_logits(
                log_odds(texts[rows]), truth[rows]
            ).backward()
            optimiser.step()
            schedule.step()
            optimiser.zero_grad()
    body.eval()

    @torch.no_grad()
    def score(new) -> np.ndarray:
        new = np.asarray(new, object)
        order, scores = np.argsort([len(text) for text in new]), np.empty((len(new), Y.shape[1]))
        for rows in np.array_split(order, -(-len(new) // 32)):
            scores[rows] = log_odds(new[rows]).sigmoid().numpy()
        return scores

    return score
