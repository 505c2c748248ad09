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
class Candidates:
    """What may be a term: a noun or an adjective alone, or either followed by a noun with no punctuation between."""

    tokens: Tokens
    lengths: np.ndarray  # for each token, the words of the longest candidate that ends with it: 0, 1 or 2
    lemmas: np.ndarray  # for each word of the vocabulary, a number shared by its singular and plural

    def lengths_in(self, first_text: int, part: Tokens) -> np.ndarray:
        return self.lengths[self.tokens.offsets[first_text] :][: len(part.ids)]


def find_candidates(tokens: Tokens) -> Candidates:
    classes, lemmas = _tag(tokens)

    def lengths(part: Tokens) -> np.ndarray:
        kind = classes.take(part.ids)
        single = (kind != OTHER) & ~part.in_address
        double = part.adjacent & (kind == NOUN) & single
        double[1:] &= single[:-1]
        return single.view(np.uint8) + double.view(np.uint8)

    return Candidates(tokens, np.concatenate(thread_map(lengths, [part for _, part in tokens.parts()])), lemmas)


def _tag(tokens: Tokens) -> tuple[np.ndarray, np.ndarray]:
    """Each distinct word's class and lemma, out of context. One that the lexicon lacks is taken for a noun."""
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

    known_forms, known_singulars = _singulars()
    singulars = known_singulars.take(pc.index_in(words, value_set=known_forms))
    perhaps = among(tags, ["unknown"]) & np.asarray(pc.ends_with(words, "s"))
    plurals = np.flatnonzero((among(tags, ["NNS", "NNPS"]) | perhaps) & np.asarray(singulars.is_valid()))
    singulars = singulars.take(plurals)
    rows = pc.index_in(words, value_set=singulars)  # the small side is the one to hash
    first = pc.index_in(singulars, value_set=singulars).to_numpy()
    lemmas = np.arange(len(words), dtype=np.int32)
    word_of_singular = plurals.copy()
    present = np.flatnonzero(np.asarray(rows.is_valid()))
    word_of_singular[rows.drop_null().to_numpy()] = present
    lemmas[plurals] = word_of_singular[first]
    _join_caseless(tokens, lemmas)
    return classes, lemmas


def _join_caseless(tokens: Tokens, lemmas: np.ndarray) -> None:
    """Straße and STRASSE are one term."""
    keys = tokens.caseless_vocabulary
    changed = keys.filter(pc.not_equal(keys, tokens.vocabulary))
    groups = pc.index_in(keys, value_set=changed)
    words = np.flatnonzero(np.asarray(groups.is_valid()))
    _, firsts, group = np.unique(groups.drop_null().to_numpy(), return_index=True, return_inverse=True)
    lemmas[words] = lemmas[words[firsts]][group]


def _lines(package: str, file: str) -> pa.Array:
    """A word list that a package holds. Its own loading would take a quarter of a second or more."""
    spec: Any = find_spec(package)
    with pa.input_stream(Path(spec.origin).parent / file) as stream:
        return pc.split_pattern(pa.array([stream.read().decode()], pa.large_string()), "\n").flatten()


@cache
def _lexicon() -> tuple[pa.Array, pa.Array]:
    """Brill's lexicon: words and their tags. A lookup finds the first entry, so the lower-case ones come first."""
    lines = _lines("textblob", "en/en-lexicon.txt")[::-1]  # of two entries, the later holds
    fields = pc.ascii_split_whitespace(lines.filter(pc.invert(pc.starts_with(lines, ";;;"))))
    fields = fields.filter(pc.greater(pc.list_value_length(fields), 1))
    fields = fields.take(pc.array_sort_indices(pc.utf8_is_lower(pc.list_element(fields, 0)), "descending"))
    return pc.utf8_lower(pc.list_element(fields, 0)), pc.list_element(fields, 1)


@cache
def _singulars() -> tuple[pa.Array, pa.Array]:
    """The SPECIALIST lexicon's nouns, and the singular of each. Common nouns come first, then proper ones."""
    lines = _lines("lemminflect", "resources/lemma_lu.csv.gz")
    fields = pc.split_pattern(lines.filter(pc.match_substring(lines, ",noun,")), ",")
    fields = fields.take(pc.array_sort_indices(pc.utf8_is_lower(pc.list_element(fields, 0)), "descending"))
    singulars = pc.list_element(pc.split_pattern(pc.list_element(fields, 2), "/"), 0)
    return pc.utf8_lower(pc.list_element(fields, 0)), pc.utf8_lower(singulars)
