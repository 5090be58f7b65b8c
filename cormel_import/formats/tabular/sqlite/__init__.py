"""Read the tables and views of a user's SQLite file, which is never written to."""
