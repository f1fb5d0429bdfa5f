"""The official conformance suite gives the same results through the gateway as directly."""

import json
import re
import subprocess

import pytest
from peers import HERE, NODE, NODE_PROGRAMS, VERSIONS

SUITE = HERE / "node_modules/@modelcontextprotocol/conformance"
# The suite runs these too, and does not score them.
HEADER_SCENARIOS = {
    "modern": ["http-header-validation", "http-custom-header-server-validation"],
    "legacy": ["server-session-lifecycle"],
}


def results(url, era, folder):
    words = ["server", "--url", url, "--requirements", VERSIONS[era], "--output-dir", folder]
    subprocess.run(
        [NODE, NODE_PROGRAMS / "conformance", *words], capture_output=True, timeout=200, check=False
    )
    required = (
        (SUITE / f"requirements/{VERSIONS[era]}.yaml").read_text().split("\nserver:")[1].split("\nclient:")[0]
    )
    found = {}
    for scenario in re.findall(r"^  - (\S+)", required, re.MULTILINE) + HEADER_SCENARIOS[era]:
        [checks] = folder.glob(f"server-{scenario}-2*/checks.json")
        checks = json.loads(checks.read_text())
        found[scenario] = [
            (check["id"], check["status"], check.get("errorMessage"))
            for check in checks
            if check["status"] != "INFO"
        ]
    return found


@pytest.mark.parametrize("transport", ["http", "stdio"])
def test_the_suite_passes_through_the_gateway_as_it_does_directly(stage, era, transport):
    stage.add_server("fix", transport, more="prefix = false")
    stage.start()
    words = [NODE, HERE / "with_token.mjs", f"{stage.url}/mcp", stage.token("ann")]
    stage.upstreams.append(door := subprocess.Popen(words, stdout=subprocess.PIPE, text=True))

    direct = results(stage.upstream(), era, stage.root / "direct")
    through = results(door.stdout.readline().strip(), era, stage.root / "through")

    assert [check for checks in direct.values() for check in checks if check[1] != "SUCCESS"] == []
    assert through == direct
    print(sum(map(len, through.values())), "checks in", len(through), "scenarios")
