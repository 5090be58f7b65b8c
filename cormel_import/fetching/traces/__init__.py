"""Fetch traces from Jaeger, Zipkin or Tempo.

None of the three pages its results, and none says that a search has left traces out. So the
`fetcher` sweeps the time window with searches that are narrow enough to stay below their limit.
"""
