"""Runs a five-class text classifier over many texts, in batches of equal length."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import chain
from typing import Any

import numpy as np
import torch
import transformers
from torch.nn.attention import SDPBackend, sdpa_kernel

from polargpu.errors import InputError, first_line
from polargpu.numerics.ragged import offsets_of, row_positions
from polargpu.text.bert import Bert, is_plain_bert
from polargpu.text.tokens import Tokens

Forward = Callable[[list[torch.Tensor]], torch.Tensor]

BATCH_TOKENS = {"cpu": 2048, "cuda": 1 << 17}
# A draft whose two best logits are closer than this is redone in float32 (docs/methods.md).
CLOSE_CALL = {torch.float16: 0.01, torch.bfloat16: 0.05}
PLANLESS_ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
_WORDS_PER_CALL = 1000


class Classifier:
    """A loaded model. Threads may share it: one tokenises while another's texts are on the device."""

    def __init__(self, name: str, device: str) -> None:
        self.tokenizer, model = load(name)
        self.model, self.budget = model.to(device).requires_grad_(False), BATCH_TOKENS[device]
        self.longest = min(self.tokenizer.model_max_length, getattr(model.config, "max_position_embeddings", 514))
        self.precision = draft_precision(device) if is_plain_bert(model) else None
        self.draft = self.precision and Bert(model, self.precision)
        self.exact: Forward = Bert(model, torch.float32) if is_plain_bert(model) else self._own_forward
        self._tokenising, self._computing = threading.Lock(), threading.Lock() if device == "cuda" else nullcontext()

    def __call__(self, tokens: Tokens) -> np.ndarray:
        """Each text's most likely class.

        It drafts in 16 bits and redoes the close calls in float32, so that every device gives one answer.
        """
        with self._tokenising:
            ids, offsets = word_pieces(tokens, self.tokenizer, self.longest)
        classes, rows = np.zeros(len(tokens), dtype=np.int64), np.arange(len(tokens))
        with self._computing, self._attention(), torch.inference_mode():
            if self.draft and self.precision:
                logits = self._logits(self.draft, ids, offsets, rows)
                classes, ranked = logits.argmax(axis=1), np.sort(logits, axis=1)
                clear = np.isfinite(logits).all(axis=1)
                clear[clear] = ranked[clear, -1] - ranked[clear, -2] >= CLOSE_CALL[self.precision]
                rows = rows[~clear]
            if len(rows):
                classes[rows] = self._logits(self.exact, ids, offsets, rows).argmax(axis=1)
        return classes

    def _attention(self) -> Any:
        """cuDNN's attention builds a plan for each new shape, and here nearly every shape is new."""
        return sdpa_kernel(PLANLESS_ATTENTION) if self.model.device.type == "cuda" else nullcontext()

    def _own_forward(self, runs: list[torch.Tensor]) -> torch.Tensor:
        return torch.cat([self.model(input_ids=run.long()).logits for run in runs])

    def _logits(self, forward: Forward, ids: np.ndarray, offsets: np.ndarray, rows: np.ndarray) -> np.ndarray:
        lengths, outputs = np.diff(offsets), []
        order = np.argsort(lengths[rows], kind="stable")
        rows = rows[order]
        ends, done = np.cumsum(lengths[rows]), 0
        while done < len(rows):
            used = ends[done - 1] if done else 0
            batch = rows[done : max(done + 1, np.searchsorted(ends, used + self.budget, side="right"))]
            runs = np.split(batch, np.flatnonzero(np.diff(lengths[batch])) + 1)
            try:
                pieces = [ids[offsets[run, None] + np.arange(lengths[run[0]])] for run in runs]
                outputs.append(forward([_upload(run, self.model.device) for run in pieces]))
                done += len(batch)
            except torch.OutOfMemoryError:
                if len(batch) == 1:
                    raise MemoryError("The GPU has too little free memory for the sentiment model.") from None
                self.budget = int(lengths[batch].sum()) // 2
        return torch.cat(outputs).cpu().numpy()[np.argsort(order)]


def load(name: str) -> tuple[Any, Any]:
    try:
        with _quiet_transformers():
            tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
            model, loading = transformers.AutoModelForSequenceClassification.from_pretrained(
                name, dtype=torch.float32, trust_remote_code=False, output_loading_info=True
            )
    except Exception as error:  # the hub, the weights' format and the tokenizer each have their own types
        raise InputError(
            f"The sentiment model {name!r} does not load: {first_line(error)}. Check model in [sentiment]."
        ) from None
    # transformers makes up what a folder lacks: random weights, or a vocabulary of five special tokens.
    if loading["missing_keys"] or len(tokenizer) <= len(tokenizer.all_special_ids):
        lacks = "some of its weights" if loading["missing_keys"] else "its tokenizer's files"
        raise InputError(f"The sentiment model {name!r} lacks {lacks}. Name a whole, trained classifier.")
    return tokenizer, model.eval()


@contextmanager
def _quiet_transformers() -> Iterator[None]:
    logging = transformers.utils.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def word_pieces(tokens: Tokens, tokenizer: Any, longest: int) -> tuple[np.ndarray, np.ndarray]:
    """The model's input ids for each text, special tokens included, as values and offsets."""
    if type(tokenizer).__name__ != "BertTokenizer":
        rows = tokenizer(tokens.texts(), truncation=True, max_length=longest)["input_ids"]
        return np.fromiter(chain.from_iterable(rows), np.int32), offsets_of(np.array(list(map(len, rows))))

    # WordPiece treats each word alone, so each distinct word is split only once.
    used = np.zeros(len(tokens.vocabulary), dtype=bool)
    used[tokens.ids] = True
    words = tokens.vocabulary.filter(used).to_pylist()
    groups = [words[first : first + _WORDS_PER_CALL] for first in range(0, len(words), _WORDS_PER_CALL)]
    splitter = tokenizer.backend_tokenizer
    splitter.no_truncation()
    splitter.no_padding()
    encoded = splitter.encode_batch(groups, is_pretokenized=True, add_special_tokens=False)
    counts = np.zeros(len(used), dtype=np.int64)
    counts[used] = np.concatenate(
        [
            np.bincount(np.array(encoding.word_ids, dtype=np.intp), minlength=len(group))
            for encoding, group in zip(encoded, groups, strict=True)
        ]
    )
    pieces = np.fromiter(chain.from_iterable(encoding.ids for encoding in encoded), np.int32)
    positions, word_offsets = row_positions(offsets_of(counts), tokens.ids)

    starts = word_offsets[tokens.offsets]
    lengths = np.minimum(np.diff(starts), longest - 2) + 2
    offsets = offsets_of(lengths)
    sources = np.repeat(starts[:-1] - 1 - offsets[:-1], lengths) + np.arange(offsets[-1])
    ids = np.append(pieces[positions], np.int32(0))[sources]
    ids[offsets[:-1]], ids[offsets[1:] - 1] = tokenizer.cls_token_id, tokenizer.sep_token_id
    return ids, offsets


def draft_precision(device: str) -> torch.dtype | None:
    """The 16-bit format that this device multiplies faster than float32, if any."""
    if device == "cuda":
        return torch.float16
    abilities = torch.cpu.get_capabilities()
    return torch.bfloat16 if abilities.get("avx512_bf16") or abilities.get("amx_bf16") else None


def _upload(run: np.ndarray, device: torch.device) -> torch.Tensor:
    tensor = torch.from_numpy(run)
    # From pinned memory the copy does not wait for the GPU, so the next batch is built meanwhile.
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor
