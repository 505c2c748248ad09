"""A methods paragraph for a paper, from a run's own settings."""

from pathlib import PurePath

from polargpu.store import Results

_COMPARISON = (
    "We fitted one correspondence analysis to the users of both waves and their {shared_members:,} shared members, "
    "after evening out clear differences in the users' activity and the members' popularity, and once more without "
    "any members who moved far. In each wave a member "
    "lies at the mean of their followers, each placed by their other follows. The 95% intervals treat the waves as "
    "independent samples of users. A member counts as having moved at a false discovery rate of 1%, and other changes "
    "at 1% by Holm's rule. Movement is the change among those present in both waves, and turnover the rest. "
    "We used polargpu {polargpu}."
)


def methods(results: Results) -> list[str]:
    """A paragraph for each half of the study, and one for its departures from the source papers."""
    if "moves" in results.tables:
        alignment = results.record["alignment"]
        return [_COMPARISON.format(**alignment, **results.record["versions"])] if "axes" in alignment else []
    record, departures = results.record, []
    settings, paragraphs = record["settings"], []
    if "users" in results.tables:
        paragraphs.append(_network(results))
        departures += _network_departures(results)
    if "hashtags" in results.tables:
        paragraphs.append(_posts(results))
        options = settings["hashtags"]
        departures.append("leave-one-out member scores are reported beside the sum")
        departures += ["the statistic is that of the purpletag program"] * (options["statistic"] == "purpletag")
        departures += [f"{options['features']} stand in for hashtags"] * (options["features"] != "hashtags")
    listed = f"Departures from the source papers: {'; '.join(departures)}. " * bool(departures)
    return [*paragraphs, f"{listed}We used polargpu {record['versions']['polargpu']} with seed {settings['seed']}."]


def _network(results: Results) -> str:
    record, size, steps = results.record, results.attrition.iloc[-1], set(results.attrition["step"])
    settings, sample = record["settings"], record["settings"]["sample"]
    rules = [f"followed at least {sample['min_follows']} members"]
    rules += [
        f"had at least {sample[f'min_{name}']} {name} (where known)"
        for name in ("followers", "posts")
        if f"min_{name}" in steps
    ]
    weighted = "weighted " * bool(settings["follows"]["weight"])
    sentences = [
        f'Following "American politics in 3D", we kept the users who {" and ".join(rules)}, and placed the largest '
        f"connected component ({size.users:,} users, {size.members:,} members, {size.edges:,} {weighted}edges) in "
        f"{settings['space']['dimensions']} dimensions by correspondence analysis, in principal coordinates."
    ]
    chance = results.chance.iloc[0]
    sentences.append(
        f"An axis counts as beyond chance if it is stronger, at p <= 0.01, than the strongest of {chance.shuffles} "
        f"random graphs with the same degrees ({chance.users:,} users; the Curveball algorithm). Terms, labels and "
        "ranks are named at the same level, adjusted for their number."
    )
    if "likelihood" in record["space"]:
        sentences.append(
            "From that start we found the posterior mode of the paper's Eq. 1 over all pairs of users and members, "
            "under weak normal priors, and turned and scaled it onto those coordinates."
        )
    if len(results.directions):
        source = record["sentiment"]["source"]
        model = settings["sentiment"]["model"]
        model = PurePath(model).name if PurePath(model).is_absolute() else model
        by = {"model": f" and by sentiment from {model}", "column": " and by supplied sentiment scores", "none": ""}
        rule = (
            "its in-sample F1" if settings["method"] == "paper" else "the 95% lower bound of its five-fold held-out AUC"
        )
        sentences.append(
            f"We formed two groups of users for each issue by keywords in their bios{by[source]}, and took the normal "
            f"of an L2 logistic regression (C = 1) as the issue's direction. A direction was kept if {rule} reached "
            f"0.6, as {results.directions['kept'].sum()} of {len(results.directions)} did, and directions were "
            "clustered by UPGMA on their angles."
        )
    sentences.append(f"Polarization is the Duclos-Esteban-Ray index with alpha {settings['polarization']['alpha']:g}.")
    if len(results.tables.get("eccentricity", ())):
        floors = record["eccentricity"]
        sentences.append(
            f"Eccentricity uses 50 bins an axis over [-3, 3], bins of at least {floors['min_bin_users']:,} users "
            f"({floors['covered']:.0%} of the sample) and labels of at least {floors['min_label_users']:,}."
        )
    if len(results.tables.get("terms", ())):
        sentences.append("Terms are lemmatised noun phrases and adjectives of up to two words, ranked by C-value.")
    if "bootstrap" in record:
        sentences.append(
            f"Intervals come from {record['bootstrap']['draws']:,} resamples of the users, aligned to the fitted axes."
        )
    if "survey_map" in results.tables:
        sentences.append(
            "Survey scales are affine maps of the space, fitted to the parties' mean positions by least squares."
        )
    return " ".join(sentences)


def _network_departures(results: Results) -> list[str]:
    record, departures = results.record, []
    if strength := record["space"]["regularization"]:
        departures.append(f"{strength:g} times the mean cell was added to every cell, as regularization")
    if "spreads" in record["space"]:
        departures.append("both sides were then placed by two rounds of reciprocal averaging without it")
    if pivot := record["space"]["weight_pivot"]:
        departures.append(f"a weight w above the median m = {pivot:g} counted as m (1 + ln(w / m)), at most 10 m")
    if len(results.directions):
        own = record["dictionary"] == "built in"
        departures.append(
            "the keywords are a model-written reconstruction of the paper's"
            if own
            else "the keywords are this study's own"
        )
        if record["settings"]["method"] != "paper":
            departures.append(
                "groups were balanced by class weights and judged on held-out AUC, not by Near-Miss and in-sample F1"
            )
        departures += ["no sentiment was used"] * (record["sentiment"]["source"] == "none")
    floors = record.get("eccentricity", {})
    if len(results.tables.get("eccentricity", ())) and {floors["min_bin_users"], floors["min_label_users"]} != {1000}:
        departures.append("the floors for eccentricity are not the paper's 1,000 users")
    return departures


def _posts(results: Results) -> str:
    posts, options = results.record["posts"], results.record["settings"]["hashtags"]
    left_out = [what for key, what in (("reposts", "reposts"), ("quotes", "quoted text")) if not options[key]]
    limits = [f" from {options['start']}"] * bool(options["start"]) + [f" before {options['end']}"] * bool(
        options["end"]
    )
    limits += [f", without {' or '.join(left_out)}"] * bool(left_out)
    limits += [", limited to a list of tags"] * bool(options["tags"]) + [
        ", limited to tags used in every chamber"
    ] * options["joint"]
    fitted = ", ".join(f"{size:,} {party}" for party, size in posts["parties"].items())
    return (
        f"Following Hemphill, Culotta and Heston (2016), we scored {len(results.hashtags):,} {options['features']} in "
        f"{posts['used']:,} posts{''.join(limits)} by the chi-squared of their use, counted once a member, against "
        f"party ({fitted} members). A member's score is the sum over the distinct {options['features']} they used. "
        "Tags are named as partisan only if the parties differ in a permutation test (p <= 0.01), and then by "
        "Fisher's exact test at a false discovery rate of 5%. Gaps between parties use "
        "each member's lean, fitted without that member."
        + f" Intervals come from {options['bootstrap']:,} resamples of the members within party."
        * bool(options["bootstrap"])
    )
