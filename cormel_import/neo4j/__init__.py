"""Neo4j: import files, the programs, the database folder, and Bolt."""
