"""Time `tables build-csv` on TPC-H in PostgreSQL, and find its memory at ten times the rows.

It needs PostgreSQL's server and psql. Ten times the scale needs 50 GB of disk.
"""

import json
import sys
from functools import partial

import pyarrow.parquet as pq

from targets.harness import MAX_GROWTH, PROJECT, Run, run_program
from targets.tables import MAX_MEMORY
from targets.tpch import TABLES, tpch_parquet

sys.path.append(str(PROJECT / "tests" / "support"))
from databases import postgresql

_SQL_TYPES = {
    "int32": "int",
    "int64": "bigint",
    "date32[day]": "date",
    "decimal128(15, 2)": "numeric(15, 2)",
}


def measure(bench):
    with postgresql() as server:
        parquet = tpch_parquet(bench.folder, bench.size)
        database = server.new_database()
        once = partial(bench.write, "tables", "build-csv", _fill(database, parquet))

        def copy_and_build():
            admin = database.public_url.replace("app@", "admin@")
            copies = (f"--command=COPY {table} TO STDOUT" for table in TABLES)
            copying = run_program("psql", "--no-psqlrc", admin, *copies)
            return Run(copying.seconds + bench.write("tables", "build-csv", parquet).seconds)

        work = "`tables build-csv` from PostgreSQL, against COPY and then the same from Parquet"
        yield bench.compare(work, once, copy_and_build, 1.5)

        mapping = _fill(server.new_database(), tpch_parquet(bench.folder, 10 * bench.size))
        tenfold = partial(bench.write, "tables", "build-csv", mapping)
        work = "The same with ten times the rows, against that"
        yield bench.compare(work, tenfold, once, MAX_GROWTH, MAX_MEMORY, rounds=1)


def _fill(database, parquet_mapping):
    """Copy the tables into a database, and return the mapping that reads them from there."""
    for table in TABLES:
        file = pq.ParquetFile(parquet_mapping.with_name(f"{table}.parquet"))
        columns = [f"{c.name} {_SQL_TYPES.get(str(c.type), 'text')}" for c in file.schema_arrow]
        database.run(f"CREATE UNLOGGED TABLE {table} ({', '.join(columns)})")
        with database.connect() as connection, connection.cursor() as cursor:
            for batch in file.iter_batches(1 << 18):
                cursor.adbc_ingest(table, batch, mode="append")
    database.run("VACUUM ANALYZE")
    mapping = json.loads(parquet_mapping.read_text())
    mapping["databases"] = {"tpch": database.url}
    mapping["sources"] = {table: {"database": "tpch", "table": table} for table in TABLES}
    path = parquet_mapping.with_name("postgresql.yaml")
    path.write_text(json.dumps(mapping))
    return path
