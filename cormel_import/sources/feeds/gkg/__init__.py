"""The GDELT Global Knowledge Graph, version 2.1."""
