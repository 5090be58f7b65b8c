"""Adapt an append's values to the types that the database has, or stop it before it writes.

Stored types go by the importer's names, such as `long` and `string[]`. An *owner* is the label or
the relationship type that has a property. A *family* is a type as a mapping's `types` names it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from cormel_import.formats.column_names import column_for, is_typed_column, name_of
from cormel_import.formats.tabular.chunks import LINE
from cormel_import.formats.tabular.format_matching import has_format, invalid_values
from cormel_import.formats.tabular.type_inference import (
    VALUE_FORMATS,
    normalize_text,
)
from cormel_import.graph.schema import StoredLabel
from cormel_import.graph.values import neo4j_type
from cormel_import.neo4j.bolt.stored_schema import EMPTY_LIST, JSON_LIST, LabelOrType, StoredGraph
from cormel_import.sources.tables.inference.conventions import DATE_ORDERS
from cormel_import.sources.tables.inference.scan import ScannedTable
from cormel_import.sources.tables.inference.splits import SPLIT
from cormel_import.sources.tables.mapping.errors import MappingError
from cormel_import.sources.tables.mapping.model import Source
from cormel_import.sources.tables.transform.casts import display_values
from cormel_import.sources.tables.transform.output_values import OutputValue
from cormel_import.sources.tables.transform.prescan import NamesByRule
from cormel_import.sources.tables.transform.row_validator import RowValidator
from cormel_import.sources.tables.transform.rows import TypedRows
from cormel_import.sources.tables.transform.rules import (
    NodeRule,
    RelationshipRule,
    Rule,
    used_columns,
)

# The families whose name differs from the importer's name for the type.
_FAMILY_BY_STORED_TYPE = {
    "string": "text",
    "long": "integer",
    "double": "float",
    "localdatetime": "datetime",
    "localtime": "time",
}
_DECLARABLE_FAMILIES = {value_format.family for value_format in VALUE_FORMATS.values()} - {
    "duration"
}
# The formats that are chosen only if a file gives a clue to its conventions start like this.
_CLUE_DEPENDENT_FORMATS = (*DATE_ORDERS, "comma", "groups")


@dataclass(frozen=True)
class _AppendedValue:
    """Holds one output of a rule, with the context needed to check it and to report on it."""

    rule: Rule
    table: ScannedTable
    output: OutputValue
    # Whether the database's load record says how earlier files of this source were read.
    has_record: bool


@dataclass
class TypeAdapter:
    """Adapts rules to the property names and types that a database already has."""

    stored: StoredGraph
    names: NamesByRule
    # An ordered set of the stored integer properties that must become floats.
    properties_to_widen: dict[tuple[LabelOrType, str], None] = field(default_factory=dict)

    def adapt_rule(self, rule: Rule, table: ScannedTable, has_record: bool) -> Rule:
        """Return the rule with the stored names and types of its properties."""
        is_node = isinstance(rule, NodeRule)
        owners = [LabelOrType(name, is_node) for name in self.names[rule.number].primary]
        self._check_comparable(rule, owners)
        rule = self.use_stored_names(rule)
        if isinstance(rule, RelationshipRule):
            self.check_created_keys(rule, table, self.stored.labels, has_record)
        properties = {
            name: self._adapt_output(_AppendedValue(rule, table, output, has_record), owners, name)
            for name, output in rule.properties.items()
        }
        return replace(rule, properties=properties)

    def _check_comparable(self, rule: Rule, owners: list[LabelOrType]) -> None:
        """Raise if the database has data that a rule's rows cannot be compared with."""
        if isinstance(rule, NodeRule) and rule.entry.transient_id:
            cause = "`id` in place of a key"
        elif any(map(is_typed_column, rule.properties)):
            cause = "a property of several types"
        else:
            return
        for owner in filter(self.stored.has_any, owners):
            raise MappingError(
                rule.entry.location,
                f"this entry has {cause}, so its rows cannot be compared with the "
                f"{owner.name or 'nodes'} that the database has. Nothing was written. Load it "
                "into an empty database, or with --replace",
            )

    def use_stored_names(self, rule: Rule) -> Rule:
        """Rename properties, so that a header in another case does not give one a second name."""
        if not isinstance(rule, NodeRule) or rule.entry.properties is not None:
            return rule
        owners = [LabelOrType(name, True) for name in self.names[rule.number].primary]
        indexed = (name for index in rule.indexes for name in index.columns)
        named_in_mapping = {*rule.key, *indexed, *map(column_for, rule.entry.scope)}
        properties = {}
        for name, output in rule.properties.items():
            stored_name = (
                name if name in named_in_mapping else self.stored.match_column(owners, name)
            )
            is_free = stored_name not in rule.properties and stored_name not in properties
            properties[stored_name if is_free else name] = output
        return replace(rule, properties=properties)

    def check_created_keys(
        self,
        rule: RelationshipRule,
        table: ScannedTable,
        labels: Mapping[str, StoredLabel],
        has_record: bool,
    ) -> None:
        """Raise if `missing: create` would make nodes whose key has another type than is stored."""
        for spec, end in rule.ends if rule.entry.missing == "create" else ():
            if spec.label is None or spec.label not in labels:
                continue
            key = labels[spec.label].key
            if spec.key_names:
                key = list(map(column_for, spec.key_names))
            for name, output in zip(key, end.key_values, strict=False):
                value = _AppendedValue(rule, table, output, has_record)
                self._adapt_output(value, [LabelOrType(spec.label, True)], name)

    def _adapt_output(
        self, value: _AppendedValue, owners: list[LabelOrType], name: str
    ) -> OutputValue:
        """Return the output in the type that one load of all the files would give, or raise."""
        output = value.output
        columns = value.table.columns
        dtype = output.dtype(columns)
        if dtype == pl.Null:
            return output
        types_by_owner = {owner: self.stored.types_of(owner, name) for owner in owners}
        stored_types = frozenset[str]().union(*types_by_owner.values())

        if stored_types == {EMPTY_LIST} and dtype != pl.Binary and not dtype.is_nested():
            # Single values beside lists become lists, in which text is not given a type.
            items = output.as_raw_text(columns)
            return replace(items, stored_type=pl.List(items.dtype(columns)))
        stored_types -= {EMPTY_LIST}
        if dtype == pl.List(pl.Null):
            # This run has only empty lists, which suit any stored list.
            if JSON_LIST in stored_types and stored_types <= {JSON_LIST, "string"}:
                return replace(output, stored_type=pl.String)
            if not stored_types or any(type_name.endswith("[]") for type_name in stored_types):
                return output
            dtype = pl.List(pl.String)
        # A list that holds a null is stored as its JSON, which is text to anything but a list.
        # An embedding never holds a null, so to that it is text too.
        if JSON_LIST in stored_types:
            stored_types -= {JSON_LIST}
            if dtype != pl.List or output.read_as:
                stored_types |= {"string"}

        new_type = "long[]" if dtype == pl.Binary else neo4j_type(dtype)
        if "double" in stored_types and not value.has_record:
            _check_decimal_mark(value)
        if not stored_types or new_type in stored_types:
            return output
        # An embedding or a value with a `type` must keep the type that the mapping asks for.
        if "string" in stored_types and dtype != pl.List(pl.String) and not output.read_as:
            if not value.has_record:
                self._check_stored_texts(value, owners, name)
            fits_number_type = output.is_key and output.fits_number_type
            text_output = replace(output, stored_type=pl.String, fits_number_type=fits_number_type)
            return text_output.as_raw_text(columns)
        if wider_type := _wider_stored_type(dtype, stored_types):
            return replace(output, stored_type=wider_type)
        filled_owners = [owner for owner in owners if types_by_owner[owner]]
        adds_fractions = new_type == "double" and stored_types == {"long"} and not output.is_key
        if adds_fractions and all(
            self.stored.fit_in_floats(owner, name) for owner in filled_owners
        ):
            self.properties_to_widen |= {(owner, name): None for owner in filled_owners}
            return output
        stored_property = f"{filled_owners[0].name}.{name_of(name)}"
        _raise_type_conflict(value, stored_property, min(stored_types), new_type)
        return output

    def _check_stored_texts(
        self, value: _AppendedValue, owners: list[LabelOrType], name: str
    ) -> None:
        """Raise if the stored values stayed text only for lack of a clue that this run has."""
        columns = value.output.columns
        value_format = value.table.columns[columns[0]].value_format if len(columns) == 1 else None
        if not (value_format and value_format.startswith(_CLUE_DEPENDENT_FORMATS)):
            return
        texts = [text for owner in owners for text in self.stored.sample_texts(owner, name)]
        if has_format(pl.Series(texts, dtype=pl.String), value_format):
            raise changed_format_error(value.table.source, columns[0], None, value_format)


