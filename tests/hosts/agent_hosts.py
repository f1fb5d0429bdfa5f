"""What differs between the four hosts: how to run each one headless against the scripted model,
and what its shell and edit tools are called.

Each host's own permission checks are opened, so that whatever is refused was refused by Menshen.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from scripted_model import ToolCall


@dataclass(frozen=True)
class Host:
    name: str
    args: list[str]
    """Here and in `env`, `{url}` stands for the model's address."""
    permissive_args: list[str]
    env: dict[str, str]
    shell: Callable[[str], ToolCall]
    read: Callable[[Path], ToolCall]
    edit: Callable[[Path, str, str], ToolCall]
    """Replaces one line of a file with another."""
    home_files: dict[str, str] = field(default_factory=dict)
    """Its settings, in which the folder `{project}` is trusted."""


CLAUDE = Host(
    name="claude",
    args=["-p", "Go."],
    permissive_args=["--permission-mode", "acceptEdits", "--allowedTools", "Bash"],
    env={
        "ANTHROPIC_BASE_URL": "{url}",
        "ANTHROPIC_API_KEY": "dummy",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    },
    shell=lambda command: ToolCall("Bash", {"command": command}),
    read=lambda path: ToolCall("Read", {"file_path": str(path)}),
    edit=lambda path, old, new: ToolCall(
        "Edit", {"file_path": str(path), "old_string": old, "new_string": new}
    ),
)

CODEX = Host(
    name="codex",
    args=["exec", "-c", 'model_providers.scripted.base_url="{url}/v1"', "Go."],
    # Codex's own sandbox would keep `.git` read-only, and needs kernel features that containers may lack.
    permissive_args=["--sandbox", "danger-full-access"],
    env={"SCRIPTED_KEY": "dummy"},
    shell=lambda command: ToolCall("exec_command", {"cmd": command, "login": False}),
    read=lambda path: ToolCall("exec_command", {"cmd": f"cat '{path}'", "login": False}),
    edit=lambda path, old, new: ToolCall(
        "apply_patch", f"*** Begin Patch\n*** Update File: {path}\n@@\n-{old}\n+{new}\n*** End Patch"
    ),
    home_files={
        ".codex/config.toml": """\
model = "gpt-5.5"
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false

[model_providers.scripted]
name = "scripted"
wire_api = "responses"
env_key = "SCRIPTED_KEY"

[projects."{project}"]
trust_level = "trusted"
"""
    },
)

GEMINI = Host(
    name="gemini",
    args=["--model", "gemini-2.5-flash", "-p", "Go."],
    permissive_args=["--approval-mode", "yolo"],
    env={
        "GOOGLE_GEMINI_BASE_URL": "{url}",
        "GEMINI_API_KEY": "dummy",
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
        "GEMINI_CLI_NO_RELAUNCH": "true",
    },
    shell=lambda command: ToolCall("run_shell_command", {"command": command}),
    read=lambda path: ToolCall("read_file", {"file_path": str(path)}),
    edit=lambda path, old, new: ToolCall(
        "replace", {"file_path": str(path), "instruction": "Edit.", "old_string": old, "new_string": new}
    ),
    home_files={
        ".gemini/settings.json": """\
{
  "security": { "auth": { "selectedType": "gemini-api-key" } },
  "privacy": { "usageStatisticsEnabled": false }
}
"""
    },
)

COPILOT = Host(
    name="copilot",
    args=["-p", "Go."],
    permissive_args=["--allow-all-tools"],
    env={
        "COPILOT_OFFLINE": "true",
        "COPILOT_PROVIDER_TYPE": "anthropic",
        "COPILOT_PROVIDER_BASE_URL": "{url}",
        "COPILOT_PROVIDER_API_KEY": "dummy",
        "COPILOT_MODEL": "claude-sonnet-4",
    },
    shell=lambda command: ToolCall("bash", {"command": command, "description": "Run."}),
    read=lambda path: ToolCall("view", {"path": str(path)}),
    edit=lambda path, old, new: ToolCall("edit", {"path": str(path), "old_str": old, "new_str": new}),
    home_files={".copilot/config.json": '{"trustedFolders": ["{project}"]}'},
)

HOSTS = [CLAUDE, CODEX, GEMINI, COPILOT]
