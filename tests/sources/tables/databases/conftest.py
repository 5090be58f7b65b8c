import pytest
from databases import Duck, mysql, postgresql

SERVERS = [
    pytest.param(
        name, marks=[pytest.mark.extended, pytest.mark.server, pytest.mark.xdist_group(name)]
    )
    for name in ("postgresql", "mariadb", "mysql")
]


@pytest.fixture(scope="session")
def postgresql_server():
    with postgresql() as server:
        yield server


@pytest.fixture(scope="session")
def mariadb_server(tmp_path_factory):
    with mysql(tmp_path_factory.mktemp("mariadb"), "mariadb") as server:
        yield server


@pytest.fixture(scope="session")
def mysql_server(tmp_path_factory):
    with mysql(tmp_path_factory.mktemp("mysql"), "mysql") as server:
        yield server


def pytest_generate_tests(metafunc):
    """A test that takes `database` runs on each kind, or on those that its `on` mark names."""
    if "database" in metafunc.fixturenames:
        mark = metafunc.definition.get_closest_marker("on")
        kinds = [*SERVERS, pytest.param("duckdb")]
        chosen = [kind for kind in kinds if not mark or kind.values[0] in mark.args]
        metafunc.parametrize("database", chosen, indirect=True)


@pytest.fixture
def database(request, tmp_path):
    """An empty database."""
    if request.param == "duckdb":
        database = Duck(tmp_path / "shop.duckdb")
    else:
        database = request.getfixturevalue(f"{request.param}_server").new_database()
    database.kind = request.param
    return database
