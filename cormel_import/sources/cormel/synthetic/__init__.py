"""Generate a synthetic incident: trees like the real ones, and events with a planted cause.

The same seed must always give the same bytes, so the order of all random draws matters.
"""
