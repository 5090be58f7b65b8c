"""Turn the rows of tables into nodes and relationships, as the mapping says."""
