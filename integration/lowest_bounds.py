"""Print a pin for each lower bound in pyproject.toml: the required ones, and the extras named."""

import sys
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
extras = [project["optional-dependencies"][extra] for extra in sys.argv[1:]]
for requirements in project["dependencies"], *extras:
    for requirement in requirements:
        print(requirement.replace(">=", "=="))
