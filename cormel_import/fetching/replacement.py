"""Decide whether a fetch may replace the earlier one in its folder.

The server may since have deleted the earlier events or traces, so they could be lost for good.
"""

from cormel_import.errors import CormelError
from cormel_import.fetching.jobs import FetchJob
from cormel_import.files.fetch_manifests import FetchManifest


def check_may_start(job: FetchJob, earlier: FetchManifest, new: FetchManifest) -> None:
    """Refuse a fetch that does not ask for all that the earlier one asked for."""
    # Times in UTC and ISO 8601 sort as text.
    covers_window = new.since <= earlier.since and earlier.until <= new.until
    if covers_window and (new.url, new.selection) == (earlier.url, earlier.selection):
        return
    options = [f"{name.replace('_', ' ')} {value}" for name, value in earlier.selection.items()]
    description = ", ".join([earlier.url, *options, f"from {earlier.since} to {earlier.until}"])
    raise CormelError(
        f"{job.out} already holds {earlier.count:,} {job.kind} of another fetch: {description}. "
        "Name another folder, or pass --replace."
    )


def earlier_fetch_error(
    job: FetchJob, earlier: FetchManifest, new: FetchManifest, may_replace: bool, has_failed: bool
) -> CormelError | None:
    """Return the error that keeps the earlier fetch, or None if the new one may take its place.

    A fetch that the server broke off can resume, so even `--replace` waits until it has ended.
    """
    is_worse = new.count < earlier.count or (bool(new.missing) and not earlier.missing)
    if not is_worse or (may_replace and not has_failed):
        return None
    sentences = [
        f"{job.out} is unchanged, because it holds {earlier.count:,} {job.kind}, and this fetch "
        f"got {new.count:,}{' and is incomplete' if new.missing else ''}.",
        *new.missing,
        job.how_to_resume() if has_failed else "To fetch anew and replace them, pass --replace.",
    ]
    return CormelError(" ".join(sentences))
