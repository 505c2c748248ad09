"""Runs a text classifier over many texts, in batches of equal length."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
import transformers
from torch.nn.attention import SDPBackend, sdpa_kernel

from polargpu.core.ragged import offsets_of, row_positions
from polargpu.errors import InputError, first_line
from polargpu.models.bert import Bert, is_plain_bert
from polargpu.models.snapshots import Snapshot

Forward = Callable[[list[torch.Tensor]], torch.Tensor]

BATCH_TOKENS = {"cpu": 2048, "cuda": 1 << 17}
# A draft whose two best logits are closer than this is redone in float32 (docs/methods.md).
CLOSE_CALL = {torch.float16: 0.01, torch.bfloat16: 0.05}
PLANLESS_ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
_WORDS_PER_CALL = 1000


class Classifier:
    """A loaded model. Threads may share it: one tokenises while another's texts are on the device."""

    def __init__(self, snapshot: Snapshot, device: str) -> None:
        self.tokenizer, model = load(snapshot)
        self.model = model.to(device).requires_grad_(False)
        self.budget = BATCH_TOKENS[device]
        self.longest = min(self.tokenizer.model_max_length, getattr(model.config, "max_position_embeddings", 514))
        self.precision = draft_precision(device) if is_plain_bert(model) else None
        self.draft = Bert(model, self.precision) if self.precision else None
        self.exact: Forward = Bert(model, torch.float32) if is_plain_bert(model) else self._own_forward
        self._tokenising = threading.Lock()
        self._computing = threading.Lock() if device == "cuda" else nullcontext()

    def __call__(self, texts: pa.Array) -> np.ndarray:
        """Each text's logits, one for each class.

        It drafts in 16 bits and redoes the close calls in float32, so that every device picks the same class.
        """
        with self._tokenising:
            ids, offsets = word_pieces(texts, self.tokenizer, self.longest)
        everything = np.arange(len(texts))
        with self._computing, self._attention(), torch.inference_mode():
            if not (self.draft and self.precision):
                return self._logits(self.exact, ids, offsets, everything)
            logits = self._logits(self.draft, ids, offsets, everything)
            clear = np.isfinite(logits).all(axis=1)
            ranked = np.sort(logits[clear], axis=1)
            clear[clear] = ranked[:, -1] - ranked[:, -2] >= CLOSE_CALL[self.precision]
            if not clear.all():
                logits[~clear] = self._logits(self.exact, ids, offsets, everything[~clear])
        return logits

    def _attention(self) -> Any:
        """cuDNN's attention builds a plan for each new shape, and here nearly every shape is new."""
        return sdpa_kernel(PLANLESS_ATTENTION) if self.model.device.type == "cuda" else nullcontext()

    def _own_forward(self, runs: list[torch.Tensor]) -> torch.Tensor:
        return torch.cat([self.model(input_ids=run.long()).logits for run in runs])

    def _logits(self, forward: Forward, ids: np.ndarray, offsets: np.ndarray, rows: np.ndarray) -> np.ndarray:
        lengths = np.diff(offsets)
        outputs = []
        order = np.argsort(lengths[rows], kind="stable")
        rows = rows[order]
        ends = np.cumsum(lengths[rows])
        done = 0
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


def load(snapshot: Snapshot) -> tuple[Any, Any]:
    """The tokenizer and the model. The hub is asked only if the snapshot's folder lacks something."""
    try:
        return _load(snapshot.name, str(snapshot.folder), local_files_only=True)
    except InputError:
        if snapshot.revision is None:
            raise
    # Only transformers knows which of a repository's files, and which format of its weights, it needs.
    return _load(snapshot.name, snapshot.name, revision=snapshot.revision)


def _load(name: str, source: str, **options: Any) -> tuple[Any, Any]:
    try:
        with _quiet_transformers():
            tokenizer = transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=False, **options)
            model, loading = transformers.AutoModelForSequenceClassification.from_pretrained(
                source, dtype=torch.float32, trust_remote_code=False, output_loading_info=True, **options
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


def word_pieces(texts: pa.Array, tokenizer: Any, longest: int) -> tuple[np.ndarray, np.ndarray]:
    """The model's input ids for each text, special tokens included, as values and offsets."""
    if type(tokenizer).__name__ != "BertTokenizer":
        rows = tokenizer(texts.to_pylist(), truncation=True, max_length=longest)["input_ids"]
        return np.fromiter(chain.from_iterable(rows), np.int32), offsets_of(np.array(list(map(len, rows))))

    # WordPiece treats each word alone, so each distinct word is split only once.
    split = pc.split_pattern(texts, " ")
    coded = split.flatten().dictionary_encode()
    words = coded.dictionary.to_pylist()
    groups = [words[first : first + _WORDS_PER_CALL] for first in range(0, len(words), _WORDS_PER_CALL)]
    splitter = tokenizer.backend_tokenizer
    splitter.no_truncation()
    splitter.no_padding()
    encoded = splitter.encode_batch(groups, is_pretokenized=True, add_special_tokens=False)
    counts = np.concatenate(
        [
            np.bincount(np.array(encoding.word_ids, dtype=np.intp), minlength=len(group))
            for encoding, group in zip(encoded, groups, strict=True)
        ]
    )
    pieces = np.fromiter(chain.from_iterable(encoding.ids for encoding in encoded), np.int32)
    positions, word_offsets = row_positions(offsets_of(counts), coded.indices.to_numpy())

    starts = word_offsets[split.offsets.to_numpy()]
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
