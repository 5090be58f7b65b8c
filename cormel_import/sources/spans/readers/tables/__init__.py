"""Read spans from tables: CSV, Parquet and JSON with a row for each span."""
