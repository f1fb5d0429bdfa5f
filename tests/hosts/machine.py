"""A developer's machine in miniature: a scratch home with a git project, and one agent host.

Every process gets a fresh environment, so the real home and its agent settings are never touched.
"""

import json
import os
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from agent_hosts import Host
from scripted_model import Json, ToolCall, serve

HERE = Path(__file__).resolve().parent
MENSHEN = Path(os.environ.get("MENSHEN_BIN") or HERE.parents[1] / "target/release/menshen").resolve()
HOST_PROGRAMS = HERE / "node_modules/.bin"
TIMEOUT_SECONDS = 90


class Machine:
    def __init__(self, host: Host, root: Path, cache: Path) -> None:
        self.host = host
        self.home = root / "home"
        self.project = self.home / "project"
        self.project.mkdir(parents=True)
        (root / "tmp").mkdir()
        tools = [str(Path(path).parent) for name in ("node", "git") if (path := shutil.which(name))]
        self.env = {
            "HOME": str(self.home),
            "MENSHEN_HOME": str(root / "state"),
            "PATH": os.pathsep.join([*tools, "/usr/bin", "/bin"]),
            "TMPDIR": str(root / "tmp"),
            # Copilot unpacks itself here, which is too slow to repeat for each test.
            "XDG_CACHE_HOME": str(cache),
        }
        for name, text in host.home_files.items():
            self.write(self.home / name, text.replace("{project}", str(self.project)))
        self.write(self.home / ".gitconfig", "[user]\nname = Dev\nemail = dev@example.com\n")
        self.git("init", "--quiet")

    def write(self, path: Path | str, text: str) -> Path:
        """A relative path is in the project."""
        file = self.project / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        return file

    def set_policy(self, text: str) -> None:
        self.write(self.home / ".config/menshen/menshen.toml", text)

    def git(self, *args: str) -> str:
        return self.run(["git", *args])

    def menshen(self, *args: str) -> str:
        return self.run([str(MENSHEN), *args])

    def audit_records(self) -> list[Json]:
        return [json.loads(line) for line in self.menshen("audit", "list", "--json").splitlines()]

    def agent(self, *script: ToolCall, permissions: Sequence[str] | None = None) -> list[str]:
        """Runs the host until the model has made these calls, and returns what it was told about each.

        `permissions` replaces the flags that open the host's own checks.
        """
        host = self.host
        with serve(script) as model:
            args = [arg.replace("{url}", model.url) for arg in host.args]
            args += host.permissive_args if permissions is None else permissions
            env = {name: value.replace("{url}", model.url) for name, value in host.env.items()}
            output = self.run([str(HOST_PROGRAMS / host.name), *args], env)
        assert len(model.results) == len(script), f"{host.name} stopped early: {model.results}\n{output}"
        return model.results

    def run(self, command: Sequence[str], env: Mapping[str, str] | None = None) -> str:
        with subprocess.Popen(
            command,
            cwd=self.project,
            env={**self.env, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        ) as process:
            try:
                stdout, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
            except subprocess.TimeoutExpired:
                # Most hosts are a launcher and a child, and the child would outlive it.
                os.killpg(process.pid, signal.SIGKILL)
                raise
        assert process.returncode == 0, f"{command} exited {process.returncode}:\n{stdout}\n{stderr}"
        return stdout
