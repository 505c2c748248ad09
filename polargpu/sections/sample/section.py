"""Who is in the study?"""

from collections.abc import Iterator

from polargpu.results.privacy import WITH_MEMBERS
from polargpu.results.store import Results
from polargpu.results.tables import Private, Table
from polargpu.sections.base import Listing, Section, Written
from polargpu.sections.sample.network import SampleSettings, network
from polargpu.study.job import Job
from polargpu.study.settings import FollowsTable

ATTRITION = Table(
    "attrition", "step of the sample", {"step": "", "users, members, edges": "what is left after the step"}
)
COMPONENTS = Table(
    "components",
    "connected component; the first is embedded",
    {"component, users, members, edges": "", "first_member": "one of its accounts"},
    Private(  # only the first one's account is vouched for
        WITH_MEMBERS.when + ", or a component was dropped",
        lambda tables: WITH_MEMBERS.applies(tables) or len(tables["components"]) > 1,
    ),
)


def analyse(job: Job) -> Written:
    yield ATTRITION, network(job).sample.attrition
    yield COMPONENTS, network(job).sample.components


def findings(results: Results) -> Iterator[str]:
    start, end = results.attrition.iloc[0], results.attrition.iloc[-1]
    yield f"{end.users:,} of {start.users:,} users and {end.members:,} members are placed, from {end.edges:,} edges."


def data(results: Results) -> Iterator[str]:
    end = results.attrition.iloc[-1]
    yield f"{end.edges:,} links, such as follows, from {end.users:,} users to {end.members:,} members."


def listings(results: Results) -> Iterator[Listing]:
    settings = SampleSettings.of(results)
    steps = {
        "min_follows": f"users who follow {settings.min_follows} members or more",
        "min_followers": f"users with {settings.min_followers} followers or more",
        "min_posts": f"users with {settings.min_posts} posts or more",
    }
    table = results.attrition.replace({"step": steps})
    yield Listing("Who is left after each step of the sample", table, ATTRITION, under="Diagnostics")


def methods(results: Results) -> Iterator[str]:
    settings = SampleSettings.of(results)
    size = results.attrition.iloc[-1]
    rules = [f"followed at least {settings.min_follows} members"]
    for name, least in (("followers", settings.min_followers), ("posts", settings.min_posts)):
        if f"min_{name}" in set(results.attrition["step"]):
            rules.append(f"had at least {least} {name} (where known)")
    edges = "weighted edges" if FollowsTable.of(results).weight else "edges"
    yield (
        f"Following Ramaciotti et al. (2024), we kept the users who {' and '.join(rules)}, and took the largest "
        f"connected component ({size.users:,} users, {size.members:,} members, {size.edges:,} {edges})."
    )


SECTION: Section = Section(
    heading="Space",
    needs=("follows",),
    settings=(SampleSettings,),
    tables=(ATTRITION, COMPONENTS),
    analyse=analyse,
    data=data,
    findings=findings,
    listings=listings,
    methods=methods,
)
