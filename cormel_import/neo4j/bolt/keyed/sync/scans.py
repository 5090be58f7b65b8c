"""Read all nodes of a label, or relationships of a type: their ids, keys or ends, and value hashes.

A statement collects a long list for each column, which is many times as fast as a record for each
element. A large label or type is read in *pages* of consecutive ids, to bound the memory.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import polars as pl
from neo4j import Session

from cormel_import.graph.schema import Label, RelationshipType
from cormel_import.neo4j.bolt.cypher_text import quote_name
from cormel_import.neo4j.bolt.keyed.batch_runner import BatchRunner, ListDecoder
from cormel_import.neo4j.bolt.keyed.changes import RELATIONSHIP_ID
from cormel_import.neo4j.bolt.keyed.conditions import is_in_other_scope, is_in_scope
from cormel_import.neo4j.bolt.keyed.node_ids import END_NODE_ID, NODE_ID, START_NODE_ID
from cormel_import.neo4j.bolt.keyed.stored_values import decode_texts, read_as_text, text_columns
from cormel_import.neo4j.bolt.keyed.sync.value_hashes import VALUE_HASH, ValueHasher
from cormel_import.neo4j.bolt.rows import RowParameters

# Whether a node is in its label's scope. If not, it lacks a stamp.
IN_SCOPE = ":in scope"

# Up to this many elements are read by one statement.
MAX_UNPAGED = 20_000
IDS_PER_PAGE = 1_024
_PAGES_PER_TRANSACTION = 8
# Ids alone are read so quickly that the cost of each transaction would be a third of the time.
_PAGES_PER_TRANSACTION_OF_IDS = 32
_PAGES_PER_FRAME = 1_024

# The Cypher for a column of a scan, and its polars type.
_Columns = dict[str, tuple[str, Any]]


@dataclass(frozen=True)
class Scanner:
    """Reads whole labels and types, less what is stamped as another scope's."""

    session: Session
    runner: BatchRunner

    def nodes(
        self, name: str, label: Label, count: int, hasher: ValueHasher
    ) -> Iterator[pl.DataFrame]:
        """Yield NODE_ID, IN_SCOPE, VALUE_HASH and the key of a label's `count` nodes.

        A key's columns are integers or text.
        """
        key = list(label.key)
        match = f"MATCH (x:{quote_name(name)}) WHERE NOT {is_in_other_scope(label.scope)}"
        # The usual keys are read for the hash anyway.
        is_key_hashed = all(hasher.dtypes.get(column) in (pl.Int64, pl.String) for column in key)
        columns = {} if is_key_hashed else text_columns(key)
        if label.scope:
            columns[IN_SCOPE] = (is_in_scope(label.scope), pl.Boolean)
        returned = key if is_key_hashed else []
        for rows in self._scan(match, count, {NODE_ID: "x"}, columns, hasher, returned):
            keys = (
                self._read_keys_of_any_type(rows, key)
                if is_key_hashed
                else decode_texts(rows.select(key))
            )
            rows = rows.with_columns(keys)
            yield rows if label.scope else rows.with_columns(pl.lit(True).alias(IN_SCOPE))

    def _read_keys_of_any_type(self, rows: pl.DataFrame, key: list[str]) -> pl.DataFrame:
        """Return the keys, with those read again that are stored in another type than today's."""
        keys = rows.select(key)
        mistyped = keys.select(pl.any_horizontal(pl.all().is_null())).to_series().arg_true()
        if mistyped.is_empty():
            return keys
        texts = read_as_text(self.runner, rows[NODE_ID][mistyped], key)
        return pl.DataFrame(
            column.scatter(mistyped, texts[column.name]) for column in keys.cast(pl.String)
        )

    def relationships(
        self, name: str, definition: RelationshipType, count: int, hasher: ValueHasher
    ) -> Iterator[pl.DataFrame]:
        """Yield the ids, those of the ends, and VALUE_HASH, of a type's `count` relationships."""
        pattern = f"(a)-[x:{quote_name(name)}]->(b)"
        match = f"MATCH {pattern} WHERE NOT {is_in_other_scope(definition.scope)}"
        ids = {RELATIONSHIP_ID: "x", START_NODE_ID: "a", END_NODE_ID: "b"}
        return self._scan(match, count, ids, {}, hasher, returned=[])

    def _scan(
        self,
        match: str,
        count: int,
        ids: dict[str, str],
        columns: _Columns,
        hasher: ValueHasher,
        returned: list[str],
    ) -> Iterator[pl.DataFrame]:
        """Yield at least one frame. `ids` names variables, and `columns` read the properties.

        Of the hashed columns, a frame has only those in `returned`. For nodes with one property,
        the statement has this form:

            MATCH (x:Item) WITH id(x) AS x_id, properties(x) AS x
            WITH collect(x_id) AS x_ids, collect([x.size]) AS rows
            RETURN x_ids, [values IN rows | values[0]]
        """
        values = [*(cypher for cypher, _ in columns.values()), *hasher.expressions]
        items = [f"id({variable}) AS {variable}_id" for variable in ids.values()]
        # Reading all of an element's properties at once is quicker than reading each by its name.
        items += ["properties(x) AS x"] if values else []
        lists = [f"{variable}_ids" for variable in ids.values()]
        collected = [f"collect({variable}_id) AS {variable}_ids" for variable in ids.values()]
        if values:
            # A list of a row's values keeps their nulls, which `collect` would drop.
            collected.append(f"collect([{', '.join(values)}]) AS rows")
            lists += (f"[values IN rows | values[{position}]]" for position in range(len(values)))
        results = f"WITH {', '.join(items)} WITH {', '.join(collected)} RETURN {', '.join(lists)}"
        schema = dict.fromkeys(ids, pl.Int64) | {
            name: dtype for name, (_, dtype) in columns.items()
        }
        decode: ListDecoder = partial(_decode, pl.Schema(schema), hasher, returned)

        pages = self._list_pages(match) if count > MAX_UNPAGED else []
        if not pages:
            one_row = RowParameters(pl.DataFrame({"c0": [0]}), {})
            yield pl.concat(self.runner.read_lists(one_row, f"{match} {results}", decode))
        # Each row of the parameters is a page, whose number is in the only column, `c0`.
        first_id = f"$c0[row] * {IDS_PER_PAGE}"
        numbers = f"UNWIND range({first_id}, {first_id} + {IDS_PER_PAGE - 1}) AS number"
        cypher = f"{numbers} {match} AND id(x) = number {results}"
        max_pages = _PAGES_PER_TRANSACTION if values else _PAGES_PER_TRANSACTION_OF_IDS
        for start in range(0, len(pages), _PAGES_PER_FRAME):
            frame = pl.DataFrame({"c0": pages[start : start + _PAGES_PER_FRAME]})
            rows = RowParameters(frame, {}, max_rows=max_pages)
            yield pl.concat(self.runner.read_lists(rows, cypher, decode), rechunk=True)

    def _list_pages(self, match: str) -> list[int]:
        """Return the numbers of the pages that have an element."""
        distinct = f"WITH DISTINCT id(x) / {IDS_PER_PAGE} AS page"
        (pages,) = self.session.run(f"CYPHER 5 {match} {distinct} RETURN collect(page)").value()
        return sorted(pages)


def _decode(
    schema: pl.Schema, hasher: ValueHasher, returned: list[str], lists: list[list[Any]]
) -> pl.DataFrame:
    rows = pl.DataFrame(lists[: len(schema)], schema, orient="col")
    hashed = hasher.decode_stored(lists[len(schema) :], len(rows))
    return rows.hstack([hashed[column] for column in (*returned, VALUE_HASH)])
