"""The choice of trees that `select`, and every command with its options, starts from."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import polars as pl

from cormel_import.engine.workers import Workers, start_workers
from cormel_import.errors import BadFileError, CormelError
from cormel_import.files import Paths
from cormel_import.files.input_paths import as_paths
from cormel_import.files.working_folders import working_folder
from cormel_import.formats.avro.container import open_container
from cormel_import.formats.avro.schema import SchemaError, parse_schema
from cormel_import.formats.text.json_values import read_json_values
from cormel_import.progress import Progress
from cormel_import.sources.cormel.avro.extraction import (
    count_trees,
    find_matches,
    keep_matching,
    keep_rows,
    keep_sample,
    named_trees,
    tree_keys,
)
from cormel_import.sources.cormel.avro.schema_check import check_tree_schema
from cormel_import.sources.cormel.inputs import TreeInputs, format_of, read_tree_inputs
from cormel_import.sources.cormel.summaries import survey
from cormel_import.sources.events.accounting import EventAccount, EventReports, account
from cormel_import.tracing.failure_rules import ERRORS, EVENTS, FailureRule
from cormel_import.tracing.filters import Criteria


@dataclass(frozen=True)
class Choice:
    """Each narrows the one before: events, then DcxIds, then `criteria`, then the sample."""

    events: Paths = ()
    dcx_ids: Sequence[str] = ()
    sample: int | None = None
    seed: int = 0
    reports: EventReports = field(default_factory=EventReports)
    skip_damaged: bool = False
    # The schema of trees that come as JSON, if not CorMel's usual one.
    schema: Path | None = None
    # Make working copies even if there is no criterion, so that they can be joined.
    copy_all: bool = False
    criteria: Criteria = field(default_factory=Criteria)
    ignore_events: bool = False
    # A field of the U whose values are wanted from all trees, also those that no event names.
    note: str | None = None


@dataclass(frozen=True)
class Chosen:
    """`inputs.trees` hold the chosen trees and no others, and `kept` counts those per file.

    `whole` has all the trees. `workers` and `scratch` are there for further steps.
    """

    inputs: TreeInputs
    read: int
    kept: dict[Path, int]
    events: EventAccount | None
    noted: pl.Series
    whole: TreeInputs
    workers: Workers
    scratch: Path


@contextmanager
def choose(
    paths: Paths, choice: Choice, workers: int | None, progress: Progress
) -> Iterator[Chosen]:
    """Events found among `paths` choose trees only if nothing else is asked for."""
    with working_folder() as scratch:
        schema = _read_schema(choice.schema) if choice.schema else None
        inputs = read_tree_inputs(
            paths, choice.events, choice.skip_damaged, scratch, progress, schema
        )
        if choice.ignore_events:
            inputs.event_files.clear()
        criteria, whole = choice.criteria, replace(inputs)
        by_events = as_paths(choice.events) or not (choice.dcx_ids or choice.sample or criteria)
        events = inputs.events if by_events else None
        choice.reports.check(events)
        with start_workers(workers, inputs.size, progress, module=__name__) as pool:
            steps, outcome = [], None
            if events is not None:
                steps.append(keep_matching(inputs, named_trees(events), pool, scratch, choice.note))
                whole.trees = [file for file in whole.trees if file.path in steps[0].kept]
                matches = find_matches(inputs, events, pool)
                outcome = account(events, matches, partial(tree_keys, whole, pool), choice.reports)
            if choice.dcx_ids:
                sessions = pl.DataFrame({"DcxId": list(choice.dcx_ids)})
                steps.append(keep_matching(inputs, sessions, pool, scratch))
                found = set(tree_keys(inputs, pool)["DcxId"])
                if missing := [session for session in choice.dcx_ids if session not in found]:
                    inputs.add_notice(f"No tree has the DcxId {', '.join(missing)}.", progress)
            if criteria and (not steps or any(steps[-1].kept.values())):
                found_trees = survey(inputs, criteria.asked(), pool)
                failure = FailureRule(ERRORS)
                if (known := inputs.events) is not None:
                    failure = FailureRule(
                        EVENTS, some_ok=bool(choice.dcx_ids) and "OK" in known["Status"]
                    )
                kept = criteria.among(found_trees.outline, "tree", failure)
                steps.append(keep_rows(inputs, found_trees.rows_of(kept), pool, scratch))
            if choice.sample or (choice.copy_all and not steps):
                steps.append(keep_sample(inputs, choice.sample, choice.seed, pool, scratch))
            steps = steps or [count_trees(inputs)]
            read = sum(steps[0].read.values())
            if not any(steps[-1].kept.values()):
                reason = outcome and outcome.why_none_matched
                raise CormelError(
                    f"None of the {read:,} trees was selected"
                    + (f". No event matched: {reason}." if reason else ".")
                )
            noted = pl.concat([pl.Series(dtype=pl.String), *steps[0].noted])
            yield Chosen(inputs, read, steps[-1].kept, outcome, noted, whole, pool, scratch)


def _read_schema(path: Path) -> str:
    """From a schema file, or from the header of an Avro file."""
    text = (
        json.dumps(next(read_json_values(path))[1])
        if format_of(path) == "json"
        else open_container(path).schema
    )
    try:
        check_tree_schema(parse_schema(text))
    except SchemaError as error:
        raise BadFileError(path, f"has no schema of CorMel trees: {error}") from None
    return text
