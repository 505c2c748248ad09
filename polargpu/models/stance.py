"""Which of two claims a text entails, and how clearly."""

from typing import Any

import numpy as np
import pyarrow as pa
from scipy.special import logit

from polargpu.errors import InputError
from polargpu.models.running import Model
from polargpu.models.snapshots import Snapshot

ENGLISH_MODEL = "MoritzLaurer/deberta-v3-base-zeroshot-v2.0"
MULTILINGUAL_MODEL = "MoritzLaurer/mDeBERTa-v3-base-xnli-multilingual-nli-2mil7"
CONFIDENCE = 0.98  # a claim wins with this share of the two claims' odds
LEAST_ENTAILMENT = 0.003  # a text under this for both is about neither
NEITHER = np.float32(1e-9)  # the score of such a text, since 0 means unscored
PORTION_TEXTS = {"cpu": 200, "cuda": 25_000}
# A 16-bit draft whose log odds are this near to either threshold is redone in float32.
_CLOSE_CALL = {"torch.float16": 0.1, "torch.bfloat16": 0.5}


class Scorer:
    """The model, loaded on a device. A score is the log odds of the positive claim, less those of the negative."""

    def __init__(self, model: Snapshot, device: str) -> None:
        self._entailment = entailment_class(model)
        from polargpu.models.classifier import Classifier

        self._logits = Classifier(model, device, pairs=True)

    def __call__(self, cases: pa.Array) -> np.ndarray:
        """Each case has a text, and a negative and a positive claim."""
        texts = pa.concat_arrays([cases.field("text")] * 2)
        claims = pa.concat_arrays([cases.field("negative"), cases.field("positive")])
        pairs = pa.StructArray.from_arrays([texts, claims], ["text", "claim"])
        lead, best = self._lead_and_best(self._logits(pairs, self._is_clear))
        return np.where((best < logit(LEAST_ENTAILMENT)) | (lead == 0), NEITHER, lead).astype(np.float32)

    def _lead_and_best(self, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        others = np.logaddexp.reduce(np.delete(logits, self._entailment, axis=1), axis=1)
        negative, positive = np.split(logits[:, self._entailment] - others, 2)
        return positive - negative, np.maximum(negative, positive)

    def _is_clear(self, logits: np.ndarray, precision: Any) -> np.ndarray:
        lead, best = self._lead_and_best(logits)
        margins = np.minimum(np.abs(np.abs(lead) - logit(CONFIDENCE)), np.abs(best - logit(LEAST_ENTAILMENT)))
        return np.tile(np.isfinite(lead) & (margins >= _CLOSE_CALL[str(precision)]), 2)


class StanceModel(Model):
    purpose = "stance"
    scorer = Scorer
    portion_sizes = PORTION_TEXTS


def entailment_class(model: Snapshot) -> int:
    labels = model.config.get("id2label", {})
    found = [int(number) for number, name in labels.items() if name.lower().startswith("entail")]
    if len(found) != 1 or len(labels) < 2:
        raise InputError(
            f"The stance model {model.name!r} has no class called entailment; it has "
            f"{', '.join(labels.values()) or 'no names for them'}. Set model in [stance] to an entailment (NLI) model."
        )
    return found[0]
