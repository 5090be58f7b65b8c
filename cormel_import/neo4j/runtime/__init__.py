"""Find and run Neo4j's programs: a downloaded release, an installation, or a Docker image."""

DEFAULT_DB = "cormel-db"
WAITING_NOTICE = "Waiting for the server, which is starting or stopping."
