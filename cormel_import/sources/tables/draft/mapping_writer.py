"""Draft a mapping for some tables, with a comment on how sure each guess is."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from cormel_import.engine.workers import Workers
from cormel_import.errors import CormelError
from cormel_import.formats.column_names import name_of
from cormel_import.formats.tabular.chunks import SettingNeededError
from cormel_import.formats.text.sql_names import quote_name
from cormel_import.results.tables import Certainty, Guess
from cormel_import.sources.tables.draft import naming
from cormel_import.sources.tables.draft.discovery.discovered_tables import DiscoveredTables
from cormel_import.sources.tables.draft.foreign_keys import ForeignKeyGuess
from cormel_import.sources.tables.draft.graph_plan import (
    NO_TABLE,
    GraphPlan,
    guess_keys,
)
from cormel_import.sources.tables.draft.importer_headers import parse_field
from cormel_import.sources.tables.draft.labels import LabelChoice
from cormel_import.sources.tables.draft.profiles import profile_tables
from cormel_import.sources.tables.draft.roles import assign_roles
from cormel_import.sources.tables.draft.yaml_text import comment_line, list_item_lines, to_yaml
from cormel_import.sources.tables.inference.scan import ScannedTable, scan_sources
from cormel_import.sources.tables.inference.source_files import find_files
from cormel_import.sources.tables.inference.streams import read_streams
from cormel_import.sources.tables.mapping.document import one_or_list
from cormel_import.sources.tables.mapping.errors import MappingError
from cormel_import.sources.tables.mapping.parser import parse_source

_INTRODUCTION = """\
# A draft: `cormel-import tables check` shows what it would make. Rename labels and types at will.
# A guess is declared (by the data), sure, likely, or possible. Possible links are commented out.
version: 1
"""


def draft_mapping(
    discovered: DiscoveredTables, out: Path, workers: Workers, scratch: Path
) -> tuple[str, list[Guess]]:
    """Return the text of a mapping that is to be saved as `out`, and each guess in it."""
    tables, guessed_options = _scan_tables(discovered, out.parent.resolve(), workers, scratch)
    profiles = profile_tables(tables, workers, scratch)
    with workers.progress.stage("guess"):
        plan = guess_keys(profiles, discovered)
    assign_roles(plan)
    writer = _MappingWriter(plan)
    sections: dict[str, list[str]] = {}
    if databases := discovered.databases:
        sections["databases"] = [
            f"{to_yaml(name)}: {to_yaml(databases[name])}" for name in databases
        ]
    sections |= {"sources": [], "nodes": [], "relationships": []}
    for table in profiles:
        options = discovered.options[table]
        sections["sources"] += writer.source_lines(table, options, guessed_options[table])
    for table in plan.labels:
        sections["nodes"] += writer.node_lines(table)
    for table in profiles:
        lines = writer.join_lines(table) if table in plan.joins else writer.foreign_key_lines(table)
        sections["relationships"] += lines
    text = _INTRODUCTION + "".join(_format_section(name, lines) for name, lines in sections.items())
    return text, writer.guesses


def _scan_tables(
    discovered: DiscoveredTables, mapping_folder: Path, workers: Workers, scratch: Path
) -> tuple[dict[str, ScannedTable], dict[str, dict[str, Any]]]:
    """Scan the tables, and return them with the options that had to be guessed for each.

    If a file can be read in two ways, the likelier option is added and the scan starts again.
    """
    guessed: dict[str, dict[str, Any]] = {name: {} for name in discovered.options}
    sources = {name: parse_source(name, options) for name, options in discovered.options.items()}
    try:
        streams = read_streams(
            sources,
            discovered.database_urls,
            discovered.lakes,
            discovered.frames,
            scratch,
            workers.progress,
        )
    except MappingError as error:
        raise CormelError(f"{error.message}.") from None
    while True:
        options = {name: discovered.options[name] | guessed[name] for name in guessed}
        sources = {name: parse_source(name, options[name]) for name in options}
        files = {
            name: find_files(source, mapping_folder, notices=[])
            for name, source in sources.items()
            if source.paths and name not in discovered.lakes
        }
        try:
            return scan_sources(sources, files, streams, workers, scratch), guessed
        except SettingNeededError as error:
            affected = [name for name in files if error.path in files[name]]
            if not affected or any(
                error.setting.keys() & options[name].keys() for name in affected
            ):
                raise
            for name in affected:
                guessed[name].update(error.setting)


def _format_section(name: str, lines: list[str]) -> str:
    """Return a top-level key with its lines. With only comments below it, it is a comment too."""
    is_empty = all(line.startswith("#") for line in lines)
    heading = f"# {name}:" if is_empty else f"{name}:"
    return f"\n{heading}\n" + "".join(f"  {line}\n" for line in lines)


@dataclass
class _MappingWriter:
    """Writes the YAML lines for each part of a plan, and collects the guesses that they state."""

    plan: GraphPlan
    guesses: list[Guess] = field(default_factory=list)

    def source_lines(
        self, table: str, discovered_options: dict[str, Any], guessed_options: dict[str, Any]
    ) -> Iterator[str]:
        """Yield a table's item of `sources`, with notes on its columns."""
        plan = self.plan
        for key, value in sorted(guessed_options.items()):
            guess = f"{key}: {to_yaml(value)}"
            yield self._record_guess(table, guess, "likely", "it reads in two ways")
        options = discovered_options | guessed_options
        if table in plan.row_number_columns:
            options["row_number"] = plan.row_number_columns[table]
        if table in plan.label_choices and plan.label_choices[table].has_label_lists:
            label_separator = {plan.label_or_type_column(table): plan.array_delimiter(table)}
            options["split"] = options.get("split", {}) | label_separator
        profile = plan.profiles[table]
        yield f"{to_yaml(table)}: {to_yaml(options)}  # {profile.rows:,} rows"
        for name, column in profile.table.columns.items():
            if column.note:
                yield comment_line(column.note)
            if column.dtype == pl.List and column.dtype.inner == pl.Struct:
                yield comment_line(
                    f"{name_of(name)} is JSON text. A source with `explode` has a row per element."
                )

    def node_lines(self, table: str) -> Iterator[str]:
        """Yield a table's item of `nodes`."""
        plan = self.plan
        key = plan.keys[table]
        yield self._record_guess(table, f"key {', '.join(key.columns)}", key.certainty, key.reason)
        label_column = plan.label_or_type_column(table)
        choice = plan.label_choices.get(table, LabelChoice(plan.labels[table]))
        extra_labels: list[Any] = [{"from": label_column}] if choice.has_label_lists else []
        extra_labels += plan.declared_names.get(table, [])[1:]
        # Ends can name the nodes of a table whose labels vary only by a label that they all get.
        if isinstance(choice.label, dict) and self._end_label(table) and not plan.uses_import_ids:
            extra_labels.append(plan.labels[table])
        columns = [column for column in plan.columns(table) if column != label_column]
        properties = _properties_option(columns)
        property_by_column = {}
        if isinstance(properties, dict):
            property_by_column = dict(zip(columns, properties, strict=True))

        entry: dict[str, Any] = {"label": choice.label}
        if extra_labels:
            entry["labels"] = extra_labels
        entry["from"] = table
        if plan.uses_import_ids and plan.id_space(table) is not None:
            entry["id"] = _import_id(key.columns[0])
        else:
            entry["key"] = one_or_list([property_by_column.get(name, name) for name in key.columns])
        omits_columns = len(columns) < len(plan.profiles[table].table.columns)
        if property_by_column or omits_columns:
            entry["properties"] = properties
        yield from list_item_lines(entry)

    def join_lines(self, table: str) -> Iterator[str]:
        """Yield the item of `relationships` for a table whose rows are relationships."""
        start, end = self.plan.joins[table]
        least_sure = max(start, end, key=lambda guess: guess.certainty == "likely")
        ends = " and ".join(
            f"{', '.join(guess.columns)} ({guess.target or 'a node'})" for guess in (start, end)
        )
        yield self._record_guess(table, f"joins {ends}", least_sure.certainty, least_sure.reason)
        type_column = self.plan.label_or_type_column(table)
        (fixed_type,) = self.plan.declared_names.get(table) or [
            naming.type_for_join_table(table, start.target, end.target)
        ]
        entry: dict[str, Any] = {
            "type": {"from": type_column} if type_column else fixed_type,
            "from": table,
            "start": self._referenced_end(start),
            "end": self._referenced_end(end),
        }
        used = (*start.columns, *end.columns, type_column)
        other_columns = [column for column in self.plan.columns(table) if column not in used]
        if other_columns:
            entry["properties"] = _properties_option(other_columns)
        if start.target == NO_TABLE:
            entry["missing"] = "create"
        yield from list_item_lines(entry)

    def foreign_key_lines(self, table: str) -> Iterator[str]:
        """Yield an item of `relationships` for each foreign key of a node table."""
        plan = self.plan
        # A header that declares an id has its relationships in files of their own.
        if plan.id_space(table) is not None:
            return
        words_by_column = naming.column_words(plan.columns(table))
        for foreign_key in plan.foreign_keys[table]:
            if foreign_key.target not in plan.labels:
                continue
            columns = foreign_key.columns
            guess = f"{', '.join(columns)} points to {foreign_key.target}"
            yield self._record_guess(table, guess, foreign_key.certainty, foreign_key.reason)
            words = words_by_column.get(columns[0], []) if len(columns) == 1 else []
            entry = {
                "type": naming.type_for_foreign_key(words, foreign_key.target),
                "from": table,
                "start": self._end_option(table, plan.keys[table].columns),
                "end": self._referenced_end(foreign_key),
            }
            for line in list_item_lines(entry):
                yield f"# {line}" if foreign_key.certainty == "possible" else line

    def _record_guess(self, table: str, guess: str, certainty: Certainty, reason: str) -> str:
        """Add a guess to `guesses`, and return the comment that states it."""
        self.guesses.append(Guess(table=table, guess=guess, certainty=certainty, why=reason))
        return comment_line(f"{table}: {guess}. {certainty.capitalize()}: {reason}.")

    def _referenced_end(self, foreign_key: ForeignKeyGuess) -> Any:
        """Return the value of `start` or `end` for the node that a foreign key refers to."""
        if self.plan.uses_import_ids and parse_field(foreign_key.columns[0]):
            return _import_id(foreign_key.columns[0])
        if not foreign_key.target_columns:
            return self._end_option(foreign_key.target, foreign_key.columns)
        by_property = dict(zip(foreign_key.target_columns, foreign_key.columns, strict=True))
        return {self.plan.labels[foreign_key.target]: by_property}

    def _end_option(self, target: str, columns: list[str]) -> Any:
        """Return the value of `start` or `end` for columns that refer to a table."""
        if target == NO_TABLE:
            return {"Node": {"id": columns[0]}}
        label = self._end_label(target)
        return {label: one_or_list(columns)} if label else one_or_list(columns)

    def _end_label(self, table: str) -> str | None:
        """Return the label by which ends find a table's nodes, or None if a key alone does."""
        plan = self.plan
        if table not in plan.label_choices:
            return plan.labels.get(table)
        label = plan.label_choices[table].label
        if isinstance(label, str):
            return label
        is_key_global = len(plan.labels) == 1 or plan.id_space(table) == ""
        return None if is_key_global else plan.labels[table]


def _import_id(column: str) -> str:
    """Return the expression that puts the id space of a header's field before its values."""
    header_field = parse_field(column)
    assert header_field
    space = header_field.id_space.replace("'", "''")
    return f"'{space})' || {quote_name(column)}"


def _property_value(column: str) -> str | dict[str, str]:
    header_field = parse_field(column)
    is_duration = header_field and header_field.type == "duration"
    return {"type": "duration", "value": column} if is_duration else column


def _properties_option(columns: list[str]) -> list[str] | dict[str, Any]:
    """Return the columns as a list or, if they have importer syntax, by their plain names."""
    by_plain_name = {naming.plain_name(column): _property_value(column) for column in columns}
    are_distinct = len(by_plain_name) == len(columns)
    return by_plain_name if are_distinct and list(by_plain_name) != columns else columns
