"""A frozen text encoder: an ONNX graph and its tokenizer, held as plain bytes."""

import hashlib
import os
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from threading import Lock
from typing import Any

import numpy as np

from labelweave.core.arrays import Array, blocks
from labelweave.core.encoders.cache import open_cache
from labelweave.core.encoders.graph import checked_operators
from labelweave.core.encoders.states import TokenStates, to_records
from labelweave.core.runner import check_cancelled
from labelweave.core.stored import stored

MOST_TOKENS = 128
# No tokenizer needs more of a text than this to fill its tokens, unless the text is mostly spaces.
_CHARACTERS_PER_TOKEN = 16
_TOKENS_PER_BATCH = 512
_MOST_RUNTIMES = 3


@stored("encoder")
@dataclass(frozen=True, eq=False, repr=False)
class Encoder:
    """Turns texts into a vector for each token. A text's vectors do not depend on the texts beside it.

    The graph takes `input_ids`, and perhaps `attention_mask` and `token_type_ids`. Its output
    `last_hidden_state`, or else its first, is texts × tokens × `width`.
    """

    source: str  # the value of the setting `encoder` that asked for it
    name: str
    graph: Array  # the bytes of model.onnx
    tokenizer: Array  # the bytes of tokenizer.json
    most_tokens: int
    width: int
    checksum: str

    @classmethod
    def of(cls, source: str, name: str, graph: bytes, tokenizer: bytes) -> "Encoder":
        """Raises ValueError if the bytes are not those of a safe, working encoder."""
        arrays = np.frombuffer(graph, np.uint8), np.frombuffer(tokenizer, np.uint8)
        checksum = _checksum(*arrays, MOST_TOKENS)
        width = _runtime(checksum, *arrays, MOST_TOKENS).width
        return cls(source, name, *arrays, MOST_TOKENS, width, checksum)

    def __repr__(self) -> str:
        # As a setting it stands for the value that asked for it, so that the two compare as the same method.
        return repr(self.source)

    def __deepcopy__(self, memo: Any) -> "Encoder":
        return self

    def check(self) -> None:
        """Raises ValueError unless this is what `of` makes of its bytes."""
        if self.checksum != _checksum(self.graph, self.tokenizer, self.most_tokens):
            raise ValueError("the encoder does not match its checksum")
        if self.width != self._runtime.width:
            raise ValueError("the encoder has another width than it states")

    @property
    def _runtime(self) -> "_Runtime":
        return _runtime(self.checksum, self.graph, self.tokenizer, self.most_tokens)

    def encode(self, texts: Sequence[str] | Array, remember: bool = False) -> TokenStates:
        """The states of each text's first tokens. With `remember`, they are also kept in the disk cache."""
        texts = [self._start_of(text) for text in texts]
        with open_cache(self.checksum, create=remember) as cache:
            records = cache.find(dict.fromkeys(texts))
            missing = [text for text in dict.fromkeys(texts) if text not in records]
            batches = list(self._runtime.batches(missing)) if missing else []
            # Folds that run at the same time want the same texts. In different orders, they share the work.
            random.Random().shuffle(batches)
            for batch in batches:
                check_cancelled()
                records |= cache.find(batch) if remember else {}
                if left := {text: ids for text, ids in batch.items() if text not in records}:
                    made = dict(zip(left, to_records(self._runtime.run(list(left.values()))), strict=True))
                    records |= made
                    if remember:
                        cache.keep(made)
        return TokenStates.from_records([records[text] for text in texts], self.width)

    def words(self, text: str) -> list[str]:
        """For each of a text's tokens, the word that it is part of, or "" for the tokenizer's own marks."""
        return self._runtime.words(self._start_of(text))

    def _start_of(self, text: str) -> str:
        size = _CHARACTERS_PER_TOKEN * self.most_tokens
        return " ".join(text[: 8 * size].split())[:size]


class _Runtime:
    """The tokenizer and the session of one encoder. A call uses one thread, as tasks run in parallel."""

    def __init__(self, graph: Array, tokenizer: Array, most_tokens: int) -> None:
        # ONNX Runtime reports to its makers unless this is set before it starts.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime
        from tokenizers import Tokenizer

        # Dynamic quantisation takes its scale from the whole batch.
        alone = "DynamicQuantizeLinear" in checked_operators(graph.data)
        self._tokens_per_batch = 1 if alone else _TOKENS_PER_BATCH
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        options.add_session_config_entry("session.load_model_format", "ONNX")
        try:
            self._tokenizer = Tokenizer.from_buffer(tokenizer.tobytes())
            self._tokenizer.no_padding()
            self._tokenizer.enable_truncation(most_tokens)
            self._session = onnxruntime.InferenceSession(graph.tobytes(), options, ["CPUExecutionProvider"])
            self._inputs = [entry.name for entry in self._session.get_inputs()]
            outputs = [entry.name for entry in self._session.get_outputs()]
            self._output = "last_hidden_state" if "last_hidden_state" in outputs else outputs[0]
            self.width = int(self.run([self._ids("a short trial")]).shape[2])
        except Exception as error:  # Both libraries raise bare exceptions.
            raise ValueError(f"the encoder does not run: {str(error)[:200]}") from error

    def batches(self, texts: list[str]) -> Iterator[dict[str, list[int]]]:
        """Texts with their token numbers. Those of a batch have one length, so nothing is padded."""
        by_length = defaultdict(list)
        for text in texts:
            ids = self._ids(text)
            by_length[len(ids)].append((text, ids))
        for length, group in by_length.items():
            for part in blocks(len(group), max(1, self._tokens_per_batch // length)):
                yield dict(group[part])

    def run(self, token_numbers: list[list[int]]) -> Array:
        ids = np.array(token_numbers, np.int64)
        known = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        (vectors,) = self._session.run([self._output], {name: known[name] for name in self._inputs})
        if vectors.ndim != 3 or vectors.shape[:2] != ids.shape:
            raise ValueError("its output is not one vector for each token")
        return np.asarray(vectors, np.float32)

    def words(self, text: str) -> list[str]:
        tokens = self._tokenizer.encode(text)
        spans = [(word is not None and tokens.word_to_chars(word)) or (0, 0) for word in tokens.word_ids]
        return [text[start:end].strip() for start, end in spans] or [""]

    def _ids(self, text: str) -> list[int]:
        return self._tokenizer.encode(text).ids or [0]


_runtimes: dict[str, _Runtime] = {}
_starting = Lock()


def _runtime(checksum: str, graph: Array, tokenizer: Array, most_tokens: int) -> _Runtime:
    """One for each encoder in a process, however many copies of it tasks and models hold."""
    with _starting:
        runtime = _runtimes.pop(checksum, None) or _Runtime(graph, tokenizer, most_tokens)
        _runtimes[checksum] = runtime
        if len(_runtimes) > _MOST_RUNTIMES:
            del _runtimes[next(iter(_runtimes))]
        return runtime


def _checksum(graph: Array, tokenizer: Array, most_tokens: int) -> str:
    digest = hashlib.sha256(f"{most_tokens} {len(graph)} ".encode())
    digest.update(graph.data)
    digest.update(tokenizer.data)
    return digest.hexdigest()
