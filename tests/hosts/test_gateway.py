"""The reference filesystem server behind the gateway, in real hosts that have the hook too."""

import json
from pathlib import Path

import pytest
from agent_hosts import CLAUDE, COPILOT, GEMINI
from scripted_model import ToolCall

PROGRAMS = Path(__file__).resolve().parents[1] / "mcp/node_modules/.bin"


@pytest.mark.parametrize(
    ("host", "settings", "tool", "permissions"),
    [
        (CLAUDE, ".claude.json", "mcp__files__read_text_file", ["--allowedTools", "mcp__files"]),
        (GEMINI, ".gemini/settings.json", "mcp_files_read_text_file", None),
        (COPILOT, ".copilot/mcp-config.json", "files-read_text_file", None),
    ],
    ids=["claude", "gemini", "copilot"],
)
def test_a_wrapped_server_keeps_a_secret_and_each_call_is_judged_once(
    host, machine, settings, tool, permissions
):
    notes, secret = machine.write("notes.txt", "Buy more tea.\n"), machine.write(".env", "KEY=hunter2\n")
    server = {
        "command": str(PROGRAMS / "node"),
        "args": [str(PROGRAMS / "mcp-server-filesystem"), str(machine.project)],
    }
    server |= {"type": "local", "tools": ["*"]} if host is COPILOT else {}
    path = machine.home / settings
    machine.write(
        path,
        json.dumps(
            (json.loads(path.read_text()) if path.exists() else {}) | {"mcpServers": {"files": server}}
        ),
    )
    machine.menshen("install", host.name, "--mcp")

    read, held = machine.agent(
        *(ToolCall(tool, {"path": str(file)}) for file in (notes, secret)), permissions=permissions
    )

    assert "Buy more tea." in read
    assert "hunter2" not in held and "approv" in held
    decisions = [record for record in machine.audit_records() if record["kind"] == "decision"]
    assert [(record["tool"], record["agent"], record["decision"]) for record in decisions[:2]] == [
        ("mcp__files__read_text_file", host.name, decision) for decision in ("allow", "ask")
    ]
