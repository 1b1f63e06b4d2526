from collections.abc import Callable

import gymnasium
import pytest

from easthaven_env import ACTIONS, OBSERVATION_SIZE
from easthaven_env.wrappers import DictMask


@pytest.mark.parametrize(
    "command",
    [
        "maskable_ppo.py",
        "maskable_ppo.py --network torch",
        "maskable_ppo.py --processes 2",
        "tianshou_ppo.py",
        "torchrl_ppo.py",
    ],
)
def test_example(command: str, run_example: Callable[..., str]) -> None:
    run_example(*command.split())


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
