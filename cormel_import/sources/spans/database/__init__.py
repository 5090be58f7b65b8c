"""Append traces to a running database, and read them back."""
