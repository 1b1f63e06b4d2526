import re
from collections.abc import Callable
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from easthaven_env import ACTIONS, OBSERVATION_SIZE
from easthaven_env.wrappers import DictMask


@pytest.mark.parametrize(
    "command",
    [
        "maskable_ppo.py",
        "maskable_ppo.py --network torch",
        "maskable_ppo.py --processes 2",
        "masked_dqn.py",
        "plain_ppo.py",
        "tianshou_ppo.py",
        "torchrl_ppo.py",
    ],
)
def test_example(command: str, run_example: Callable[..., str]) -> None:
    run_example(*command.split())


def run_page(name: str, learn: bool) -> dict:
    """Run a page's Python blocks in order, and return the names that they leave."""
    page = (Path(__file__).parent.parent / "docs" / name).read_text("utf-8")
    code = "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    if not learn:
        code = code.replace("400_000", "4096").replace('"validation"', '"2000000-2000009"')
    names: dict = {}
    exec(code, names)
    return names


def test_the_integrations_page(learn: bool, capsys: pytest.CaptureFixture[str]) -> None:
    names = run_page("integrations.md", learn)
    wins, games = map(int, re.findall(r"(\d+) of (\d+) won", capsys.readouterr().out)[0])
    print(wins, "of", games, "won")
    assert wins > 0.2 * games or not learn
    rescaled = names["obs"]
    assert rescaled.max() == 1 and len(np.unique(rescaled)) > 2


def test_the_network_page(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    pytest.importorskip("onnxruntime")
    monkeypatch.chdir(tmp_path)
    names = run_page("network.md", True)
    assert np.array_equal(names["actions"], names["network"].act(*names["inputs"].values()))


def test_tianshous_dqn_reads_the_mask_by_itself() -> None:
    from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
    from tianshou.data import Collector
    from tianshou.env import DummyVectorEnv
    from tianshou.utils.net.common import Net

    envs = DummyVectorEnv(
        [lambda: DictMask(gymnasium.make("Easthaven-v0", on_illegal="raise"), "tianshou")]
    )
    policy = DiscreteQLearningPolicy(
        model=Net(state_shape=OBSERVATION_SIZE, action_shape=ACTIONS),
        action_space=envs.action_space[0],
        eps_inference=0.5,
    )
    collector = Collector(policy, envs, exploration_noise=True)
    assert collector.collect(n_episode=3, reset_before_collect=True).n_collected_episodes == 3
