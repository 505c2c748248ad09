"""The figures of "American politics in 3D". Each draws small, ready-made data."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator, PercentFormatter

from polargpu.report.canvas import COLOURS, GREY, MARKERS, label_points, page, party_legend, scatter_by_party, short


def _density(axes: Any, plane: dict[str, Any]) -> None:
    counts = plane["counts"].T
    axes.imshow(counts, extent=plane["extent"], origin="lower", aspect="auto", cmap="Greys", interpolation="none",
                norm=PowerNorm(0.45, 0, max(counts.max(), 1) * 2.2))  # fmt: skip
    axes.set(xlabel=short(plane["x"]), ylabel=short(plane["y"]), xlim=plane["extent"][:2], ylim=plane["extent"][2:])
    axes.locator_params(nbins=4)


def _grid(count: int, columns: int, height: float) -> tuple[Figure, list[Any]]:
    columns = min(count, columns)
    rows = -(-count // columns)
    figure, panels = page(height * rows + 0.2, rows, columns)
    for spare in panels[count:]:
        spare.remove()
    return figure, panels[:count]


def spectrum(inertia: pd.DataFrame, kept: int, by_chance: float) -> Figure:
    figure, (shares, gains) = page(2.3, 1, 2)
    colours = np.where(inertia["dimension"] <= kept, COLOURS[0], GREY)
    shares.bar(inertia["dimension"], inertia["share"], color=colours)
    shares.axhline(by_chance, color="black", linewidth=0.7, linestyle="--")
    gains.bar(inertia["dimension"][:-1], -np.diff(inertia["share"]), color=colours[:-1])
    for axes, label in ((shares, "Share of the inertia"), (gains, "Lead over the next dimension")):
        axes.set(xlabel="Dimension", ylabel=label)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def space(marginals: dict[str, Any], planes: list[dict[str, Any]], members: pd.DataFrame, parties: list[str]) -> Figure:
    columns = len(marginals)
    figure, panels = page(4.2 if planes else 2.4, 1 + bool(planes), columns, height_ratios=[1, 2][: 1 + bool(planes)])
    for axes, (name, (density, edges)) in zip(panels, marginals.items(), strict=False):
        axes.stairs(density, edges, fill=True, color="0.72")
        rug = -0.05 * density.max() * (1 + np.minimum(pd.Index(parties).get_indexer(members["affiliation"]), 3))
        scatter_by_party(axes, members[name], rug, members["affiliation"], parties)
        axes.set(xlabel=name, yticks=[], ylabel="Density of users" if axes is panels[0] else "")
        axes.locator_params(axis="x", nbins=4)
    for axes, plane in zip(panels[columns:], planes, strict=False):
        _members_on(axes, plane, members, parties)
    for spare in panels[columns + len(planes) :]:
        spare.remove()
    party_legend(figure, parties, members["affiliation"])
    return figure


def _members_on(axes: Any, plane: dict[str, Any], members: pd.DataFrame, parties: list[str]) -> None:
    _density(axes, plane)
    scatter_by_party(axes, members[plane["x"]], members[plane["y"]], members["affiliation"], parties)
    means = members[members["affiliation"] != ""].groupby("affiliation")[[plane["x"], plane["y"]]].mean()
    axes.scatter(*means.to_numpy().T, s=45, marker="P", color="black", edgecolors="white", linewidths=0.6, zorder=4)


def members_on_directions(planes: list[dict[str, Any]], members: pd.DataFrame, parties: list[str]) -> Figure:
    figure, panels = _grid(len(planes), 3, 2.6)
    for axes, plane in zip(panels, planes, strict=True):
        _members_on(axes, plane, members, parties)
    party_legend(figure, parties, members["affiliation"])
    return figure


def term_skewness(terms: dict[str, pd.DataFrame]) -> Figure:
    figure, panels = _grid(len(terms), 3, 3.0)
    for axes, (name, table) in zip(panels, terms.items(), strict=True):
        axes.scatter(
            table[f"mean_{name}"],
            table[f"skew_{name}"],
            s=4,
            color=COLOURS[0],
            alpha=0.35,
            linewidths=0,
            rasterized=True,
        )
        axes.set(xlabel=f"Mean on {name}", ylabel=f"Skewness on {name}")
        axes.locator_params(nbins=4)
        axes.margins(0.12)
    for axes, (name, table) in zip(panels, terms.items(), strict=True):
        points = table[[f"mean_{name}", f"skew_{name}", "term"]].dropna()
        ends = [
            pick(count, column)
            for column, count in zip(points, (4, 2), strict=False)
            for pick in (points.nsmallest, points.nlargest)
        ]
        label_points(axes, pd.concat(ends).drop_duplicates().itertuples(index=False))
    return figure


def issue_groups(issues: list[dict[str, Any]]) -> Figure:
    figure, panels = _grid(len(issues), 3, 1.55)
    for axes, issue in zip(panels, issues, strict=True):
        handles = [
            axes.stairs(density, issue["edges"], color=colour, linestyle=line, linewidth=1.1)
            for density, colour, line in zip(issue["densities"], COLOURS, ("-", (0, (3, 1))), strict=False)
        ]
        top = np.max(issue["densities"])
        axes.plot([issue["threshold"]] * 2, [0, top], color="0.3", linewidth=0.5)
        names = [f"{short(name, 22)} ({size:,})" for name, size in zip(issue["names"], issue["sizes"], strict=True)]
        axes.legend(handles, names, fontsize=6.5, loc="upper left", borderaxespad=0, labelspacing=0.2)
        title = f"{short(issue['issue'], 17)}: AUC {issue['auc']:.2f}" + ", not kept" * (not issue["kept"])
        axes.set(yticks=[], ylim=(0, 1.5 * top), xlim=issue["edges"][[0, -1]])
        axes.set_title(title, fontsize=7.5, color="black" if issue["kept"] else "0.4")
        axes.locator_params(axis="x", nbins=4)
    figure.supxlabel("Position along the issue's direction", fontsize=8)
    return figure


def axis_fits(auc: pd.DataFrame) -> Figure:
    figure, (axes,) = page(1 + 0.2 * len(auc))
    rows = np.arange(len(auc))
    handles = [
        axes.scatter(auc[name], rows, s=18, marker=MARKERS[k], color=COLOURS[k + 2], zorder=3)
        for k, name in enumerate(auc.columns[:-1])
    ]
    handles.append(axes.scatter(auc.iloc[:, -1], rows, s=70, marker="|", color="black", zorder=4))
    axes.axvline(0.5, color=GREY, linewidth=0.6)
    axes.set_yticks(rows, list(map(short, auc.index)))
    axes.set(xlabel="Held-out AUC", ylim=(len(auc) - 0.5, -0.5))
    axes.grid(axis="y", color="0.92")
    figure.legend(handles, list(auc.columns), loc="outside lower center", ncols=4)
    return figure


def angles(degrees: pd.DataFrame, clusters: list[int]) -> Figure:
    size = len(degrees)
    figure, (axes,) = page(min(7.0, 1.8 + 0.27 * size))
    image = axes.imshow(degrees, cmap="cividis", vmin=0, vmax=90, interpolation="none")
    names, font = list(map(short, degrees.index)), 7.5 if size <= 25 else 5.5
    axes.set_xticks(range(size), names, rotation=45, ha="right", rotation_mode="anchor", fontsize=font)
    axes.set_yticks(range(size), [f"{name} [{k}]" for name, k in zip(names, clusters, strict=True)], fontsize=font)
    if size <= 16:
        for (row, column), value in np.ndenumerate(degrees.to_numpy()):
            colour = "white" if value < 45 else "black"
            axes.text(
                column, row, f"{value:.0f}", ha="center", va="center", fontsize=6.5, color=colour, in_layout=False
            )
    for first, count in zip(*np.unique(clusters, return_index=True, return_counts=True)[1:], strict=True):
        box = Rectangle((first - 0.5, first - 0.5), count, count, fill=False, edgecolor=COLOURS[1], linewidth=1.6)
        axes.add_patch(box).set_clip_on(False)
    axes.spines[:].set_visible(False)
    figure.colorbar(image, axes.inset_axes([1.04, 0.1, 0.035, 0.8]), label="Degrees")
    return figure


def regions(table: pd.DataFrame, line: np.ndarray, outcome: str, adjusted_r2: float) -> Figure:
    figure, (axes,) = page(4.0)
    shade: dict[str, Any] = {"c": table["dim2"], "cmap": "cividis"} if "dim2" in table else {"color": COLOURS[0]}
    areas = 8 + 120 * table["users"] / table["users"].max()
    points = axes.scatter(table["dim1"], table["value"], areas, edgecolors="white", linewidths=0.4, **shade)
    ends = np.array([table["dim1"].min(), table["dim1"].max()])
    axes.plot(ends, np.polyval(line, ends), color="0.3", linewidth=0.7, zorder=0)
    axes.set(xlabel="Mean position on dim1", ylabel=short(outcome, 40), title=f"Adjusted R² {adjusted_r2:.2f}")
    if "dim2" in table:
        figure.colorbar(points, label="Mean position on dim2", shrink=0.8)
    label_points(axes, table.nlargest(60, "users")[["dim1", "value", "region"]].itertuples(index=False))
    return figure


def eccentric_labels(table: pd.DataFrame, by_chance: float) -> Figure:
    far, near = table[table["stands_out"] > 0].head(15), table[table["stands_out"] < 0][::-1].head(15)
    halves = [
        half for half in ((far, "Most eccentric", COLOURS[2]), (near, "Least eccentric", COLOURS[3])) if len(half[0])
    ]
    rows = max(len(far), len(near))
    figure, panels = page(0.9 + 0.17 * rows, 1, len(halves), sharex=True)
    for axes, (part, title, colour) in zip(panels, halves, strict=True):
        axes.errorbar(part["eccentricity"], range(len(part)), xerr=1.96 * part["eccentricity_se"], fmt="o",
                      color=colour, markersize=3.5, linewidth=0.8)  # fmt: skip
        axes.axvline(by_chance, color=GREY, linewidth=0.6)
        axes.set_yticks(range(len(part)), list(map(short, part["label"])))
        axes.set(title=title, xlabel="Eccentricity", ylim=(rows - 0.5, -0.5))
    return figure


def label_places(labels: dict[str, dict[str, Any]]) -> Figure:
    figure, panels = _grid(len(labels), 3, 2.0)
    for axes, (label, plane) in zip(panels, labels.items(), strict=True):
        image = axes.imshow(plane["ratio"].T, extent=plane["extent"], origin="lower", aspect="auto", cmap="cividis",
                            vmin=0, vmax=3, interpolation="none")  # fmt: skip
        axes.set(title=short(label), xlabel="dim1", ylabel="Distance from dim1")
        axes.locator_params(nbins=4)
    figure.colorbar(image, ax=panels, label="Use over average", extend="max", shrink=0.9)
    return figure


def polarization(table: pd.DataFrame, example: dict[str, Any]) -> Figure:
    figure, (along, compared) = page(3.0, 1, 2)
    handles = [along.stairs(example["everyone"], example["edges"], fill=True, color="0.8")]
    handles += [
        along.stairs(density, example["edges"], color=colour, linestyle=line, linewidth=1.1)
        for density, colour, line in zip(example["densities"], COLOURS, ("-", (0, (3, 1))), strict=False)
    ]
    along.legend(handles, ["All users", *map(short, example["names"])], fontsize=7, loc="upper center")
    along.set(xlabel=f"Position along {short(example['issue'])}", ylabel="Density", yticks=[])
    along.set_ylim(0, 1.35 * max(np.max(example["densities"]), example["everyone"].max()))
    margins = [table["der"] - table["der_low"], table["der_high"] - table["der"]]
    compared.errorbar(table["label_spread"], table["der"], margins, fmt="o", color=COLOURS[0], markersize=3.5,
                      linewidth=0.8)  # fmt: skip
    compared.scatter(table["label_spread"], table["normal"], s=40, marker="_", color=GREY, linewidths=1)
    compared.set(xlabel="Label spread", ylabel="DER polarization")
    compared.margins(0.18)
    label_points(compared, table[["label_spread", "der", "direction"]].itertuples(index=False))
    return figure


def member_intervals(members: pd.DataFrame, parties: list[str]) -> Figure:
    figure, (axes,) = page(2.6)
    ranks = np.arange(1, len(members) + 1)
    axes.vlines(ranks, members["low_dim1"], members["high_dim1"], color=GREY, linewidth=0.5)
    scatter_by_party(axes, ranks, members["dim1"], members["affiliation"], parties, size=4)
    axes.set(xlabel="Members in order", ylabel="dim1", xticks=[])
    party_legend(figure, parties, members["affiliation"])
    return figure


def moves(moves: pd.DataFrame, parties: list[str]) -> Figure:
    figure, (axes,) = page(3.6)
    axes.axhline(0, color="0.3", linewidth=0.5)
    colours = np.where(moves["moved"], "black", "0.78")
    axes.vlines(moves["before_dim1"], moves["low_dim1"], moves["high_dim1"], colors=colours, linewidth=0.5)
    scatter_by_party(axes, moves["before_dim1"], moves["change_dim1"], moves["affiliation"], parties)
    axes.set(xlabel="dim1 in the first wave", ylabel="Change on dim1")
    axes.margins(0.08)
    party_legend(figure, parties, moves["affiliation"])
    movers = moves[moves["moved"]].sort_values("change_dim1", key=abs, ascending=False).head(8)
    label_points(axes, movers[["before_dim1", "change_dim1", "name"]].itertuples(index=False))
    return figure
