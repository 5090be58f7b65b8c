"""Fit an append's values to the types that the database has, or stop it before it writes."""

from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from cormel_import.formats.column_names import column_for, name_of
from cormel_import.formats.tabular.chunks import LINE
from cormel_import.formats.tabular.type_inference import SPELLINGS, misfits, spellings_of, trimmed
from cormel_import.graph.values import neo4j_type
from cormel_import.neo4j.bolt.stored_schema import EMPTY_LIST, JSON_LIST, Owner, StoredGraph
from cormel_import.sources.tables.inference.conventions import ORDERS
from cormel_import.sources.tables.inference.scan import Table
from cormel_import.sources.tables.mapping.errors import Mistake
from cormel_import.sources.tables.mapping.model import Source
from cormel_import.sources.tables.transform.prescan import Names
from cormel_import.sources.tables.transform.row_validator import Sieve
from cormel_import.sources.tables.transform.rows import Rows, shown
from cormel_import.sources.tables.transform.rules import LinkRule, NodeRule, Rule, columns_of
from cormel_import.sources.tables.transform.storage_types import Output

# The types as `types` names them, where the importer's name is another.
_FAMILIES = {
    "string": "text",
    "long": "integer",
    "double": "float",
    "localdatetime": "datetime",
    "localtime": "time",
}
_DECLARABLE = {spelling.family for spelling in SPELLINGS.values()} - {"duration"}


@dataclass
class TypeMatcher:
    """Fits rules to what is stored. `widenings` collects the integers that must become floats."""

    stored: StoredGraph
    names: Names
    widenings: dict[tuple[Owner, str], None] = field(default_factory=dict)

    def matched(self, rule: Rule, table: Table, has_record: bool) -> Rule:
        """Return the rule with the stored names and types of its properties."""
        is_node = isinstance(rule, NodeRule)
        owners = [Owner(name, is_node) for name in self.names[rule.number][0]]
        if isinstance(rule, NodeRule) and rule.entry.properties is None:
            rule = self._with_stored_names(rule, owners)
        if isinstance(rule, LinkRule) and rule.entry.missing == "create":
            self._check_created_keys(rule, table, has_record)
        properties = {
            name: self._matched(_Value(rule, table, output, has_record), owners, name)
            for name, output in rule.properties.items()
        }
        return replace(rule, properties=properties)

    def _with_stored_names(self, rule: NodeRule, owners: list[Owner]) -> NodeRule:
        """A header in another letter case must not give a property a second name."""
        named = {*rule.key, *rule.indexes}
        properties = {}
        for name, output in rule.properties.items():
            stored_name = name if name in named else self.stored.spelling_of(owners, name)
            is_free = stored_name not in rule.properties and stored_name not in properties
            properties[stored_name if is_free else name] = output
        return replace(rule, properties=properties)

    def _check_created_keys(self, rule: LinkRule, table: Table, has_record: bool) -> None:
        for given, end in ((rule.entry.start, rule.start), (rule.entry.end, rule.end)):
            if given.label in self.stored.labels:
                key = (
                    map(column_for, given.key) if given.key else self.stored.labels[given.label].key
                )
                for name, output in zip(key, end.values, strict=False):
                    value = _Value(rule, table, output, has_record)
                    self._matched(value, [Owner(given.label, True)], name)

    def _check_stored_texts(self, value: "_Value", owners: list[Owner], name: str) -> None:
        """Without a record, look whether the stored texts only lacked the clue that these have."""
        columns = value.output.columns
        spelling = value.table.columns[columns[0]].spelling if len(columns) == 1 else None
        if not (spelling and spelling.startswith((*ORDERS, "comma", "groups"))):
            return
        texts = [text for owner in owners for text in self.stored.sample_texts(owner, name)]
        if spellings_of(pl.Series(texts, dtype=pl.String), [spelling]):
            raise misread_before(value.table.source, columns[0], None, spelling)

    def _matched(self, value: "_Value", owners: list[Owner], name: str) -> Output:
        output, columns = value.output, value.table.columns
        dtype = output.dtype(columns)
        if dtype == pl.Null:
            return output
        by_owner = {owner: self.stored.types_of(owner, name) for owner in owners}
        stored = frozenset[str]().union(*by_owner.values())
        if stored == {EMPTY_LIST} and dtype != pl.Binary and not dtype.is_nested():
            # Within a list, text is not read as dates or numbers.
            items = output.as_file_has_it(columns)
            return replace(items, stored_as=pl.List(items.dtype(columns)))
        stored -= {EMPTY_LIST}
        if dtype == pl.List(pl.Null):
            if JSON_LIST in stored and stored <= {JSON_LIST, "string"}:
                return replace(output, stored_as=pl.String)
            if not stored or any(type_name.endswith("[]") for type_name in stored):
                return output
            dtype = pl.List(pl.String)
        # A list that holds a null is stored as its JSON.
        if JSON_LIST in stored:
            stored = stored - {JSON_LIST} | (set() if dtype == pl.List else {"string"})
        today = "long[]" if dtype == pl.Binary else neo4j_type(dtype)
        if "double" in stored and not value.has_record:
            value.check_decimal_mark()
        if not stored or today in stored:
            return output
        if "string" in stored and dtype != pl.List(pl.String):
            if not value.has_record:
                self._check_stored_texts(value, owners, name)
            as_text = replace(output, stored_as=pl.String, fits=output.is_key and output.fits)
            return as_text.as_file_has_it(columns)
        if wider := _wider_type(dtype, stored):
            return replace(output, stored_as=wider)
        if today == "double" and stored == {"long"} and not output.is_key:
            integers = [owner for owner in owners if by_owner[owner]]
            if all(self.stored.fit_in_floats(owner, name) for owner in integers):
                self.widenings |= {(owner, name): None for owner in integers}
                return output
        owner = next(owner for owner in owners if by_owner[owner])
        value.refuse(f"{owner.name}.{name_of(name)}", min(stored), today)
        return output


