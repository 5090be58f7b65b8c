"""Give an earlier store the folder's password, if that has changed since the store was in use."""

from cormel_import.neo4j.bolt.sessions import session_at
from cormel_import.neo4j.runtime import selection as runtimes
from cormel_import.neo4j.runtime.protocol import Runtime
from cormel_import.neo4j.store import server as starting
from cormel_import.neo4j.store.store import USER, Store

# Neo4j's own way to recover a login: a moment without authentication, on loopback and Bolt alone.
_RECOVERY = {
    "dbms.security.auth_enabled": "false",
    "dbms.security.auth_minimum_password_length": "1",
    "server.http.enabled": "false",
    "server.https.enabled": "false",
    "server.bolt.additional_listen_addresses": "",
}


def reset_password(store: Store, runtime: Runtime, password: str) -> None:
    """The store is stopped, and is left so. Its other logins stay as they are."""
    ports = starting.start_aside(store, runtime, _RECOVERY)
    try:
        with session_at(ports.uri, USER, None, database="system") as session:
            # Neo4j refuses to set a password that it has already.
            for step in (f"{password} ", password):
                cypher = f"ALTER USER {USER} SET PASSWORD $password CHANGE NOT REQUIRED"
                session.run(cypher, password=step).consume()
    finally:
        runtimes.stop(store)
    store.note_password(password)
