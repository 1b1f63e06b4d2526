import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from easthaven_agents import compare_methods
from easthaven_agents.checkpoint import SHIPPED
from easthaven_agents.training.seeds import resume_seeds, train_seeds
from easthaven_agents.training.settings import Settings
from local_ray import LocalRay
from runs_helpers import SMALL, SMALL_WORDS, same_weights


def test_seeds_on_ray_equal_local_ones_and_need_no_shared_disk(
    cluster: LocalRay, tmp_path: Path
) -> None:
    # Relative paths, which mean nothing in the folder where the nodes were started.
    (tmp_path / "start.npz").write_bytes((SHIPPED / "network.npz").read_bytes())
    words = "train --out ray --seeds 0-1 --steps 512 --start start.npz --json --ray"
    command = [sys.executable, "-m", "easthaven_experiments", *words.split(), cluster.address]
    command += SMALL_WORDS
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert [seed["steps"] for seed in json.loads(done.stdout)["seeds"]] == [512, 512]
    for local in train_seeds(tmp_path / "here", Settings(512, start="network", **SMALL), "0-1"):
        assert same_weights(local, tmp_path / "ray" / local.name)
    there = compare_methods([tmp_path / "ray"], deals="0-49", ray=cluster.address)
    assert there == compare_methods([tmp_path / "ray"], deals="0-49")


def test_a_node_lost_midway_changes_no_weight(cluster: LocalRay, tmp_path: Path) -> None:
    import ray

    for name in ("here", "ray"):
        train_seeds(tmp_path / name, Settings(128, **SMALL), "0-1")
    ray.init(cluster.address, log_to_driver=False)
    try:
        with ThreadPoolExecutor(1) as aside:  # Ray starts a node only from the main thread.
            training = aside.submit(
                resume_seeds, tmp_path / "ray", steps=32768, ray=cluster.address
            )
            while ray.available_resources().get("CPU", 0):
                assert not training.done(), training.exception() or "a node was never busy"
                time.sleep(0.05)
            cluster.replace_second_node()
            training.result()
    finally:
        ray.shutdown()
    for local in resume_seeds(tmp_path / "here", steps=32768):
        assert same_weights(local, tmp_path / "ray" / local.name)
