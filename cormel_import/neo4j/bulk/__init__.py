"""Bulk loading: CSV, the manifest, capacity and the importer."""
