"""Any tables, as the graph that a mapping file says."""
