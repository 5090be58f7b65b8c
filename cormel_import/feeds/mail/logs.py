"""Exchange's message tracking logs, and PowerShell's exports of them. Subjects are never kept."""

from collections import Counter
from collections.abc import Iterator
from datetime import tzinfo
from operator import itemgetter
from pathlib import Path
from unicodedata import normalize

from cormel_import.delimited import check_text, read_table, simplified
from cormel_import.errors import BadFileError
from cormel_import.feeds.mail.times import AmbiguousDateError, date_order, utc_time

# Each needed column by its simplified name in a log, and in an export.
_COLUMNS = (
    ("datetime", "timestamp"),
    ("sourcecontext",),
    ("eventid",),
    ("messageid",),
    ("senderaddress", "sender"),
    ("recipientaddress", "recipients"),
)
_EXPECTED = (
    "date-time, source-context, event-id, message-id, sender-address and recipient-address "
    "(in an export: Timestamp, SourceContext, EventId, MessageId, Sender and Recipients)"
)
_EXPORT_AGAIN = (
    "Export again with: Get-MessageTrackingLog | Select-Object Timestamp, SourceContext, EventId, "
    "MessageId, Sender, @{n='Recipients';e={$_.Recipients -join ';'}} | Export-Csv"
)
# The longest address that SMTP allows, with room to spare.
MAX_ADDRESS_CHARACTERS = 1_000


def read_log(
    path: Path, zone: tzinfo, order: str | None, counts: Counter[str]
) -> Iterator[tuple[str, str, str, str]]:
    """A message id, time, sender and recipient for each recipient of each message received."""
    looked_ahead = False
    for line, (when, context, event, message, sender, recipients) in _rows(path):
        counts["rows"] += 1
        if simplified(event) != "receive" or simplified(context) == "journaling":
            continue
        if recipients.strip().lower() == "system.string[]":
            raise BadFileError(
                path,
                f"has lost its recipients: line {line:,} has System.String[] for them. "
                f"{_EXPORT_AGAIN}",
            )
        check_text(path, line, message + sender + recipients)
        senders, receivers = addresses(path, line, sender), addresses(path, line, recipients)
        if not senders or not receivers:
            counts["without_address"] += 1
            continue
        if not (order or looked_ahead or when[4:5] == "-"):
            order, looked_ahead = date_order(row[0].strip() for _, row in _rows(path)), True
        try:
            time = utc_time(when.strip(), zone, order)
        except AmbiguousDateError:
            raise BadFileError(
                path,
                f"has dates that read both ways, such as {when} at line {line:,}: "
                f"pass --date-order dmy or mdy",
            ) from None
        except (ValueError, OverflowError) as error:
            raise BadFileError(
                path, f"has the time {when[:40]!r} at line {line:,}: {error}"
            ) from None
        counts["received"] += 1
        identity = message.strip().strip("<>") or f"{time} {senders[0]}"
        for receiver in receivers:
            yield identity, time, senders[0], receiver


def addresses(path: Path, line: int, cell: str) -> list[str]:
    """In lower case. A bounce's sender, `<>`, is none."""
    parts = normalize("NFKC", cell).lower().split(";")
    found = [address for part in parts if (address := part.strip(" \t\xa0<>{}"))]
    for address in found:
        if len(address) > MAX_ADDRESS_CHARACTERS:
            raise BadFileError(
                path,
                f"is refused: line {line:,} has an address over the limit of "
                f"{MAX_ADDRESS_CHARACTERS:,} characters",
            )
        if address.count("@") > 1 and '"' not in address:
            raise BadFileError(
                path, f"has {address[:80]!r} at line {line:,}: join addresses with `;`"
            )
    return found


def _positions(cells: list[str]) -> list[int] | None:
    names = [simplified(cell.lower().strip().removeprefix("#fields:")) for cell in cells]
    found = [next((names.index(n) for n in aliases if n in names), -1) for aliases in _COLUMNS]
    return None if -1 in found else found


def _rows(path: Path) -> Iterator[tuple[int, tuple[str, ...]]]:
    """The needed cells of each row, by the header that was last seen."""
    pick, width, event_column = itemgetter(0, 0), 0, 0
    for line, cells in read_table(path, lambda cells: bool(_positions(cells)), _EXPECTED):
        is_comment = cells[0].startswith("#")
        if is_comment or len(cells) != width or cells[event_column][:5].lower() == "event":
            if positions := _positions(cells):
                pick, width, event_column = itemgetter(*positions), len(cells), positions[2]
                continue
            if cells[0].lower().startswith("#fields:"):
                raise BadFileError(path, f"has a header at line {line:,} without {_EXPECTED}")
            if is_comment:
                continue
            if len(cells) < width or any(cells[width:]):
                raise BadFileError(
                    path,
                    f"is malformed: line {line:,} has {len(cells)} fields, and its header {width}",
                )
        yield line, pick(cells)
