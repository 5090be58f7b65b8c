"""Write a source's import CSVs, with a manifest of what they hold and what they were made from."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import cast

from cormel_import.engine.source import Source
from cormel_import.engine.workers import Workers
from cormel_import.errors import CormelError
from cormel_import.files.outputs import OutputFolder, write_json
from cormel_import.files.s3.urls import original_of
from cormel_import.graph.tables import count_rows
from cormel_import.neo4j.bulk.csv import write_arguments, write_part
from cormel_import.neo4j.bulk.post_import import POST_IMPORT_FILE, post_import_statements
from cormel_import.results.manifest import (
    FileCounts,
    FileIdentity,
    Manifest,
    ManifestFile,
    SourceOptions,
)

FORMAT_VERSION = 1
MANIFEST = "manifest.json"


@dataclass(frozen=True)
class BuildInputs:
    """Holds everything that decides a source's CSVs: our version, the options and the files."""

    made_by: str
    options: SourceOptions
    files: dict[Path, FileIdentity]

    @property
    def fingerprint(self) -> str:
        """Return a digest that is equal for two runs if they would write the same CSVs."""
        everything = [self.made_by, self.options, list(self.files.values())]
        return hashlib.sha256(json.dumps(everything).encode()).hexdigest()

    def listing(self, counts: dict[Path, FileCounts]) -> list[ManifestFile]:
        """Return the manifest's entries for these files."""
        return [{**self.files[path], **file_counts} for path, file_counts in counts.items()]


def identify_inputs(source: Source, workers: Workers) -> BuildInputs:
    """Compute the checksum of each of the source's files."""
    paths = source.paths
    absolute_paths = [path.absolute() for path in paths]
    identities = workers.map("checksum", _identify, absolute_paths, [path.name for path in paths])
    made_by = f"cormel-import {version('cormel-import')}"
    return BuildInputs(made_by, source.options, dict(zip(paths, identities, strict=True)))


def write_csv(
    source: Source, inputs: BuildInputs, gzip: bool, workers: Workers, output: OutputFolder
) -> Manifest:
    """Build the graph as CSVs, and publish them with `import.args` and the manifest."""
    built = source.build(workers, output.scratch, partial(write_part, output.draft, gzip))
    csv_files = [file for part in built.parts for file in part]
    if not csv_files:
        raise CormelError("The graph would be empty.")

    def rows_by_name(option: str, names: Sequence[str]) -> dict[str, int]:
        sizes = [(file.table, file.rows) for file in csv_files if file.option == option]
        return count_rows(sizes, names)

    manifest: Manifest = {
        "format_version": FORMAT_VERSION,
        "made_by": inputs.made_by,
        "fingerprint": inputs.fingerprint if built.is_whole else None,
        "options": {**inputs.options, "gzip": gzip},
        "inputs": inputs.listing(built.inputs),
        "event_files": inputs.listing(built.event_files or {}),
        "damaged": built.damaged,
        "nodes": rows_by_name("nodes", list(source.schema.labels)),
        "relationships": rows_by_name("relationships", list(source.schema.types)),
        "duplicates_merged": built.duplicates_merged,
    }
    manifest.update(cast(Manifest, built.details))
    label_counts = (count for file in csv_files for count in file.further_labels.items())
    further_labels = count_rows(label_counts, source.schema.labels)
    if any(further_labels.values()):
        manifest["further_labels"] = further_labels
    if built.event_files is None:
        del manifest["event_files"]
    fixes = post_import_statements(
        (file.option, file.table, fix) for file in csv_files for fix in file.fixes
    )
    if fixes:
        manifest["after_import"] = fixes
        (output.draft / POST_IMPORT_FILE).write_text(";\n".join([*fixes, ""]), encoding="utf-8")
    write_arguments(output.draft, csv_files)
    write_json(output.draft / MANIFEST, manifest)
    output.publish(last=MANIFEST)
    return manifest


def reusable_manifest(inputs: BuildInputs, output: OutputFolder) -> Manifest | None:
    """Return the manifest of the folder's CSVs, if they are intact and have the same inputs."""
    if not output.ledger.is_intact(MANIFEST):
        return None
    manifest: Manifest = json.loads((output.ledger.folder / MANIFEST).read_text())
    return manifest if manifest.get("fingerprint") == inputs.fingerprint else None


def _identify(path: Path) -> FileIdentity:
    with path.open("rb") as stream:
        digest = hashlib.file_digest(stream, "sha256").hexdigest()
        name = str(original_of(path) or path.name)
        return {"name": name, "size": stream.tell(), "checksum": f"sha256:{digest}"}
