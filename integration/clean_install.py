"""A new virtual environment outside the checkout, used from a folder of the user's own."""

import json
import os
import subprocess
import sys
import venv
from pathlib import Path
from typing import Any

CHECKOUT = Path(__file__).parent.parent
_USE_THE_LIBRARY = """
import sys
import gymnasium, agents, experiments

env = gymnasium.make("easthaven_env:Easthaven-v0")
import easthaven_env
assert easthaven_env.__file__.startswith(sys.prefix)
assert agents.MINE and experiments.MINE

solution = easthaven_env.solve("pysol:56", seconds=60)
assert solution.verdict == "winnable"
env.reset(options={"deal": "pysol:56"})
for move in solution.moves:
    *_, info = env.step(easthaven_env.text_to_action(move))
assert info["is_success"]
assert "torch" not in sys.modules
"""


def uv(*arguments: object) -> str:
    command = [sys.executable, "-m", "uv", "-q", "--native-tls", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def pip(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "pip", "-q", *map(str, arguments)], check=True)


class CleanInstall:
    def __init__(self, folder: Path) -> None:
        self._bin, self._project = folder / "venv" / "bin", folder / "project"
        venv.create(folder / "venv", symlinks=True)
        for name in "agents", "experiments":
            (self._project / name).mkdir(parents=True)
            (self._project / name / "__init__.py").write_text("MINE = True\n")

    def install(self, *arguments: object, tool: str = "pip") -> None:
        python, pins = self._bin / "python", CHECKOUT / "constraints.txt"
        if tool == "uv":
            uv("pip", "install", "--python", python, "-c", pins, *arguments)
        else:
            pip("--python", python, "install", "--no-compile", "-c", pins, *arguments)

    def run(self, program: str, *arguments: str, status: int = 0) -> str:
        """Standard output, or standard error when a failure is expected."""
        done = subprocess.run(
            [self._bin / program, *arguments],
            cwd=self._project,
            env={name: value for name, value in os.environ.items() if name != "PYTHONPATH"},
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout

    def check_env_and_solver(self) -> None:
        self.run("python", "-c", _USE_THE_LIBRARY)

    def _evaluate(self, agent: str) -> Any:
        output = self.run("easthaven", "evaluate", agent, "--deals", "pysol:1-40", "--json")
        return json.loads(output)["reports"][0]

    def check_planner(self) -> None:
        assert self._evaluate("planner")["wins"] >= 4

    def check_weights(self) -> None:
        assert self._evaluate("network")["wins"] >= 4
        self.run("python", "-c", "import easthaven_agents; easthaven_agents.load('expert')")

    def check_verdicts(self) -> None:
        assert self._evaluate("planner")["among_winnable"], "no verdicts are shipped"
        self.run("easthaven", "exam", "planner", "--questions", "5")
