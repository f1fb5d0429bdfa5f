"""Fixtures for the MCP gateway. To run its tests: `cargo build --release`, `npm ci --prefix tests/mcp`, `pytest tests/mcp`."""

import json
import subprocess

import pytest
from deployment import Deployment
from fixture_offers import TOOLS
from peers import FIXTURE, HttpPeer, StdioPeer

SPECIAL = ("pay", "customer", "inspect_thing")
POLICY = """\
extends = "coding"

[roles.clerk]
can = ["demo:use"]

[roles.manager]
can = ["demo:*"]

[tools.pay]
needs = "demo:pay"
risk = "low"
args.amount = { type = "integer", minimum = 1 }
bind.payer = "user.id"

[rules.confirmed]
ask = "demo:pay"
when = "args.amount > 10"

[rules.managed]
ask = "demo:pay"
when = "args.amount > 100"
approvers = "manager"

[tools.customer]
needs = "demo:use"
axis = "read"
risk = "low"
returns = ["name", "phone"]
mask.phone = "last4"
sensitive = true

[rules.resources]
allow = "tool:resource"
target = "test://*"

[rules.private]
deny = "tool:resource"
target = "test://private/*"
""" + "".join(
    f'\n[tools.{name}]\nneeds = "demo:use"\nrisk = "low"\nargs."*" = {{}}\n'
    for name in TOOLS
    if name not in SPECIAL
)


class Stage(Deployment):
    """Every tool of the fixture server but `inspect_thing` is in its policy. Ann is an admin, and Bob a clerk."""

    def __init__(self, root):
        super().__init__(root, POLICY)
        self.variables["PATH"] = "/usr/bin:/bin"
        self.peers, self.upstreams = [], []
        self.run("user", "add", "ann", "--role", "admin")
        self.run("user", "add", "bob", "--role", "clerk")

    def greeted(self, peer):
        self.peers.append(peer)
        peer.greeting = peer.greet()
        return peer

    def stdio(self, *words, user="ann", **options):
        return self.greeted(StdioPeer(self, list(words), user=user, **options))

    def http(self, user="ann", token="", **options):
        if self.server is None:
            self.start()
        return self.greeted(HttpPeer(self, token or self.token(user), **options))

    def upstream(self, *options):
        self.upstreams.append(
            subprocess.Popen(
                [*FIXTURE, "--http", *options],
                stdout=subprocess.PIPE,
                text=True,
                cwd=self.root,
                stderr=subprocess.DEVNULL,
            )
        )
        return self.upstreams[-1].stdout.readline().strip()

    def add_server(self, name, transport, *options, more=""):
        place = (
            f'url = "{self.upstream(*options)}"'
            if transport == "http"
            else f"command = {json.dumps([*FIXTURE, *options])}"
        )
        self.extend(f"[servers.{name}]\n{place}\n{more}")

    def outcomes(self):
        return [record["outcome"] for record in self.records() if record["kind"] == "outcome"]

    def close(self):
        for peer in self.peers:
            peer.close()
        self.stop()
        for upstream in self.upstreams:
            upstream.kill()
            upstream.communicate()


@pytest.fixture
def stage(tmp_path):
    stage = Stage(tmp_path)
    yield stage
    stage.close()
    stage.run("audit", "verify")


@pytest.fixture(params=["legacy", "modern"])
def era(request):
    return request.param


class Path:
    """One way from a client to the fixture server."""

    def __init__(self, stage, era, form):
        self.stage, self.era, self.form = stage, era, form
        self.is_bridged = form.endswith("other-era")
        self.server_era = {"legacy": "modern", "modern": "legacy"}[era] if self.is_bridged else era
        self.server_options = ["--era", self.server_era]

    def __call__(self, **options):
        if self.form == "stdio":
            return self.stage.stdio(
                "--name", "fix", "--", *FIXTURE, *self.server_options, era=self.era, **options
            )
        if "[servers.fix]" not in self.stage.policy.read_text():
            self.stage.add_server("fix", self.form.split("-")[2], *self.server_options, more="prefix = false")
        return self.stage.http(era=self.era, **options)


@pytest.fixture(
    params=["stdio", "http-to-stdio", "http-to-http", "http-to-stdio-other-era", "http-to-http-other-era"]
)
def any_path(stage, era, request):
    return Path(stage, era, request.param)


@pytest.fixture(params=["stdio", "http-to-http"])
def connect(stage, era, request):
    return Path(stage, era, request.param)
