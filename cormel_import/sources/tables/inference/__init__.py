"""Scan the sources of a mapping, and infer the type of each column."""
