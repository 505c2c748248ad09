"""Stance by entailment: a model chooses between an issue's two claims, for all candidates or for a sample."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import expit, logit

from polargpu.analysis.bios import Bios
from polargpu.analysis.directions import BAR, find_direction
from polargpu.analysis.labels import Labels, Reason, unjudged
from polargpu.errors import InputError
from polargpu.models.running import Progress, SavedScores
from polargpu.models.stance import CONFIDENCE, ENGLISH_MODEL, MULTILINGUAL_MODEL, NEITHER, StanceModel
from polargpu.text.dictionary import Issue
from polargpu.text.letters import plain_letters

Matches = Mapping[str, tuple[np.ndarray, np.ndarray]]  # by issue, the rows that hold each side's terms
MOST_BIOS = 6000
SETTLED_DEGREES = 5
_FIRST_SAMPLE = 100  # of each side's candidates
_LINK = re.compile(r"https?://\S+")


def default_model(issues: Mapping[str, Issue], language: str = "en") -> str:
    terms = "".join(
        term for issue in issues.values() if issue.has_claims for side in issue.sides for term in side.terms
    )
    foreign = any(letter.isalpha() and not letter.isascii() for letter in terms)
    return MULTILINGUAL_MODEL if foreign or language != "en" else ENGLISH_MODEL


def readable(text: str) -> str:
    """What the model sees. It needs the case and punctuation that keywords do without."""
    return " ".join(_LINK.sub(" ", plain_letters(text)).split())


@dataclass(frozen=True)
class Judge:
    bios: Bios
    issues: Mapping[str, Issue]
    model: StanceModel
    saved: SavedScores | None = None
    report: Progress = lambda done, total: None

    def decide(self, labels: Mapping[str, Labels], places: Mapping[str, np.ndarray]) -> None:
        """Fills in these places of each issue's labels. All issues share the model's batches."""
        cases = [
            (readable(text), *(side.hypothesis for side in self.issues[name].sides))
            for name, chosen in places.items()
            for text in self.bios.texts.take(labels[name].rows[chosen]).to_pylist()
        ]
        if not cases:
            return
        keys = pd.util.hash_array(np.array(["\n".join(case) for case in cases], dtype=object))
        table = pa.StructArray.from_arrays(
            list(map(pa.array, zip(*cases, strict=True))), ["text", "negative", "positive"]
        )
        scores = self.model.score_distinct(keys, table.take, self.saved, self.report)
        parts = np.split(scores, np.cumsum([len(chosen) for chosen in places.values()])[:-1])
        for (name, chosen), leads in zip(places.items(), parts, strict=True):
            sure = np.abs(leads) >= logit(CONFIDENCE)
            doubt = np.where(leads == NEITHER, Reason.NEITHER_CLAIM, Reason.UNSURE_BETWEEN_CLAIMS)
            labels[name].sides[chosen] = np.sign(leads) * sure
            labels[name].reasons[chosen] = np.where(sure, Reason.CLAIM, doubt)
            labels[name].confidence[chosen] = np.where(leads == NEITHER, np.nan, expit(np.abs(leads)))


def label_all(judge: Judge, matches: Matches) -> dict[str, Labels]:
    labels = {name: unjudged(rows, Reason.NOT_SAMPLED) for name, rows in matches.items()}
    judge.decide(labels, {name: np.arange(len(found.rows)) for name, found in labels.items()})
    return labels


def label_sample(
    judge: Judge, matches: Matches, positions: np.ndarray, min_users: int, most_bios: int, seed: int
) -> dict[str, Labels]:
    """Each side's candidates in a seeded order, in rounds that double, until the direction is settled.

    After the first round the least settled issues go first, until `most_bios` have been judged in all.
    """
    luck = np.random.default_rng(seed).random(len(positions))
    labels = {}
    queues = {}
    for name, sides in matches.items():
        labels[name] = unjudged(sides, Reason.NOT_SAMPLED)
        # A side's terms also find some of its opponents, so one side's few candidates are not yet hopeless.
        if len(labels[name].rows) < 2 * min_users or 2 * min(map(len, sides)) < min_users:
            labels[name].reasons[:] = Reason.TOO_FEW_CANDIDATES
        else:
            queues[name] = [labels[name].rows.searchsorted(rows[np.argsort(luck[rows])]) for rows in sides]

    size = _FIRST_SAMPLE
    spent = 0
    waiting = list(queues)
    while waiting:
        places = {}
        for name in waiting:
            wanted = np.unique(np.concatenate([queue[:size] for queue in queues[name]]))
            wanted = wanted[~labels[name].judged[wanted]]
            if size == _FIRST_SAMPLE or spent + len(wanted) <= most_bios:
                places[name] = wanted
                spent += len(wanted)
        judge.decide(labels, places)
        doubts = {name: _doubt(labels[name], positions, min_users, most_bios, seed) for name in places}
        waiting = sorted(filter(doubts.__getitem__, doubts), key=lambda name: -doubts[name])
        size *= 2
    return labels


def _doubt(labels: Labels, positions: np.ndarray, min_users: int, most_bios: int, seed: int) -> float:
    """The degrees by which the direction may be off, or 0 where more labels would change nothing."""
    if labels.judged.all():
        return 0
    sides = labels.groups.sides
    if (smaller := min(map(len, sides))) < min_users:
        # Were the rate of the rarer side as high as this sample allows, would it reach its minimum?
        hoped_rate = (np.sqrt(smaller) + 1.7) ** 2 / labels.judged.sum()
        return 180 if hoped_rate * min(len(labels.rows), most_bios / 4) >= min_users else 0
    is_positive = np.repeat([False, True], list(map(len, sides)))
    try:
        found = find_direction(positions[np.concatenate(sides)], is_positive, seed=seed, device="cpu")
    except InputError:
        return 0
    hopeless = 2 * found.auc - found.auc_low < BAR
    return 0 if hopeless or (found.kept and found.cone_degrees <= SETTLED_DEGREES) else round(found.cone_degrees, 3)
