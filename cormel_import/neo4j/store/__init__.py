"""Manage a database folder: its stores, its settings and its server."""
