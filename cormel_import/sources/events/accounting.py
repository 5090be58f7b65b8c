"""Count what became of each event in a run, and explain a run in which no event matched.

Each distinct event has one *outcome*:

- `labelled`: its transaction is in the graph.
- `tree_only`: its tree is in the graph, but its transaction is not.
- `session_only`: it names a session and no transaction.
- `unmatched`: its tree is not in the graph, or it names nothing.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Self

import polars as pl

from cormel_import.errors import CormelError
from cormel_import.files.outputs import check_output_file, output_file, output_folder
from cormel_import.results.events import EventAccount
from cormel_import.sources.events.count_tables import write_spreadsheet_csv
from cormel_import.sources.events.event_table import (
    HAS_KEY,
    NAMES_TREE,
    TRANSACTION_COLUMNS,
    TREE_COLUMNS,
    drop_repeats,
)
from cormel_import.sources.events.status import EventMatches

OUTCOMES = ("labelled", "tree_only", "session_only", "unmatched")
MAX_DESCRIBED_EVENTS = 20
_UNMATCHED_COLUMNS = ("File", "Position", "Id", "Prefix", "DcxId", "TrxNb", "TreeId", "Status")


@dataclass(frozen=True)
class EventReports:
    """Says where to write the optional reports about events. None means that one is not wanted."""

    # The CSV file that lists the unmatched events.
    unmatched: Path | None = None
    # The folder for two lists of keys: those of the events, and those of the trees.
    keys: Path | None = None

    @classmethod
    def from_paths(
        cls, unmatched: str | PathLike[str] | None, keys: str | PathLike[str] | None
    ) -> Self:
        """Build the settings from the values of `--unmatched` and `--keys`."""
        return cls(Path(unmatched) if unmatched else None, Path(keys) if keys else None)

    def check(self, events: pl.DataFrame | None) -> None:
        """Raise if the reports cannot be written. Call this before the long work starts."""
        if events is None and (self.unmatched or self.keys):
            raise CormelError("--unmatched and --keys need events.")
        if self.unmatched:
            check_output_file(self.unmatched, "--unmatched")


def account_for_events(
    events: pl.DataFrame,
    matches: EventMatches,
    read_tree_keys: Callable[[], pl.DataFrame],
    reports: EventReports,
) -> EventAccount:
    """Count the events by outcome, and write the reports that were asked for.

    `read_tree_keys` returns the DcxId and TreeId of every tree. That is slow, so it is called only
    for the key lists, or to explain why no event matched.
    """
    outcomes = _add_outcomes(drop_repeats(events), matches)
    counts = dict.fromkeys(OUTCOMES, 0) | dict(outcomes["Outcome"].value_counts().iter_rows())
    none_matched = counts["labelled"] + counts["tree_only"] == 0
    trees = read_tree_keys() if none_matched or reports.keys else pl.DataFrame()
    if reports.keys:
        with output_folder(reports.keys, "keys") as output:
            _write_keys(events.filter(NAMES_TREE), output.draft / "event-keys.txt")
            _write_keys(trees, output.draft / "tree-keys.txt")
            output.publish()
    if reports.unmatched:
        with output_file(reports.unmatched, "--unmatched") as path:
            write_spreadsheet_csv(
                outcomes.filter(Outcome="unmatched").select(_UNMATCHED_COLUMNS), path
            )
    without_key = outcomes.filter(~HAS_KEY)
    return EventAccount(
        total=len(outcomes),
        **counts,
        repeats=len(events) - len(outcomes),
        without_key=len(without_key),
        first_without_key=describe_events(without_key),
        why_none_matched=_explain_no_match(outcomes, trees) if none_matched else None,
    )


def describe_events(events: pl.DataFrame) -> list[str]:
    """Say where each of the first few events is in the input, for a message."""
    first_events = events.select("File", "Position", "Id").head(MAX_DESCRIBED_EVENTS)
    return [
        f"event {position} of {file}" + (f" (_id {event_id})" if event_id else "")
        for file, position, event_id in first_events.rows()
    ]


def _add_outcomes(events: pl.DataFrame, matches: EventMatches) -> pl.DataFrame:
    """Return the events with an `Outcome` column."""
    for matched, key, flag in (
        (matches.transactions, TRANSACTION_COLUMNS, "has_transaction"),
        (matches.trees, TREE_COLUMNS, "has_tree"),
    ):
        flags = matched.select(key).unique().with_columns(pl.lit(True).alias(flag))
        events = events.join(flags, on=key, how="left", maintain_order="left")
    return events.with_columns(
        Outcome=pl.coalesce(
            pl.when(HAS_KEY & ~NAMES_TREE).then(pl.lit("session_only")),
            pl.when(NAMES_TREE & pl.col("has_transaction")).then(pl.lit("labelled")),
            pl.when(NAMES_TREE & pl.col("has_tree")).then(pl.lit("tree_only")),
            pl.lit("unmatched"),
        )
    )


def _explain_no_match(events: pl.DataFrame, trees: pl.DataFrame) -> str:
    """Return the likeliest reason why none of the events names one of the trees."""
    keyed_events = events.filter(NAMES_TREE)
    if events.is_empty():
        return "the event files hold no events"
    if keyed_events.is_empty():
        return "none of them names a transaction, as a Prefix of the form code:DcxId:TrxNb does"
    if trees.is_empty():
        return "there are no trees"
    common_sessions = keyed_events.join(trees, on="DcxId", how="semi")["DcxId"].n_unique()
    if common_sessions:
        return (
            f"{common_sessions:,} of their sessions are here, but with other TreeIds, so the trees "
            "are probably from just before or after the events"
        )
    folded = pl.col("DcxId").str.strip_chars().str.to_uppercase()
    near_matches = keyed_events.select(folded).join(trees.select(folded), on="DcxId", how="semi")
    if not near_matches.is_empty():
        return "their DcxIds differ from those of the trees in letter case or spaces"
    return (
        f"they have no DcxId in common with the trees (such as {keyed_events['DcxId'][0]!r} "
        f"against {trees['DcxId'][0]!r}), so they are probably from another time or system"
    )


def _write_keys(trees: pl.DataFrame, path: Path) -> None:
    """Write one `DcxId_TreeId` on each line, in byte order. Line breaks are escaped as in JSON."""
    special_characters = ["\\", "\n", "\r"]
    escapes = [json.dumps(character)[1:-1] for character in special_characters]
    key = pl.concat_str(TREE_COLUMNS, separator="_").str.replace_many(special_characters, escapes)
    trees.select(key.unique().sort()).write_csv(path, include_header=False, quote_style="never")
