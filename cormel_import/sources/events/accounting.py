"""Account for every event of a run, and explain a run in which none matched."""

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
from cormel_import.sources.events.status import Matches
from cormel_import.sources.events.table import HAS_KEY, NAMES_TREE, TRANSACTION, TREE, distinct
from cormel_import.sources.events.tables import write_csv

OUTCOMES = ("labelled", "tree_only", "session_only", "unmatched")
MOST_NAMED = 20


@dataclass(frozen=True)
class EventReports:
    """Where to write the unmatched events, and the key lists of both sides; None for nowhere."""

    unmatched: Path | None = None
    keys: Path | None = None

    @classmethod
    def from_paths(
        cls, unmatched: str | PathLike[str] | None, keys: str | PathLike[str] | None
    ) -> Self:
        return cls(Path(unmatched) if unmatched else None, Path(keys) if keys else None)

    def check(self, events: pl.DataFrame | None) -> None:
        """Refuse before the work, and not after it."""
        if events is None and (self.unmatched or self.keys):
            raise CormelError("--unmatched and --keys need events.")
        if self.unmatched:
            check_output_file(self.unmatched, "--unmatched")


def account(
    events: pl.DataFrame,
    matches: Matches,
    tree_keys: Callable[[], pl.DataFrame],
    reports: EventReports,
) -> EventAccount:
    """`tree_keys` gives DcxId and TreeId of all trees on the other side; it is seldom needed."""
    outcomes = _outcomes(distinct(events), matches)
    counts = dict.fromkeys(OUTCOMES, 0) | dict(outcomes["Outcome"].value_counts().iter_rows())
    none_matched = not counts["labelled"] + counts["tree_only"]
    trees = tree_keys() if none_matched or reports.keys else pl.DataFrame()
    if reports.keys:
        with output_folder(reports.keys, "keys") as output:
            _write_keys(events.filter(NAMES_TREE), output.draft / "event-keys.txt")
            _write_keys(trees, output.draft / "tree-keys.txt")
            output.publish()
    if reports.unmatched:
        columns = ("File", "Position", "Id", "Prefix", "DcxId", "TrxNb", "TreeId", "Status")
        with output_file(reports.unmatched, "--unmatched") as path:
            write_csv(outcomes.filter(Outcome="unmatched").select(columns), path)
    keyless = outcomes.filter(~HAS_KEY)
    return EventAccount(
        total=len(outcomes),
        **counts,
        repeats=len(events) - len(outcomes),
        without_key=len(keyless),
        first_without_key=name_events(keyless),
        why_none_matched=_explain(outcomes, trees) if none_matched else None,
    )


def name_events(events: pl.DataFrame) -> list[str]:
    return [
        f"event {position} of {file}" + (f" (_id {event_id})" if event_id else "")
        for file, position, event_id in events.select("File", "Position", "Id")
        .head(MOST_NAMED)
        .rows()
    ]


def _outcomes(events: pl.DataFrame, matches: Matches) -> pl.DataFrame:
    for found, key, flag in (
        (matches.transactions, TRANSACTION, "has_t"),
        (matches.trees, TREE, "has_tree"),
    ):
        marks = found.select(key).unique().with_columns(pl.lit(True).alias(flag))
        events = events.join(marks, on=key, how="left", maintain_order="left")
    return events.with_columns(
        Outcome=pl.coalesce(
            pl.when(HAS_KEY & ~NAMES_TREE).then(pl.lit("session_only")),
            pl.when(NAMES_TREE & pl.col("has_t")).then(pl.lit("labelled")),
            pl.when(NAMES_TREE & pl.col("has_tree")).then(pl.lit("tree_only")),
            pl.lit("unmatched"),
        )
    )


def _explain(events: pl.DataFrame, trees: pl.DataFrame) -> str:
    named = events.filter(NAMES_TREE)
    if events.is_empty():
        return "the event files hold no events"
    if named.is_empty():
        return "none of them names a transaction, as a Prefix of the form code:DcxId:TrxNb does"
    if trees.is_empty():
        return "there are no trees"
    if sessions := named.join(trees, on="DcxId", how="semi")["DcxId"].n_unique():
        return (
            f"{sessions:,} of their sessions are here, but with other TreeIds, so the trees are "
            "probably from just before or after the events"
        )
    folded = pl.col("DcxId").str.strip_chars().str.to_uppercase()
    if not named.select(folded).join(trees.select(folded), on="DcxId", how="semi").is_empty():
        return "their DcxIds differ from those of the trees in letter case or spaces"
    return (
        f"they have no DcxId in common with the trees (such as {named['DcxId'][0]!r} against "
        f"{trees['DcxId'][0]!r}), so they are probably from another time or system"
    )


def _write_keys(trees: pl.DataFrame, path: Path) -> None:
    """One `DcxId_TreeId` a line, in byte order. A line break in a key is written as in JSON."""
    breaks = ["\\", "\n", "\r"]
    key = pl.concat_str(TREE, separator="_").str.replace_many(
        breaks, [json.dumps(c)[1:-1] for c in breaks]
    )
    trees.select(key.unique().sort()).write_csv(path, include_header=False, quote_style="never")
