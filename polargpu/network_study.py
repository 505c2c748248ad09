"""The method of "American politics in 3D", from a study's graph and bios to its tables."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from polargpu.analysis.alignment import align
from polargpu.analysis.diagnostics import diagnose
from polargpu.analysis.directions import SCORES, find_direction, fit_axes, paper_options
from polargpu.analysis.eccentricity import eccentricity_of_rows
from polargpu.analysis.parties import follower_parties, party_positions, party_spread
from polargpu.analysis.polarization import polarization
from polargpu.analysis.regions import regional_means
from polargpu.analysis.space import Space, embed
from polargpu.analysis.terms import Terms, terms_of_tokens
from polargpu.analysis.validation import validate
from polargpu.backend import Backend
from polargpu.errors import InputError
from polargpu.inputs import Network, party_names, party_sides
from polargpu.journal import Journal
from polargpu.numerics import logistic
from polargpu.report.exhibits import Groupings
from polargpu.scoring import SentimentPlan, score_bios
from polargpu.study import Study
from polargpu.text.dictionary import builtin_issues
from polargpu.text.groups import UNSCORED, Groups, find_mentions, form_groups, needs_sign
from polargpu.text.keywords import find_terms
from polargpu.text.places import match_regions
from polargpu.text.tokens import Tokens, tokenize

Tables = dict[str, pd.DataFrame]

_SPECTRUM = 10
TABLES = (
    *("users", "members", "inertia", "attrition", "components", "contributions", "parties", "spread"),
    *("directions", "axis_fits", "angles", "polarization", "eccentricity", "regions", "validation"),
    *("terms", "extreme_terms", "diagnostics"),
)


def study_network(
    study: Study,
    network: Network,
    outcomes: pd.DataFrame | None,
    plan: SentimentPlan,
    backend: Backend,
    journal: Journal,
) -> tuple[Tables, Groupings]:
    tables = {"attrition": network.sample.attrition, "components": network.sample.components}
    space = _space(study, network, backend, journal)
    tables["inertia"] = space.inertia
    tables["contributions"] = pd.concat(
        [space.masses["members"].rename("mass"), space.contributions().add_prefix("contribution_"),
         space.cos2().add_prefix("cos2_")], axis=1
    ).reset_index()  # fmt: skip

    tables["diagnostics"] = diagnose(space).reset_index()

    stars, groups, labels = None, {}, {}
    if "bio" in network.users:
        with journal.stage("keywords", library="pyarrow"):
            bios = tokenize(network.users["bio"])
            mentions = find_mentions(bios, study.issues)
        stars = score_bios(study, plan, network.users, bios, mentions, journal)
        journal.facts["sentiment"] = asdict(plan) | {
            "bios": int(np.count_nonzero(bios.lengths)),
            "scored": 0 if stars is None else int(np.count_nonzero(stars[bios.lengths > 0])),
        }
        for name, issue in study.issues.items():
            if stars is None and needs_sign(issue):
                journal.skipped[f"issue {name}"] = "it needs sentiment, and the scope is none"
            else:
                groups[name] = form_groups(issue, mentions[name], stars)
        journal.facts["dictionary"] = "built in" if study.issues == builtin_issues() else "the study's"
        terms = _terms(study, space, bios, stars, journal)
        if len(terms.table):
            tables |= {"terms": terms.table, "extreme_terms": terms.extremes()}
        labels = _labels(study, bios, terms)
        tables |= _eccentricity(study, space, labels, backend, journal)
    else:
        journal.skipped |= dict.fromkeys(["issues", "terms", "eccentricity"], "the study has no bios ([users], bio)")

    directions, tables["axis_fits"] = _directions(study, space, groups, backend, journal)
    normals = directions.loc[directions["kept"], space.users.columns]
    alignment = align(normals)
    tables["directions"] = directions.join(alignment.clusters.astype("Int64")).reset_index()
    tables["angles"] = alignment.angles.reset_index()

    with journal.stage("polarization", backend.name, backend.library):
        users, members = _along(space.users, normals), _along(space.members, normals)
        sides = {name: (groups[name].negative, groups[name].positive) for name in normals.index}
        measured = polarization(users, groups=sides, alpha=study.polarization.alpha, device=backend.name)
        tables["polarization"] = measured.reset_index()

    with journal.stage("validation"):
        tables |= _parties(network, users, members, journal)
        tables |= _validation(study, network, space, members, outcomes, journal)

    users = users.assign(follows=network.sample.graph.degrees)
    if stars is not None:
        users["sentiment"] = pd.arrays.IntegerArray(stars, stars == UNSCORED)
    described = network.members.filter(["name", "party", "chamber"]).rename(columns={"party": "affiliation"})
    tables = {"users": users.reset_index(), "members": members.join(described).reset_index(), **tables}
    return tables, Groupings({name: (group.negative, group.positive) for name, group in groups.items()}, labels)


def _space(study: Study, network: Network, backend: Backend, journal: Journal) -> Space:
    options, sides = study.space.model_dump(), party_sides(study, network.members)
    if study.method == "paper" and options["regularization"] == "auto":
        options["regularization"] = 0
    with journal.stage("space", backend.name, backend.library):
        space = embed(
            network.sample.graph,
            **options,
            sides=sides,
            spectrum=_SPECTRUM,
            seed=study.seed,
            device=backend.name,
        )
    if options["regularization"] == "auto" and space.regularization:
        journal.notes.append(
            "The graph is thin: a few rarely followed members captured an axis of plain correspondence "
            f"analysis, so regularization {space.regularization:g} was applied."
        )
    if sides.isna().all():
        journal.notes.append(
            "No member belongs to {} or {}, so the sign of dim1 says nothing about party. "
            "Give the members a party, and name two in [parties].".format(*party_names(study))
        )
    journal.facts["space"] = {
        name: getattr(space, name) for name in ("solver", "regularization", "fill", "total_inertia")
    }
    return space


def _directions(
    study: Study, space: Space, groups: Mapping[str, Groups], backend: Backend, journal: Journal
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row for each issue with enough users, and the fits of the single axes."""
    positions, axes, least = space.users.to_numpy(), list(space.users), study.directions.min_users
    rows, axis_rows, library = [], [], logistic.library(backend)
    with journal.stage("directions", "cuda" if library == "cuml" else "cpu", library) as stage:
        for done, (name, group) in enumerate(groups.items()):
            stage.report(done, len(groups))
            sizes = len(group.negative), len(group.positive)
            if min(sizes) < least:
                both = f", and {group.both:,} who match both" if group.both else ""
                journal.skipped[f"issue {name}"] = (
                    f"too few users: {sizes[0]:,} and {sizes[1]:,}{both}; each side needs {least}"
                )
                continue
            labelled = (
                positions[np.concatenate([group.negative, group.positive])],
                np.repeat([False, True], sizes),
            )
            options: dict[str, Any] = {"seed": study.seed, "device": backend.name}
            options |= paper_options(*sizes) if study.method == "paper" else {"balance": "weights"}
            try:
                direction, single = find_direction(*labelled, **options), fit_axes(*labelled, **options)
            except InputError as error:
                journal.skipped[f"issue {name}"] = str(error)
                continue
            sides = study.issues[name].sides
            rows.append(
                asdict(direction)
                | dict(zip(axes, direction.normal, strict=True))
                | {"issue": name, "n_both": group.both, "balance": options["balance"]}
                | {
                    "negative": sides[0].name or sides[0].terms[0],
                    "positive": sides[1].name or sides[1].terms[0],
                }
            )
            axis_rows += single.reset_index().assign(issue=name).to_dict("records")
    text, counts = (
        dict.fromkeys(["issue", "negative", "positive"], "str"),
        ["n_negative", "n_positive", "n_both"],
    )
    measures = dict.fromkeys([*axes, "threshold", *SCORES, "cone_degrees"], float)
    return (
        _typed(rows, text | dict.fromkeys(counts, int) | measures | {"balance": "str", "kept": bool}).set_index(
            "issue"
        ),
        _typed(axis_rows, {"issue": "str", "axis": "str", "sign": int} | dict.fromkeys(SCORES, float)),
    )


