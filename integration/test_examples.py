from collections.abc import Callable

import pytest


@pytest.mark.parametrize(
    "command",
    [
        "maskable_ppo.py",
        "maskable_ppo.py --processes 2",
        "plain_ppo.py",
        "tianshou_ppo.py",
        "torchrl_ppo.py",
    ],
)
def test_example(command: str, run_example: Callable[..., str]) -> None:
    run_example(*command.split())
