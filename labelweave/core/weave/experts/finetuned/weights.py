"""Finds a pretrained transformer's files, on the model hub or in a folder."""

import logging
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from labelweave.core.arrays import Array
from labelweave.core.encoders.sources import DEFAULT
from labelweave.core.errors import UserError

# The default encoder is an ONNX copy of this model.
_TRAINABLE_FORM = {DEFAULT: "sentence-transformers/all-MiniLM-L6-v2"}
CONFIG, WEIGHTS, TOKENIZER = "config.json", "model.safetensors", "tokenizer.json"
_LIBRARIES = ("torch", "transformers", "onnxscript")


@dataclass(frozen=True)
class Pretrained:
    """The bytes of each file by its name, so that workers need neither the hub nor the user's folder."""

    name: str
    files: dict[str, Array]


def require_libraries() -> None:
    if missing := [name for name in _LIBRARIES if find_spec(name) is None]:
        raise UserError(
            f"Fine-tuning needs {', '.join(missing)}. Install labelweave with its extra `finetune`, on "
            "the workers too, or leave out --finetune."
        )


def find_pretrained(name: str) -> Pretrained:
    """Weights are read only from safetensors, which holds no code."""
    folder = Path(name).expanduser()
    paths = {
        file: folder / file if folder.is_dir() else _from_hub(_TRAINABLE_FORM.get(name, name), file)
        for file in (CONFIG, TOKENIZER, WEIGHTS)
    }
    if missing := [file for file, path in paths.items() if not path.is_file()]:
        raise UserError(f"To be fine-tuned, the encoder's folder {folder} needs {' and '.join(missing)}.")
    return Pretrained(name, {file: np.fromfile(path, np.uint8) for file, path in paths.items()})


def _from_hub(name: str, file: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        if isinstance(held := try_to_load_from_cache(name, file), str):
            return Path(held)
        logging.getLogger("labelweave").info("Downloading %s of %s. This happens once.", file, name)
        return Path(hf_hub_download(name, file))
    except Exception as error:  # The client passes on the errors of whichever HTTP library it uses.
        raise UserError(
            f"The {file} of {name} could not be downloaded for fine-tuning ({type(error).__name__}). "
            "Give --encoder a model on the hub or a folder that has it, or leave out --finetune."
        ) from None