@dataclass(frozen=True)
class _Value:
    """One of a rule's values, with what a message about it needs."""

    rule: Rule
    table: Table
    output: Output
    has_record: bool

    def check_decimal_mark(self) -> None:
        """Without a record, nothing says whether the stored numbers had a decimal comma."""
        for column in self.output.columns:
            if self.table.columns[column].is_assumed:
                raise Mistake(
                    self.table.source.at,
                    f"the numbers of {name_of(column)} read in two ways, as 2.500 does, and the "
                    "database has no record of how earlier files were read. Nothing was written. "
                    'Give their `decimal` mark: "," or "."',
                )

    def refuse(self, stored_property: str, stored: str, today: str) -> None:
        """Stop the append, unless no row has a value."""
        family = _FAMILIES.get(stored, stored)
        misfit = self._example(family)
        example = misfit or self._example(None)
        if example is None:
            return
        message = (
            f"{stored_property} is stored as {_in_words(stored)}, but {self.output.text} now reads "
            f"as {_in_words(today)}: {example}. Nothing was written."
        )
        value, *others = self.output.values
        if (
            others
            or value.sql
            or family not in _DECLARABLE
            or today.endswith("[]")
            or {stored, today} == {"datetime", "localdatetime"}
        ):
            raise Mistake(
                value.given.at,
                f"{message} Convert it with CAST, or load all the files again with --replace",
            )
        name = name_of(value.columns[0])
        note = self.table.columns[value.columns[0]].note
        message = f"{message} {note}" if note else message
        as_text = f"`types: {{{name}: text}}` and load all the files again with --replace"
        # `types` cannot ask for a time with a zone, or for one without.
        if family in ("datetime", "time") and today == "string" and not misfit:
            raise Mistake(
                value.given.at,
                f"{message} Times with a zone and times without one share no type. Write these "
                f"as the earlier files did, or give the source {as_text}",
            )
        raise Mistake(
            value.given.at,
            f"{message} To set aside the rows that do not fit, give the source "
            f"`types: {{{name}: {family}}}`. To keep them, give it {as_text}",
        )

    def _example(self, family: str | None) -> str | None:
        """Name the first value that is not of this family or, without one, the first of all."""
        for split in self.table.splits:
            rows, _ = Rows.read(split, self.table.columns, columns_of(self.rule))
            rows = Sieve(rows, self.rule.where).rows
            values = self.output.of(rows).series
            if family is None:
                is_example = values.is_not_null()
            elif values.dtype == pl.String:
                is_example = trimmed(values).is_in(misfits(values, family).implode())
            else:
                return None
            if is_example.any():
                row = is_example.arg_true()[0]
                place = split.place(rows.frame[LINE][row])
                return f"{place} has {shown(values[row : row + 1]).item()}"
        return None


def misread_before(source: Source, column: str, before: str | None, now: str | None) -> Mistake:
    """Make the error for a column that today's files give another spelling than it was read by."""
    name = name_of(column)
    family = SPELLINGS[before].family if before else "text"
    return Mistake(
        source.at,
        f"earlier loads read {name} as {_spelling_in_words(before)}, but with today's files it "
        f"reads as {_spelling_in_words(now)}. Nothing was written. To read it so in all of them, "
        "load all the files again with --replace. To leave the stored values as they are, give "
        f"the source `types: {{{name}: {family}}}`",
    )


def _spelling_in_words(spelling: str | None) -> str:
    if spelling is None:
        return "text"
    if spelling.startswith(ORDERS):
        return f"dates in the order {spelling[:3]}"
    if SPELLINGS[spelling].family in ("float", "integer"):
        return f"numbers with a decimal {'comma' if spelling.startswith('comma') else 'point'}"
    return f"the type {SPELLINGS[spelling].family}"


def _wider_type(dtype: Any, stored: frozenset[str]) -> Any:
    """Return the stored type that one load of all the files would have given these values too."""
    items = dtype.inner if dtype == pl.List else dtype
    if dtype == pl.Binary:
        return None
    candidates: list[Any] = [pl.List(items)]
    if items == pl.Int64:
        candidates += (
            [pl.List(pl.Float64)] if dtype == pl.List else [pl.Float64, pl.List(pl.Float64)]
        )
    return next((wider for wider in candidates if neo4j_type(wider) in stored), None)


def _in_words(name: str) -> str:
    if name.endswith("[]"):
        return f"a list of {_in_words(name[:-2])}"
    with_zone = " with a zone" if name in ("datetime", "time") else ""
    return _FAMILIES.get(name, name) + with_zone
