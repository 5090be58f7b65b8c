"""Apply graph messages, which are JSON objects that each describe a node and its connections."""
