"""A run's findings in plain words."""

from collections.abc import Iterable

import pandas as pd

from polargpu.analysis.terms import MIN_USERS
from polargpu.store import Results


def findings(results: Results) -> dict[str, list[str]]:
    """Sentences under headings."""
    if "moves" in results.tables:
        return {heading: lines for heading, lines in _change(results).items() if lines}
    sections = {}
    if "users" in results.tables:
        sections = {
            "Space": _space(results),
            "Terms": _terms(results),
            "Issues": _issues(results),
            "Polarization": _polarization(results),
            "Off the main axis": _eccentricity(results),
        }
    sections |= {
        "Hashtags": _hashtags(results) if "hashtags" in results.tables else [],
        "Validation": _validation(results),
        "Cautions": _cautions(results) if "diagnostics" in results.tables else [],
        "Notes": list(results.record["notes"]),
        "Skipped": [f"{part}: {reason}" for part, reason in results.record["skipped"].items()],
    }
    return {heading: lines for heading, lines in sections.items() if lines}


def summary(results: Results) -> str:
    page = f"; open {results.folder / 'report.html'}" * ("report.html" in results.record["files"])
    return f"{outline(findings(results))}\n\nResults are in {results.folder}{page}"


def outline(sections: dict[str, list[str]]) -> str:
    return "\n\n".join("\n  ".join([heading, *lines]) for heading, lines in sections.items() if lines)


def _listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


def _space(results: Results) -> list[str]:
    start, end = results.attrition.iloc[0], results.attrition.iloc[-1]
    kept = results.inertia.head(results.record["settings"]["space"]["dimensions"])
    lines = [
        f"{end.users:,} of {start.users:,} users and {end.members:,} members are placed, from {end.edges:,} edges.",
        f"Singular values {_listed(f'{value:.3f}' for value in kept['singular_value'])} "
        f"({_listed(f'{share:.2%}' for share in kept['share'])} of the inertia).",
    ]
    if model := results.record["space"].get("likelihood"):
        lines.append(
            f"Positions come from the full spatial model (gamma {model['gamma']:.2f}), turned onto those axes."
        )
    for scale in results.tables.get("survey_map", pd.DataFrame()).itertuples():
        check = (
            "with no party left to check it" if pd.isna(scale.r2_held_out) else f"held-out R2 {scale.r2_held_out:.2f}"
        )
        lines.append(f"The survey scale {scale.scale} is mapped from {scale.parties} parties, {check}.")
    if "parties" in results.tables:
        largest = results.parties.nlargest(8, "members").sort_values("dim1")
        places = _listed(f"{party.affiliation} {party.dim1:+.2f}" for party in largest.itertuples())
        lines.append(f"On dim1, the main axis, the parties stand at {places}.")
    return lines


def _change(results: Results) -> dict[str, list[str]]:
    alignment, movers = results.record["alignment"], results.moves[results.moves["moved"]]

    def clear(name: str) -> pd.DataFrame:
        table = results.tables.get(name, pd.DataFrame(columns=["low", "high"]))
        return table[(table["low"] > 1e-9) | (table["high"] < -1e-9)]

    def split(name: str, keys: list[str]) -> list[str]:
        lines = []
        for key, parts in results.tables[name].groupby(keys, sort=False) if name in results.tables else ():
            total, changes = parts.iloc[0], parts.set_index("part")["change"]
            if total.name in clear(name).index:
                lines.append(
                    f"{' on '.join(key)}: {total.change:+.3f} ({total.low:+.3f} to {total.high:+.3f}), of which "
                    f"{changes.get('movement', 0):+.3f} is movement and {changes['turnover']:+.3f} turnover."
                )
        return lines or ["No clear change."] * (name in results.tables)

    farthest = _listed(f"{row.name} ({row.distance:.2f})" for row in movers.head(8).itertuples())
    return {
        "Alignment": [
            f"The waves share {alignment['shared_members']:,} members and {alignment['shared_users']:,} users.",
            f"Turned onto the first, the second explains {alignment['r2']:.0%} of those members' positions, "
            f"and is {alignment['stretch']:.2f} times as wide.",
        ],
        "Who moved": [
            f"{len(movers):,} of {len(results.moves):,} members moved"
            + f"; the farthest: {farthest}" * bool(farthest)
            + "."
        ],
        "Party positions": split("party_changes", ["party", "axis"]),
        "Polarization (DER)": split("polarization_changes", ["direction"]),
        "Issue angles": [
            f"{row.other} to {row.direction}: from {row.before:.0f} to {row.after:.0f} degrees."
            for row in clear("angle_changes").itertuples()
        ]
        or ["No clear change."] * ("angle_changes" in results.tables),
        "Notes": list(results.record["notes"]),
    }


def _terms(results: Results) -> list[str]:
    if "terms" not in results.tables:
        return []
    terms = results.terms[(results.terms["sentiment"] == "any") & (results.terms["users"] >= MIN_USERS)]
    ends = {
        "negative": terms.nsmallest(8, "mean_dim1").query("mean_dim1 < 0"),
        "positive": terms.nlargest(8, "mean_dim1").query("mean_dim1 > 0"),
    }
    return [f"At the {end} end of dim1: {_listed(rows['term'])}." for end, rows in ends.items() if len(rows)]


