"""Search over the visible cards.

An *exit* is an afterstate: the position just before chance turns a card or deals. `exits` finds the
best ones, `draws` samples what could come there, and `appraise` does both with the value network.
"""
