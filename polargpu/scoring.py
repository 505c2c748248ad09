"""Decides where a study's sentiment comes from, and which bios need it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from polargpu.backend import choose_for_torch
from polargpu.io.tables import Source
from polargpu.journal import Journal
from polargpu.study import Study
from polargpu.text.groups import UNSCORED, Mentions, rows_to_score, uses_sentiment
from polargpu.text.sentiment import class_stars, score_tokens
from polargpu.text.tokens import Tokens


@dataclass(frozen=True)
class SentimentPlan:
    source: str  # "model", "column" or "none"
    scope: str
    device: str = "cpu"
    reason: str = ""

    def rows(self, study: Study, bios: Tokens, mentions: Mentions) -> np.ndarray:
        """The users whose bios the model must read."""
        if self.source != "model":
            return np.zeros(0, dtype=np.int64)
        return np.flatnonzero(bios.lengths) if self.scope == "all" else rows_to_score(study.issues, mentions)


def plan_sentiment(study: Study, sources: Mapping[str, Source], device: str) -> SentimentPlan:
    """Fails now if the model or its device will be needed and cannot be had."""
    users, scope = sources.get("users"), study.sentiment.scope
    if scope == "none" or "follows" not in sources or users is None or not users.has("bio"):
        return SentimentPlan("none", "none")
    if users.has("sentiment"):
        return SentimentPlan("column", "all")
    torch_device, reason = choose_for_torch(device)
    if scope == "auto":
        scope = "all" if torch_device == "cuda" or study.method == "paper" else "needed"
    if scope == "all" or any(map(uses_sentiment, study.issues.values())):
        class_stars(study.sentiment_model)
    return SentimentPlan("model", scope, torch_device, reason)


def score_bios(
    study: Study, plan: SentimentPlan, users: pd.DataFrame, bios: Tokens, mentions: Mentions, journal: Journal
) -> np.ndarray | None:
    """Each user's stars, UNSCORED where there are none; None when the study goes without sentiment."""
    if plan.source == "none":
        return None
    if plan.source == "column":
        stars = users["sentiment"].fillna(UNSCORED).to_numpy(np.int8)
        if lacking := int((stars[rows_to_score(study.issues, mentions)] == UNSCORED).sum()):
            journal.notes.append(
                f"{lacking:,} users who use an issue's keyword have no value in the sentiment column, "
                "and are in no group that has a sentiment rule."
            )
        return stars
    stars, rows = np.full(len(bios), UNSCORED, dtype=np.int8), plan.rows(study, bios, mentions)
    journal.say(f"Sentiment for {len(rows):,} bios (scope {plan.scope}) on {plan.device}: {plan.reason}.")
    with journal.stage("sentiment", plan.device, "torch") as stage:
        stars[rows] = score_tokens(bios.take(rows), study.sentiment_model, plan.device, stage.report)
    return stars
