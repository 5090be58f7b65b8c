"""Compare a keyed graph with a running database, and write the difference.

A `planner` does the comparing, and lists the `changes`. The `change_writer` then makes them. An
append and a sync have a planner each, and only that of a sync plans deletions.
"""
