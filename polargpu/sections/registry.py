"""Every section, in the order in which a run works and a report reads."""

from typing import Any, get_args

from pydantic import Field, create_model

from polargpu.errors import require_choice
from polargpu.sections.accounts import section as accounts
from polargpu.sections.base import Section
from polargpu.sections.change import section as change
from polargpu.sections.colours import choose_colours
from polargpu.sections.debates import section as debates
from polargpu.sections.diagnostics import section as diagnostics
from polargpu.sections.eccentricity import section as eccentricity
from polargpu.sections.hashtags import section as hashtags
from polargpu.sections.issues import keywords
from polargpu.sections.issues import section as issues
from polargpu.sections.labels import section as labels
from polargpu.sections.labels import stance
from polargpu.sections.parties import section as parties
from polargpu.sections.polarization import section as polarization
from polargpu.sections.regions import section as regions
from polargpu.sections.sample import section as sample
from polargpu.sections.sentiment import section as sentiment
from polargpu.sections.space import section as space
from polargpu.sections.space.settings import SURVEY_DIMENSIONS
from polargpu.sections.subgroups import section as subgroups
from polargpu.sections.survey import section as survey
from polargpu.sections.terms import section as terms
from polargpu.sections.uncertainty import section as uncertainty
from polargpu.sections.validation import section as validation
from polargpu.study.reading import StudyInput, read_study
from polargpu.study.settings import Study
from polargpu.text.dictionary import LANGUAGES, PAPER

SECTIONS = (
    change.SECTION,  # what differs between two runs
    Section(prepare=choose_colours),  # give each party its colour
    hashtags.READING,  # read the posts
    sample.SECTION,  # read the edges and profiles, and draw the sample
    debates.SECTION,  # split each debate in two, and test that
    keywords.SPLITTING,  # start to split the bios into words
    space.SECTION,  # place everyone, and test the axes
    survey.SECTION,  # map the space to a survey's scales
    sentiment.SECTION,  # score the bios
    terms.SECTION,  # find the words at the ends of each axis
    stance.SECTION,  # put users on the sides of each issue
    issues.SECTION,  # fit and align the issues' directions
    labels.SECTION,  # show who was put where, and check the keywords
    parties.SECTION,  # place the parties on them
    uncertainty.SECTION,  # resample the users
    polarization.SECTION,  # measure DER along each direction
    subgroups.SECTION,  # split both by the users' own columns
    eccentricity.SECTION,  # find the labels off the main axis
    hashtags.SECTION,  # score tags and authors
    validation.SECTION,  # set the scores against outside measures
    regions.SECTION,  # show the regions' means
    diagnostics.SECTION,  # look for artefacts
    accounts.SECTION,  # gather each user's and member's row
)

_SETTINGS: dict[str, Any] = {
    kind.key: (kind, Field(default_factory=kind.default)) for section in SECTIONS for kind in section.settings
}
StudyFile = create_model("StudyFile", __base__=Study, **_SETTINGS)


def load_study(given: StudyInput, *, scope: str | None = None) -> Study:
    """`scope` overrides the file's sentiment scope."""
    study = _with_room_for_scales(read_study(StudyFile, given))
    if scope is not None:
        require_choice("sentiment", scope, get_args(sentiment.Scope))
        study = study.model_copy(update={"sentiment": dict(study)["sentiment"].model_copy(update={"scope": scope})})
    if "issues" in study.model_fields_set:
        return study
    return study.model_copy(update={"issues": keywords.Issues.built_in(_dictionary(study))})


def _dictionary(study: Study) -> str:
    """A study that brings its own sentiment, as scores or as a model, gets the English issues that use it."""
    if study.language != "en":
        return study.language if study.language in LANGUAGES else "en"
    settings = dict(study)["sentiment"]
    own_sentiment = (study.users and study.users.sentiment) or "model" in settings.model_fields_set
    by_rules = study.method == "paper" or (own_sentiment and "stance" not in study.model_fields_set)
    return PAPER if by_rules or settings.scope == "none" else "en"


def _with_room_for_scales(study: Study) -> Study:
    """With a survey, the likelihood model gets more dimensions, unless the study sets them."""
    tables = dict(study)
    own = tables["space"].under(study.method)
    weighted = study.follows and study.follows.weight
    likelihood = own.model == "likelihood" or (own.model == own.regularization == "auto" and not weighted)
    if tables["survey"] is None or not likelihood or "dimensions" in own.model_fields_set:
        return study
    return study.model_copy(update={"space": tables["space"].model_copy(update={"dimensions": SURVEY_DIMENSIONS})})
