"""Bulk-load a graph: write its CSVs and manifest, check capacity, and run Neo4j's importer."""
