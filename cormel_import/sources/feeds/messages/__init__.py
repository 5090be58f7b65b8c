"""Graph messages: JSON objects that each describe a node and its connections."""
