"""Run a fetch into a folder: start or resume it, and publish its files with their manifest."""

from dataclasses import replace
from pathlib import Path

from cormel_import.errors import CormelError
from cormel_import.fetching.client import Client
from cormel_import.fetching.failures import ServerError
from cormel_import.fetching.jobs import Fetcher, FetchJob
from cormel_import.fetching.replacement import (
    check_may_start,
    earlier_fetch_error,
)
from cormel_import.fetching.spool import Checkpoint, Spool, open_spool
from cormel_import.fetching.window import current_time, resolve_window
from cormel_import.files.fetch_manifests import (
    FetchManifest,
    list_parts,
    manifest_name,
    part_name,
    read_fetch_manifest,
)
from cormel_import.files.outputs import STATE_FOLDER, OutputFolder, output_folder
from cormel_import.formats.text.timestamps import MINUTE, format_precise_timestamp
from cormel_import.results.diagnostics import diagnostics
from cormel_import.results.fetch import FetchResult

# A file is closed once it has this size, since the reader of events holds a whole file in memory.
PART_BYTES = 64 << 20


def run_fetch(job: FetchJob) -> FetchResult:
    """Fetch into the job's folder. The spool stays there for as long as the fetch can resume."""
    spool_path = job.out / STATE_FOLDER / f"fetch-{job.kind}.sqlite"
    with (
        output_folder(job.out, f"fetch-{job.kind}") as output,
        Client(job.server, job.progress) as client,
    ):
        parts = list_parts(job.out, job.kind)
        output.ledger.check_free([*parts, manifest_name(job.kind)])
        earlier = read_fetch_manifest(job.out, job.kind) if parts else None
        try:
            with open_spool(spool_path) as spool:
                if not _resume(job, spool):
                    _start(job, spool, earlier)
                return _fetch_and_publish(job, output, client, spool, earlier)
        except KeyboardInterrupt as interruption:
            interruption.add_note(job.how_to_resume())
            raise


def _resume(job: FetchJob, spool: Spool) -> bool:
    """Return True if the spool has an unfinished run of this command, whose window then holds."""
    stored = None if job.replace or spool.is_empty() else spool.stored_checkpoint()
    if stored is None:
        return False
    if stored.command_digest != job.command_digest():
        raise CormelError(
            f"{job.out} holds an unfinished fetch of {job.kind} with other options, "
            f"{stored.window}. Run that command again to resume it, name another folder, or pass "
            "--replace."
        )
    spool.checkpoint = stored
    job.progress.notify(
        f"Resuming the fetch {stored.window}, which has {spool.count():,} {job.kind} so far. "
        "To start anew, pass --replace."
    )
    return True


def _start(job: FetchJob, spool: Spool, earlier: FetchManifest | None) -> None:
    now = current_time()
    window = resolve_window(job.since, job.until, now, job.progress)
    if earlier and not job.replace:
        check_may_start(job, earlier, job.unfinished_manifest(window))
    if window.end > now - MINUTE:
        job.progress.notify(
            f"The window has only just ended, so some of its {job.kind} may not have reached the "
            "server yet."
        )
    spool.restart(Checkpoint(job.command_digest(), window, may_replace=job.replace))
    spool.commit()


def _fetch_and_publish(
    job: FetchJob, output: OutputFolder, client: Client, spool: Spool, earlier: FetchManifest | None
) -> FetchResult:
    manifest = job.unfinished_manifest(spool.checkpoint.window)
    if not earlier:
        # If this run is killed, a report on the folder says that it has not finished.
        _publish(job, output, manifest)
    fetcher = job.new_fetcher(client, spool)
    try:
        failure = _fetch(job, fetcher, client, spool)
    except CormelError:
        if not earlier and spool.is_empty():
            output.ledger.delete_published()
        raise
    # A later run can go on after either of these.
    early_stops = list(filter(None, [failure, _describe_excess(job, spool)]))
    with job.progress.stage("write"):
        count, files = _write_parts(job, spool, output.draft)
        missing = spool.checkpoint.describe_gaps() + early_stops
        evidence = "" if missing else fetcher.evidence()
        manifest = replace(manifest, count=count, files=files, missing=missing, evidence=evidence)
        if earlier:
            refusal = earlier_fetch_error(
                job, earlier, manifest, spool.checkpoint.may_replace, has_failed=bool(failure)
            )
            if refusal:
                spool.is_needed = bool(early_stops)
                raise refusal
        _publish(job, output, manifest)
    # What `--replace` allowed has now happened, and must not hold for a run that resumes this one.
    spool.checkpoint.may_replace = False
    spool.commit()
    spool.is_needed = bool(early_stops)
    return _result(job, manifest, client, can_resume=bool(early_stops))


def _fetch(job: FetchJob, fetcher: Fetcher, client: Client, spool: Spool) -> str | None:
    """Run the fetcher. If the server fails after something has come, say what is missing."""
    try:
        with job.progress.stage(f"fetch {job.kind}"):
            fetcher.fetch()
    except ServerError as error:
        client.stop(str(error))
        if spool.is_empty():
            raise
        spool.commit()
        position = format_precise_timestamp(min(fetcher.position(), spool.checkpoint.window.end))
        return f"Some or all {job.kind} from {position} on are missing. {error}"
    return None


def _describe_excess(job: FetchJob, spool: Spool) -> str | None:
    """Say what `--max-traces` leaves out, if anything."""
    if not job.max_traces or spool.count() <= job.max_traces:
        return None
    position = format_precise_timestamp(spool.time_at(job.max_traces))
    return (
        f"Traces from {position} on are missing, because --max-traces allows only "
        f"{job.max_traces:,}."
    )


def _write_parts(job: FetchJob, spool: Spool, folder: Path) -> tuple[int, dict[str, int]]:
    """Write the spool as files. Return the number of events or traces, and each file's size."""
    total = 0
    sizes: dict[str, int] = {}
    entries = spool.read(job.max_traces)
    entry = next(entries, None)
    while entry:
        name = part_name(job.kind, len(sizes) + 1)
        with (folder / name).open("wb") as stream:
            while entry and stream.tell() < PART_BYTES:
                count, lines = entry
                total += count
                stream.write(lines)
                entry = next(entries, None)
            sizes[name] = stream.tell()
    return total, sizes


def _publish(job: FetchJob, output: OutputFolder, manifest: FetchManifest) -> None:
    """Replace the folder's earlier fetch by the manifest's files, and then by the manifest."""
    manifest.write(output.draft / manifest_name(job.kind))
    names = [*manifest.files, manifest_name(job.kind)]
    output.ledger.publish({name: output.draft / name for name in names})


def _result(
    job: FetchJob, manifest: FetchManifest, client: Client, can_resume: bool
) -> FetchResult:
    return FetchResult(
        kind=job.kind,
        url=manifest.url,
        since=manifest.since,
        until=manifest.until,
        count=manifest.count,
        complete=not manifest.missing,
        evidence=manifest.evidence,
        missing=manifest.missing,
        can_resume=can_resume,
        out=str(job.out),
        files=[str(job.out / name) for name in manifest.files],
        requests=client.transport.request_count,
        **diagnostics(job.progress),
    )
