"""`events`: turn extracts into the files and tables that analysts read."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cormel_import.api import signatures
from cormel_import.api.options import takes
from cormel_import.files.outputs import output_folder
from cormel_import.sources.cormel.inputs import read_event_inputs
from cormel_import.sources.events.accounting import name_events
from cormel_import.sources.events.sqlite import FORMAT, add_events
from cormel_import.sources.events.summary import write_summary
from cormel_import.sources.events.table import HAS_KEY, distinct
from cormel_import.sources.events.tables import fum_table, summaries, write_csv


@dataclass(frozen=True)
class Summarised:
    events: int
    repeats: int
    without_key: int
    first_without_key: list[str]
    tables: dict[str, list[dict[str, Any]]]
    files: list[str]
    added_to_sqlite: int
    notices: list[str]


@takes(signatures.SummariseEvents)
def summarise_events(options: signatures.SummariseEvents) -> Summarised:
    """Count events by type, status, code and message; and with `out`, write them there.

    The Avro and CSV files are of these events alone. The SQLite table keeps earlier ones too.
    """
    found, read = read_event_inputs(options.events, options.progress)
    table = distinct(read)
    tables, files, added = summaries(table), [], 0
    if options.out is not None:
        with output_folder(Path(options.out), "events", inputs=found.event_files) as output:
            FORMAT.check(database := Path(options.out) / "fum.sqlite")
            write_summary(table, output.draft / "fum.avro")
            for name, rows in {"fum": fum_table(table), **tables}.items():
                write_csv(rows, output.draft / f"{name}.csv")
            files = [str(path) for path in (*output.publish(), database)]
            added = add_events(table, database)
    keyless = table.filter(~HAS_KEY)
    return Summarised(
        events=len(table),
        repeats=len(read) - len(table),
        without_key=len(keyless),
        first_without_key=name_events(keyless),
        tables={name: rows.to_dicts() for name, rows in tables.items()},
        files=files,
        added_to_sqlite=added,
        notices=found.notices,
    )
