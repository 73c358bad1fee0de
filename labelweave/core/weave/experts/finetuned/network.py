"""A transformer with an attention head for each label, in PyTorch, and its export to ONNX."""

import logging
import warnings
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import Any

import numpy as np
import torch
import transformers
from scipy.special import logit
from tokenizers import Tokenizer

from labelweave.core.arrays import Array
from labelweave.core.encoders.encoder import MOST_TOKENS
from labelweave.core.errors import UserError
from labelweave.core.weave.experts.finetuned.weights import TOKENIZER, Pretrained

_HEAD_DROPOUT = 0.1
# The length that a label's vector starts with, for tokens of length 1.
_NAME_STRENGTH = 6.0
# Loading and exporting change settings of the whole process.
_global_state = Lock()


class Network(torch.nn.Module):
    """A token's score for a label is its product with the label's vector. A text's is their softmax mean.

    Dropout draws from the network's own generator, so that fits on several threads do not disturb each other.
    """

    def __init__(self, pretrained: Pretrained, seed: int) -> None:
        super().__init__()
        torch.set_num_threads(1)
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.body = _load(pretrained).eval().to(self.device)
        self._tokenizer = Tokenizer.from_buffer(pretrained.files[TOKENIZER].tobytes())
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(MOST_TOKENS)
        self._generator = torch.Generator(self.device).manual_seed(seed)
        self.drops_out = False
        for module in self.body.modules():
            if isinstance(module, torch.nn.Dropout):
                module.register_forward_hook(lambda module, _, values: self._dropout(values, module.p))

    def tokenize(self, texts: Any) -> list[list[int]]:
        return [self._tokenizer.encode(text).ids or [0] for text in texts]

    @torch.no_grad()
    def start_head(self, phrases: list[str], rates: Array, sample: list[list[int]]) -> None:
        """Each label's vector starts as its encoded phrase, and its bias so that it has its usual rate."""
        tokens, mask = self._tokens(sample)
        centre = tokens[mask].mean(dim=0)
        self.token_length = float((tokens[mask] - centre).norm(dim=1).mean())
        vectors = torch.zeros(len(phrases), len(centre), device=self.device)
        if named := [label for label, phrase in enumerate(phrases) if phrase]:
            tokens, mask = self._tokens(self.tokenize(phrases[label] for label in named))
            means = (tokens * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True)
            vectors[named] = _NAME_STRENGTH * torch.nn.functional.normalize(means - centre)
        self.vectors = torch.nn.Parameter(vectors)
        self.biases = torch.nn.Parameter(torch.zeros(len(phrases), device=self.device))
        self.biases += torch.from_numpy(logit(rates)).to(self.device) - self(sample).mean(dim=0)

    def forward(self, texts: list[list[int]]) -> torch.Tensor:
        """Log-odds, texts × labels."""
        tokens, mask = self._tokens(texts)
        scores = self._dropout(tokens, _HEAD_DROPOUT) @ self.vectors.T / self.token_length
        weights = scores.masked_fill(~mask[..., None], -torch.inf).softmax(dim=1)
        return (weights * scores).sum(dim=1) + self.biases

    def head(self) -> tuple[Array, Array]:
        """The labels' vectors, width × q, and their biases."""
        vectors = (self.vectors.detach().T / self.token_length).cpu().numpy()
        return np.ascontiguousarray(vectors, float), self.biases.detach().cpu().numpy().astype(float)

    def onnx_graph(self) -> bytes:
        """The transformer alone, for batches of texts of equal length. It leaves the network on the CPU."""
        self.drops_out = False
        ids = torch.tensor(self.tokenize(["a short trial of some words"]) * 2)
        shapes = ({0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC},)
        logging.getLogger("torch.onnx").setLevel(logging.ERROR)
        with _global_state, warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                _TokenVectors(self.body.cpu()).eval(), (ids,), dynamo=True, dynamic_shapes=shapes,
                input_names=["input_ids"], output_names=["last_hidden_state"], verbose=False,
            )  # fmt: skip
        assert program is not None
        model = program.model_proto
        # The exporter notes each step's source file, and a model file must not carry the user's paths.
        for node in model.graph.node:
            del node.metadata_props[:]
        return bytes(model.SerializeToString())

    def _tokens(self, texts: list[list[int]]) -> tuple[torch.Tensor, torch.Tensor]:
        """Texts × tokens × width, padded, and which of the tokens are real."""
        pad = partial(torch.nn.utils.rnn.pad_sequence, batch_first=True)
        ids = pad([torch.tensor(text) for text in texts], padding_value=self.body.config.pad_token_id or 0)
        mask = pad([torch.ones(len(text), dtype=torch.bool) for text in texts]).to(self.device)
        with self._fast_precision():
            output = self.body(input_ids=ids.to(self.device), attention_mask=mask)
        return output.last_hidden_state.float(), mask

    def _fast_precision(self) -> AbstractContextManager[Any]:
        """bfloat16 where the hardware has it. Elsewhere it is emulated, and slower."""
        on_gpu, cpu = self.device.type == "cuda", torch.cpu.get_capabilities()
        native = torch.cuda.is_bf16_supported(False) if on_gpu else cpu.get("avx512_bf16", False)
        return torch.autocast(self.device.type, torch.bfloat16, enabled=bool(native))

    def _dropout(self, values: torch.Tensor, share: float) -> torch.Tensor:
        if not self.drops_out:
            return values
        kept = torch.rand(values.shape, generator=self._generator, device=self.device) >= share
        return values * (kept / (1 - share)).to(values.dtype)


class _TokenVectors(torch.nn.Module):
    def __init__(self, body: Any) -> None:
        super().__init__()
        self.body = body

    def forward(self, input_ids: torch.Tensor) -> torch.Tensor:
        return self.body(input_ids=input_ids).last_hidden_state


def _load(pretrained: Pretrained) -> Any:
    with _global_state, TemporaryDirectory(prefix="labelweave-", ignore_cleanup_errors=True) as folder:
        for name, content in pretrained.files.items():
            content.tofile(Path(folder) / name)
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            return transformers.AutoModel.from_pretrained(
                folder, use_safetensors=True, trust_remote_code=False, dtype=torch.float32
            )
        except Exception as error:  # safetensors raises errors of its own.
            raise UserError(f"The encoder {pretrained.name} cannot be fine-tuned: {error}") from error
