"""Read a table in any supported file format as *chunks*: runs of rows that each fit in one frame.

`readers` is the entry point, and `chunks` defines what every format's reader takes and returns.
"""
