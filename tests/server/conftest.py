"""Fixtures for the tests of the real server. To run them: `cargo build --release`, then `pytest tests/server`."""

import pytest
from deployment import SHOP_DATA, Deployment
from services import Postgres, WebService


def pytest_configure(config):
    config.addinivalue_line("markers", "store(name): the test is about this kind of store alone")


def pytest_generate_tests(metafunc):
    if "store" in metafunc.fixturenames:
        only = metafunc.definition.get_closest_marker("store")
        metafunc.parametrize(
            "store", only.args if only else ["sqlite", "postgres"], ids=lambda kind: f"{kind}-store"
        )


@pytest.fixture
def idle(tmp_path, store, request):
    """The shop with its people, on each kind of store, and no server yet."""
    deployment = Deployment(tmp_path)
    if store == "postgres":
        deployment.variables["MENSHEN_STORE"] = request.getfixturevalue("postgres").new_database()
    for name, role in (
        ("ann", "customer"),
        ("bob", "customer"),
        ("cai", "customer"),
        ("max", "manager"),
        ("ada", "admin"),
    ):
        deployment.add(name, role)
    yield deployment
    deployment.stop()
    deployment.run("audit", "verify", status=int(deployment.has_broken_log))


@pytest.fixture
def shop(idle):
    idle.start()
    return idle


@pytest.fixture(scope="session")
def postgres():
    cluster = Postgres()
    yield cluster
    cluster.close()


@pytest.fixture(params=["sqlite", "postgres"])
def either_shop(request, idle):
    """The shop on each kind of database."""
    if request.param == "postgres":
        cluster = request.getfixturevalue("postgres")
        url = idle.variables["SHOP_DATABASE_URL"] = cluster.new_database(SHOP_DATA)
        idle.sql = lambda statement: [
            tuple(map(int, line.split("|"))) for line in cluster.sql(url, statement).splitlines()
        ]
    idle.start()
    return idle


@pytest.fixture
def service():
    web = WebService()
    yield web
    web.close()
