"""Party names, and when two of them mean one party."""

_US_PARTIES = {
    **dict.fromkeys(["d", "dem", "democrat", "democrats", "democratic", "democratic party"], "D"),
    **dict.fromkeys(["r", "rep", "gop", "republican", "republicans", "republican party"], "R"),
}


def party_name(written: str) -> str:
    """D and R for the usual spellings of the two US parties; any other name as it is."""
    return _US_PARTIES.get(written.strip().rstrip(".").casefold(), written.strip())


def party_key(written: str) -> str:
    """What is compared when party names are matched."""
    return party_name(written).casefold()
