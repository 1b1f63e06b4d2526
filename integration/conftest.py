import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from local_ray import LocalRay, local_ray

EXAMPLES = Path(__file__).parent.parent / "examples"
_RESULT = re.compile(r"won, ([\d.]+)%.*\s+[\d.]+ foundation cards, (\d+) illegal")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--learn", action="store_true", help="run each example in full and require that it learns"
    )


@pytest.fixture(scope="session")
def cluster() -> Iterator[LocalRay]:
    with local_ray() as started:
        yield started


@pytest.fixture
def learn(request: pytest.FixtureRequest) -> bool:
    return request.config.getoption("--learn")


@pytest.fixture
def run_example(learn: bool, tmp_path: Path) -> Callable[..., str]:
    """Run an example as a user would. Their envs raise on an illegal move while training."""

    def run(name: str, *arguments: str) -> str:
        brief = ["--steps", "4096", "--deals", "2000000-2000019"]
        options = ["--deals", "2000000-2001999"] if learn else brief
        before = os.times()
        done = subprocess.run(
            [sys.executable, EXAMPLES / name, *arguments, *options],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=1800 if learn else 300,
        )
        assert done.returncode == 0, done.stderr
        after = os.times()
        print(done.stdout, f"{sum(after[2:4]) - sum(before[2:4]):.0f} CPU-seconds", sep="")
        (percent_won, illegal), _ = _RESULT.findall(done.stdout)
        assert illegal == "0"
        if learn:
            assert float(percent_won) > 10
        return done.stdout

    return run
