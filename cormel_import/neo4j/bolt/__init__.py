"""A running database: sessions, indexes and writes."""
