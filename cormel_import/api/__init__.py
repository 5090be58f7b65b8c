"""Provide one function for each command, which takes its options and returns a typed result.

The command line only parses arguments for these functions, and prints what they return.
"""
