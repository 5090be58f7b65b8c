"""Append a keyed graph: compare it with what is stored, and write the difference."""
