"""Fixtures for the tests in real agent hosts.

To run them: `cargo build --release`, `npm ci --prefix tests/hosts`, then `pytest tests/hosts`.
"""

from pathlib import Path

import pytest
from agent_hosts import HOSTS, Host
from machine import HOST_PROGRAMS, MENSHEN, Machine


@pytest.fixture(params=HOSTS, ids=lambda host: host.name)
def host(request: pytest.FixtureRequest) -> Host:
    chosen: Host = request.param
    return chosen


@pytest.fixture(scope="session")
def host_cache(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def bare_machine(host: Host, tmp_path_factory: pytest.TempPathFactory, host_cache: Path) -> Machine:
    """The host without Menshen."""
    if not MENSHEN.is_file():
        pytest.fail(f"{MENSHEN} is missing. Run `cargo build --release`, or set MENSHEN_BIN.")
    if not (HOST_PROGRAMS / host.name).exists():
        pytest.fail(f"{host.name} is not installed. Run `npm ci --prefix tests/hosts`.")
    return Machine(host, tmp_path_factory.mktemp(host.name), host_cache)


@pytest.fixture
def machine(host: Host, bare_machine: Machine) -> Machine:
    """The host after `menshen install`."""
    bare_machine.menshen("install", host.name)
    return bare_machine
