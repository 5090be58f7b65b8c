"""Load any tables as the graph that a mapping file describes.

A *mapping* has *sources* (tables, each from files or a frame) and *entries* (each makes a node or
a relationship from every row of one source). `source` runs the stages in order: `mapping` parses
the file, `inference` finds the column types, and `transform` turns rows into graph tables.
`draft` writes a first mapping for tables that have none.
"""