def _typed(rows: list[dict[str, Any]], columns: dict[str, Any]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=list(columns)).astype(columns)


def _along(positions: pd.DataFrame, normals: pd.DataFrame) -> pd.DataFrame:
    """The positions, followed by their projection on each direction."""
    lines = np.vstack([np.eye(positions.shape[1]), normals.to_numpy()])
    return pd.DataFrame((lines @ positions.to_numpy().T).T, positions.index, [*positions, *normals.index], copy=False)


def _terms(study: Study, space: Space, bios: Tokens, stars: np.ndarray | None, journal: Journal) -> Terms:
    if not study.terms.top:
        return Terms(pd.DataFrame(columns=["term", "sentiment"]), [])
    with journal.stage("terms"):
        terms = terms_of_tokens(bios, space.users.to_numpy(), stars, study.terms.top, study.terms.min_users)
    if terms.table.empty:
        journal.skipped["terms"] = f"no term is in the bios of {study.terms.min_users} users"
    elif journal.facts["sentiment"]["scored"] < journal.facts["sentiment"]["bios"]:
        mend = (
            "fill the sentiment column"
            if journal.facts["sentiment"]["source"] == "column"
            else "run with --sentiment all"
        )
        journal.skipped["signed terms"] = f"they need a score for every bio; {mend}"
    return terms


