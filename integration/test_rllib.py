from collections.abc import Callable

import gymnasium
import pytest
import torch

from easthaven_env.wrappers import DictMask
from local_ray import LocalRay


def test_rllib_trains_with_remote_env_runners(
    cluster: LocalRay, run_example: Callable[..., str]
) -> None:
    assert "2 remote env runners" in run_example("rllib_ppo.py", "--ray", cluster.address)


@pytest.mark.usefixtures("cluster")  # It must be the first to import Ray.
def test_rllibs_own_masking_module_reads_the_wrapper() -> None:
    from ray.rllib.core.rl_module.rl_module import RLModuleSpec
    from ray.rllib.examples.rl_modules.classes.action_masking_rlm import ActionMaskingTorchRLModule

    env = DictMask(gymnasium.make("Easthaven-v0"), "rllib")
    spaces = {"observation_space": env.observation_space, "action_space": env.action_space}
    module = RLModuleSpec(ActionMaskingTorchRLModule, model_config={}, **spaces).build()
    obs, info = env.reset(seed=0)
    batch = {"obs": {key: torch.from_numpy(value[None]) for key, value in obs.items()}}
    (logits,) = module.forward_inference(batch)["action_dist_inputs"]
    assert (logits.softmax(0) > 0).tolist() == info["action_mask"].astype(bool).tolist()
