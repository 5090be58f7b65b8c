"""Fetch the events or traces of a time window from the system that holds them.

A *fetcher* (`events/`, `traces/`) asks the server through the one HTTP `client`, and adds what it
gets to a `spool` on disk, together with its checkpoint. `runs` starts or resumes a fetcher, and
writes the spool to the output folder as JSON Lines. A *gap* is anything known to be missing.
"""
