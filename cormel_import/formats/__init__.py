"""Read and write file formats: Avro, OTLP, tables, text and SQLite. Nothing here knows graphs."""
