"""Describe each command's result as lines of text. A function has the name of its command.

The result types are imported only for type checking, which keeps `--help` quick.
"""
