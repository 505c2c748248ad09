"""What a run says about follows and bios."""

from typing import Any

import pandas as pd

from polargpu.findings import evidence
from polargpu.findings.wording import listed
from polargpu.numerics.significance import LEVEL, correlation_p
from polargpu.store import Results


def network_findings(results: Results) -> dict[str, list[str]]:
    if evidence.is_noise(results):
        return {"Space": _space(results)}
    return {
        "Space": _space(results) + _survey(results) + _parties(results),
        "Terms": _terms(results),
        "Issues": _issues(results),
        "Polarization": _polarization(results),
        "Off the main axis": _eccentricity(results),
    }


def _space(results: Results) -> list[str]:
    start, end = results.attrition.iloc[0], results.attrition.iloc[-1]
    kept = results.inertia.head(results.record["settings"]["space"]["dimensions"])
    lines = [
        f"{end.users:,} of {start.users:,} users and {end.members:,} members are placed, from {end.edges:,} edges.",
        f"Singular values {listed(f'{value:.3f}' for value in kept['singular_value'])} "
        f"({listed(f'{share:.2%}' for share in kept['share'])} of the inertia).",
    ]
    if "chance" in results.tables:
        lines += _chance(results)
    if model := results.record["space"].get("likelihood"):
        lines.append(
            f"Positions come from the full spatial model (gamma {model['gamma']:.2f}), turned onto those axes."
        )
    return lines


def _chance(results: Results) -> list[str]:
    real, noise, first = evidence.real_axes(results), evidence.noise_axes(results), results.chance.iloc[0]
    baseline = f"shuffled graphs with the same degrees, which reach {first.null_mean:.3f}"
    if first.users < len(results.users):
        baseline += f" on a sample of {first.users:,} users"
    if not real:
        return [f"No axis is clearly stronger than in {baseline}. So nothing is said about the positions."]
    lines = [f"Stronger than in {baseline}: {listed(real)}."]
    if noise:
        lines.append(f"Not clearly stronger, and left out of what follows: {listed(noise)}.")
    return lines


def _survey(results: Results) -> list[str]:
    lines = []
    for scale in results.tables.get("survey_map", pd.DataFrame()).itertuples():
        check = (
            "with no party left to check it" if pd.isna(scale.r2_held_out) else f"held-out R2 {scale.r2_held_out:.2f}"
        )
        lines.append(f"The survey scale {scale.scale} is mapped from {scale.parties} parties, {check}.")
    return lines


def _parties(results: Results) -> list[str]:
    if "parties" not in results.record or len(results.parties) < 2:
        return []
    if not evidence.parties_differ(results):
        return ["The parties do not clearly differ on dim1."]
    largest = results.parties.nlargest(8, "members").sort_values("dim1")
    places = listed(f"{party.affiliation} {party.dim1:+.2f}" for party in largest.itertuples())
    return [f"On dim1, the main axis, the parties stand at {places}."]


def _terms(results: Results) -> list[str]:
    if "terms" not in results.tables or not evidence.real_axes(results):
        return []
    terms = evidence.clear_terms(results, "dim1")
    ends = {
        "negative": terms.nsmallest(8, "mean_dim1").query("mean_dim1 < 0"),
        "positive": terms.nlargest(8, "mean_dim1").query("mean_dim1 > 0"),
    }
    lines = [f"At the {end} end of dim1: {listed(rows['term'])}." for end, rows in ends.items() if len(rows)]
    return lines or ["No term of the bios clearly leans either way on dim1."]


def _issues(results: Results) -> list[str]:
    directions, angles = results.directions, results.angles.set_index("direction")
    if directions.empty:
        return []
    kept, dropped = directions[directions["kept"]], directions[~directions["kept"]]
    axes = angles.columns[: len(angles) - len(kept)].drop(evidence.noise_axes(results))
    lines = [f"{len(kept)} of the {len(directions)} issues with enough users have a direction in the space."]
    for row in kept.sort_values(["cluster", "auc"], ascending=[True, False]).itertuples():
        to_axes, score = angles.loc[row.issue, axes], f"held-out AUC {row.auc:.2f}"
        if results.record["settings"]["method"] == "paper":
            score = f"in-sample F1 {row.f1:.2f}, {score}"
        lines.append(
            f"{row.issue} ({row.negative} to {row.positive}): {to_axes.min():.0f} degrees from {to_axes.idxmin()}, "
            f"give or take {row.cone_degrees:.0f}; {score}; cluster {row.cluster}."
        )
    if len(dropped):
        lines.append(f"Not separated well enough to keep: {listed(dropped['issue'])}.")
    return lines


