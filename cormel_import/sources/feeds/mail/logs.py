"""Read Exchange's message tracking logs, in three forms. Subjects are never kept.

A *native log* is Exchange's own file, with `#Fields:` headers. An *export* is PowerShell's CSV of
the same events. A *message trace* is Exchange Online's report, which has no events, but a status
for each recipient.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from cormel_import.errors import BadFileError
from cormel_import.formats.text.dates import AmbiguousDateError, infer_date_order, parse_timestamp
from cormel_import.formats.text.delimited import check_utf8, read_table, simplify_name
from cormel_import.sources.feeds.mail.addresses import is_probe, parse_addresses

# The events that matter: a message is received, a list is replaced by its members, and an alias is
# replaced by its owner.
RECEIVE = "receive"
EXPAND = "expand"
RESOLVE = "resolve"

# The simplified headings that each column has in the three forms, in the order of `_Layout.pick`.
_COLUMN_HEADINGS = {
    "time": ("datetime", "timestamp", "datetimeutc", "received"),
    "context": ("sourcecontext",),
    "event": ("eventid", "status"),
    "message": ("messageid",),
    "sender": ("senderaddress", "sender"),
    "recipients": ("recipientaddress", "recipients"),
    "related": ("relatedrecipientaddress",),
}
_REQUIRED_COLUMNS_TEXT = (
    "date-time, source-context, event-id, message-id, sender-address and recipient-address "
    "(in an export: Timestamp, SourceContext, EventId, MessageId, Sender and Recipients)"
)
_EXPORT_ADVICE = (
    "Export again with: Get-TransportService | Get-MessageTrackingLog -ResultSize Unlimited | "
    "Select-Object @{n='Timestamp';e={$_.Timestamp.ToUniversalTime().ToString('o')}}, "
    "SourceContext, EventId, MessageId, Sender, RelatedRecipientAddress, "
    "@{n='Recipients';e={$_.Recipients -join ';'}} | Export-Csv mail.csv -Encoding UTF8"
)
# Without -ResultSize, PowerShell stops after this many rows.
_DEFAULT_RESULT_SIZE = 1_000
# For a list that was not joined, PowerShell writes the name of its type, or its first few items.
_TRUNCATED_LIST = re.compile(r"(system|microsoft)\.[^@]*|\{.*(\.\.\.|…)\}", re.IGNORECASE)
# In a message trace, a recipient with one of these statuses is a list or an alias, and no person.
_INDIRECT_STATUSES = ("expanded", "resolved")
# A missing column is read from the empty cell that is appended to each row.
_MISSING_COLUMN = -1


class LogRow(NamedTuple):
    """Represents one recipient of one event."""

    # RECEIVE, EXPAND or RESOLVE.
    kind: str
    message_id: str
    time: str
    sender: str
    recipient: str
    # The list or the alias that the recipient was behind, or "" if the log does not say.
    related: str


@dataclass
class LogCounts:
    """Accumulates what was read from several logs, and what the user should know about them."""

    rows: int = 0
    # The last three count RECEIVE events: those kept, and those skipped for either reason.
    received: int = 0
    without_address: int = 0
    probes: int = 0
    notices: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Layout:
    """Holds what one header says about the rows below it."""

    # It takes a row with an empty cell appended, and returns the cells of _COLUMN_HEADINGS.
    pick: Callable[[list[str]], tuple[str, ...]]
    width: int
    event_column: int
    is_native_log: bool
    is_message_trace: bool
    is_utc: bool


def read_log(
    path: Path, zone: tzinfo, date_order: str | None, counts: LogCounts
) -> Iterator[LogRow]:
    """Yield a row for each recipient of each message that is received, expanded or resolved."""
    times = _TimeParser(path, zone, date_order)
    rows_before = counts.rows
    has_unnamed_list = False
    layout = None
    for line, layout, cells in _read_cells(path):
        time_text, context, event, message_id, sender_text, recipients_text, related_text = cells
        counts.rows += 1
        kind = simplify_name(event)
        if layout.is_message_trace:
            if kind in _INDIRECT_STATUSES:
                continue
            kind = RECEIVE
        if kind not in (RECEIVE, EXPAND, RESOLVE) or simplify_name(context) == "journaling":
            continue
        if _TRUNCATED_LIST.fullmatch(recipients_text.strip()):
            raise BadFileError(
                path,
                f"has lost its recipients: line {line:,} has {recipients_text.strip()[:60]} for "
                f"them. {_EXPORT_ADVICE}",
            )
        check_utf8(path, line, message_id + sender_text + recipients_text + related_text)
        senders = parse_addresses(path, line, sender_text)
        recipients = parse_addresses(path, line, recipients_text)
        if not senders or not recipients:
            counts.without_address += kind == RECEIVE
            continue
        sender = senders[0]
        recipients = [address for address in recipients if not is_probe(address)]
        if is_probe(sender) or not recipients:
            counts.probes += kind == RECEIVE
            continue

        time = times.parse(time_text, line, layout.is_utc)
        message_id = message_id.strip().strip("<>") or f"{time} {sender}"
        related = ""
        if kind == RECEIVE:
            counts.received += 1
        else:
            related = next(iter(parse_addresses(path, line, related_text)), "")
            has_unnamed_list |= not related
        for recipient in recipients:
            yield LogRow(kind, message_id, time, sender, recipient, related)

    if has_unnamed_list:
        counts.notices.append(
            f"{path} does not say which list or alias each EXPAND and RESOLVE is of, so one that "
            f"stands among other recipients counts as a person. {_EXPORT_ADVICE}"
        )
    if counts.rows - rows_before == _DEFAULT_RESULT_SIZE and layout and not layout.is_native_log:
        counts.notices.append(
            f"{path} has exactly {_DEFAULT_RESULT_SIZE:,} rows, which is where PowerShell stops "
            f"unless told otherwise. {_EXPORT_ADVICE}"
        )


class _TimeParser:
    """Parses one file's times. If day and month could be confused, it scans the file once."""

    def __init__(self, path: Path, zone: tzinfo, date_order: str | None) -> None:
        self._path = path
        self._zone = zone
        self._date_order = date_order
        self._needs_scan = date_order is None

    def parse(self, text: str, line: int, is_utc: bool) -> str:
        text = text.strip()
        starts_with_year = text[:4].isdecimal()
        if self._needs_scan and not starts_with_year:
            self._date_order = self._scan_date_order()
            self._needs_scan = False
        try:
            return _to_utc_text(text, UTC if is_utc else self._zone, self._date_order)
        except AmbiguousDateError:
            raise BadFileError(
                self._path,
                f"has dates that read both ways, such as {text} at line {line:,}: "
                f"pass --date-order dmy or mdy",
            ) from None
        except (ValueError, OverflowError) as error:
            raise BadFileError(
                self._path, f"has the time {text[:40]!r} at line {line:,}: {error}"
            ) from None

    def _scan_date_order(self) -> str | None:
        """Return the order of the first date that can be read in only one way."""
        for _, _, (time_text, *_) in _read_cells(self._path):
            if date_order := infer_date_order(time_text.strip(), short_years=True):
                return date_order
        return None


