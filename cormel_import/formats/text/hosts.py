"""List the names by which a machine addresses itself."""

LOOPBACK_HOSTS = ["localhost", "127.0.0.1", "::1", "[::1]"]
