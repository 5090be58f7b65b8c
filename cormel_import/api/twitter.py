"""The `twitter` commands: saved answers of the API into Neo4j or CSVs."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from cormel_import.api import options as o
from cormel_import.api import signatures
from cormel_import.api.options import takes
from cormel_import.destinations.files import Details, Opener, Written, to_import_files
from cormel_import.engine.source import KeyedSource
from cormel_import.errors import CormelError
from cormel_import.files.input_paths import JSON_ENDINGS, files_ending
from cormel_import.files.rejects import Rejects, setting_aside
from cormel_import.progress import Progress
from cormel_import.sources.feeds.twitter.reader import twitter_source

# The first of these that any page of a list has is what we know of that list.
_STATES = {"last": "whole", "protected": "protected", "more": "unfinished", "unknown": "unknown"}


@dataclass(frozen=True)
class TwitterRun:
    """`lists` has each list's `account`, its `kind`, and its `state`: see the manual."""

    pages: int
    lists: list[dict[str, str]]
    unknown_mentions: int
    rejected: Rejects
    written: Written
    seconds: dict[str, float]


@takes(signatures.TwitterLoad)
def twitter_load(options: signatures.TwitterLoad) -> TwitterRun:
    """Bulk-load a new database."""
    from cormel_import.destinations.databases import bulk_loaded

    return _run(options, options.progress, lambda opener: bulk_loaded(opener, options))


@takes(signatures.TwitterBuildCsv)
def twitter_build_csv(options: signatures.TwitterBuildCsv) -> TwitterRun:
    """Write the CSVs, `import.args` and `manifest.json`."""
    return _run(options, options.progress, lambda opener: to_import_files(opener, options))


def _run(
    options: o.TwitterPages,
    progress: Progress,
    write: Callable[[Opener[KeyedSource]], tuple[Written, Details]],
) -> TwitterRun:
    given = {"followers": options.followers_of, "following": options.following_of}
    owners = [(kind, str(account)) for kind, account in given.items() if account is not None]
    if len(owners) > 1 or not all(
        account.isascii() and account.isdecimal() for _, account in owners
    ):
        raise CormelError(
            "Pass --followers-of or --following-of, with the account's id, not its name."
        )
    paths = files_ending(options.files, JSON_ENDINGS, progress)
    with setting_aside(options.rejects, ".jsonl", paths) as aside:
        written, details = write(Opener.of(twitter_source(paths, next(iter(owners), None), aside)))
    counts, seen = details["counts"], defaultdict(set)
    for kind, account, state in (name.split() for name in counts if " " in name):
        seen[kind, account].add(state)
    lists = [
        {
            "account": account,
            "kind": kind,
            "state": next(v for k, v in _STATES.items() if k in states),
        }
        for (kind, account), states in seen.items()
    ]
    pages, unknown = (counts.get(name, 0) for name in ("pages", "unknown_mentions"))
    return TwitterRun(pages, lists, unknown, aside.summary, written, progress.seconds)
