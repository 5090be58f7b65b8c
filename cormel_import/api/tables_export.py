"""Implement `tables export`, which turns any graph into tables and a mapping."""

from pathlib import Path

from cormel_import.api.command import command
from cormel_import.destinations.server import open_sessions
from cormel_import.files.outputs import output_folder
from cormel_import.options.tables_export import TablesExport
from cormel_import.results.diagnostics import diagnostics
from cormel_import.results.tables_export import ExportedFile, TablesExportResult
from cormel_import.sources.tables.export.exporter import MAPPING_FILE, export_graph


@command
def tables_export(options: TablesExport) -> TablesExportResult:
    """Write a database's graph as Parquet files, with a mapping that loads it again."""
    out = Path(options.out)
    with open_sessions(options) as new_session, output_folder(out, "tables-export") as output:
        export = export_graph(new_session, output.draft, output.scratch, options.progress)
        output.publish(last=MAPPING_FILE)
    return TablesExportResult(
        mapping=str(out / MAPPING_FILE),
        nodes=[ExportedFile(table.owner, table.file.name, table.rows) for table in export.nodes],
        relationships=[
            ExportedFile(table.owner, table.file.name, table.rows) for table in export.relationships
        ],
        indexes=[index.name for index in export.indexes],
        differences=export.differences,
        **diagnostics(options.progress),
    )
