"""Read the tables and queries of database servers, each in one read-only snapshot."""
