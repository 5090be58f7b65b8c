"""Build a graph from GDELT's Global Knowledge Graph (GKG) 2.1, which annotates news articles."""
