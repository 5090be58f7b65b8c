"""Write the TPC-H benchmark's tables, which are synthetic, in each format that we read."""

import json
import subprocess
import sys
from pathlib import Path

import fastavro
import polars as pl
import table_rivals
from adbc_driver_sqlite import dbapi

TABLES = [table for table, _ in table_rivals.NODES.values()]
_AVRO_TYPES = {
    pl.Int32: "int",
    pl.Int64: "long",
    pl.Float64: "double",
    pl.String: "string",
    pl.Date: {"type": "int", "logicalType": "date"},
}


def tpch_parquet(folder, scale):
    """Write the tables as Parquet below `folder`, unless they are there. Return their mapping."""
    tables = folder / f"tpch-{scale}"
    if not tables.exists():
        program = Path(sys.executable).with_name("tpchgen-cli")
        options = ["parquet", "-q", f"-s{scale}", f"-T{','.join(TABLES)}", "-o", tables]
        subprocess.run([program, *options], check=True)
    return table_rivals.mapping(tables)


def convert(parquet_mapping, ending):
    """Write the same rows in the format that has this file ending, and return their mapping."""
    folder = parquet_mapping.parent
    mapping = json.loads(parquet_mapping.read_text())
    for table in TABLES:
        rows = pl.read_parquet(folder / f"{table}.parquet").cast({pl.Decimal: pl.Float64})
        mapping["sources"][table] = f"{table}.{ending}"
        _WRITERS[ending](rows, folder / f"{table}.{ending}")
    path = folder / f"{ending}.yaml"
    path.write_text(json.dumps(mapping))
    return path


def _write_sqlite(rows, path):
    with dbapi.connect(str(path)) as connection, connection.cursor() as cursor:
        table = rows.cast({pl.Date: pl.String}).to_arrow(compat_level=pl.CompatLevel.oldest())
        cursor.adbc_ingest(path.stem, table)
        connection.commit()


def _write_avro(rows, path):
    fields = [{"name": name, "type": _AVRO_TYPES[type(t)]} for name, t in rows.schema.items()]
    schema = {"type": "record", "name": path.stem, "fields": fields}
    with path.open("wb") as stream:
        records = rows.cast({pl.Date: pl.Int32}).iter_rows(named=True)
        fastavro.writer(stream, schema, records, codec="snappy", sync_interval=64_000)


_WRITERS = {
    "sqlite": _write_sqlite,
    "jsonl": pl.DataFrame.write_ndjson,
    "csv": pl.DataFrame.write_csv,
    "avro": _write_avro,
}
