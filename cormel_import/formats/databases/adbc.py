"""Read any database through an ADBC connection, with the types that its driver gives."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

import pyarrow as pa
from adbc_driver_manager import Error

from cormel_import.formats.databases.database import (
    ColumnPlan,
    Database,
    ReadPlan,
    Table,
)
from cormel_import.formats.databases.queries import Query
from cormel_import.formats.tabular.declared_keys import DeclaredKeys
from cormel_import.formats.text.sql_names import quote_name


class AdbcDatabase(Database):
    """Reads within the current transaction of a connection, which stays its caller's."""

    # A stream that breaks off raises one of the last two.
    errors = (Error, pa.ArrowException, OSError)

    def __init__(self, connection: Any) -> None:
        self._connection = connection
        self._latest_cursor: Any = None

    def tables(self) -> list[Table]:
        """Return the tables and views that the driver lists."""
        catalogs = self._connection.adbc_get_objects(depth="tables").read_all().to_pylist()
        return [
            Table(schema["db_schema_name"] or "", table["table_name"], True, True)
            for catalog in catalogs
            for schema in catalog["catalog_db_schemas"] or ()
            for table in schema["db_schema_tables"] or ()
        ]

    def declared_keys(self) -> dict[str, DeclaredKeys]:
        """Return no keys, since drivers pair the columns of composite ones wrongly."""
        return {}

    def plan_read(self, origin: Table | Query) -> ReadPlan:
        """Plan to read every column as it comes."""
        if isinstance(origin, Table):
            relation = origin.as_sql()
            values: list[str] = []
        else:
            subquery, arguments = origin.as_subquery(lambda _: "?")
            values = [argument.text for argument in arguments]
            relation = f"{subquery} q"
        names = self._column_names(relation, values)
        return ReadPlan(relation, [ColumnPlan(name, quote_name(name)) for name in names], values)

    def read_batches(self, plan: ReadPlan) -> Iterator[Any]:
        """Yield the driver's batches."""
        with self._open_cursor() as cursor:
            cursor.execute(plan.sql, plan.values or None)
            yield from cursor.fetch_record_batch()

    def cancel(self) -> None:
        """Ask the driver to cancel the latest statement."""
        if self._latest_cursor:
            self._latest_cursor.adbc_cancel()

    def close(self) -> None:
        """Leave the connection open."""

    def _open_cursor(self) -> Any:
        self._latest_cursor = self._connection.cursor()
        return closing(self._latest_cursor)

    def _column_names(self, relation: str, values: Sequence[str] = ()) -> list[str]:
        with self._open_cursor() as cursor:
            cursor.execute(f"SELECT * FROM {relation} WHERE 1 = 0", values or None)
            return list(cursor.fetch_arrow_table().schema.names)
