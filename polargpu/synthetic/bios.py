"""Bios with planted keywords."""

from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import expit

from polargpu.core.ragged import offsets_of

# Each issue's negative keyword, positive keyword and direction. The last is unrelated to position.
ISSUES = {
    "party": ("democrat", "republican", (1.0, 0.0, 0.0)),
    "ideology": ("liberal", "conservative", (0.97, 0.17, 0.17)),
    "religion": ("atheist", "christian", (0.94, 0.0, -0.34)),
    "local_global": ("local", "global", (0.0, 1.0, 0.0)),
    "welfare": ("welfare", "libertarian", (0.0, 0.0, 1.0)),
    "urban_rural": ("urban", "rural", (0.0, 0.71, 0.71)),
    "pets": ("cat person", "dog person", (0.0, 0.0, 0.0)),
}
ECCENTRIC_LABELS = ("farmer", "federal", "non-profit")
CENTRAL_LABELS = ("vegetarian", "literature", "yoga")

_BIO_SHARE = 0.792  # as in the paper
_COMMON_WORDS = (  # noqa: SIM905
    "and the of in to a for my with love life proud fan mom dad wife husband family teacher student writer "
    "artist music sports news politics community business retired nurse engineer veteran reader travel "
    "food coffee football baseball history books science nature tech education health happy opinions own"
).split()


def make_vocabulary(rng: np.random.Generator, size: int) -> pa.Array:
    """Common words, then made-up ones. Each is followed by its spellings with a capital or punctuation."""
    syllables = pa.array(map("".join, product("bdfklmnprstvz", "aeiou")))
    parts = [syllables.take(rng.integers(len(syllables), size=size)) for _ in range(4)]
    parts[3] = pc.if_else(np.arange(size) < 20_000, "", parts[3])
    words = pa.concat_arrays([pa.array(_COMMON_WORDS), pc.binary_join_element_wise(*parts, "")])
    forms = [words, pc.utf8_capitalize(words), *(pc.binary_join_element_wise(words, end, "") for end in ",.")]
    return pa.concat_arrays(forms).take(np.arange(4 * len(words)).reshape(4, -1).T.ravel())


def draw_filler(rng: np.random.Generator, count: int, mean_words: float, vocabulary: pa.Array) -> pa.Array:
    """Texts whose words have Zipf's frequencies."""
    offsets = offsets_of(1 + rng.poisson(rng.gamma(3, mean_words / 3, count)))
    ranks = ((len(vocabulary) / 4) ** (rng.random(offsets[-1]) ** 1.3)).astype(int) - 1
    words = vocabulary.take(4 * ranks + rng.choice(4, len(ranks), p=[0.6, 0.2, 0.1, 0.1]))
    return pc.binary_join(pa.LargeListArray.from_arrays(offsets, words), " ")


def draw_bios(rng: np.random.Generator, places: np.ndarray, vocabulary: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """The planted keywords, then filler; and each bio's stars."""
    count = len(places)
    filler = draw_filler(rng, count, 9, vocabulary)
    stars = rng.choice([1, 2, 3, 4, 5], count, p=[0.1, 0.05, 0.1, 0.2, 0.55])
    critic = stars == 1
    parts = [pc.if_else(critic, "Terrible, awful, I hate every ", "")]
    for negative, positive, direction in ISSUES.values():
        # Critics name the other side, so ignoring sentiment blurs the groups.
        side = (rng.random(count) < expit(4 * places @ direction)) ^ critic
        phrases = pa.array(["", f"{negative.capitalize()}. ", f"{positive.capitalize()}! "])
        parts.append(phrases.take((rng.random(count) < 0.06) * (1 + side)))
    far = expit(8 * (np.hypot(places[:, 1], places[:, 2]) - 1.0))
    for labels, chance in ((ECCENTRIC_LABELS, far), (CENTRAL_LABELS, 1 - far)):
        parts += [pc.if_else(rng.random(count) < 0.12 * chance, f"{label}, ", "") for label in labels]
    return pc.if_else(rng.random(count) < _BIO_SHARE, pc.binary_join_element_wise(*parts, filler, ""), None), stars
