"""The names that help texts list.

Importing the env would make `--help` five times slower, so a test holds these equal to its own.
"""

AGENTS = "random, foundation, greedy, planner, network, expert, open, solver"
PRESETS = "standard, strict or kings"
LEARNERS = "mlp-ppo, card-ppo, card-dqn, trainer"
