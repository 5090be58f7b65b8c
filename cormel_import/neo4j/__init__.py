"""Work with Neo4j: bulk import, Bolt sessions, its programs, and the database folder."""
