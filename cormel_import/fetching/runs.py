"""Run a fetch into a folder: start or resume it, and publish its files with their record."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from cormel_import.choices import FetchKind
from cormel_import.errors import CormelError
from cormel_import.fetching.client import Client
from cormel_import.fetching.failures import ServerError
from cormel_import.fetching.server import Server
from cormel_import.fetching.spool import Checkpoint, Spool, open_spool
from cormel_import.fetching.window import (
    MINUTE,
    TimeOption,
    TimeWindow,
    current_time,
    resolve_window,
)
from cormel_import.files.fetch_records import (
    FetchRecord,
    list_parts,
    part_name,
    read_fetch_record,
    record_name,
)
from cormel_import.files.outputs import STATE_FOLDER, OutputFolder, output_folder
from cormel_import.formats.text.timestamps import as_datetime, format_precise_timestamp
from cormel_import.progress import Progress
from cormel_import.results.diagnostics import diagnostics
from cormel_import.results.fetch import FetchResult

# A file is closed once it has this size, since the reader of events holds a whole file in memory.
PART_BYTES = 64 << 20


class Fetcher(Protocol):
    """Fills a spool with the events or the traces of its checkpoint's window."""

    def fetch(self) -> None:
        """Go on from the checkpoint, and commit at each step. Raise ServerError to stop early."""

    def position(self) -> int:
        """Return the time before which the window has been fetched."""

    def evidence(self) -> str:
        """Return the sentence that says how a fetch without gaps knows that it has none."""


@dataclass(frozen=True)
class FetchJob:
    """Says what to fetch, from where, and into which folder."""

    kind: FetchKind
    server: Server
    # The options that choose the events or traces, by name.
    selection: dict[str, str]
    since: TimeOption
    until: TimeOption | None
    new_fetcher: Callable[[Client, Spool], Fetcher]
    out: Path
    replace: bool
    progress: Progress
    max_traces: int | None = None

    @property
    def command_digest(self) -> str:
        """Return a digest that is the same whenever the same command is typed."""
        words = [self.server.url, self.selection, self.server.headers, self.since, self.until]
        return hashlib.sha256(json.dumps(words, default=str).encode()).hexdigest()

    def unfinished_record(self, window: TimeWindow) -> FetchRecord:
        """Return the record of this fetch before it has written any file."""
        return FetchRecord(
            url=self.server.url,
            selection=self.selection,
            since=as_datetime(window.start).isoformat(),
            until=as_datetime(window.end).isoformat(),
            count=0,
            missing=[f"It has not finished, and none of its {self.kind} are in the folder yet."],
            evidence="",
            files=[],
        )


def run_fetch(job: FetchJob) -> FetchResult:
    """Fetch into the job's folder. The spool stays there for as long as the fetch can resume."""
    spool_path = job.out / STATE_FOLDER / f"fetch-{job.kind}.sqlite"
    with (
        output_folder(job.out, f"fetch-{job.kind}") as output,
        Client(job.server, job.progress) as client,
    ):
        output.ledger.check_free([*list_parts(job.out, job.kind), record_name(job.kind)])
        try:
            with open_spool(spool_path) as spool:
                return _run(job, output, client, spool)
        except KeyboardInterrupt as interruption:
            without = ", without --replace" if job.replace else ""
            interruption.add_note(f"To resume, run the same command again{without}.")
            raise


def _run(job: FetchJob, output: OutputFolder, client: Client, spool: Spool) -> FetchResult:
    earlier = read_fetch_record(job.out, job.kind)
    if not list_parts(job.out, job.kind):
        earlier = None
    _start_or_resume(job, spool, earlier)
    record = job.unfinished_record(spool.checkpoint.window)
    if not earlier:
        # If this run is killed, a report on the folder says that it has not finished.
        _publish(job, output, record)
    fetcher = job.new_fetcher(client, spool)
    try:
        rest = _fetch(job, fetcher, spool)
    except CormelError:
        if not earlier and spool.is_empty():
            output.ledger.delete_published()
        raise
    with job.progress.stage("write"):
        total, files = _write_parts(job, spool, output.draft)
        missing = [*spool.checkpoint.describe_gaps(), *rest]
        evidence = "" if missing else fetcher.evidence()
        record = replace(record, count=total, files=files, missing=missing, evidence=evidence)
        if earlier and total < earlier.count and not spool.checkpoint.may_replace:
            spool.is_needed = bool(rest)
            raise _would_lose_data(job, earlier, record)
        _publish(job, output, record)
        spool.is_needed = bool(rest)
    return _result(job, record, client, can_resume=bool(rest))


