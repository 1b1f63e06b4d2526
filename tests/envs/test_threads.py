"""Threads change no result, and forked workers survive them."""

import multiprocessing
import threading

import numpy as np
import pytest

from easthaven_env import EasthavenVectorEnv
from helpers import ROOMY, assert_same, mixed_actions, run_python, wander


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_two_threads_give_the_same_results(mode):
    before, rng = set(threading.enumerate()), np.random.default_rng(0)
    one, two = (EasthavenVectorEnv(1025, autoreset_mode=mode, num_threads=n) for n in (1, 2))
    result = one.reset(seed=0)
    assert_same(two.reset(seed=0), result)
    for _ in range(110):
        actions = mixed_actions(result[0], result[-1]["action_mask"], rng)
        result = one.step(actions)
        assert_same(two.step(actions), result)
    (worker,) = set(threading.enumerate()) - before
    two.close()
    assert not worker.is_alive()


@pytest.mark.filterwarnings("ignore:nearly all")
def test_a_long_history_in_the_second_thread_alone():
    env, actions = EasthavenVectorEnv(1024, num_threads=2), np.zeros(1024, int)
    env.reset(options={"position": ROOMY})
    for (action,), info in wander(EasthavenVectorEnv(1), 140):
        actions[-1] = action
        assert_same(env.step(actions)[-1]["action_mask"][-1], info["action_mask"][0])
    env.close()


FORKS = """
import os, signal
import gymnasium as gym
import numpy as np
from helpers import ENV, assert_same

deal = np.full(1024, 416)
env = gym.make_vec(ENV, 1024, num_threads=2)
env.reset(seed=0)
first = env.step(deal)

workers = gym.make_vec(ENV, 2, "async", {"context": "fork"})
workers.reset(seed=0)
assert_same(workers.step(deal[:2])[0], first[0][:2])
workers.close()

if (child := os.fork()) == 0:
    signal.alarm(120)  # A child that waits for its parent's threads would hang for ever.
    env.reset(seed=0)
    assert_same(env.step(deal), first)
    env.close()
    os._exit(0)
assert os.waitpid(child, 0)[1] == 0
"""


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_forked_children_work_after_threaded_steps():
    run_python("-c", FORKS)
