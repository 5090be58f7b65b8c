"""Read a snapshot of the organisation's directory: addresses, managers, and any other columns."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from unicodedata import normalize

from cormel_import.errors import BadFileError
from cormel_import.formats.text.delimited import check_utf8, read_table, simplify_name
from cormel_import.sources.feeds.mail.addresses import parse_addresses

# The simplified names that the two required columns may have.
_ADDRESS_HEADINGS = ("address", "email", "emailaddress", "mail", "primarysmtpaddress")
_MANAGER_HEADINGS = ("manager", "manageraddress", "manageremail", "reportsto")
# Every Person gets these properties from us, so a column of such a name gets a prefix.
_RESERVED_PROPERTIES = ("key", "address", "domain", "manager", "rank", "span")
_EMPTY_MARKERS = ("-", "n/a", "na", "null", "none")
_MAX_LISTED_MANAGERS = 9


@dataclass(frozen=True)
class DirectoryEntry:
    """Represents one person's row."""

    manager: str | None
    # The other columns that are not empty, by property name.
    details: dict[str, str]


# The entries by address.
Directory = dict[str, DirectoryEntry]


def read_directory(path: Path) -> Directory:
    """Read and check a directory file."""
    rows = read_table(path, lambda cells: bool(_find_columns(cells)), "address and manager")
    header_line, header = next(rows)
    required_columns = _find_columns(header)
    assert required_columns
    address_column, manager_column = required_columns
    check_utf8(path, header_line, "".join(header))
    properties = {
        column: _property_name(heading)
        for column, heading in enumerate(header)
        if column not in required_columns and simplify_name(heading)
    }
    if len(set(properties.values())) < len(properties):
        raise BadFileError(path, f"has two columns of the same name at line {header_line:,}")

    directory: Directory = {}
    for line, cells in rows:
        # Files that were joined repeat their header.
        if cells == header:
            continue
        check_utf8(path, line, "".join(cells))
        if any(map(str.strip, cells[len(header) :])):
            raise BadFileError(path, f"is malformed: line {line:,} has more fields than its header")
        cells = [normalize("NFC", cell).strip() for cell in cells]
        cells += [""] * (len(header) - len(cells))
        address = _parse_one_address(path, line, cells[address_column])
        manager = _parse_one_address(path, line, cells[manager_column])
        if address is None:
            raise BadFileError(path, f"has no address at line {line:,}")
        details = {name: cells[column] for column, name in properties.items() if cells[column]}
        entry = DirectoryEntry(None if manager == address else manager, details)
        if directory.setdefault(address, entry) != entry:
            raise BadFileError(path, f"has {address} again at line {line:,}, with other values")
    if not directory:
        raise BadFileError(path, "has a header and no rows")
    try:
        compute_ranks(directory)
    except ValueError as error:
        raise BadFileError(path, f"has managers in a circle: {error}") from None
    return directory


def compute_ranks(directory: Directory) -> dict[str, int]:
    """Return the steps from the top, for everyone who is listed or is a manager.

    Raise ValueError, with the people involved, if managers form a cycle.
    """
    ranks: dict[str, int] = {}
    for address in directory:
        # Walk up to the top, or to someone with a rank. The dict serves as an ordered set.
        chain: dict[str, None] = {}
        person: str | None = address
        while person is not None and person not in ranks:
            if person in chain:
                people = list(chain)
                cycle = people[people.index(person) :]
                raise ValueError(" > ".join([*cycle[:_MAX_LISTED_MANAGERS], person]))
            chain[person] = None
            person = directory[person].manager if person in directory else None
        first_rank = 0 if person is None else ranks[person] + 1
        ranks |= {member: rank for rank, member in enumerate(reversed(chain), first_rank)}
    return ranks


def person_properties(directory: Directory) -> dict[str, dict[str, object]]:
    """Return the properties that a directory gives each of its people, by address."""
    direct_reports = Counter(entry.manager for entry in directory.values())
    people: dict[str, dict[str, object]] = {}
    for address, rank in sorted(compute_ranks(directory).items()):
        # A manager need not have a row.
        entry = directory.get(address, DirectoryEntry(None, {}))
        hierarchy = {"manager": entry.manager, "rank": rank, "span": direct_reports[address]}
        people[address] = {**hierarchy, **entry.details}
    return people


def _find_columns(header: list[str]) -> tuple[int, int] | None:
    """Return the positions of the address and of the manager, or None if either is missing."""
    names = [simplify_name(heading) for heading in header]
    address_columns = [names.index(name) for name in _ADDRESS_HEADINGS if name in names]
    manager_columns = [names.index(name) for name in _MANAGER_HEADINGS if name in names]
    if address_columns and manager_columns:
        return address_columns[0], manager_columns[0]
    return None


def _property_name(heading: str) -> str:
    name = re.sub(r"\W+", "_", heading.casefold()).strip("_")
    return f"directory_{name}" if name in _RESERVED_PROPERTIES else name


def _parse_one_address(path: Path, line: int, cell: str) -> str | None:
    addresses = [] if cell.lower() in _EMPTY_MARKERS else parse_addresses(path, line, cell)
    if not addresses:
        return None
    if len(addresses) > 1 or not re.fullmatch(r"[^\s<]+@\S+", addresses[0]):
        raise BadFileError(path, f"has {cell[:80]!r} at line {line:,}, where one address is needed")
    return addresses[0]
