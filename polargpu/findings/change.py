"""What a comparison says about two waves."""

from polargpu.findings.wording import listed
from polargpu.store import Results


def change_findings(results: Results) -> dict[str, list[str]]:
    alignment = results.record["alignment"]
    shared = f"The waves share {alignment['shared_members']:,} members and {alignment['shared_users']:,} users."
    if "axes" not in alignment:
        return {"Alignment": [shared]}
    likeness = listed(f"{r:.2f} on {axis}" for axis, r in alignment["axes"].items())
    return {
        "Alignment": [shared, f"In one space fitted to both, the members' two positions correlate {likeness}."],
        "Who moved": [_movers(results), "A move is a change in whom else a member's followers follow."],
        "Party positions": _split_changes(results, "party_changes", ["party", "axis"]),
        "Polarization (DER)": _split_changes(results, "polarization_changes", ["direction"]),
        "Issue angles": _angles(results),
    }


def _movers(results: Results) -> str:
    movers = results.moves[results.moves["moved"]]
    farthest = listed(f"{row.name} ({row.distance:.2f})" for row in movers[movers["is_public"]].head(8).itertuples())
    count = f"{len(movers):,} of {len(results.moves):,} members moved"
    return f"{count}; the farthest: {farthest}." if farthest else f"{count}."


def _split_changes(results: Results, name: str, keys: list[str]) -> list[str]:
    if name not in results.tables:
        return []
    lines = []
    for key, parts in results.tables[name].groupby(keys, sort=False):
        clear = parts[parts["changed"]]
        described = [
            f"{row.change:+.3f} ({row.low:+.3f} to {row.high:+.3f}) {_PARTS[row.part]}" for row in clear.itertuples()
        ]
        if described:
            lines.append(f"{' on '.join(key)}, from {parts['before'].iloc[0]:.3f}: {'; '.join(described)}.")
    return lines or ["No clear change."]


_PARTS = {"total": "in all", "movement": "among those who stayed", "turnover": "from turnover"}


def _angles(results: Results) -> list[str]:
    if "angle_changes" not in results.tables:
        return []
    clear = results.angle_changes[results.angle_changes["changed"]]
    lines = [
        f"{row.other} to {row.direction}: from {row.before:.0f} to {row.after:.0f} degrees."
        for row in clear.itertuples()
    ]
    return lines or ["No clear change."]
