"""Write a source's graph as a folder of CSVs that neo4j-admin imports."""

from dataclasses import dataclass
from pathlib import Path

from cormel_import.destinations.building import Delivery, workers_for
from cormel_import.engine.source import KeyedSource, Source, SourceOpener
from cormel_import.files.outputs import output_folder
from cormel_import.neo4j.bulk.capacity import check_build_capacity
from cormel_import.neo4j.bulk.manifest import identify_inputs, write_csv
from cormel_import.neo4j.bulk.post_import import POST_IMPORT_FILE
from cormel_import.options.groups import CsvFolderOptions
from cormel_import.results.feeds import WrittenGraph
from cormel_import.results.manifest import Manifest


def write_csv_folder(opener: SourceOpener[Source], options: CsvFolderOptions) -> Manifest:
    """Write the CSVs, `import.args` and `manifest.json`, unless the graph would not fit."""
    folder = Path(options.out)
    with output_folder(folder, "csv") as output, workers_for(opener, options) as workers:
        source = opener.open(output.scratch, workers)
        size = None if options.skip_estimate else source.estimate()
        if size:
            check_build_capacity(size, folder, options.gzip, workers.local_count)
        return write_csv(source, identify_inputs(source, workers), options.gzip, workers, output)


def post_import_file(manifest: Manifest) -> str | None:
    """Return the name of the file of Cypher that must follow the import, if there is one."""
    return POST_IMPORT_FILE if "after_import" in manifest else None


@dataclass(frozen=True)
class CsvFolder:
    """Serves as the destination of the `build-csv` commands."""

    options: CsvFolderOptions
    session = None

    def write(self, opener: SourceOpener[KeyedSource]) -> Delivery:
        """Write the source's CSVs."""
        manifest = write_csv_folder(opener, self.options)
        written = WrittenGraph(
            manifest["nodes"],
            manifest["relationships"],
            csv_folder=str(self.options.out),
            mending=post_import_file(manifest),
        )
        return Delivery(written, manifest)
