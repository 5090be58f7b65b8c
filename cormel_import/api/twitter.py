"""Implement the `twitter` commands, which turn saved API responses into a graph."""

from collections import defaultdict
from collections.abc import Mapping

from cormel_import.api.command import command
from cormel_import.destinations.protocol import open_destination
from cormel_import.engine.source import SourceOpener
from cormel_import.errors import CormelError
from cormel_import.files.input_paths import JSON_EXTENSIONS, require_files
from cormel_import.files.rejects import collect_rejects
from cormel_import.options.feeds import TwitterBuildCsv, TwitterFileOptions, TwitterLoad
from cormel_import.results.diagnostics import diagnostics
from cormel_import.results.feeds import AccountList, ListState, TwitterResult
from cormel_import.sources.feeds.twitter.append import TwitterAppend
from cormel_import.sources.feeds.twitter.pages import ListId
from cormel_import.sources.feeds.twitter.reader import twitter_source

# The state of a list, by the first of these states that any of its pages has.
_LIST_STATES: dict[str, ListState] = {
    "last": "whole",
    "protected": "protected",
    "more": "unfinished",
    "unknown": "unknown",
}


@command
def twitter_load(options: TwitterLoad) -> TwitterResult:
    """Load saved API responses as a new database or, with `append` or `uri`, add them to one."""
    return _run(options)


@command
def twitter_build_csv(options: TwitterBuildCsv) -> TwitterResult:
    """Write saved API responses as CSVs, with `import.args` and `manifest.json`."""
    return _run(options)


def _run(options: TwitterFileOptions) -> TwitterResult:
    default_list = _default_list(options)
    paths = require_files(options.files, JSON_EXTENSIONS, options.progress)
    with (
        collect_rejects(options.rejects, ".jsonl", paths) as rejects,
        open_destination(options) as destination,
    ):
        append = TwitterAppend(destination.session) if destination.session else None
        source = twitter_source(paths, default_list, rejects, append)
        written, details = destination.write(SourceOpener.of(source))
        if append:
            append.complete()
    counts = details["counts"]
    return TwitterResult(
        pages=counts.get("pages", 0),
        lists=_account_lists(counts),
        unknown_mentions=counts.get("unknown_mentions", 0),
        written=written,
        rejected=rejects.summary,
        **diagnostics(options.progress),
    )


def _default_list(options: TwitterFileOptions) -> ListId | None:
    """Return the list that is assumed for the pages that do not say whose they are."""
    accounts = {"followers": options.followers_of, "following": options.following_of}
    list_ids = [
        ListId(kind, str(account)) for kind, account in accounts.items() if account is not None
    ]
    are_ids = all(account.isascii() and account.isdecimal() for _, account in list_ids)
    if len(list_ids) > 1 or not are_ids:
        raise CormelError(
            "Pass --followers-of or --following-of, with the account's id, not its name."
        )
    return list_ids[0] if list_ids else None


def _account_lists(counts: Mapping[str, int]) -> list[AccountList]:
    """Return the state of each list. The source counts its pages under `KIND ID STATE`."""
    page_states = defaultdict(set)
    for name in counts:
        if " " in name:
            kind, account, page_state = name.split()
            page_states[kind, account].add(page_state)
    lists = []
    for (kind, account), states in page_states.items():
        state = next(
            _LIST_STATES[page_state] for page_state in _LIST_STATES if page_state in states
        )
        lists.append(AccountList(account=account, kind=kind, state=state))
    return lists
