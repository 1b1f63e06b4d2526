"""The names that help texts list.

Importing the env would make `--help` five times slower, so a test holds these equal to its own.
"""

AGENTS = "random, greedy, planner, ppo, expert"
PRESETS = "standard, strict or kings"
