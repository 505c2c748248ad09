"""What a stored run has shown of its posts."""

from polargpu.numerics.significance import LEVEL
from polargpu.results.record import Facts


class PostFacts(Facts):
    """Results have these just when they have hashtag scores."""

    key = "posts"

    used: int
    excluded: dict[str, int]
    parties: dict[str, int]  # how many members of each were fitted
    p: float | None = None  # that their tags would differ as much by chance
    positive: str = ""  # the party that signed scores point to

    @property
    def parties_differ(self) -> bool:
        return self.p is not None and self.p <= LEVEL

    @property
    def signed(self) -> bool:
        """With more than two parties, `score` has no sign."""
        return len(self.parties) == 2

    @property
    def guess(self) -> float:
        """The accuracy of always guessing the largest party."""
        return max(self.parties.values()) / sum(self.parties.values())
