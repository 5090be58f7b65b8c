"""A package per source, with all that knows its fields, its labels and its Cypher."""
