"""Find what changed over time, which is the report's question if nothing says what has failed.

`timeline` gives each trace's start and kind of request. `rises` finds the features that became more
common in some period, and `effects` keeps those that do harm. `grouping` joins the rises that are
one fault into a change. `causes` picks the one that explains the others, and `culprits` looks for
what its calls wait for. `sentences` words a change, and `results` runs all of that.
"""
