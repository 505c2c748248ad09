"""A small network with two camps, which both the mock and the real AppView serve."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

HIDDEN = "!no-unauthenticated"


@dataclass
class Network:
    accounts: dict  # name: bio, hidden, position and posts
    parties: dict  # of the members
    follows: list

    def followers(self, member):
        return [user for user, target in self.follows if target == member]

    def shown_follows(self):
        return {(user, member) for user, member in self.follows if not self.accounts[user]["hidden"]}

    def write_accounts(self, path):
        path.write_text("handle,party\n" + "".join(f"{name}.test,{party}\n" for name, party in self.parties.items()))
        return path


def post(tag, day):
    index = {"byteStart": 4, "byteEnd": 5 + len(tag)}
    facet = {"index": index, "features": [{"$type": "app.bsky.richtext.facet#tag", "tag": tag}]}
    return {"text": f"Yes #{tag}", "createdAt": f"2026-03-{day:02}T12:00:00.000Z", "facets": [facet]}


def planted(users=200, members=12, seed=0):
    random = np.random.default_rng(seed)
    accounts = {}
    parties = {}
    for number, position in enumerate(np.linspace(-1.5, 1.5, members)):
        name = f"m{number:02}x"
        parties[name] = "Left" if position < 0 else "Right"
        posts = [post("rent-cap" if position < 0 else "tax-cut", 1), post("budget", 2)]
        accounts[name] = {"bio": "A member", "hidden": False, "position": position, "posts": posts}
    follows = []
    for number in range(users):
        name = f"u{number:03}"
        position = random.choice([-1, 1]) + random.normal(0, 0.5)
        accounts[name] = {"bio": f"Bio {number} 🌍", "hidden": number % 25 == 0, "position": position, "posts": []}
        chances = {member: 0.9 * np.exp(-((position - accounts[member]["position"]) ** 2)) for member in parties}
        follows += [(name, member) for member, chance in chances.items() if random.random() < chance]
    return Network(accounts, parties, follows)


def assert_recovered(network, folder, results, names):
    """`names` gives each DID's account."""
    edges = pd.read_parquet(folder / "follows.parquet").map(names.get)
    assert sorted(edges.itertuples(index=False, name=None)) == sorted(network.shown_follows())
    users = pd.read_parquet(folder / "users.parquet")
    assert list(users) == ["id", "bio", "followers", "posts"]
    assert sorted(users["id"].map(names)) == sorted(edges["follower"].value_counts().loc[lambda n: n >= 3].index)
    assert users["bio"].tolist() == [network.accounts[names[did]]["bio"] for did in users["id"]]
    for table, least in ((results.members, 0.95), (results.users, 0.9)):
        truth = [network.accounts[names[did]]["position"] for did in table["id"]]
        assert np.corrcoef(table["dim1"], truth)[0, 1] > least
    scores = results.hashtags.set_index("tag")["score"]
    assert scores["rent-cap"] == -scores["tax-cut"] < scores["budget"] == 0