def _labels(study: Study, bios: Tokens, terms: Terms) -> dict[str, np.ndarray]:
    """The rows of each label's users."""
    labels = study.eccentricity.labels
    if labels == "terms":
        return {row.term: terms.rows[row.Index] for row in terms.table.itertuples() if row.sentiment == "any"}
    return dict(zip(labels, find_terms(bios, [[label] for label in labels]), strict=True))


def _eccentricity(
    study: Study, space: Space, labels: Mapping[str, np.ndarray], backend: Backend, journal: Journal
) -> Tables:
    if study.space.dimensions < 2:
        journal.skipped["eccentricity"] = "it needs two dimensions or more"
        return {}
    options = study.eccentricity
    with journal.stage("eccentricity", backend.name, backend.library):
        result = eccentricity_of_rows(
            space.users, labels, study.method, options.min_bin_users, options.min_label_users, backend.name
        )
    journal.facts["eccentricity"] = {name: value for name, value in vars(result).items() if name != "table"}
    if result.table.empty:
        journal.skipped["eccentricity"] = (
            f"no label has {result.min_label_users:,} users, with some in a bin of {result.min_bin_users:,} users"
        )
    return {"eccentricity": result.table.astype({"label": "str"})}


def _parties(network: Network, users: pd.DataFrame, members: pd.DataFrame, journal: Journal) -> Tables:
    party = network.members.get("party")
    if party is None or (party == "").all():
        journal.skipped["parties"] = "the members have no party ([members], party)"
        return {}
    spreads = [
        party_spread(members, party).assign(group="members"),
        party_spread(users, follower_parties(network.sample.graph, party)).assign(group="followers"),
    ]
    spread = pd.concat([table for table in spreads if len(table)], ignore_index=True)
    return {
        "parties": party_positions(members, party).rename_axis("affiliation").reset_index(),
        "spread": spread[["direction", "party", "group", "n", "mean", "sd"]],
    }


def _validation(
    study: Study,
    network: Network,
    space: Space,
    members: pd.DataFrame,
    outcomes: pd.DataFrame | None,
    journal: Journal,
) -> Tables:
    tables, checks = {}, {}
    if study.members and study.members.benchmark:
        benchmark = network.members["benchmark"].rename(study.members.benchmark)
        checks["benchmark"] = validate(members, benchmark, groups=network.members.filter(["party", "chamber"]))
    if outcomes is None or study.regions is None:
        journal.skipped["regions"] = "the study has no [regions] table"
    elif not (texts := dict(network.users.filter(["location", "bio"]).items())):
        journal.skipped["regions"] = "the users have no location or bio"
    else:
        region = match_regions(outcomes.index, **texts)
        journal.facts["regions"] = {"matched": int(region.notna().sum()), "share": float(region.notna().mean())}
        means = regional_means(space.users, region, outcomes["value"])
        tables["regions"] = means.reset_index()
        checks["regions"] = validate(means[space.users.columns], means["value"].rename(study.regions.value))
        checks["regions"]["group"] = "regions"
    for name in [name for name, check in checks.items() if check.empty]:
        journal.skipped[name] = "fewer than three rows have both a position and a value, or the values are equal"
        del checks[name]
    return tables | ({"validation": pd.concat(checks.values(), ignore_index=True)} if checks else {})
