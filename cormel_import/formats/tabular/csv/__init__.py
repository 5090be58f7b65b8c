"""Read CSV and other delimited text as tables."""
