"""Compute the positions of nodes, labels and waterfall rows."""
