"""Read each kind of input. A source's package has all that knows its fields, labels and Cypher."""
