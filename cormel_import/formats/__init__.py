"""File formats: Avro, JSON, delimited text, XML text and SQLite."""
