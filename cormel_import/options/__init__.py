"""Declare and validate every option once, for Python callers and the command line alike.

An options class is a frozen dataclass. `groups` has the options that commands share, and
`commands` combines them into one class for each command. The keywords of the Python functions and
the command line are both generated from those classes.

This package imports no heavy library, so that `--help` is quick.
"""
