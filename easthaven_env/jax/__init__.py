from easthaven_env.jax.env import Env, State, make
from easthaven_env.jax.wrappers import auto_reset
