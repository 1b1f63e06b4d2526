"""`Easthaven-v0` as pure functions for `jax.jit`, `vmap` and `scan`. It needs the `jax` extra.

It works with or without `jax_enable_x64`, under strict dtype and rank promotion, and under nested
`vmap`, `pmap` and `shard_map`. Orbax and `flax.serialization` can save a state. A state carries its
rules, so one batch may mix them. The ban on repeats keeps two bytes for each step of the limit, and
makes steps slower for a policy that shuffles cards to and fro.
"""

from easthaven_env._util.checks import require as _require

_require("jax", "jax")

from easthaven_env.jax.adapters import GymnaxEnv, Outcome, as_policy, auto_reset, sample_actions  # noqa: E402
from easthaven_env.jax.env import Env, State, make  # noqa: E402

__all__ = [
    "Env",
    "GymnaxEnv",
    "Outcome",
    "State",
    "as_policy",
    "auto_reset",
    "make",
    "sample_actions",
]
