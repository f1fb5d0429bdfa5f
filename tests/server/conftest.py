"""Fixtures for the tests of the real server. To run them: `cargo build --release`, then `pytest tests/server`."""

import pytest
from deployment import SHOP_DATA, Deployment
from services import Postgres, WebService


@pytest.fixture
def idle(tmp_path):
    """The shop with its people, and no server yet."""
    deployment = Deployment(tmp_path)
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
    deployment.run("audit", "verify")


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
