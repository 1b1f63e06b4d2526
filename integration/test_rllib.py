from collections.abc import Callable

from local_ray import LocalRay


def test_rllib_trains_with_remote_env_runners(
    cluster: LocalRay, run_example: Callable[..., str]
) -> None:
    assert "2 remote env runners" in run_example("rllib_ppo.py", "--ray", cluster.address)
