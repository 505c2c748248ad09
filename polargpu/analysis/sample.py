"""Who is in the study: the paper's three filters, and the largest connected component."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from polargpu.analysis.weights import is_contingency_table
from polargpu.core.frames import looked_up
from polargpu.core.graph import Graph
from polargpu.errors import InputError
from polargpu.io.graphs import as_graph
from polargpu.numerics.components import column_components
from polargpu.runtime.blocks import RowBlocks
from polargpu.runtime.device import choose

MIN_FOLLOWS = 3
_SUBSTANTIAL = 0.05  # of the edges
_SMALL_TABLE = 1000  # users


@dataclass(frozen=True)
class Sample:
    graph: Graph
    attrition: pd.DataFrame  # step, users, members, edges: what is left after each step
    components: pd.DataFrame
    unknown: dict[str, int]  # per profile filter, the users it kept because they have no value
    user_rows: np.ndarray  # where the sample's users were in the input


def select_sample(
    follows: object,
    *,
    profiles: pd.DataFrame | None = None,
    min_follows: int = MIN_FOLLOWS,
    min_followers: int = 26,
    min_posts: int = 100,
) -> Sample:
    """Applies the paper's filters to anything that `embed` takes. `embed` takes the result's `graph`.

    Args:
        follows: Anything that `embed` takes.
        profiles: By user id. The columns followers and posts are used where they exist, and a user with no value is
            kept.
        min_follows: The fewest members that a user may follow.
        min_followers: The fewest followers that a user may have.
        min_posts: The fewest posts.

    >>> select_sample([[1, 1, 1], [1, 0, 0]]).attrition["users"].tolist()
    [2, 1, 1]
    """
    graph = as_graph(follows)
    if not graph.matrix.nnz:
        raise InputError("The graph has no edges.")
    degrees = graph.degrees
    passing = degrees > 0
    unknown = {}
    left = {"distinct edges": passing}
    filters = {"min_follows": (degrees, min_follows)}
    for column, least in (("followers", min_followers), ("posts", min_posts)):
        if profiles is not None and column in profiles:
            values = looked_up(profiles[column], graph.users, "profiles", "the users of follows")
            values = values.to_numpy(np.float64, na_value=np.nan)
            filters[f"min_{column}"] = values, least
    for name, (values, least) in filters.items():
        passing = passing & ~(values < least)
        if not passing.any():
            raise InputError(
                f"No user is left after {name} = {least}. Lower it in [sample], "
                "or check that source and target in [follows] are not swapped."
            )
        if missing := int((passing & np.isnan(values)).sum()):
            unknown[name] = missing
        left[name] = passing
    edges = RowBlocks(graph.matrix, choose("cpu"), binary=True)
    followers = edges.transpose_times(np.column_stack(list(left.values())))
    steps: list[tuple[Any, ...]] = [
        (name, np.count_nonzero(users), np.count_nonzero(counts), int(counts.sum()))
        for (name, users), counts in zip(left.items(), followers.T, strict=True)
    ]
    numbered, components = largest_component(graph.renamed(users=pd.RangeIndex(len(passing))).keep(users=passing))
    steps.append(("largest component", len(numbered.users), len(numbered.members), numbered.matrix.nnz))
    attrition = pd.DataFrame(steps, columns=["step", "users", "members", "edges"])
    rows = numbered.users.to_numpy()
    return Sample(replace(numbered, users=graph.users[rows], given_as=None), attrition, components, unknown, rows)


def placeable(graph: Graph, min_follows: int | str) -> Graph:
    """Without the users who follow too few.

    "auto" filters an edge list as a run does. A sample is already filtered. A small table or a matrix keeps every
    row, unless such users hold so many of the edges that they would make the axes.
    """
    if min_follows != "auto" and not (isinstance(min_follows, Integral) and int(min_follows) >= 0):
        raise InputError(f'min_follows must be "auto" or a whole number from 0 up, not {min_follows!r}.')
    degrees = graph.degrees
    enough = degrees >= (MIN_FOLLOWS if min_follows == "auto" else int(min_follows))
    if min_follows == "auto":
        if enough.all() or not graph.given_as or not enough.any() or is_contingency_table(graph.matrix):
            return graph
        thin = degrees[~enough].sum() / graph.matrix.nnz
        if len(degrees) <= _SMALL_TABLE and (thin < 1 / 3 or enough.sum() < len(graph.members)):
            return graph
        if thin < 0.1 and graph.given_as == "matrix":
            return graph
    elif graph.matrix.nnz and not enough.any():
        raise InputError(f"No user follows {min_follows} members. Lower min_follows.")
    return graph.keep(users=enough)


def largest_component(graph: Graph) -> tuple[Graph, pd.DataFrame]:
    """The component with the most edges, and a table of them all. CA cannot relate separate ones."""
    if not graph.matrix.nnz:
        raise InputError("The graph has no edges.")
    graph = graph.without_isolates()
    of_member = column_components(graph.matrix)
    if not of_member.any():
        sizes = {"users": len(graph.users), "members": len(graph.members), "edges": graph.matrix.nnz}
        return graph, pd.DataFrame({"component": 1, **sizes, "first_member": graph.members[:1]})
    of_user = of_member[graph.matrix.indices[graph.matrix.indptr[:-1]]]
    table = pd.DataFrame(
        {
            "users": np.bincount(of_user),
            "members": np.bincount(of_member),
            "edges": np.bincount(of_user, weights=graph.degrees).astype(np.int64),
            "first_member": graph.members[np.unique(of_member, return_index=True)[1]],
        }
    ).sort_values("edges", ascending=False, kind="stable")
    if len(table) > 1 and table["edges"].iloc[1] > _SUBSTANTIAL * graph.matrix.nnz:
        named = "; ".join(
            f"{row.users:,} users and {row.members:,} members "
            f"({', '.join(map(str, graph.members[of_member == row.Index][:3]))})"
            for row in table.head(4).itertuples()
        )
        raise InputError(
            f"The graph falls into {len(table):,} components that share no follower, so they have no common "
            f"space: {named}. Analyse each on its own."
        )
    largest = table.index[0]
    table = table.set_axis(pd.RangeIndex(1, len(table) + 1, name="component")).reset_index()
    return graph.keep(users=of_user == largest, members=of_member == largest), table
