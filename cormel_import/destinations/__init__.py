"""Send any source's graph to a CSV folder, a new database, a running database or an export.

A command calls `open_destination` with its options, and writes its source to what that yields.
"""
