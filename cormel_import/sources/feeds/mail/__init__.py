"""Build the graph of who writes to whom from Microsoft Exchange's message tracking logs.

`logs` and `directory` read files into a SQLite staging `store`. `graph` makes a graph of one period
from that store, and `append` extends such a graph in a running database.
"""