def changed_format_error(
    source: Source, column: str, old_format: str | None, new_format: str | None
) -> MappingError:
    """Return the error for a column that must now be read otherwise than earlier loads read it."""
    name = name_of(column)
    family = VALUE_FORMATS[old_format].family if old_format else "text"
    return MappingError(
        source.location,
        f"earlier loads read {name} as {_describe_format(old_format)}, but with today's files it "
        f"reads as {_describe_format(new_format)}. Nothing was written. To read it so in all of "
        "them, load all the files again with --replace. To leave the stored values as they are, "
        f"give the source `types: {{{name}: {family}}}`",
    )


def _check_decimal_mark(value: _AppendedValue) -> None:
    """Raise if a decimal point was only assumed, since earlier files may have had a comma."""
    for column in value.output.columns:
        if value.table.columns[column].assumes_decimal_point:
            raise MappingError(
                value.table.source.location,
                f"the numbers of {name_of(column)} read in two ways, as 2.500 does, and the "
                "database has no record of how earlier files were read. Nothing was written. "
                'Give their `decimal` mark: "," or "."',
            )


def _raise_type_conflict(
    value: _AppendedValue, stored_property: str, stored_type: str, new_type: str
) -> None:
    """Stop the append with an example and a remedy. Return only if no row has a value."""
    output = value.output
    family = _FAMILY_BY_STORED_TYPE.get(stored_type, stored_type)
    invalid_example = _find_example(value, outside_family=family)
    example = invalid_example or _find_example(value, outside_family=None)
    if example is None:
        return
    location = output.expressions[0].written.location
    message = (
        f"{stored_property} is stored as {describe_type(stored_type)}, but {output.text} now "
        f"reads as {describe_type(new_type)}: {example}. Nothing was written."
    )
    if output.read_as:
        raise MappingError(
            location, f"{message} To change the stored type, load all the files with --replace"
        )
    can_be_declared = (
        output.is_plain_column
        and family in _DECLARABLE_FAMILIES
        and not new_type.endswith("[]")
        and {stored_type, new_type} != {"datetime", "localdatetime"}
    )
    if not can_be_declared:
        raise MappingError(
            location, f"{message} Convert it with CAST, or load all the files again with --replace"
        )
    name = name_of(output.columns[0])
    if note := value.table.columns[output.columns[0]].note:
        message = f"{message} {note}"
    reload_as_text = f"`types: {{{name}: text}}` and load all the files again with --replace"
    # `types` cannot ask for a time with a zone, or for one without.
    if family in ("datetime", "time") and new_type == "string" and not invalid_example:
        raise MappingError(
            location,
            f"{message} Times with a zone and times without one share no type. Write these "
            f"as the earlier files did, or give the source {reload_as_text}",
        )
    raise MappingError(
        location,
        f"{message} To reject the rows that do not fit, give the source "
        f"`types: {{{name}: {family}}}`. To keep them, give it {reload_as_text}",
    )


