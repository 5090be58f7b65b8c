"""What the command line adds to a library function: printing, exit statuses, and signals."""

import csv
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
from cormel_import.cli import feed_summaries, summaries
from cormel_import.cli.outline import outline
from cormel_import.cli.terminal import as_text, printable, show, shown_progress, table
from cormel_import.cli.trace_summaries import BY_RESULT
from cormel_import.formats.text.formula_escaping import as_cell

# The exit statuses of a run that succeeded without some of its files, or of its records.
SKIPPED_DAMAGED, SET_ASIDE = 3, 4


def run(name: str, lines: Callable[[Any], Iterable[str]], /, as_json: bool, **options: Any) -> None:
    """Call the library function of this name, and print its result."""
    with shown_progress() as progress:
        result = getattr(cormel_import, name)(**options, progress=progress)
    show(result, as_json, BY_RESULT.get(type(result).__name__, lines))
    if getattr(result, "rejected", None):
        raise typer.Exit(SET_ASIDE)
    if getattr(result, "damaged", None):
        raise typer.Exit(SKIPPED_DAMAGED)


def run_on_events(
    name: str,
    lines: Callable[[Any], Iterable[str]],
    /,
    events: list[str] | None,
    more_events: list[str] | None,
    **options: Any,
) -> None:
    """Call a library function with the events of both the arguments and `--events`."""
    if not (events or more_events):
        raise typer.BadParameter("name the files of events, with or without --events")
    run(name, lines, events=[*(events or ()), *(more_events or ())], **options)


def consume(**options: Any) -> None:
    stop = threading.Event()
    for ending in (signal.SIGTERM, signal.SIGINT):
        signal.signal(ending, lambda *_: stop.set())
    run("messages_consume", feed_summaries.consumed, stop=stop, **options)


def query(given: list[str] | None, as_csv: bool, as_json: bool, **options: Any) -> None:
    if as_csv and as_json:
        raise typer.BadParameter("choose --csv or --json, not both")
    values: dict[str, Any] = {}
    for name, value in map(_parameter, given or ()):
        if name in values:
            raise typer.BadParameter(f"--param {name} is given twice")
        values[name] = value
    tables: list[Any] = []
    with shown_progress() as progress:
        for answer in cormel_import.query_each(**options, parameters=values, progress=progress):
            if as_json:
                tables.append(answer.rows)
            elif answer.columns:
                print(end="\n" if tables else "")
                tables.append(answer.columns)
                _print_rows(answer.columns, [list(row.values()) for row in answer.rows], as_csv)
    if as_json:
        show(tables if len(tables) > 1 else tables[0], True, list)


def _print_rows(columns: list[str], rows: list[list[Any]], as_csv: bool) -> None:
    if as_csv:
        csv.writer(sys.stdout).writerows(
            [as_cell(v) if isinstance(v, str) else as_text(v) for v in row]
            for row in [columns, *rows]
        )
    else:
        print(*map(printable, table(columns, rows, commas=False)), sep="\n")


def inspect(
    workers: int | None, schema: bool, records: bool, limit: int | None, as_json: bool, **given: Any
) -> None:
    if schema and (records or limit):
        raise typer.BadParameter("choose --schema or --show, not both")
    if not (schema or records or limit):
        return run("inspect", summaries.inspected, as_json, workers=workers, **given)
    if workers is not None:
        raise typer.BadParameter("--workers is for counting, and not for --schema or --show")
    with shown_progress() as progress:
        if schema:
            schemas = cormel_import.inspect_schemas(**given, progress=progress)
            print(json.dumps(schemas[0] if len(schemas) == 1 else schemas, indent=2))
        else:
            from cormel_import.formats.recursion import with_deep_stack

            shown = islice(cormel_import.inspect_records(**given, progress=progress), limit)
            with_deep_stack(lambda: _print_records(shown, as_json))


def _print_records(records: Iterable[Any], as_json: bool) -> None:
    if not as_json:
        for record in records:
            print(*map(printable, outline(record)), sep="\n")
        return
    # Nothing is printed until all is read, so that a failure's JSON does not follow half a list.
    with tempfile.TemporaryFile("w+") as spool:
        opening = "["
        for record in records:
            print(opening, json.dumps(record), sep="\n", end="", file=spool)
            opening = ","
        print("[]" if opening == "[" else "\n]", file=spool)
        spool.seek(0)
        shutil.copyfileobj(spool, sys.stdout)


def _parameter(given: str) -> tuple[str, Any]:
    name, equals, value = given.partition("=")
    if not (name and equals):
        raise typer.BadParameter(f"--param {given} is not of the form NAME=VALUE")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value
