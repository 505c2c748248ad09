"""Political polarization in social media data, on CUDA or the CPU."""

from importlib import import_module
from typing import Any

from polargpu.errors import ConvergenceError as ConvergenceError
from polargpu.errors import DeviceError as DeviceError
from polargpu.errors import InputError as InputError

__version__ = "0.3.0"

# Loaded on first use, so that importing the package loads no numerical library.
_HOMES = {
    "pipeline": ["run"],
    "preflight": ["check"],
    "projecting": ["project"],
    "comparing": ["compare"],
    "stored": ["stored_space"],
    "analysis.uncertainty": ["Bootstrap", "bootstrap", "member_errors"],
    "analysis.survey": ["SurveyMap", "survey_map"],
    "store": ["Results", "load"],
    "findings": ["summary"],
    "analysis.sample": ["Sample", "select_sample"],
    "analysis.space": ["Space"],
    "analysis.embedding": ["embed"],
    "analysis.chance": ["chance"],
    "analysis.directions": ["Direction", "find_direction", "fit_axes"],
    "analysis.groups": ["issue_groups", "match_labels"],
    "analysis.alignment": ["Alignment", "align"],
    "analysis.polarization": ["der", "polarization"],
    "analysis.eccentricity": ["Eccentricity", "eccentricity"],
    "analysis.parties": ["follower_parties", "party_positions", "party_spread"],
    "analysis.regions": ["regional_means"],
    "analysis.validation": ["validate"],
    "analysis.hashtags": ["PolarScores", "polar_scores", "talk_and_vote"],
    "analysis.timeline": ["Timeline", "scores_over_time"],
    "analysis.classifiers": ["compare_classifiers"],
    "analysis.wordfish": ["Wordfish", "wordfish"],
    "analysis.terms": ["Terms", "terms"],
    "analysis.diagnostics": ["diagnose"],
    "text.places": ["match_regions"],
    "text.sentiment": ["score_sentiment"],
}
__all__ = [
    "ConvergenceError",
    "DeviceError",
    "InputError",
    "synthetic",
    *(name for names in _HOMES.values() for name in names),
]


def __getattr__(name: str) -> Any:
    if name == "synthetic":
        return import_module("polargpu.synthetic")
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"polargpu.{module}"), name)
    raise AttributeError(f"module 'polargpu' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
