"""Matches a study's users to regions, and takes each region's mean."""

import pandas as pd

from polargpu.analysis.regions import match_regions, regional_means
from polargpu.sections.sample.network import network
from polargpu.sections.space.fit import fitted
from polargpu.study.job import Job, step
from polargpu.study.profiles import small_table
from polargpu.study.settings import InputTable


class RegionsTable(InputTable):
    key = "regions"
    essential = ("id", "value")

    id: str = "region"
    value: str = "value"


@step
def outcomes(job: Job) -> pd.Series | None:
    return small_table(job, "regions")["value"] if "regions" in job.sources else None


@step
def region_of_users(job: Job) -> pd.Series | None:
    texts = dict(network(job).users.filter(["location", "bio"]).items())
    values = outcomes(job)
    return match_regions(values.index, **texts) if texts and values is not None else None


@step
def region_means(job: Job) -> pd.DataFrame | None:
    region = region_of_users(job)
    return None if region is None else regional_means(fitted(job).space.users, region, outcomes(job))
