"""The terms of art in a report, each with what counts as high. The manual's glossary is made from these too."""

import re
from typing import NamedTuple


class Term(NamedTuple):
    name: str
    pattern: str  # that finds it in a text
    meaning: str


GLOSSARY = (
    Term(
        "Members and users",
        r"[Mm]embers? are placed",
        "Members are those who are followed, most often politicians. Users are their followers. The two are placed "
        "near each other if the one tends to follow the other.",
    ),
    Term(
        "Axis (dim1, dim2, ...)",
        r"\bdim\d",
        "One independent pattern in who follows whom. dim1, the main axis, is the strongest. The average user is "
        "near 0. An axis has no unit, and takes its meaning from who stands at its ends.",
    ),
    Term(
        "Singular value",
        r"[Ss]ingular value",
        "The strength of an axis, from 0 to 1. At 1, two camps would share no follower. Random networks reach well "
        "above 0, so it is high only if it is above theirs.",
    ),
    Term(
        "Inertia",
        r"[Ii]nertia",
        "All the variation in who follows whom. Most of it is noise, so a few percent is a large share for one axis.",
    ),
    Term(
        "Degree",
        r"(same|its|their) degrees",
        "An account's number of ties. A shuffled network keeps every degree and deals the ties at random, which shows "
        "what chance alone would give.",
    ),
    Term(
        "Correspondence analysis",
        r"correspondence analysis|spatial model",
        "A way to place users and members so that those with like ties lie close. The full spatial model refines it "
        "by allowing for how active each user is and how popular each member.",
    ),
    Term(
        "AUC",
        r"\bAUC\b",
        "How often a user from one side of an issue lies farther along its direction than a user from the other. "
        "0.5 is a coin toss, 0.7 is modest, 0.9 is high, and 1 is perfect.",
    ),
    Term("F1", r"\bF1\b", "How well one side is recognised, from 0 to 1. With equal sides a coin toss gives 0.5."),
    Term(
        "Held out",
        r"[Hh]eld.out|left out of the fit|is left out with",
        "Measured on cases that the fit did not see, so that it cannot flatter itself.",
    ),
    Term(
        "Direction and angle",
        r"degrees from|Angles between",
        "An issue's direction runs from one of its sides to the other. At 0 degrees two directions order people "
        "alike, and at 90 they are at right angles. Directions in one cluster lie near the same axis.",
    ),
    Term(
        "DER",
        r"\bDER\b",
        "The Duclos-Esteban-Ray index of polarization. It is high when people form tight camps that lie far apart. "
        "At unit spread a bell curve has about 0.53 by default, two equal camps that overlap a little about 0.62, "
        "and two that do not touch 0.72 or more.",
    ),
    Term(
        "Eccentricity",
        r"[Ee]ccentric|label of random users",
        "How far from the main axis the users of a word lie. It is high if it is above that of random users.",
    ),
    Term(
        "Skewness",
        r"[Ss]kew",
        "Which way a group's long tail points: 0 for none, and beyond 1 either way for a marked one.",
    ),
    Term(
        "r",
        r"\br = |Pearson's r|[Cc]orrelat",
        "A correlation, from -1 to 1, over n cases. 0 is none, 0.5 is moderate, and 0.8 or more is strong.",
    ),
    Term(
        "R²",
        r"\bR[2²]",
        "The share of the variation that is predicted. 0 is no better than the average, 0.5 is fair, 0.8 is good, "
        "and 1 is perfect.",
    ),
    Term(
        "Tag score",
        r"Tag scores|tag scores|tied to a party",
        "How unevenly two parties use a tag (chi-squared), signed by the party that uses it more. 0 is even. Beyond "
        "about 11 either way would rarely be chance, and the most is the number of members.",
    ),
    Term(
        "Lean",
        r"(mean|tag|held-out|the) leans?\b",
        "Where an author's tags place them, from -1 for tags that only one party uses to +1 for only the other's.",
    ),
    Term(
        "Wordfish",
        r"Wordfish",
        "A scaling of authors by their words that is not told their party. It may find topics, not politics.",
    ),
    Term(
        "Division score",
        r"chance gives about 0|[Dd]ivided beyond",
        "How far one split of a debate stands out, from about 0 by chance to 1 for two camps that never meet. Half of "
        "the topics in a Finnish election year scored under 0.25, and a tenth over 0.46.",
    ),
    Term(
        "Modularity, E-I index, random walk and dip",
        r"Modularity",
        "Four common measures of a split. Each grows as the sides keep apart, but random networks score high on them "
        "too, so read the excess over chance.",
    ),
    Term(
        "95% interval",
        r"95% (\w+ )?interval|give or take",
        "The range that would hold the true value in 95 of 100 samples like this one.",
    ),
    Term(
        "Clearly",
        r"\b[Cc]lear(ly)?\b",
        'Beyond what chance would give, in a test at 1% or near it. "Not clearly" means that the data cannot tell, '
        "not that there is no effect.",
    ),
)


class Explainer:
    """Gives each term once, where it is first met."""

    def __init__(self) -> None:
        self._left = list(GLOSSARY)

    def __call__(self, *texts: str) -> list[Term]:
        met = [term for term in self._left if any(re.search(term.pattern, text) for text in texts)]
        self._left = [term for term in self._left if term not in met]
        return met
