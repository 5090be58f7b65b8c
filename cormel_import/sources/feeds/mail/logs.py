"""Exchange's message tracking logs, and exports of them. Subjects are never kept."""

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
from cormel_import.sources.feeds.mail.addresses import addresses, is_probe

# Each column by its simplified names: in a log, in an export, and in Exchange Online's reports.
_COLUMNS = {
    "time": ("datetime", "timestamp", "datetimeutc", "received"),
    "context": ("sourcecontext",),
    "event": ("eventid", "status"),
    "message": ("messageid",),
    "sender": ("senderaddress", "sender"),
    "recipients": ("recipientaddress", "recipients"),
    "related": ("relatedrecipientaddress",),
}
_EXPECTED = (
    "date-time, source-context, event-id, message-id, sender-address and recipient-address "
    "(in an export: Timestamp, SourceContext, EventId, MessageId, Sender and Recipients)"
)
EXPORT_AGAIN = (
    "Export again with: Get-TransportService | Get-MessageTrackingLog -ResultSize Unlimited | "
    "Select-Object @{n='Timestamp';e={$_.Timestamp.ToUniversalTime().ToString('o')}}, "
    "SourceContext, EventId, MessageId, Sender, RelatedRecipientAddress, "
    "@{n='Recipients';e={$_.Recipients -join ';'}} | Export-Csv mail.csv -Encoding UTF8"
)
# Without -ResultSize, PowerShell stops here.
_DEFAULT_RESULT_SIZE = 1_000
# What PowerShell writes for a list: the name of its type, or its first few items.
_LOST_LIST = re.compile(r"(system|microsoft)\.[^@]*|\{.*(\.\.\.|…)\}", re.IGNORECASE)
# A message trace has no events, but a status for each recipient. These two mean no person.
_TRACE_EVENTS = {"expanded": "", "resolved": ""}

# The kinds of row: a message received, a list replaced by its members, and an alias by its owner.
RECEIVE, EXPAND, RESOLVE = "receive", "expand", "resolve"


class Row(NamedTuple):
    """`related` is the list or the alias that the recipient was behind, if the log says."""

    kind: str
    message_id: str
    time: str
    sender: str
    recipient: str
    related: str


@dataclass
class Counts:
    rows: int = 0
    received: int = 0
    without_address: int = 0
    probes: int = 0
    notices: list[str] = field(default_factory=list)


def read_log(path: Path, zone: tzinfo, order: str | None, counts: Counts) -> Iterator[Row]:
    """A row for each recipient of each message that is received, expanded or resolved."""
    clock, rows_before, has_unnamed_list = _Clock(path, zone, order), counts.rows, False
    layout = None
    for line, layout, (when, context, event, message, sender, recipients, related) in _rows(path):
        counts.rows += 1
        kind = simplify_name(event)
        if layout.is_trace:
            kind = _TRACE_EVENTS.get(kind, RECEIVE)
        if kind not in (RECEIVE, EXPAND, RESOLVE) or simplify_name(context) == "journaling":
            continue
        if _LOST_LIST.fullmatch(recipients.strip()):
            raise BadFileError(
                path,
                f"has lost its recipients: line {line:,} has {recipients.strip()[:60]} for them. "
                f"{EXPORT_AGAIN}",
            )
        check_utf8(path, line, message + sender + recipients + related)
        senders, receivers = addresses(path, line, sender), addresses(path, line, recipients)
        if not senders or not receivers:
            counts.without_address += kind == RECEIVE
            continue
        receivers = [] if is_probe(senders[0]) else [r for r in receivers if not is_probe(r)]
        if not receivers:
            counts.probes += kind == RECEIVE
            continue
        time, stand_in = clock.read(when, line, layout.is_utc), ""
        identity = message.strip().strip("<>") or f"{time} {senders[0]}"
        if kind == RECEIVE:
            counts.received += 1
        else:
            stand_in = next(iter(addresses(path, line, related)), "")
            has_unnamed_list |= not stand_in
        for receiver in receivers:
            yield Row(kind, identity, time, senders[0], receiver, stand_in)
    if has_unnamed_list:
        counts.notices.append(
            f"{path} does not say which list or alias each EXPAND and RESOLVE is of, so one that "
            f"stands among other recipients counts as a person. {EXPORT_AGAIN}"
        )
    if counts.rows - rows_before == _DEFAULT_RESULT_SIZE and layout and not layout.is_log:
        counts.notices.append(
            f"{path} has exactly {_DEFAULT_RESULT_SIZE:,} rows, which is where PowerShell stops "
            f"unless told otherwise. {EXPORT_AGAIN}"
        )


