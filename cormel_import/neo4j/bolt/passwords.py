"""Reset an earlier store's password, if the folder's has changed since that store was in use."""

from cormel_import.neo4j.bolt.sessions import session_at_uri
from cormel_import.neo4j.runtime import selection
from cormel_import.neo4j.runtime.protocol import Runtime
from cormel_import.neo4j.store import server
from cormel_import.neo4j.store.store import USER, Store

# This is how Neo4j recovers a login: a short run without authentication, on loopback and Bolt only.
_RECOVERY_SETTINGS = {
    "dbms.security.auth_enabled": "false",
    "dbms.security.auth_minimum_password_length": "1",
    "server.http.enabled": "false",
    "server.https.enabled": "false",
    "server.bolt.additional_listen_addresses": "",
}


def reset_password(store: Store, runtime: Runtime, password: str) -> None:
    """Set the password of a stopped store, and leave it stopped. Other logins are not changed."""
    ports = server.start_private(store, runtime, _RECOVERY_SETTINGS)
    try:
        with session_at_uri(ports.uri, USER, None, database="system") as session:
            # Neo4j refuses to set a password to its current value, so another comes first.
            for new_password in (f"{password} ", password):
                cypher = f"ALTER USER {USER} SET PASSWORD $password CHANGE NOT REQUIRED"
                session.run(cypher, password=new_password).consume()
    finally:
        selection.stop_server(store)
    store.record_password(password)