def _find_example(value: _AppendedValue, outside_family: str | None) -> str | None:
    """Quote, with its place, the first text that is not of a family, or else the first value."""
    for batch in value.table.batches():
        rows = TypedRows.read(batch, value.table.columns, used_columns([value.rule]))
        rows = RowValidator(rows, value.rule.where).rows
        values = value.output.evaluate(rows).series
        if outside_family is None:
            is_example = values.is_not_null()
        elif values.dtype == pl.String:
            invalid = invalid_values(values, outside_family)
            is_example = normalize_text(values).is_in(invalid.implode())
        else:
            return None
        if is_example.any():
            row = is_example.arg_true()[0]
            place = batch[rows.frame[SPLIT][row]].describe_line(rows.frame[LINE][row])
            return f"{place} has {display_values(values[row : row + 1]).item()}"
    return None


def _wider_stored_type(dtype: Any, stored_types: frozenset[str]) -> Any:
    """Return a stored type that also holds values of `dtype`, such as a float, or else None."""
    if dtype == pl.Binary:
        return None
    item_type = dtype.inner if dtype == pl.List else dtype
    candidates: list[Any] = [pl.List(item_type)]
    if item_type == pl.Int64:
        if dtype != pl.List:
            candidates.append(pl.Float64)
        candidates.append(pl.List(pl.Float64))
    return next((wider for wider in candidates if neo4j_type(wider) in stored_types), None)


def _describe_format(value_format: str | None) -> str:
    if value_format is None:
        return "text"
    if value_format.startswith(DATE_ORDERS):
        return f"dates in the order {value_format.removesuffix(' with time')}"
    family = VALUE_FORMATS[value_format].family
    if family in ("float", "integer"):
        return f"numbers with a decimal {'comma' if value_format.startswith('comma') else 'point'}"
    return f"the type {family}"


def describe_type(stored_type: str) -> str:
    """Name a stored type for a message, as a mapping's `types` would."""
    if stored_type.endswith("[]"):
        return f"a list of {describe_type(stored_type.removesuffix('[]'))}"
    with_zone = " with a zone" if stored_type in ("datetime", "time") else ""
    return _FAMILY_BY_STORED_TYPE.get(stored_type, stored_type) + with_zone
