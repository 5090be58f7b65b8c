"""Call library functions for the command line: show progress, print, and set the exit status."""

import csv
import gc
import json
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any

import typer

import cormel_import
from cormel_import.cli.exit_status import ExitStatus
from cormel_import.cli.output import cell_text, print_json, print_lines, table
from cormel_import.cli.progress import terminal_progress
from cormel_import.cli.record_tree import tree_lines
from cormel_import.cli.summaries import feeds, traces
from cormel_import.formats.text.formula_escaping import escape_formula

# Returns the lines of text for a command's result.
Summary = Callable[[Any], Iterable[str]]


def load_function(name: str) -> Any:
    """Import a library function, and then start to collect garbage if `main` has put that off.

    During the imports, the search for garbage finds none, and would take a sixth of their time.
    """
    function = getattr(cormel_import, name)
    if not gc.isenabled():
        gc.freeze()
        gc.enable()
    return function


def run(function_name: str, summary: Summary, /, as_json: bool, **options: Any) -> None:
    """Call the library function of this name, and print its result."""
    with terminal_progress() as progress:
        result = load_function(function_name)(**options, progress=progress)
    if as_json:
        print_json(result)
    else:
        print_lines(summary(result))
    if not getattr(result, "complete", True):
        raise typer.Exit(ExitStatus.INCOMPLETE.value)
    if getattr(result, "refusals", None):
        raise typer.Exit(ExitStatus.REFUSED.value)
    if getattr(result, "rejected", None) or getattr(result, "differences", None):
        raise typer.Exit(ExitStatus.REJECTED.value)
    if getattr(result, "damaged", None):
        raise typer.Exit(ExitStatus.SKIPPED_DAMAGED.value)


def run_on_events(
    function_name: str,
    summary: Summary,
    /,
    events: list[str] | None,
    more_events: list[str] | None,
    **options: Any,
) -> None:
    """Call a library function with the event files of both the arguments and `--events`."""
    if not (events or more_events):
        raise typer.BadParameter("name the files of events, with or without --events")
    run(function_name, summary, events=[*(events or ()), *(more_events or ())], **options)


def consume(**options: Any) -> None:
    """Consume messages until a signal asks for a stop, which lets the current batch finish."""
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    run("messages_consume", feeds.messages_consume, stop=stop, **options)


def query(assignments: list[str] | None, as_csv: bool, as_json: bool, **options: Any) -> None:
    """Run Cypher, and print each statement's rows as a table, as CSV or as JSON."""
    if as_csv and as_json:
        raise typer.BadParameter("choose --csv or --json, not both")
    parameters = _query_parameters(assignments or [])
    rows_per_statement = []
    has_printed = False
    with terminal_progress() as progress:
        for result in load_function("query_each")(
            **options, parameters=parameters, progress=progress
        ):
            if as_json:
                rows_per_statement.append(result.rows)
            elif result.columns:
                if has_printed:
                    print()
                _print_rows(result.columns, [list(row.values()) for row in result.rows], as_csv)
                has_printed = True
    if as_json:
        print_json(rows_per_statement if len(rows_per_statement) > 1 else rows_per_statement[0])


def inspect(
    workers: int | None, schema: bool, show: bool, limit: int | None, as_json: bool, **options: Any
) -> None:
    """Print the statistics of files or, if asked, their schemas or their records."""
    shows_records = show or limit is not None
    if schema and shows_records:
        raise typer.BadParameter("choose --schema or --show, not both")
    if not (schema or shows_records):
        return run("inspect", traces.inspect, as_json, workers=workers, **options)
    if workers is not None:
        raise typer.BadParameter("--workers is for counting, and not for --schema or --show")
    if limit is not None and limit < 1:
        raise typer.BadParameter(f"--limit must be at least 1, not {limit}")
    with terminal_progress() as progress:
        if schema:
            schemas = load_function("inspect_schemas")(**options, progress=progress)
            print(json.dumps(schemas[0] if len(schemas) == 1 else schemas, indent=2))
        else:
            from cormel_import.formats.recursion import run_with_deep_stack

            records = islice(load_function("inspect_records")(**options, progress=progress), limit)
            run_with_deep_stack(lambda: _print_records(records, as_json))


def _query_parameters(assignments: list[str]) -> dict[str, Any]:
    """Return the values of `--param NAME=VALUE`. A value is read as JSON, or else as text."""
    parameters: dict[str, Any] = {}
    for assignment in assignments:
        name, equals_sign, value = assignment.partition("=")
        if not (name and equals_sign):
            raise typer.BadParameter(f"--param {assignment} is not of the form NAME=VALUE")
        if name in parameters:
            raise typer.BadParameter(f"--param {name} is given twice")
        try:
            parameters[name] = json.loads(value)
        except ValueError:
            parameters[name] = value
    return parameters


def _print_rows(columns: list[str], rows: list[list[Any]], as_csv: bool) -> None:
    if not as_csv:
        return print_lines(table(columns, rows, commas=False))
    writer = csv.writer(sys.stdout)
    for row in [columns, *rows]:
        writer.writerow(
            escape_formula(cell) if isinstance(cell, str) else cell_text(cell) for cell in row
        )


def _print_records(records: Iterable[Any], as_json: bool) -> None:
    if not as_json:
        for record in records:
            print_lines(tree_lines(record))
        return
    # Nothing is printed until all is read, so that a failure's JSON does not follow half a list.
    with tempfile.TemporaryFile("w+") as spool:
        separator = "["
        for record in records:
            spool.write(f"{separator}\n{json.dumps(record)}")
            separator = ","
        spool.write("[]\n" if separator == "[" else "\n]\n")
        spool.seek(0)
        shutil.copyfileobj(spool, sys.stdout)