def _cautions(results: Results) -> list[str]:
    lines = []
    for axis in results.diagnostics.itertuples():
        signs = {
            f"is within {axis.gap:.1%} of the next singular value, so the two may mix": axis.gap < 0.02,
            f"is largely an arch over dim1 (R2 {axis.arch_r2:.2f})": axis.arch_r2 > 0.5,
            f"goes with how many members a user follows (r = {axis.activity_r:.2f})": abs(axis.activity_r) > 0.3,
            f"goes with the members' popularity (r = {axis.popularity_r:.2f})": abs(axis.popularity_r) > 0.5,
            f"rests on about {axis.effective_members:.0f} members": axis.effective_members
            < min(10, len(results.members) / 10),
        }
        lines += [f"{axis.axis} {sign}." for sign, seen in signs.items() if seen]
    if (tied := results.diagnostics["tied_users"][0]) > 0.25:
        lines.append(f"{tied:.0%} of the users share their position with another, as they follow the same members.")
    return lines


def _issues(results: Results) -> list[str]:
    directions, angles = results.directions, results.angles.set_index("direction")
    if directions.empty:
        return []
    paper = results.record["settings"]["method"] == "paper"
    kept, dropped = directions[directions["kept"]], directions[~directions["kept"]]
    lines = [f"{len(kept)} of the {len(directions)} issues with enough users have a direction in the space."]
    for row in kept.sort_values(["cluster", "auc"], ascending=[True, False]).itertuples():
        to_axes = angles.loc[row.issue].iloc[: len(angles) - len(kept)]
        score = f"in-sample F1 {row.f1:.2f}, " * paper + f"held-out AUC {row.auc:.2f}"
        lines.append(
            f"{row.issue} ({row.negative} to {row.positive}): {to_axes.min():.0f} degrees from {to_axes.idxmin()}, "
            f"give or take {row.cone_degrees:.0f}; {score}; cluster {row.cluster}."
        )
    if len(dropped):
        lines.append(f"Not separated well enough to keep: {_listed(dropped['issue'])}.")
    return lines


def _polarization(results: Results) -> list[str]:
    table = results.polarization.set_index("direction")

    def line(word: str, name: str) -> str:
        row = table.loc[name]
        return (
            f"Users are {word} along {name}: DER {row.der:.3f} (standard error {row.der_se:.2g}), "
            f"{row.der_standardized:.3f} at unit spread."
        )

    if len(table) == 1:
        return [line("polarized", table.index[0])]
    return [line("most polarized", table["der"].idxmax()), line("least polarized", table["der"].idxmin())]


def _eccentricity(results: Results) -> list[str]:
    table = results.tables.get("eccentricity")
    if table is None or len(table) < 2:
        return []
    # A rare label's value is noisy, so only those clearly apart from the median label are named.
    table = table[table["users"] >= MIN_USERS]
    offset = table["eccentricity"] - table["eccentricity"].median()
    clear = offset.abs() > 3 * table["eccentricity_se"]
    most, least = table["label"][clear & (offset > 0)], table["label"][clear & (offset < 0)][::-1]
    return [
        f"Labels farthest from dim1: {_listed(most.head(5)) or 'none stands out'}.",
        f"Nearest to it: {_listed(least.head(5)) or 'none stands out'}.",
        f"The bins used hold {results.record['eccentricity']['covered']:.0%} of the users.",
    ]


def _hashtags(results: Results) -> list[str]:
    tags, authors, posts = results.hashtags.set_index("tag"), results.authors, results.record["posts"]
    mark = "#" * (results.record["settings"]["hashtags"]["features"] == "hashtags")
    parties = list(posts["parties"])
    lines = [
        f"{len(tags):,} {'tags' if mark else 'features'} in {posts['used']:,} posts, fitted on "
        f"{_listed(f'{size:,} {party}' for party, size in posts['parties'].items())} members. "
        f"{authors['score'].count():,} of {len(authors):,} authors have a score, "
        f"{(authors['thin'] & authors['score'].notna()).sum():,} of them on thin evidence."
    ]
    for party in parties:
        scores = tags[f"score_{party}"] if len(parties) > 2 else tags["score"]
        toward = scores * (-1 if parties == [party, parties[-1]] else 1)
        leaders = scores[toward[toward > 0].nlargest(5).index]
        lines.append(
            f"Most {party}: {_listed(f'{mark}{tag} ({score:.1f})' for tag, score in leaders.items()) or 'none'}."
        )
    if "classifiers" in results.tables:
        fit = results.classifiers.query("selection == 'chi2' and features <= 1000").iloc[-1]
        lines.append(f"The best {fit.features:,} predict party with {fit.accuracy:.1%} accuracy, held out.")
    return lines


_VALIDATED = {
    "dim1": "Members' dim1",
    "score": "The paper's sum of tag scores",
    "lean": "The held-out tag lean",
    "wordfish": "Wordfish",
}


def _validation(results: Results) -> list[str]:
    if "validation" not in results.tables:
        return []
    lines, table = [], results.validation
    for (score, against), rows in table[table["score"].isin(_VALIDATED)].groupby(["score", "against"], sort=False):
        pooled, within = (
            rows.iloc[0],
            rows.iloc[1:][lambda rest, rows=rows: rest["n"].between(10, rows["n"].iloc[0] - 1)],
        )
        if pooled.group == "regions":
            lines.append(f"Mean {score} of {pooled.n} regions against {against}: adjusted R2 {pooled.adjusted_r2:.2f}.")
        else:
            parts = _listed(f"{row.r:.2f} within {row.group}" for row in within.head(6).itertuples())
            lines.append(
                f"{_VALIDATED[score]} against {against}: r = {pooled.r:.3f}" + f" ({parts})" * bool(parts) + "."
            )
    if regions := results.record.get("regions"):
        lines.append(f"{regions['matched']:,} users ({regions['share']:.0%}) were matched to a region.")
    return lines
