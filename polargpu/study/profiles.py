"""A study's tables with one row per id."""

import pandas as pd

from polargpu.core.parties import party_key
from polargpu.errors import InputError
from polargpu.io.profiles import Profiles, read_profiles
from polargpu.io.tables import read
from polargpu.study.job import Job, step


def profiles_and_notes(job: Job, name: str) -> tuple[Profiles, list[str]]:
    profiles = read_profiles(read(job.sources[name]), job.study.exact_ids, last_wins=name == "users")
    notes = []
    if profiles.blank_ids:
        notes.append(f"{profiles.blank_ids:,} rows of [{name}] have a blank id and were dropped.")
    if profiles.superseded:
        notes.append(f"{profiles.superseded:,} rows of [{name}] gave way to a later row with the same id.")
    if profiles.without_party:
        notes.append(
            f"{profiles.without_party:,} rows of [{name}] have NA for no party. "
            'If a party is so named, write "NA" in quotes.'
        )
    return profiles, notes


def small_table(job: Job, name: str) -> pd.DataFrame:
    """Indexed by id."""
    profiles, notes = profiles_and_notes(job, name)
    job.journal.notes += notes
    return profiles.frame


@step
def listed_members(job: Job) -> pd.DataFrame:
    """The [members] table; empty if the study has none."""
    return small_table(job, "members") if "members" in job.sources else pd.DataFrame()


def members_parties(job: Job) -> list[str]:
    return sorted(set(listed_members(job).get("party", ())) - {""})


def require_parties(job: Job) -> None:
    """The two in [parties] must differ, and those that the user named must have members."""
    study = job.study
    present = members_parties(job)
    for role, name in zip(("negative", "positive"), study.parties.both, strict=True):
        if role in study.parties.model_fields_set and party_key(name) not in map(party_key, present):
            raise InputError(
                f"{study.file}, [parties]: no member has the party {name!r}. The members' parties are "
                f"{', '.join(present[:20]) or 'not given'}. Set {role} to one of them."
            )
    if party_key(study.parties.negative) == party_key(study.parties.positive):
        raise InputError(f"{study.file}, [parties]: negative and positive are the same party. Name two.")
