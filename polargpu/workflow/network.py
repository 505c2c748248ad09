"""The method of "American politics in 3D", from a study's graph and bios to its tables."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from polargpu.analysis.alignment import align
from polargpu.analysis.chance import chance
from polargpu.analysis.diagnostics import diagnose
from polargpu.analysis.embedding import embed
from polargpu.analysis.parties import follower_parties, party_difference_p, party_positions, party_spread
from polargpu.analysis.polarization import polarization_table
from polargpu.analysis.ranking import der_errors, with_verdicts
from polargpu.analysis.regions import regional_means
from polargpu.analysis.space import Space, along, with_axes
from polargpu.analysis.survey import SurveyMap, survey_map
from polargpu.analysis.uncertainty import Bootstrap, bootstrap, first_order_errors, intervals
from polargpu.analysis.validation import REGIONS, validate
from polargpu.analysis.weights import HEAVIEST
from polargpu.backend import in_background
from polargpu.errors import InputError
from polargpu.io.graph import Graph
from polargpu.io.profiles import SCALE, party_key
from polargpu.numerics.der import der_index
from polargpu.report.exhibits import Groupings
from polargpu.study import Study
from polargpu.text.groups import UNSCORED
from polargpu.text.places import match_regions
from polargpu.workflow.bios import read_bios
from polargpu.workflow.inputs import Network
from polargpu.workflow.issues import fit_issues
from polargpu.workflow.job import Job, Tables
from polargpu.workflow.scoring import Sentiment

_SPECTRUM = 10
_PAPER_SPACE = {"regularization": 0, "model": "ca", "weights": "raw"}
_TABLES = (
    *("users", "members", "inertia", "attrition", "components", "contributions", "parties", "spread"),
    *("directions", "axis_fits", "angles", "polarization", "eccentricity", "regions", "validation"),
    *("terms", "extreme_terms", "diagnostics", "member_intervals", "chance"),
)


def table_names(study: Study) -> tuple[str, ...]:
    """Every table that this study may write."""
    return _TABLES + ("angle_intervals",) * bool(study.uncertainty.bootstrap) + ("survey_map",) * bool(study.survey)


def study_network(job: Job, network: Network, sentiment: Sentiment) -> tuple[Tables, Groupings]:
    study, journal, backend = job.study, job.journal, job.backend
    settings = job.keys.get("sample"), study.space, study.method, study.parties, study.seed, backend.name
    graph = replace(network.sample.graph, blocks=network.sample.graph.row_blocks(backend))
    space = job.cached("space", partial(_space, graph=graph, members=network.members), *settings)
    # The positions stay on the device for every later stage. The graph leaves it to the sentiment model.
    positions = space.users.to_numpy() if backend.cluster else backend.resident(space.users.to_numpy())
    errors = first_order_errors(space.fitted_graph(graph), space, positions, backend)
    del graph
    tested = job.cached("chance", partial(_chance, graph=network.sample.graph, space=space), job.keys.get("space"))
    real_axes = tested.index[tested["beyond_chance"]].tolist()
    # Work for the host that needs no sentiment goes on meanwhile.
    diagnostics = in_background(partial(diagnose, space, party=network.members.get("party")))
    followed = in_background(_followed_parties, network)
    regions = in_background(_regions, job, network)
    qualities = [space.contributions().add_prefix("contribution_"), space.cos2().add_prefix("cos2_")]
    if space.unshrunk:
        qualities.append(space.unshrunk.member_scores.add_prefix("score_"))
    tables = {
        "attrition": network.sample.attrition,
        "components": network.sample.components,
        "inertia": space.inertia,
        "chance": tested.reset_index(),
        "contributions": pd.concat([space.masses["members"].rename("mass"), *qualities], axis=1).reset_index(),
    }

    survey = _survey(job, network, space)
    reading = read_bios(job, network.users, space, real_axes, positions, sentiment)
    tables["diagnostics"] = diagnostics.result().reset_index()
    directions, tables["axis_fits"] = fit_issues(job, space, reading.groups)
    normals = directions.loc[directions["kept"], space.users.columns]
    alignment = align(normals)
    tables["directions"] = directions.join(alignment.clusters.astype("Int64")).reset_index()
    tables["angles"] = alignment.angles.reset_index()

    sides = {name: (group.negative, group.positive) for name, group in reading.groups.items()}
    with journal.stage("polarization", backend.name, backend.library):
        users, members = along(space.users, normals), along(space.members, normals)
        kept = {name: sides[name] for name in normals.index}
        alpha = study.polarization.alpha
        measured = der_index(with_axes(normals), alpha, backend, with_error=True, points=positions)
        indices = polarization_table(users, measured, kept, alpha)
        index_errors = der_errors(indices, space, normals, directions["cone_degrees"], alpha)

    tables["member_intervals"] = intervals(space.members, errors).reset_index()
    if study.uncertainty.bootstrap and (drawn := _bootstrap(job, network, space, kept, directions["balance"])):
        tables |= {"member_intervals": drawn.members.reset_index(), "angle_intervals": drawn.angles}
        index_errors = indices["der_bootstrap_se"] = drawn.polarization["se"]
    judged = [*real_axes, *kept] if real_axes else []
    tables["polarization"] = with_verdicts(indices, index_errors, judged, alpha).reset_index()
    with journal.stage("validation"):
        tables |= _parties(job, network, users, members, followed.result())
        tables |= _validation(job, network, space, members, regions.result())

    if survey:
        tables["survey_map"] = survey.table.reset_index()
        users, members = (table.join(survey.apply(table).add_prefix(SCALE)) for table in (users, members))
    if space.spatial and space.spatial.user_errors is not None:
        users = users.assign(activity=space.spatial.activity, **space.spatial.user_errors.add_prefix("se_"))
        members = members.assign(popularity=space.spatial.popularity)
    users = users.assign(follows=network.sample.graph.degrees)
    if reading.stars is not None:
        users["sentiment"] = pd.arrays.IntegerArray(reading.stars, reading.stars == UNSCORED)
    described = network.members.filter(["name", "party", "chamber", "listed", "is_public"])
    described = described.rename(columns={"party": "affiliation"})
    placed = {"users": users.reset_index(), "members": members.join(described).reset_index()}
    return placed | tables | reading.tables, Groupings(sides, reading.labels)


def _space(job: Job, graph: Graph, members: pd.DataFrame) -> Space:
    study, journal, backend = job.study, job.journal, job.backend
    party = members.get("party", pd.Series("", members.index)).map(party_key)
    sides = party.map(dict(zip(map(party_key, job.parties), (-1.0, 1.0), strict=True))).astype(np.float64)
    options = study.space.model_dump()
    if study.method == "paper":
        options |= {name: choice for name, choice in _PAPER_SPACE.items() if options[name] == "auto"}
    options |= {"sides": sides, "spectrum": _SPECTRUM, "seed": study.seed}
    with journal.stage("space", *job.place):
        try:
            space = embed(graph, **options, device=backend)
        except InputError as error:
            raise InputError(f"{job.sources['follows'].where}: {error}") from None
    if space.unshrunk:
        journal.notes.append(
            "A few rarely followed members captured an axis of plain correspondence analysis, so the axes were "
            f"found with regularization {space.regularization:g}, and everyone was placed on them without it."
        )
    if space.spatial and options["model"] == "auto":
        journal.notes.append(
            "A few members are followed by all sides, and correspondence analysis took them for moderates, so the "
            "full spatial model was fitted."
        )
    if space.weight_pivot and options["weights"] == "auto":
        journal.notes.append(
            f"Some weights are over {HEAVIEST} times the median, {space.weight_pivot:g}, and could capture an axis, "
            "so those above the median count by their logarithm."
        )
    if sides.isna().all():
        journal.notes.append(
            "No member belongs to {} or {}, so the sign of dim1 says nothing about party. "
            "Give the members a party, and name two in [parties].".format(*job.parties)
        )
    journal.facts["space"] = {
        name: getattr(space, name) for name in ("solver", "regularization", "fill", "total_inertia", "weight_pivot")
    }
    if space.unshrunk:
        journal.facts["space"]["spreads"] = space.unshrunk.spreads.tolist()
    if model := space.spatial:
        described = {"gamma": model.gamma, "centre": model.centre.tolist(), "scale": model.scale}
        journal.facts["space"]["likelihood"] = described | {"objective": model.objective}
        if study.follows and study.follows.weight:
            journal.notes.append("The likelihood model is of who follows whom, so the weights set only its start.")
    return space


def _chance(job: Job, graph: Graph, space: Space) -> pd.DataFrame:
    with job.journal.stage("chance"):
        return chance(graph, space, seed=job.study.seed)


def _bootstrap(job: Job, network: Network, space: Space, kept: dict[str, Any], balances: pd.Series) -> Bootstrap | None:
    study, graph = job.study, network.sample.graph

    def resample(job: Job) -> Bootstrap:
        options: dict[str, Any] = {
            "draws": study.uncertainty.bootstrap,
            "alpha": study.polarization.alpha,
            "seed": study.seed,
        }
        with job.journal.stage("bootstrap", *job.place) as stage:
            return bootstrap(
                graph, space, groups=kept, balance=dict(balances), device=job.backend, report=stage.report, **options
            )

    settings = job.keys.get("space"), list(kept.items()), study.uncertainty, study.polarization
    try:
        drawn = job.cached("bootstrap", resample, *settings)
    except InputError as error:
        job.journal.skipped["bootstrap"] = str(error)
        return None
    job.journal.facts["bootstrap"] = {"draws": drawn.draws}
    return drawn


def _survey(job: Job, network: Network, space: Space) -> SurveyMap | None:
    if not job.study.survey:
        return None
    parties = party_positions(space.members, network.members["party"])
    try:
        return survey_map(parties, job.small["survey"], dimensions=job.study.survey.dimensions)
    except InputError as error:
        raise InputError(f"{job.sources['survey'].where}: {error}") from None


def _followed_parties(network: Network) -> pd.Series | None:
    party = network.members.get("party")
    return None if party is None or (party == "").all() else follower_parties(network.sample.graph, party)


def _regions(job: Job, network: Network) -> pd.Series | None:
    texts = dict(network.users.filter(["location", "bio"]).items())
    return match_regions(job.small["regions"].index, **texts) if texts and "regions" in job.small else None


def _parties(
    job: Job, network: Network, users: pd.DataFrame, members: pd.DataFrame, followed: pd.Series | None
) -> Tables:
    if followed is None:
        job.journal.skipped["parties"] = "the members have no party ([members], party)"
        return {}
    party = network.members["party"]
    job.journal.facts["parties"] = {"p": party_difference_p(members["dim1"], party)}
    spreads = [
        party_spread(members, party).assign(group="members"),
        party_spread(users, followed).assign(group="followers"),
    ]
    spread = pd.concat([table for table in spreads if len(table)], ignore_index=True)
    return {
        "parties": party_positions(members, party).rename_axis("affiliation").reset_index(),
        "spread": spread[["direction", "party", "group", "n", "mean", "sd"]],
    }


def _validation(job: Job, network: Network, space: Space, members: pd.DataFrame, region: pd.Series | None) -> Tables:
    study, journal, outcomes = job.study, job.journal, job.small.get("regions")
    tables, checks = {}, {}
    if study.members and study.members.benchmark:
        benchmark = network.members["benchmark"].rename(study.members.benchmark)
        checks["benchmark"] = validate(members, benchmark, groups=network.members.filter(["party", "chamber"]))
    if outcomes is None or study.regions is None:
        journal.skipped["regions"] = "the study has no [regions] table"
    elif region is None:
        journal.skipped["regions"] = "the users have no location or bio"
    else:
        journal.facts["regions"] = {"matched": int(region.notna().sum()), "share": float(region.notna().mean())}
        means = regional_means(space.users, region, outcomes["value"])
        tables["regions"] = means.reset_index()
        checks["regions"] = validate(means[space.users.columns], means["value"].rename(study.regions.value))
        checks["regions"]["group"] = REGIONS
    for name in [name for name, check in checks.items() if check.empty]:
        journal.skipped[name] = "fewer than three rows have both a position and a value, or the values are equal"
        del checks[name]
    return tables | ({"validation": pd.concat(checks.values(), ignore_index=True)} if checks else {})
