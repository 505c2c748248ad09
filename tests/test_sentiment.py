import json
import os
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
import transformers
from torch._subclasses.fake_tensor import FakeTensorMode

from polargpu import InputError, score_sentiment
from polargpu.models import classifier
from polargpu.models.bert import Bert
from polargpu.models.sentiment import DEFAULT_MODEL, PORTION_TEXTS, class_stars
from polargpu.models.snapshots import resolve
from polargpu.runtime import device as backend
from polargpu.text.tokens import tokenize


def some_texts(count=300):
    rng, words = np.random.default_rng(0), ["Love", "hate!", "the", "Café", "x中y", "Ж", "a1", "zebra", "q" * 120]
    return [" ".join(rng.choice(words, rng.integers(1, 12))) for _ in range(count)] + ["long text " * 200]


def their_stars(texts, name):
    """transformers' own tokenizer and forward pass, with padding and masks."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name)
    cleaned = pd.Series(tokenize(texts).texts(), dtype="str").sort_values(key=lambda texts: texts.str.len())
    stars = np.full(len(texts), 3)
    options = {"padding": True, "truncation": True, "max_length": model.config.max_position_embeddings}
    for _, batch in cleaned.groupby(np.arange(len(texts)) // 32):
        with torch.inference_mode():
            best = model(**tokenizer(batch.tolist(), return_tensors="pt", **options)).logits.argmax(dim=1)
        stars[batch.index] = np.where(batch == "", 3, best.numpy() + 1)
    return stars


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_labels_equal_transformers(tiny_bert, device, monkeypatch):
    if device == "cuda" and "POLARGPU_REQUIRE_GPU" not in os.environ and backend.torch_problem():
        pytest.skip(backend.torch_problem())
    monkeypatch.setitem(classifier.BATCH_TOKENS, device, 200)
    monkeypatch.setitem(PORTION_TEXTS, device, 70)
    texts = [*some_texts(), "", None, "🎉"]
    expected = their_stars(texts, tiny_bert)
    assert len(set(expected)) >= 3
    np.testing.assert_array_equal(score_sentiment(texts, model=tiny_bert, device=device), expected)


@pytest.mark.parametrize("avx512", [False, True])  # which decides the library that multiplies
def test_word_pieces_and_logits_equal_transformers(tiny_bert, monkeypatch, avx512):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_f": avx512})
    tokenizer, model = classifier.load(resolve(str(tiny_bert)))
    texts = [*some_texts(40), "", " two  spaces ", "tab\there,\nthe [SEP] form\x0cfeed"]
    ids, offsets = classifier.word_pieces(pa.array(texts), tokenizer, 96)
    expected = tokenizer(texts, truncation=True, max_length=96)["input_ids"]
    assert [row.tolist() for row in np.split(ids, offsets[1:-1])] == expected
    runs = [torch.tensor([row, row[::-1]]) for row in expected]
    with torch.inference_mode():
        theirs = torch.cat([model(run).logits for run in runs])
        torch.testing.assert_close(Bert(model, torch.float32)(runs), theirs, atol=2e-5, rtol=0)


@pytest.mark.parametrize("damage", [lambda logits: logits * 0, lambda logits: logits * np.inf])
def test_close_or_overflowed_drafts_are_redone(tiny_bert, monkeypatch, damage):
    def bert(model, dtype):
        exact = Bert(model, torch.float32)
        return exact if dtype == torch.float32 else lambda runs: damage(exact(runs))

    monkeypatch.setattr(classifier, "draft_precision", lambda device: torch.float16)
    monkeypatch.setattr(classifier, "Bert", bert)
    texts = some_texts(50)
    np.testing.assert_array_equal(score_sentiment(texts, model=tiny_bert, device="cpu"), their_stars(texts, tiny_bert))


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
def test_cuda_forward_keeps_every_tensor_on_the_device(tiny_bert, dtype):
    config = transformers.AutoConfig.from_pretrained(tiny_bert)
    with torch.device("meta"):
        model = transformers.BertForSequenceClassification(config)
    with FakeTensorMode(), torch.no_grad():
        for module in model.modules():
            for name, weight in list(module.named_parameters(recurse=False)):
                module._parameters[name] = torch.empty(weight.shape, device="cuda")
        forward = Bert(model, dtype)
        logits = forward([torch.zeros(shape, dtype=torch.int32, device="cuda") for shape in [(4, 7), (2, 9)]])
        assert (logits.shape, logits.dtype, logits.device.type) == ((6, 5), torch.float32, "cuda")
        with pytest.raises(RuntimeError, match="device"):
            forward.classifier(torch.zeros(1, 64))


def test_other_architectures_use_their_own_forward_pass(tiny_bert, tmp_path):
    config = transformers.DistilBertConfig(
        vocab_size=100, dim=32, hidden_dim=32, n_layers=1, n_heads=2, num_labels=5, initializer_range=0.5
    )
    torch.manual_seed(0)
    transformers.DistilBertForSequenceClassification(config).save_pretrained(tmp_path)
    vocabulary = transformers.AutoTokenizer.from_pretrained(tiny_bert).get_vocab()
    transformers.DistilBertTokenizer(vocab=vocabulary).save_pretrained(tmp_path)
    texts = some_texts(60)
    np.testing.assert_array_equal(score_sentiment(texts, model=tmp_path, device="cpu"), their_stars(texts, tmp_path))


def test_empty_texts_need_no_model():
    assert score_sentiment(["", None, "..."], model="no/such-model", device="cpu").tolist() == [3, 3, 3]


@pytest.mark.parametrize(
    ("labels", "stars"),
    [
        (["5 stars", "4 stars", "3 stars", "2 stars", "1 star"], [5, 4, 3, 2, 1]),
        (["Negative", "Neutral", "Positive", "Very Negative", "very_positive"], [2, 3, 4, 1, 5]),
        ([f"LABEL_{k}" for k in range(5)], [1, 2, 3, 4, 5]),
    ],
)
def test_class_names_set_the_order(tmp_path, labels, stars):
    (tmp_path / "config.json").write_text(json.dumps({"id2label": dict(enumerate(labels))}))
    assert class_stars(resolve(str(tmp_path))).tolist() == stars


def test_incomplete_models_are_refused(tiny_bert, tmp_path):
    def refusal(folder):
        with pytest.raises(InputError) as caught:
            score_sentiment(["text"], model=folder, device="cpu")
        return str(caught.value)

    assert "cannot be reached" in refusal(tmp_path)
    (tmp_path / "config.json").write_text("{}")
    assert "has 2 classes" in refusal(tmp_path)
    shutil.copy(tiny_bert / "config.json", tmp_path)
    assert "does not load" in refusal(tmp_path)
    shutil.copy(tiny_bert / "model.safetensors", tmp_path)
    assert "tokenizer" in refusal(tmp_path)
    shutil.copytree(tiny_bert, tmp_path, dirs_exist_ok=True)
    transformers.BertModel.from_pretrained(tiny_bert).save_pretrained(tmp_path)
    assert "weights" in refusal(tmp_path)


@pytest.mark.model
def test_default_model_on_real_bios(shared):
    bios = pd.read_parquet(shared / "congress-2022/users.parquet")["bio"].sample(600, random_state=0)
    assert (score_sentiment(bios) == their_stars(bios, DEFAULT_MODEL)).mean() >= 0.998
