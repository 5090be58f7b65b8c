"""Work around values that the importer's CSV format cannot express.

Those are an empty list, a list of one empty string, a list with a null or with the list separator
in it, and a property with brackets or a control character in its name. Such values are imported as
temporary properties, and a *post-import fix* in Cypher then restores them.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import polars as pl

from cormel_import.formats.column_names import name_of
from cormel_import.formats.text.delimited import LIST_SEPARATOR
from cormel_import.graph.tables import LABELS
from cormel_import.graph.values import as_json, contains_null
from cormel_import.neo4j.bolt.cypher_text import quote_name
from cormel_import.neo4j.bolt.stored_schema import LabelOrType

POST_IMPORT_FILE = "after-import.cypher"

_UNSUPPORTED_IN_NAME = re.compile(r"[(){}\x00-\x1f]")
# In an encoded list, each item follows a separator, and separators within it are escaped.
_ESCAPES = {"\x1e": "\x1ea", LIST_SEPARATOR: "\x1eb"}
# A list with a null is encoded as JSON, and stays so, because Neo4j cannot store it as a list.
_DECODE_LIST = (
    r"CASE WHEN {0} STARTS WITH '[' THEN {0} ELSE [item IN tail(split({0}, '\u001F')) | "
    r"replace(replace(item, '\u001Eb', '\u001F'), '\u001Ea', '\u001E')] END"
)


class PostImportFix(NamedTuple):
    """Represents a temporary property whose values must be moved to the property `name`."""

    temporary_name: str
    name: str
    is_encoded_list: bool


def encode_for_csv(frame: pl.DataFrame) -> tuple[pl.DataFrame, list[PostImportFix]]:
    """Move what CSV cannot express into temporary columns. Return the frame and the fixes."""
    fixes = []
    for column, dtype in frame.schema.items():
        name = name_of(column)
        if dtype == pl.List and column != LABELS:
            encoded = frame.select(_encode_lists(pl.col(column), dtype)).to_series()
            if encoded.count():
                temporary_name = _temporary_name("list", name)
                fixes.append(PostImportFix(temporary_name, name, is_encoded_list=True))
                ordinary_lists = pl.when(encoded.is_null()).then(column).alias(column)
                frame = frame.with_columns(ordinary_lists, encoded.alias(temporary_name))
        if _UNSUPPORTED_IN_NAME.search(name):
            temporary_name = _temporary_name("name", name)
            fixes.append(PostImportFix(temporary_name, name, is_encoded_list=False))
            frame = frame.rename({column: temporary_name})
    return frame, fixes


def post_import_statements(fixes: Iterable[tuple[str, str, PostImportFix]]) -> list[str]:
    """Return one Cypher statement for each label or type that needs fixes.

    Each fix comes after `nodes` and a label, or after `relationships` and a type.
    """
    fixes_by_table: dict[tuple[str, str], list[PostImportFix]] = defaultdict(list)
    for option, table, fix in dict.fromkeys(fixes):
        fixes_by_table[option, table].append(fix)
    return [
        _build_statement(option, table, table_fixes)
        for (option, table), table_fixes in fixes_by_table.items()
    ]


def _build_statement(option: str, table: str, fixes: list[PostImportFix]) -> str:
    pattern = LabelOrType(table, is_label=option == "nodes").pattern
    values_by_name = defaultdict(list)
    for fix in fixes:
        value = f"x.{fix.temporary_name}"
        values_by_name[fix.name].append(
            _DECODE_LIST.format(value) if fix.is_encoded_list else value
        )
    temporaries = ", ".join(f"x.{fix.temporary_name}" for fix in fixes)
    assignments = ", ".join(
        f"x.{quote_name(name)} = coalesce({', '.join(values)}, x.{quote_name(name)})"
        for name, values in values_by_name.items()
    )
    return (
        f"MATCH {pattern} WHERE coalesce({temporaries}) IS NOT NULL CALL (x) "
        f"{{ SET {assignments} REMOVE {temporaries} }} IN TRANSACTIONS"
    )


def _encode_lists(lists: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Encode as text the lists that the importer cannot take. The others become null."""
    encoded = (
        pl.when(contains_null(lists))
        .then(as_json(lists, dtype))
        .when(lists.list.len() == 0)
        .then(pl.lit(""))
    )
    if dtype != pl.List(pl.String):
        return encoded
    all_text = lists.list.join("")
    is_one_empty_string = (lists.list.len() == 1) & (all_text == "")
    needs_escaping = is_one_empty_string | all_text.str.contains(LIST_SEPARATOR, literal=True)
    escaped_items = LIST_SEPARATOR + pl.element().str.replace_many(_ESCAPES)
    return encoded.when(needs_escaping).then(lists.list.eval(escaped_items).list.join(""))


def _temporary_name(kind: str, name: str) -> str:
    return f"__{kind}_{hashlib.sha256(name.encode()).hexdigest()[:16]}"
