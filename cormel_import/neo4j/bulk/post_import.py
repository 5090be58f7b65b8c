"""What the importer's CSV cannot say travels under another name, and Cypher then puts it in place.

That is: an empty list, a list of one empty text, a list with a null or with the list separator in
it, and a property with brackets or a control character in its name.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable

import polars as pl

from cormel_import.formats.column_names import name_of
from cormel_import.formats.text.delimited import LIST_SEPARATOR
from cormel_import.graph.tables import LABELS
from cormel_import.graph.values import as_json, with_nulls
from cormel_import.neo4j.bolt.cypher_text import quoted

MENDING_FILE = "after-import.cypher"

# A stand-in's name, the name of its property, and whether it holds a list in code.
Mend = tuple[str, str, bool]

_UNSAYABLE = re.compile(r"[(){}\x00-\x1f]")
# In code, each item of a list follows a separator, and has any separator in it spelt otherwise.
_ESCAPES = {"\x1e": "\x1ea", LIST_SEPARATOR: "\x1eb"}
_DECODED = (
    r"CASE WHEN {0} STARTS WITH '[' THEN {0} ELSE [item IN tail(split({0}, '\u001F')) | "
    r"replace(replace(item, '\u001Eb', '\u001F'), '\u001Ea', '\u001E')] END"
)


def sayable(frame: pl.DataFrame) -> tuple[pl.DataFrame, list[Mend]]:
    mends: list[Mend] = []
    for column, dtype in frame.schema.items():
        name = name_of(column)
        if dtype == pl.List and column != LABELS:
            coded = frame.select(_coded(pl.col(column), dtype)).to_series()
            if coded.count():
                mends.append((stand_in := _stand_in("list", name), name, True))
                sayable_lists = pl.when(coded.is_null()).then(column).alias(column)
                frame = frame.with_columns(sayable_lists, coded.alias(stand_in))
        if _UNSAYABLE.search(name):
            mends.append((stand_in := _stand_in("name", name), name, False))
            frame = frame.rename({column: stand_in})
    return frame, mends


def statements(mends: Iterable[tuple[str, str, Mend]]) -> list[str]:
    """Each mend comes with `nodes` and a label, or with `relationships` and a type."""
    by_table: dict[tuple[str, str], dict[Mend, None]] = defaultdict(dict)
    for option, table, mend in mends:
        by_table[option, table][mend] = None
    return [_statement(option, table, list(own)) for (option, table), own in by_table.items()]


def _statement(option: str, table: str, mends: list[Mend]) -> str:
    pattern = f"(x:{quoted(table)})" if option == "nodes" else f"()-[x:{quoted(table)}]->()"
    values = defaultdict(list)
    for stand_in, name, is_coded in mends:
        values[name].append(_DECODED.format(f"x.{stand_in}") if is_coded else f"x.{stand_in}")
    stand_ins = [f"x.{stand_in}" for stand_in, _, _ in mends]
    settings = (
        f"x.{quoted(name)} = coalesce({', '.join(own)}, x.{quoted(name)})"
        for name, own in values.items()
    )
    return (
        f"MATCH {pattern} WHERE coalesce({', '.join(stand_ins)}) IS NOT NULL CALL (x) "
        f"{{ SET {', '.join(settings)} REMOVE {', '.join(stand_ins)} }} IN TRANSACTIONS"
    )


def _coded(lists: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Null for a list that the importer takes as it is."""
    as_whole = pl.when(with_nulls(lists)).then(as_json(lists, dtype))
    coded = as_whole.when(lists.list.len() == 0).then(pl.lit(""))
    if dtype != pl.List(pl.String):
        return coded
    joined = lists.list.join("")
    is_blank = (lists.list.len() == 1) & (joined == "")
    items = LIST_SEPARATOR + pl.element().str.replace_many(_ESCAPES)
    is_awkward = is_blank | joined.str.contains(LIST_SEPARATOR, literal=True)
    return coded.when(is_awkward).then(lists.list.eval(items).list.join(""))


def _stand_in(kind: str, name: str) -> str:
    return f"__{kind}_{hashlib.sha256(name.encode()).hexdigest()[:16]}"