def _polarization(results: Results) -> list[str]:
    table = evidence.judged_directions(results)
    if table.empty:
        return []

    def values(rows: pd.DataFrame) -> str:
        margins = (rows["der_high"] / rows["der"] - 1) * rows["der_standardized"]
        return listed(
            f"{row.direction} {row.der_standardized:.3f} (±{margin:.3f})"
            for row, margin in zip(rows.itertuples(), margins, strict=True)
        )

    lines = [f"At unit spread, a normal distribution has a DER index of {table['der_normal'].iloc[0]:.3f}."]
    if len(above := table[table["above_normal"]]):
        lines.append(f"Clearly above that: {values(above)}.")
    if len(others := table[~table["above_normal"]]):
        lines.append(f"Not clearly above it: {values(others)}.")
    for row in table[table["most_polarized"]].itertuples():
        second = table[~table["most_polarized"]].nlargest(1, "der").iloc[0]
        lines.append(
            f"Users are most polarized along {row.direction}: DER {row.der:.3f} ({row.der_low:.3f} to "
            f"{row.der_high:.3f}), against {second.der:.3f} along {second.direction}."
        )
    if len(table) > 1 and len(above) and not table["most_polarized"].any():
        lines.append("No direction is both clearly above that and clearly ahead of all the others.")
    return lines


def _eccentricity(results: Results) -> list[str]:
    table = results.tables.get("eccentricity")
    if table is None or table.empty or not results.record["eccentricity"].get("judged"):
        return []
    table, facts = evidence.shareable(table), results.record["eccentricity"]
    ends = {
        "Labels farthest from dim1": table[table["stands_out"] > 0],
        "Nearest to it": table[table["stands_out"] < 0][::-1],
    }
    lines = [
        f"{end}: {listed(f'{row.label} ({row.eccentricity:.2f})' for row in rows.head(5).itertuples())}."
        for end, rows in ends.items()
        if len(rows)
    ]
    return [
        f"A label of random users lies {facts['by_chance']:.2f} from dim1, in bins that hold {facts['covered']:.0%} "
        "of the users.",
        *(lines or ["No label clearly differs from that."]),
    ]


def cautions(results: Results) -> list[str]:
    if evidence.is_noise(results):
        return []
    diagnostics, lines = results.diagnostics, []
    for axis in diagnostics[~diagnostics["axis"].isin(evidence.noise_axes(results))].itertuples():
        few_members = min(10, len(results.members) / 10)
        signs = {
            f"is within {axis.gap:.1%} of the next singular value, so the two may mix": axis.gap < 0.02,
            f"is largely an arch over dim1 (R2 {axis.arch_r2:.2f})": axis.arch_r2 > 0.5,
            f"goes with how many members a user follows (r = {axis.activity_r:.2f})": abs(axis.activity_r) > 0.3,
            f"rests on about {axis.effective_members:.0f} members": axis.effective_members < few_members,
        }
        lines += [f"{axis.axis} {sign}." for sign, seen in signs.items() if seen]
        lines += _popularity(axis) if "popularity_side" in diagnostics else []
    if (tied := diagnostics["tied_users"][0]) > 0.25:
        lines.append(f"{tied:.0%} of the users share their position with another, as they follow the same members.")
    return lines


def _popularity(axis: Any) -> list[str]:
    if not (abs(axis.popularity_r) > 0.5 and correlation_p(axis.popularity_r, axis.popularity_members) <= LEVEL):
        return []
    place = "farther from" if axis.popularity_r > 0 else "nearer to"
    return [
        f"{axis.axis} goes with the members' popularity: within {axis.popularity_side}, the popular lie {place} "
        f"the centre (r = {axis.popularity_r:.2f})."
    ]
