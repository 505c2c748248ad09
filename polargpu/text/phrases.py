"""Noun phrases and adjectives of one or two words, lemmatised. English only."""

from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from polargpu.runtime.threads import thread_map
from polargpu.text.tokens import Tokens

OTHER = 0
ADJECTIVE = 1
NOUN = 2
# Model-written: what the lexicon takes for nouns or adjectives, but is grammar or half of a contraction.
_NEVER = (  # noqa: SIM905
    "been being having doing going getting got other own more most less same such much many few only "
    "ve re ll ain isn aren doesn didn wasn couldn wouldn shouldn amp rt rts http https www etc via"
).split()


@dataclass(frozen=True)
class Tags:
    """For each word of the vocabulary, its class, and a number shared by its singular and plural."""

    classes: np.ndarray
    lemmas: np.ndarray


def find_candidates(tokens: Tokens, kind: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which tokens end a term of one word, and of two, given each token's class.

    That is a noun or an adjective alone, or either followed by a noun with no punctuation between.
    """
    single = (kind != OTHER) & ~tokens.in_address
    double = tokens.adjacent & (kind == NOUN) & single
    double[1:] &= single[:-1]
    return single, double


def tag(tokens: Tokens) -> Tags:
    """Each distinct word is tagged once, out of context. One that the lexicon lacks is taken for a noun."""
    words = tokens.vocabulary
    known, known_tags = _lexicon()
    tags = known_tags.take(pc.index_in(words, value_set=known)).fill_null("unknown")

    def among(values: pa.Array, choices: list[str]) -> np.ndarray:
        return pc.is_in(values, pa.array(choices, values.type)).to_numpy(zero_copy_only=False)

    # Participles describe people too: "retired", "hiking".
    classes = np.select(
        [
            among(words, _NEVER) | (pc.utf8_length(words).to_numpy() < 2) | np.asarray(pc.utf8_is_numeric(words)),
            among(tags, ["NN", "NNS", "NNP", "NNPS", "VBG", "unknown"]),
            among(tags, ["JJ", "JJR", "JJS", "VBN"]),
        ],
        [OTHER, NOUN, ADJECTIVE],
    ).astype(np.int8)

    perhaps = among(tags, ["unknown"]) & np.asarray(pc.ends_with(words, "s"))
    uses = thread_map(lambda part: part[1].ids[perhaps.take(part[1].ids)], tokens.parts())
    perhaps &= np.bincount(np.concatenate(uses), minlength=len(words)) > 1
    plurals = np.flatnonzero(among(tags, ["NNS", "NNPS"]) | perhaps)
    singulars = pa.array(map(_singular, words.take(plurals).to_pylist()), words.type)
    rows = pc.index_in(words, value_set=singulars)  # the small side is the one to hash
    first = pc.index_in(singulars, value_set=singulars).to_numpy()
    lemmas = np.arange(len(words), dtype=np.int32)
    word_of_singular = plurals.copy()
    present = np.flatnonzero(np.asarray(rows.is_valid()))
    word_of_singular[rows.drop_null().to_numpy()] = present
    lemmas[plurals] = word_of_singular[first]
    return Tags(classes, lemmas)


@cache
def _lexicon() -> tuple[pa.Array, pa.Array]:
    """Brill's lexicon, from textblob's file, since importing textblob takes a second.

    A lower-case entry outranks a capitalised one.
    """
    package: Any = find_spec("textblob")
    lines = Path(package.origin).with_name("en").joinpath("en-lexicon.txt").read_text("utf-8").splitlines()
    entries = dict(line.split()[:2] for line in lines if line.strip() and not line.startswith(";;;")).items()
    tags = {word.lower(): tag for word, tag in entries} | {word: tag for word, tag in entries if word.islower()}
    return pa.array(tags, pa.large_string()), pa.array(tags.values(), pa.string())


def _singular(word: str) -> str:
    from lemminflect import getAllLemmas

    lemmas = (getAllLemmas(word, "NOUN") or getAllLemmas(word.title(), "PROPN")).values()
    return next((found[0].lower() for found in lemmas), word)