class _Clock:
    """Reads one file's times, and looks through it once if day and month could be confused."""

    def __init__(self, path: Path, zone: tzinfo, order: str | None) -> None:
        self._path, self._zone, self._order = path, zone, order
        self._has_looked = order is not None

    def read(self, text: str, line: int, is_utc: bool) -> str:
        path, text = self._path, text.strip()
        if not self._has_looked and not text[:4].isdecimal():
            times = (cells[0].strip() for *_, cells in _rows(path))
            orders = (infer_date_order(time, short_years=True) for time in times)
            self._order = next(filter(None, orders), None)
            self._has_looked = True
        try:
            return _utc_time(text, UTC if is_utc else self._zone, self._order)
        except AmbiguousDateError:
            raise BadFileError(
                path,
                f"has dates that read both ways, such as {text} at line {line:,}: "
                f"pass --date-order dmy or mdy",
            ) from None
        except (ValueError, OverflowError) as error:
            raise BadFileError(
                path, f"has the time {text[:40]!r} at line {line:,}: {error}"
            ) from None


def _utc_time(text: str, zone: tzinfo, order: str | None) -> str:
    """Return a time as `2024-01-25T15:16:09Z`. Logs have ISO 8601, and exports regional dates."""
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        nanoseconds, offset = parse_timestamp(text, order, short_years=True)
        time = datetime(1970, 1, 1) + timedelta(microseconds=nanoseconds // 1000)
        if offset is not None:
            time = time.replace(tzinfo=timezone(timedelta(seconds=offset)))
    time = time if time.tzinfo else time.replace(tzinfo=zone)
    return f"{time.astimezone(UTC).isoformat()[:19]}Z"


@dataclass(frozen=True)
class _Layout:
    """`pick` takes a row with one more, empty cell, which stands in for any column it lacks."""

    pick: Callable[[list[str]], tuple[str, ...]]
    header: list[str]
    event_column: int
    is_log: bool
    is_trace: bool
    is_utc: bool


def _layout(cells: list[str]) -> _Layout | None:
    names = [simplify_name(cell.lower().strip().removeprefix("#fields:")) for cell in cells]
    at = {
        column: next((names.index(alias) for alias in aliases if alias in names), -1)
        for column, aliases in _COLUMNS.items()
    }
    is_trace = "eventid" not in names and "received" in names
    optional = {"related", "context"} if is_trace else {"related"}
    if any(position < 0 for column, position in at.items() if column not in optional):
        return None
    if not is_trace and "eventid" not in names:
        return None
    is_utc = is_trace or "datetimeutc" in names
    is_log = cells[0].lower().startswith("#fields:")
    return _Layout(itemgetter(*at.values()), cells, at["event"], is_log, is_trace, is_utc)


def _rows(path: Path) -> Iterator[tuple[int, _Layout, tuple[str, ...]]]:
    """The needed cells of each row, by the header that was last seen."""
    rows = read_table(path, lambda cells: bool(_layout(cells)), _EXPECTED)
    layout = _layout(next(rows)[1])
    assert layout
    for line, cells in rows:
        width, is_comment = len(layout.header), cells[0].startswith("#")
        is_odd = is_comment or len(cells) != width
        if is_odd or simplify_name(cells[layout.event_column]) in _COLUMNS["event"]:
            if another := _layout(cells):
                layout = another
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
        cells.append("")
        yield line, layout, layout.pick(cells)
