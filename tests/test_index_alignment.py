"""Every public function that takes two labelled arguments matches them by index, or refuses."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import polargpu
from polargpu import InputError
from tests.helpers import random_follows

AXES = ["dim1", "dim2", "dim3"]


@pytest.fixture(scope="module")
def data():
    """Users and members are numbered from 0, so that a mismatch cannot give itself away by its type."""
    rng, table = np.random.default_rng(0), random_follows(0, density=0.4)
    space = polargpu.embed(table, device="cpu")
    right = space.users["dim1"] + rng.normal(0, 0.1, 400) > 0
    return SimpleNamespace(
        table=table,
        space=space,
        users=space.users,
        members=space.members,
        right=right,
        bios=pd.Series(np.where(right, "republican farmer in Texas", "democrat teacher in Ohio")),
        stars=pd.Series(rng.integers(1, 6, 400)),
        place=pd.Series(rng.choice(["OH", "TX", ""], 400)),
        party=pd.Series(rng.choice(list("ABC"), 25)),
        score=pd.Series(rng.normal(size=25)),
        votes=pd.Series({"OH": 0.5, "TX": 0.6}),
    )


# Each applies `mix` to one labelled argument.
CALLS = {
    "embed": lambda d, mix: polargpu.embed(d.table, sides=mix(np.sign(d.members["dim1"]) * -1)).members,
    "issue_groups": lambda d, mix: polargpu.issue_groups(d.bios, sentiment=mix(d.stars)),
    "terms, positions": lambda d, mix: polargpu.terms(d.bios, mix(d.users)).table,
    "terms, sentiment": lambda d, mix: polargpu.terms(d.bios, d.users, sentiment=mix(d.stars)).table,
    "find_direction": lambda d, mix: polargpu.find_direction(d.users, mix(d.right)).normal,
    "fit_axes": lambda d, mix: polargpu.fit_axes(d.users, mix(d.right)),
    "polarization": lambda d, mix: polargpu.polarization(d.users, groups={"dim1": (mix(~d.right), mix(d.right))}),
    "bootstrap": lambda d, mix: (
        polargpu.bootstrap(d.table, d.space, groups={"a": (mix(~d.right), mix(d.right))}, draws=20).angles
    ),
    "eccentricity": lambda d, mix: (
        polargpu.eccentricity(d.users, mix(d.right.to_frame("a")), min_bin_users=1, min_label_users=1).table
    ),
    "party_positions": lambda d, mix: polargpu.party_positions(d.members, mix(d.party)),
    "follower_parties": lambda d, mix: polargpu.follower_parties(d.table, mix(d.party)),
    "party_spread": lambda d, mix: polargpu.party_spread(d.members, mix(d.party)),
    "match_regions": lambda d, mix: polargpu.match_regions(["OH", "TX"], location=d.place, bio=mix(d.bios)),
    "regional_means, region": lambda d, mix: polargpu.regional_means(d.users, mix(d.place), d.votes),
    "regional_means, values": lambda d, mix: polargpu.regional_means(d.users, d.place, mix(d.votes)),
    "validate, outside": lambda d, mix: polargpu.validate(d.members, mix(d.score)),
    "validate, groups": lambda d, mix: polargpu.validate(d.members, d.score, groups=mix(d.party.to_frame("party"))),
    "survey_map": lambda d, mix: polargpu.survey_map(d.members, mix(d.score.to_frame("scale"))).table,
}
EACH_CALL = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


@EACH_CALL
def test_the_order_of_labelled_rows_changes_nothing(data, call):
    expected, actual = call(data, lambda values: values), call(data, lambda values: values[::-1])
    assert len(expected)
    pd.testing.assert_frame_equal(pd.DataFrame(actual), pd.DataFrame(expected))


@EACH_CALL
def test_another_index_is_refused(data, call):
    with pytest.raises(InputError, match="index"):
        call(data, lambda values: values.rename(index=lambda label: f"x{label}"))


@EACH_CALL
def test_a_repeated_id_is_refused(data, call):
    with pytest.raises(InputError, match="repeats"):
        call(data, lambda values: pd.concat([values, values[:1]]))


def test_unlabelled_rows_go_by_position(data):
    expected = polargpu.terms(data.bios, data.users, sentiment=data.stars).table
    named = data.users.rename(index=str), data.stars.rename(index=str)
    pd.testing.assert_frame_equal(polargpu.terms(list(data.bios), named[0], sentiment=named[1]).table, expected)
    regions = polargpu.match_regions(["OH"], location=pd.Series([""], ["a"]), bio=["Columbus, OH"])
    assert regions.to_dict() == {"a": "OH"}


def test_sentiment_may_cover_some_bios_but_not_overlap_them_by_accident(data):
    some = polargpu.issue_groups(data.bios, sentiment=data.stars[:100])["party"]
    assert some[:100].equals(polargpu.issue_groups(data.bios, sentiment=data.stars)["party"][:100])
    with pytest.raises(InputError, match="index of bios"):
        polargpu.issue_groups(data.bios.set_axis(range(200, 600)), sentiment=data.stars)


def test_axes_go_by_name():
    normals = pd.DataFrame([[1.0, 0.2, 0.1]], ["party"], AXES)
    pd.testing.assert_frame_equal(polargpu.align(normals[AXES[::-1]]).angles, polargpu.align(normals).angles)
