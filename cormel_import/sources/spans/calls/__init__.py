"""Derive from spans what the report compares: calls, their peers, their errors and messages."""
