"""Plan a sync, after which all that a source owns in the database equals the source's graph.

The `planner` reads what is stored (`scans`), and pairs it with the graph. What is left over is a
*candidate* for deletion. `deletions` keeps the candidates that a rejected row may stand for
(`rejected_rows`), and the `guards` then decide whether the rest may go.
"""
