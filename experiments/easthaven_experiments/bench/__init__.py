"""The speed benchmark. Its method is in docs/methods.md.

`random` replays random legal moves, which makes short games and many resets. `greedy` replays that
agent's moves, which makes long games. The peers play at random in both. The cases for `Games` start
from the positions that `greedy` reaches in 30 steps, and OpenSpiel's after 30 random moves.
"""
