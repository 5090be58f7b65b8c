"""Declare the types that commands return, and that `--json` prints.

A result is a frozen dataclass. The records inside it that are indexed by name are TypedDicts.
This package imports only the standard library, so that every layer can build results.
"""
