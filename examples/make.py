"""Writes the manual's sample files, all generated: python examples/make.py"""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

HERE = Path(__file__).parent
rng = np.random.default_rng(0)


def save(name: str, columns: dict) -> None:
    (HERE / name).parent.mkdir(exist_ok=True)
    pd.DataFrame(columns).to_csv(HERE / name, index=False, lineterminator="\n")


def follows(folder: str, users: np.ndarray, members: np.ndarray, parties: np.ndarray) -> None:
    """The nearer a member, the likelier a follow."""
    chances = expit(-((users[:, None] - members) ** 2).sum(axis=2))
    source, target = np.nonzero(rng.random(chances.shape) < chances)
    save(f"{folder}/follows.csv", {"follower": [f"u{k}" for k in source], "target": [f"m{k}" for k in target]})
    numbers = range(len(members))
    names = {"id": [f"m{k}" for k in numbers], "name": [f"Member {k}" for k in numbers]}
    save(f"{folder}/members.csv", names | {"party": parties})


def two_parties() -> None:
    """Two camps, who differ on taxes. Town and country cut across them."""
    side = np.arange(40) % 2
    members = np.column_stack([2.2 * side - 1.1 + rng.normal(0, 0.25, 40), rng.uniform(-1.3, 1.3, 40)])
    users = np.column_stack([rng.choice([-1, 1], 1500) + rng.normal(0, 0.4, 1500), rng.normal(0, 0.8, 1500)])
    follows("two-parties", users, members, np.array(["Left", "Right"])[side])
    bios = pd.Series(rng.choice(["Teacher", "Nurse", "Cyclist", "Parent", "Student"], len(users)))
    for axis, phrases in enumerate([(". Tax the rich", ". Lower taxes"), (". City life", ". Country life")]):
        written = np.array(phrases)[(rng.random(len(users)) < expit(3 * users[:, axis])) * 1]
        bios += np.where(rng.random(len(users)) < 0.3, written, "")
    save("two-parties/users.csv", {"id": [f"u{k}" for k in range(len(users))], "bio": bios})


def many_parties() -> None:
    places = np.array([[-1.5, 0.5], [-1, -1], [-0.7, 0], [0, -0.6], [0.8, -1], [1, 0.2], [1.3, 1.3], [0.1, 0.9]])
    names = np.array([f"Party {letter}" for letter in "ABCDEFGH"])
    party = np.repeat(np.arange(8), 8)
    follows("many-parties", rng.normal(0, 0.9, (1500, 2)), places[party] + rng.normal(0, 0.2, (64, 2)), names[party])
    left_right, authority = (5 + 2.8 * places + rng.normal(0, 0.3, places.shape)).round(1).T
    scales = {"left_right": left_right, "authority": authority}
    save("many-parties/experts.csv", {"country": 1, "party": [*names[:7], "H List"], **scales})


def debates() -> None:
    """Two camps on one topic, and none on the other."""
    activity = rng.pareto(2, 800) + 1
    source, target = rng.choice(800, (2, 8000), p=activity / activity.sum())
    topic = np.repeat(["election", "weather"], 4000)
    stays_in_camp = (topic == "election") & (rng.random(8000) < 0.9)
    target = np.where(stays_in_camp, target - target % 2 + source % 2, target)
    names = {"reposter": [f"a{k}" for k in source], "author": [f"a{k}" for k in target]}
    save("debates/reposts.csv", {"topic": topic, **names})


if __name__ == "__main__":
    two_parties()
    many_parties()
    debates()
