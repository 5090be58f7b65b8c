"""Neo4j's programs and where they keep their data: runtimes, the folder and settings."""

DEFAULT_DB = "cormel-db"
WAITING = "Waiting for the server, which is starting or stopping."
