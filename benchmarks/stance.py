"""The stance labeller's accuracy and speed, with the real models: python -m benchmarks.stance --out FILE"""

import json
import re
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
import transformers
from scipy.special import logit
from sklearn.metrics import f1_score

import polargpu
from benchmarks.measure import best_time, record_parts
from benchmarks.placebo_studies import DATA
from polargpu.analysis.stance import readable
from polargpu.models import classifier, stance
from polargpu.models.snapshots import resolve
from polargpu.synthetic import PAPER_USERS, generate
from polargpu.text.dictionary import builtin_issues

Row = dict[str, Any]
PARTY = {"party": builtin_issues("en")["party"]}
TUNED_TWEETS = 300  # after a seeded shuffle, these helped to choose the sentence around a claim
TARGETS = {
    "hillary": "Hillary Clinton",
    "feminist": "the feminist movement",
    "abortion": "the legalization of abortion",
    "atheism": "atheism",
    "climate": "action on climate change",
}


def shuffled(data: Path, name: str) -> pd.DataFrame:
    return pd.read_parquet(data / f"stance/{name}.parquet").sample(frac=1, random_state=0).reset_index(drop=True)


def coverage(bios: pd.DataFrame, model: str) -> Row:
    """An independent who is put on either side counts as wrong."""
    sides = polargpu.issue_groups(bios["bio"], issues=PARTY, model=model, device="cpu")["party"]
    wrong = (sides != 0) & (sides != bios["label"].map({"D": -1, "R": 1}))
    return {"bios": len(bios), "covered": (sides != 0).mean(), "wrong": wrong.sum() / (sides != 0).sum()}


def party_bios(data: Path) -> Row:
    return coverage(shuffled(data, "party_bios"), stance.ENGLISH_MODEL)


def multilingual(data: Path) -> Row:
    return coverage(shuffled(data, "party_bios")[:600], stance.MULTILINGUAL_MODEL)


def semeval(data: Path) -> Row:
    """The task's own measure: the mean F of favour and against. Every tweet is a candidate."""
    tweets = shuffled(data, "semeval2016_train")[TUNED_TWEETS:]
    sides = pd.Series(0, tweets.index)
    for target, rows in tweets.groupby("target"):
        claims = {"negative": f"opposes {TARGETS[target]}", "positive": f"supports {TARGETS[target]}"}
        issue = {
            role: {"terms": [f"{letter}*" for letter in "abcdefghistuw"], "claim": claims[role]} for role in claims
        }
        sides[rows.index] = polargpu.issue_groups(rows["text"], issues={"x": issue}, device="cpu")["x"]
    truth = tweets["stance"].map({"against": -1, "none": 0, "favor": 1})
    return {"tweets": len(tweets), "f": f1_score(truth, sides, labels=[-1, 1], average="macro")}


def beside_the_pipeline(data: Path) -> Row:
    """Loading included. The pipeline's scores go through the same thresholds."""
    bios = shuffled(data, "party_bios")["bio"][:300]
    bios = bios[np.union1d(*polargpu.find_mentions(bios, issues=PARTY).rows["party"])].map(readable)
    bios = bios.sort_values(key=lambda texts: texts.str.len())
    claims = [side.hypothesis for side in PARTY["party"].sides]

    def theirs(batch: int) -> np.ndarray:
        judge = transformers.pipeline("zero-shot-classification", stance.ENGLISH_MODEL, dtype=torch.float32)
        answers = judge(bios.tolist(), claims, hypothesis_template="{}", multi_label=True, batch_size=batch)
        scores = np.array([[answer["scores"][answer["labels"].index(c)] for c in claims] for answer in answers])
        lead = np.diff(logit(scores))[:, 0]
        return np.sign(lead) * (abs(lead) >= logit(stance.CONFIDENCE)) * (scores.max(axis=1) >= stance.LEAST_ENTAILMENT)

    seconds, ours = best_time(lambda: polargpu.issue_groups(bios, issues=PARTY, device="cpu")["party"], 2, 600)
    row: Row = {"bios": len(bios), "seconds": seconds}
    for batch in (1, 16):
        peer, labels = best_time(lambda batch=batch: theirs(batch), 1)
        row[f"batches of {batch}"] = {"seconds": peer, "ratio": peer / seconds, "same": (labels == ours).mean()}
    return row


def drafts(data: Path) -> Row:
    """How far 16 bits move the lead of one claim, which the margin for close calls must cover. On the CPU."""
    model = classifier.Classifier(resolve(stance.ENGLISH_MODEL), "cpu", pairs=True)
    texts = shuffled(data, "party_bios")["bio"][:30].map(readable)
    pairs = pa.array([{"text": text, "claim": side.hypothesis} for text in texts for side in PARTY["party"].sides])
    ids, offsets = classifier.pair_pieces(pairs, model.tokenizer, model.longest)
    runs = [torch.from_numpy(row)[None] for row in np.split(ids, offsets[1:-1])]
    # oneDNN refuses 16 bits on CPUs that lack them.
    with torch.inference_mode(), mock.patch.object(torch.backends.mkldnn, "is_available", return_value=False):
        logits = {
            str(kind): classifier.Deberta(model.model, kind, model.longest)(runs).numpy()
            for kind in (torch.float32, torch.float16, torch.bfloat16)
        }
    leads = {name: np.diff(np.diff(values).reshape(-1, 2)) for name, values in logits.items()}
    return {name: float(np.abs(lead - leads["torch.float32"]).max()) for name, lead in leads.items()}


def timed_run(study: Path, out: Path) -> Row:
    start = time.perf_counter()
    results = polargpu.run(study, out=out, device="cpu")
    stages = {stage["stage"]: stage["seconds"] for stage in results.record["stages"]}
    table = results.directions.set_index("issue")[["n_negative", "n_positive", "auc", "cone_degrees", "kept"]]
    return {
        "seconds": time.perf_counter() - start,
        "model_seconds": stages.get("stance", 0) + stages.get("sentiment", 0),
        "stance": results.record.get("stance"),
        "issues": json.loads(table.round(3).to_json(orient="index")),
    }


def congress(data: Path) -> Row:
    """With the default labeller, and with the sentiment rules, which naming their model brings back."""
    folder = (data / "congress-2022").resolve()
    text = re.sub(r'path = "', f'path = "{folder.as_posix()}/', (folder / "study.toml").read_text())
    rules = '[sentiment]\nmodel = "nlptown/bert-base-multilingual-uncased-sentiment"\n'
    rows = {}
    with tempfile.TemporaryDirectory() as scratch:
        for name, extra in (("stance", ""), ("sentiment", rules)):
            Path(scratch, "study.toml").write_text(text + extra)
            rows[name] = timed_run(Path(scratch, "study.toml"), Path(scratch, name))
    return rows


def paper_size(_: Path) -> Row:
    """A generated study with the built-in issues. Its bios are shorter than real ones."""
    with tempfile.TemporaryDirectory() as scratch:
        study = generate(scratch, users=PAPER_USERS, sentiment=False).study
        study.write_text(study.read_text().split("[issues.")[0])
        return timed_run(study, Path(scratch, "out"))


PARTS: dict[str, Callable[[Path], Row]] = {
    part.__name__: part
    for part in (party_bios, multilingual, semeval, beside_the_pipeline, drafts, congress, paper_size)
}


if __name__ == "__main__":
    record_parts(__doc__, PARTS, DATA)
