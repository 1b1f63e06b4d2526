"""The compiled part of the agents, and the only part that may import the env's engine.

An *exit* is an afterstate: the position just before chance turns a card or deals. `exits` finds the
best ones, `draws` samples what could come there, and `appraise` does both with the value network.
That network reads `features`. It is run by `network` on one position, and by `passes` on many.
"""
