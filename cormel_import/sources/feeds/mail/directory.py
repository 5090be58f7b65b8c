"""A snapshot of the organisation's directory: addresses, their managers, and other columns."""

import re
from dataclasses import dataclass
from pathlib import Path
from unicodedata import normalize

from cormel_import.errors import BadFileError
from cormel_import.formats.text.delimited import check_utf8, read_table, simplify_name
from cormel_import.sources.feeds.mail.addresses import addresses

_ADDRESS = ("address", "email", "emailaddress", "mail", "primarysmtpaddress")
_MANAGER = ("manager", "manageraddress", "manageremail", "reportsto")
# Properties that a Person has from us.
_TAKEN = ("key", "address", "domain", "manager", "rank", "span")


@dataclass(frozen=True)
class Entry:
    manager: str | None
    details: dict[str, str]


def read_directory(path: Path) -> dict[str, Entry]:
    rows = read_table(path, lambda cells: -1 not in _positions(cells), "address and manager")
    first, header = next(rows)
    own, boss = _positions(header)
    check_utf8(path, first, "".join(header))
    names = {
        n: _property(cell)
        for n, cell in enumerate(header)
        if n not in (own, boss) and simplify_name(cell)
    }
    if len(set(names.values())) < len(names):
        raise BadFileError(path, f"has two columns of the same name at line {first:,}")
    entries: dict[str, Entry] = {}
    for line, cells in rows:
        if cells == header:
            continue
        check_utf8(path, line, "".join(cells))
        if any(map(str.strip, cells[len(header) :])):
            raise BadFileError(path, f"is malformed: line {line:,} has more fields than its header")
        cells = [normalize("NFC", cell).strip() for cell in cells] + [""] * (
            len(header) - len(cells)
        )
        address, manager = _address(path, line, cells[own]), _address(path, line, cells[boss])
        if address is None:
            raise BadFileError(path, f"has no address at line {line:,}")
        details = {name: cells[n] for n, name in names.items() if cells[n]}
        entry = Entry(None if manager == address else manager, details)
        if entries.setdefault(address, entry) != entry:
            raise BadFileError(path, f"has {address} again at line {line:,}, with other values")
    if not entries:
        raise BadFileError(path, "has a header and no rows")
    try:
        ranks(entries)
    except ValueError as error:
        raise BadFileError(path, f"has managers in a circle: {error}") from None
    return entries


def ranks(entries: dict[str, Entry]) -> dict[str, int]:
    """Steps from the top, for everyone listed and for their managers."""
    known: dict[str, int] = {}
    for start in entries:
        chain: dict[str, None] = {}
        person: str | None = start
        while person is not None and person not in known:
            if person in chain:
                raise ValueError(
                    " > ".join([*list(chain)[list(chain).index(person) :][:9], person])
                )
            chain[person] = None
            person = entries[person].manager if person in entries else None
        top = 0 if person is None else known[person] + 1
        known |= {member: top + steps for steps, member in enumerate(reversed(chain))}
    return known


def _positions(cells: list[str]) -> list[int]:
    names = [simplify_name(cell) for cell in cells]
    return [
        next((names.index(n) for n in aliases if n in names), -1)
        for aliases in (_ADDRESS, _MANAGER)
    ]


def _property(column: str) -> str:
    name = re.sub(r"\W+", "_", column.casefold()).strip("_")
    return f"directory_{name}" if name in _TAKEN else name


def _address(path: Path, line: int, cell: str) -> str | None:
    found = (
        [] if cell.lower() in ("-", "n/a", "na", "null", "none") else addresses(path, line, cell)
    )
    if len(found) > 1 or (found and not re.fullmatch(r"[^\s<]+@\S+", found[0])):
        raise BadFileError(path, f"has {cell[:80]!r} at line {line:,}, where one address is needed")
    return found[0] if found else None
