"""Fine-tuning, on a tiny transformer with random weights."""

import subprocess
import sys
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from labelweave import UserError, load_model
from labelweave.core.weave.experts.finetuned import expert, weights
from labelweave.flows import train
from labelweave.flows.selection.cross_validation import unfitted_copy
from tests.flows.tables import DIRECT

needs_extra = [
    pytest.mark.slow,
    pytest.mark.skipif(not find_spec("torch"), reason="needs the extra finetune"),
]
WORDS = ["red", "blue", "cat", "dog", "and", "the", "a", "short", "trial", "of", "some", "words"]


def with_extra(test):
    return needs_extra[0](needs_extra[1](test))


def table(rows, seed=0):
    rng = np.random.default_rng(seed)
    texts = [rng.choice(WORDS, rng.integers(3, 9)) for _ in range(rows)]
    tags = [[tag for tag in ("red", "cat") if tag in words] for words in texts]
    return pd.DataFrame({"text": [" ".join(words) for words in texts], "tags": tags})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    import torch
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import BertConfig, BertModel

    path = tmp_path_factory.mktemp("transformer")
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    BertModel(BertConfig(vocab_size=len(WORDS) + 1, **sizes)).save_pretrained(path)
    tokenizer = Tokenizer(models.WordLevel({word: at for at, word in enumerate(["?", *WORDS])}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(path / "tokenizer.json"))
    return str(path)


def started_fit(folder, allowance=np.inf):
    rows = table(150)
    Y = sparse.csr_array([[tag in tags for tag in ("red", "cat")] for tags in rows["tags"]], dtype=np.uint8)
    task = expert._Task(weights.find_pretrained(folder), rows["text"].to_numpy(object), ["red", ""])
    return task, expert._Fit(task, Y, np.arange(150), np.random.default_rng(0), allowance)


@with_extra
def test_training_ignores_other_users_of_pytorchs_generator(folder):
    import torch

    heads = []
    for disturbance in (1, 2):
        _, fit = started_fit(folder)
        torch.manual_seed(disturbance)
        next(fit.epochs)
        heads.append(fit.network.head()[0])
    assert np.array_equal(*heads)


@with_extra
def test_a_fit_with_no_time_left_stops_in_its_first_epoch(folder):
    assert list(started_fit(folder, allowance=1e-9)[1].epochs) == [1]


@with_extra
def test_a_saved_model_has_learnt_and_predicts_without_pytorch(folder, tmp_path):
    settings = {"encoder": folder, "finetune": True, "experts": ["finetuned"], "defer": 1.0}
    model = train(table(200), tmp_path / "m", labels="tags", settings=settings, **DIRECT)
    new, (fitted,) = table(60, seed=1), load_model(tmp_path / "m").estimator.panel_.experts
    truth = np.array([[name in tags for name in model.label_names] for tags in new["tags"]])
    together = fitted.scores(SimpleNamespace(texts=new["text"].to_numpy(object)))[0]
    assert ((together > 0.5) == truth).mean() > 0.95
    alone = fitted.scores(SimpleNamespace(texts=new["text"].to_numpy(object)[:1]))[0]
    assert alone[0] == pytest.approx(together[0], abs=1e-9)
    # It has seen the old rows' labels, so a challenger that started from it would be flattered.
    assert unfitted_copy(model).encoder == folder

    script = (
        "import sys, labelweave; model = labelweave.load_model(sys.argv[1]);"
        "print(model.predict({'text': 'the red dog'})['labels'], 'torch' in sys.modules)"
    )
    run = subprocess.run([sys.executable, "-c", script, tmp_path / "m"], capture_output=True, text=True)
    assert run.stdout.strip() == "['red'] False", run.stderr


def test_without_the_extra_the_remedy_is_named(monkeypatch):
    monkeypatch.setattr(weights, "find_spec", lambda name: None)
    with pytest.raises(UserError, match="extra `finetune`"):
        train(table(40), labels="tags", settings={"encoder": "some/model", "finetune": True}, **DIRECT)


def test_finetuning_with_no_encoder_is_refused():
    with pytest.raises(UserError, match="needs a text column and an encoder"):
        train(table(40), labels="tags", settings={"encoder": "none", "finetune": True}, **DIRECT)