def _to_utc_text(text: str, zone: tzinfo, date_order: str | None) -> str:
    """Return a time as `2024-01-25T15:16:09Z`. Logs have ISO 8601, and exports regional dates."""
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        nanoseconds, offset = parse_timestamp(text, date_order, short_years=True)
        time = datetime(1970, 1, 1) + timedelta(microseconds=nanoseconds // 1000)
        if offset is not None:
            time = time.replace(tzinfo=timezone(timedelta(seconds=offset)))
    if not time.tzinfo:
        time = time.replace(tzinfo=zone)
    return f"{time.astimezone(UTC).isoformat()[:19]}Z"


def _parse_header(cells: list[str]) -> _Layout | None:
    """Return the layout that a row declares, or None if it is no header with all that we need."""
    names = [simplify_name(cell.lower().strip().removeprefix("#fields:")) for cell in cells]
    positions = {
        column: next((names.index(name) for name in headings if name in names), _MISSING_COLUMN)
        for column, headings in _COLUMN_HEADINGS.items()
    }
    is_message_trace = "eventid" not in names and "received" in names
    if not is_message_trace and "eventid" not in names:
        return None
    optional_columns = {"related", "context"} if is_message_trace else {"related"}
    if any(positions[column] == _MISSING_COLUMN for column in positions.keys() - optional_columns):
        return None
    return _Layout(
        pick=itemgetter(*positions.values()),
        width=len(cells),
        event_column=positions["event"],
        is_native_log=cells[0].lower().startswith("#fields:"),
        is_message_trace=is_message_trace,
        is_utc=is_message_trace or "datetimeutc" in names,
    )


def _read_cells(path: Path) -> Iterator[tuple[int, _Layout, tuple[str, ...]]]:
    """Yield each row's line number, layout and needed cells. A file may have several headers."""
    rows = read_table(path, lambda cells: bool(_parse_header(cells)), _REQUIRED_COLUMNS_TEXT)
    _, header = next(rows)
    layout = _parse_header(header)
    assert layout
    for line, cells in rows:
        width = layout.width
        is_comment = cells[0].startswith("#")
        # Parsing every row as a header would be slow, so only unusual rows are tried.
        may_be_header = (
            is_comment
            or len(cells) != width
            or simplify_name(cells[layout.event_column]) in _COLUMN_HEADINGS["event"]
        )
        if may_be_header:
            if new_layout := _parse_header(cells):
                layout = new_layout
                continue
            if cells[0].lower().startswith("#fields:"):
                raise BadFileError(
                    path, f"has a header at line {line:,} without {_REQUIRED_COLUMNS_TEXT}"
                )
            if is_comment:
                continue
            if len(cells) < width or any(cells[width:]):
                raise BadFileError(
                    path,
                    f"is malformed: line {line:,} has {len(cells)} fields, and its header {width}",
                )
        cells.append("")
        yield line, layout, layout.pick(cells)
