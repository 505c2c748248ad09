"""The accounts to collect: from a file of handles, a list or a starter pack."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from polargpu.collect.service import RefusedError, Service
from polargpu.errors import InputError
from polargpu.io.tables import Source, read

Account = dict[str, str]  # actor, and any of name, party and chamber
_DESCRIBING = ("name", "party", "chamber")
_HIDDEN = "!no-unauthenticated"
_ADDRESS = re.compile(
    r"at://(?P<owner>[^/]+)/app\.bsky\.graph\.(?P<kind>list|starterpack)/(?P<key>[\w.:~-]+)"
    r"|https://[^/]+/(?:profile/(?P<list_owner>[^/]+)/lists|(?:starter-pack|start)/(?P<pack_owner>[^/]+))/(?P<rkey>[\w.:~-]+)"
)
_MOST_STALE_PAGES = 3  # whose cursor was seen before
_MOST_EMPTY_PAGES = 200  # in a row


def is_hidden(profile: dict[str, Any]) -> bool:
    """The account asks not to be shown to those who are not logged in."""
    return any(label.get("val") == _HIDDEN and not label.get("neg") for label in profile.get("labels") or ())


def pages(
    service: Service, method: str, key: str, cursor: str | None, **parameters: Any
) -> Iterator[tuple[list[Any], str | None]]:
    """Each page's items, and the cursor to go on from, which is None on the last page.

    A page may be empty and not the last, and cursors may come round again.
    """
    seen = {cursor}
    stale = 0
    empty = 0
    while True:
        page = service.get(method, key, limit=100, cursor=cursor, **parameters)
        cursor = page.get("cursor") or None
        stale = stale + 1 if cursor in seen else 0
        empty = 0 if page[key] else empty + 1
        seen.add(cursor)
        if stale >= _MOST_STALE_PAGES or empty >= _MOST_EMPTY_PAGES:
            cursor = None
        yield page[key], cursor
        if cursor is None:
            return


def wanted_accounts(given: str | Path, service: Service) -> list[Account]:
    accounts = _listed(str(given), service) if str(given).startswith(("at://", "https://")) else _in_file(Path(given))
    if not accounts:
        raise InputError(f"{given} names no account.")
    return accounts


def _in_file(path: Path) -> list[Account]:
    if not path.is_file():
        raise InputError(
            f"{path} is no file. Give a CSV with a column handle, or the address of a list or starter pack."
        )
    source = Source("accounts", (path,), {"handle": "handle"}, {role: role for role in ("did", *_DESCRIBING)})
    try:
        rows = read(source)
    except InputError as error:
        raise InputError(
            re.sub(r"Set \w+ in \[accounts\].*", "Name the column of accounts handle.", str(error))
        ) from None
    columns = {role: [cell.strip() for cell in rows.text(role).to_pylist()] for role in rows.columns}
    accounts: dict[str, Account] = {}
    for cells in zip(*columns.values(), strict=True):
        row = dict(zip(columns, cells, strict=True))
        # A handle that is copied from the app may carry invisible marks of direction.
        handle = re.sub(r"^https://[^/]+/profile/|[\u200e\u200f\u202a-\u202e@]|/.*$", "", row["handle"])
        if actor := row.get("did") or (handle if handle.startswith("did:") else handle.lower()):
            accounts.setdefault(actor, {"actor": actor} | {role: row.get(role, "") for role in _DESCRIBING})
    return list(accounts.values())


def _listed(address: str, service: Service) -> list[Account]:
    if not (found := _ADDRESS.match(address)):
        raise InputError(
            f"{address} is not the address of a list or a starter pack. Open a short link in a browser, and copy the "
            "address that it leads to."
        )
    owner = found["owner"] or found["list_owner"] or found["pack_owner"]
    kind = found["kind"] or ("list" if found["list_owner"] else "starterpack")
    try:
        did = service.get("app.bsky.actor.getProfile", "did", actor=owner)["did"]
        uri = f"at://{did}/app.bsky.graph.{kind}/{found['key'] or found['rkey']}"
        if kind == "starterpack":
            uri = service.get("app.bsky.graph.getStarterPack", "starterPack", starterPack=uri)["starterPack"]["record"][
                "list"
            ]
        items = [item for page, _ in pages(service, "app.bsky.graph.getList", "items", None, list=uri) for item in page]
    except RefusedError as error:
        raise InputError(f"{address} cannot be read: {error}. Check the address.") from None
    dids = dict.fromkeys(item["subject"]["did"] for item in items if not item.get("subjectOptedOut"))
    return [{"actor": did} | dict.fromkeys(_DESCRIBING, "") for did in dids]
