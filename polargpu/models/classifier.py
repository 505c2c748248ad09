"""Runs a text classifier over many texts, in batches of equal length."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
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
from polargpu.models.deberta import Deberta, is_plain_deberta
from polargpu.models.snapshots import Snapshot

Forward = Callable[[list[torch.Tensor]], torch.Tensor]
Clear = Callable[[np.ndarray, torch.dtype], np.ndarray]  # from a draft's logits to those that need no second look

BATCH_TOKENS = {"cpu": 2048, "cuda": 1 << 17}
# A draft whose two best logits are closer than this is redone in float32 (docs/methods.md).
CLOSE_CALL = {torch.float16: 0.01, torch.bfloat16: 0.05}
PLANLESS_ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
_WORDS_PER_CALL = 1000


class Classifier:
    """A loaded model. Threads may share it: one tokenises while another's texts are on the device."""

    def __init__(self, snapshot: Snapshot, device: str, *, pairs: bool = False) -> None:
        self.tokenizer, model = load(snapshot)
        self.model = model.to(device).requires_grad_(False)
        self.pairs = pairs
        self.budget = BATCH_TOKENS[device]
        self.longest = min(self.tokenizer.model_max_length, getattr(model.config, "max_position_embeddings", 514))
        fast: Callable[[torch.dtype], Forward] | None = None
        if is_plain_bert(model) and not pairs:
            fast = partial(Bert, model)
        elif is_plain_deberta(model):
            fast = partial(Deberta, model, longest=self.longest)
        self.precision = draft_precision(device) if fast else None
        self.draft = fast(self.precision) if fast and self.precision else None
        self.exact = fast(torch.float32) if fast else self._own_forward
        self._tokenising = threading.Lock()
        self._computing = threading.Lock() if device == "cuda" else nullcontext()

    def __call__(self, texts: pa.Array, is_clear: Clear | None = None) -> np.ndarray:
        """The logits of each text, or of each pair of a text and a claim, one for each class.

        It drafts in 16 bits and redoes the close calls in float32, so that every device decides alike.
        """
        with self._tokenising:
            ids, offsets = (pair_pieces if self.pairs else word_pieces)(texts, self.tokenizer, self.longest)
        everything = np.arange(len(texts))
        with self._computing, self._attention(), torch.inference_mode():
            if not (self.draft and self.precision):
                return self._logits(self.exact, ids, offsets, everything)
            logits = self._logits(self.draft, ids, offsets, everything)
            with np.errstate(invalid="ignore"):  # a draft may overflow
                clear = np.isfinite(logits).all(axis=1) & (is_clear or _has_clear_winner)(logits, self.precision)
            if not clear.all():
                logits[~clear] = self._logits(self.exact, ids, offsets, everything[~clear])
        return logits

    def _attention(self) -> Any:
        """cuDNN's attention builds a plan for each new shape, and here nearly every shape is new."""
        return sdpa_kernel(PLANLESS_ATTENTION) if self.model.device.type == "cuda" else nullcontext()

    def _own_forward(self, runs: list[torch.Tensor]) -> torch.Tensor:
        return torch.cat([self.model(input_ids=run.long(), **self._segments(run)).logits for run in runs])

    def _segments(self, run: torch.Tensor) -> dict[str, torch.Tensor]:
        """For models that are told which tokens are the claim's: those with one separator still to come."""
        if not (self.pairs and getattr(self.model.config, "type_vocab_size", 0) > 1):
            return {}
        return {"token_type_ids": ((run == self.tokenizer.sep_token_id).flip(1).cumsum(1).flip(1) == 1).long()}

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
                    raise MemoryError("The GPU has too little free memory for the language model.") from None
                self.budget = int(lengths[batch].sum()) // 2
        return torch.cat(outputs).cpu().numpy()[np.argsort(order)]


def _has_clear_winner(logits: np.ndarray, precision: torch.dtype) -> np.ndarray:
    ranked = np.sort(logits, axis=1)
    return ranked[:, -1] - ranked[:, -2] >= CLOSE_CALL[precision]


def load(snapshot: Snapshot) -> tuple[Any, Any]:
    """The tokenizer and the model. The hub is asked only if the snapshot's folder lacks something."""
    try:
        return _load(snapshot, str(snapshot.folder), local_files_only=True)
    except InputError:
        if snapshot.revision is None:
            raise
    # Only transformers knows which of a repository's files, and which format of its weights, it needs.
    return _load(snapshot, snapshot.name, revision=snapshot.revision)


def _load(snapshot: Snapshot, source: str, **options: Any) -> tuple[Any, Any]:
    subject = f"The {snapshot.purpose} model {snapshot.name!r}"
    try:
        with _quiet_transformers():
            tokenizer = transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=False, **options)
            model, loading = transformers.AutoModelForSequenceClassification.from_pretrained(
                source, dtype=torch.float32, trust_remote_code=False, output_loading_info=True, **options
            )
    except Exception as error:  # the hub, the weights' format and the tokenizer each have their own types
        raise InputError(
            f"{subject} does not load: {first_line(error)}. Check model in [{snapshot.purpose}]."
        ) from None
    # transformers makes up what a folder lacks: random weights, or a vocabulary of five special tokens.
    if loading["missing_keys"] or len(tokenizer) <= len(tokenizer.all_special_ids):
        lacks = "some of its weights" if loading["missing_keys"] else "its tokenizer's files"
        raise InputError(f"{subject} lacks {lacks}. Name a whole, trained classifier.")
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


def _flat(rows: list[list[int]]) -> tuple[np.ndarray, np.ndarray]:
    return np.fromiter(chain.from_iterable(rows), np.int32), offsets_of(np.array(list(map(len, rows))))


def pair_pieces(pairs: pa.Array, tokenizer: Any, longest: int) -> tuple[np.ndarray, np.ndarray]:
    """As `word_pieces`. A bio that spells out a separator stays text."""
    texts, claims = (pairs.field(name).to_pylist() for name in ("text", "claim"))
    return _flat(tokenizer(texts, claims, truncation=True, max_length=longest, split_special_tokens=True)["input_ids"])


def word_pieces(texts: pa.Array, tokenizer: Any, longest: int) -> tuple[np.ndarray, np.ndarray]:
    """The model's input ids for each text, special tokens included, as values and offsets."""
    if type(tokenizer).__name__ != "BertTokenizer":
        return _flat(tokenizer(texts.to_pylist(), truncation=True, max_length=longest)["input_ids"])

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