def _start_or_resume(job: FetchJob, spool: Spool, earlier: FetchRecord | None) -> None:
    """Give the spool its checkpoint. A resumed fetch keeps its window, also a relative one."""
    stored = None if job.replace else spool.stored_checkpoint()
    if stored and stored.command == job.command_digest and not spool.is_empty():
        spool.checkpoint = stored
        job.progress.notify(
            f"Resuming the fetch {stored.window}, which has {spool.count():,} {job.kind} so far. "
            "To start anew, pass --replace."
        )
        return
    now = current_time()
    window = resolve_window(job.since, job.until, now, job.progress)
    if stored and not spool.is_empty():
        raise CormelError(
            f"{job.out} holds an unfinished fetch of {job.kind} with other options, "
            f"{stored.window}. Run that command again to resume it, name another folder, or pass "
            "--replace."
        )
    is_same = earlier and _describe(earlier) == _describe(job.unfinished_record(window))
    if earlier and not (is_same or job.replace):
        raise CormelError(
            f"{job.out} already holds {earlier.count:,} {job.kind} of another fetch: "
            f"{_describe(earlier)}. Name another folder, or pass --replace."
        )
    if window.end > now - MINUTE:
        job.progress.notify(
            f"The window {'has not ended' if window.end > now else 'has only just ended'}, so "
            f"some of its {job.kind} may not have reached the server yet."
        )
    spool.restart(Checkpoint(job.command_digest, window, may_replace=job.replace))
    spool.commit()


def _fetch(job: FetchJob, fetcher: Fetcher, spool: Spool) -> list[str]:
    """Run the fetcher. If it stops before the window's end, return a sentence about the rest."""
    window = spool.checkpoint.window
    try:
        with job.progress.stage(f"fetch {job.kind}"):
            fetcher.fetch()
    except ServerError as error:
        if spool.is_empty():
            raise
        spool.commit()
        position = format_precise_timestamp(min(fetcher.position(), window.end))
        return [f"{job.kind.title()} from {position} on are missing. {error}"]
    if job.max_traces and spool.count() > job.max_traces:
        position = format_precise_timestamp(spool.time_at(job.max_traces))
        return [
            f"Traces from {position} on are missing, because --max-traces allows only "
            f"{job.max_traces:,}."
        ]
    return []


def _write_parts(job: FetchJob, spool: Spool, folder: Path) -> tuple[int, list[str]]:
    """Write the spool's records as files. Return their count, and the names of the files."""
    total = 0
    names: list[str] = []
    records = spool.read(job.max_traces)
    record = next(records, None)
    while record:
        names.append(part_name(job.kind, len(names) + 1))
        with (folder / names[-1]).open("wb") as stream:
            while record and stream.tell() < PART_BYTES:
                record_count, lines = record
                total += record_count
                stream.write(lines)
                record = next(records, None)
    return total, names


def _would_lose_data(job: FetchJob, earlier: FetchRecord, new: FetchRecord) -> CormelError:
    """Return the refusal to replace a fetch by a smaller one, as after the server has lost data."""
    sentences = [
        f"{job.out} is unchanged: it holds {earlier.count:,} {job.kind}, and this fetch got only "
        f"{new.count:,}.",
        *new.missing,
        "To fetch anew and replace them even so, pass --replace.",
    ]
    return CormelError(" ".join(sentences))


def _publish(job: FetchJob, output: OutputFolder, record: FetchRecord) -> None:
    """Replace the folder's earlier fetch by the record's files, and then by the record."""
    record.write(output.draft / record_name(job.kind))
    names = [*record.files, record_name(job.kind)]
    output.ledger.publish({name: output.draft / name for name in names})


def _describe(record: FetchRecord) -> str:
    """Return the words that tell one fetch from another."""
    options = [f"{name.replace('_', ' ')} {value}" for name, value in record.selection.items()]
    return ", ".join([record.url, *options, f"from {record.since} to {record.until}"])


def _result(job: FetchJob, record: FetchRecord, client: Client, can_resume: bool) -> FetchResult:
    return FetchResult(
        kind=job.kind,
        url=record.url,
        since=record.since,
        until=record.until,
        count=record.count,
        complete=not record.missing,
        evidence=record.evidence,
        missing=record.missing,
        can_resume=can_resume,
        out=str(job.out),
        files=[str(job.out / name) for name in record.files],
        requests=client.request_count,
        **diagnostics(job.progress),
    )
